//! One query's attention to a cache. Its time goes on reading the keys and the values, so it reads them where they lie,
//! a block at a time, and the heads that share them take their turns while the block is in the first-level cache.

use std::ops::Range;

use super::SLACK;
use super::access::fill;
use super::attention::{Attention, exponentiate};
use super::gemm::{Driver, Finish, pieces};
use super::math::{self, Lanes};
use super::pack::Tables;
use super::simd::{V, unroll};
use crate::ir::{DType, Reducer};
use crate::program::AttentionPass;
use crate::program::attention::{KEY, QUERY, VALUE};

/// The keys in a block.
const KEYS: usize = 32;
const SCORES_LEN: usize = KEYS + 2 * SLACK;

pub(super) struct OneQuery {
    attention: Attention,
    /// The query's heads in a task, all of which share one head of the cache.
    heads: usize,
}

/// A head's online softmax so far.
#[derive(Clone, Copy)]
struct Softmax {
    top: f32,
    total: f32,
}

impl OneQuery {
    pub fn suits(pass: &AttentionPass) -> bool {
        pass.settings.cached && pass.mask.is_none() && matches!(pass.own_shape(), [1, _, 1, _])
    }

    pub fn new(attention: Attention, threads: usize) -> Self {
        let shared_heads = attention.head.tensors[KEY].shape[1];
        Self { heads: if shared_heads >= threads { attention.head.group() } else { 1 }, attention }
    }

    /// Four keys at a time, whose sums across lanes are one transposition.
    #[inline(never)]
    unsafe fn score(&self, head: usize, keys: Range<usize>, mut scores: *mut f32) {
        let (attention, pass) = (&self.attention, &self.attention.head);
        let (query, first) = (attention.row(QUERY, 0, head, 0), attention.row(KEY, 0, head / pass.group(), 0));
        let (width, stride, scale) = (attention.width(KEY), pass.tensors[KEY].strides[2], V::bits(pass.settings.scale));
        for key in keys.clone().step_by(4) {
            let row = |i: usize| first.offset((key + i).min(keys.end - 1) as isize * stride);
            let (rows, mut sums, mut at) = ([row(0), row(1), row(2), row(3)], V::zeros::<4>(), 0);
            while at < width {
                let asked = V::load(query.add(at));
                unroll!(i in [0, 1, 2, 3] { sums[i] = V::load(rows[i].add(at)).mul_add(asked, sums[i]); });
                at += 4;
            }
            let [a, b, c, d] = V::transpose(sums);
            (((a + b) + (c + d)) * scale).store(scores);
            scores = scores.add(4);
        }
    }

    /// Multiplies `N` vectors of sums by `shrink`, and adds the weighted values to them.
    #[inline(never)]
    unsafe fn weigh<const N: usize>(&self, mut values: *const f32, weights: &[f32], shrink: f32, to: *mut f32) {
        let (stride, mut sums) = (self.attention.head.tensors[VALUE].strides[2], V::zeros::<N>());
        unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7] { if i < N { sums[i] = V::load(to.add(4 * i)) * V::splat(shrink); } });
        for &weight in weights {
            let weight = V::splat(weight);
            unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7] { if i < N { sums[i] = V::load(values.add(4 * i)).mul_add(weight, sums[i]); } });
            values = values.wrapping_offset(stride);
        }
        unroll!(i in [0, 1, 2, 3, 4, 5, 6, 7] { if i < N { sums[i].store(to.add(4 * i)); } });
    }

    /// Adds a block of keys to a head's sums, which are kept in its part of the result.
    unsafe fn meet(&self, head: usize, keys: Range<usize>, softmax: &mut Softmax, scores: *mut f32) {
        let (attention, len) = (&self.attention, keys.len());
        self.score(head, keys.clone(), scores);
        // The earlier largest score goes in as one more, whose exponential is then the factor that rescales.
        *scores.add(len) = softmax.top;
        softmax.top = math::reduce(Reducer::Max, DType::F32, Lanes::dense(scores), len + 1);
        (0..=len).step_by(4).for_each(|at| (V::load(scores.add(at)) - V::splat(softmax.top)).store(scores.add(at)));
        exponentiate(scores, len + 1);
        let (weights, shrink) = (std::slice::from_raw_parts(scores, len), *scores.add(len));
        softmax.total = softmax.total * shrink + math::reduce(Reducer::Sum, DType::F32, Lanes::dense(scores), len);

        let (width, values) =
            (attention.width(VALUE), attention.row(VALUE, 0, head / attention.head.group(), keys.start));
        let (sums, wide) = (attention.output.add(head * width), width - width % 32);
        (0..wide).step_by(32).for_each(|at| self.weigh::<8>(values.add(at), weights, shrink, sums.add(at)));
        (wide..width).step_by(4).for_each(|at| self.weigh::<1>(values.add(at), weights, shrink, sums.add(at)));
    }
}

impl Driver for OneQuery {
    fn tasks(&self) -> usize {
        self.attention.head.own_shape()[1] / self.heads
    }

    fn workspace_len(&self) -> usize {
        SCORES_LEN + 2 * self.heads
    }

    unsafe fn task(&self, task: usize, workspace: *mut f32, _: &mut Tables, _: Finish) {
        let (attention, first) = (&self.attention, task * self.heads);
        let width = attention.width(VALUE);
        let softmaxes = std::slice::from_raw_parts_mut(workspace.add(SCORES_LEN).cast::<Softmax>(), self.heads);
        fill(workspace, KEYS + SLACK, V::zero());
        softmaxes.fill(Softmax { top: f32::MIN, total: 0.0 });
        let results = attention.output.add(first * width);
        results.write_bytes(0, self.heads * width);
        for keys in pieces(0..attention.first_position() + 1, KEYS) {
            for (at, softmax) in softmaxes.iter_mut().enumerate() {
                self.meet(first + at, keys.clone(), softmax, workspace);
            }
        }
        for at in (0..self.heads * width).step_by(4) {
            (V::load(results.add(at)) / V::splat(softmaxes[at / width].total)).store(results.add(at));
        }
    }
}
