//! Integer dot products of a tile of quantised weights with rounded inputs.
//!
//! An input block is rounded to `low + step * code`. With relaxed SIMD the codes have 7 bits, which is what its dot
//! product takes as a second operand: with the top bit set, x86 and ARM would give different sums. Otherwise they have 15.
//!
//! A block of whole numbers, such as the inputs that a quantised ONNX graph has rounded itself, gets a whole step. With a
//! step of 1 it is exact, and with a larger one its errors are small whole numbers, which a second block holds exactly.

use std::hint::black_box;

use super::simd::{V, unroll};
use super::unsigned_dots;
use crate::ir::{Blocks, Scales};

pub(super) const IS_RELAXED: bool = cfg!(target_feature = "relaxed-simd");
/// The most rows that share one reading of the weights.
pub(super) const TALLEST: usize = 4;

/// One block of one row of the left operand.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub(super) struct Rounded {
    /// A byte each with relaxed SIMD. Otherwise 16 bits each: the even elements, and then the odd ones.
    pub codes: [u32; if IS_RELAXED { 8 } else { 16 }],
    /// These two are the same in every lane. `unsigned_dots` has its own use for the first.
    pub low: V,
    pub step: V,
    /// What the 8 that is added to each four-bit weight must be cancelled by.
    offset: i32,
    /// Free for the caller.
    pub tag: u32,
}

impl Rounded {
    pub fn step(&self) -> f32 {
        self.step.lanes()[0]
    }

    /// Packs the 16 codes of one half of the block, from a lane each.
    #[inline(always)]
    pub unsafe fn set_codes<const BYTES: bool>(&mut self, half: usize, codes: [V; 4]) {
        let ([a, b, c, d], to) = (V::transpose(codes), self.codes.as_mut_ptr().cast::<f32>().add(4 * half));
        let (even, odd) = (a | c.shl(16), b | d.shl(16));
        if BYTES {
            (even | odd.shl(8)).store(to);
        } else {
            even.store(to);
            odd.store(to.add(8));
        }
    }

    /// Rounds the 32 values at `from`, and leaves their rounding errors in their place. Tells whether they were whole.
    #[inline(never)]
    pub unsafe fn set(&mut self, from: *mut f32) -> bool {
        self.set_as::<IS_RELAXED>(from)
    }

    #[inline(always)]
    unsafe fn set_as<const BYTES: bool>(&mut self, from: *mut f32) -> bool {
        let (highest_code, code_bits) = if BYTES { (127.0, 0x7f) } else { (127.0 * 256.0, 0x7fff) };
        let (mut low, mut high, mut poison) = (V::load(from), V::load(from), V::zero());
        unroll!(at in [0, 1, 2, 3, 4, 5, 6, 7] {
            let value = V::load(from.add(4 * at));
            // The minimum and the maximum may miss a NaN, but its product with 0 is NaN too.
            (low, high, poison) = (low.min(value), high.max(value), value.mul_add(V::zero(), poison));
        });
        let [a, b, c, d] = V::transpose([low, V::zero() - high, poison, poison]);
        let ([low, minus_high, ..], [_, _, poison, _]) = (a.min(b).min(c.min(d)).lanes(), (a + b + c + d).lanes());
        let is_whole = low == low.floor() && minus_high == minus_high.floor() && are_whole(from);
        let step = (-minus_high - low) / highest_code;
        let step = if is_whole { step.ceil() } else { step };
        let inverse = V::splat(if step.is_normal() { 1.0 / step } else { 0.0 });
        let (low, step) = (V::splat(low + poison), V::splat(step));
        (self.low, self.step) = (low, step);

        // Adding 2²³ rounds to a whole number, and leaves it in the low bits.
        let (magic, mask) = (V::splat(black_box(8_388_608.0)), V::bits(black_box(code_bits)));
        let mut total = V::zero();
        for half in 0..2 {
            let mut codes = V::zeros();
            unroll!(i in [0, 1, 2, 3] {
                let place = from.add(16 * half + 4 * i);
                let above = V::load(place) - low;
                codes[i] = above.mul_add(inverse, magic) & mask;
                (above - codes[i].int_to_float() * step).store(place);
                total = total.int_add(codes[i]);
            });
            self.set_codes::<BYTES>(half, codes);
        }
        let [a, b, c, d] = total.lanes();
        self.offset = -8 * (a.to_bits() + b.to_bits() + c.to_bits() + d.to_bits()) as i32;
        is_whole
    }
}

/// Whether the 32 values at `from` are whole numbers.
#[inline(always)]
unsafe fn are_whole(from: *const f32) -> bool {
    let mut fractions = V::zero();
    unroll!(at in [0, 1, 2, 3, 4, 5, 6, 7] {
        let value = V::load(from.add(4 * at));
        fractions = fractions + (value - value.floor());
    });
    let [a, b, c, d] = fractions.lanes();
    a + b + c + d == 0.0
}

/// Multiplies some rows by a count of tiles of weights, and adds to eight sums in each row, which are a pitch apart.
/// A row's blocks are `TALLEST` apart.
pub(super) type Kernel = unsafe fn(*const Rounded, *const f32, usize, *mut f32, usize);

/// Whether these blocks have the sums that this file's kernels need. Any others are for `unsigned_dots`.
pub(super) fn suits(blocks: Blocks) -> bool {
    blocks.scales == Scales::One && matches!(blocks.bits, 4 | 8)
}

