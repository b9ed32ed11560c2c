//! Chooses the elementwise values that each kernel computes for itself, so that they are never stored.
//!
//! The gradient of an activation or a norm reads several of its steps, which all follow from one tensor. Those steps
//! are a *family*, and only the last member that all the wanted ones follow from is kept for the backward pass.

use crate::ir::{Binary, DType, Function, Id, Phase, Prim, Unary, Value};

/// Smaller values stay in a cache, and their memory does not matter. Tests reach this pass with small graphs.
const FEWEST_ELEMENTS: usize = if cfg!(test) { 16 } else { 1 << 15 };
/// The most steps from a family's root.
const DEEPEST: usize = 12;

#[derive(Clone, Default)]
struct Member {
    root: Id,
    depth: usize,
    /// A head reads it, or it is a result.
    is_stored: bool,
    is_reduced: bool,
    /// It belongs to the forward pass, and a later phase reads it.
    is_wanted: bool,
    /// In a root: the wanted members of its family that the walk back has yet to reach.
    wanted_members: usize,
}

/// The inputs that are neither broadcast nor made up, without their views.
fn large_inputs(value: Value) -> Vec<Id> {
    let is_large =
        |base: &Value| base.count() >= value.count() && !matches!(base.node().prim, Prim::Fill(_) | Prim::Iota);
    value.inputs().into_iter().map(Value::base).filter(is_large).map(|base| base.id).collect()
}

/// Whether it is elementwise, and every backend does it in a few vector instructions.
fn is_cheap(value: Value) -> bool {
    match value.node().prim {
        Prim::Unary(Unary::Sin | Unary::Cos) | Prim::Binary(Binary::Pow | Binary::Rem) => false,
        Prim::Binary(Binary::Div) => value.dtype() == DType::F32,
        ref prim => prim.is_elementwise(),
    }
}

fn families(function: &Function) -> Vec<Member> {
    let graph = &function.graph;
    let mut members = vec![Member::default(); graph.len()];
    function.roots().for_each(|id| members[graph.value(id).base().id].is_stored = true);
    for value in (0..graph.len()).map(|id| graph.value(id)).filter(|value| !value.node().prim.is_view()) {
        let (node, is_late) = (value.node(), value.origin().phase != Phase::Forward);
        let reduces = matches!(node.prim, Prim::Reduce(_));
        for base in node.inputs.iter().map(|&input| graph.value(input).base()) {
            let member = &mut members[base.id];
            member.is_stored |= !reduces && !node.prim.is_elementwise();
            member.is_reduced |= reduces;
            member.is_wanted |= is_late && base.origin().phase == Phase::Forward;
        }
    }
    for value in (0..graph.len()).map(|id| graph.value(id)) {
        let may_follow = value.count() >= FEWEST_ELEMENTS && is_cheap(value) && !members[value.id].is_stored;
        let inputs = if may_follow { large_inputs(value) } else { Vec::new() };
        let depth = inputs.iter().fold(0, |depth, &input| depth.max(members[input].depth + 1));
        let root = inputs.first().map(|&input| members[input].root);
        let root = root.filter(|&root| depth <= DEEPEST && inputs.iter().all(|&input| members[input].root == root));
        (members[value.id].root, members[value.id].depth) = root.map_or((value.id, 0), |root| (root, depth));
        members[root.unwrap_or(value.id)].wanted_members += usize::from(members[value.id].is_wanted);
    }
    members
}

/// For each node.
pub(super) fn recomputed(function: &Function) -> Vec<bool> {
    let mut members = families(function);
    let mut chosen = vec![false; members.len()];
    for id in (0..members.len()).rev() {
        let Member { root, depth, is_wanted, .. } = members[id];
        if root == id {
            continue;
        }
        members[root].wanted_members -= usize::from(is_wanted);
        // A tensor less its mean is not worth storing, since the tensor was stored for the mean's sake.
        let is_centred = depth == 1 && members[root].is_reduced;
        chosen[id] = is_centred || (is_wanted && members[root].wanted_members > 0);
        for input in large_inputs(function.graph.value(id)).into_iter().filter(|_| chosen[id] && is_wanted) {
            members[root].wanted_members += usize::from(!std::mem::replace(&mut members[input].is_wanted, true));
        }
    }
    chosen
}
