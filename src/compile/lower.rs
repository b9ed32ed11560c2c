//! Rewrites what no backend has a kernel for: empty tensors, transposed convolutions and degenerate products.

use super::convolution;
use crate::ir::{DType, Graph, Prim, Span, Value, Window, count};
use crate::program::Target;

/// Where a kernel cannot scatter, each result looks through this many indices sooner than they could be sorted.
const FEW_INDICES: usize = 128;
/// Likewise, each element searches this many taps for its windows' maxima sooner than a kernel could find those.
const FEW_TAPS: usize = 9;

pub(super) fn lower<'g>(graph: &'g Graph, old: Value, inputs: &[Value<'g>], target: &Target) -> Value<'g> {
    let (node, shape) = (old.node(), old.shape());
    let fill = |bits| graph.add(Prim::Fill(bits), &[], &shape, node.dtype);
    let any_empty = inputs.iter().any(|input| input.count() == 0);
    match (&node.prim, inputs) {
        _ if old.count() == 0 => fill(0),
        (&Prim::Place { axis, ref spans, fill: bits }, _) => {
            let (parts, spans): (Vec<Value>, Vec<Span>) =
                inputs.iter().zip(spans).filter(|(part, _)| part.count() > 0).unzip();
            if parts.is_empty() {
                fill(bits)
            } else {
                graph.add(Prim::Place { axis, spans, fill: bits }, &parts, &shape, node.dtype)
            }
        }
        (Prim::Reduce(reducer), _) if any_empty => fill(reducer.identity(node.dtype)),
        _ if any_empty => fill(0),
        (Prim::Detach, &[x]) => x,
        (Prim::Matmul { .. }, &[a, b]) => matmul(a, b),
        (Prim::Conv { .. } | Prim::ConvInput { .. } | Prim::ConvWeight { .. }, _) => {
            convolution::lower(graph, old, inputs, target)
        }
        (&Prim::Scatter { axis, .. }, &[values, indices]) if !target.scatters && indices.count() > FEW_INDICES => {
            values.apply(node.prim.clone(), &sorted_indices(indices, shape[axis]), &shape)
        }
        (&Prim::PoolSpread(window), &[x, values]) if !target.scatters && has_many_taps(window) => {
            let places = graph.iota(&shape) + 1.0;
            let winners = graph.add(Prim::PoolPick(window), &[x, places], &values.shape(), DType::I32);
            x.apply(node.prim.clone(), &[values, winners], &shape)
        }
        _ => graph.copy(old, inputs),
    }
}

/// Whether the windows that cover one element have more than a few taps in all.
fn has_many_taps(window: Window) -> bool {
    let covering = [0, 1].map(|axis| window.kernel[axis].div_ceil(window.stride[axis]));
    count(&[covering, window.kernel].concat()) > FEW_TAPS
}

/// The indices as places from 0 to `size - 1`, sorted, and each one's position before that. A result then finds its
/// terms by a binary search.
fn sorted_indices(indices: Value, size: usize) -> [Value; 2] {
    let picks = indices.count();
    let places = indices.lt(0.0).select(indices + size as f64, indices).clamp_index(size);
    let order = places.reshape(&[1, picks]).smallest(picks).reshape(&[picks]);
    [places.gather(0, order), order]
}

pub(super) fn matmul<'g>(a: Value<'g>, b: Value<'g>) -> Value<'g> {
    let last = a.rank() - 1;
    if a.size(last) == 1 {
        a * b
    } else if b.size(last) == 1 && a.size(last - 1) == 1 {
        (a * b.t()).sum(&[last])
    } else if b.size(last) == 1 {
        // Kernels vectorise along the result's columns, so one column is computed as one row.
        b.t().matmul(a.t()).reshape(&a.shape_with(last, 1))
    } else {
        a.matmul(b)
    }
}
