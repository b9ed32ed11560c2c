//! Changing a picture's size. Each axis is resized on its own: a result is a weighted sum of a few *taps*, whose places
//! and weights depend on the sizes alone and are worked out here.

use super::conv::channels_last;
use super::movement;
use crate::error::{MAX_ELEMENTS, Result, ensure};
use crate::ir::{DType, Value, check_shape, count};
use crate::memory;

/// How values between pixels are made up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// From one pixel.
    Nearest,
    /// From two by two.
    Bilinear,
    /// From four by four.
    Bicubic,
}

/// The taps of one result: the first one's position, and a weight for it and for each that follows. A tap outside the
/// picture reads the edge.
struct Taps {
    first: isize,
    weights: Vec<f64>,
}

/// Keys's cubic, at a distance from the centre. `sharpness` is its slope at 1.
fn cubic(distance: f64, sharpness: f64) -> f64 {
    match distance {
        ..1.0 => ((sharpness + 2.0) * distance - (sharpness + 3.0)) * distance * distance + 1.0,
        ..2.0 => (((distance - 5.0) * distance + 8.0) * distance - 4.0) * sharpness,
        _ => 0.0,
    }
}

/// One axis of `interpolate`.
#[derive(Clone, Copy)]
struct Scaling {
    from: usize,
    to: usize,
    mode: Interpolation,
    align_corners: bool,
}

impl Scaling {
    /// Source pixels for each pixel of the result.
    fn step(self) -> f64 {
        match self.align_corners {
            true if self.to == 1 => 0.0,
            true => (self.from - 1) as f64 / (self.to - 1) as f64,
            false => self.from as f64 / self.to as f64,
        }
    }

    fn taps(self, at: usize) -> Taps {
        let centre = if self.align_corners { at as f64 * self.step() } else { (at as f64 + 0.5) * self.step() - 0.5 };
        let (left, past) = (centre.floor() as isize, centre - centre.floor());
        match self.mode {
            // In f32, because PyTorch's rounding decides which pixel it is.
            Interpolation::Nearest => {
                Taps { first: (at as f32 * (self.from as f32 / self.to as f32)) as isize, weights: vec![1.0] }
            }
            Interpolation::Bilinear => Taps { first: left, weights: vec![1.0 - past, past] },
            Interpolation::Bicubic => {
                let distances = [1.0 + past, past, 1.0 - past, 2.0 - past];
                Taps { first: left - 1, weights: distances.map(|distance| cubic(distance, -0.75)).to_vec() }
            }
        }
    }

    /// Pillow's filters, which widen as the picture shrinks and leave out what is beyond its edge.
    fn antialiased_taps(self, at: usize) -> Taps {
        let is_cubic = self.mode == Interpolation::Bicubic;
        let (centre, widening) = ((at as f64 + 0.5) * self.step(), self.step().max(1.0));
        let radius = widening * if is_cubic { 2.0 } else { 1.0 };
        let first = (centre - radius + 0.5) as usize;
        let end = ((centre + radius + 0.5) as usize).min(self.from);
        let weight = |tap: usize| {
            let distance = (tap as f64 + 0.5 - centre).abs() / widening;
            if is_cubic { cubic(distance, -0.5) } else { (1.0 - distance).max(0.0) }
        };
        let total: f64 = (first..end).map(weight).sum();
        Taps { first: first as isize, weights: (first..end).map(|tap| weight(tap) / total).collect() }
    }
}

/// Up to this many taps are a kernel each. More are gathered at once, and summed.
const FEW_TAPS: usize = 2;

