//! The heads that move slices along one axis: gather, scatter and place.

use super::access::{Block, Reader, fill};
use super::simd::V;
use crate::ir::Span;

/// Calls `visit(outer, position, column, len, elements so far)` for each run of `block` in [outer, size, inner].
/// It returns how many elements it did, which may be more than one run's.
#[inline(always)]
fn slices(size: usize, inner: usize, block: Block, mut visit: impl FnMut(usize, usize, usize, usize, usize) -> usize) {
    let mut done = 0;
    while done < block.cols {
        let (slice, column) = ((block.start + done) / inner, (block.start + done) % inner);
        done += visit(slice / size, slice % size, column, (inner - column).min(block.cols - done), done);
    }
}

unsafe fn picked(indices: &Reader, pick: usize, size: usize) -> usize {
    let index = *indices.memory.start.cast::<i32>().add(pick);
    (if index < 0 { index + size as i32 } else { index }).clamp(0, size as i32 - 1) as usize
}

pub(super) unsafe fn gather([size, picks, inner]: [usize; 3], operands: &[Reader], block: Block, to: *mut f32) {
    slices(picks, inner, block, |outer, pick, column, len, done| {
        operands[0].read((outer * size + picked(&operands[1], pick, size)) * inner + column, len, to.add(done));
        len
    });
}

/// Adds slab `outer` of the values into a zeroed `output`, through a buffer of `capacity` floats.
pub(super) unsafe fn scatter(
    [size, picks, inner]: [usize; 3],
    operands: &[Reader],
    outer: usize,
    output: *mut f32,
    buffer: *mut f32,
    capacity: usize,
) {
    for pick in 0..picks {
        let row = output.add((outer * size + picked(&operands[1], pick, size)) * inner);
        for column in (0..inner).step_by(capacity) {
            let len = capacity.min(inner - column);
            operands[0].read((outer * picks + pick) * inner + column, len, buffer);
            (0..len).for_each(|at| *row.add(column + at) += *buffer.add(at));
        }
    }
}

pub(super) unsafe fn place(
    [size, inner]: [usize; 2],
    pieces: &[(Span, usize)],
    bits: u32,
    operands: &[Reader],
    block: Block,
    to: *mut f32,
) {
    slices(size, inner, block, |outer, position, column, len, done| {
        for (&(Span { start, step }, length), operand) in pieces.iter().zip(operands) {
            let Some(at) = position.checked_sub(start).filter(|at| at % step == 0 && at / step < length) else {
                continue;
            };
            let len = if step == 1 { ((length - at) * inner - column).min(block.cols - done) } else { len };
            operand.read((outer * length + at / step) * inner + column, len, to.add(done));
            return len;
        }
        fill(to.add(done), len, V::bits(bits));
        len
    });
}
