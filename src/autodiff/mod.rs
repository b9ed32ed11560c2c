//! Reverse-mode differentiation from graph to graph. Gradients are ordinary nodes, so they have gradients too.

mod rules;
mod sum;

use crate::error::{MAX_NODES, Result, ensure};
use crate::ir::{DType, Prim, Value};
use sum::Sum;

/// The gradients of a scalar. One that the scalar does not depend on is zero.
pub(crate) fn grad<'g>(loss: Value<'g>, targets: &[Value<'g>]) -> Result<Vec<Value<'g>>> {
    ensure!(loss.count() == 1, Shape, "grad: the loss must be a scalar, but has shape {:?}", loss.shape());
    let all_float = loss.dtype() == DType::F32 && targets.iter().all(|target| target.dtype() == DType::F32);
    ensure!(all_float, Argument, "grad: the loss and the values to differentiate by must be f32, not i32");
    let graph = loss.graph;

    // Only nodes downstream of a target get a gradient, so frozen weights and inputs cost nothing.
    let mut varies = vec![false; graph.len()];
    targets.iter().for_each(|target| varies[target.id] = true);
    for id in 0..=loss.id {
        let node = graph.value(id).node();
        let passes = node.dtype == DType::F32 && node.prim != Prim::Detach;
        varies[id] |= passes && node.inputs.iter().any(|&input| varies[input]);
    }

    let mut gradients = vec![Sum::default(); varies.len()];
    gradients[loss.id].add(loss.filled(1.0));
    for id in (0..=loss.id).rev() {
        let value = graph.value(id);
        let Some(gradient) = gradients[id].total(value) else { continue };
        for (index, &input) in value.node().inputs.iter().enumerate().filter(|&(_, &input)| varies[input]) {
            if let Some(part) = rules::input_gradient(value, index, gradient) {
                gradients[input].add(part);
            }
        }
        ensure!(graph.len() <= MAX_NODES, Limit, "grad: the graph is past the limit of {MAX_NODES} nodes");
    }
    Ok(targets.iter().map(|&target| gradients[target.id].total(target).unwrap_or_else(|| target.filled(0.0))).collect())
}
