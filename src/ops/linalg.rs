//! Matrix products and attention.

use super::{broadcast, fits, movement};
use crate::error::{Result, ensure};
use crate::ir::{Binary, DType, Reducer, Value, check_shape, count};

pub(crate) fn matmul<'g>(a: Value<'g>, b: Value<'g>) -> Result<Value<'g>> {
    let (left, right) = (a.shape(), b.shape());
    ensure!(!left.is_empty() && !right.is_empty(), Shape, "{left:?} and {right:?} must each have at least one axis");
    // A vector counts as one row on the left and one column on the right, and that axis is dropped from the result.
    let (a_batch, a_matrix) = left.split_at(left.len().saturating_sub(2));
    let (b_batch, b_matrix) = right.split_at(right.len().saturating_sub(2));
    let (rows, k, columns) = (&a_matrix[..a_matrix.len() - 1], left[left.len() - 1], &b_matrix[1..]);
    ensure!(k == b_matrix[0], Shape, "{left:?} has {k} columns, but {right:?} has {} rows", b_matrix[0]);
    let batch = broadcast(a_batch, b_batch)?;
    let shape = [&batch[..], rows, columns].concat();
    check_shape(&shape)?;
    let (m, n) = (count(rows), count(columns));

    let (a, b) = if count(b_batch) == 1 {
        (a.reshape(&[count(a_batch) * m, k]), b.reshape(&[k, n]))
    } else {
        let spread = |x: Value<'g>, own: &[usize], matrix: [usize; 2]| {
            x.reshape(&[own, &matrix].concat()).expand(&[&batch[..], &matrix].concat())
        };
        (spread(a, a_batch, [m, k]), spread(b, b_batch, [k, n]))
    };
    if a.dtype() == DType::I32 && b.dtype() == DType::I32 {
        // Integers stay exact, so they cannot go through the float kernels.
        let lead = &a.shape()[..a.rank() - 1];
        let (a, b) = (a.reshape(&[lead, &[k, 1]].concat()), b.reshape(&[&lead[..lead.len() - 1], &[1, k, n]].concat()));
        return Ok((a * b).sum(&[lead.len()]).reshape(&shape));
    }
    Ok(a.float().matmul(b.float()).reshape(&shape))
}

/// Keys or values with fewer heads than the query serve a group of its heads each.
fn for_each_head<'g>(x: Value<'g>, query: &[usize]) -> Result<Value<'g>> {
    if x.rank() < 3 || query.len() < 3 {
        return Ok(x);
    }
    let (axis, wanted) = (x.rank() - 3, query[query.len() - 3]);
    let is_grouped = (2..wanted).contains(&x.size(axis)) && wanted % x.size(axis) == 0;
    if is_grouped { movement::repeat(x, axis, 1, wanted / x.size(axis)) } else { Ok(x) }
}

/// Scaled dot-product attention. A query whose keys are all masked gives zeros.
pub(crate) fn attention<'g>(
    operands: [Value<'g>; 3],
    mask: Option<Value<'g>>,
    causal: bool,
    scale: Option<f64>,
) -> Result<Value<'g>> {
    attention_with(operands, mask, causal, scale, &Ok)
}

/// `attention`, whose probabilities pass through `dropout`.
pub(crate) fn attention_with<'g>(
    [query, key, value]: [Value<'g>; 3],
    mask: Option<Value<'g>>,
    causal: bool,
    scale: Option<f64>,
    dropout: &dyn Fn(Value<'g>) -> Result<Value<'g>>,
) -> Result<Value<'g>> {
    let (q, k, v) = (query.shape(), key.shape(), value.shape());
    let agree = q.len().min(k.len()).min(v.len()) >= 2 && q.last() == k.last() && k[k.len() - 2] == v[v.len() - 2];
    ensure!(agree, Shape, "query {q:?} and key {k:?} must share a width, and key and value {v:?} a length");
    let (key, value) = (for_each_head(key, &q)?, for_each_head(value, &q)?);
    let scale = scale.unwrap_or(1.0 / (q[q.len() - 1] as f64).sqrt());
    let mut scores = matmul(query.float() * scale, key.float().t())?;
    let keys = [scores.rank() - 1];

    let mut keep = causal.then(|| scores.positions(keys[0]).le(scores.positions(keys[0] - 1)));
    if let Some(mask) = mask {
        fits("mask", mask, &scores.shape())?;
        match mask.dtype() {
            DType::F32 => scores = scores + mask,
            DType::I32 => keep = Some(keep.map_or(mask, |keep| keep.select(mask, 0.0))),
        }
    }
    // Masks and maxima stay finite, because a GPU may assume that there are no infinities.
    let lowest = f64::from(f32::MIN);
    let scores = keep.map_or(scores, |keep| keep.select(scores, lowest));
    let top = scores.reduce(Reducer::Max, &keys).detach().binary(Binary::Max, lowest);
    let weights = (scores - top).exp();
    let weights = keep.map_or(weights, |keep| keep.select(weights, 0.0));
    let total = weights.sum(&keys);
    matmul(dropout(weights * (1.0 / total.eq(0.0).select(total.filled(1.0), total)))?, value)
}
