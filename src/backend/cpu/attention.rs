//! Fused attention, on the gemm's micro-kernel. `program/attention.rs` describes the passes.
//!
//! The own rows lie along the SIMD lanes, a panel of eight at a time. So a softmax needs no sums across lanes, and a
//! block of scores is already the packed right operand of the product that follows.

use std::ops::Range;

use super::access::{Memory, fill, transpose};
use super::decode::{Decoder, Plain};
use super::gemm::{Driver, Finish, even, pieces};
use super::math::{self, Lanes};
use super::microkernel::{A_PITCH, MR, NR, Panels, multiply};
use super::pack::Tables;
use super::simd::V;
use super::{SLACK, indexing};
use crate::ir::{Binary, DType, Unary};
use crate::program::AttentionPass;
use crate::program::attention::{KEY, QUERY, STATISTICS, WIDEST};

/// The most own rows in a task, and other rows in a block.
const OWN: usize = 8 * NR;
const OTHERS: usize = 11 * MR;

const OTHERS_LEN: usize = OTHERS * A_PITCH + SLACK;
const OWN_LEN: usize = OWN * WIDEST;
const SCORES_LEN: usize = OTHERS * NR + 2 * SLACK;
const WORKSPACE_LEN: usize = 2 * OTHERS_LEN + 4 * OWN_LEN + 3 * SCORES_LEN + 3 * OWN;

/// The parts of a thread's workspace.
struct Scratch {
    /// A block of each of the other side's two operands, as [row][`A_PITCH`].
    others: [*mut f32; 2],
    /// Each product's own operand, and each part of the result, as panels of [`WIDEST`][`NR`].
    own: [*mut f32; 2],
    sums: [*mut f32; 2],
    /// For one panel, as [other row][`NR`]: the two products, and the dropout's factors.
    scores: *mut f32,
    gradients: *mut f32,
    factors: *mut f32,
    /// Three lines of `OWN`. Forward, the largest score and the sum of exponentials; for queries, the `STATISTICS`.
    statistics: *mut f32,
}

/// One panel of own rows against one block of the others.
struct Meeting {
    batch: usize,
    /// The query's.
    head: usize,
    own: Range<usize>,
    others: Range<usize>,
}

pub(super) struct Attention {
    pub head: AttentionPass,
    memory: Vec<Memory>,
    pub output: *mut f32,
}

impl Scratch {
    unsafe fn new(mut next: *mut f32) -> Self {
        let mut take = |len: usize| {
            next = next.add(len);
            next.sub(len)
        };
        Self {
            others: [take(OTHERS_LEN), take(OTHERS_LEN)],
            own: [take(OWN_LEN), take(OWN_LEN)],
            sums: [take(OWN_LEN), take(OWN_LEN)],
            scores: take(SCORES_LEN),
            gradients: take(SCORES_LEN),
            factors: take(SCORES_LEN),
            statistics: take(3 * OWN),
        }
    }
}

fn one_panel(b: *const f32, depth: usize, accumulate: bool) -> Panels {
    Panels { b, count: 1, pitch: 0, depth, sums_pitch: NR, accumulate }
}

pub(super) unsafe fn exponentiate(values: *mut f32, len: usize) {
    math::unary(Unary::Exp, DType::F32, Lanes::dense(values), values, len);
}

unsafe fn combine(f: Binary, values: *mut f32, other: *const f32, len: usize) {
    math::binary(f, DType::F32, Lanes::dense(values), Lanes::dense(other), values, len);
}

/// Replaces each vector of a panel's rows, given its row and the half of the panel that it is in.
#[inline(always)]
unsafe fn update(mut panel: *mut f32, rows: usize, mut f: impl FnMut(usize, usize, V) -> V) {
    for row in 0..rows {
        f(row, 0, V::load(panel)).store(panel);
        f(row, 1, V::load(panel.add(4))).store(panel.add(4));
        panel = panel.add(NR);
    }
}

#[inline(always)]
unsafe fn halves(line: *const f32) -> [V; 2] {
    [V::load(line), V::load(line.add(4))]
}

impl Attention {
    pub fn new(head: &AttentionPass, memory: Vec<Memory>, output: *mut f32) -> Self {
        Self { head: head.clone(), memory, output }
    }

    pub unsafe fn row(&self, operand: usize, batch: usize, head: usize, position: usize) -> *const f32 {
        self.memory[operand].start.offset(self.head.tensors[operand].row(batch, head, position))
    }

