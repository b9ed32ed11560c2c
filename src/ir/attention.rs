//! Attention as a primitive, and the composition that defines it.

use super::{Binary, DType, Reducer, Value};

/// The settings of one attention. Its operands are, in order:
/// - the query [batch, heads, queries, width];
/// - the key [batch, shared heads, keys, width], each of whose heads serves a run of the query's;
/// - the value [batch, shared heads, keys, value width];
/// - a mask of four axes that broadcasts to [batch, heads, queries, keys]. An f32 one is added, and an i32 one keeps;
/// - an i32 scalar: the seed of the dropout or, with a cache, the first query's position among the keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Attention {
    pub causal: bool,
    /// Whether the keys are a cache, which is filled only up to the last query's position. It is then causal, with one
    /// batch, no mask, no dropout and no gradient.
    pub cached: bool,
    /// Without it, the mask is only a stand-in.
    pub masked: bool,
    /// The bits of an f32.
    pub scale: u32,
    /// Likewise. With a rate of 0, the seed is only a stand-in.
    pub dropout: u32,
}

/// The kernels of a fused attention. Each gives its parts one after another in a flat tensor, with the heads of a
/// position side by side, which is how the next layer reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pass {
    /// The result; each query's largest score; and the reciprocal of its sum of exponentials. Those two stay apart,
    /// because a log-sum-exp would lose the sum beside a mask of -1e9.
    Forward,
    /// The query's gradient.
    Queries,
    /// The key's gradient, and the value's.
    Keys,
}

/// The kernels of an attention to a cache on a GPU, which cut the filled positions into slices to have enough tasks.
/// A slice's *partial result* is its values weighted by the exponentials of their scores, and then a four that starts
/// with its largest score and its sum of exponentials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    /// (query, key, value, position) to the partial results, as [queries, heads, slices, width + 4].
    Slices,
    /// The same in two steps, where threads cannot share their work. First (query, key, position) to the scores, as
    /// [queries, heads, 1, keys rounded up to fours].
    Scores,
    /// Then (scores, value, position) to the partial results.
    Sums,
    /// From the partial results to [queries, heads, 1, width].
    Merge,
}

impl Attention {
    /// The places of the operands after the query, the key and the value.
    pub const MASK: usize = 3;
    pub const SEED: usize = 4;
    /// Only an `AttentionGradient` has it: the gradient of the attention's result.
    pub const GRADIENT: usize = 5;

    pub fn scale(self) -> f64 {
        f32::from_bits(self.scale).into()
    }

    pub fn drops(self) -> bool {
        self.dropout != 0
    }

    /// Whether it reads the operand at `SEED`.
    pub fn has_scalar(self) -> bool {
        self.drops() || self.cached
    }

    /// A probability is dropped if the top 24 bits of its hash are below this, as `uniform < rate` would have it.
    pub fn threshold(self) -> u32 {
        (f32::from_bits(self.dropout) * (1 << 24) as f32).ceil() as u32
    }

    /// What a probability that is kept is multiplied by.
    pub fn boost(self) -> f32 {
        let rate = f32::from_bits(self.dropout);
        if rate < 1.0 { 1.0 / (1.0 - rate) } else { 0.0 }
    }

    /// The whole of it, from ordinary primitives.
    pub fn composed<'g>(self, operands: &[Value<'g>]) -> Value<'g> {
        QueryBlock::new(self, operands, 0, operands[0].size(2)).result()
    }
}

/// Some consecutive queries, with the keys that they can see.
pub(crate) struct QueryBlock<'g> {
    settings: Attention,
    pub query: Value<'g>,
    pub key: Value<'g>,
    pub value: Value<'g>,
    /// Of the keys, as [1, 1, 1, keys].
    pub positions: Value<'g>,
    mask: Value<'g>,
    seed: Value<'g>,
    first: usize,
    /// The numbers of queries and of keys in the whole attention.
    lengths: [usize; 2],
}

impl<'g> QueryBlock<'g> {
    pub fn new(settings: Attention, operands: &[Value<'g>], first: usize, len: usize) -> Self {
        let lengths = [operands[0].size(2), operands[1].size(2)];
        let keys = if settings.causal && !settings.cached { lengths[1].min(first + len) } else { lengths[1] };
        let cut =
            |mask: Value<'g>, axis, start, len| if mask.size(axis) == 1 { mask } else { mask.narrow(axis, start, len) };
        Self {
            settings,
            query: operands[0].narrow(2, first, len),
            key: operands[1].narrow(2, 0, keys),
            value: operands[2].narrow(2, 0, keys),
            mask: cut(cut(operands[Attention::MASK], 2, first, len), 3, 0, keys),
            positions: operands[0].graph.iota(&[1, 1, 1, keys]),
            seed: operands[Attention::SEED],
            first,
            lengths,
        }
    }

    pub fn result(&self) -> Value<'g> {
        self.weigh(self.dropped(self.probabilities()), self.value)
    }

    /// The rows of the heads that share a key, as one matrix.
    pub fn grouped(&self, x: Value<'g>) -> Value<'g> {
        let shared = self.key.size(1);
        x.reshape(&[x.size(0), shared, x.size(1) / shared.max(1) * x.size(2), x.size(3)])
    }

    /// For each of the query's heads, its rows of `x` times its shared head's matrix.
    pub fn weigh(&self, x: Value<'g>, shared: Value<'g>) -> Value<'g> {
        self.grouped(x).matmul(shared).reshape(&x.shape_with(3, shared.size(3)))
    }

    /// [batch, heads, queries, keys]. A query whose keys are all hidden gets zeros.
    pub fn probabilities(&self) -> Value<'g> {
        let Attention { causal, cached, masked, .. } = self.settings;
        let mut scores = self.weigh(self.query, self.key.t()) * self.settings.scale();
        let in_whole = || scores.positions(2) + self.first as f64;
        let mut keep = causal.then(|| self.positions.le(if cached { in_whole() + self.seed } else { in_whole() }));
        match self.mask.dtype() {
            _ if !masked => {}
            DType::F32 => scores = scores + self.mask,
            DType::I32 => keep = Some(keep.map_or(self.mask, |keep| keep.select(self.mask, 0.0))),
        }
        // Masks and maxima stay finite, because a GPU may assume that there are no infinities.
        let lowest = f64::from(f32::MIN);
        let scores = keep.map_or(scores, |keep| keep.select(scores, lowest));
        let top = scores.reduce(Reducer::Max, &[3]).detach().binary(Binary::Max, lowest);
        let weights = (scores - top).exp();
        let weights = keep.map_or(weights, |keep| keep.select(weights, 0.0));
        let total = weights.sum(&[3]);
        weights * (1.0 / total.eq(0.0).select(total.filled(1.0), total))
    }

    /// `x`, which has the probabilities' shape, after the dropout.
    pub fn dropped(&self, x: Value<'g>) -> Value<'g> {
        if !self.settings.drops() {
            return x;
        }
        let [queries, keys] = self.lengths.map(|length| length as f64);
        let head = x.graph.iota(&[x.size(0), x.size(1), 1, 1]);
        let index = (head * queries + x.positions(2) + self.first as f64) * keys + self.positions;
        let is_kept = index.binary(Binary::Hash, self.seed).gt(f64::from(self.settings.threshold()) * 128.0 - 1.0);
        x * is_kept.select(x.filled(self.settings.boost().into()), 0.0)
    }
}
