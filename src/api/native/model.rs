//! A forward function and its weights.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{Layers, safetensors};
use crate::api::session::in_order;
use crate::api::{Shape, Tensor, Value};
use crate::backend::Device;
use crate::error::{Result, bail, ensure};
use crate::formats::Element;
use crate::ir::{DType, Precision};
use crate::nn::ParamKind;
use crate::runtime::{Declarations, Param, Plan, Port, Scope, Session, Storage, Store, devices};

type Forward = dyn Fn(&mut Layers, &[Value]) -> Result<Vec<Value>>;

/// A forward function and its weights, on one device. A clone shares the weights.
///
/// The function is traced, not run: twice when the model is made, and then once for each mode and set of shapes.
///
/// ```
/// use rlx::{DType, Device, Model, Shape, Tensor};
///
/// let model = Model::new(Device::Cpu, 0, &[("x", Shape::new(&[3], DType::F32))], |nn, inputs| {
///     let hidden = nn.linear("hidden", inputs[0], 8)?;
///     let hidden = nn.relu(hidden)?;
///     Ok(vec![nn.linear("out", hidden, 2)?])
/// })?;
/// let x = Tensor::new(&[5, 3], &[0.5; 15])?;
/// assert_eq!(model.predict(&[("x", &x)])?[0].shape().dims(), [5, 2]);
/// assert_eq!(model.weights()?["out.weight"].shape().dims(), [2, 8]);
/// model.load(&model.save()?)?;
/// # Ok::<(), rlx::Error>(())
/// ```
#[derive(Clone)]
pub struct Model {
    pub(super) weights: Rc<Store>,
    inputs: Vec<(String, Shape)>,
    /// Whether only the number of each input's axes is fixed. The forward function then checks their sizes.
    takes_any_size: bool,
    pub(super) forward: Rc<Forward>,
    plans: Plans,
}

/// Compiled plans by the shapes of their inputs, the least recently used first.
#[derive(Clone, Default)]
pub(super) struct Plans(RefCell<Vec<(Vec<Shape>, Rc<Plan>)>>);

impl Plans {
    const MOST: usize = 32;

    /// The plan for these tensors, with them written to it.
    pub fn prepared(&self, tensors: &[&Tensor], compile: &dyn Fn(&[Shape]) -> Result<Plan>) -> Result<Rc<Plan>> {
        let shapes: Vec<Shape> = tensors.iter().map(|tensor| tensor.shape.clone()).collect();
        let known = self.0.borrow().iter().find(|(own, _)| *own == shapes).map(|(_, plan)| plan.clone());
        let plan = known.map_or_else(|| compile(&shapes).map(Rc::new), Ok)?;
        let mut plans = self.0.borrow_mut();
        plans.retain(|(own, _)| *own != shapes);
        plans.push((shapes, plan.clone()));
        if plans.len() > Self::MOST {
            plans.remove(0);
        }
        tensors.iter().enumerate().try_for_each(|(at, tensor)| plan.write(at, 0, &tensor.words))?;
        Ok(plan)
    }
}

/// The scope's layers, and an input of each shape.
pub(super) fn begin<'a>(scope: &'a Scope, shapes: &[Shape]) -> Result<(Layers<'a>, Vec<Value>)> {
    let nn = Layers::new(scope);
    let input = |shape: &Shape| Ok(nn.wrap(scope.trace.input(shape.dims(), shape.dtype())?));
    let inputs = shapes.iter().map(input).collect::<Result<_>>()?;
    Ok((nn, inputs))
}

impl Model {
    /// `inputs` gives each input's name and the shape of one example, without the batch axis. `forward` gets them in
    /// that order. The seed decides the first weights and the dropout, as it does in JavaScript.
    pub fn new(
        device: Device,
        seed: u64,
        inputs: &[(&str, Shape)],
        forward: impl Fn(&mut Layers, &[Value]) -> Result<Vec<Value>> + 'static,
    ) -> Result<Self> {
        let names: Vec<(&str, ())> = inputs.iter().map(|&(name, _)| (name, ())).collect();
        in_order("model", &names.iter().map(|&(name, ())| name).collect::<Vec<_>>(), &names)?;
        let batch_of_two = |(_, shape): &(&str, Shape)| Shape::new(&[&[2], shape.dims()].concat(), shape.dtype());
        let (declarations, shapes) = (Declarations::default(), inputs.iter().map(batch_of_two).collect::<Vec<_>>());
        // A function may use some weights in one mode only.
        for training in [true, false] {
            let scope = Scope::declaring(&declarations, training);
            let (mut nn, values) = begin(&scope, &shapes)?;
            forward(&mut nn, &values)?;
        }
        devices::reopen(device);
        let fresh = Storage {
            precision: Precision::F32,
            is_chosen: false,
            is_loaded: false,
            is_optional: false,
            is_shifted: false,
        };
        Ok(Self {
            weights: Store::new(&Session::new(device, seed)?, &declarations.specs.take(), &|_| fresh)?,
            inputs: inputs.iter().map(|(name, shape)| (name.to_string(), shape.clone())).collect(),
            takes_any_size: false,
            forward: Rc::new(forward),
            plans: Plans::default(),
        })
    }

