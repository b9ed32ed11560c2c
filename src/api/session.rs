//! Compiling a graph, and running it.

use std::rc::Rc;

use super::{Elements, Graph, Shape, Tensor};
use crate::backend::Device;
use crate::compile::CompileOptions;
use crate::error::{Result, ensure, error};
use crate::formats::stored;
use crate::ir::Encoding;
use crate::runtime::{self, Plan, Port, Variable, devices};

/// Whether a [`Session`] can be opened on `device`.
pub fn is_available(device: Device) -> bool {
    devices::get(device).is_ok()
}

/// Compiles graphs for one device. The graphs that it compiles share their scratch memory.
pub struct Session(Rc<runtime::Session>);

impl Session {
    /// Opens the device, or a fresh one if it was lost. No other device is ever used in its place.
    pub fn new(device: Device) -> Result<Self> {
        devices::reopen(device);
        runtime::Session::new(device, 0).map(Self)
    }

    /// The device that it runs on.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// Compiles with every optimisation.
    pub fn compile(&self, graph: &Graph) -> Result<CompiledGraph> {
        self.compile_with(graph, CompileOptions::default())
    }

    /// Compiles with the chosen optimisations.
    pub fn compile_with(&self, graph: &Graph, options: CompileOptions) -> Result<CompiledGraph> {
        self.compile_plan(graph, options, false)
    }

    /// With `hoist`, work on parameters alone is done once, as it is in a model.
    pub(crate) fn compile_plan(&self, graph: &Graph, options: CompileOptions, hoist: bool) -> Result<CompiledGraph> {
        ensure!(
            graph.function.roots().next().is_some(),
            Argument,
            "the graph computes nothing: call set_outputs or assign"
        );
        let allocate = |(name, shape, encoding): &(String, Shape, Encoding)| {
            let variable = Variable::encoded(&self.0.backend, shape.dims(), shape.dtype(), *encoding)?;
            Ok(Parameter { name: name.clone(), variable, is_set: false })
        };
        let params: Vec<Parameter> = graph.params.iter().map(allocate).collect::<Result<_>>()?;
        let ports =
            graph.inputs.iter().map(|(_, shape)| Port { shape: shape.dims().to_vec(), dtype: shape.dtype() }).collect();
        let lookup = |id: u32| params.get(id as usize).map(|param| param.variable.clone());
        let plan = Plan::new(&self.0, &graph.function, ports, &lookup, options, hoist)?;
        Ok(CompiledGraph { plan, inputs: graph.inputs.clone(), params })
    }
}

/// The inputs in the order of `names`, each of which must be given once.
pub(super) fn in_order<T: Copy>(owner: &str, names: &[&str], given: &[(&str, T)]) -> Result<Vec<T>> {
    for (at, (name, _)) in given.iter().enumerate() {
        ensure!(names.contains(name), Argument, "the {owner} has no input \"{name}\"");
        ensure!(
            given[..at].iter().all(|(earlier, _)| earlier != name),
            Argument,
            "the input \"{name}\" is given twice"
        );
    }
    let find = |name: &&str| {
        let found = given.iter().find(|(given, _)| given == name);
        found.map(|&(_, input)| input).ok_or_else(|| error!(Argument, "the input \"{name}\" is missing"))
    };
    names.iter().map(find).collect()
}

struct Parameter {
    name: String,
    variable: Rc<Variable>,
    is_set: bool,
}

/// A graph that is ready to run, with its own parameters.
pub struct CompiledGraph {
    plan: Plan,
    inputs: Vec<(String, Shape)>,
    params: Vec<Parameter>,
}

impl CompiledGraph {
    fn position(&self, name: &str) -> Result<usize> {
        self.params
            .iter()
            .position(|param| param.name == name)
            .ok_or_else(|| error!(Argument, "the graph has no parameter \"{name}\""))
    }

    /// Copies a parameter's values to the device. Every parameter must be set before the first run.
    pub fn set_param(&mut self, name: &str, data: &dyn Elements) -> Result<()> {
        let at = self.position(name)?;
        let Parameter { variable, is_set, .. } = &mut self.params[at];
        let elements = Shape::new(&variable.shape, variable.dtype).check(name, data)?;
        match variable.encoding {
            Encoding::Plain => variable.write(0, elements)?,
            encoding => variable.write(0, &stored::encode(encoding, elements)?)?,
        }
        *is_set = true;
        Ok(())
    }

    /// A parameter's present values.
    pub fn param(&self, name: &str) -> Result<Tensor> {
        let variable = &self.params[self.position(name)?].variable;
        Tensor::read(&Port { shape: variable.shape.clone(), dtype: variable.dtype }, variable.read(true))
    }

    /// Runs on the named inputs, and returns the outputs in the order of [`Graph::set_outputs`].
    pub fn run(&mut self, inputs: &[(&str, &dyn Elements)]) -> Result<Vec<Tensor>> {
        for Parameter { name, is_set, .. } in &self.params {
            ensure!(*is_set, Argument, "the parameter \"{name}\" has not been set");
        }
        let names: Vec<&str> = self.inputs.iter().map(|(name, _)| &name[..]).collect();
        for (at, ((name, shape), given)) in self.inputs.iter().zip(in_order("graph", &names, inputs)?).enumerate() {
            self.plan.write(at, 0, shape.check(name, given)?)?;
        }
        self.plan.run()?;
        Tensor::outputs(&self.plan)
    }

    /// The kernels and buffers that the graph compiled to, as text.
    pub fn explain(&self) -> String {
        self.plan.program.to_string()
    }
}
