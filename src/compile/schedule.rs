//! Orders kernels so that variables can be updated in place: a kernel overwrites a variable only after every other
//! reader of the old value has run, and then as soon as it can, which frees its inputs early.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::ir::{Function, Id, Prim};
use crate::program::{Kernel, Kind};

pub(super) struct Schedule {
    pub kernels: Vec<Kernel>,
    /// For each of the function's updates, whether its node is computed straight into the variable.
    pub in_place: Vec<bool>,
}

/// What stands between one kernel and its turn.
#[derive(Clone, Default)]
struct Turn {
    /// How many kernels it still waits for: those that make its inputs, and those that read what it overwrites.
    waits: usize,
    /// The kernels that wait for this one.
    followers: Vec<usize>,
    /// Whether it goes as early as it can, because it frees its inputs: an update of a variable, or a join.
    is_urgent: bool,
}

/// An update that can be made in place, provided that `writer` runs after all the `readers` of the old value.
struct Claim<'a> {
    writer: usize,
    readers: &'a [usize],
}

fn follow(turns: &mut [Turn], first: usize, then: usize) {
    turns[first].followers.push(then);
    turns[then].waits += 1;
}

pub(super) fn schedule(function: &Function, kernels: Vec<Kernel>) -> Schedule {
    let graph = &function.graph;
    let mut producer = vec![None; graph.len()];
    let mut readers = vec![Vec::new(); graph.len()];
    let mut turns = vec![Turn::default(); kernels.len()];
    for (at, kernel) in kernels.iter().enumerate() {
        for node in kernel.reads() {
            readers[node].push(at);
            if let Some(first) = producer[node] {
                follow(&mut turns, first, at);
            }
        }
        // The steps of a sequence are joined through a tree, whose levels would otherwise all be in memory at once.
        let is_join = matches!(kernel.kind, Kind::Place { .. }) && kernel.operands.len() > 1;
        turns[at].is_urgent = is_join && kernel.reads().iter().all(|&node| producer[node].is_some());
        kernel.stores.iter().for_each(|store| producer[store.buffer] = Some(at));
    }

    let mut leaf_of: FxHashMap<u32, Id> = FxHashMap::default();
    for node in 0..graph.len() {
        if let Prim::Variable { id, .. } = graph.value(node).node().prim {
            leaf_of.insert(id, node);
        }
    }
    let mut is_claimed = vec![false; graph.len()];
    let mut claims: Vec<Option<Claim>> = Vec::new();
    for &(variable, node) in &function.updates {
        let old = leaf_of.get(&variable).copied();
        let is_first_claim = !std::mem::replace(&mut is_claimed[node], true);
        let claim = producer[node]
            .filter(|&writer| is_first_claim && old.is_none_or(|old| can_overwrite(&kernels[writer], old, node)))
            .map(|writer| Claim { writer, readers: old.map_or(&[][..], |old| &readers[old]) });
        if let Some(Claim { writer, readers }) = claim {
            turns[writer].is_urgent = true;
            readers.iter().filter(|&&reader| reader != writer).for_each(|&reader| follow(&mut turns, reader, writer));
        }
        claims.push(claim);
    }

    let order = take_turns(turns);
    let mut position = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &kernel)| position[kernel] = place);
    let is_met = |claim: Claim| claim.readers.iter().all(|&reader| position[reader] <= position[claim.writer]);
    let mut kernels: Vec<Option<Kernel>> = kernels.into_iter().map(Some).collect();
    Schedule {
        kernels: order.iter().filter_map(|&at| kernels[at].take()).collect(),
        in_place: claims.into_iter().map(|claim| claim.is_some_and(is_met)).collect(),
    }
}

/// The kernels' numbers in the order that they run.
fn take_turns(mut turns: Vec<Turn>) -> Vec<usize> {
    let priority = |turn: &Turn, at: usize| Reverse((!turn.is_urgent, at));
    let mut ready: BinaryHeap<_> =
        turns.iter().enumerate().filter(|(_, turn)| turn.waits == 0).map(|(at, turn)| priority(turn, at)).collect();
    let mut has_run = vec![false; turns.len()];
    let mut order = Vec::new();
    let mut unseen = 0..turns.len();
    // In a cycle, such as a swap of two variables, the first kernel that is left goes ahead. It has its inputs, since
    // they come from earlier kernels, and its update is copied at the end.
    while let Some(at) = ready.pop().map(|Reverse((_, at))| at).or_else(|| unseen.find(|&at| !has_run[at])) {
        has_run[at] = true;
        order.push(at);
        for follower in std::mem::take(&mut turns[at].followers) {
            turns[follower].waits -= 1;
            if turns[follower].waits == 0 && !has_run[follower] {
                ready.push(priority(&turns[follower], follower));
            }
        }
    }
    order
}

/// Whether `kernel` can write the node `new` over the node `old`.
fn can_overwrite(kernel: &Kernel, old: Id, new: Id) -> bool {
    // Another store's step may still need the staged result.
    let shares_its_stage = kernel.is_staged() && kernel.stores.len() > 1;
    !shares_its_stage && kernel.stores.iter().any(|store| store.buffer == new && kernel.can_overwrite(old, store))
}
