//! Convolutions and pools. They are channels first outside and channels last inside; the compiler cancels the
//! permutations between neighbouring layers.

use crate::error::{MAX_ELEMENTS, Result, bail, ensure};
use crate::ir::{DType, Prim, Value, Window, check_shape, count};
use crate::memory;

/// How a convolution's window moves. Each pair is (height, width); a 1-D convolution uses the second of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConvOptions {
    /// Default 1.
    pub stride: [usize; 2],
    /// Zeros on each side. Default 0.
    pub padding: [usize; 2],
    /// Default 1.
    pub dilation: [usize; 2],
    /// Extra size at the end of a transposed convolution's result. Default 0.
    pub output_padding: [usize; 2],
    /// Default 1.
    pub groups: usize,
    /// Pads so that the result has the input's size, in place of `padding`. It needs a stride of 1. Default false.
    pub same_padding: bool,
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self {
            stride: [1; 2],
            padding: [0; 2],
            dilation: [1; 2],
            output_padding: [0; 2],
            groups: 1,
            same_padding: false,
        }
    }
}

/// A window with the padding before and after the image on each axis, which need not be equal.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub before: [usize; 2],
    pub after: [usize; 2],
}

impl Geometry {
    pub fn new(stride: [usize; 2], padding: [usize; 2], dilation: [usize; 2]) -> Self {
        Self { stride, dilation, before: padding, after: padding }
    }

    fn window(&self, kernel: [usize; 2]) -> Result<Window> {
        let Self { stride, dilation, before, after } = *self;
        let positive = [kernel, stride, dilation].as_flattened().iter().all(|&n| n > 0);
        ensure!(
            positive,
            Argument,
            "kernel {kernel:?}, stride {stride:?} and dilation {dilation:?} must be at least 1"
        );
        let reach = [0, 1].map(|axis| kernel[axis].saturating_mul(dilation[axis]));
        let small = [reach, stride, before, after].as_flattened().iter().all(|&n| n <= MAX_ELEMENTS / 16);
        ensure!(small, Limit, "a window's reach, stride and padding are limited to {}", MAX_ELEMENTS / 16);
        Ok(Window { kernel, stride, dilation, pad: before.map(|n| n as isize) })
    }

    /// The shape of the result of sliding `window` over a channels-last `image`.
    fn slide(&self, window: &Window, image: &[usize], channels: usize, ceil: bool) -> Result<[usize; 4]> {
        let mut shape = [image[0], 0, 0, channels];
        for axis in 0..2 {
            let (size, stride) = (image[axis + 1], self.stride[axis]);
            let reach = (window.kernel[axis] - 1) * self.dilation[axis] + 1;
            let padded = size + self.before[axis] + self.after[axis];
            let room = padded + if ceil { stride - 1 } else { 0 };
            ensure!(
                size > 0 && room >= reach,
                Shape,
                "a window of {reach} does not fit an axis of {size}, {padded} with padding"
            );
            let steps = (room - reach) / stride;
            // Rounding up never adds a window that starts past the image.
            shape[axis + 1] = steps + 1 - usize::from(ceil && steps * stride >= size + self.before[axis]);
        }
        check_shape(&shape)?;
        Ok(shape)
    }
}

/// Runs `f` on `x` as [n, h, w, c], where `x` has `dims` spatial axes and perhaps no batch axis.
pub(super) fn channels_last<'g>(
    x: Value<'g>,
    dims: usize,
    f: &dyn Fn(Value<'g>) -> Result<Value<'g>>,
) -> Result<Value<'g>> {
    let shape = x.shape();
    if shape.len() == dims + 1 {
        let y = channels_last(x.reshape(&[&[1], &shape[..]].concat()), dims, f)?;
        return Ok(y.reshape(&y.shape()[1..]));
    }
    let layout = if dims == 1 { "length" } else { "height, width" };
    ensure!(shape.len() == dims + 2, Shape, "input {shape:?} must be [batch, channels, {layout}]");
    if dims == 2 {
        return Ok(f(x.float().permute(&[0, 2, 3, 1]))?.permute(&[0, 3, 1, 2]));
    }
    let y = f(x.float().t().reshape(&[shape[0], 1, shape[2], shape[1]]))?;
    Ok(y.reshape(&[shape[0], y.size(2), y.size(3)]).t())
}

