//! The driver of products whose right operand is quantised. A task rounds some rows of the left operand once, and then
//! multiplies them with the weights as they are stored.

use std::ops::Range;

use super::access::{Block, Memory, fill};
use super::dots::{self, Kernel, Rounded, TALLEST};
use super::gemm::{Driver, Finish, even, pieces};
use super::microkernel::{A_PITCH, KC, MC, NC};
use super::pack::{Operand, Tables};
use super::simd::V;
use super::{SLACK, unsigned_dots};
use crate::ir::{Blocks, Encoding};
use crate::program::Gemm;

/// A transformer's inputs have a few huge elements, whose blocks would cause most of the error. So where a block's step,
/// squared, is this many times the mean around it, its rounding errors are rounded and multiplied too.
const OUTLIER: f32 = 5.0;

const LEFT_LEN: usize = MC * A_PITCH + SLACK;
const SUMS_LEN: usize = MC * NC + SLACK;

pub(super) struct Quantised {
    gemm: Gemm,
    memory: [Memory; 2],
    blocks: Blocks,
    kernels: [Kernel; 2],
    /// The rows and columns of a task.
    task: [usize; 2],
}

/// A task's rows, rounded.
struct Inputs {
    /// As [rows / `TALLEST`][blocks][`TALLEST`].
    start: *mut Rounded,
    blocks: usize,
    /// Each one's tag is its block's number times `MC`, plus its row.
    outliers: Range<*mut Rounded>,
    /// Whether they suit `whole_dots`.
    are_whole: bool,
}

impl Inputs {
    unsafe fn at(&self, row: usize, block: usize) -> *mut Rounded {
        self.start.add((row / TALLEST * self.blocks + block) * TALLEST + row % TALLEST)
    }

    /// Rounds `count` blocks of one row, from block number `first` on.
    unsafe fn add(&mut self, row: usize, first: usize, count: usize, values: *mut f32) {
        let (mut squares, mut are_whole) = (0.0, true);
        for block in 0..count {
            let rounded = &mut *self.at(row, first + block);
            are_whole &= rounded.set(values.add(block * Blocks::LEN));
            squares += rounded.step() * rounded.step();
        }
        self.are_whole &= are_whole;
        if !dots::IS_RELAXED {
            return;
        }
        for block in 0..count {
            let step = (*self.at(row, first + block)).step();
            // Whole numbers are multiplied exactly.
            let is_outlier = if are_whole { step > 1.0 } else { step * step * count as f32 > OUTLIER * squares };
            if is_outlier {
                let errors = &mut *self.outliers.end;
                errors.set(values.add(block * Blocks::LEN));
                if are_whole {
                    // The one with a step of 1 stays in the row.
                    self.are_whole &= errors.step() <= 1.0;
                    std::ptr::swap(errors, self.at(row, first + block));
                }
                errors.tag = ((first + block) * MC + row) as u32;
                self.outliers.end = self.outliers.end.add(1);
            }
        }
    }
}

impl Quantised {
    /// None unless the right operand is whole rows of a quantised tensor.
    pub fn new(gemm: &Gemm, memory: [Memory; 2], threads: usize) -> Option<Self> {
        let Encoding::Blocks(blocks) = memory[1].encoding else { return None };
        let rows = even(gemm.m, MC, TALLEST);
        // Each task rounds its rows anew, so the columns are cut only for the threads' sake.
        let bands = gemm.splits() * gemm.batch * gemm.m.div_ceil(rows);
        let across = if bands.is_multiple_of(threads) || bands >= 4 * threads { 1 } else { threads };
        let task = [rows, gemm.n.div_ceil(across).next_multiple_of(Blocks::ROWS)];
        let is_cut_at_blocks = gemm.splits() == 1 || gemm.chunk.is_multiple_of(Blocks::LEN);
        (is_cut_at_blocks && gemm.b.is_tiles_of(blocks)).then(|| Self {
            gemm: gemm.clone(),
            memory,
            blocks,
            kernels: dots::kernels(blocks),
            task,
        })
    }

    fn grid(&self) -> [usize; 2] {
        [self.gemm.m.div_ceil(self.task[0]), self.gemm.n.div_ceil(self.task[1])]
    }

