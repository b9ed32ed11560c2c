//! Groups nodes into kernels. Buffers are named by node id until `buffers` assigns real ones.
//!
//! The walk goes from the results back to the inputs. A kernel asks for each operand through a view. When the walk
//! reaches that operand, all its users are known: it joins the earliest of them if it can, and is stored from there
//! if others need it too. Otherwise it starts a kernel of its own.

use super::{heads, recompute};
use crate::ir::{Binary, Dim, Function, Graph, Id, Origin, Phase, Prim, Value, View};
use crate::program::{Instr, Kernel, Kind, Source, Step, Store, Target};

/// Bounds the size of a shader and the registers of the CPU's evaluator.
const MAX_STEPS: usize = 96;
/// A value of at most this many operations is recomputed under a broadcast, which is cheaper than a kernel.
const CHEAP: usize = 2;
/// A value is recomputed by at most this many kernels.
const MOST_REPEATS: usize = 6;

/// A node as one kernel sees it. It is loaded unless the kernel has taken it in, with `inputs` for its operands.
struct Use {
    node: Id,
    view: View,
    inputs: Option<Vec<usize>>,
}

struct Group {
    kind: Kind,
    count: usize,
    operands: Vec<Source>,
    uses: Vec<Use>,
    /// The uses that are written to their nodes' buffers.
    stores: Vec<usize>,
    origin: Origin,
}

#[derive(Clone, Default)]
struct Facts {
    /// (group, use)
    uses: Vec<(usize, usize)>,
    /// It needs a buffer whoever computes it.
    stored: bool,
    /// The earliest group whose head reads it. Groups are numbered from the last to run to the first.
    head_reader: Option<usize>,
    /// It is, or follows elementwise from, a reduction along rows of this length.
    row_len: Option<usize>,
    /// Operations between it and the leaves, up to a little past `CHEAP`.
    cost: usize,
}

struct Fuser<'a> {
    graph: &'a Graph,
    target: &'a Target,
    facts: Vec<Facts>,
    groups: Vec<Group>,
}

/// The kernels in an order that respects their inputs. The function's roots are renamed to the nodes that hold them.
pub(super) fn fuse(function: &mut Function, target: &Target, merge: bool) -> Vec<Kernel> {
    let graph = function.graph.clone();
    let roots = function.outputs.iter_mut().chain(function.updates.iter_mut().map(|(_, id)| id));
    roots.for_each(|id| *id = graph.on_behalf_of(graph.value(*id).origin(), || holder(graph.value(*id))));

    let mut fuser = Fuser { graph: &graph, target, facts: survey(&graph), groups: Vec::new() };
    function.roots().for_each(|id| fuser.facts[id].stored = graph.value(id).count() > 0);
    let recomputed = recompute::recomputed(function);
    for id in (0..graph.len()).rev() {
        if merge && recomputed[id] {
            fuser.join_every_user(graph.value(id));
        }
        let (value, facts) = (graph.value(id), &fuser.facts[id]);
        let wanted = facts.stored || !(facts.uses.is_empty() || is_free(value));
        if wanted && !has_buffer(value) && !(merge && fuser.join_user(value)) {
            fuser.start_group(value);
        }
    }
    fuser.groups.iter().rev().map(|group| group.emit(&graph)).collect()
}

pub(super) fn has_buffer(value: Value) -> bool {
    matches!(value.node().prim, Prim::Input(_) | Prim::Variable { .. } | Prim::Constant(_))
}

/// Whether a kernel can make it up with no load.
fn is_free(value: Value) -> bool {
    matches!(value.node().prim, Prim::Fill(_) | Prim::Iota)
}

/// The computed node whose buffer holds a result. An input or variable is copied, since the run may overwrite it.
fn holder(root: Value) -> Id {
    let dense = View::dense(root.count());
    let mut value = root;
    while value.view().is_some_and(|view| view == dense) && value.input(0).count() == root.count() {
        value = value.input(0);
    }
    if has_buffer(value) { value.apply(Prim::Strided(dense), &[], &value.shape()).id } else { value.id }
}