    /// The first query's position among the keys.
    pub unsafe fn first_position(&self) -> usize {
        if !self.head.settings.cached {
            return 0;
        }
        indexing::position(self.memory[self.memory.len() - 1], self.head.other_len() - self.head.own_shape()[2])
    }

    pub fn width(&self, operand: usize) -> usize {
        self.head.tensors[operand].shape[3]
    }

    /// A query's place in a plane of statistics.
    fn query_index(&self, batch: usize, head: usize, position: usize) -> usize {
        let [_, heads, queries, _] = self.head.tensors[QUERY].shape;
        (batch * heads + head) * queries + position
    }

    /// Packs the own rows, and clears the sums. Lanes past the last row hold zeros.
    unsafe fn start(&self, batch: usize, head: usize, own: &Range<usize>, scratch: &Scratch) {
        for panel in pieces(own.clone(), NR) {
            let offset = (panel.start - own.start) * WIDEST;
            for (&[operand, _], to) in self.head.products().iter().zip(scratch.own) {
                let (width, stride) = (self.width(operand), self.head.tensors[operand].strides[2]);
                fill(to.add(offset), if panel.len() < NR { width * NR } else { 0 }, V::zero());
                transpose(self.row(operand, batch, head, panel.start), stride, panel.len(), width, to.add(offset), NR);
            }
            for (&operand, sums) in self.head.summed().iter().zip(scratch.sums) {
                fill(sums.add(offset), self.width(operand) * NR, V::zero());
            }
        }
        fill(scratch.statistics, 3 * OWN, V::zero());
        if self.head.is_forward() {
            fill(scratch.statistics, OWN, V::splat(f32::MIN));
        } else if !self.head.owns_keys() {
            let first = self.memory[STATISTICS].start.add(self.query_index(batch, head, own.start));
            for plane in 0..3 {
                scratch.statistics.add(plane * OWN).copy_from(first.add(plane * self.head.query_rows()), own.len());
            }
        }
    }

    /// `skipped` rows of the packed block come before the meeting's, and `lane` own rows before its panel.
    unsafe fn meet(&self, meeting: &Meeting, skipped: usize, lane: usize, scratch: &Scratch) {
        let (pass, rows) = (&self.head, meeting.others.len());
        let &Scratch { scores, gradients, factors, .. } = scratch;
        let others = |side: usize| scratch.others[side].add(skipped * A_PITCH);
        for (side, &[operand, _]) in pass.products().iter().enumerate() {
            let own = one_panel(scratch.own[side].add(lane * WIDEST), self.width(operand), false);
            multiply::<A_PITCH, 1>(others(side), rows, &own, [scores, gradients][side]);
        }
        self.apply_masks(meeting, scores);
        if pass.settings.drops() {
            self.draw(meeting, factors);
        }
        let drop = |values: *mut f32| {
            if pass.settings.drops() {
                combine(Binary::Mul, values, factors, rows * NR);
            }
        };
        let add = |part: usize, side: usize, weights: *mut f32| {
            let (sums, width) = (scratch.sums[part].add(lane * WIDEST), self.width(pass.summed()[part]));
            multiply::<1, A_PITCH>(others(side), width, &one_panel(weights, rows, true), sums);
        };

        if pass.is_forward() {
            let sums = scratch.sums[0].add(lane * WIDEST);
            online_softmax(scores, rows, scratch.statistics.add(lane), sums, self.width(pass.summed()[0]));
            drop(scores);
            return add(0, 1, scores);
        }
        drop(gradients);
        self.softmax_gradient(meeting, scratch, lane);
        add(0, 0, gradients);
        if pass.owns_keys() {
            drop(scores);
            add(1, 1, scores);
        }
    }

