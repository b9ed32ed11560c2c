//! The heads that slide a window over a channels-last image, with the channels in the SIMD lanes.

use std::ops::Range;

use super::access::{Block, Reader};
use super::simd::{V, unroll};
use crate::program::Stencil;

/// The taps of one window that fall inside the image.
#[derive(Clone, Copy)]
struct Taps {
    /// The first one's address, and its row and column in the window.
    address: isize,
    first: [usize; 2],
    /// Rows and columns. If there are no taps, both are 0.
    count: [usize; 2],
    /// From one tap to the next, down and across.
    steps: [isize; 2],
}

/// Runs a block for each tap. A closure would not be inlined in a build that is optimised for size.
macro_rules! each_tap {
    ($taps:expr, |$row:ident, $column:ident, $address:ident| $body:block) => {{
        let (mut line, mut $row) = ($taps.address, 0);
        while $row < $taps.count[0] {
            let (mut $address, mut $column) = (line, 0);
            loop {
                $body($address, $column) = ($address.wrapping_add($taps.steps[1]), $column + 1);
                if $column == $taps.count[1] {
                    break;
                }
            }
            (line, $row) = (line.wrapping_add($taps.steps[0]), $row + 1);
        }
    }};
}

impl Taps {
    /// The address of the first maximum in each lane, as an i32, where NaN wins. There must be a tap.
    #[inline(always)]
    unsafe fn argmax(self, image: *const f32, lowest: V) -> V {
        let (mut best, mut at) = (lowest, V::bits(self.address as u32));
        each_tap!(self, |_row, _column, address| {
            (best, at) = first_maximum((best, at), V::load(image.offset(address)), address as u32);
        });
        at
    }
}

/// The largest value so far and its place, after one more value. The first maximum stays, but NaN wins.
#[inline(always)]
pub(super) fn first_maximum((best, at): (V, V), value: V, place: u32) -> (V, V) {
    let wins = best.lt(value) | value.is_nan();
    (wins.select(value, best), wins.select(V::bits(place), at))
}

/// Calls `visit(pixels so far, taps, windows, step)` for `pixels`, a range of window positions counted over all images.
/// Neighbouring windows with the same taps come together, `step` apart.
fn windows(stencil: &Stencil, pixels: Range<usize>, visit: &dyn Fn(usize, Taps, usize, isize)) {
    let Stencil { window, image: [_, height, width, channels], positions: [rows, columns] } = *stencil;
    // The first tap inside, its pixel, and how many there are.
    let inside = |axis: usize, position: usize, size: usize| {
        let (start, dilation) = ((position * window.stride[axis]) as isize - window.pad[axis], window.dilation[axis]);
        let taps = |pixels: isize| (pixels.max(0) as usize).div_ceil(dilation);
        let (first, end) = (taps(-start), taps(size as isize - start).min(window.kernel[axis]));
        (first, start + (first * dilation) as isize, end.saturating_sub(first))
    };
    let steps = [
        window.dilation[0].wrapping_mul(width * channels) as isize,
        window.dilation[1].wrapping_mul(channels) as isize,
    ];
    let (reach, step) = ((window.kernel[1] - 1) * window.dilation[1] + 1, window.stride[1].wrapping_mul(channels));
    let mut pixel = pixels.start;
    while pixel < pixels.end {
        let (image, row, column) = (pixel / columns / rows, pixel / columns % rows, pixel % columns);
        let ((top, y, down), (left, x, across)) = (inside(0, row, height), inside(1, column, width));
        let alike = if across == window.kernel[1] { (width - reach - x as usize) / window.stride[1] + 1 } else { 1 };
        let run = alike.min(columns - column).min(pixels.end - pixel);
        let address = ((image * height) as isize + y).wrapping_mul(width as isize).wrapping_add(x);
        let (address, count) =
            (address.wrapping_mul(channels as isize), if down * across > 0 { [down, across] } else { [0; 2] });
        visit(pixel - pixels.start, Taps { address, first: [top, left], count, steps }, run, step as isize);
        pixel += run;
    }
}

fn pixels(stencil: &Stencil, block: Block) -> Range<usize> {
    block.start / stencil.image[3]..(block.start + block.cols) / stencil.image[3]
}

