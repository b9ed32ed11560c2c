//! Gives each stored node a buffer, reusing those whose values are no longer needed.

use rustc_hash::FxHashMap;

use super::fuse::has_buffer;
use super::schedule::Schedule;
use crate::ir::{Function, Prim};
use crate::program::{FreeList, Kernel, Program, Role, Slot};

pub(super) fn assign(function: &Function, Schedule { mut kernels, in_place }: Schedule, reuse: bool) -> Program {
    let graph = &function.graph;
    let mut slots: Vec<Slot> = Vec::new();
    let mut home: Vec<Option<usize>> = vec![None; graph.len()];
    let mut slot_of_variable = FxHashMap::default();

    let mut last_read = vec![0; graph.len()];
    for (at, kernel) in kernels.iter().enumerate() {
        for node in kernel.reads() {
            let value = graph.value(node);
            last_read[node] = at;
            if has_buffer(value) && home[node].is_none() {
                let len = value.count();
                let slot = match &value.node().prim {
                    &Prim::Variable { id, encoding } => Slot { role: Role::Variable(id), len, encoding },
                    Prim::Constant(words) => Slot::plain(Role::Constant(words.clone()), len),
                    &Prim::Input(index) => Slot::plain(Role::Input(index), len),
                    _ => unreachable!("no other node has a buffer of its own"),
                };
                if let Role::Variable(id) = slot.role {
                    slot_of_variable.insert(id, slots.len());
                }
                home[node] = Some(add(&mut slots, slot));
            }
        }
    }
    function.roots().for_each(|node| last_read[node] = usize::MAX);

    let mut copies = Vec::new();
    for (&(id, node), in_place) in function.updates.iter().zip(in_place) {
        let len = graph.value(node).count();
        let known = slot_of_variable.get(&id).copied();
        let slot = known.unwrap_or_else(|| add(&mut slots, Slot::plain(Role::Variable(id), len)));
        if in_place {
            home[node] = Some(slot);
        } else if len > 0 {
            copies.push((node, slot, len));
        }
    }

    let mut free = FreeList::default();
    for (at, kernel) in kernels.iter_mut().enumerate() {
        for store in &kernel.stores {
            home[store.buffer].get_or_insert_with(|| claim(&mut slots, &mut free, graph.value(store.buffer).count()));
        }
        let ended = kernel.reads().into_iter().filter(|&node| reuse && last_read[node] == at);
        for slot in ended.filter_map(|node| home[node]).filter(|&slot| slots[slot].role == Role::Scratch) {
            free.put(slots[slot].len, slot);
        }
        kernel.rename_buffers(&|node| home[node].expect("a node is stored before it is read"));
    }
    let mut home_of = |node: usize| home[node].unwrap_or_else(|| add(&mut slots, Slot::plain(Role::Scratch, 0)));
    kernels.extend(copies.into_iter().map(|(node, slot, len)| Kernel::copy(home_of(node), slot, len)));
    let outputs = function.outputs.iter().map(|&node| home_of(node)).collect();
    Program { buffers: slots, kernels, outputs }
}

fn add(slots: &mut Vec<Slot>, slot: Slot) -> usize {
    slots.push(slot);
    slots.len() - 1
}

/// The free buffer nearest in size, grown if need be. One far off in size is left for a value that suits it.
fn claim(slots: &mut Vec<Slot>, free: &mut FreeList<usize>, len: usize) -> usize {
    let is_similar = |size: usize| size.max(len) / 8 <= size.min(len).max(512);
    let Some(slot) = free.take(len, &is_similar) else { return add(slots, Slot::plain(Role::Scratch, len)) };
    slots[slot].len = slots[slot].len.max(len);
    slot
}
