//! Integer dot products with the blocks that only quantised files have, whose codes are unsigned and at most 6 bits long.
//!
//! Those can be the relaxed dot product's operand of 7 bits. So an input block is rounded to `step * code`, with signed
//! codes of 8 bits, or of 16 without relaxed SIMD. In place of `low`, it keeps the sums of its halves and of the whole.

use std::hint::black_box;

use super::dots::{IS_RELAXED, Kernel, Rounded, TALLEST};
use super::simd::{V, unroll};
use crate::ir::{Blocks, Scales};

const LINE: usize = Blocks::ROWS;

/// Rounds the 32 values at `from`.
#[inline(never)]
pub(super) unsafe fn round(rounded: &mut Rounded, from: *const f32) {
    let (highest_code, code_bits) = if IS_RELAXED { (127.0, 0xff) } else { (32767.0, 0xffff) };
    // The bits of floats that are not negative have the floats' order, with NaN last.
    let [a, b, c, d] = (0..8).fold(V::zero(), |peak, at| peak.int_max(V::load(from.add(4 * at)).abs())).lanes();
    let step = f32::from_bits(a.to_bits().max(b.to_bits()).max(c.to_bits()).max(d.to_bits())) / highest_code;
    let inverse = V::splat(if step.is_normal() { 1.0 / step } else { 0.0 });
    // Adding this rounds to a whole number, and leaves it in the low bits.
    let (magic, mask) = (V::splat(black_box(12_582_912.0)), V::bits(black_box(code_bits)));
    let mut sums = [0.0; 2];
    for (half, sum) in sums.iter_mut().enumerate() {
        let (mut codes, mut total) = (V::zeros(), V::zero());
        unroll!(i in [0, 1, 2, 3] {
            let whole = V::load(from.add(16 * half + 4 * i)).mul_add(inverse, magic);
            (codes[i], total) = (whole & mask, total + (whole - magic));
        });
        rounded.set_codes::<IS_RELAXED>(half, codes);
        let [a, b, c, d] = total.lanes();
        *sum = (a + b) + (c + d);
    }
    (rounded.low, rounded.step) = (V::from_lanes([sums[0], sums[1], sums[0] + sums[1], 0.0]), V::splat(step));
}

pub(super) fn kernels(blocks: Blocks) -> [Kernel; 2] {
    match (blocks.scales, blocks.bits) {
        (Scales::One, _) => [multiply::<1, 5, false>, multiply::<TALLEST, 5, false>],
        (Scales::Shifted, 4) => [multiply::<1, 4, true>, multiply::<TALLEST, 4, true>],
        (Scales::Shifted, _) => [multiply::<1, 5, true>, multiply::<TALLEST, 5, true>],
        (Scales::Halves, _) => [multiply::<1, 6, false>, multiply::<TALLEST, 6, false>],
    }
}

/// Adds each lane's two fours of weights times eight inputs. With `is_short`, the sums stay in pairs of 16 bits.
#[cfg(target_feature = "relaxed-simd")]
#[inline(always)]
unsafe fn add_dots(sums: V, [first, second]: [V; 2], codes: *const f32, is_short: bool, ones: V) -> V {
    let pairs = V::splat(*codes).byte_dots(first).short_add(V::splat(*codes.add(1)).byte_dots(second));
    if is_short { sums.short_add(pairs) } else { sums.int_add(pairs.short_dots(ones)) }
}

#[cfg(not(target_feature = "relaxed-simd"))]
#[inline(always)]
unsafe fn add_dots(sums: V, [first, second]: [V; 2], codes: *const f32, _is_short: bool, ones: V) -> V {
    use super::dots::add_dots;
    add_dots::<false>(add_dots::<false>(sums, first, codes, false, ones), second, codes.add(1), false, ones)
}

#[inline(never)]
unsafe fn multiply<const R: usize, const BITS: usize, const SHIFTED: bool>(
    mut inputs: *const Rounded,
    mut tile: *const f32,
    count: usize,
    sums: *mut f32,
    pitch: usize,
) {
    let (is_short, more, parts) = (IS_RELAXED && BITS == 4, BITS as u32 - 4, if BITS == 6 { 2 } else { 1 });
    let (ones, low_bits) = (V::bits(black_box(0x0001_0001)), V::bits(black_box(15 * Blocks::ONES)));
    let high_bits = V::bits(black_box((((1 << more) - 1) << 4) * Blocks::ONES));
    let zero = V::splat(black_box((1 << (BITS - 1)) as f32));
    // Opaque, as in `dots`.
    let lines: usize = black_box(4 / parts);
    for _ in 0..count {
        let (mut codes, mut weights) = ((&raw const (*inputs).codes).cast::<f32>(), tile);
        for part in 0..parts {
            let mut dots = [V::zeros::<2>(), V::zeros(), V::zeros(), V::zeros()];
            let (end, high_line) = (weights.add(lines * LINE), tile.add((4 + part) * LINE));
            let mut high = [V::load(high_line), V::load(high_line.add(4))];
            loop {
                unroll!(half in [0, 1] {
                    let low = V::load(weights.add(4 * half));
                    let mut fours = [low & low_bits, low.shr(4) & low_bits];
                    if BITS > 4 {
                        fours = [fours[0] | (high[half].shl(4) & high_bits), fours[1] | (high[half].shl(4 - more) & high_bits)];
                        high[half] = high[half].shr(2 * more);
                    }
                    unroll!(row in [0, 1, 2, 3] {
                        if row < R {
                            dots[row][half] = add_dots(dots[row][half], fours, codes.add(row * size_of::<Rounded>() / 4), is_short, ones);
                        }
                    });
                });
                (weights, codes) = (weights.add(LINE), codes.add(2));
                if weights == end {
                    break;
                }
            }
            unroll!(half in [0, 1] {
                let scale = V::load(tile.add((BITS + part) * LINE + 4 * half));
                let scale = if BITS == 5 && !SHIFTED { scale.shr(13).shl(13) } else { scale };
                let shift = if SHIFTED { V::load(tile.add((BITS + 1) * LINE + 4 * half)) } else { scale * zero };
                unroll!(row in [0, 1, 2, 3] {
                    if row < R {
                        let (input, dot, to) = (&*inputs.add(row), dots[row][half], sums.add(row * pitch + 4 * half));
                        let input_sum = V::splat(*(&raw const input.low).cast::<f32>().add(if parts == 2 { part } else { 2 }));
                        let dot = if is_short { dot.short_dots(ones) } else { dot };
                        (dot.int_to_float() * scale - shift * input_sum).mul_add(input.step, V::load(to)).store(to);
                    }
                });
            });
        }
        (inputs, tile) = (inputs.add(TALLEST), tile.add((BITS + if SHIFTED { 2 } else { parts }) * LINE));
    }
}
