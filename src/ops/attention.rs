//! Scaled dot-product attention: brings its operands to the four axes that the primitive takes.

use super::{broadcast, fits, movement};
use crate::error::{Result, ensure};
use crate::ir::{Attention, DType, Prim, Value, check_shape, count};

#[derive(Clone, Copy, Default)]
pub(crate) struct Attend<'g> {
    pub mask: Option<Value<'g>>,
    pub causal: bool,
    pub scale: Option<f64>,
    pub dropout: Option<Dropout<'g>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Dropout<'g> {
    pub rate: f64,
    /// An i32 scalar.
    pub seed: Value<'g>,
}

/// The axis before the last two. A matrix has one head.
fn heads_of(shape: &[usize]) -> usize {
    shape.len().checked_sub(3).map_or(1, |axis| shape[axis])
}

/// The axes before the last two. Fewer heads than the query's count as that many, if each can serve a group.
fn leading_axes(shape: &[usize], query_heads: usize) -> Vec<usize> {
    let (mut leading, heads) = (shape[..shape.len() - 2].to_vec(), heads_of(shape));
    if (2..query_heads).contains(&heads) && query_heads.is_multiple_of(heads) {
        leading[shape.len() - 3] = query_heads;
    }
    leading
}

/// `x` with `batch` as one first axis, and then three more.
fn four_axes<'g>(x: Value<'g>, batch: &[usize]) -> Result<Value<'g>> {
    let padded = [&[1, 1, 1], &x.shape()[..]].concat();
    let own = &padded[padded.len() - 3..];
    let shape = [&[count(batch)], own].concat();
    check_shape(&shape)?;
    Ok(x.expand(&[batch, own].concat()).reshape(&shape))
}

/// How many of the batch's last axes have one mask for all their heads, while an earlier axis has several. They count
/// as heads, or the mask would be copied for each.
fn shared_batch_axes(mask: Value) -> usize {
    let ones = mask.shape().iter().rev().skip(2).position(|&size| size != 1);
    ones.unwrap_or(0).saturating_sub(1)
}

/// Repeats each head, so that there are `heads`.
fn with_heads(x: Value, heads: usize) -> Result<Value> {
    if x.size(1) == heads { Ok(x) } else { movement::repeat(x, 1, 1, heads / x.size(1)) }
}

/// Causal attention of the queries [1, heads, length, width], the first of which is at `position`, to a cache of keys
/// and values [1, shared heads, capacity, width] that already holds their own. It has no gradient.
pub(crate) fn to_cache<'g>([query, key, value]: [Value<'g>; 3], position: Value<'g>, scale: f64) -> Value<'g> {
    let settings = Attention { causal: true, cached: true, masked: false, scale: DType::F32.bits(scale), dropout: 0 };
    let no_mask = query.graph.full(&[1; 4], 0.0, DType::F32);
    query.apply(Prim::Attention(settings), &[key, value, no_mask, position], &query.shape())
}

/// A query whose keys are all masked gives zeros.
pub(crate) fn attention<'g>([query, key, value]: [Value<'g>; 3], options: Attend<'g>) -> Result<Value<'g>> {
    let (q, k, v) = (query.shape(), key.shape(), value.shape());
    let agree = q.len().min(k.len()).min(v.len()) >= 2 && q.last() == k.last() && k[k.len() - 2] == v[v.len() - 2];
    ensure!(agree, Shape, "query {q:?} and key {k:?} must share a width, and key and value {v:?} a length");
    let (queries, keys) = (q[q.len() - 2], k[k.len() - 2]);
    let of_scores = broadcast(&q[..q.len() - 2], &leading_axes(&k, heads_of(&q)))?;
    let leading = broadcast(&of_scores, &leading_axes(&v, heads_of(&q)))?;
    let shape = [&leading[..], &[queries, v[v.len() - 1]]].concat();
    check_shape(&shape)?;
    let (heads, batch) = (heads_of(&shape), &leading[..leading.len().saturating_sub(1)]);

    let graph = query.graph;
    if let Some(mask) = options.mask {
        fits("mask", mask, &[&of_scores[..], &[queries, keys]].concat())?;
    }
    let (outer, inner) = batch.split_at(batch.len() - options.mask.map_or(0, shared_batch_axes));
    let mask = match options.mask {
        Some(mask) => {
            let own_batch = mask.shape()[..mask.rank().saturating_sub(3)].to_vec();
            let spread = [outer, &vec![1; inner.len()]].concat();
            four_axes(mask, if count(&own_batch) == 1 { &own_batch } else { &spread })?
        }
        None => graph.full(&[1; 4], 0.0, DType::F32),
    };
    let shared = if heads_of(&k) == heads_of(&v) && heads > 0 { heads_of(&k) } else { heads };
    let operand = |x: Value<'g>, heads| -> Result<Value<'g>> {
        let x = with_heads(four_axes(x.float(), batch)?, heads)?;
        Ok(x.reshape(&[count(outer), count(inner) * heads, x.size(2), x.size(3)]))
    };
    let seed = options.dropout.map_or_else(|| graph.full(&[], 0.0, DType::I32), |dropout| dropout.seed);
    let settings = Attention {
        causal: options.causal,
        cached: false,
        masked: options.mask.is_some(),
        scale: DType::F32.bits(options.scale.unwrap_or(1.0 / (q[q.len() - 1].max(1) as f64).sqrt())),
        dropout: DType::F32.bits(options.dropout.map_or(0.0, |dropout| dropout.rate)),
    };
    let (query, others) = (operand(query, heads)?, [operand(key, shared)?, operand(value, shared)?, mask, seed]);
    Ok(query.apply(Prim::Attention(settings), &others, &query.shape_with(3, v[v.len() - 1])).reshape(&shape))
}
