//! Says which layer each node of a trace belongs to, for a profile. Layers are known by their weights' names.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::ir::{Graph, Id};
use crate::program::Kernel;

#[derive(Default)]
pub(crate) struct Labels {
    /// The leaf of each weight, and its layer.
    weights: RefCell<Vec<(Id, Rc<str>)>>,
    /// The first node of the loss.
    pub loss_start: Cell<Option<Id>>,
}

/// A node's layer, as a position in `Labels::weights`.
#[derive(Clone, Copy)]
struct Member {
    weight: usize,
    /// Whether the node is made from weights alone.
    is_weight: bool,
}

impl Labels {
    /// "layer1.0.conv1.weight" belongs to "layer1.0.conv1".
    pub fn note_weight(&self, leaf: Id, name: &str) {
        self.weights.borrow_mut().push((leaf, name.rsplit_once('.').map_or(name, |(layer, _)| layer).into()));
    }

    /// A node that reads a weight is in that weight's layer. Any other is in the layer of its latest operand.
    fn members(&self, graph: &Graph) -> Vec<Option<Member>> {
        let mut members = vec![None; graph.len()];
        for (weight, &(leaf, _)) in self.weights.borrow().iter().enumerate() {
            members[leaf] = Some(Member { weight, is_weight: true });
        }
        for id in 0..graph.len() {
            let node = graph.value(id).node();
            let operands = node.inputs.iter().filter_map(|&input| Some((input, members[input]?)));
            let Some((_, nearest)) = operands.max_by_key(|&(input, member): &(Id, Member)| (member.is_weight, input))
            else {
                continue;
            };
            let is_fixed = |&input: &Id| {
                members[input].map_or_else(|| graph.value(input).filled_with().is_some(), |member| member.is_weight)
            };
            members[id] = Some(Member { is_weight: node.inputs.iter().all(is_fixed), ..nearest });
        }
        members
    }

    /// Each kernel's layer: "loss" for the loss, and "" before the first layer or where there is none.
    pub fn of_kernels(&self, graph: &Graph, kernels: &[Kernel]) -> Vec<Rc<str>> {
        let (members, weights) = (self.members(graph), self.weights.borrow());
        let (none, loss): (Rc<str>, Rc<str>) = ("".into(), "loss".into());
        let layer_of = |node: Id| match members.get(node) {
            Some(Some(Member { weight, is_weight: true })) => &weights[*weight].1,
            Some(_) if self.loss_start.get().is_some_and(|start| node >= start) => &loss,
            Some(Some(Member { weight, .. })) => &weights[*weight].1,
            _ => &none,
        };
        kernels.iter().map(|kernel| layer_of(kernel.origin.node).clone()).collect()
    }
}
