//! A function compiled for one set of shapes, and linked to its buffers.

use std::cell::Cell;
use std::rc::Rc;

use super::{Session, Variable};
use crate::backend::{Buffer, Executable, Host, Pending};
use crate::compile::{self, CompileOptions};
use crate::error::{Result, ensure, error};
use crate::ir::{DType, Function, IndexCheck, Node, count};
use crate::ops::check_indices;
use crate::program::{Role, Verified};

/// An input or an output.
#[derive(Clone)]
pub(crate) struct Port {
    pub shape: Vec<usize>,
    pub dtype: DType,
}

pub(crate) struct Plan {
    pub session: Rc<Session>,
    pub program: Verified,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    checks: Vec<IndexCheck>,
    buffers: Vec<Rc<dyn Buffer>>,
    executable: Box<dyn Executable>,
    /// Each variable that it uses, and whether it writes it.
    variables: Vec<(Rc<Variable>, bool)>,
    prepared: Vec<Rc<Prepared>>,
}

/// A value that depends on weights alone. Plans of every shape share it, and it is redone when a weight changes.
pub(super) struct Prepared {
    /// The graph that computes it, which also names it.
    nodes: Vec<Rc<Node>>,
    variable: Rc<Variable>,
    plan: Plan,
    /// The sum of the weights' versions when it was last computed.
    computed_at: Cell<Option<u64>>,
}

/// Finds the variable that a graph's id stands for.
pub(crate) type Lookup<'a> = &'a dyn Fn(u32) -> Option<Rc<Variable>>;

impl Plan {
    /// With `hoist`, work on weights alone is done once and not on every run.
    pub fn new(
        session: &Rc<Session>,
        function: &Function,
        inputs: Vec<Port>,
        lookup: Lookup,
        options: CompileOptions,
        hoist: bool,
    ) -> Result<Self> {
        let mut optimised = compile::optimise(function, &session.backend.target(), options)?;
        let (mut prepared, mut failure) = (Vec::new(), Ok(()));
        if hoist {
            optimised = compile::hoist(&optimised, &mut |part| {
                let found = Prepared::find(session, part, lookup, options).map_err(|cause| failure = Err(cause));
                prepared.extend(found.clone());
                found.map_or(0, |found| found.variable.id)
            });
        }
        failure?;
        let lookup = |id| {
            prepared
                .iter()
                .map(|found| &found.variable)
                .find(|variable| variable.id == id)
                .cloned()
                .or_else(|| lookup(id))
        };
        let plan = Self::link(session, &optimised, &lookup, options, &mut session.scratch_lender())?;
        Ok(Self { inputs, checks: function.graph.index_checks.borrow().clone(), prepared, ..plan })
    }

    fn link(
        session: &Rc<Session>,
        function: &Function,
        lookup: Lookup,
        options: CompileOptions,
        scratch: &mut dyn FnMut(usize) -> Result<Rc<dyn Buffer>>,
    ) -> Result<Self> {
        let backend = &session.backend;
        let program = compile::generate(function, &backend.target(), options).verify()?;
        let (mut buffers, mut variables) = (Vec::new(), Vec::new());
        for slot in &program.buffers {
            buffers.push(match slot.role {
                Role::Input(_) | Role::Scratch => scratch(slot.len)?,
                Role::Constant(ref words) => backend.alloc(slot.len).inspect(|buffer| buffer.write(0, words))?,
                Role::Variable(id) => {
                    let variable =
                        lookup(id).ok_or_else(|| error!(Argument, "the graph uses a variable of another session"))?;
                    variables.push((variable.clone(), function.updates.iter().any(|&(updated, _)| updated == id)));
                    variable.buffer()?
                }
            });
        }
        let outputs = function.outputs.iter().map(|&id| function.graph.value(id));
        Ok(Self {
            executable: backend.link(&program, &buffers)?,
            outputs: outputs.map(|value| Port { shape: value.shape().to_vec(), dtype: value.dtype() }).collect(),
            session: session.clone(),
            program,
            buffers,
            variables,
            inputs: Vec::new(),
            checks: Vec::new(),
            prepared: Vec::new(),
        })
    }

    /// Whether it uses a variable that has been disposed.
    pub fn is_stale(&self) -> bool {
        self.variables.iter().any(|(variable, _)| variable.is_disposed())
            || self.prepared.iter().any(|prepared| prepared.plan.is_stale())
    }

    /// Whether writing this input can be refused for its values.
    pub fn is_checked(&self, input: usize) -> bool {
        self.checks.iter().any(|check| check.input == input)
    }

