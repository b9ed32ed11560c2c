//! Lowers the three convolutions to the forms that have kernels, and to those that are quickest.

use super::lower::matmul;
use super::pooled;
use crate::ir::{Dim, Graph, Prim, Span, Value, View, Window};
use crate::program::Target;

pub(super) fn lower<'g>(graph: &'g Graph, old: Value, inputs: &[Value<'g>], target: &Target) -> Value<'g> {
    let (node, shape) = (old.node(), old.shape());
    if let Some(gradient) = pooled::convolution_gradient(&node.prim, inputs, &shape, target) {
        return gradient;
    }
    match (&node.prim, inputs) {
        // A picture's three channels become four.
        (&Prim::Conv { window, groups: 1, .. }, &[x, weight]) if target.reads_four_channels && x.size(3) % 4 == 3 => {
            conv(x.pad(3, 0, 1, 0.0), weight.pad(2, 0, 1, 0.0), window, 1, &shape, target)
        }
        (Prim::ConvWeight { groups: 1, .. }, &[x, dy]) if target.reads_four_channels && x.size(3) % 4 == 3 => x
            .pad(3, 0, 1, 0.0)
            .apply(node.prim.clone(), &[dy], &old.shape_with(2, shape[2] + 1))
            .slice(2, 0, shape[2], 1),
        (&Prim::Conv { window, groups, .. }, &[x, weight]) => conv(x, weight, window, groups, &shape, target),
        (&Prim::ConvInput { window, groups }, &[dy, weight]) => conv_input(dy, weight, window, groups, &shape, target),
        (&Prim::ConvWeight { window, groups, .. }, &[x, dy]) if groups > 1 && shape[2] == 1 => {
            depthwise_weight(x, dy, window).reshape(&shape)
        }
        (&Prim::ConvWeight { window, groups, .. }, &[x, dy]) if is_pointwise(window, groups, x, &dy.shape()) => {
            matmul(pixels(x).t(), pixels(dy)).reshape(&shape)
        }
        (&Prim::ConvWeight { mut window, groups, .. }, &[x, dy])
            if is_narrow(x, window, groups, &dy.shape(), target) =>
        {
            padded(x, &mut window, &dy.shape()).apply(Prim::ConvWeight { window, groups, chunk: None }, &[dy], &shape)
        }
        _ => graph.copy(old, inputs),
    }
}

/// A channels-last tensor as a matrix with one column for each channel.
fn pixels(x: Value) -> Value {
    x.reshape(&[x.count() / x.size(3), x.size(3)])
}

fn is_pointwise(window: Window, groups: usize, x: Value, result: &[usize]) -> bool {
    let aligned = window.kernel == [1; 2] && window.stride == [1; 2] && window.pad == [0; 2];
    aligned && groups == 1 && x.shape()[..3] == result[..3]
}

/// Drops the outer taps that meet nothing but padding, as those of a wide dilation on a small image do.
fn without_idle_taps<'g>(x: Value, mut weight: Value<'g>, window: &mut Window, shape: &[usize]) -> Value<'g> {
    for axis in 0..2 {
        let (taps, dilation) = (window.kernel[axis], window.dilation[axis]);
        let last_start = ((shape[axis + 1] - 1) * window.stride[axis]) as isize - window.pad[axis];
        let taps_before = |pixel: isize| (pixel.max(0) as usize).div_ceil(dilation).min(taps);
        let (first, end) = (taps_before(-last_start), taps_before(x.size(axis + 1) as isize + window.pad[axis]));
        if first < end {
            weight = weight.narrow(axis, first, end - first);
            window.kernel[axis] = end - first;
            window.pad[axis] -= (first * dilation) as isize;
        }
    }
    weight
}

/// The image with its padding written out, which the window then lacks.
pub(super) fn padded<'g>(mut x: Value<'g>, window: &mut Window, result: &[usize]) -> Value<'g> {
    for axis in 0..2 {
        let after = window.last_pixel(axis, result[axis + 1]) + 1 - x.size(axis + 1) as isize;
        let before = window.pad[axis].max(0);
        x = x.pad(axis + 1, before as usize, after.max(0) as usize, 0.0);
        window.pad[axis] -= before;
    }
    x
}

/// Whether a convolution should have its image padded first. Padding that is wider than the image would not pay.
fn is_narrow(x: Value, window: Window, groups: usize, result: &[usize], target: &Target) -> bool {
    let is_modest = |axis: usize| (window.kernel[axis] - 1) * window.dilation[axis] <= x.size(axis + 1);
    let is_near = |axis: usize| window.pad[axis] <= x.size(axis + 1) as isize;
    result[3] / groups <= target.narrow && (0..2).all(|axis| is_modest(axis) && is_near(axis))
}

