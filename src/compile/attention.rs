//! Rewrites attention and its gradients as fused kernels or, where a backend has none, as blocks of queries.
//!
//! The three gradients of one attention each ask for all the nodes, and the graph shares the equal ones.

use crate::ir::{Attention, Graph, Pass, Prim, QueryBlock, Stage, Value, count};
use crate::program::Target;
use crate::program::attention::WIDEST;

/// The queries in a block.
const BLOCK: usize = 128;

pub(super) fn expand<'g>(graph: &'g Graph, old: Value, inputs: &[Value<'g>], target: &Target) -> Value<'g> {
    let (settings, gradient_of) = match old.node().prim {
        Prim::Attention(settings) => (settings, None),
        Prim::AttentionGradient(settings, of) => (settings, Some(of)),
        _ => return graph.copy(old, inputs),
    };
    if old.count() == 0 || inputs[0].size(2) == 0 || inputs[2].count() == 0 {
        return graph.full(&old.shape(), 0.0, old.dtype());
    }
    let is_fused = target.attends && [0, 2].iter().all(|&at| (1..=WIDEST).contains(&inputs[at].size(3)));
    match gradient_of {
        None if settings.cached && target.cache_slices > 0 && (!is_fused || inputs[0].size(2) == 1) => {
            in_slices(settings, inputs, is_fused, target.cache_slices).narrow(3, 0, old.size(3))
        }
        None if is_fused => Fused::new(settings, inputs).result().narrow(3, 0, old.size(3)),
        Some(of) if is_fused => {
            Fused::new(settings, inputs).gradients(inputs[Attention::GRADIENT])[of].narrow(3, 0, old.size(3))
        }
        None => in_blocks(settings, inputs),
        Some(of) => gradients_in_blocks(settings, inputs)[of],
    }
}

/// The kernels read vectors of four.
fn widened(x: Value) -> Value {
    x.pad(3, 0, x.size(3).next_multiple_of(4) - x.size(3), 0.0)
}

/// The part of a pass's result that starts at `start`, in the shape of `like`.
fn part<'g>(flat: Value<'g>, start: usize, like: &[usize]) -> Value<'g> {
    flat.narrow(0, start, count(like)).reshape(&[like[0], like[2], like[1], like[3]]).transpose(1, 2)
}

/// An attention to a cache, by the kernels of `Stage`.
fn in_slices<'g>(settings: Attention, inputs: &[Value<'g>], is_fused: bool, most_slices: usize) -> Value<'g> {
    let (query, key, value, position) =
        (widened(inputs[0]), widened(inputs[1]), widened(inputs[2]), inputs[Attention::SEED]);
    let (heads, queries, width) = (query.size(1), query.size(2), value.size(3));
    let stage = |stage| Prim::AttentionStage(settings, stage);
    let shape = [queries, heads, if queries == 1 { most_slices } else { 1 }, width + 4];
    let partial = if is_fused {
        query.apply(stage(Stage::Slices), &[key, value, position], &shape)
    } else {
        let scores =
            query.apply(stage(Stage::Scores), &[key, position], &[queries, heads, 1, key.size(2).next_multiple_of(4)]);
        scores.apply(stage(Stage::Sums), &[value, position], &shape)
    };
    partial
        .apply(stage(Stage::Merge), &[], &[queries, heads, 1, width])
        .reshape(&[1, queries, heads, width])
        .transpose(1, 2)
}

struct Fused<'g> {
    settings: Attention,
    /// The query, the key and the value.
    operands: [Value<'g>; 3],
    /// The mask and the seed, where they are used.
    extras: Vec<Value<'g>>,
    /// Of the result.
    shape: Vec<usize>,
}

