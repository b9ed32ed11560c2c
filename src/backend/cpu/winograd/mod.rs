//! 3×3 convolutions and their weight gradients by Winograd's F(2×2, 3×3): 16 products for a tile of four results, where
//! the direct sum needs 36. Larger tiles would save more. This one rounds about as well as the direct sum, keeps equal
//! windows equal, and lets no pixel reach a result whose window lacks it.
//!
//! A task transforms a few tiles at a time into 16 *planes*, multiplies each plane with the ordinary micro-kernel and
//! transforms the sums back, so nothing transformed leaves the cache.

mod transform;

use std::ops::Range;

use super::SLACK;
use super::access::{Block, Memory};
use super::gemm::{Driver, Finish, even, pieces};
use super::microkernel::{A_PITCH, MC, MR, NR, Panels, multiply};
use super::pack::{Operand, Tables, panel_pitch};
use crate::program::{Gemm, Patches, Stencil, Walk};
use transform::Planes;

/// The most output channels in a task.
const COLUMNS: usize = 64;
/// The most terms summed at once: input channels, or tiles in a weight gradient.
const DEPTH: usize = 128;
const GRADIENT_DEPTH: usize = 64;
/// Tiles transformed at once.
const TILES: usize = 4 * MR;
/// With fewer channels or tiles, the transforms cost more than they save.
const LEAST: usize = 16;
/// A weight gradient that should be exactly 0 gets its neighbours' rounding, which Adam would magnify. Only a short sum
/// is likely to be 0, so short sums stay direct.
const LEAST_GRADIENT_TILES: usize = 1024;

// An odd number of cache lines from plane to plane keeps them in different sets.
const LEFT_PLANE: usize = TILES * A_PITCH + SLACK;
const PANEL: usize = DEPTH * NR + 2 * SLACK;
const RIGHT_PLANE: usize = COLUMNS / NR * PANEL + SLACK;
const STAGE_LEN: usize = 9 * MC * COLUMNS;
/// What padding reads.
static ZEROS: [f32; DEPTH + SLACK] = [0.0; DEPTH + SLACK];

pub(super) struct Winograd {
    gemm: Gemm,
    stencil: Stencil,
    gradient: bool,
    memory: [Memory; 2],
    /// Tiles down and across one image.
    grid: [usize; 2],
    /// A task's rows and columns. The rows are tiles, or input channels in a weight gradient.
    task: [usize; 2],
}

/// The parts of a thread's workspace.
struct Scratch {
    left: Planes,
    right: Planes,
    sums: Planes,
    stage: *mut f32,
}

impl Winograd {
    /// None for a product that it does not suit.
    pub fn new(gemm: &Gemm, memory: [Memory; 2], threads: usize) -> Option<Self> {
        let Patches { stencil: stencil @ Stencil { window, image, positions }, transposed: gradient } = gemm.patches?;
        let (grid, channels) = (positions.map(|size| size.div_ceil(2)), image[3]);
        let tiles = image[0] * grid[0] * grid[1];
        let plain = [window.kernel, window.stride, window.dilation] == [[3; 2], [1; 2], [1; 2]] && gemm.batch == 1;
        let pays = channels.min(gemm.n).min(tiles) >= LEAST && positions[0].min(positions[1]) > 1;
        let possible = if gradient {
            let dense = Walk::run(&gemm.b.outer) == gemm.n && gemm.b.depth.len() == 1;
            dense && memory[1].is_plain() && tiles >= LEAST_GRADIENT_TILES
        } else {
            gemm.splits() == 1
        };
        if !plain || !pays || !possible || !memory[0].is_plain() {
            return None;
        }
        // Each task transforms the weights anew, so it wants many tiles. With deep weights it must hold all their sums.
        let rows = match () {
            _ if gradient => even(channels, MC, 4),
            _ if channels > DEPTH => even(tiles, 4 * TILES, MR),
            _ => even(tiles, 16 * TILES, MR),
        };
        let mut this =
            Self { gemm: gemm.clone(), stencil, gradient, memory, grid, task: [rows, even(gemm.n, COLUMNS, NR)] };
        while threads > 1 && this.tasks() < 4 * threads && !this.tasks().is_multiple_of(threads) {
            this.task = match this.task {
                [rows, columns] if rows >= 4 * TILES => [rows.div_ceil(2).next_multiple_of(MR), columns],
                [rows, columns] if columns >= 4 * NR => [rows, columns.div_ceil(2).next_multiple_of(NR)],
                _ => break,
            };
        }
        Some(this)
    }

