//! The heads that slide a window over a channels-last image, with the channels in the SIMD lanes.

use std::ops::Range;

use super::access::{Block, Reader};
use super::simd::{V, unroll};
use crate::program::Stencil;

/// The taps of one window that fall inside the image.
struct Taps {
    /// The address of tap (0, 0), which may be padding.
    origin: isize,
    rows: Range<usize>,
    columns: Range<usize>,
    /// From one tap to the next, down and across.
    steps: [isize; 2],
}

impl Taps {
    /// Calls `visit(row, column, address)`.
    #[inline(always)]
    fn each(&self, mut visit: impl FnMut(usize, usize, isize)) {
        for row in self.rows.clone() {
            let line = self.origin.wrapping_add(self.steps[0].wrapping_mul(row as isize));
            self.columns
                .clone()
                .for_each(|column| visit(row, column, line.wrapping_add(self.steps[1].wrapping_mul(column as isize))));
        }
    }

    fn first(&self) -> Option<isize> {
        let along = |axis: usize, taps: &Range<usize>| {
            (!taps.is_empty()).then(|| self.steps[axis].wrapping_mul(taps.start as isize))
        };
        Some(self.origin.wrapping_add(along(0, &self.rows)?).wrapping_add(along(1, &self.columns)?))
    }

    /// The address of the first maximum in each lane, as an i32, where NaN wins. -1 if there is no tap.
    #[inline(always)]
    unsafe fn argmax(&self, image: *const f32) -> V {
        let (mut best, mut at) = (V::splat(f32::NEG_INFINITY), V::bits(self.first().unwrap_or(-1) as u32));
        self.each(|_, _, address| {
            let value = V::load(image.offset(address));
            let wins = best.lt(value) | value.is_nan();
            (best, at) = (wins.select(value, best), wins.select(V::bits(address as u32), at));
        });
        at
    }
}

/// Calls `visit(pixels so far, taps)` for `pixels`, a range of window positions counted over all images.
#[inline(always)]
fn windows(stencil: &Stencil, pixels: Range<usize>, mut visit: impl FnMut(usize, &Taps)) {
    let Stencil { window, image: [_, height, width, channels], positions: [rows, columns] } = *stencil;
    let inside = |axis: usize, position: usize, size: usize| {
        let (start, dilation) = ((position * window.stride[axis]) as isize - window.pad[axis], window.dilation[axis]);
        let taps = |pixels: isize| {
            if dilation == 1 { pixels.max(0) as usize } else { (pixels.max(0) as usize).div_ceil(dilation) }
        };
        (start, taps(-start)..taps(size as isize - start).min(window.kernel[axis]))
    };
    let steps = [
        window.dilation[0].wrapping_mul(width * channels) as isize,
        window.dilation[1].wrapping_mul(channels) as isize,
    ];
    let (mut image, mut row, mut column) =
        (pixels.start / columns / rows, pixels.start / columns % rows, pixels.start % columns);
    for done in 0..pixels.len() {
        let ((y, tap_rows), (x, tap_columns)) = (inside(0, row, height), inside(1, column, width));
        let pixel = ((image * height) as isize + y).wrapping_mul(width as isize).wrapping_add(x);
        visit(
            done,
            &Taps { origin: pixel.wrapping_mul(channels as isize), rows: tap_rows, columns: tap_columns, steps },
        );
        column += 1;
        if column == columns {
            (image, row, column) = if row + 1 == rows { (image + 1, 0, 0) } else { (image, row + 1, 0) };
        }
    }
}

fn pixels(stencil: &Stencil, block: Block) -> Range<usize> {
    block.start / stencil.image[3]..(block.start + block.cols) / stencil.image[3]
}

/// The last vectors of a pixel spill into the next, which is written afterwards.
pub(super) unsafe fn depthwise(stencil: &Stencil, operands: &[Reader], block: Block, to: *mut f32) {
    let (image, weights) = (operands[0].memory.start, operands[1].memory.start);
    let (channels, across) = (stencil.image[3], stencil.window.kernel[1]);
    windows(stencil, pixels(stencil, block), |done, taps| {
        for channel in (0..channels.div_ceil(16)).map(|group| group * 16) {
            let mut sums = [V::zero(); 4];
            taps.each(|row, column, address| {
                let (x, w) =
                    (image.offset(address).add(channel), weights.add((row * across + column) * channels + channel));
                unroll!(i in [0, 1, 2, 3] { sums[i] = V::load(x.add(4 * i)).mul_add(V::load(w.add(4 * i)), sums[i]); });
            });
            unroll!(i in [0, 1, 2, 3] { sums[i].store(to.add(done * channels + channel + 4 * i)); });
        }
    });
}

pub(super) unsafe fn pool(stencil: &Stencil, operands: &[Reader], block: Block, to: *mut f32) {
    let (image, values, channels) = (operands[0].memory.start, operands[1].memory.start, stencil.image[3]);
    windows(stencil, pixels(stencil, block), |done, taps| {
        if image != values {
            for channel in 0..channels {
                let at = taps.argmax(image.add(channel)).lanes()[0].to_bits() as i32;
                *to.add(done * channels + channel) = if at < 0 { 0.0 } else { *values.add(at as usize + channel) };
            }
            return;
        }
        for channel in (0..channels.div_ceil(16)).map(|group| group * 16) {
            let (mut best, mut nans) = ([V::splat(f32::NEG_INFINITY); 4], [V::zero(); 4]);
            taps.each(|_, _, address| {
                unroll!(i in [0, 1, 2, 3] {
                    let value = V::load(image.offset(address).add(channel + 4 * i));
                    (best[i], nans[i]) = (best[i].max(value), nans[i] | value.is_nan());
                });
            });
            unroll!(i in [0, 1, 2, 3] { (best[i] | nans[i]).store(to.add(done * channels + channel + 4 * i)); });
        }
    });
}

/// Adds the values of one image's windows into a zeroed `output`.
pub(super) unsafe fn unpool(stencil: &Stencil, operands: &[Reader], image_index: usize, output: *mut f32) {
    let (image, values, channels) = (operands[0].memory.start, operands[1].memory.start, stencil.image[3]);
    let per_image = stencil.positions[0] * stencil.positions[1];
    let first = image_index * per_image;
    windows(stencil, first..first + per_image, |done, taps| {
        for channel in (0..channels.div_ceil(4)).map(|group| group * 4).filter(|_| taps.first().is_some()) {
            let (at, value) = (taps.argmax(image.add(channel)), values.add((first + done) * channels + channel));
            if channel + 4 <= channels {
                let value = V::load(value);
                taps.each(|_, _, address| {
                    let to = output.offset(address).add(channel);
                    (V::load(to) + (value & at.int_eq(V::bits(address as u32)))).store(to);
                });
                continue;
            }
            let at = at.lanes();
            unroll!(lane in [0, 1, 2] {
                if channel + lane < channels {
                    *output.add(at[lane].to_bits() as usize + channel + lane) += *value.add(lane);
                }
            });
        }
    });
}
