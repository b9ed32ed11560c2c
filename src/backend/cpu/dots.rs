//! Integer dot products of a tile of quantised weights with rounded inputs.
//!
//! An input block is rounded to `low + step * code`, with codes of 7 bits. Those are what the relaxed dot product takes
//! as its second operand: with the top bit set, x86 and ARM would give different sums.

use std::hint::black_box;

use super::simd::{V, unroll};
use crate::ir::Blocks;

const HIGHEST_CODE: u32 = 127;
const IS_RELAXED: bool = cfg!(target_feature = "relaxed-simd");
/// The most rows that share one reading of the weights.
pub(super) const TALLEST: usize = 4;

/// One block of one row of the left operand.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub(super) struct Rounded {
    /// A byte each with relaxed SIMD. Otherwise 16 bits each: the even elements, and then the odd ones.
    codes: [u32; if IS_RELAXED { 8 } else { 16 }],
    low: f32,
    pub step: f32,
    /// What the 8 that is added to each four-bit weight must be cancelled by.
    offset: i32,
    /// Free for the caller.
    pub tag: u32,
}

impl Rounded {
    /// Rounds the 32 values at `from`, and leaves their rounding errors in their place.
    #[inline(never)]
    pub unsafe fn set(&mut self, from: *mut f32) {
        let (mut low, mut high, mut poison) = (V::load(from), V::load(from), V::zero());
        for at in 0..8 {
            let value = V::load(from.add(4 * at));
            // The minimum and the maximum may miss a NaN, but its product with 0 is NaN too.
            (low, high, poison) = (low.min(value), high.max(value), value.mul_add(V::zero(), poison));
        }
        let [a, b, c, d] = V::transpose([low, V::zero() - high, poison, poison]);
        let ([low, minus_high, ..], [_, _, poison, _]) = (a.min(b).min(c.min(d)).lanes(), (a + b + c + d).lanes());
        (self.low, self.step) = (low + poison, (-minus_high - low) / HIGHEST_CODE as f32);

        // Adding 2²³ rounds to a whole number, and leaves it in the low bits.
        let (magic, mask) = (V::splat(black_box(8_388_608.0)), V::bits(black_box(HIGHEST_CODE)));
        let (low, step) = (V::splat(low), V::splat(self.step));
        let (inverse, mut total) = (V::splat(if self.step.is_normal() { 1.0 / self.step } else { 0.0 }), V::zero());
        for half in 0..2 {
            let mut codes = [V::zero(); 4];
            unroll!(i in [0, 1, 2, 3] {
                let place = from.add(16 * half + 4 * i);
                let above = V::load(place) - low;
                codes[i] = above.mul_add(inverse, magic) & mask;
                (above - codes[i].int_to_float() * step).store(place);
                total = total.int_add(codes[i]);
            });
            let (bytes, to) = (V::narrow(codes), self.codes.as_mut_ptr().cast::<f32>().add(4 * half));
            if IS_RELAXED {
                bytes.store(to);
            } else {
                bytes.short_shl(8).short_signed_shr(8).store(to);
                bytes.short_signed_shr(8).store(to.add(8));
            }
        }
        self.offset = -8 * total.lanes().iter().map(|lane| lane.to_bits() as i32).sum::<i32>();
    }
}

/// Adds each lane's four weights, a byte each, times four inputs. With `SHORT`, the sums are in pairs of 16 bits,
/// which a block of four-bit weights fits: 16 * 15 * 127 is under 2¹⁵.
#[cfg(target_feature = "relaxed-simd")]
#[inline(always)]
unsafe fn add_dots<const SHORT: bool>(sums: V, weights: V, codes: *const f32, ones: V) -> V {
    let pairs = weights.byte_dots(V::splat(*codes));
    if SHORT { sums.short_add(pairs) } else { sums.int_add(pairs.short_dots(ones)) }
}

