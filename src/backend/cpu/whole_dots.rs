//! Integer dot products in which neither side has a scale: whole inputs, and 8-bit weights that are a file's own codes.
//! The sums then stay in their registers from one block to the next. It needs relaxed SIMD.

use std::hint::black_box;

use super::dots::{Kernel, Rounded, TALLEST, add_dots, has_dot_instruction};
use super::simd::{V, unroll};
use crate::ir::Blocks;

const LINE: usize = Blocks::ROWS;
/// Eight lines of codes, and one of scales.
const TILE: usize = 9 * LINE;
/// More could overflow an i32.
const MOST_TILES: usize = 4096;

/// A kernel for `TALLEST` rows whose steps are 1, if the scales are 1 in the `count` tiles at `weights`.
pub(super) unsafe fn kernel(blocks: Blocks, weights: *const f32, count: usize) -> Option<Kernel> {
    let scale = |at: usize| (*weights.add(at / LINE * TILE + 8 * LINE + at % LINE)).to_bits() & !Blocks::SUM;
    let suits = blocks.bits == 8 && count <= MOST_TILES && (0..count * LINE).all(|at| scale(at) == 1f32.to_bits());
    suits.then(|| if has_dot_instruction() { multiply::<true> as Kernel } else { multiply::<false> })
}

#[inline(never)]
unsafe fn multiply<const AT_ONCE: bool>(
    inputs: *const Rounded,
    weights: *const f32,
    count: usize,
    sums: *mut f32,
    pitch: usize,
) {
    // Opaque, as in `dots`.
    let (ones, lines) = (V::bits(black_box(0x0001_0001)), black_box(8));
    let mut dots = [V::zeros::<2>(), V::zeros(), V::zeros(), V::zeros()];
    for tile in 0..count {
        let mut codes = (&raw const (*inputs.add(tile * TALLEST)).codes).cast::<f32>();
        let (mut line, end) = (weights.add(tile * TILE), weights.add(tile * TILE + lines * LINE));
        loop {
            let halves = [V::load(line), V::load(line.add(4))];
            unroll!(row in [0, 1, 2, 3] {
                let codes = codes.add(row * size_of::<Rounded>() / 4);
                unroll!(half in [0, 1] {
                    dots[row][half] = add_dots::<AT_ONCE>(dots[row][half], halves[half], codes, false, ones);
                });
            });
            (line, codes) = (line.add(LINE), codes.add(1));
            if line == end {
                break;
            }
        }
    }
    unroll!(row in [0, 1, 2, 3] { dots[row] = [dots[row][0].int_to_float(), dots[row][1].int_to_float()]; });
    // An input is its block's `low` plus its code, so each `low` meets the sum of that block's weights.
    for tile in 0..count {
        let last_line = weights.add(tile * TILE + 8 * LINE);
        unroll!(half in [0, 1] {
            let code_sums = V::load(last_line.add(4 * half)).shl(19).signed_shr(19).int_to_float();
            unroll!(row in [0, 1, 2, 3] {
                dots[row][half] = code_sums.mul_add((*inputs.add(tile * TALLEST + row)).low, dots[row][half]);
            });
        });
    }
    unroll!(row in [0, 1, 2, 3] {
        unroll!(half in [0, 1] {
            let to = sums.add(row * pitch + 4 * half);
            (V::load(to) + dots[row][half]).store(to);
        });
    });
}
