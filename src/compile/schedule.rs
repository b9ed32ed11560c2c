//! Orders kernels so that variables can be updated in place: a kernel overwrites a variable only after every other
//! reader of the old value has run, and then as soon as it can, which frees its inputs early.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::ir::{Function, Id, Prim, View};
use crate::program::{Kernel, Kind};

pub(super) struct Schedule {
    pub kernels: Vec<Kernel>,
    /// For each of the function's updates, whether its node is computed straight into the variable.
    pub in_place: Vec<bool>,
}

pub(super) fn schedule(function: &Function, kernels: Vec<Kernel>) -> Schedule {
    let graph = &function.graph;
    let (mut producer, mut readers) = (vec![None; graph.len()], vec![Vec::new(); graph.len()]);
    for (at, kernel) in kernels.iter().enumerate() {
        kernel.stores.iter().for_each(|store| producer[store.buffer] = Some(at));
        kernel.reads().into_iter().for_each(|node| readers[node].push(at));
    }
    let variables: Vec<(u32, Id)> = (0..graph.len())
        .filter_map(
            |node| if let Prim::Variable { id, .. } = graph.value(node).node().prim { Some((id, node)) } else { None },
        )
        .collect();

    // Each kernel waits for its inputs, which it must, and for the readers of what it overwrites, which it would like to.
    let mut waits = vec![[0usize; 2]; kernels.len()];
    let mut followers = vec![Vec::new(); kernels.len()];
    let mut follow = |first: usize, then: usize, why: usize| {
        followers[first].push((then, why));
        waits[then][why] += 1;
    };
    for (node, readers) in readers.iter().enumerate() {
        readers
            .iter()
            .filter_map(|&reader| Some((producer[node]?, reader)))
            .for_each(|(first, then)| follow(first, then, 0));
    }
    // (writer, the variable's readers) for each update that could be in place.
    let mut claims: Vec<Option<(usize, &[usize])>> = Vec::new();
    let mut urgent = vec![false; kernels.len()];
    for (at, &(variable, node)) in function.updates.iter().enumerate() {
        let old = variables.iter().find(|&&(id, _)| id == variable).map(|&(_, old)| old);
        let first_claim = function.updates[..at].iter().all(|&(_, other)| other != node);
        let writer = producer[node]
            .filter(|&writer| first_claim && old.is_none_or(|old| can_overwrite(&kernels[writer], old, node)));
        claims.push(writer.map(|writer| (writer, old.map_or(&[][..], |old| &readers[old]))));
        if let Some((writer, readers)) = claims[at] {
            urgent[writer] = true;
            readers.iter().filter(|&&reader| reader != writer).for_each(|&reader| follow(reader, writer, 1));
        }
    }

    let entry = |at: usize| Reverse((!urgent[at], at));
    let mut ready: BinaryHeap<_> = (0..kernels.len()).filter(|&at| waits[at] == [0; 2]).map(entry).collect();
    let mut position = vec![None; kernels.len()];
    let mut order = Vec::new();
    // In a cycle, such as a swap of two variables, the first kernel that is left goes ahead and its update is copied.
    while let Some(at) = ready.pop().map(|Reverse((_, at))| at).or_else(|| position.iter().position(Option::is_none)) {
        position[at] = Some(order.len());
        order.push(kernels[at].clone());
        for &(follower, why) in &followers[at] {
            waits[follower][why] -= 1;
            if waits[follower] == [0; 2] && position[follower].is_none() {
                ready.push(entry(follower));
            }
        }
    }
    let is_last =
        |(writer, readers): (usize, &[usize])| readers.iter().all(|&reader| position[reader] <= position[writer]);
    Schedule { kernels: order, in_place: claims.into_iter().map(|claim| claim.is_some_and(is_last)).collect() }
}

/// Whether `kernel` reads `old` only at the very elements at which it writes `new`.
fn can_overwrite(kernel: &Kernel, old: Id, new: Id) -> bool {
    let per_row = kernel.stores.iter().any(|store| store.buffer == new && store.per_row);
    let len = if per_row { kernel.row_len() } else { 1 };
    let same = View::dense(kernel.count / len).then(len, 0);
    let read = kernel.loads().any(|source| source.buffer == old);
    // These heads build their result in the output buffer before the expression runs.
    let staged = matches!(kernel.kind, Kind::Unpool(_) | Kind::Scatter { .. });
    kernel.operands.iter().all(|source| source.buffer != old)
        && kernel.loads().all(|source| source.buffer != old || source.view == same)
        && !(staged && (read || kernel.stores.len() > 1))
}
