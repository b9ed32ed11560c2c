//! The node store. Inputs always precede their users, so every pass is a loop and none recurses.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{DType, Origin, Phase, Prim, View, count, permuted};
use crate::error::{MAX_NODES, Result, ensure};
use crate::memory;

pub(crate) type Id = usize;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub prim: Prim,
    pub inputs: Vec<Id>,
    pub shape: Rc<[usize]>,
    pub dtype: DType,
}

/// An input that an operation uses as indices: each run checks that its values are whole and within `low..high`.
#[derive(Clone)]
pub(crate) struct IndexCheck {
    pub input: usize,
    pub low: i32,
    pub high: i32,
    /// One more value that is allowed: the label that a loss ignores.
    pub ignored: Option<i32>,
    pub what: &'static str,
    /// Only the elements that these slices keep are used. The last is applied first.
    pub cuts: Vec<Cut>,
    /// Whether a cast drops the fractions.
    pub truncated: bool,
}

/// A slice that keeps `kept` of the middle axis of [outer, size, inner].
#[derive(Clone)]
pub(crate) struct Cut {
    pub size: usize,
    pub kept: usize,
    pub inner: usize,
    pub start: usize,
    pub step: isize,
}

/// A traced graph keeps every node apart, since a user may ask for the gradient by any one of them. The compiler's
/// graphs are `canonical`: equal nodes are shared, and chains of reshapes or permutations collapse.
#[derive(Default)]
pub(crate) struct Graph {
    pub canonical: bool,
    nodes: RefCell<Vec<Rc<Node>>>,
    known: RefCell<FxHashMap<Rc<Node>, Id>>,
    origins: RefCell<Vec<Origin>>,
    /// For each node, the one that it is a view of, or itself.
    bases: RefCell<Vec<Id>>,
    /// The origin of the nodes that are being added. With none, each is its own.
    cause: Cell<Option<Origin>>,
    /// Memory is known to suffice for this many nodes.
    room: Cell<usize>,
    pub index_checks: RefCell<Vec<IndexCheck>>,
    /// Runs of nodes that a backward pass computes again.
    pub recomputed: RefCell<Vec<Range<Id>>>,
}

/// A node with its graph, so that maths can be written as expressions.
#[derive(Clone, Copy)]
pub(crate) struct Value<'g> {
    pub graph: &'g Graph,
    pub id: Id,
}

/// What a program computes: results for the caller, and new values for variables.
#[derive(Clone)]
pub(crate) struct Function {
    pub graph: Rc<Graph>,
    pub outputs: Vec<Id>,
    pub updates: Vec<(u32, Id)>,
}

impl Graph {
    /// The caller has checked the shapes.
    pub fn add(&self, prim: Prim, inputs: &[Value], shape: &[usize], dtype: DType) -> Value<'_> {
        let node = Rc::new(Node { prim, inputs: inputs.iter().map(|v| v.id).collect(), shape: shape.into(), dtype });
        let mut nodes = self.nodes.borrow_mut();
        let next = nodes.len();
        let id = if self.canonical { *self.known.borrow_mut().entry(node.clone()).or_insert(next) } else { next };
        if id == nodes.len() {
            let base = if node.prim.is_view() { inputs[0].base().id } else { id };
            self.bases.borrow_mut().push(base);
            nodes.push(node);
            self.origins.borrow_mut().push(self.cause.get().unwrap_or(Origin { node: id, phase: Phase::Forward }));
        }
        self.value(id)
    }

    pub fn value(&self, id: Id) -> Value<'_> {
        Value { graph: self, id }
    }

    pub fn len(&self) -> usize {
        self.nodes.borrow().len()
    }

    /// Gives `origin` to the nodes that `build` adds.
    pub fn on_behalf_of<T>(&self, origin: Origin, build: impl FnOnce() -> T) -> T {
        let outer = self.cause.replace(Some(origin));
        let built = build();
        self.cause.set(outer);
        built
    }

    /// Fails if the graph is too large, or if memory would not hold one more operation.
    pub fn check_size(&self) -> Result<()> {
        const NODES_AHEAD: usize = 1024;
        // Enough for the lists of nodes to double.
        const BYTES_EACH: usize = 128;
        ensure!(self.len() <= MAX_NODES, Limit, "the graph is past the limit of {MAX_NODES} nodes");
        if self.len() >= self.room.get() {
            memory::ensure_room(self.len(), BYTES_EACH, "the graph")?;
            self.room.set(self.len() + NODES_AHEAD);
        }
        Ok(())
    }
}