    /// Eight columns of every row.
    unsafe fn multiply_panel(&self, inputs: &Inputs, rows: usize, weights: *const f32, sums: *mut f32, pitch: usize) {
        let [one_row, several_rows] = self.kernels;
        #[cfg(target_feature = "relaxed-simd")]
        // With few rows, looking at the weights would cost more than it saves.
        let several_rows = match inputs.are_whole && rows >= 2 * TALLEST {
            true => super::whole_dots::kernel(self.blocks, weights, inputs.blocks).unwrap_or(several_rows),
            false => several_rows,
        };
        let mut row = 0;
        while row < rows {
            let (kernel, done) = if rows - row >= TALLEST { (several_rows, TALLEST) } else { (one_row, 1) };
            kernel(inputs.at(row, 0), weights, inputs.blocks, sums.add(row * pitch), pitch);
            row += done;
        }
        let mut errors = inputs.outliers.start;
        while errors < inputs.outliers.end {
            let (block, row) = ((*errors).tag as usize / MC, (*errors).tag as usize % MC);
            one_row(errors, weights.add(block * self.blocks.tile_words()), 1, sums.add(row * pitch), pitch);
            errors = errors.add(1);
        }
    }
}

impl Driver for Quantised {
    fn tasks(&self) -> usize {
        self.gemm.splits() * self.gemm.batch * self.grid()[0] * self.grid()[1]
    }

    fn workspace_len(&self) -> usize {
        // Every block may be an outlier.
        let each_row = 2 * self.gemm.chunk.div_ceil(Blocks::LEN);
        LEFT_LEN + SUMS_LEN + self.task[0] * each_row * size_of::<Rounded>() / 4
    }

    unsafe fn task(&self, task: usize, workspace: *mut f32, tables: &mut Tables, finish: Finish) {
        let (gemm, [down, across]) = (&self.gemm, self.grid());
        let (matrix, top, first) =
            (task / across / down, task / across % down * self.task[0], task % across * self.task[1]);
        let (split, batch, rows) = (matrix / gemm.batch, matrix % gemm.batch, top..gemm.m.min(top + self.task[0]));
        let terms = split * gemm.chunk..gemm.k.min((split + 1) * gemm.chunk);
        let (left, sums, start) =
            (workspace, workspace.add(LEFT_LEN), workspace.add(LEFT_LEN + SUMS_LEN).cast::<Rounded>());

        let blocks = terms.len().div_ceil(Blocks::LEN);
        let after = start.add(self.task[0] * blocks);
        let mut inputs = Inputs { start, blocks, outliers: after..after, are_whole: true };
        for depth in pieces(terms.clone(), even(terms.len(), KC, Blocks::LEN)) {
            tables.pack_left(
                &Operand { matrix: &gemm.a, memory: self.memory[0], batch },
                true,
                rows.clone(),
                depth.clone(),
                left,
            );
            for row in 0..rows.len() {
                // Past the end, a value must not widen the block's range. The weights are 0 there, unless they are shifted.
                let (values, end) = (left.add(row * A_PITCH), left.add(row * A_PITCH + depth.len()));
                let filling = if dots::suits(self.blocks) { *end.sub(1) } else { 0.0 };
                fill(end, depth.len().next_multiple_of(Blocks::LEN) - depth.len(), V::splat(filling));
                let (first, count) = ((depth.start - terms.start) / Blocks::LEN, depth.len().div_ceil(Blocks::LEN));
                if dots::suits(self.blocks) {
                    inputs.add(row, first, count, values);
                } else {
                    for block in 0..count {
                        unsigned_dots::round(&mut *inputs.at(row, first + block), values.add(block * Blocks::LEN));
                    }
                }
            }
        }

        let first_row = gemm.b.batch.address(batch) as usize / self.blocks.depth;
        let origin = split * gemm.batch * gemm.m * gemm.n + batch * gemm.batch_pitch + top * gemm.row_pitch;
        for columns in pieces(first..gemm.n.min(first + self.task[1]), NC) {
            let pitch = columns.len().next_multiple_of(Blocks::ROWS);
            sums.write_bytes(0, rows.len() * pitch);
            for panel in columns.clone().step_by(Blocks::ROWS) {
                let weights = self.memory[1].start.add(self.blocks.start(first_row + panel, terms.start));
                self.multiply_panel(&inputs, rows.len(), weights, sums.add(panel - columns.start), pitch);
            }
            let block =
                Block { start: origin + columns.start, rows: rows.len(), cols: columns.len(), pitch: gemm.row_pitch };
            finish(block, sums, pitch);
        }
    }
}
