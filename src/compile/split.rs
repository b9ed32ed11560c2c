//! Puts every reduction in the form [outer, len, inner], and cuts long sums into partial sums.
//!
//! A weight gradient has few results and a huge inner axis: unsplit, it would occupy a handful of threads. The cuts
//! depend on the backend and the shapes alone, so results do not depend on the number of threads.

use super::fuse::descend;
use crate::ir::{Graph, Prim, Reducer, Value, View, count};
use crate::program::{Gemm, SplitRule, Target};

/// With this many results a device is busy anyway, and a sum is cut only to keep it accurate.
const PLENTY: usize = 1 << 14;
const ACCURATE_LEN: usize = 2048;
/// A product with this many rows repays a copy of its right operand.
const MANY_ROWS: usize = 256;

pub(super) fn split<'g>(graph: &'g Graph, old: Value, inputs: &[Value<'g>], target: Option<&Target>) -> Value<'g> {
    let (node, shape) = (old.node(), old.shape());
    let partial_sums = |prim: &dyn Fn(Option<usize>) -> Prim, batch: usize, m: usize, n: usize, k: usize| {
        let mut inputs = inputs.to_vec();
        if m >= MANY_ROWS && target.is_some_and(|target| target.reads_along_columns) {
            inputs[1] = along_columns(inputs[1]);
        }
        let inputs = &inputs[..];
        let Some(chunk) = target.and_then(|target| gemm_chunk(target, batch, m, n, k)) else {
            return graph.copy(old, inputs);
        };
        let splits = k.div_ceil(chunk);
        let parts = graph.add(prim(Some(chunk)), inputs, &[&[splits], &shape[..]].concat(), node.dtype);
        reduce_run(Reducer::Sum, parts, 1, &[splits], old.count(), target).reshape(&shape)
    };
    match (&node.prim, inputs) {
        (&Prim::Reduce(reducer), &[x]) => reduce(reducer, x, &shape, target),
        (Prim::Matmul { .. }, &[a, _]) => {
            let (batch, matrix) = shape.split_at(shape.len() - 2);
            partial_sums(&|chunk| Prim::Matmul { chunk }, count(batch), matrix[0], matrix[1], a.size(a.rank() - 1))
        }
        (&Prim::ConvWeight { window, groups, .. }, &[_, dy]) => {
            let prim = |chunk| Prim::ConvWeight { window, groups, chunk };
            partial_sums(&prim, groups, count(&shape[..3]), shape[3] / groups, dy.count() / shape[3])
        }
        (&Prim::Conv { window, groups, .. }, &[_, weight]) if groups == 1 || weight.size(2) > 1 => {
            let prim = |chunk| Prim::Conv { window, groups, chunk };
            partial_sums(&prim, groups, count(&shape[..3]), shape[3] / groups, weight.count() / shape[3])
        }
        (
            Prim::Conv { .. }
            | Prim::PoolPick(_)
            | Prim::PoolSpread(_)
            | Prim::AttentionPass(..)
            | Prim::PooledGradient { .. },
            _,
        ) => graph.copy(old, &inputs.iter().map(|&x| decoded(x)).collect::<Vec<_>>()),
        _ => graph.copy(old, inputs),
    }
}

/// The window and attention kernels have no decoder, so an encoded operand goes through a kernel that has one.
fn decoded(x: Value) -> Value {
    if is_encoded(x) { x * 1.0 } else { x }
}

fn is_encoded(x: Value) -> bool {
    matches!(x.base().node().prim, Prim::Variable { encoding, .. } if !encoding.is_plain())
}

/// A copy of a right operand whose columns are not neighbours, such as a transposed one. An encoded one stays small.
fn along_columns(x: Value) -> Value {
    let view = descend(x, View::dense(x.count()), &|_| true).view;
    if is_encoded(x) || view.dims.last().is_none_or(|dim| dim.stride == 1) { x } else { x * 1.0 }
}

fn gemm_chunk(target: &Target, batch: usize, m: usize, n: usize, k: usize) -> Option<usize> {
    let tiles = batch * m.div_ceil(target.gemm_tile[0]) * n.div_ceil(target.gemm_tile[1]);
    let least = if m <= Gemm::FEW_ROWS { target.few_rows_chunk } else { target.gemm_chunk };
    // The partial sums never take more memory than the operands.
    let affordable = (m + n) as u64 * k as u64 / (m as u64 * n as u64);
    // Long chunks are worth twice as many tasks, since adding them up then costs little beside them.
    let [short, long] =
        [(1, 1), (2, 4)].map(|(more, longer)| (more * target.gemm_tasks / tiles).min(k / (longer * least)));
    let splits = short.max(long).min(affordable.min(k as u64) as usize);
    // Three or fewer repay the extra kernel only if they are very long.
    (splits > 3 || splits > 1 && k / splits >= 16 * least).then(|| k.div_ceil(splits).next_multiple_of(32))
}

/// Reduces each run of neighbouring axes in turn, innermost first.
fn reduce<'g>(reducer: Reducer, mut x: Value<'g>, result: &[usize], target: Option<&Target>) -> Value<'g> {
    let mut shape = x.shape().to_vec();
    while let Some(last) = (0..shape.len()).rfind(|&axis| shape[axis] != result[axis]) {
        let first = (0..last).rfind(|&axis| result[axis] > 1).map_or(0, |kept| kept + 1);
        x = reduce_run(reducer, x, count(&shape[..first]), &shape[first..=last], count(&shape[last + 1..]), target);
        shape[first..=last].fill(1);
    }
    x.reshape(result)
}

