//! Gives each stored node a buffer, reusing those whose values are no longer needed.

use super::fuse::has_buffer;
use super::schedule::Schedule;
use crate::ir::{Function, Prim};
use crate::program::{Kernel, Program, Role, Slot};

pub(super) fn assign(function: &Function, Schedule { mut kernels, in_place }: Schedule, reuse: bool) -> Program {
    let graph = &function.graph;
    let mut slots: Vec<Slot> = Vec::new();
    let mut home: Vec<Option<usize>> = vec![None; graph.len()];

    let mut last_read = vec![0; graph.len()];
    for (at, kernel) in kernels.iter().enumerate() {
        for node in kernel.reads() {
            let value = graph.value(node);
            last_read[node] = at;
            if has_buffer(value) && home[node].is_none() {
                let (role, half) = match &value.node().prim {
                    &Prim::Variable { id, half } => (Role::Variable(id), half),
                    Prim::Constant(words) => (Role::Constant(words.clone()), false),
                    &Prim::Input(index) => (Role::Input(index), false),
                    _ => unreachable!("no other node has a buffer of its own"),
                };
                home[node] = Some(add(&mut slots, Slot { role, len: value.count(), half }));
            }
        }
    }
    function.roots().for_each(|node| last_read[node] = usize::MAX);

    let mut copies = Vec::new();
    for (&(id, node), in_place) in function.updates.iter().zip(in_place) {
        let (role, len) = (Role::Variable(id), graph.value(node).count());
        let slot = slots
            .iter()
            .position(|slot| slot.role == role)
            .unwrap_or_else(|| add(&mut slots, Slot { role, len, half: false }));
        if in_place {
            home[node] = Some(slot);
        } else if len > 0 {
            copies.push((node, slot, len));
        }
    }

    let mut free: Vec<usize> = Vec::new();
    for (at, kernel) in kernels.iter_mut().enumerate() {
        for store in &kernel.stores {
            home[store.buffer].get_or_insert_with(|| claim(&mut slots, &mut free, graph.value(store.buffer).count()));
        }
        let ended = kernel.reads().into_iter().filter(|&node| reuse && last_read[node] == at);
        free.extend(ended.filter_map(|node| home[node]).filter(|&slot| slots[slot].role == Role::Scratch));
        kernel.rename_buffers(&|node| home[node].expect("a node is stored before it is read"));
    }
    let mut home_of = |node: usize| home[node].unwrap_or_else(|| claim(&mut slots, &mut Vec::new(), 0));
    kernels.extend(copies.into_iter().map(|(node, slot, len)| Kernel::copy(home_of(node), slot, len)));
    let outputs = function.outputs.iter().map(|&node| home_of(node)).collect();
    Program { buffers: slots, kernels, outputs }
}

fn add(slots: &mut Vec<Slot>, slot: Slot) -> usize {
    slots.push(slot);
    slots.len() - 1
}

/// The free buffer nearest in size, grown if need be. One far off in size is left for a value that suits it.
fn claim(slots: &mut Vec<Slot>, free: &mut Vec<usize>, len: usize) -> usize {
    let similar = |at: &usize| slots[free[*at]].len.max(len) / 8 <= slots[free[*at]].len.min(len).max(512);
    let best = (0..free.len())
        .filter(similar)
        .min_by_key(|&at| (slots[free[at]].len < len, slots[free[at]].len.abs_diff(len)));
    let Some(best) = best else { return add(slots, Slot { role: Role::Scratch, len, half: false }) };
    let slot = free.swap_remove(best);
    slots[slot].len = slots[slot].len.max(len);
    slot
}