/// For one row, and for `TALLEST`.
pub(super) fn kernels(blocks: Blocks) -> [Kernel; 2] {
    match (blocks.bits, has_dot_instruction()) {
        _ if !suits(blocks) => unsigned_dots::kernels(blocks),
        (8, true) => [multiply::<1, false, true>, multiply::<TALLEST, false, true>],
        (8, false) => [multiply::<1, false, false>, multiply::<TALLEST, false, false>],
        (_, true) => [multiply::<1, true, true>, multiply::<TALLEST, true, true>],
        (_, false) => [multiply::<1, true, false>, multiply::<TALLEST, true, false>],
    }
}

/// Whether the processor sums four products of bytes in one instruction. Where it does not, V8 takes five, and pairs
/// are quicker. Those processors saturate at 16 bits on these operands, which are out of range on purpose. The answer
/// changes no result.
#[cfg(target_feature = "relaxed-simd")]
pub(super) fn has_dot_instruction() -> bool {
    let sums = V::bits(black_box(0x7f7f_7f7f)).byte_dots_add(V::bits(black_box(u32::MAX)), V::zero());
    sums.lanes()[0].to_bits() != 2 * i16::MAX as u32
}

#[cfg(not(target_feature = "relaxed-simd"))]
pub(super) fn has_dot_instruction() -> bool {
    false
}

/// Adds each lane's four weights, a byte each, times four inputs. With `is_short`, the sums stay in pairs of 16 bits,
/// which a block of four-bit weights fits: 16 * 15 * 127 is under 2¹⁵.
#[cfg(target_feature = "relaxed-simd")]
#[inline(always)]
pub(super) unsafe fn add_dots<const AT_ONCE: bool>(
    sums: V,
    weights: V,
    codes: *const f32,
    is_short: bool,
    ones: V,
) -> V {
    let codes = V::splat(*codes);
    match (AT_ONCE, is_short) {
        (true, _) => weights.byte_dots_add(codes, sums),
        (_, true) => sums.short_add(weights.byte_dots(codes)),
        _ => sums.int_add(weights.byte_dots(codes).short_dots(ones)),
    }
}

#[cfg(not(target_feature = "relaxed-simd"))]
#[inline(always)]
pub(super) unsafe fn add_dots<const AT_ONCE: bool>(
    sums: V,
    weights: V,
    codes: *const f32,
    _is_short: bool,
    _ones: V,
) -> V {
    let (even, odd) = (weights.short_shl(8).short_signed_shr(8), weights.short_signed_shr(8));
    sums.int_add(even.short_dots(V::splat(*codes))).int_add(odd.short_dots(V::splat(*codes.add(8))))
}

#[inline(never)]
unsafe fn multiply<const R: usize, const FOUR_BITS: bool, const AT_ONCE: bool>(
    mut inputs: *const Rounded,
    mut weights: *const f32,
    count: usize,
    sums: *mut f32,
    pitch: usize,
) {
    const LINE: usize = Blocks::ROWS;
    let is_short = IS_RELAXED && FOUR_BITS && !AT_ONCE;
    let (ones, low_halves) = (V::bits(black_box(0x0001_0001)), V::bits(black_box(0x0f0f_0f0f)));
    // Opaque, or the loop over them would be unrolled and reordered so that its loads do not fit in registers.
    let lines: usize = black_box(if FOUR_BITS { 4 } else { 8 });
    for _ in 0..count {
        let mut dots = [V::zeros::<2>(), V::zeros(), V::zeros(), V::zeros()];
        let (mut codes, end) = ((&raw const (*inputs).codes).cast::<f32>(), weights.add(lines * LINE));
        loop {
            unroll!(four in [0, 1] {
                if four == 0 || FOUR_BITS {
                    let unpack = |codes: V| if FOUR_BITS { codes.shr(4 * four as u32) & low_halves } else { codes };
                    let line = [unpack(V::load(weights)), unpack(V::load(weights.add(4)))];
                    unroll!(row in [0, 1, 2, 3] {
                        if row < R {
                            let codes = codes.add(row * size_of::<Rounded>() / 4 + four);
                            unroll!(half in [0, 1] { dots[row][half] = add_dots::<AT_ONCE>(dots[row][half], line[half], codes, is_short, ones); });
                        }
                    });
                }
            });
            (weights, codes) = (weights.add(LINE), codes.add(if FOUR_BITS { 2 } else { 1 }));
            if weights == end {
                break;
            }
        }
        let words = [V::load(weights), V::load(weights.add(4))];
        let scales = [words[0].shr(13).shl(13), words[1].shr(13).shl(13)];
        let code_sums =
            [words[0].shl(19).signed_shr(19).int_to_float(), words[1].shl(19).signed_shr(19).int_to_float()];
        unroll!(row in [0, 1, 2, 3] {
            if row < R {
                let Rounded { low, step, offset, .. } = *inputs.add(row);
                unroll!(half in [0, 1] {
                    let (dot, to) = (dots[row][half], sums.add(row * pitch).add(4 * half));
                    let dot = if is_short { dot.short_dots(ones) } else { dot };
                    let dot = if FOUR_BITS { dot.int_add(V::bits(offset as u32)) } else { dot };
                    dot.int_to_float().mul_add(step, code_sums[half] * low).mul_add(scales[half], V::load(to)).store(to);
                });
            }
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
                rounded.set_as::<true>(values.as_mut_ptr());
                rounded
            };
            assert!(rounded.codes.iter().all(|word| word & 0x8080_8080 == 0), "from {first} to {last}");
            assert!(first.is_finite() && last.is_finite() || rounded.low.lanes()[0].is_nan(), "from {first} to {last}");
        }
    }
}
