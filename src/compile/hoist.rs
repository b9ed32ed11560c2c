//! Moves work that depends only on weights out of a program, such as folding a batch norm into a scale and a shift.

use crate::ir::{Encoding, Function, Prim};

/// A hoisted value is held beside the weights, so only small ones are, and products, which are dear to repeat.
const MAX_ELEMENTS: usize = 1 << 14;

/// Replaces each such value by the variable that `prepare` names for the function that computes it.
pub(crate) fn hoist(function: &Function, prepare: &mut dyn FnMut(Function) -> u32) -> Function {
    let (graph, live) = (&function.graph, function.live());
    // Whether a node is the same on every run, and whether it reads a variable at all.
    let (mut fixed, mut weighted) = (vec![false; graph.len()], vec![false; graph.len()]);
    for id in 0..graph.len() {
        let node = graph.value(id).node();
        (fixed[id], weighted[id]) = match node.prim {
            Prim::Input(_) => (false, false),
            Prim::Variable { id, .. } => (function.updates.iter().all(|&(updated, _)| updated != id), true),
            _ => (node.inputs.iter().all(|&input| fixed[input]), node.inputs.iter().any(|&input| weighted[input])),
        };
    }

    let (mut needed, mut hoisted) = (vec![false; graph.len()], vec![None; graph.len()]);
    function.roots().for_each(|id| needed[id] = true);
    for id in (0..graph.len()).rev().filter(|&id| live[id]) {
        let (value, node) = (graph.value(id), graph.value(id).node());
        let worthwhile = value.count() <= MAX_ELEMENTS || matches!(node.prim, Prim::Matmul { .. });
        if needed[id] && fixed[id] && weighted[id] && worthwhile && !node.prim.is_leaf() && !node.prim.is_view() {
            let part = Function { graph: graph.clone(), outputs: vec![id], updates: Vec::new() };
            hoisted[id] = Some(prepare(part.rewrite(&mut |graph, old, inputs| graph.copy(old, inputs))));
        } else if needed[id] {
            node.inputs.iter().for_each(|&input| needed[input] = true);
        }
    }
    function.rewrite(&mut |graph, old, inputs| match hoisted[old.id] {
        Some(id) => graph.add(Prim::Variable { id, encoding: Encoding::Plain }, &[], &old.shape(), old.dtype()),
        None => graph.copy(old, inputs),
    })
}