    /// A model of weights that are there already.
    pub(super) fn of_any_size(
        weights: &Rc<Store>,
        inputs: Vec<(String, Shape)>,
        forward: impl Fn(&mut Layers, &[Value]) -> Result<Vec<Value>> + 'static,
    ) -> Self {
        Self {
            weights: weights.clone(),
            inputs,
            takes_any_size: true,
            forward: Rc::new(forward),
            plans: Plans::default(),
        }
    }

    /// A batch, in the order of the model's inputs.
    pub(super) fn checked<'t>(&self, given: &[(&str, &'t Tensor)]) -> Result<Vec<&'t Tensor>> {
        let names: Vec<&str> = self.inputs.iter().map(|(name, _)| &name[..]).collect();
        let tensors = in_order("model", &names, given)?;
        for ((name, example), tensor) in self.inputs.iter().zip(&tensors) {
            let (dims, dtype) = (tensor.shape.dims(), tensor.shape.dtype());
            ensure!(
                dtype == example.dtype(),
                Argument,
                "the input \"{name}\" needs {} values, not {dtype}",
                example.dtype()
            );
            let batch = tensors[0].shape.dims().first().copied().unwrap_or(1);
            let needed = [&[batch], example.dims()].concat();
            let fits = dims == needed || (self.takes_any_size && dims.len() == needed.len());
            ensure!(fits, Shape, "the input \"{name}\" has shape {dims:?}, but must be {needed:?}");
        }
        Ok(tensors)
    }

    /// The function's outputs for one batch, in evaluation mode.
    pub fn predict(&self, inputs: &[(&str, &Tensor)]) -> Result<Vec<Tensor>> {
        let plan = self.plans.prepared(&self.checked(inputs)?, &|shapes| {
            let scope = Scope::evaluating(&self.weights);
            let (mut nn, values) = begin(&scope, shapes)?;
            let outputs = (self.forward)(&mut nn, &values)?;
            let nodes = outputs.iter().map(|&output| Ok(nn.traced(output)?.id)).collect::<Result<Vec<_>>>()?;
            scope.trace.compile(&nodes, true)
        })?;
        plan.run()?;
        Tensor::outputs(&plan)
    }

    /// Every weight in PyTorch's layout, running statistics included.
    pub fn weights(&self) -> Result<BTreeMap<String, Tensor>> {
        let read = |param: &Param| {
            let port = Port { shape: param.spec.shape.clone(), dtype: param.spec.dtype() };
            let mut tensor = Tensor::read(&port, param.variable.read(true))?;
            if let Some(decode) = param.decoder() {
                tensor.words = decode(&tensor.words)?;
            }
            Ok((param.spec.name.clone(), tensor))
        };
        self.weights.params.iter().map(read).collect()
    }

    /// A safetensors file, which JavaScript's `model.load` and PyTorch's `load_state_dict` read.
    pub fn save(&self) -> Result<Vec<u8>> {
        safetensors::write(&self.weights()?, true)
    }

    /// Reads a safetensors file. One with a missing, misshapen or unknown weight is refused, and changes nothing.
    pub fn load(&self, file: &[u8]) -> Result<()> {
        let (tensors, metadata) = safetensors::read(file)?;
        let (mut staged, mut used) = (Vec::new(), BTreeSet::new());
        for param in &self.weights.params {
            let (name, needed) = (&param.spec.name, Shape::new(&param.spec.shape, param.spec.dtype()));
            // Of tied weights, safetensors' `save_model` stores one. Its metadata maps each other name to that one.
            let stored = metadata.get(name).filter(|_| !tensors.contains_key(name)).unwrap_or(name);
            used.insert(stored);
            match tensors.get(stored) {
                Some(tensor) if tensor.shape == needed => staged.push((param, tensor)),
                Some(tensor) => {
                    bail!(Shape, "the weight \"{name}\" is {:?}, but the model needs {needed:?}", tensor.shape)
                }
                None if param.spec.kind == ParamKind::Counter => {}
                None => bail!(Format, "the file is missing the tensor \"{name}\""),
            }
        }
        // PyTorch saves tables of integers beside its weights, and a trainer's checkpoint has the optimizer's state.
        for (name, tensor) in tensors.iter().filter(|(name, _)| !used.contains(name)) {
            let is_extra = tensor.shape.dtype() == DType::I32 || name.starts_with("optimizer.");
            ensure!(is_extra, Format, "the file has the tensor \"{name}\", which the model lacks");
        }
        for (param, tensor) in staged {
            let element = if tensor.shape.dtype() == DType::I32 { Element::I32 } else { Element::F32 };
            param.write(element, &mut safetensors::bytes_of(bytemuck::cast_slice(&tensor.words)))?;
        }
        Ok(())
    }
}