    /// Scales the scores and adds the mask. Those that are hidden become minus infinity.
    unsafe fn apply_masks(&self, meeting: &Meeting, scores: *mut f32) {
        let (Meeting { batch, head, own, others }, pass) = (meeting, &self.head);
        let (scale, hidden) = (V::bits(pass.settings.scale), V::splat(std::hint::black_box(f32::NEG_INFINITY)));
        update(scores, others.len(), |_, _, score| score * scale);
        if let Some((axes, dtype)) = pass.mask {
            let [along_own, along_others] = if pass.owns_keys() { [3, 2] } else { [2, 3] }.map(|at| axes.strides[at]);
            let first = axes.row(*batch, *head, 0) + others.start as isize * along_others;
            let start = self.memory[pass.mask_operand()].start.offset(first);
            let lanes: [isize; NR] = std::array::from_fn(|at| (own.start + at).min(own.end - 1) as isize * along_own);
            update(
                scores,
                others.len(),
                #[inline(always)]
                |row, half, score| {
                    let line = start.offset(row as isize * along_others);
                    let lane = |at: usize| *line.offset(lanes[4 * half + at]);
                    let mask = if along_own == 0 {
                        V::splat(*line)
                    } else {
                        V::from_lanes([lane(0), lane(1), lane(2), lane(3)])
                    };
                    if dtype == DType::F32 { score + mask } else { mask.int_eq(V::zero()).select(hidden, score) }
                },
            );
        }
        if pass.settings.causal {
            let own = own.start + self.first_position()..own.end + self.first_position();
            // Only the other rows at the panel's own positions are seen by some lanes and not by the rest.
            for position in others.start.max(own.start)..others.end.min(own.end) {
                let (line, lane) = (scores.add((position - others.start) * NR), position - own.start);
                let unseen = if pass.owns_keys() { lane + 1..NR } else { 0..lane };
                unseen.for_each(|at| *line.add(at) = f32::NEG_INFINITY);
            }
        }
    }

    /// The dropout's factor for each score, from the hash of its flat index.
    unsafe fn draw(&self, meeting: &Meeting, factors: *mut f32) {
        let (Meeting { batch, head, own, others }, pass) = (meeting, &self.head);
        let keys = pass.tensors[KEY].shape[2];
        let [along_own, along_others] = if pass.owns_keys() { [1, keys] } else { [keys, 1] };
        let first = self.query_index(*batch, *head, 0).wrapping_mul(keys);
        let index = |lane: usize| first.wrapping_add((own.start + lane).wrapping_mul(along_own)) as u32;
        let lanes: [u32; NR] = std::array::from_fn(index);
        let lanes = halves(lanes.as_ptr().cast());
        update(factors, others.len(), |row, half, _| {
            lanes[half].int_add(V::bits((others.start + row).wrapping_mul(along_others) as u32))
        });
        let seed = [*self.memory[self.memory.len() - 1].start; math::CHUNK];
        let (indices, len) = (Lanes::dense(factors), others.len() * NR);
        math::binary(Binary::Hash, DType::I32, indices, Lanes::uniform(seed.as_ptr()), factors, len);
        let (threshold, boost) = (V::bits(pass.settings.threshold()), V::splat(pass.settings.boost()));
        update(factors, others.len(), |_, _, hash| boost.without(hash.shr(7).int_lt(threshold)));
    }

    /// Turns the scores into probabilities, and the probabilities' gradients into the scores'.
    unsafe fn softmax_gradient(&self, meeting: &Meeting, scratch: &Scratch, lane: usize) {
        let (pass, rows, scale) = (&self.head, meeting.others.len(), V::bits(self.head.settings.scale));
        let (owns_keys, planes) = (pass.owns_keys(), pass.query_rows());
        let first_query = self.query_index(meeting.batch, meeting.head, meeting.others.start);
        let (of_others, of_own) =
            (self.memory[STATISTICS].start.wrapping_add(first_query), scratch.statistics.add(lane));
        let statistic = |plane: usize, row: usize, half: usize| match owns_keys {
            true => V::splat(*of_others.add(plane * planes + row)),
            false => V::load(of_own.add(plane * OWN + 4 * half)),
        };
        update(scratch.scores, rows, |row, half, score| score - statistic(0, row, half));
        exponentiate(scratch.scores, rows * NR);
        update(scratch.scores, rows, |row, half, weight| weight * statistic(1, row, half));
        update(scratch.gradients, rows, |row, half, gradient| (gradient - statistic(2, row, half)) * scale);
        combine(Binary::Mul, scratch.gradients, scratch.scores, rows * NR);
    }