fn survey(graph: &Graph) -> Vec<Facts> {
    let mut facts = vec![Facts::default(); graph.len()];
    for id in 0..graph.len() {
        let (value, node) = (graph.value(id), graph.value(id).node());
        let inherited = node.inputs.iter().find_map(|&input| facts[input].row_len);
        let below: usize = node.inputs.iter().map(|&input| facts[input].cost).sum();
        (facts[id].row_len, facts[id].cost) = match node.prim {
            Prim::Reduce(_) => ((node.shape[2] == 1).then(|| value.input(0).size(1)), CHEAP + 1),
            Prim::Reshape => (inherited, below),
            _ if node.prim.is_elementwise() => (inherited, (below + 1).min(CHEAP + 1)),
            _ if node.prim.is_view() || node.prim.is_leaf() => (None, below),
            _ => (None, CHEAP + 1),
        };
    }
    facts
}

/// Follows view nodes down from `value`, to the deepest node that `view` reaches in a form that is `usable`.
pub(super) fn descend(mut value: Value, mut view: View, usable: &dyn Fn(&View) -> bool) -> Source {
    let mut found = Source { buffer: value.id, view: view.clone() };
    while let Some(next) = value.view().and_then(|own| view.compose(&own)) {
        (value, view) = (value.input(0), next);
        if usable(&view) {
            found = Source { buffer: value.id, view: view.clone() };
        }
    }
    found
}

/// The view from rows, if `view` repeats each of its elements along a row of `len` and nowhere else.
fn row_view(view: &View, len: usize) -> Option<View> {
    view.split(len).filter(|(rows, along)| along.is_constant() && !rows.broadcasts()).map(|(rows, _)| rows)
}

