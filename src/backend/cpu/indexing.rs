//! The heads that move slices along one axis: gather, scatter and place.

use super::access::{Block, Memory, Reader, copy, fill};
use super::decode::{Decoder, Plain};
use super::simd::V;
use crate::ir::{Combine, DType, Span};
use crate::program::Scatter;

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

#[inline(always)]
unsafe fn picked(indices: *const f32, pick: usize, size: usize) -> usize {
    match *indices.cast::<i32>().add(pick) {
        index if (index as usize) < size => index as usize,
        index @ ..0 => (index + size as i32).max(0) as usize,
        _ => size - 1,
    }
}

/// The i32 scalar in a buffer, brought within 0 and `last`.
pub(super) unsafe fn position(memory: Memory, last: usize) -> usize {
    ((*memory.start.cast::<i32>()).max(0) as usize).min(last)
}

pub(super) unsafe fn gather([size, picks, inner]: [usize; 3], operands: &[Reader], block: Block, to: *mut f32) {
    let (values, indices) = (&operands[0], operands[1].memory.start);
    let contiguous = values.contiguous();
    slices(picks, inner, block, |outer, first_pick, column, len, done| {
        let Some(start) = contiguous.filter(|_| len == inner) else {
            values.read((outer * size + picked(indices, first_pick, size)) * inner + column, len, to.add(done));
            return len;
        };
        // Whole slices follow one another here, since finding the place anew for each would cost more than a short copy.
        let (slab, to) = (start.add(outer * size * inner), to.add(done));
        let count = (picks - first_pick).min((block.cols - done) / inner);
        if inner == 1 {
            for at in 0..count {
                *to.add(at) = *slab.add(picked(indices, first_pick + at, size));
            }
        } else {
            for at in 0..count {
                let address = picked(indices, first_pick + at, size) * inner;
                Plain::copy_out(slab, address as isize, inner, to.add(at * inner));
            }
        }
        count * inner
    });
}

/// Combines slab `outer` of the values into a zeroed `output`, through a buffer of `capacity` floats.
pub(super) unsafe fn scatter(
    scatter: &Scatter,
    operands: &[Reader],
    outer: usize,
    output: *mut f32,
    buffer: *mut f32,
    capacity: usize,
) {
    let Scatter { size, picks, inner, combine, dtype } = *scatter;
    let (mut pick, mut column) = (0, 0);
    for start in (0..picks * inner).step_by(capacity) {
        let buffered = capacity.min(picks * inner - start);
        operands[0].read(outer * picks * inner + start, buffered, buffer);
        let mut done = 0;
        while done < buffered {
            let len = (inner - column).min(buffered - done);
            let from = buffer.add(done);
            let to = output.add((outer * size + picked(operands[1].memory.start, pick, size)) * inner + column);
            match (combine, dtype) {
                (Combine::Add, DType::F32) => (0..len).for_each(|at| *to.add(at) += *from.add(at)),
                (Combine::Add, DType::I32) => {
                    let (from, to) = (from.cast::<i32>(), to.cast::<i32>());
                    (0..len).for_each(|at| *to.add(at) = (*to.add(at)).wrapping_add(*from.add(at)));
                }
                (Combine::Replace, _) => copy(from, to, len),
            }
            done += len;
            column += len;
            if column == inner {
                (pick, column) = (pick + 1, 0);
            }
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
        // A gap lasts until the next piece starts, unless it lies between the elements of one.
        let next_place = |&(span, _): &(Span, usize)| match span.start > position {
            true => Some(span.start),
            false => (span.step > 1).then_some(position + 1),
        };
        let gap_end = pieces.iter().filter_map(next_place).min().unwrap_or(size);
        let len = ((gap_end - position) * inner - column).min(block.cols - done);
        fill(to.add(done), len, V::bits(bits));
        len
    });
}
