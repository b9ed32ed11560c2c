//! The gemm driver, for matrix products, convolutions and their gradients alike.
//!
//! A task owns a rectangle of the result and packs what it needs, so tasks never wait for each other. Each sum runs
//! over the same blocks in the same order however the rectangles are cut, so the threads do not change a result.

use std::ops::Range;

use super::SLACK;
use super::access::{Block, Memory};
use super::decode::{Decoder, F16, Plain};
use super::microkernel::{self, A_PITCH, KC, MC, MR, NC, NR, Panels};
use super::one_row::{self, Row};
use super::pack::{Operand, Tables, panel_pitch, position};
use crate::ir::Encoding;
use crate::program::{Gemm, Matrix, Walk};

/// Bounds a task's sums, which stay in the second-level cache while the depth blocks go by.
const MAX_ROWS: usize = 10 * MC;
/// Patches that meet no more columns than this are read in place, since packing them would cost as much as the product.
pub(super) const NARROW: usize = 2 * NR;
/// The rows of a block that is not packed: a whole number of tiles of either height, so that none spills into the next.
const IN_PLACE_ROWS: usize = 360;
/// A single row has the left block to itself, so it can go deeper than `KC`. That pays where the right operand lies
/// along the depth, because memory is quickest over long runs.
const ONE_ROW_DEPTH: usize = 2048;
const LEFT_LEN: usize = MC * A_PITCH + SLACK;
const RIGHT_LEN: usize = NC / NR * (KC * NR + SLACK);

/// How the right operand is read.
#[derive(Clone, Copy)]
enum Right {
    Packed,
    /// It is stored as panels already, this far apart.
    Panels(usize),
    /// In place, a row at a time, by this loop and with this stride.
    ByRow(unsafe fn(&Row), isize),
}

/// The loop that reads this operand in place, if there is one.
fn by_row<D: Decoder>(b: &Matrix) -> Option<Right> {
    Some(match (&b.outer[..], &b.depth[..]) {
        ([Walk { delta: [1, ..], .. }], [depth]) => Right::ByRow(one_row::by_rows::<D>, depth.delta[0]),
        ([outer], [Walk { delta: [1, ..], .. }]) => Right::ByRow(one_row::by_columns::<D>, outer.delta[0]),
        _ => Right::ByRow(one_row::by_panels::<D>, panel_pitch(b)? as isize),
    })
}

/// Takes a finished block of the result, its sums, and their pitch.
pub(super) type Finish<'a> = &'a dyn Fn(Block, *const f32, usize);

/// A head that cuts its own work into tasks.
pub(super) trait Driver {
    fn tasks(&self) -> usize;
    fn workspace_len(&self) -> usize;
    /// Calls `finish` for each part of the task as it completes.
    unsafe fn task(&self, task: usize, workspace: *mut f32, tables: &mut Tables, finish: Finish);
}

pub(super) struct Product {
    gemm: Gemm,
    memory: [Memory; 2],
    right: Right,
    is_left_in_place: bool,
    /// The rows and columns of a task.
    task: [usize; 2],
}

/// The size of the fewest even pieces of `total`, each a multiple of `unit` and at most `most`.
pub(super) fn even(total: usize, most: usize, unit: usize) -> usize {
    total.div_ceil(total.div_ceil(most)).next_multiple_of(unit)
}

pub(super) fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

impl Product {
    pub fn new(gemm: &Gemm, memory: [Memory; 2], threads: usize) -> Self {
        let right = match (memory[1].encoding, panel_pitch(&gemm.b)) {
            (Encoding::Plain, Some(pitch)) if gemm.m > 1 => Some(Right::Panels(pitch)),
            (Encoding::Plain, _) if gemm.m < Gemm::FEW_ROWS => by_row::<Plain>(&gemm.b),
            (Encoding::F16, _) if gemm.m == 1 => by_row::<F16>(&gemm.b),
            _ => None,
        };
        let right = right.unwrap_or(Right::Packed);
        let is_narrow = gemm.patches.is_some() && gemm.n <= NARROW && !matches!(right, Right::ByRow(..));
        let is_left_in_place = is_narrow && gemm.a.bounds.is_none() && memory[0].is_plain();
        let task = [even(gemm.m, if is_left_in_place { 4 * KC } else { MAX_ROWS }, MR), even(gemm.n, NC, NR)];
        let mut product = Self { gemm: gemm.clone(), memory, right, is_left_in_place, task };
        // Smaller tasks pack more, so they shrink only until the threads can share them evenly.
        while threads > 1 && product.tasks() < 4 * threads && !product.tasks().is_multiple_of(threads) {
            let [rows, columns] = product.task;
            let rows_are_cheaper = rows > columns || matches!(right, Right::Panels(_)) && rows >= 64;
            product.task = match () {
                _ if rows >= 4 * MR && rows_are_cheaper => [rows.div_ceil(2).next_multiple_of(MR), columns],
                _ if columns >= 4 * NR => [rows, columns.div_ceil(2).next_multiple_of(NR)],
                _ => break,
            };
        }
        product
    }