fn conv<'g>(
    x: Value<'g>,
    weight: Value<'g>,
    mut window: Window,
    groups: usize,
    shape: &[usize],
    target: &Target,
) -> Value<'g> {
    let weight = without_idle_taps(x, weight, &mut window, shape);
    if is_pointwise(window, groups, x, shape) {
        return matmul(pixels(x), pixels(weight)).reshape(shape);
    }
    if groups > 1 && weight.size(2) == 1 {
        // The depthwise kernel has one filter for each channel, so a channel with several is repeated.
        let repeated = x.reshape(&[x.count(), 1]).expand(&[x.count(), shape[3] / groups]);
        let x = if shape[3] == groups { x } else { repeated.reshape(&x.shape_with(3, shape[3])) };
        return x.apply(Prim::Conv { window, groups: shape[3], chunk: None }, &[weight], shape);
    }
    let channels = weight.size(2);
    if groups > 1 && shape[3] == groups && channels <= 8 {
        // A product with one column would leave most of a tile idle.
        let depthwise = |at| {
            conv(x.slice(3, at, groups, channels as isize), weight.slice(2, at, 1, 1), window, groups, shape, target)
        };
        return (1..channels).fold(depthwise(0), |sum, at| sum + depthwise(at));
    }
    let x = if is_narrow(x, window, groups, shape, target) { padded(x, &mut window, shape) } else { x };
    x.apply(Prim::Conv { window, groups, chunk: None }, &[weight], shape)
}

/// A transposed convolution as an ordinary one. With a stride, each of the stride² phases of the result uses its own
/// subset of the taps, so the phases become output channels and a view interleaves them. No zeros are inserted
/// between the pixels, which would waste all but one in stride² of the products.
fn conv_input<'g>(
    dy: Value<'g>,
    mut weight: Value<'g>,
    window: Window,
    groups: usize,
    shape: &[usize],
    target: &Target,
) -> Value<'g> {
    let mut inner = Window { stride: [1; 2], ..window };
    let (mut positions, mut crop) = ([0; 2], [0; 2]);
    for axis in 0..2 {
        let stride = window.stride[axis];
        let spread = if stride > 1 { std::mem::replace(&mut inner.dilation[axis], 1) } else { 1 };
        let reach = (window.kernel[axis] - 1) * spread + 1;
        let taps = reach.div_ceil(stride);
        // Where the kernel has room, zeros go in front so that the result starts on a whole position.
        let wanted = (-window.pad[axis]).rem_euclid(stride as isize) as usize;
        let front = if reach + wanted <= taps * stride { wanted } else { 0 };
        let pad = window.pad[axis] as usize + front;
        weight = weight.place(axis, Span { start: front, step: spread }, taps * stride, 0.0);
        inner.kernel[axis] = taps;
        inner.pad[axis] = ((taps - 1) * inner.dilation[axis]) as isize - (pad / stride) as isize;
        crop[axis] = pad % stride;
        positions[axis] = (crop[axis] + shape[axis + 1]).div_ceil(stride);
    }
    let ([u, v], [sy, sx], [h, w]) = (inner.kernel, window.stride, positions);
    let (n, into, from) = (shape[0], weight.size(2), weight.size(3) / groups);
    let channels = groups * sy * sx * into;
    let flipped = weight.reshape(&[u, sy, v, sx, into, groups, from]).flip(0).flip(2);
    let filters = flipped.permute(&[0, 2, 6, 5, 1, 3, 4]).reshape(&[u, v, from, channels]);
    let phases = conv(dy, filters, inner, groups, &[n, h, w, channels], target);
    if [sy, sx] == [1; 2] {
        return phases;
    }
    let image = phases.reshape(&[n, h, w, groups, sy, sx, into]).permute(&[0, 1, 4, 2, 5, 3, 6]);
    image.reshape(&[n, h * sy, w * sx, shape[3]]).slice(1, crop[0], shape[1], 1).slice(2, crop[1], shape[2], 1)
}

/// A depthwise weight gradient as a sum over a view of the image's windows.
fn depthwise_weight<'g>(x: Value<'g>, dy: Value<'g>, mut window: Window) -> Value<'g> {
    let x = padded(x, &mut window, &dy.shape());
    let (image, (n, h, w, c)) = (View::axes(&x.shape()), (dy.size(0), dy.size(1), dy.size(2), x.size(3)));
    let along = |axis: usize, size, step: [usize; 2]| Dim {
        size,
        stride: image[axis + 1].stride.wrapping_mul(step[axis] as isize),
    };
    let [kh, kw] = window.kernel;
    let (moves, taps) = (window.stride, window.dilation);
    let dims = [image[0], along(0, h, moves), along(1, w, moves), along(0, kh, taps), along(1, kw, taps), image[3]];
    let windows = x.apply(Prim::Strided(View::new(0, &dims)), &[], &[n, h, w, kh, kw, c, 1]);
    (windows * dy.reshape(&[n, h, w, 1, 1, c, dy.size(3) / c])).sum(&[0, 1, 2])
}