    /// Fails if `write` would.
    pub fn check(&self, input: usize, offset: usize, words: &[u32]) -> Result<()> {
        let Port { shape, dtype } = &self.inputs[input];
        ensure!(offset + words.len() <= count(shape), Shape, "too many values for an input of shape {shape:?}");
        let mut checks = self.checks.iter().filter(|check| check.input == input);
        checks.try_for_each(|check| check_indices(check, *dtype, offset, words))
    }

    /// Writes part of an input for the next run. `offset` is a multiple of 4.
    pub fn write(&self, input: usize, offset: usize, words: &[u32]) -> Result<()> {
        self.check(input, offset, words)?;
        if let Some(buffer) = self.input_buffer(input) {
            buffer.write(offset, words);
        }
        Ok(())
    }

    /// Sets an input from the device. Its values cannot be checked there, so they count as computed.
    pub fn feed(&self, input: usize, variable: &Variable) -> Result<()> {
        let Port { shape, dtype } = &self.inputs[input];
        let fits = variable.shape == *shape && variable.dtype == *dtype && variable.encoding.is_plain();
        ensure!(fits, Shape, "an input of shape {shape:?} cannot take a variable of shape {:?}", variable.shape);
        self.session.check_device(&variable.backend)?;
        self.input_buffer(input).map_or(Ok(()), |buffer| self.session.copy(&variable.buffer()?, buffer, count(shape)))
    }

    /// None for an input that no kernel reads.
    fn input_buffer(&self, input: usize) -> Option<&Rc<dyn Buffer>> {
        self.program.buffers.iter().position(|slot| slot.role == Role::Input(input)).map(|slot| &self.buffers[slot])
    }

    /// Does all that comes before a run, and returns what to run.
    pub fn start(&self) -> Result<&dyn Executable> {
        self.session.backend.status()?;
        ensure!(!self.is_stale(), Disposed, "the program uses a variable that has been disposed");
        self.prepared.iter().try_for_each(|prepared| prepared.refresh())?;
        self.variables.iter().filter(|(_, written)| *written).for_each(|(variable, _)| variable.touch());
        Ok(&*self.executable)
    }

    pub fn run(&self) -> Result<()> {
        self.start().map(Executable::run)
    }

    /// Must be called before anything else in the session runs.
    pub fn read(&self, output: usize, now: bool) -> Pending<Host> {
        self.buffers[self.program.outputs[output]].read(count(&self.outputs[output].shape), now)
    }

    /// Like `read`, but the result stays on the device, in a variable of its own.
    pub fn keep(&self, output: usize) -> Result<Rc<Variable>> {
        let Port { shape, dtype } = &self.outputs[output];
        let variable = Variable::new(&self.session.backend, shape, *dtype)?;
        self.session.copy(&self.buffers[self.program.outputs[output]], &variable.buffer()?, count(shape))?;
        Ok(variable)
    }
}

impl Prepared {
    fn find(
        session: &Rc<Session>,
        mut function: Function,
        lookup: Lookup,
        options: CompileOptions,
    ) -> Result<Rc<Self>> {
        let graph = function.graph.clone();
        let nodes: Vec<Rc<Node>> = (0..graph.len()).map(|id| graph.value(id).node()).collect();
        let mut known = session.prepared.borrow_mut();
        known.retain(|prepared| prepared.strong_count() > 0);
        if let Some(found) =
            known.iter().filter_map(|prepared| prepared.upgrade()).find(|prepared| prepared.nodes == nodes)
        {
            return Ok(found);
        }
        let result = graph.value(function.outputs.remove(0));
        let variable = Variable::new(&session.backend, &result.shape(), result.dtype())?;
        function.updates.push((variable.id, result.id));
        let lookup = |id| if id == variable.id { Some(variable.clone()) } else { lookup(id) };
        // It runs after the inputs of the plan that needs it are written, so it cannot share that plan's scratch.
        let plan = Plan::link(session, &function, &lookup, options, &mut |len| session.backend.alloc(len))?;
        let prepared = Rc::new(Self { nodes, variable, plan, computed_at: Cell::new(None) });
        known.push(Rc::downgrade(&prepared));
        Ok(prepared)
    }

    fn refresh(&self) -> Result<()> {
        let version =
            self.plan.variables.iter().filter(|(_, written)| !written).map(|(weight, _)| weight.version.get()).sum();
        if self.computed_at.get() != Some(version) {
            self.plan.run()?;
            self.computed_at.set(Some(version));
        }
        Ok(())
    }
}
