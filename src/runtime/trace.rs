//! A graph under construction, with the inputs and variables that it refers to.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::labels::Labels;
use super::{Plan, Port, Session, Variable};
use crate::backend::{Backend, Device};
use crate::compile::CompileOptions;
use crate::error::{Result, ensure, error};
use crate::ir::{Binary, DType, Function, Graph, Id, Origin, Phase, Prim, Value, check_shape, count};

struct Leaf {
    variable: Rc<Variable>,
    node: Id,
    /// The value last assigned to it.
    assigned: Option<Id>,
}

#[derive(Default)]
pub(crate) struct Trace {
    pub graph: Rc<Graph>,
    /// None while the trace only finds out what a function needs.
    session: Option<Rc<Session>>,
    inputs: RefCell<Vec<Port>>,
    /// Each variable has one leaf, so that its gradient counts every use.
    leaves: RefCell<Vec<Leaf>>,
    /// For each variable's id, its position in `leaves`.
    positions: RefCell<FxHashMap<u32, usize>>,
    pub labels: Labels,
    /// How many random tensors have been drawn.
    draws: Cell<u32>,
}

impl Trace {
    pub fn without_device() -> Self {
        Self::default()
    }

    pub fn new(session: &Rc<Session>) -> Self {
        Self { session: Some(session.clone()), ..Self::without_device() }
    }

    pub fn device(&self) -> Option<Device> {
        self.session.as_ref().map(|session| session.device)
    }

    /// Fails unless the trace can use variables on `backend`.
    pub fn check_device(&self, backend: &Rc<dyn Backend>) -> Result<()> {
        self.session.as_ref().map_or(Ok(()), |session| session.check_device(backend))
    }

    /// The arithmetic operations so far, and the elements of the largest tensor that is given or computed. Work on
    /// weights alone is left out, as it is done once. The elements of all its results come third.
    pub fn cost(&self) -> [f64; 3] {
        let work = |value: Value| match value.node().prim {
            Prim::Matmul { .. } => 2.0 * value.count() as f64 * value.input(0).size(value.rank() - 1) as f64,
            Prim::Conv { .. } => 2.0 * value.count() as f64 * count(&value.input(1).shape()[..3]) as f64,
            Prim::ConvInput { .. } => 2.0 * value.input(0).count() as f64 * count(&value.input(1).shape()[..3]) as f64,
            Prim::Attention(_) => 4.0 * value.count() as f64 * value.input(1).size(2) as f64,
            ref prim if prim.is_view() || prim.is_leaf() => 0.0,
            _ => value.count() as f64,
        };
        let fixed = self.graph.fixed(&|_| false);
        let all = || (0..self.graph.len()).map(|id| self.graph.value(id));
        let values = || all().filter(|&value| !fixed[value.id].is_worth_keeping(value));
        let computed = values().filter(|&value| work(value) > 0.0 || matches!(value.node().prim, Prim::Input(_)));
        let kept = all().filter(|&value| fixed[value.id].is_worth_keeping(value)).map(|value| value.count() as f64);
        [values().map(work).sum(), computed.map(Value::count).max().unwrap_or(0) as f64, kept.sum()]
    }

    pub fn input(&self, shape: &[usize], dtype: DType) -> Result<Value<'_>> {
        check_shape(shape)?;
        let mut inputs = self.inputs.borrow_mut();
        inputs.push(Port { shape: shape.to_vec(), dtype });
        Ok(self.graph.add(Prim::Input(inputs.len() - 1), &[], shape, dtype))
    }

    /// The variable's position in `leaves`, to which it is added if it is new.
    fn position(&self, variable: &Rc<Variable>) -> usize {
        let mut leaves = self.leaves.borrow_mut();
        *self.positions.borrow_mut().entry(variable.id).or_insert_with(|| {
            leaves.push(Leaf { variable: variable.clone(), node: variable.leaf(&self.graph).id, assigned: None });
            leaves.len() - 1
        })
    }

    /// The variable as it is when the run starts.
    pub fn variable(&self, variable: &Rc<Variable>) -> Value<'_> {
        let at = self.position(variable);
        self.graph.value(self.leaves.borrow()[at].node)
    }

    /// The value last assigned to a weight, or else the weight.
    pub fn weight(&self, name: &str, variable: &Rc<Variable>) -> Value<'_> {
        let at = self.position(variable);
        let Leaf { node, assigned, .. } = self.leaves.borrow()[at];
        self.labels.note_weight(self.graph.value(node), name);
        self.graph.value(assigned.unwrap_or(node))
    }

    /// Sets a variable when the run ends. Of several assignments, the last counts.
    pub fn assign(&self, variable: &Rc<Variable>, value: Value) -> Result<()> {
        ensure!(
            *value.shape() == *variable.shape,
            Shape,
            "assign: a variable of shape {:?} cannot take {:?}",
            variable.shape,
            value.shape()
        );
        ensure!(
            value.dtype() == variable.dtype || value.dtype() == DType::I32,
            Argument,
            "assign: an i32 variable cannot take f32 without a cast"
        );
        ensure!(
            variable.encoding.is_plain(),
            Unsupported,
            "assign: an {} weight cannot change",
            variable.encoding.name()
        );
        let at = self.position(variable);
        self.leaves.borrow_mut()[at].assigned = Some(value.cast(variable.dtype).id);
        Ok(())
    }

    /// An i32 scalar that differs from call to call and from run to run.
    pub fn random_key(&self) -> Result<Value<'_>> {
        let Some(session) = &self.session else { return Ok(self.graph.full(&[], 0.0, DType::I32)) };
        self.draws.update(|draws| draws + 1);
        Ok(self.variable(&session.random_state()?).binary(Binary::Hash, f64::from(self.draws.get())))
    }

    /// With `hoist`, work on variables alone is done once and not on every run.
    pub fn compile(&self, outputs: &[Id], hoist: bool) -> Result<Plan> {
        let session = self.session.as_ref().ok_or_else(|| error!(Argument, "the trace has no device"))?;
        if self.draws.get() > 0 {
            let state = session.random_state()?;
            let next = self.graph.on_behalf_of(Origin::general(Phase::Update), || self.variable(&state) + 1.0);
            self.assign(&state, next)?;
        }
        let (leaves, positions) = (self.leaves.borrow(), self.positions.borrow());
        let updates = leaves.iter().filter_map(|leaf| Some((leaf.variable.id, leaf.assigned?))).collect();
        let function = Function { graph: self.graph.clone(), outputs: outputs.to_vec(), updates };
        let lookup = |id| positions.get(&id).map(|&at| leaves[at].variable.clone());
        let inputs = self.inputs.borrow().clone();
        let mut plan = Plan::new(session, &function, inputs, &lookup, CompileOptions::default(), hoist)?;
        plan.layers = self.labels.of_kernels(&self.graph, &plan.program.kernels);
        Ok(plan)
    }
}
