//! Folds constants, and moves permutations towards the results until they cancel.
//!
//! A convolution is `permute(conv(permute(x)))`. Once the outer permutation has moved past the bias, the activation
//! and the residual sum, it meets the next layer's inner one, and the whole network is channels last.

use super::fuse::descend;
use super::pooled;
use crate::ir::{Binary, DType, Graph, Phase, Prim, Unary, Value, View, invert, permuted};

/// Each use of a view follows its chain to the end, so a longer chain than this becomes one view.
const LONGEST_CHAIN: usize = 16;

pub(super) fn simplify<'g>(graph: &'g Graph, old: Value, inputs: &[Value<'g>]) -> Value<'g> {
    let (node, shape) = (old.node(), old.shape());
    match (&node.prim, inputs) {
        (prim, &[x]) if prim.is_view() && x.filled_with().is_some() => {
            graph.add(x.base().node().prim.clone(), &[], &shape, node.dtype)
        }
        (prim, &[x]) if prim.is_view() && is_long_chain(x) => {
            let viewed = graph.copy(old, inputs);
            let source = descend(viewed, View::dense(viewed.count()), &|_| true);
            graph.value(source.buffer).apply(Prim::Strided(source.view), &[], &shape)
        }
        (Prim::Reshape, &[x]) => x.reshape(&shape),
        (Prim::Permute(axes), &[x]) => x.permute(axes),
        _ => {
            let value =
                fold(&node.prim, inputs).or_else(|| sink(old, inputs)).unwrap_or_else(|| graph.copy(old, inputs));
            pooled::simplify(value).unwrap_or(value)
        }
    }
}

fn is_long_chain(x: Value) -> bool {
    let mut chain = std::iter::successors(Some(x), |value| value.node().prim.is_view().then(|| value.input(0)));
    chain.nth(LONGEST_CHAIN).is_some()
}

fn fold<'g>(prim: &Prim, inputs: &[Value<'g>]) -> Option<Value<'g>> {
    Some(match (prim, inputs) {
        (Prim::Unary(Unary::Neg), &[x]) if x.node().prim == Prim::Unary(Unary::Neg) => x.input(0),
        (Prim::Unary(Unary::Neg), &[x]) if x.dtype() == DType::F32 => x.filled(-x.filled_with()?),
        (Prim::Select, &[condition, a, b]) => [b, a][usize::from(condition.filled_with()? != 0.0)],
        (&Prim::Binary(f), &[a, b]) => match (f, a.filled_with(), b.filled_with()) {
            (Binary::Eq, Some(x), Some(y)) => a.graph.full(&a.shape(), f64::from(x == y), DType::I32),
            (Binary::Mul | Binary::Div | Binary::Pow, _, Some(1.0)) | (Binary::Add | Binary::Sub, _, Some(0.0)) => a,
            (Binary::Mul, Some(1.0), _) | (Binary::Add, Some(0.0), _) => b,
            (Binary::Pow, _, Some(2.0)) => a * a,
            (Binary::Pow, _, Some(3.0)) => a * a * a,
            _ if a.dtype() == DType::I32 => return None,
            (Binary::Pow, _, Some(0.5)) => a.sqrt(),
            (Binary::Pow, _, Some(-0.5)) => 1.0 / a.sqrt(),
            (Binary::Pow, _, Some(-1.0)) => 1.0 / a,
            (Binary::Add, Some(x), Some(y)) => a.filled(x + y),
            (Binary::Sub, Some(x), Some(y)) => a.filled(x - y),
            (Binary::Mul, Some(x), Some(y)) => a.filled(x * y),
            (Binary::Div, Some(x), Some(y)) => a.filled(x / y),
            _ => return None,
        },
        _ => return None,
    })
}

/// `op(permute(x))` as `permute(op(x))`, where x is computed. A stored tensor is simply read through its view.
fn sink<'g>(old: Value, inputs: &[Value<'g>]) -> Option<Value<'g>> {
    let node = old.node();
    // An optimizer's step stays in the order of its weight, so that it is one kernel and writes in place.
    if old.origin().phase == Phase::Update {
        return None;
    }
    let moving = if matches!(node.prim, Prim::Gather { .. }) { &inputs[..1] } else { inputs };
    let axes = moving.iter().find_map(|input| match &input.node().prim {
        Prim::Permute(axes) if !input.base().node().prim.is_leaf() => Some(axes.clone()),
        _ => None,
    })?;
    let prim = match node.prim.clone() {
        Prim::Slice { axis, start, step } => Prim::Slice { axis: axes[axis], start, step },
        Prim::Place { axis, spans, fill } => Prim::Place { axis: axes[axis], spans, fill },
        Prim::Gather { axis } => Prim::Gather { axis: axes[axis] },
        prim if prim.is_elementwise() || matches!(prim, Prim::Reduce(_)) => prim,
        _ => return None,
    };
    let back = invert(&axes);
    let mut sources: Vec<Value> = moving.iter().map(|input| input.permute(&back)).collect();
    sources.extend(&inputs[moving.len()..]);
    let result = inputs[0].graph.add(prim, &sources, &permuted(&node.shape, &back), node.dtype);
    // A permutation that only moves axes of size 1 is a reshape, which needs no further moving.
    let order_kept = axes.iter().filter(|&&axis| result.size(axis) > 1).is_sorted();
    let was_real = !axes.iter().filter(|&&axis| sources[0].size(axis) > 1).is_sorted();
    Some(if order_kept && was_real { result.reshape(&node.shape) } else { result.permute(&axes) })
}