    fn tiles(&self) -> usize {
        self.stencil.image[0] * self.grid[0] * self.grid[1]
    }

    fn rows(&self) -> usize {
        if self.gradient { self.stencil.image[3] } else { self.tiles() }
    }

    fn sums_plane(&self) -> usize {
        let rows = if self.gradient || self.stencil.image[3] > DEPTH { self.task[0] } else { TILES };
        rows * COLUMNS + SLACK
    }

    /// A tile's image, and the row and column of its first result.
    fn place(&self, tile: usize) -> [usize; 3] {
        let line = tile / self.grid[1];
        [line / self.grid[0], line % self.grid[0] * 2, tile % self.grid[1] * 2]
    }

    /// Transforms some channels of each tile's 4×4 pixels, to rows `pitch` apart.
    unsafe fn transform_image(&self, tiles: Range<usize>, channels: &Range<usize>, to: Planes, pitch: usize) {
        let Stencil { window, image: [_, height, width, all], .. } = self.stencil;
        for (done, tile) in tiles.enumerate() {
            let ([image, y, x], mut pixels) = (self.place(tile), [ZEROS.as_ptr(); 16]);
            let (top, left) = (y.wrapping_add_signed(-window.pad[0]), x.wrapping_add_signed(-window.pad[1]));
            for (at, pixel) in pixels.iter_mut().enumerate() {
                let (y, x) = (top.wrapping_add(at / 4), left.wrapping_add(at % 4));
                if y < height && x < width {
                    *pixel = self.memory[0].start.add(((image * height + y) * width + x) * all + channels.start);
                }
            }
            transform::pixels(&pixels, channels.len(), to.skip(done * pitch));
        }
    }

    unsafe fn convolve(
        &self,
        tiles: Range<usize>,
        columns: Range<usize>,
        &Scratch { left, right, sums, stage }: &Scratch,
        tables: &mut Tables,
        finish: Finish,
    ) {
        let (channels, count) = (self.stencil.image[3], columns.len().div_ceil(NR));
        let weights = Operand { matrix: &self.gemm.b, memory: self.memory[1], batch: 0 };
        for depth in pieces(0..channels, even(channels, DEPTH, 4)) {
            let pitch = depth.len() * NR + SLACK;
            let (taps, taps_pitch) = match panel_pitch(&self.gemm.b).filter(|_| self.memory[1].is_plain()) {
                Some(stored) => {
                    let taps =
                        Planes { start: self.memory[1].start.offset(self.gemm.b.batch.offset), pitch: channels * NR };
                    (taps.skip(columns.start / NR * stored + depth.start * NR), stored)
                }
                None => {
                    for tap in 0..9 {
                        let terms = tap * channels + depth.start..tap * channels + depth.end;
                        tables.pack_right(&weights, columns.clone(), terms, right.plane(tap), pitch, left.start);
                    }
                    (right, pitch)
                }
            };
            for panel in 0..count {
                transform::weights(taps.skip(panel * taps_pitch), depth.len() * NR, right.skip(panel * pitch));
            }

            let (sums_pitch, accumulate) = (count * NR, depth.start > 0);
            for block in pieces(tiles.clone(), TILES) {
                let sums = sums.skip(if channels > DEPTH { (block.start - tiles.start) * sums_pitch } else { 0 });
                self.transform_image(block.clone(), &depth, left, A_PITCH);
                for plane in 0..16 {
                    let b = right.plane(plane);
                    let panels = Panels { b, count, pitch, depth: depth.len(), sums_pitch, accumulate };
                    multiply::<A_PITCH, 1>(left.plane(plane), block.len(), &panels, sums.plane(plane));
                }
                if depth.end == channels {
                    self.finish_tiles(block, &columns, sums, stage, finish);
                }
            }
        }
    }