/// `conv`, as PyTorch's options state it.
pub(crate) fn convolve<'g>(
    [x, weight]: [Value<'g>; 2],
    bias: Option<Value<'g>>,
    dims: usize,
    options: ConvOptions,
    transposed: bool,
) -> Result<Value<'g>> {
    ensure!(
        transposed || options.output_padding == [0; 2],
        Argument,
        "only a transposed convolution has output padding"
    );
    let mut geometry = Geometry::new(options.stride, options.padding, options.dilation);
    if options.same_padding {
        let is_plain = !transposed && options.padding == [0; 2] && options.stride[2 - dims..].iter().all(|&n| n == 1);
        ensure!(
            is_plain,
            Argument,
            "padding \"same\" needs a stride of 1 and no other padding, and cannot be transposed"
        );
        for (axis, &taps) in (2 - dims..2).zip(weight.shape().iter().skip(2)) {
            // An odd total puts the extra zero at the end, as PyTorch does.
            let total = taps.saturating_sub(1).saturating_mul(options.dilation[axis]);
            (geometry.before[axis], geometry.after[axis]) = (total / 2, total.div_ceil(2));
        }
    }
    conv([x, weight], bias, dims, geometry, options.groups, transposed.then_some(options.output_padding))
}

/// A convolution over `dims` axes with PyTorch's weight layouts. With `output_padding` it is transposed.
pub(crate) fn conv<'g>(
    [x, weight]: [Value<'g>; 2],
    bias: Option<Value<'g>>,
    dims: usize,
    mut geometry: Geometry,
    groups: usize,
    mut output_padding: Option<[usize; 2]>,
) -> Result<Value<'g>> {
    let (given, w) = (x.shape(), weight.shape());
    ensure!(w.len() == dims + 2, Shape, "weight {w:?} must have {} axes", dims + 2);
    ensure!(groups > 0 && w[0] % groups == 0, Shape, "weight {w:?} cannot be split into {groups} groups");
    if dims == 1 {
        (geometry.stride[0], geometry.dilation[0], geometry.before[0], geometry.after[0]) = (1, 1, 0, 0);
        output_padding = output_padding.map(|extra| [0, extra[1]]);
    }
    let window = geometry.window([if dims == 1 { 1 } else { w[2] }, w[dims + 1]])?;
    let weight = weight.float().reshape(&[w[0], w[1], window.kernel[0], window.kernel[1]]).permute(&[2, 3, 1, 0]);
    let grouped = w[1].saturating_mul(groups);
    let (needed, channels) = if output_padding.is_some() { (w[0], grouped) } else { (grouped, w[0]) };

    channels_last(x, dims, &|x| {
        let has = x.size(3);
        ensure!(
            has == needed,
            Shape,
            "input {given:?} has {has} channels, but weight {w:?} with groups {groups} needs {needed}"
        );
        let y = match output_padding {
            None => x.apply(
                Prim::Conv { window, groups, chunk: None },
                &[weight],
                &geometry.slide(&window, &x.shape(), channels, false)?,
            ),
            Some(extra) => {
                let shape = transposed_shape(&geometry, &window, &x.shape(), channels, extra)?;
                x.apply(Prim::ConvInput { window, groups }, &[weight], &shape)
            }
        };
        let Some(bias) = bias else { return Ok(y) };
        ensure!(*bias.shape() == [channels], Shape, "bias {:?} must be [{channels}]", bias.shape());
        Ok(y + bias)
    })
}

fn transposed_shape(
    geometry: &Geometry,
    window: &Window,
    x: &[usize],
    channels: usize,
    extra: [usize; 2],
) -> Result<[usize; 4]> {
    let mut shape = [x[0], 0, 0, channels];
    for axis in 0..2 {
        let (stride, dilation) = (window.stride[axis], window.dilation[axis]);
        ensure!(
            extra[axis] < stride.max(dilation),
            Argument,
            "output padding {} must be less than the stride or the dilation",
            extra[axis]
        );
        let reach = (window.kernel[axis] - 1) * dilation + 1;
        let full = x[axis + 1].saturating_sub(1).saturating_mul(stride).saturating_add(reach + extra[axis]);
        shape[axis + 1] = full.saturating_sub(geometry.before[axis] + geometry.after[axis]);
        ensure!(
            x[axis + 1] > 0 && shape[axis + 1] > 0,
            Shape,
            "an axis of {} with padding {} leaves no output",
            x[axis + 1],
            geometry.before[axis]
        );
    }
    check_shape(&shape)?;
    Ok(shape)
}

