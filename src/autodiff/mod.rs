//! Reverse-mode differentiation from graph to graph. Gradients are ordinary nodes, so they have gradients too.

mod rules;
mod sum;

use crate::error::{Result, ensure};
use crate::ir::{DType, Origin, Phase, Prim, Value};
use crate::memory;
use sum::Sum;

/// The gradients of a scalar. One that the scalar does not depend on is zero.
pub(crate) fn grad<'g>(loss: Value<'g>, targets: &[Value<'g>]) -> Result<Vec<Value<'g>>> {
    ensure!(loss.count() == 1, Shape, "grad: the loss must be a scalar, but has shape {:?}", loss.shape());
    let all_float = loss.dtype() == DType::F32 && targets.iter().all(|target| target.dtype() == DType::F32);
    ensure!(all_float, Argument, "grad: the loss and the values to differentiate by must be f32, not i32");
    let graph = loss.graph;
    memory::ensure_room(graph.len(), 8 * size_of::<Sum>(), "the gradients")?;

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
    for value in (0..=loss.id).rev().map(|id| graph.value(id)) {
        graph.on_behalf_of(Origin { phase: Phase::Backward, ..value.origin() }, || {
            let Some(gradient) = gradients[value.id].total(value) else { return };
            for (index, &input) in value.node().inputs.iter().enumerate().filter(|&(_, &input)| varies[input]) {
                if let Some(part) = rules::input_gradient(value, index, gradient) {
                    gradients[input].add(part);
                }
            }
        });
        graph.check_size().map_err(|cause| cause.within("grad"))?;
    }
    Ok(targets.iter().map(|&target| gradients[target.id].total(target).unwrap_or_else(|| target.filled(0.0))).collect())
}