    fn grid(&self) -> [usize; 2] {
        [self.gemm.m.div_ceil(self.task[0]), self.gemm.n.div_ceil(self.task[1])]
    }
}

impl Driver for Product {
    fn tasks(&self) -> usize {
        self.gemm.splits() * self.gemm.batch * self.grid()[0] * self.grid()[1]
    }

    fn workspace_len(&self) -> usize {
        LEFT_LEN + RIGHT_LEN + (self.task[0] + MR) * self.task[1].next_multiple_of(16) + SLACK
    }

    unsafe fn task(&self, task: usize, workspace: *mut f32, tables: &mut Tables, finish: Finish) {
        let (gemm, [down, across]) = (&self.gemm, self.grid());
        let (matrix, top, first) =
            (task / across / down, task / across % down * self.task[0], task % across * self.task[1]);
        let (split, batch) = (matrix / gemm.batch, matrix % gemm.batch);
        let (rows, columns) = (top..gemm.m.min(top + self.task[0]), first..gemm.n.min(first + self.task[1]));
        let terms = split * gemm.chunk..gemm.k.min((split + 1) * gemm.chunk);
        let origin = split * gemm.batch * gemm.m * gemm.n + batch * gemm.batch_pitch + first;

        let a = Operand { matrix: &gemm.a, memory: self.memory[0], batch };
        let b = Operand { matrix: &gemm.b, memory: self.memory[1], batch };
        let (left, right, all_sums) = (workspace, workspace.add(LEFT_LEN), workspace.add(LEFT_LEN + RIGHT_LEN));
        let few_rows = matches!(self.right, Right::ByRow(..));
        let depth_major = few_rows || !gemm.a.lies_along_outer();
        let sums_pitch = columns.len().next_multiple_of(if few_rows { 16 } else { NR });
        if few_rows {
            all_sums.write_bytes(0, rows.len() * sums_pitch);
        }

        let is_streamed = few_rows && gemm.m == 1 && gemm.b.depth[0].delta[0].unsigned_abs() <= NR;
        let deepest = if is_streamed { ONE_ROW_DEPTH } else { KC };
        for depth in pieces(terms.clone(), even(terms.len(), deepest, 4)) {
            let address = gemm.b.batch.address(batch)
                + position(&gemm.b.outer, first)[0]
                + position(&gemm.b.depth, depth.start)[0];
            let in_place = self.memory[1].start.wrapping_offset(address);
            let (start, pitch) = if let Right::Panels(pitch) = self.right {
                (in_place, pitch)
            } else {
                (right, depth.len() * NR + SLACK)
            };
            if matches!(self.right, Right::Packed) {
                tables.pack_right(&b, columns.clone(), depth.clone(), right, pitch, left);
            }
            let (count, accumulate) = (columns.len().div_ceil(NR), depth.start > terms.start);
            let panels = Panels { b: start, count, pitch, depth: depth.len(), sums_pitch, accumulate };

            for block in pieces(rows.clone(), if self.is_left_in_place { IN_PLACE_ROWS } else { MC }) {
                // With one depth block, every row block can reuse the same warm sums.
                let sums = all_sums.add(if depth == terms { 0 } else { (block.start - top) * sums_pitch });
                if !self.is_left_in_place {
                    for part in pieces(depth.clone(), KC) {
                        let to = left.add(part.start - depth.start);
                        tables.pack_left(&a, depth_major, block.clone(), part, to);
                    }
                }
                match self.right {
                    _ if self.is_left_in_place => {
                        let in_fours = gemm.n <= 4 && Walk::run(&gemm.a.depth).is_multiple_of(4);
                        let [rows, depths] = tables.positions(&a, block.clone(), depth.clone());
                        microkernel::multiply_in_place(self.memory[0].start, rows, depths, in_fours, &panels, sums);
                    }
                    Right::ByRow(kernel, stride) => {
                        let (buffer, depth, columns) = (self.memory[1].start, depth.len(), columns.len());
                        for row in 0..block.len() {
                            let (a, sums) = (left.add(row * A_PITCH), sums.add(row * sums_pitch));
                            kernel(&Row { a, depth, buffer, address, stride, columns, sums });
                        }
                    }
                    _ if depth_major => microkernel::multiply::<A_PITCH, 1>(left, block.len(), &panels, sums),
                    _ => microkernel::multiply::<1, MC>(left, block.len(), &panels, sums),
                }
                if depth.end == terms.end {
                    let start = origin + block.start * gemm.row_pitch;
                    finish(
                        Block { start, rows: block.len(), cols: columns.len(), pitch: gemm.row_pitch },
                        sums,
                        sums_pitch,
                    );
                }
            }
        }
    }
}