    /// Each run of tiles along a line gives two runs of pixels.
    unsafe fn finish_tiles(
        &self,
        tiles: Range<usize>,
        columns: &Range<usize>,
        sums: Planes,
        stage: *mut f32,
        finish: Finish,
    ) {
        let ([height, width], pitch) = (self.stencil.positions, columns.len().next_multiple_of(NR));
        let mut done = 0;
        while done < tiles.len() {
            let [image, y, x] = self.place(tiles.start + done);
            let run = (self.grid[1] - x / 2).min(tiles.len() - done);
            let lines = [stage, stage.add(2 * run * pitch)];
            for tile in 0..run {
                let to = [lines[0].add(2 * tile * pitch), lines[1].add(2 * tile * pitch)];
                transform::results(sums.skip((done + tile) * pitch), pitch, to);
            }
            for (line, pixels) in lines.into_iter().enumerate().take(height - y) {
                let start = ((image * height + y + line) * width + x) * self.gemm.n + columns.start;
                let block = Block { start, rows: (2 * run).min(width - x), cols: columns.len(), pitch: self.gemm.n };
                finish(block, pixels, pitch);
            }
            done += run;
        }
    }

    /// Only the total of the partial sums matters, so the splits share out tiles and not pixels.
    unsafe fn weight_gradient(
        &self,
        split: usize,
        channels: Range<usize>,
        columns: Range<usize>,
        &Scratch { left, right, sums, stage }: &Scratch,
        finish: Finish,
    ) {
        let (gemm, [height, width], count) = (&self.gemm, self.stencil.positions, columns.len().div_ceil(NR));
        let bound = |split: usize| (self.tiles() as u64 * split as u64 / gemm.splits() as u64) as usize;
        let (pitch, sums_pitch) = (GRADIENT_DEPTH * NR + SLACK, count * NR);
        let first = self.memory[1].start.offset(gemm.b.batch.offset).add(columns.start);
        sums.start.write_bytes(0, 16 * sums.pitch);
        for block in pieces(bound(split)..bound(split + 1), GRADIENT_DEPTH) {
            self.transform_image(block.clone(), &channels, left, MC);
            for (done, tile) in block.clone().enumerate() {
                let ([image, top, side], mut pixels) = (self.place(tile), [ZEROS.as_ptr(); 4]);
                for (at, pixel) in pixels.iter_mut().enumerate() {
                    let (y, x) = (top + at / 2, side + at % 2);
                    if y < height && x < width {
                        *pixel = first.offset(((image * height + y) * width + x) as isize * gemm.b.depth[0].delta[0]);
                    }
                }
                transform::gradients(pixels, count, right.skip(done * NR), pitch);
            }
            for plane in 0..16 {
                let panels =
                    Panels { b: right.plane(plane), count, pitch, depth: block.len(), sums_pitch, accumulate: true };
                multiply::<1, MC>(left.plane(plane), channels.len(), &panels, sums.plane(plane));
            }
        }
        let taps = Planes { start: stage, pitch: channels.len() * sums_pitch };
        transform::weight_gradients(sums, taps);
        for tap in 0..9 {
            let start = (split * gemm.m + tap * self.stencil.image[3] + channels.start) * gemm.n + columns.start;
            finish(
                Block { start, rows: channels.len(), cols: columns.len(), pitch: gemm.n },
                taps.plane(tap),
                sums_pitch,
            );
        }
    }
}

impl Driver for Winograd {
    fn tasks(&self) -> usize {
        self.gemm.splits() * self.rows().div_ceil(self.task[0]) * self.gemm.n.div_ceil(self.task[1])
    }

    fn workspace_len(&self) -> usize {
        16 * (LEFT_PLANE + RIGHT_PLANE + self.sums_plane()) + STAGE_LEN + SLACK
    }

    unsafe fn task(&self, task: usize, workspace: *mut f32, tables: &mut Tables, finish: Finish) {
        let (down, across) = (self.rows().div_ceil(self.task[0]), self.gemm.n.div_ceil(self.task[1]));
        let (top, first) = (task / across % down * self.task[0], task % across * self.task[1]);
        let (rows, columns) = (top..self.rows().min(top + self.task[0]), first..self.gemm.n.min(first + self.task[1]));
        let left = Planes { start: workspace, pitch: LEFT_PLANE };
        let right = Planes { start: left.plane(16), pitch: RIGHT_PLANE };
        let sums = Planes { start: right.plane(16), pitch: self.sums_plane() };
        let scratch = Scratch { left, right, sums, stage: sums.plane(16) };
        if self.gradient {
            self.weight_gradient(task / across / down, rows, columns, &scratch, finish);
        } else {
            self.convolve(rows, columns, &scratch, tables, finish);
        }
    }
}
