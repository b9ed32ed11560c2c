//! A graph under construction, with the inputs and variables that it refers to.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Plan, Port, Session, Variable};
use crate::backend::Backend;
use crate::compile::CompileOptions;
use crate::error::{Result, ensure, error};
use crate::ir::{Binary, DType, Function, Graph, Id, Prim, Value, check_shape, count};

pub(crate) struct Trace {
    pub graph: Rc<Graph>,
    /// None while the trace only finds out what a function needs.
    session: Option<Rc<Session>>,
    inputs: RefCell<Vec<Port>>,
    /// Each variable has one leaf, so that its gradient counts every use.
    leaves: RefCell<Vec<(Rc<Variable>, Id)>>,
    updates: RefCell<Vec<(u32, Id)>>,
    /// How many random tensors have been drawn.
    draws: Cell<u32>,
}

impl Trace {
    pub fn without_device() -> Self {
        let (inputs, leaves, updates) = Default::default();
        Self { graph: Rc::default(), session: None, inputs, leaves, updates, draws: Cell::new(0) }
    }

    pub fn new(session: &Rc<Session>) -> Self {
        Self { session: Some(session.clone()), ..Self::without_device() }
    }

    /// Fails unless the trace can use variables on `backend`.
    pub fn check_device(&self, backend: &Rc<dyn Backend>) -> Result<()> {
        self.session.as_ref().map_or(Ok(()), |session| session.check_device(backend))
    }

    /// The arithmetic operations so far, and the elements of the largest tensor that is given or computed.
    pub fn cost(&self) -> [f64; 2] {
        let work = |value: Value| match value.node().prim {
            Prim::Matmul { .. } => 2.0 * value.count() as f64 * value.input(0).size(value.rank() - 1) as f64,
            Prim::Conv { .. } => 2.0 * value.count() as f64 * count(&value.input(1).shape()[..3]) as f64,
            Prim::ConvInput { .. } => 2.0 * value.input(0).count() as f64 * count(&value.input(1).shape()[..3]) as f64,
            ref prim if prim.is_view() || prim.is_leaf() => 0.0,
            _ => value.count() as f64,
        };
        let values = || (0..self.graph.len()).map(|id| self.graph.value(id));
        let computed = values().filter(|&value| work(value) > 0.0 || matches!(value.node().prim, Prim::Input(_)));
        [values().map(work).sum(), computed.map(Value::count).max().unwrap_or(0) as f64]
    }

    pub fn input(&self, shape: &[usize], dtype: DType) -> Result<Value<'_>> {
        check_shape(shape)?;
        let mut inputs = self.inputs.borrow_mut();
        inputs.push(Port { shape: shape.to_vec(), dtype });
        Ok(self.graph.add(Prim::Input(inputs.len() - 1), &[], shape, dtype))
    }

    /// The variable as it is when the run starts.
    pub fn variable(&self, variable: &Rc<Variable>) -> Value<'_> {
        let mut leaves = self.leaves.borrow_mut();
        if let Some(&(_, id)) = leaves.iter().find(|(known, _)| known.id == variable.id) {
            return self.graph.value(id);
        }
        let leaf = variable.leaf(&self.graph);
        leaves.push((variable.clone(), leaf.id));
        leaf
    }

    /// The value last assigned to a variable, or else the variable.
    pub fn latest(&self, variable: &Rc<Variable>) -> Value<'_> {
        let assigned = self.updates.borrow().iter().find(|&&(id, _)| id == variable.id).map(|&(_, node)| node);
        assigned.map_or_else(|| self.variable(variable), |node| self.graph.value(node))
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
        self.variable(variable);
        let mut updates = self.updates.borrow_mut();
        updates.retain(|&(id, _)| id != variable.id);
        updates.push((variable.id, value.cast(variable.dtype).id));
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
            self.assign(&state, self.variable(&state) + 1.0)?;
        }
        let function =
            Function { graph: self.graph.clone(), outputs: outputs.to_vec(), updates: self.updates.borrow().clone() };
        let leaves = self.leaves.borrow();
        let lookup = |id| leaves.iter().find(|(variable, _)| variable.id == id).map(|(variable, _)| variable.clone());
        Plan::new(session, &function, self.inputs.borrow().clone(), &lookup, CompileOptions::default(), hoist)
    }
}
