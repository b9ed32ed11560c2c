//! A function compiled for one set of shapes, and linked to its buffers.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::hoisted::{self, Hoisted};
use super::lease::{Lease, Linked};
use super::scratch::Scratch;
use super::{Session, Variable};
use crate::backend::{Buffer, Host, Pending, ready};
use crate::compile::{self, CompileOptions};
use crate::error::{Result, ensure, error};
use crate::ir::{DType, Function, Id, IndexCheck, count};
use crate::memory;
use crate::ops::check_indices;
use crate::program::{Role, Verified};

/// Room that compiling asks for, for each node, and linking for each kernel. A graph of nothing but products, which
/// take the most, needs about 2,300 bytes for the two together.
const COMPILE_BYTES: usize = 1024;
const LINK_BYTES: usize = 2048;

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
    /// For each kernel, the layer that it serves. Only a trace knows them.
    pub layers: Vec<Rc<str>>,
    checks: Vec<IndexCheck>,
    /// The slot of each input that a kernel reads.
    input_slots: Vec<Option<usize>>,
    /// Each variable that it uses, in the order of their slots, and whether it writes it.
    pub(super) variables: Vec<(Rc<Variable>, bool)>,
    hoisted: Vec<Rc<Hoisted>>,
    scratch: Rc<Scratch>,
    lease: Rc<Lease>,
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
        memory::ensure_room(function.graph.len(), COMPILE_BYTES, "compiling")?;
        let mut optimised = compile::optimise(function, &session.backend.target(), options)?;
        let mut hoisted = Vec::new();
        if hoist {
            (optimised, hoisted) = hoisted::hoist(session, &optimised, lookup, options)?;
        }
        let results: Vec<&Rc<Variable>> = hoisted.iter().flat_map(|group| &group.results).collect();
        let places: FxHashMap<u32, usize> = results.iter().enumerate().map(|(at, result)| (result.id, at)).collect();
        let lookup = |id| places.get(&id).map(|&at| results[at].clone()).or_else(|| lookup(id));
        let plan = Self::generate(session, &optimised, &lookup, options, session.scratch.clone())?;

        let mut input_slots = vec![None; inputs.len()];
        for (at, slot) in plan.program.buffers.iter().enumerate() {
            if let Role::Input(input) = slot.role {
                input_slots[input] = Some(at);
            }
        }
        Ok(Self { inputs, input_slots, checks: function.graph.index_checks.borrow().clone(), hoisted, ..plan })
    }

    /// The plan of an optimised function that has no inputs.
    pub(super) fn generate(
        session: &Rc<Session>,
        function: &Function,
        lookup: Lookup,
        options: CompileOptions,
        scratch: Rc<Scratch>,
    ) -> Result<Self> {
        memory::ensure_room(function.graph.len(), COMPILE_BYTES, "compiling")?;
        let program = compile::generate(function, &session.backend.target(), options).verify()?;
        let updated: FxHashMap<u32, Id> = function.updates.iter().copied().collect();
        let mut variables = Vec::new();
        for slot in &program.buffers {
            let Role::Variable(id) = slot.role else { continue };
            let variable =
                lookup(id).ok_or_else(|| error!(Argument, "the graph uses a variable of another session"))?;
            variables.push((variable, updated.contains_key(&id)));
        }
        let outputs = function.outputs.iter().map(|&id| function.graph.value(id));
        let plan = Self {
            outputs: outputs.map(|value| Port { shape: value.shape().to_vec(), dtype: value.dtype() }).collect(),
            session: session.clone(),
            program,
            variables,
            scratch,
            lease: Lease::new(session.device),
            inputs: Vec::new(),
            layers: Vec::new(),
            checks: Vec::new(),
            input_slots: Vec::new(),
            hoisted: Vec::new(),
        };
        plan.linked().map(|_| plan)
    }

    /// Links it first, if it has no buffers.
    fn linked(&self) -> Result<Rc<Linked>> {
        if let Some(linked) = self.lease.get() {
            return Ok(linked);
        }
        let (backend, slots) = (&self.session.backend, &self.program.buffers);
        let is_scratch = |role: &Role| matches!(role, Role::Input(_) | Role::Scratch);
        let lens: Vec<usize> = slots.iter().filter(|slot| is_scratch(&slot.role)).map(|slot| slot.len).collect();
        let mut scratch = self.scratch.lend(&self.session, &lens)?.into_iter();
        let mut variables = self.variables.iter();
        let mut buffers = Vec::new();
        for slot in slots {
            buffers.extend(match &slot.role {
                Role::Input(_) | Role::Scratch => scratch.next(),
                Role::Constant(words) => Some(backend.alloc(slot.len).inspect(|buffer| buffer.write(0, words))?),
                Role::Variable(_) => variables.next().map(|(variable, _)| variable.buffer()).transpose()?,
            });
        }
        memory::ensure_room(self.program.kernels.len(), LINK_BYTES, "linking")?;
        Ok(self.lease.set(Linked { executable: backend.link(&self.program, &buffers)?, buffers }))
    }

    /// Whether it uses a variable that has been disposed.
    pub fn is_stale(&self) -> bool {
        self.variables.iter().any(|(variable, _)| variable.is_disposed())
            || self.hoisted.iter().any(|group| group.plan.is_stale())
    }

    /// The bytes of its constants, and of the hoisted values that no other plan uses.
    pub fn private_bytes(&self) -> f64 {
        let constants = self.program.buffers.iter().filter(|slot| matches!(slot.role, Role::Constant(_)));
        let own = self.hoisted.iter().filter(|group| Rc::strong_count(group) == 1);
        // A constant is kept in the program as well as on the device.
        let words: f64 = constants.map(|slot| 2.0 * slot.len as f64).sum();
        4.0 * (words + own.flat_map(|group| &group.results).map(|result| result.words() as f64).sum::<f64>())
    }

    /// Until it is known that all its shaders have compiled, what completes when they have, or fails.
    pub fn compiling(&self) -> Option<Pending<()>> {
        let plans = self.hoisted.iter().map(|group| &group.plan).chain([self]);
        let waits: Vec<Pending<()>> = plans.filter_map(|plan| plan.lease.get()?.executable.compiling()).collect();
        if waits.is_empty() {
            return None;
        }
        Some(Box::pin(async {
            for wait in waits {
                wait.await?;
            }
            Ok(())
        }))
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
        if let Some(buffer) = self.input_buffer(input)? {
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
        let Some(buffer) = self.input_buffer(input)? else { return Ok(()) };
        self.session.copy(&variable.buffer()?, &buffer, count(shape))
    }

    /// None for an input that no kernel reads.
    fn input_buffer(&self, input: usize) -> Result<Option<Rc<dyn Buffer>>> {
        let linked = self.linked()?;
        Ok(self.input_slots[input].map(|slot| linked.buffers[slot].clone()))
    }

    /// Does all that comes before a run, and returns what to run.
    pub fn start(&self) -> Result<Rc<Linked>> {
        self.session.backend.status()?;
        ensure!(!self.is_stale(), Disposed, "the program uses a variable that has been disposed");
        let linked = self.linked()?;
        linked.executable.status()?;
        self.hoisted.iter().try_for_each(|group| group.refresh())?;
        self.variables.iter().filter(|(_, written)| *written).for_each(|(variable, _)| variable.touch());
        Ok(linked)
    }

    pub fn run(&self) -> Result<()> {
        self.start().map(|linked| linked.executable.run())
    }

    /// The buffers of the run that has just been queued.
    fn latest(&self) -> Result<Rc<Linked>> {
        self.lease.get().ok_or_else(|| error!(Limit, "the results of a run were dropped for want of memory"))
    }

    /// Must be called before anything else in the session runs.
    pub fn read(&self, output: usize, now: bool) -> Pending<Host> {
        self.read_first(output, count(&self.outputs[output].shape), now)
    }

    /// Like `read`, for an output's first `len` elements.
    pub fn read_first(&self, output: usize, len: usize, now: bool) -> Pending<Host> {
        self.if_compiled(match self.latest() {
            Ok(linked) => linked.buffers[self.program.outputs[output]].read(len, now),
            Err(cause) => ready(Err(cause)),
        })
    }

    /// What is being read of its results, which fails too if a shader turns out not to have compiled.
    pub fn if_compiled(&self, words: Pending<Host>) -> Pending<Host> {
        let Some(compiling) = self.compiling() else { return words };
        Box::pin(async {
            let words = words.await?;
            compiling.await.map(|()| words)
        })
    }

    /// Like `read`, but the result stays on the device, in a variable of its own.
    pub fn keep(&self, output: usize) -> Result<Rc<Variable>> {
        let (linked, Port { shape, dtype }) = (self.latest()?, &self.outputs[output]);
        let variable = Variable::new(&self.session.backend, shape, *dtype)?;
        self.session.copy(&linked.buffers[self.program.outputs[output]], &variable.buffer()?, count(shape))?;
        Ok(variable)
    }
}
