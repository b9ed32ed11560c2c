//! A graph under construction, with the inputs, variables and weights that it refers to.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Model, Plan, Port, Session, Survey, Variable};
use crate::compile::CompileOptions;
use crate::error::{Result, bail, ensure, error};
use crate::ir::{Binary, DType, Function, Graph, Id, Prim, Value, check_shape, count};
use crate::nn::{Layers, ParamSpec, Weights};

/// Whose weights a trace's layers use.
enum Owner {
    Session(Rc<Session>),
    Model(Rc<Model>),
    /// None yet: the trace only finds out which weights there are.
    Survey(RefCell<Vec<ParamSpec>>),
}

pub(crate) struct Trace {
    pub graph: Rc<Graph>,
    owner: Owner,
    training: bool,
    /// The names of the weights that are not trained.
    frozen: Vec<String>,
    inputs: RefCell<Vec<Port>>,
    /// Each variable has one leaf, so that its gradient counts every use.
    leaves: RefCell<Vec<(Rc<Variable>, Id)>>,
    updates: RefCell<Vec<(u32, Id)>>,
    draws: Cell<u32>,
}

impl Trace {
    fn with(owner: Owner, training: bool, frozen: Vec<String>) -> Self {
        let (inputs, leaves, updates) = Default::default();
        Self { graph: Rc::default(), owner, training, frozen, inputs, leaves, updates, draws: Cell::new(0) }
    }

    pub fn new(session: &Rc<Session>) -> Self {
        Self::with(Owner::Session(session.clone()), false, Vec::new())
    }

    pub fn of_model(model: &Rc<Model>, training: bool, frozen: Vec<String>) -> Self {
        Self::with(Owner::Model(model.clone()), training, frozen)
    }

    /// A trace that adds to the weights already found.
    pub fn surveying(found: Vec<ParamSpec>, training: bool) -> Self {
        Self::with(Owner::Survey(RefCell::new(found)), training, Vec::new())
    }

    /// The weights found, and the work for each of the `examples` traced.
    pub fn survey(&self, examples: usize) -> Survey {
        let work = |value: Value| match value.node().prim {
            Prim::Matmul { .. } => 2.0 * value.count() as f64 * value.input(0).size(value.rank() - 1) as f64,
            Prim::Conv { .. } => 2.0 * value.count() as f64 * count(&value.input(1).shape()[..3]) as f64,
            Prim::ConvInput { .. } => 2.0 * value.input(0).count() as f64 * count(&value.input(1).shape()[..3]) as f64,
            ref prim if prim.is_view() || prim.is_leaf() => 0.0,
            _ => value.count() as f64,
        };
        let specs = if let Owner::Survey(specs) = &self.owner { specs.borrow().clone() } else { Vec::new() };
        let values = || (0..self.graph.len()).map(|id| self.graph.value(id));
        let computed = values().filter(|&value| work(value) > 0.0 || matches!(value.node().prim, Prim::Input(_)));
        let largest = computed.map(Value::count).max().unwrap_or(0) as f64 / examples as f64;
        Survey { specs, work: values().map(work).sum::<f64>() / examples as f64, largest }
    }

    fn session(&self) -> Result<&Rc<Session>> {
        match &self.owner {
            Owner::Session(session) => Ok(session),
            Owner::Model(model) => Ok(&model.session),
            Owner::Survey(_) => bail!(Argument, "a model cannot use a session's variables; use nn.param"),
        }
    }

    pub fn layers(&self) -> Layers<'_> {
        Layers { weights: self, training: self.training }
    }

    pub fn input(&self, shape: &[usize], dtype: DType) -> Result<Value<'_>> {
        check_shape(shape)?;
        let mut inputs = self.inputs.borrow_mut();
        inputs.push(Port { shape: shape.to_vec(), dtype });
        Ok(self.graph.add(Prim::Input(inputs.len() - 1), &[], shape, dtype))
    }

    pub fn variable(&self, variable: &Rc<Variable>) -> Value<'_> {
        let mut leaves = self.leaves.borrow_mut();
        self.graph.value(leaves.iter().find(|(known, _)| known.id == variable.id).map(|&(_, id)| id).unwrap_or_else(
            || {
                leaves.push((variable.clone(), variable.leaf(&self.graph).id));
                self.graph.len() - 1
            },
        ))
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
        ensure!(!variable.half, Unsupported, "assign: an f16 weight cannot be changed on the device");
        self.variable(variable);
        let mut updates = self.updates.borrow_mut();
        updates.retain(|&(id, _)| id != variable.id);
        updates.push((variable.id, value.cast(variable.dtype).id));
        Ok(())
    }

    pub fn compile(&self, outputs: &[Id]) -> Result<Plan> {
        let session = self.session()?;
        if self.draws.get() > 0 {
            let state = session.random_state()?;
            self.assign(&state, self.variable(&state) + 1.0)?;
        }
        let function =
            Function { graph: self.graph.clone(), outputs: outputs.to_vec(), updates: self.updates.borrow().clone() };
        let leaves = self.leaves.borrow();
        let lookup = |id| leaves.iter().find(|(variable, _)| variable.id == id).map(|(variable, _)| variable.clone());
        // What a user wrote in a session runs on every run, as a benchmark of it would expect.
        let hoist = matches!(self.owner, Owner::Model(_));
        Plan::new(session, &function, self.inputs.borrow().clone(), &lookup, CompileOptions::default(), hoist)
    }
}

fn check_shared(known: &ParamSpec, asked: &ParamSpec) -> Result<()> {
    let ParamSpec { name, shape, .. } = known;
    ensure!(
        *shape == asked.shape && known.kind == asked.kind,
        Shape,
        "the weight \"{name}\" has shape {shape:?}, but is now used as {:?}",
        asked.shape
    );
    Ok(())
}

impl Weights for Trace {
    fn get(&self, spec: ParamSpec) -> Result<Value<'_>> {
        match &self.owner {
            Owner::Session(_) => bail!(Argument, "only a model has layers"),
            Owner::Survey(specs) => {
                let stand_in = self.graph.add(Prim::Variable { id: 0, half: false }, &[], &spec.shape, spec.dtype());
                let mut specs = specs.borrow_mut();
                match specs.iter().find(|known| known.name == spec.name) {
                    Some(known) => check_shared(known, &spec)?,
                    None => specs.push(spec),
                }
                Ok(stand_in)
            }
            Owner::Model(model) => {
                let new = || error!(Argument, "the weight \"{}\" was not there when the model was made", spec.name);
                let param = model.param(&spec.name).ok_or_else(new)?;
                check_shared(&param.spec, &spec)?;
                let updated = self.updates.borrow().iter().find(|&&(id, _)| id == param.variable.id).map(|&(_, id)| id);
                let stored = updated.map_or_else(|| self.variable(&param.variable), |id| self.graph.value(id));
                Ok(param.layout.weight(stored, &spec.shape))
            }
        }
    }

    fn update(&self, name: &str, value: Value) -> Result<()> {
        let Owner::Model(model) = &self.owner else { return Ok(()) };
        model.param(name).map_or(Ok(()), |param| self.assign(&param.variable, value))
    }

    fn is_frozen(&self, name: &str) -> bool {
        self.frozen.iter().any(|frozen| frozen == name)
    }

    fn random_key(&self) -> Result<Value<'_>> {
        if let Owner::Survey(_) = self.owner {
            return Ok(self.graph.full(&[], 0.0, DType::I32));
        }
        self.draws.update(|draws| draws + 1);
        Ok(self.variable(&self.session()?.random_state()?).binary(Binary::Hash, f64::from(self.draws.get())))
    }
}
