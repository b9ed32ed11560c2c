//! Copies a block of a gemm operand into the dense form that the micro-kernel reads. Patches of an image are
//! gathered here, a block at a time, so the im2col matrix never exists.

use std::ops::Range;

use super::access::{Memory, fill, transpose};
use super::decode::{self, Decoder, Plain};
use super::microkernel::{A_PITCH, KC, MC, NR};
use super::simd::{V, unroll};
use crate::ir::Encoding;
use crate::program::{Matrix, Walk};

/// An address, and y and x in the image.
pub(super) type Position = [isize; 3];
const OUTSIDE: Position = [0, -(1 << 29), 0];

/// Elements that are adjacent in the source, and their offset in the destination's line.
#[derive(Clone, Copy)]
struct Run {
    from: Position,
    len: usize,
    to: usize,
}

/// A block is every run of every line. The capacities are enough for any block, so threads never allocate.
pub(super) struct Tables {
    lines: Vec<Position>,
    runs: Vec<Run>,
    /// The depths of an operand that is read in place, whose rows are the lines.
    depths: Vec<Position>,
}

/// One batch of an operand.
pub(super) struct Operand<'a> {
    pub matrix: &'a Matrix,
    pub memory: Memory,
    pub batch: usize,
}

#[inline(always)]
fn add(a: Position, b: Position) -> Position {
    [a[0].wrapping_add(b[0]), a[1] + b[1], a[2] + b[2]]
}

pub(super) fn position(walks: &[Walk], mut index: usize) -> Position {
    walks.iter().rev().fold([0; 3], |sum, walk| {
        let digit = (index % walk.size) as isize;
        index /= walk.size;
        add(sum, [walk.delta[0].wrapping_mul(digit), walk.delta[1] * digit, walk.delta[2] * digit])
    })
}

fn list_positions(origin: Position, walks: &[Walk], range: Range<usize>, list: &mut Vec<Position>) {
    let (inner, mut index) = (walks[walks.len() - 1], range.start);
    list.resize(range.len(), origin);
    while index < range.end {
        let (mut at, steps) =
            (add(origin, position(walks, index)), (inner.size - index % inner.size).min(range.end - index));
        for place in &mut list[index - range.start..][..steps] {
            *place = at;
            at = add(at, inner.delta);
        }
        index += steps;
    }
}

/// The distance between an operand's panels, if it is stored as panels already.
pub(super) fn panel_pitch(matrix: &Matrix) -> Option<usize> {
    if let ([Walk { size: NR, delta: [1, ..] }], [depth]) = (&matrix.outer[..], &matrix.depth[..]) {
        return (depth.delta[0] == NR as isize).then_some(depth.size * NR);
    }
    let ([panels, Walk { size: NR, delta: [1, ..] }], [depth]) = (&matrix.outer[..], &matrix.depth[..]) else {
        return None;
    };
    usize::try_from(panels.delta[0]).ok().filter(|&pitch| pitch > 0 && depth.delta[0] == NR as isize)
}

impl Tables {
    pub fn new() -> Self {
        Self { lines: Vec::with_capacity(KC), runs: Vec::with_capacity(KC + 1), depths: Vec::with_capacity(KC) }
    }

    fn set_lines(&mut self, operand: &Operand, walks: &[Walk], range: Range<usize>) {
        let [y, x] = operand.matrix.bounds.map_or([0; 2], |bounds| bounds.origin);
        list_positions([operand.matrix.batch.address(operand.batch), y, x], walks, range, &mut self.lines);
    }

    /// The positions of some rows of an operand, and of some depths from there.
    pub fn positions(&mut self, a: &Operand, rows: Range<usize>, depth: Range<usize>) -> [&[Position]; 2] {
        self.set_lines(a, &a.matrix.outer, rows);
        list_positions([0; 3], &a.matrix.depth, depth, &mut self.depths);
        [&self.lines, &self.depths]
    }

    /// The destination's lines are cut into pieces of `width`, `pitch` apart.
    fn set_runs(&mut self, walks: &[Walk], range: Range<usize>, width: usize, pitch: usize) {
        let run = Walk::run(walks);
        self.runs.clear();
        let mut done = 0;
        while done < range.len() {
            let index = range.start + done;
            let len = (run - index % run).min(width - done % width).min(range.len() - done);
            self.runs.push(Run { from: position(walks, index), len, to: done / width * pitch + done % width });
            done += len;
        }
    }