/// Reduces the middle axes, of `sizes`, to give [outer, 1, inner].
fn reduce_run<'g>(
    reducer: Reducer,
    x: Value<'g>,
    outer: usize,
    sizes: &[usize],
    inner: usize,
    target: Option<&Target>,
) -> Value<'g> {
    let len = count(sizes);
    let whole = |x: Value<'g>, outer: usize, len: usize| x.reshape(&[outer, len, inner]).reduce(reducer, &[1]);
    let Some(mut rule) = target.map(|target| if inner == 1 { target.rows } else { target.columns }) else {
        return whole(x, outer, len);
    };
    if outer * inner >= PLENTY {
        rule.limit = rule.limit.max(ACCURATE_LEN);
    }
    if len <= rule.limit {
        return whole(x, outer, len);
    }
    let Some(chunk) = even_chunk(sizes, rule) else {
        let (x, parts) = (x.reshape(&[outer, len, inner]), len / rule.chunk);
        let (main, rest) = (parts * rule.chunk, len % rule.chunk);
        let total = reduce_run(reducer, x.slice(1, 0, main, 1), outer, &[parts, rule.chunk], inner, target);
        return if rest == 0 {
            total
        } else {
            total.binary(reducer.binary(), whole(x.slice(1, main, rest, 1), outer, rest))
        };
    };
    if let Some(parts) = side_by_side(sizes, inner, rule) {
        let partial = x.reshape(&[outer, len / parts, parts * inner]);
        let partial = reduce_run(reducer, partial, outer, &[len / parts], parts * inner, target);
        return reduce_run(reducer, partial, outer, &[parts], inner, target);
    }
    reduce_run(reducer, whole(x, outer * (len / chunk), chunk), outer, &[len / chunk], inner, target)
}

/// Narrow columns are read best if several rows count as one. This is how many: the innermost axes, or a part of one.
fn side_by_side(sizes: &[usize], inner: usize, rule: SplitRule) -> Option<usize> {
    const NARROW: usize = 64;
    let wanted = SplitRule { chunk: (count(sizes) / rule.chunk).clamp(1, rule.chunk), ..rule };
    (2..=NARROW).contains(&inner).then(|| even_chunk(sizes, wanted)).flatten().filter(|&parts| parts > 1)
}

/// A chunk near the rule's that is some inner axes times a divisor of the next, so that strided operands still fuse.
fn even_chunk(sizes: &[usize], rule: SplitRule) -> Option<usize> {
    let mut chunk = 1;
    for &size in sizes.iter().rev() {
        if chunk * size <= rule.chunk {
            chunk *= size;
            continue;
        }
        let below = (1..=rule.chunk / chunk).rfind(|divisor| size % divisor == 0).map(|divisor| chunk * divisor);
        let above = (rule.chunk / chunk + 1..=rule.limit / chunk).find(|divisor| size % divisor == 0);
        return below.filter(|&found| found * 8 >= rule.chunk).or(above.map(|divisor| chunk * divisor));
    }
    None
}