/// The last vectors of a pixel spill into the next, which is written afterwards.
pub(super) unsafe fn depthwise(stencil: &Stencil, operands: &[Reader], block: Block, to: *mut f32) {
    windows(stencil, pixels(stencil, block), &|done, mut taps, run, step| {
        let (image, channels, line) = (operands[0].memory.start, stencil.image[3], stencil.window.kernel[1]);
        let weights = operands[1].memory.start.wrapping_add((taps.first[0] * line + taps.first[1]) * channels);
        for pixel in done..done + run {
            for channel in (0..channels.div_ceil(16)).map(|group| group * 16) {
                let (mut sums, to) = (V::zeros::<4>(), to.add(pixel * channels + channel));
                each_tap!(taps, |row, column, address| {
                    let (x, w) =
                        (image.offset(address).add(channel), weights.add((row * line + column) * channels + channel));
                    unroll!(i in [0, 1, 2, 3] { sums[i] = V::load(x.add(4 * i)).mul_add(V::load(w.add(4 * i)), sums[i]); });
                });
                unroll!(i in [0, 1, 2, 3] { sums[i].store(to.add(4 * i)); });
            }
            taps.address = taps.address.wrapping_add(step);
        }
    });
}

pub(super) unsafe fn pool(stencil: &Stencil, operands: &[Reader], block: Block, to: *mut f32) {
    if operands[0].memory.start != operands[1].memory.start {
        return pick(stencil, operands, block, to);
    }
    windows(stencil, pixels(stencil, block), &|done, mut taps, run, step| {
        let (image, channels, lowest) = (operands[0].memory.start, stencil.image[3], lowest());
        for pixel in done..done + run {
            for channel in (0..channels.div_ceil(8)).map(|group| group * 8) {
                let (mut best, mut nans, image) = ([lowest, lowest], V::zeros::<2>(), image.add(channel));
                each_tap!(taps, |_row, _column, address| {
                    unroll!(i in [0, 1] {
                        let value = V::load(image.offset(address).add(4 * i));
                        (best[i], nans[i]) = (best[i].max(value), nans[i] | value.is_nan());
                    });
                });
                unroll!(i in [0, 1] { (best[i] | nans[i]).store(to.add(pixel * channels + channel).add(4 * i)); });
            }
            taps.address = taps.address.wrapping_add(step);
        }
    });
}

/// Opaque, or V8 would rebuild the vector from integers at each use.
#[inline(always)]
fn lowest() -> V {
    V::splat(std::hint::black_box(f32::NEG_INFINITY))
}

/// A pool that takes its values from a second tensor, as a second derivative does.
unsafe fn pick(stencil: &Stencil, operands: &[Reader], block: Block, to: *mut f32) {
    let (image, values, channels) = (operands[0].memory.start, operands[1].memory.start, stencil.image[3]);
    windows(stencil, pixels(stencil, block), &|done, mut taps, run, step| {
        for pixel in done..done + run {
            for channel in 0..channels {
                let at = taps.argmax(image.add(channel), lowest()).lanes()[0].to_bits() as usize;
                *to.add(pixel * channels + channel) = if taps.count[0] == 0 { 0.0 } else { *values.add(at + channel) };
            }
            taps.address = taps.address.wrapping_add(step);
        }
    });
}

/// Adds the values of one image's windows into a zeroed `output`.
pub(super) unsafe fn unpool(stencil: &Stencil, operands: &[Reader], image_index: usize, output: *mut f32) {
    let per_image = stencil.positions[0] * stencil.positions[1];
    let first = image_index * per_image;
    windows(stencil, first..first + per_image, &|done, mut taps, run, step| {
        let (image, channels, lowest) = (operands[0].memory.start, stencil.image[3], lowest());
        let mut values = operands[1].memory.start.add((first + done) * channels);
        for _ in 0..if taps.count[0] > 0 { run } else { 0 } {
            for channel in (0..channels.div_ceil(4)).map(|group| group * 4) {
                let (at, output) = (taps.argmax(image.add(channel), lowest).lanes(), output.add(channel));
                unroll!(lane in [0, 1, 2, 3] {
                    if channel + lane < channels {
                        *output.add(at[lane].to_bits() as usize).add(lane) += *values.add(channel).add(lane);
                    }
                });
            }
            (taps.address, values) = (taps.address.wrapping_add(step), values.add(channels));
        }
    });
}