impl Fuser<'_> {
    fn start_group(&mut self, value: Value) {
        // The space of an append is its new rows.
        let count = if value.node().prim == Prim::Append { value.input(1).count() } else { value.count() };
        let group = self.groups.len();
        let uses = vec![Use { node: value.id, view: View::dense(count), inputs: None }];
        self.groups.push(Group {
            kind: Kind::Map,
            count,
            operands: Vec::new(),
            uses,
            stores: vec![0],
            origin: value.origin(),
        });
        let taken = is_free(value) || self.take_in(value, group, 0);
        debug_assert!(taken, "an empty kernel takes any node");
    }

    fn has_room(&self, value: Value, at: usize, stored: bool) -> bool {
        let group = &self.groups[at];
        let fresh = value.inputs().into_iter().filter(|input| !is_free(input.base())).count();
        group.uses.len() + fresh <= MAX_STEPS
            && group.buffers(self.graph, value.id) + fresh + usize::from(stored) <= self.target.max_buffers + 1
    }

    /// Computes `value` anew in each kernel that uses it. The uses that cannot take it are left.
    fn join_every_user(&mut self, value: Value) {
        if self.facts[value.id].stored || self.facts[value.id].uses.len() > MOST_REPEATS {
            return;
        }
        for (at, index) in std::mem::take(&mut self.facts[value.id].uses) {
            let suits = self.has_room(value, at, false) && !self.groups[at].uses[index].view.broadcasts();
            if !(suits && self.take_in(value, at, index)) {
                self.facts[value.id].uses.push((at, index));
            }
        }
    }

    /// Tries to compute `value` inside the first kernel that uses it.
    fn join_user(&mut self, value: Value) -> bool {
        let (facts, node) = (&self.facts[value.id], value.node());
        let Some(&(at, index)) = facts.uses.iter().max() else { return false };
        let group = &self.groups[at];
        let only_use_there = facts.uses.iter().filter(|&&(other, _)| other == at).count() == 1;
        let stored = facts.stored || facts.uses.len() > 1;
        let fits = self.has_room(value, at, stored);
        let is_first = facts.head_reader.is_none_or(|reader| reader < at);
        // In a sum of many products, each adds to the sum so far. Otherwise they would all be in memory at once.
        if self.adds_a_free_product(value, |term| term) && !group.operands.is_empty() {
            return false;
        }
        // One row is one thread's or one workgroup's work, whereas the product's kernel shares the sum out.
        if group.len() == Some(group.count) && self.adds_a_free_product(value, Value::base) {
            return false;
        }
        let has_no_expression = matches!(node.prim, Prim::AttentionPass(..) | Prim::AttentionStage(..));
        let stands_alone = node.prim.is_view() || is_free(value) || has_no_expression || node.prim == Prim::Append;
        if stands_alone || !only_use_there || !fits || !is_first {
            return false;
        }
        if stored && !(group.stores.len() < self.target.max_stores && self.can_store(value, at, index)) {
            return false;
        }
        let taken = self.take_in(value, at, index);
        if taken && stored {
            self.groups[at].stores.push(index);
        }
        taken
    }

    /// Whether `value` is a sum, one of whose terms is, as `seen`, a product that nothing else needs.
    fn adds_a_free_product<'g>(&self, value: Value<'g>, seen: fn(Value<'g>) -> Value<'g>) -> bool {
        let is_free_product = |input: Value| {
            let facts = &self.facts[input.id];
            let is_product = matches!(input.node().prim, Prim::Matmul { .. } | Prim::Place { .. });
            is_product && !facts.stored && facts.uses.is_empty()
        };
        value.node().prim == Prim::Binary(Binary::Add) && value.inputs().into_iter().map(seen).any(is_free_product)
    }

    /// Whether the kernel visits all of `value` in order, once for each index or once for each row.
    fn can_store(&self, value: Value, at: usize, index: usize) -> bool {
        let (group, whole) = (&self.groups[at], View::dense(value.count()));
        let view = &group.uses[index].view;
        let len = group.len().or(self.facts[value.id].row_len.filter(|_| !matches!(group.kind, Kind::Append { .. })));
        (*view == whole && !matches!(group.kind, Kind::Columns { .. } | Kind::Append { .. }))
            || len.is_some_and(|len| row_view(view, len) == Some(whole))
    }

    /// Makes a use computed and not loaded, changing the kernel's kind if that takes it. A refusal changes nothing.
    fn take_in(&mut self, value: Value, at: usize, index: usize) -> bool {
        let (node, view) = (value.node(), self.groups[at].uses[index].view.clone());
        let inputs = if let Some(own) = value.view() {
            vec![self.request(at, value.input(0), own)]
        } else if node.prim.is_elementwise() {
            let per_row = view.broadcasts() && self.serves_rows(value, at, &view);
            if view.broadcasts() && !per_row && (self.facts[value.id].cost > CHEAP || self.is_shared(value)) {
                return false;
            }
            value.inputs().into_iter().map(|input| self.request(at, input, view.clone())).collect()
        } else if let Prim::Reduce(_) = node.prim {
            let Some(terms) = self.open_rows(value, at, &view) else { return false };
            self.groups[at].origin = value.origin();
            vec![self.request(at, value.input(0), terms)]
        } else {
            let appends = node.prim == Prim::Append;
            if !matches!(self.groups[at].kind, Kind::Map) || !(appends || view == View::dense(value.count())) {
                return false;
            }
            let (kind, operands) = heads::head(value);
            // After a scatter, several results cannot be written in place, and Adam's three would each copy a table.
            let is_update = self.groups[at].origin.phase == Phase::Update;
            if matches!(kind, Kind::Scatter(_)) && is_update && self.groups[at].stores.len() > 1 {
                return false;
            }
            for operand in &operands {
                let facts = &mut self.facts[operand.buffer];
                (facts.stored, facts.head_reader) = (true, facts.head_reader.max(Some(at)));
            }
            (self.groups[at].kind, self.groups[at].operands) = (kind, operands);
            self.groups[at].origin = value.origin();
            if appends { vec![self.request(at, value.input(1), view)] } else { Vec::new() }
        };
        self.groups[at].uses[index].inputs = Some(inputs);
        true
    }

    fn is_shared(&self, value: Value) -> bool {
        self.facts[value.id].stored || self.facts[value.id].uses.len() > 1
    }

    /// Whether `value`, seen through a broadcasting `view`, can be computed once for each row. A map becomes a row
    /// kernel for the sake of a reduction further on.
    fn serves_rows(&mut self, value: Value, at: usize, view: &View) -> bool {
        let group = &mut self.groups[at];
        if let Some(len) = group.len() {
            return row_view(view, len).is_some();
        }
        let Some(len) = self.facts[value.id].row_len else { return false };
        let converts = self.target.row_kernels
            && matches!(group.kind, Kind::Map)
            && row_view(view, len).is_some()
            && group.uses.iter().all(|other| other.view.split(len).is_some());
        if converts {
            group.kind = Kind::Rows { len };
        }
        converts
    }

    /// Gives the kernel rows for a reduction, and returns the view of the terms.
    fn open_rows(&mut self, value: Value, at: usize, view: &View) -> Option<View> {
        let (outer, len, inner) = (value.size(0), value.input(0).size(1), value.size(2));
        let starts =
            View::new(0, &[Dim { size: outer, stride: (len * inner) as isize }, Dim { size: inner, stride: 1 }]);
        let terms = |rows: &View| Some(rows.compose(&starts)?.then(len, inner as isize));
        if matches!(self.groups[at].kind, Kind::Map) && !view.broadcasts() {
            // So far the kernel has one index for each result. Each of those becomes a row.
            let (group, terms) = (&mut self.groups[at], terms(view)?);
            group.kind = if inner == 1 { Kind::Rows { len } } else { Kind::Columns { len } };
            group.count *= len;
            group.uses.iter_mut().for_each(|other| other.view = other.view.then(len, 0));
            return Some(terms);
        }
        let terms = terms(&row_view(view, len)?).filter(|_| inner == 1)?;
        let same_rows =
            |kind: &Kind| matches!(*kind, Kind::Map) || matches!(*kind, Kind::Rows { len: own } if own == len);
        (same_rows(&self.groups[at].kind) && self.serves_rows(value, at, view)).then_some(terms)
    }

    fn request(&mut self, at: usize, value: Value, view: View) -> usize {
        let group = &mut self.groups[at];
        let len = group.len().unwrap_or(1);
        let Source { buffer: node, view } = descend(value, view, &|view| view.split(len).is_some());
        group.uses.iter().position(|other| other.node == node && other.view == view).unwrap_or_else(|| {
            self.facts[node].uses.push((at, group.uses.len()));
            group.uses.push(Use { node, view, inputs: None });
            group.uses.len() - 1
        })
    }
}

