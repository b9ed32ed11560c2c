//! The gemm driver, for matrix products, convolutions and their gradients alike.
//!
//! A task owns a rectangle of the result and packs what it needs, so tasks never wait for each other. Each sum runs
//! over the same blocks in the same order however the rectangles are cut, so the threads do not change a result.

use std::ops::Range;

use super::SLACK;
use super::access::{Block, Memory};
use super::microkernel::{self, A_PITCH, KC, MC, MR, NC, NR, Panels};
use super::pack::{Operand, Tables, is_depth_major, panel_pitch, position};
use crate::program::{Gemm, Walk};

/// Bounds a task's sums, which stay in the second-level cache while the depth blocks go by.
const MAX_ROWS: usize = 10 * MC;
/// For so few rows, packing the right operand would cost more than the product.
const FEW_ROWS: usize = 3;
const LEFT_LEN: usize = MC * A_PITCH + SLACK;
const RIGHT_LEN: usize = NC / NR * (KC * NR + SLACK);

/// How the right operand is read.
#[derive(Clone, Copy, PartialEq)]
enum Right {
    Packed,
    /// It is stored as panels already, this far apart.
    Panels(usize),
    /// In place, for a few rows: its rows are contiguous and this far apart.
    Rows(isize),
    /// Likewise its columns.
    Columns(isize),
}

/// Takes a finished block of the result, its sums, and their pitch.
pub(super) type Finish<'a> = &'a dyn Fn(Block, *const f32, usize);

pub(super) struct Product {
    gemm: Gemm,
    memory: [Memory; 2],
    right: Right,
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
        let stored = panel_pitch(&gemm.b);
        let right = match (&gemm.b.outer[..], &gemm.b.depth[..]) {
            _ if !memory[1].is_plain() => Right::Packed,
            _ if stored.is_some() => stored.map_or(Right::Packed, Right::Panels),
            ([Walk { delta: [1, ..], .. }], [depth]) if gemm.m <= FEW_ROWS => Right::Rows(depth.delta[0]),
            ([outer], [Walk { delta: [1, ..], .. }]) if gemm.m <= FEW_ROWS => Right::Columns(outer.delta[0]),
            _ => Right::Packed,
        };
        let mut product =
            Self { gemm: gemm.clone(), memory, right, task: [even(gemm.m, MAX_ROWS, MR), even(gemm.n, NC, NR)] };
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

    pub fn tasks(&self) -> usize {
        self.gemm.splits() * self.gemm.batch * self.grid()[0] * self.grid()[1]
    }

    pub fn workspace_len(&self) -> usize {
        LEFT_LEN + RIGHT_LEN + self.task[0] * self.task[1].next_multiple_of(16) + SLACK
    }

    /// Calls `finish` for each part of the task as it completes.
    pub unsafe fn task(&self, task: usize, workspace: *mut f32, tables: &mut Tables, finish: Finish) {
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
        let few_rows = matches!(self.right, Right::Rows(_) | Right::Columns(_));
        let depth_major = few_rows || is_depth_major(&gemm.a);
        let sums_pitch = columns.len().next_multiple_of(if few_rows { 16 } else { NR });
        if few_rows {
            all_sums.write_bytes(0, rows.len() * sums_pitch);
        }

        for depth in pieces(terms.clone(), even(terms.len(), KC, 4)) {
            let address = gemm.b.batch.address(batch)
                + position(&gemm.b.outer, first)[0]
                + position(&gemm.b.depth, depth.start)[0];
            let in_place = self.memory[1].start.wrapping_offset(address);
            let (start, pitch) = if let Right::Panels(pitch) = self.right {
                (in_place, pitch)
            } else {
                (right, depth.len() * NR + SLACK)
            };
            if self.right == Right::Packed {
                tables.pack_right(&b, columns.clone(), depth.clone(), right, pitch, left);
            }
            let (count, accumulate) = (columns.len().div_ceil(NR), depth.start > terms.start);
            let panels = Panels { b: start, count, pitch, depth: depth.len(), sums_pitch, accumulate };

            for block in pieces(rows.clone(), MC) {
                // With one depth block, every row block can reuse the same warm sums.
                let sums = all_sums.add(if depth == terms { 0 } else { (block.start - top) * sums_pitch });
                tables.pack_left(&a, depth_major, block.clone(), depth.clone(), left);
                let by_row = |kernel: unsafe fn(*const f32, usize, *const f32, isize, usize, *mut f32), stride| {
                    for row in 0..block.len() {
                        kernel(
                            left.add(row * A_PITCH),
                            depth.len(),
                            in_place,
                            stride,
                            columns.len(),
                            sums.add(row * sums_pitch),
                        );
                    }
                };
                match self.right {
                    Right::Rows(stride) => by_row(microkernel::row_by_rows, stride),
                    Right::Columns(stride) => by_row(microkernel::row_by_columns, stride),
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