#[cfg(not(target_feature = "relaxed-simd"))]
#[inline(always)]
unsafe fn add_dots<const SHORT: bool>(sums: V, weights: V, codes: *const f32, _ones: V) -> V {
    let (even, odd) = (weights.short_shl(8).short_signed_shr(8), weights.short_signed_shr(8));
    sums.int_add(even.short_dots(V::splat(*codes))).int_add(odd.short_dots(V::splat(*codes.add(8))))
}

/// Adds `R` rows times `count` tiles of weights to eight sums in each row. A row's blocks are `TALLEST` apart.
#[inline(never)]
pub(super) unsafe fn multiply<const R: usize, const FOUR_BITS: bool>(
    mut inputs: *const Rounded,
    mut weights: *const f32,
    count: usize,
    sums: *mut f32,
    pitch: usize,
) {
    const LINE: usize = Blocks::ROWS;
    let ones = V::bits(black_box(0x0001_0001));
    let lines: usize = black_box(if FOUR_BITS { 4 } else { 8 });
    let low_halves = V::bits(black_box(0x0f0f_0f0f));
    for _ in 0..count {
        let mut dots = [[V::zero(); 2]; TALLEST];
        // A true loop. Unrolled, it is reordered so that all the loads come first, and they do not fit in registers.
        let (mut codes, end) = ((&raw const (*inputs).codes).cast::<f32>(), weights.add(lines * LINE));
        while weights != end {
            let line = [V::load(weights), V::load(weights.add(4))];
            unroll!(part in [0, 1] {
                if FOUR_BITS || part == 0 {
                    let halved = |codes: V| if FOUR_BITS { codes.shr(4 * part as u32) & low_halves } else { codes };
                    let line = [halved(line[0]), halved(line[1])];
                    unroll!(row in [0, 1, 2, 3] {
                        if row < R {
                            let codes = codes.add(row * size_of::<Rounded>() / 4 + part);
                            unroll!(half in [0, 1] { dots[row][half] = add_dots::<FOUR_BITS>(dots[row][half], line[half], codes, ones); });
                        }
                    });
                }
            });
            (weights, codes) = (weights.add(LINE), codes.add(if FOUR_BITS { 2 } else { 1 }));
        }
        unroll!(half in [0, 1] {
            let word = V::load(weights.add(4 * half));
            let (scale, code_sum) = (word.shr(13).shl(13), word.shl(19).signed_shr(19).int_to_float());
            unroll!(row in [0, 1, 2, 3] {
                if row < R {
                    let (input, mut dot, to) = (&*inputs.add(row), dots[row][half], sums.add(row * pitch).add(4 * half));
                    if FOUR_BITS {
                        dot = if IS_RELAXED { dot.short_dots(ones) } else { dot }.int_add(V::bits(input.offset as u32));
                    }
                    let unscaled = dot.int_to_float().mul_add(V::splat(input.step), code_sum * V::splat(input.low));
                    unscaled.mul_add(scale, V::load(to)).store(to);
                }
            });
        });
        (inputs, weights) = (inputs.add(TALLEST), weights.add(LINE));
    }
}

#[cfg(test)]
mod tests {
    #[cfg(target_arch = "wasm32")]
    use wasm_bindgen_test::wasm_bindgen_test as test;

    use super::Rounded;

    #[test]
    fn codes_stay_within_seven_bits() {
        let extremes = [0.0, -1.0, 1e-44, 1e-36, 3.0, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
        for (first, last) in extremes.into_iter().flat_map(|first| extremes.map(|last| (first, last))) {
            let mut values: [f32; 32] = std::array::from_fn(|at| if at < 5 { first } else { last * at as f32 / 31.0 });
            // SAFETY: zeros are a valid block, and there are 32 values.
            let rounded = unsafe {
                let mut rounded: Rounded = std::mem::zeroed();
                rounded.set(values.as_mut_ptr());
                rounded
            };
            assert!(rounded.codes.iter().all(|word| word & 0x8080_8080 == 0), "from {first} to {last}");
            assert!(first.is_finite() && last.is_finite() || rounded.low.is_nan(), "from {first} to {last}");
        }
    }
}
