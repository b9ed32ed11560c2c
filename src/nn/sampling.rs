//! Chooses a language model's next token from its logits, as transformers does: the repetition penalty, then the
//! temperature, top-k, top-p and min-p. It is an ordinary graph, so a token never has to leave the device.

use crate::error::{Result, ensure};
use crate::ir::{Binary, Reducer, Unary, Value};
use crate::ops::{random, reduce, scan, sort};

/// Stands for minus infinity, which a GPU may assume away.
const LOWEST: f64 = -1e30;
/// Sorting the largest this many costs about the same as sorting fewer.
const FEWEST_CANDIDATES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sampling {
    /// 0 takes the likeliest token.
    pub temperature: f64,
    /// 0 keeps every token.
    pub top_k: usize,
    pub top_p: f64,
    pub min_p: f64,
    pub repetition_penalty: f64,
    pub seed: u32,
}

/// What of a `Sampling` decides its graph. The rest is data, so that few graphs serve all settings.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Sampler {
    pub penalises: bool,
    draws: bool,
    /// How many of the largest logits are sorted, for top-k and top-p.
    candidates: usize,
}

/// What a sampler reads besides the logits.
pub(crate) struct Given<'g> {
    /// `Sampling::numbers`.
    pub numbers: Value<'g>,
    /// i32 [vocabulary]: 1 for each token so far.
    pub seen: Value<'g>,
    /// An i32 scalar that differs from token to token.
    pub key: Value<'g>,
}

impl Sampling {
    pub const NUMBERS: usize = 5;
    pub const GREEDY: Self =
        Self { temperature: 0.0, top_k: 50, top_p: 1.0, min_p: 0.0, repetition_penalty: 1.0, seed: 0 };

    pub fn sampler(&self, vocabulary: usize) -> Result<Sampler> {
        let Self { temperature, top_k, top_p, min_p, repetition_penalty, .. } = *self;
        ensure!(temperature >= 0.0 && temperature.is_finite(), Argument, "the temperature must be 0 or more");
        ensure!(
            (0.0..=1.0).contains(&top_p) && (0.0..=1.0).contains(&min_p),
            Argument,
            "top-p and min-p must be from 0 to 1"
        );
        ensure!(
            (1e-12..=1e12).contains(&repetition_penalty),
            Argument,
            "the repetition penalty must be from 1e-12 to 1e12"
        );
        let draws = temperature > 0.0;
        let candidates = match top_k {
            _ if !draws => 0,
            1.. if top_k < vocabulary => top_k.next_power_of_two().max(FEWEST_CANDIDATES).min(vocabulary),
            _ if top_p < 1.0 => vocabulary,
            _ => 0,
        };
        Ok(Sampler { penalises: repetition_penalty != 1.0, draws, candidates })
    }

    /// The bits of f32, in the order that `Sampler::choose` reads them.
    pub fn numbers(&self) -> [u32; Self::NUMBERS] {
        let sharpness = (1.0 / self.temperature).clamp(1e-20, 1e20) as f32;
        let top_k = if self.top_k == 0 { f32::MAX } else { self.top_k as f32 };
        // A sum of shares may come to a little over 1.
        let top_p = if self.top_p < 1.0 { self.top_p as f32 } else { 2.0 };
        let log_min_p = (self.min_p as f32).ln().max(f32::MIN);
        [sharpness, top_k, top_p, log_min_p, self.repetition_penalty as f32].map(f32::to_bits)
    }
}

impl Sampler {
    /// From logits [vocabulary] to a token, as i32 [1]. It is -1 if a logit is NaN or infinitely large.
    pub fn choose<'g>(self, mut logits: Value<'g>, given: &Given<'g>, is_serial: bool) -> Result<Value<'g>> {
        let [sharpness, top_k, top_p, log_min_p, penalty] = [0, 1, 2, 3, 4].map(|at| given.numbers.narrow(0, at, 1));
        if self.penalises {
            logits = given.seen.select(logits.lt(0.0).select(logits * penalty, logits / penalty), logits);
        }
        let top = logits.reduce(Reducer::Max, &[0]);
        let is_sound = top.unary(Unary::Abs).le(f64::from(f32::MAX));
        if !self.draws {
            let first = logits.eq(top).select(logits.positions(0), logits.count() as f64).reduce(Reducer::Min, &[0]);
            return Ok(is_sound.select(first, -1.0));
        }

        let log_weights = |logits: Value<'g>| (logits - top).binary(Binary::Max, -1e9) * sharpness;
        let mut is_kept = log_min_p.le(log_weights(logits));
        if self.candidates > 0 {
            let sorted = largest(logits, self.candidates, is_serial)?;
            let (ranks, lowest_where) =
                (sorted.positions(0), |kept: Value<'g>| kept.select(sorted, top).reduce(Reducer::Min, &[0]));
            let in_top_k = lowest_where(ranks.float().lt(top_k)).le(sorted);
            let weights = in_top_k.select(log_weights(sorted).exp(), 0.0);
            let in_top_p = sums_before(weights)?.lt(top_p * weights.sum(&[0]));
            is_kept = is_kept * lowest_where(in_top_k * in_top_p).le(logits);
        }
        // Each token waits for an exponential time, shorter in proportion to its weight, and the first to arrive wins.
        let waits = -(-random::uniform(given.key, &logits.shape()).binary(Binary::Max, 3e-8)).unary(Unary::Log1p);
        let promptness = is_kept.select(log_weights(logits) - waits.log(), LOWEST);
        Ok(is_sound.select(reduce::arg(Reducer::Max, promptness, Some(0), true)?, -1.0))
    }
}

/// The `count` largest values, in order.
fn largest(values: Value, count: usize, is_serial: bool) -> Result<Value> {
    const GROUP: usize = 32;
    let groups = values.count().div_ceil(GROUP);
    // A GPU would lose more by the extra passes than it saves in them.
    if !is_serial || groups < 2 * count {
        return Ok(sort::topk(values, count, 0)?[0]);
    }
    // They are all in the groups that have the largest maxima.
    let grouped = values.pad(0, 0, groups * GROUP - values.count(), LOWEST).reshape(&[groups, GROUP]);
    let [_, best] = sort::topk(grouped.reduce(Reducer::Max, &[1]).reshape(&[groups]), count, 0)?;
    Ok(sort::topk(grouped.gather(0, best).reshape(&[count * GROUP]), count, 0)?[0])
}

/// For each value, the sum of those before it.
fn sums_before(values: Value) -> Result<Value> {
    // Up to this many, one kernel that does quadratic work is quicker than a scan's several.
    const FEW: usize = 128;
    let count = values.count();
    if count > FEW {
        return Ok(scan::cumsum(values, 0)? - values);
    }
    let is_before = values.positions(0).lt(values.graph.iota(&[count, 1]));
    Ok(is_before.select(values, 0.0).sum(&[1]).reshape(&[count]))
}
