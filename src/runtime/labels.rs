//! Says which layer each node of a trace belongs to, for a profile. Layers are known by their weights' names.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::ir::{Graph, Id, Prim, Value};
use crate::program::Kernel;

/// A layer's call for one of its weights.
struct Request {
    leaf: Id,
    /// The first node that was added after it.
    next_node: Id,
    layer: Rc<str>,
}

#[derive(Default)]
pub(crate) struct Labels {
    requests: RefCell<Vec<Request>>,
    /// The first node of the loss.
    pub loss_start: Cell<Option<Id>>,
}

/// A node's layer, as the position of one of its requests.
#[derive(Clone, Copy, Default)]
struct Member {
    request: Option<usize>,
    /// Whether it depends on an input. Otherwise it is made from weights and constants alone.
    is_activation: bool,
}

impl Labels {
    /// "layer1.0.conv1.weight" belongs to "layer1.0.conv1", and the benchmark models' "fc_w" to "fc".
    pub fn note_weight(&self, leaf: Value, name: &str) {
        let layer = name.rsplit_once('.').map(|(layer, _)| layer);
        let layer = layer.or_else(|| name.strip_suffix("_w")).or_else(|| name.strip_suffix("_b")).unwrap_or(name);
        self.requests.borrow_mut().push(Request { leaf: leaf.id, next_node: leaf.graph.len(), layer: layer.into() });
    }

    /// A node that reads a weight is in that weight's layer. So is one that comes between a request and the weight's
    /// use, as a norm's statistics do. Any other is in the layer of its latest operand.
    fn members(&self, graph: &Graph) -> Vec<Member> {
        let requests = self.requests.borrow();
        let mut members = vec![Member::default(); graph.len()];
        requests.iter().enumerate().for_each(|(at, request)| members[request.leaf].request = Some(at));
        for id in 0..graph.len() {
            let node = graph.value(id).node();
            let (mut weight, mut activation) = (members[id].request, None);
            for &input in &node.inputs {
                if members[input].is_activation {
                    activation = activation.max(Some(input));
                } else {
                    weight = weight.max(members[input].request);
                }
            }
            let latest = requests.partition_point(|request| request.next_node <= id).checked_sub(1);
            let begun = latest.filter(|&at| activation.is_some_and(|operand| operand < requests[at].next_node));
            members[id] = Member {
                request: weight.or(begun).or_else(|| members[activation?].request),
                is_activation: activation.is_some() || matches!(node.prim, Prim::Input(_)),
            };
        }
        members
    }

    /// Each kernel's layer: "loss" for the loss, and "" before the first layer or where there is none.
    pub fn of_kernels(&self, graph: &Graph, kernels: &[Kernel]) -> Vec<Rc<str>> {
        let (members, requests) = (self.members(graph), self.requests.borrow());
        let (none, loss): (Rc<str>, Rc<str>) = ("".into(), "loss".into());
        let layer_of = |node: Id| match members.get(node) {
            Some(member) if member.is_activation && self.loss_start.get().is_some_and(|start| node >= start) => &loss,
            Some(&Member { request: Some(at), .. }) => &requests[at].layer,
            _ => &none,
        };
        kernels.iter().map(|kernel| layer_of(kernel.origin.node).clone()).collect()
    }
}