/// Resizes axis 1 or 2 of a channels-last image to `size`.
fn weighted_taps<'g>(x: Value<'g>, axis: usize, size: usize, taps_of: &dyn Fn(usize) -> Taps) -> Result<Value<'g>> {
    // The tables are built on the host, and take a few entries for each pixel along the longer side.
    const LONGEST: usize = MAX_ELEMENTS / 256;
    ensure!(size.max(x.size(axis)) <= LONGEST, Limit, "a side of a picture is limited to {LONGEST} pixels");
    memory::ensure_room(size.max(x.size(axis)), 320, "the tables of a resize")?;
    let all: Vec<Taps> = (0..size).map(taps_of).collect();
    let width = all.iter().map(|taps| taps.weights.len()).max().unwrap_or(1);
    check_shape(&x.shape_with(axis, size * width))?;

    let (mut positions, mut weights) = (Vec::new(), Vec::new());
    for tap in 0..width {
        for taps in &all {
            // A result with fewer taps reads its last one again, at no weight.
            let position = taps.first + tap.min(taps.weights.len().saturating_sub(1)) as isize;
            positions.push(position.clamp(0, x.size(axis) as isize - 1) as u32);
            weights.push(DType::F32.bits(taps.weights.get(tap).copied().unwrap_or(0.0)));
        }
    }
    if width <= FEW_TAPS {
        // Gathers and products work in any layout, so the picture stays in the one that it came in.
        let (x, along) = (x.permute(&[0, 3, 1, 2]), if axis == 1 { &[size, 1][..] } else { &[size] });
        let term = |tap: usize| {
            let table =
                |words: &[u32], shape: &[usize], dtype| x.graph.constant(&words[tap * size..][..size], shape, dtype);
            x.gather(axis + 1, table(&positions, &[size], DType::I32)) * table(&weights, along, DType::F32)
        };
        return Ok((1..width).fold(term(0), |sum, tap| sum + term(tap)).permute(&[0, 2, 3, 1]));
    }
    let gathered = x.gather(axis, x.graph.constant(&positions, &[width * size], DType::I32));
    let terms = gathered.reshape(&[count(&x.shape()[..axis]), width, size, count(&x.shape()[axis + 1..])]);
    let sums = (terms * x.graph.constant(&weights, &[width, size, 1], DType::F32)).sum(&[1]);
    Ok(sums.reshape(&x.shape_with(axis, size)))
}

/// Resizes the height and the width, the one that shrinks more first.
fn both_axes<'g>(
    x: Value<'g>,
    size: [usize; 2],
    resize: &dyn Fn(Value<'g>, usize, usize) -> Result<Value<'g>>,
) -> Result<Value<'g>> {
    channels_last(x, 2, &|mut image| {
        let (height, width) = (image.size(1), image.size(2));
        ensure!(height > 0 && width > 0, Shape, "input {:?} has no pixels", x.shape());
        ensure!(size[0] > 0 && size[1] > 0, Argument, "size {size:?} must be at least 1 by 1");
        check_shape(&[image.size(0), size[0], size[1], image.size(3)])?;
        let height_first = (size[0] as u64 * width as u64) < size[1] as u64 * height as u64;
        for axis in if height_first { [1, 2] } else { [2, 1] } {
            if image.size(axis) != size[axis - 1] {
                image = resize(image, axis, size[axis - 1])?;
            }
        }
        Ok(image)
    })
}

pub(crate) fn interpolate(
    x: Value,
    size: [usize; 2],
    mode: Interpolation,
    align_corners: bool,
    antialias: bool,
) -> Result<Value> {
    ensure!(x.rank() == 4, Shape, "input {:?} must be [batch, channels, height, width]", x.shape());
    let is_nearest = mode == Interpolation::Nearest;
    ensure!(
        !is_nearest || !(align_corners || antialias),
        Argument,
        "alignCorners and antialias need mode bilinear or bicubic, not nearest"
    );
    both_axes(x, size, &|image, axis, to| {
        let scaling = Scaling { from: image.size(axis), to, mode, align_corners };
        if is_nearest && to % scaling.from == 0 {
            return movement::repeat(image, axis, 1, to / scaling.from);
        }
        weighted_taps(image, axis, to, &|at| if antialias { scaling.antialiased_taps(at) } else { scaling.taps(at) })
    })
}

pub(crate) fn adaptive_average(x: Value, size: [usize; 2]) -> Result<Value> {
    both_axes(x, size, &|image, axis, to| {
        let (from, shape) = (image.size(axis), image.shape());
        if from % to == 0 {
            let bins = image.reshape(&[&shape[..axis], &[to, from / to], &shape[axis + 1..]].concat());
            return Ok(bins.mean(&[axis + 1]).reshape(&image.shape_with(axis, to)));
        }
        weighted_taps(image, axis, to, &|at| {
            let first = at as u64 * from as u64 / to as u64;
            let len = ((at as u64 + 1) * from as u64).div_ceil(to as u64) - first;
            Taps { first: first as isize, weights: vec![1.0 / len as f64; len as usize] }
        })
    })
}