#[derive(Clone, Copy)]
pub(crate) enum Pool {
    Max,
    Average { count_include_pad: bool },
}

/// A pool's geometry as PyTorch states it.
pub(crate) fn pool_geometry(kernel: [usize; 2], stride: [usize; 2], padding: [usize; 2]) -> Result<Geometry> {
    if padding[0] > kernel[0] / 2 || padding[1] > kernel[1] / 2 {
        bail!(Argument, "padding {padding:?} must be at most half of kernel {kernel:?}");
    }
    Ok(Geometry::new(stride, padding, [1; 2]))
}

pub(crate) fn pool(
    kind: Pool,
    x: Value,
    dims: usize,
    kernel: [usize; 2],
    geometry: Geometry,
    ceil: bool,
) -> Result<Value> {
    let window = geometry.window(kernel)?;
    check_shape(&kernel)?;
    channels_last(x, dims, &|x| {
        let shape @ [n, h, w, c] = geometry.slide(&window, &x.shape(), x.size(3), ceil)?;
        let Pool::Average { count_include_pad } = kind else {
            return Ok(in_passes(x, window, shape, &|x, window, shape| x.apply(Prim::PoolPick(window), &[x], shape)));
        };
        let tiles = window.stride == kernel && window.dilation == [1; 2] && window.pad == [0; 2];
        if tiles && x.size(1) / kernel[0] == h && x.size(2) / kernel[1] == w {
            let covered = x.slice(1, 0, h * kernel[0], 1).slice(2, 0, w * kernel[1], 1);
            return Ok(covered.reshape(&[n, h, kernel[0], w, kernel[1], c]).mean(&[2, 4]).reshape(&shape));
        }
        // Otherwise a depthwise convolution with ones, over the number of taps that count.
        memory::ensure_room(h + w, 64, "the divisors of a pool")?;
        let taps = |axis: usize, layout: &[usize]| {
            let margin = |sides: [usize; 2]| if count_include_pad { sides[axis] as isize } else { 0 };
            let counted = -margin(geometry.before)..x.size(axis + 1) as isize + margin(geometry.after);
            let at = |out: usize, tap: usize| {
                (out * window.stride[axis] + tap * window.dilation[axis]) as isize - window.pad[axis]
            };
            let taps_of =
                |out| ((0..kernel[axis]).filter(|&tap| counted.contains(&at(out, tap))).count() as f32).to_bits();
            x.graph.constant(&(0..shape[axis + 1]).map(taps_of).collect::<Vec<_>>(), layout, DType::F32)
        };
        let sums = in_passes(x, window, shape, &|x, window, shape| {
            let ones = x.graph.full(&[window.kernel[0], window.kernel[1], 1, c], 1.0, DType::F32);
            x.apply(Prim::Conv { window, groups: c.max(1), chunk: None }, &[ones], shape)
        });
        Ok(sums / (taps(0, &[h, 1, 1]) * taps(1, &[w, 1])))
    })
}

type Pass<'a> = &'a dyn for<'g> Fn(Value<'g>, Window, &[usize]) -> Value<'g>;

/// A large window is pooled along its rows and then down its columns, so that it costs its side and not its area.
/// In that order, the first maximum is still the one that wins.
fn in_passes<'g>(x: Value<'g>, window: Window, shape: [usize; 4], pass: Pass) -> Value<'g> {
    const MOST_TAPS: usize = 25;
    if count(&window.kernel) <= MOST_TAPS || window.kernel.contains(&1) {
        return pass(x, window, &shape);
    }
    let only = |axis: usize| {
        let mut line = Window { kernel: [1; 2], stride: [1; 2], dilation: [1; 2], pad: [0; 2] };
        (line.kernel[axis], line.stride[axis]) = (window.kernel[axis], window.stride[axis]);
        (line.dilation[axis], line.pad[axis]) = (window.dilation[axis], window.pad[axis]);
        line
    };
    pass(pass(x, only(1), &x.shape_with(2, shape[2])), only(0), &shape)
}
