//! Moves work that depends only on weights out of a program, such as folding a batch norm into a scale and a shift.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::ir::{Encoding, Function, Id, Prim};

/// 128 bits of a hash of all the work that makes a value. They name it in every graph that has it.
pub(crate) type Fingerprint = [u64; 2];

/// The values to hoist: the last ones that are worth keeping, on each path from the weights to the results.
pub(crate) fn hoistable(function: &Function, changes: &dyn Fn(u32) -> bool) -> Vec<(Id, Fingerprint)> {
    let graph = &function.graph;
    let fixed = graph.fixed(changes);
    let (mut needed, mut chosen) = (vec![false; graph.len()], Vec::new());
    function.roots().for_each(|id| needed[id] = true);
    for value in (0..graph.len()).rev().map(|id| graph.value(id)) {
        if needed[value.id] && fixed[value.id].is_worth_keeping(value) {
            chosen.push(value.id);
        } else if needed[value.id] {
            value.node().inputs.iter().for_each(|&input| needed[input] = true);
        }
    }
    let part = Function { graph: graph.clone(), outputs: chosen, updates: Vec::new() };
    let fingerprints = fingerprints(&part);
    part.outputs.iter().map(|&id| (id, fingerprints[id])).collect()
}

/// For each node that the function needs.
fn fingerprints(function: &Function) -> Vec<Fingerprint> {
    let mut found = vec![[0; 2]; function.graph.len()];
    for (id, _) in function.live().into_iter().enumerate().filter(|&(_, live)| live) {
        let (node, mut hasher) = (function.graph.value(id).node(), DefaultHasher::new());
        (&node.prim, &node.shape, node.dtype).hash(&mut hasher);
        node.inputs.iter().for_each(|&input| found[input].hash(&mut hasher));
        let first_half = hasher.finish();
        hasher.write_u8(1);
        found[id] = [first_half, hasher.finish()];
    }
    found
}

/// The function with a variable in place of each of these nodes.
pub(crate) fn replace_by_variables(function: &Function, replacements: &[(u32, Id)]) -> Function {
    let mut variable_of = vec![None; function.graph.len()];
    replacements.iter().for_each(|&(variable, node)| variable_of[node] = Some(variable));
    function.rewrite(&mut |graph, old, inputs| match variable_of[old.id] {
        Some(id) => graph.add(Prim::Variable { id, encoding: Encoding::Plain }, &[], &old.shape(), old.dtype()),
        None => graph.copy(old, inputs),
    })
}