impl<'g> Fused<'g> {
    fn new(settings: Attention, inputs: &[Value<'g>]) -> Self {
        let operands = [widened(inputs[0]), widened(inputs[1]), widened(inputs[2])];
        let (mask, seed) = (inputs[Attention::MASK], inputs[Attention::SEED]);
        let extras = settings.masked.then_some(mask).into_iter().chain(settings.has_scalar().then_some(seed));
        Self { settings, operands, extras: extras.collect(), shape: operands[0].shape_with(3, operands[2].size(3)) }
    }

    fn pass(&self, pass: Pass, more: &[Value<'g>], len: usize) -> Value<'g> {
        let others = [&self.operands[1..], more, &self.extras].concat();
        self.operands[0].apply(Prim::AttentionPass(self.settings, pass), &others, &[len])
    }

    fn rows(&self) -> usize {
        count(&self.shape[..3])
    }

    fn forward(&self) -> Value<'g> {
        self.pass(Pass::Forward, &[], count(&self.shape) + 2 * self.rows())
    }

    fn result(&self) -> Value<'g> {
        part(self.forward(), 0, &self.shape)
    }

    fn gradients(&self, g: Value<'g>) -> [Value<'g>; 3] {
        let ([query, key, value], g) = (self.operands, widened(g));
        // The softmax's gradient subtracts this from that of each of a query's probabilities.
        let mean_gradient = (self.result() * g).sum(&[3]).reshape(&[self.rows()]);
        let saved = self.forward().narrow(0, count(&self.shape), 2 * self.rows());
        let more = [g, Value::concat(&[saved, mean_gradient], 0)];
        let queries = self.pass(Pass::Queries, &more, query.count());
        let keys = self.pass(Pass::Keys, &more, key.count() + value.count());
        [part(queries, 0, &query.shape()), part(keys, 0, &key.shape()), part(keys, key.count(), &value.shape())]
    }
}

/// Each block with the position of its first query. The last goes first: under a causal mask it is the largest, so the
/// others can reuse its buffers.
fn blocks<'g>(settings: Attention, inputs: &[Value<'g>]) -> Vec<(usize, QueryBlock<'g>)> {
    let queries = inputs[0].size(2);
    let block = |first: usize| (first, QueryBlock::new(settings, inputs, first, BLOCK.min(queries - first)));
    (0..queries).step_by(BLOCK).rev().map(block).collect()
}

fn in_blocks<'g>(settings: Attention, inputs: &[Value<'g>]) -> Value<'g> {
    let mut results = Vec::new();
    for (_, block) in blocks(settings, inputs) {
        results.insert(0, block.result());
    }
    Value::concat(&results, 2)
}

fn gradients_in_blocks<'g>(settings: Attention, inputs: &[Value<'g>]) -> [Value<'g>; 3] {
    let (mut of_queries, mut sums, keys) = (Vec::new(), [None; 2], inputs[1].size(2));
    for (first, mut block) in blocks(settings, inputs) {
        if inputs[0].size(2) > BLOCK {
            // Otherwise the forward pass's probabilities and masks would be shared with this one, and all be kept.
            [block.query, block.key, block.positions] = [block.query, block.key, block.positions].map(Value::anew);
        }
        let (probabilities, g) =
            (block.probabilities(), inputs[Attention::GRADIENT].narrow(2, first, block.query.size(2)));
        let of_probabilities = block.dropped(block.weigh(g, block.value.t()));
        let mean = (probabilities * of_probabilities).sum(&[3]);
        let of_scores = probabilities * (of_probabilities - mean) * settings.scale();
        of_queries.insert(0, block.weigh(of_scores, block.key));
        for (sum, (weights, rows)) in sums.iter_mut().zip([(of_scores, block.query), (block.dropped(probabilities), g)])
        {
            let product = block.grouped(weights).t().matmul(block.grouped(rows));
            let term = product.pad(2, 0, keys - product.size(2), 0.0);
            *sum = Some(sum.map_or(term, |sum| sum + term));
        }
    }
    let [of_key, of_value] = sums.map(|sum| sum.expect("there is a block"));
    [Value::concat(&of_queries, 2), of_key, of_value]
}