impl<'g> Value<'g> {
    pub fn node(self) -> Rc<Node> {
        self.graph.nodes.borrow()[self.id].clone()
    }

    pub fn shape(self) -> Rc<[usize]> {
        self.graph.nodes.borrow()[self.id].shape.clone()
    }

    pub fn origin(self) -> Origin {
        self.graph.origins.borrow()[self.id]
    }

    pub fn dtype(self) -> DType {
        self.graph.nodes.borrow()[self.id].dtype
    }

    pub fn rank(self) -> usize {
        self.shape().len()
    }

    pub fn size(self, axis: usize) -> usize {
        self.shape()[axis]
    }

    pub fn count(self) -> usize {
        count(&self.shape())
    }

    pub fn input(self, index: usize) -> Self {
        self.graph.value(self.node().inputs[index])
    }

    pub fn inputs(self) -> Vec<Self> {
        self.node().inputs.iter().map(|&id| self.graph.value(id)).collect()
    }

    /// The node that this one is a view of, or itself.
    pub fn base(self) -> Self {
        self.graph.value(self.graph.bases.borrow()[self.id])
    }

    /// The number that fills this node, if one does.
    pub fn filled_with(self) -> Option<f64> {
        let Prim::Fill(bits) = self.base().node().prim else { return None };
        Some(self.dtype().number(bits))
    }

    /// For a view node, the map from its flat index to its input's.
    pub fn view(self) -> Option<View> {
        let node = self.node();
        if !node.prim.is_view() {
            return None;
        }
        let (mut offset, mut dims) = (0, View::axes(&self.input(0).shape()));
        match &node.prim {
            Prim::Strided(view) => return Some(view.clone()),
            Prim::Permute(axes) => dims = permuted(&dims, axes),
            Prim::Expand => {
                for (dim, &size) in dims.iter_mut().zip(node.shape.iter()).filter(|(dim, _)| dim.size == 1) {
                    (dim.size, dim.stride) = (size, 0);
                }
            }
            &Prim::Slice { axis, start, step } => {
                offset = start as isize * dims[axis].stride;
                dims[axis].size = node.shape[axis];
                dims[axis].stride = dims[axis].stride.wrapping_mul(step);
            }
            _ => {}
        }
        Some(View::new(offset, &dims))
    }
}

impl Function {
    pub fn roots(&self) -> impl Iterator<Item = Id> {
        self.outputs.iter().copied().chain(self.updates.iter().map(|&(_, id)| id))
    }

    /// Which nodes the outputs and updates need.
    pub fn live(&self) -> Vec<bool> {
        let mut live = vec![false; self.graph.len()];
        self.roots().for_each(|id| live[id] = true);
        for id in (0..live.len()).rev() {
            if live[id] {
                self.graph.value(id).node().inputs.iter().for_each(|&input| live[input] = true);
            }
        }
        live
    }

    /// A new function in which each live node is replaced by `rule(new graph, old node, its new inputs)`.
    pub fn rewrite(&self, rule: &mut dyn for<'g> FnMut(&'g Graph, Value, &[Value<'g>]) -> Value<'g>) -> Self {
        let graph = Rc::new(Graph { canonical: true, ..Graph::default() });
        let (live, mut moved) = (self.live(), vec![0; self.graph.len()]);
        // Growing the table would hash every node again.
        graph.known.borrow_mut().reserve(live.iter().filter(|&&live| live).count());
        for (id, _) in live.into_iter().enumerate().filter(|&(_, live)| live) {
            let old = self.graph.value(id);
            let inputs: Vec<Value> = old.node().inputs.iter().map(|&input| graph.value(moved[input])).collect();
            moved[id] = graph.on_behalf_of(old.origin(), || rule(&graph, old, &inputs).id);
        }
        Self {
            outputs: self.outputs.iter().map(|&id| moved[id]).collect(),
            updates: self.updates.iter().map(|&(variable, id)| (variable, moved[id])).collect(),
            graph,
        }
    }
}