    unsafe fn finish(&self, batch: usize, head: usize, own: &Range<usize>, scratch: &Scratch) {
        let (pass, [_, heads, len, _]) = (&self.head, self.head.own_shape());
        let totals = scratch.statistics.add(OWN);
        if pass.is_forward() {
            update(totals, OWN / NR, |_, _, total| (V::splat(1.0) / total).without(total.eq(V::zero())));
            let saved = self.output.add(pass.start_of(1) + self.query_index(batch, head, own.start));
            saved.copy_from(scratch.statistics, own.len());
            saved.add(pass.query_rows()).copy_from(totals, own.len());
        }
        for panel in pieces(own.clone(), NR) {
            for (part, &operand) in pass.summed().iter().enumerate() {
                let (lane, width) = (panel.start - own.start, self.width(operand));
                let sums = scratch.sums[part].add(lane * WIDEST);
                if pass.is_forward() {
                    scale_lanes(sums, width, totals.add(lane));
                }
                let to = self.output.add(pass.start_of(part) + ((batch * len + panel.start) * heads + head) * width);
                transpose(sums, NR as isize, width, panel.len(), to, heads * width);
            }
        }
    }
}

unsafe fn scale_lanes(panel: *mut f32, rows: usize, factors: *const f32) {
    let factors = halves(factors);
    update(panel, rows, |_, half, value| value * factors[half]);
}

/// Turns scores into exponentials below the largest score so far, and rescales what was summed below an earlier one.
unsafe fn online_softmax(scores: *mut f32, rows: usize, statistics: *mut f32, sums: *mut f32, width: usize) {
    let earlier = halves(statistics);
    let mut tops = earlier;
    update(scores, rows, |_, half, score| {
        tops[half] = tops[half].max(score);
        score
    });
    // The earlier largest scores go in as one more row, whose exponentials are then the factors that rescale.
    let factors = scores.add(rows * NR);
    update(factors, 1, |_, half, _| earlier[half]);
    update(statistics, 1, |_, half, _| tops[half]);
    update(scores, rows + 1, |_, half, score| score - tops[half]);
    exponentiate(scores, (rows + 1) * NR);

    let mut added = V::zeros::<2>();
    update(scores, rows, |_, half, weight| {
        added[half] = added[half] + weight;
        weight
    });
    update(statistics.add(OWN), 1, |_, half, total| total.mul_add(V::load(factors.add(4 * half)), added[half]));
    scale_lanes(sums, width, factors);
}

impl Driver for Attention {
    fn tasks(&self) -> usize {
        let [batch, heads, len, _] = self.head.own_shape();
        batch * heads * len.div_ceil(OWN)
    }

    fn workspace_len(&self) -> usize {
        WORKSPACE_LEN
    }

    unsafe fn task(&self, task: usize, workspace: *mut f32, _: &mut Tables, _: Finish) {
        let (pass, scratch) = (&self.head, Scratch::new(workspace));
        let [_, heads, len, _] = pass.own_shape();
        let (matrix, top) = (task / len.div_ceil(OWN), task % len.div_ceil(OWN) * OWN);
        let (batch, own_head, own) = (matrix / heads, matrix % heads, top..len.min(top + OWN));
        self.start(batch, own_head, &own, &scratch);

        let (group, all) = (pass.group(), pass.other_len());
        // The other rows that some of these own rows can see.
        let visible = |own: &Range<usize>| match pass.settings.causal {
            true if pass.owns_keys() => own.start..all,
            true => 0..(self.first_position() + own.end).min(all),
            false => 0..all,
        };
        for member in 0..if pass.owns_keys() { group } else { 1 } {
            let head = if pass.owns_keys() { own_head * group + member } else { own_head };
            let other_head = if pass.owns_keys() { head } else { head / group };
            for block in pieces(visible(&own), even(visible(&own).len().max(1), OTHERS, MR)) {
                for (at, position) in block.clone().enumerate() {
                    for (side, to) in scratch.others.into_iter().enumerate() {
                        let operand = if pass.owns_keys() { pass.summed()[side] } else { KEY + side };
                        let from = self.row(operand, batch, other_head, position);
                        Plain::copy_out(from, 0, self.width(operand), to.add(at * A_PITCH));
                    }
                }
                for panel in pieces(own.clone(), NR) {
                    let seen = visible(&panel);
                    let others = block.start.max(seen.start)..block.end.min(seen.end);
                    if !others.is_empty() {
                        let (skipped, lane) = (others.start - block.start, panel.start - top);
                        self.meet(&Meeting { batch, head, own: panel, others }, skipped, lane, &scratch);
                    }
                }
            }
        }
        self.finish(batch, own_head, &own, &scratch);
    }
}
