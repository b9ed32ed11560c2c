//! Reverse-mode differentiation from graph to graph. Gradients are ordinary nodes, so they have gradients too.

mod again;
mod attention;
mod rules;
mod sum;

use crate::error::{Result, ensure};
use crate::ir::{DType, Origin, Phase, Prim, Value};
use crate::memory;
use again::Again;
use sum::Sum;

/// The gradients of a scalar. One that the scalar does not depend on is zero.
pub(crate) fn grad<'g>(loss: Value<'g>, targets: &[Value<'g>]) -> Result<Vec<Value<'g>>> {
    ensure!(loss.count() == 1, Shape, "grad: the loss must be a scalar, but has shape {:?}", loss.shape());
    let all_float = loss.dtype() == DType::F32 && targets.iter().all(|target| target.dtype() == DType::F32);
    ensure!(all_float, Argument, "grad: the loss and the values to differentiate by must be f32, not i32");
    let graph = loss.graph;
    // Nothing before the first target matters, so the lists here start at it.
    let first = targets.iter().fold(loss.id, |first, target| first.min(target.id));
    memory::ensure_room(graph.len() - first, 8 * size_of::<Sum>(), "the gradients")?;

    // Only nodes downstream of a target get a gradient, so frozen weights and inputs cost nothing.
    let mut varying = vec![false; graph.len() - first];
    let varies = |varying: &[bool], id: usize| id >= first && varying[id - first];
    targets.iter().for_each(|target| varying[target.id - first] = true);
    for id in first..=loss.id {
        let node = graph.value(id).node();
        let passes = node.dtype == DType::F32 && node.prim != Prim::Detach;
        varying[id - first] |= passes && node.inputs.iter().any(|&input| varies(&varying, input));
    }

    let mut gradients = vec![Sum::default(); varying.len()];
    gradients[loss.id - first].add(loss.filled(1.0));
    let mut again = (!graph.recomputed.borrow().is_empty()).then(Again::default);
    for value in (first..=loss.id).rev().map(|id| graph.value(id)) {
        let pass_back = || {
            let Some(gradient) = gradients[value.id - first].total(value) else { return Ok(()) };
            let (node, read) = (value.node(), again.as_mut().map_or(value, |again| again.copy_of(value)));
            for (index, &input) in node.inputs.iter().enumerate().filter(|&(_, &input)| varies(&varying, input)) {
                if let Some(part) = input_gradient(read, index, gradient)? {
                    gradients[input - first].add(part);
                }
            }
            graph.check_size()
        };
        let origin = Origin { phase: Phase::Backward, ..value.origin() };
        graph.on_behalf_of(origin, pass_back).map_err(|cause| cause.within("grad"))?;
    }
    Ok(targets
        .iter()
        .map(|&target| gradients[target.id - first].total(target).unwrap_or_else(|| target.filled(0.0)))
        .collect())
}

/// Attention's rules stand apart because they can fail: some of them build the whole matrix of scores.
fn input_gradient<'g>(y: Value<'g>, index: usize, g: Value<'g>) -> Result<Option<Value<'g>>> {
    match y.node().prim {
        Prim::Attention(settings) => attention::first(settings, y, index, g).map(Some),
        Prim::AttentionGradient(settings, of) => attention::second(settings, of, y, index, g).map(Some),
        _ => Ok(rules::input_gradient(y, index, g)),
    }
}