    /// A run may spill up to a panel's width or 15 floats, which a later run or line overwrites or which land in slack.
    unsafe fn copy(&self, operand: &Operand, to: *mut f32, pitch: usize) {
        let size = operand.matrix.bounds.map_or([1; 2], |bounds| bounds.size);
        let longest_run = self.runs.iter().map(|run| run.len).max().unwrap_or(0);
        let copy = match (operand.memory.encoding, longest_run) {
            (Encoding::Plain, 0..=4) => Self::copy_as::<1>,
            (Encoding::Plain, 5..=8) => Self::copy_as::<2>,
            (Encoding::Plain, 9..=16) => Self::copy_as::<4>,
            _ => Self::copy_as::<0>,
        };
        copy(self, operand.memory, size, to, pitch);
    }

    /// Each run is copied as this many plain `VECTORS`, with no branch; or with 0, by the decoder.
    #[inline(never)]
    unsafe fn copy_as<const VECTORS: usize>(
        &self,
        memory: Memory,
        [height, width]: [usize; 2],
        mut to: *mut f32,
        pitch: usize,
    ) {
        static ZEROS: [f32; 16] = [0.0; 16];
        // Opaque, or the loop that writes it becomes a call to memset.
        let (zero, runs) = (std::hint::black_box(V::zero()), &self.runs[..]);
        for &line in &self.lines {
            for run in runs {
                let ([address, y, x], to) = (add(line, run.from), to.add(run.to));
                let inside = ((y as usize) < height) & ((x as usize) < width);
                if VECTORS > 0 {
                    let from = if inside { memory.start.wrapping_offset(address) } else { ZEROS.as_ptr() };
                    unroll!(i in [0, 1, 2, 3] { if i < VECTORS { V::load(from.add(4 * i)).store(to.add(4 * i)); } });
                } else if inside && memory.is_plain() {
                    Plain::copy_out(memory.start, address, run.len, to);
                } else if inside {
                    decode::copy_out(memory, address, run.len, to);
                } else {
                    fill(to, run.len, zero);
                }
            }
            to = to.add(pitch);
        }
    }

    /// As [row][`A_PITCH`] if `depth_major`, else as [k][`MC`].
    pub unsafe fn pack_left(
        &mut self,
        a: &Operand,
        depth_major: bool,
        rows: Range<usize>,
        depth: Range<usize>,
        to: *mut f32,
    ) {
        let (outer, inner) = (&a.matrix.outer[..], &a.matrix.depth[..]);
        let ((line_walks, lines), (run_walks, runs)) =
            if depth_major { ((outer, rows), (inner, depth)) } else { ((inner, depth), (outer, rows)) };
        self.set_lines(a, line_walks, lines);
        self.set_runs(run_walks, runs, usize::MAX, 0);
        self.copy(a, to, if depth_major { A_PITCH } else { MC });
    }

    /// As panels of [k][`NR`], `pitch` apart, with zeros past the last column. `spare` has room for a left block.
    pub unsafe fn pack_right(
        &mut self,
        b: &Operand,
        columns: Range<usize>,
        depth: Range<usize>,
        to: *mut f32,
        pitch: usize,
        spare: *mut f32,
    ) {
        if let Some(stored) = panel_pitch(b.matrix) {
            let first = b.matrix.batch.address(b.batch) + (columns.start / NR * stored + depth.start * NR) as isize;
            for panel in 0..columns.len().div_ceil(NR) {
                decode::copy_out(b.memory, first + (panel * stored) as isize, depth.len() * NR, to.add(panel * pitch));
            }
            return;
        }
        if !b.matrix.lies_along_outer() {
            self.set_runs(&b.matrix.depth, depth.clone(), usize::MAX, 0);
            for (panel, first) in columns.clone().step_by(NR).enumerate() {
                self.set_lines(b, &b.matrix.outer, first..columns.end.min(first + NR));
                self.lines.resize(NR, OUTSIDE);
                self.copy(b, spare, A_PITCH);
                transpose(spare, A_PITCH as isize, NR, depth.len(), to.add(panel * pitch), NR);
            }
            return;
        }
        if let Encoding::Blocks(blocks) = b.memory.encoding
            && b.matrix.is_transpose_of(blocks)
        {
            // Whole rows are decoded, since with runs of a panel's width most of the time would go on finding blocks.
            for (line, row) in depth.enumerate() {
                decode::copy_out(b.memory, (row * blocks.depth + columns.start) as isize, columns.len(), spare);
                fill(spare.add(columns.len()), NR, V::zero());
                for panel in 0..columns.len().div_ceil(NR) {
                    to.add(panel * pitch + line * NR).copy_from_nonoverlapping(spare.add(panel * NR), NR);
                }
            }
            return;
        }
        let (whole, rest) = (columns.len() / NR, columns.len() % NR);
        self.set_lines(b, &b.matrix.depth, depth);
        self.set_runs(&b.matrix.outer, columns, NR, pitch);
        if rest > 0 {
            self.runs.push(Run { from: OUTSIDE, len: NR - rest, to: whole * pitch + rest });
        }
        self.copy(b, to, NR);
    }
}