impl Group {
    fn len(&self) -> Option<usize> {
        if let Kind::Rows { len } | Kind::Columns { len } = self.kind { Some(len) } else { None }
    }

    /// How many buffers it would bind if it took in nothing more. Loads of one node share a buffer, but those of
    /// `leaving` count apart, since only one of them is about to go.
    fn buffers(&self, graph: &Graph, leaving: Id) -> usize {
        let is_load = |used: &Use| used.inputs.is_none() && !is_free(graph.value(used.node));
        let is_repeat = |at: usize, node: Id| {
            node != leaving && self.uses[..at].iter().any(|earlier| earlier.node == node && earlier.inputs.is_none())
        };
        let loads = self.uses.iter().enumerate().filter(|&(at, used)| is_load(used) && !is_repeat(at, used.node));
        loads.count() + self.operands.len() + self.stores.len()
    }

    fn emit(&self, graph: &Graph) -> Kernel {
        let (mut steps, mut done) = (Vec::new(), vec![None; self.uses.len()]);
        let mut stores = Vec::new();
        for &index in &self.stores {
            let (buffer, step) = (self.uses[index].node, self.emit_use(graph, index, &mut steps, &mut done));
            stores.push(Store { buffer, step, per_row: graph.value(buffer).count() < self.count });
        }
        let Self { count, mut origin, .. } = *self;
        let is_update = |store: &Store| graph.value(store.buffer).origin().phase == Phase::Update;
        if origin.phase == Phase::Backward && stores.iter().any(is_update) {
            origin.phase = Phase::BackwardAndUpdate;
        }
        Kernel { kind: self.kind.clone(), count, operands: self.operands.clone(), steps, stores, origin }
    }

    fn emit_use(&self, graph: &Graph, index: usize, steps: &mut Vec<Step>, done: &mut [Option<usize>]) -> usize {
        if let Some(step) = done[index] {
            return step;
        }
        let used = &self.uses[index];
        let node = graph.value(used.node).node();
        let inputs: Vec<usize> =
            used.inputs.iter().flatten().map(|&input| self.emit_use(graph, input, steps, done)).collect();
        let instr = match (&node.prim, &inputs[..]) {
            (&Prim::Fill(bits), _) => Instr::Const(bits),
            (Prim::Iota, _) => Instr::Index(used.view.clone()),
            _ if used.inputs.is_none() => Instr::Load(Source { buffer: used.node, view: used.view.clone() }),
            (&Prim::Unary(f), &[x]) => Instr::Unary(f, x),
            (&Prim::Binary(f), &[a, b]) => Instr::Binary(f, [a, b]),
            (Prim::Select, &[condition, a, b]) => Instr::Select([condition, a, b]),
            (&Prim::Reduce(reducer), &[x]) => Instr::Reduce(reducer, x),
            (_, &[viewed]) => return viewed,
            _ => Instr::Head,
        };
        steps.push(Step { instr, dtype: node.dtype });
        *done[index].insert(steps.len() - 1)
    }
}
