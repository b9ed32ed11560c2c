//! One description for matrix products, convolutions and their weight gradients. They differ only in how an
//! operand's row and depth indices become addresses.

use super::Stencil;
use crate::ir::{Blocks, View};

/// One digit of an index. Each step of it moves by `delta`: the address, then y and x in the image.
#[derive(Clone, Copy)]
pub(crate) struct Walk {
    pub size: usize,
    pub delta: [isize; 3],
}

/// An element whose (y, x), counted from `origin`, falls outside `size` is padding and reads as 0.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub origin: [isize; 2],
    pub size: [usize; 2],
}

/// Element (b, i, k) is at `batch(b) + outer(i) + depth(k)`. Walks are outermost first and never empty.
#[derive(Clone)]
pub(crate) struct Matrix {
    pub batch: View,
    pub outer: Vec<Walk>,
    pub depth: Vec<Walk>,
    pub bounds: Option<Bounds>,
}

/// For each split s and batch b, the sum of `a(b, i, k) * b(b, j, k)` over the s-th `chunk` of k. It has the flat
/// index `s * batch * m * n + b * batch_pitch + i * row_pitch + j`.
#[derive(Clone)]
pub(crate) struct Gemm {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub chunk: usize,
    pub batch_pitch: usize,
    pub row_pitch: usize,
    pub a: Matrix,
    pub b: Matrix,
    /// Where `a` is the patches of an image: their geometry, for a backend that has a shortcut.
    pub patches: Option<Patches>,
}

#[derive(Clone, Copy)]
pub(crate) struct Patches {
    pub stencil: Stencil,
    /// Whether the window's positions are the depth, as in a weight gradient, and not the rows.
    pub transposed: bool,
}

impl Gemm {
    /// With no more rows than this, a product waits on reading its right operand, and has kernels of its own.
    pub const FEW_ROWS: usize = 4;

    pub fn splits(&self) -> usize {
        self.k.div_ceil(self.chunk)
    }
}

impl Matrix {
    /// Whether it is best read along its outer index, and not along its depth.
    pub fn lies_along_outer(&self) -> bool {
        Walk::run(&self.outer) > Walk::run(&self.depth)
    }

    /// Whether it is whole rows of a quantised tensor, starting at a tile, so that a kernel can read it tile by tile.
    pub fn is_tiles_of(&self, blocks: Blocks) -> bool {
        let ([outer], [depth]) = (&self.outer[..], &self.depth[..]) else { return false };
        let mut starts = self.batch.dims.iter().map(|dim| dim.stride).chain([self.batch.offset]);
        outer.delta == [blocks.depth as isize, 0, 0]
            && (depth.size, depth.delta) == (blocks.depth, [1, 0, 0])
            && self.bounds.is_none()
            && starts.all(|start| start.unsigned_abs().is_multiple_of(Blocks::ROWS * blocks.depth))
    }

    /// Whether its depth is a quantised tensor's first rows, in whole fours, which is how a gradient reads a weight.
    pub fn is_transpose_of(&self, blocks: Blocks) -> bool {
        let ([outer], [depth]) = (&self.outer[..], &self.depth[..]) else { return false };
        (outer.size, outer.delta[0], depth.delta[0]) == (blocks.depth, 1, blocks.depth as isize)
            && depth.size.is_multiple_of(4)
            && (self.batch.offset, self.batch.dims.len()) == (0, 0)
            && self.bounds.is_none()
    }
}

impl Walk {
    /// Drops digits of size 1 and merges those that continue each other.
    pub fn merge(walks: &[Self]) -> Vec<Self> {
        let mut merged: Vec<Self> = Vec::new();
        for &walk in walks.iter().filter(|walk| walk.size > 1) {
            match merged.last_mut() {
                Some(last) if last.delta == walk.delta.map(|d| d.wrapping_mul(walk.size as isize)) => {
                    *last = Self { size: last.size * walk.size, delta: walk.delta };
                }
                _ => merged.push(walk),
            }
        }
        if merged.is_empty() {
            merged.push(Self { size: 1, delta: [0; 3] });
        }
        merged
    }

    /// How many consecutive indices have consecutive addresses in one pixel: 1 if none do.
    pub fn run(walks: &[Self]) -> usize {
        walks.last().filter(|walk| walk.delta == [1, 0, 0]).map_or(1, |walk| walk.size)
    }
}
