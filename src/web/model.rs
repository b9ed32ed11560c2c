//! Handles to models and trainers.

use std::rc::Rc;

use js_sys::{Array, Promise, Uint8Array, Uint32Array};
use wasm_bindgen::prelude::*;

use super::attributes::Attributes;
use super::convert::{bytes_of, promise};
use super::session::{PlanHandle, SessionHandle, VariableHandle};
use super::trace::TraceHandle;
use crate::error::{Result, error};
use crate::formats::Element;
use crate::ir::DType;
use crate::models::{Architecture, bert::BertConfig, resnet::ResNet, vision::Vision};
use crate::nn::{Method, Optimizer, ParamSpec};
use crate::runtime::{Model, Param, Survey, Trace, Trainer};

/// A model that has no device yet: its weights' names and shapes, and its forward function if that is in Rust.
#[wasm_bindgen]
pub struct Blueprint {
    survey: Survey,
    architecture: Option<Rc<dyn Architecture>>,
    /// BERT's width and its number of positions.
    sizes: Vec<usize>,
}

impl Blueprint {
    pub(super) fn of(architecture: Rc<dyn Architecture>) -> Result<Self> {
        Ok(Self { survey: Survey::of(&*architecture)?, architecture: Some(architecture), sizes: Vec::new() })
    }
}

/// Each is [name, shape, kind].
pub(super) fn describe(specs: &mut dyn Iterator<Item = &ParamSpec>) -> Array {
    let shape = |spec: &ParamSpec| spec.shape.iter().map(|&size| JsValue::from(size)).collect::<Array>();
    specs.map(|spec| Array::of3(&spec.name.as_str().into(), &shape(spec), &(spec.kind as u8).into())).collect()
}

#[wasm_bindgen]
impl Blueprint {
    /// For a forward function in JavaScript, which `survey` and `learn` then examine.
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self { survey: Survey { specs: Vec::new(), work: 0.0, largest: 0.0 }, architecture: None, sizes: Vec::new() }
    }

    pub fn vision(slug: &str) -> Result<Self> {
        Self::of(Rc::new(Vision::named(slug)?))
    }

    pub fn resnet(config: &str, classes: Option<usize>) -> Result<Self> {
        Self::of(Rc::new(ResNet::from_config(config, classes)?))
    }

    pub fn bert(config: &str) -> Result<Self> {
        let config = BertConfig::parse(config)?;
        Ok(Self { sizes: vec![config.hidden, config.positions], ..Self::of(Rc::new(config))? })
    }

    pub fn survey(&self, training: bool) -> TraceHandle {
        TraceHandle(Trace::surveying(self.survey.specs.clone(), training))
    }

    pub fn learn(&mut self, trace: &TraceHandle, examples: usize) {
        self.survey = trace.0.survey(examples);
    }

    pub fn work(&self) -> f64 {
        self.survey.work
    }

    pub fn largest(&self) -> f64 {
        self.survey.largest
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.sizes.clone()
    }

    /// One example's shape, for the first input.
    pub fn example(&self) -> Vec<usize> {
        self.architecture
            .iter()
            .flat_map(|architecture| architecture.example())
            .next()
            .map_or(Vec::new(), |(shape, _)| shape)
    }

    #[wasm_bindgen(unchecked_return_type = "[string, number[], number][]")]
    pub fn weights(&self) -> Array {
        describe(&mut self.survey.specs.iter())
    }

    pub fn is_fresh(&self, name: &str) -> bool {
        self.architecture.as_ref().is_some_and(|architecture| architecture.is_fresh(name))
    }

    /// `half` has a flag for each weight.
    pub fn build(&self, session: &SessionHandle, half: &[u8], pretrained: bool) -> Result<ModelHandle> {
        let is_loaded = |name: &str| pretrained && !self.is_fresh(name);
        let model = Model::new(session.0.clone(), &self.survey.specs, &|at| half.get(at) == Some(&1), &is_loaded)?;
        Ok(ModelHandle { model, architecture: self.architecture.clone() })
    }
}

fn read(param: &Param) -> Promise {
    let (stored, decoder) = (param.variable.read(false), param.decoder());
    promise(Box::pin(async move {
        let stored = stored.await?;
        decoder.map_or(Ok(stored.clone()), |decode| Ok(Uint32Array::from(&decode(&stored.to_vec())?[..])))
    }))
}

/// `bytes` are f32, or i32 for a counter.
fn write(param: &Param, bytes: &Uint8Array) -> Result<()> {
    param.write(if param.spec.dtype() == DType::I32 { Element::I32 } else { Element::F32 }, &mut bytes_of(bytes))
}

#[wasm_bindgen]
pub struct ModelHandle {
    pub(super) model: Rc<Model>,
    architecture: Option<Rc<dyn Architecture>>,
}

impl ModelHandle {
    fn architecture(&self) -> Result<&dyn Architecture> {
        self.architecture.as_deref().ok_or_else(|| error!(Argument, "the model is not built in"))
    }
}

#[wasm_bindgen]
impl ModelHandle {
    /// In evaluation mode.
    pub fn trace(&self) -> TraceHandle {
        TraceHandle(Trace::of_model(&self.model, false, Vec::new()))
    }

    pub fn forward(&self, trace: &TraceHandle, inputs: &[usize]) -> Result<usize> {
        Ok(self.architecture()?.forward(trace.0.layers(), &trace.values(inputs)?)?.id)
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<Uint32Array>")]
    pub fn read(&self, weight: usize) -> Promise {
        read(&self.model.params[weight])
    }

    pub fn write(&self, weight: usize, bytes: &Uint8Array) -> Result<()> {
        write(&self.model.params[weight], bytes)
    }

    /// Fails if `write` would.
    pub fn check(&self, weight: usize, bytes: &Uint8Array) -> Result<()> {
        self.model.params[weight].check(&mut bytes_of(bytes))
    }

    pub fn load(&self, name: &str, dtype: &str, shape: &[usize], bytes: &Uint8Array) -> Result<()> {
        let name = self.architecture.as_ref().map_or(name.into(), |architecture| architecture.weight_name(name));
        self.model.load(&name, dtype, shape, &mut bytes_of(bytes))
    }

    pub fn finish_loading(&self) -> Result<()> {
        self.model.finish_loading()
    }

    /// `trained` has a flag for each weight. `settings` are in the order that is read here.
    pub fn trainer(&self, optimizer: &str, settings: &[f64], trained: &[u8]) -> Result<TrainerHandle> {
        let from = &mut Attributes(settings);
        let sgd = Method::Sgd { momentum: from.take("momentum")?, nesterov: from.take("nesterov")? };
        let adam = Method::Adam { betas: from.take("betas")?, eps: from.take("eps")?, decoupled: optimizer == "adamw" };
        let method = if optimizer == "sgd" { sgd } else { adam };
        let optimizer =
            Optimizer { method, weight_decay: from.take("weightDecay")?, clip_norm: from.take("clipNorm")? };
        Trainer::new(&self.model, optimizer, &|at| trained.get(at) == Some(&1)).map(TrainerHandle)
    }
}

#[wasm_bindgen]
pub struct TrainerHandle(Trainer);

#[wasm_bindgen]
impl TrainerHandle {
    /// In training mode.
    pub fn trace(&self) -> TraceHandle {
        TraceHandle(self.0.trace())
    }

    pub fn compile(
        &self,
        trace: &TraceHandle,
        loss: usize,
        examples: usize,
        hits: Option<usize>,
    ) -> Result<PlanHandle> {
        self.0
            .compile(&trace.0, trace.value(loss)?, examples, hits.map(|id| trace.value(id)).transpose()?)
            .map(PlanHandle)
    }

    pub fn set_rate(&self, lr: f64, step: u32) -> Result<()> {
        self.0.set_rate(lr, step)
    }

    pub fn meter(&self, meter: usize) -> VariableHandle {
        VariableHandle(self.0.meters[meter].clone())
    }

    /// The optimizer's tensors.
    #[wasm_bindgen(unchecked_return_type = "[string, number[], number][]")]
    pub fn weights(&self) -> Array {
        describe(&mut self.0.state.iter().map(|part| &part.spec))
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<Uint32Array>")]
    pub fn read(&self, part: usize) -> Promise {
        read(&self.0.state[part])
    }

    pub fn write(&self, part: usize, bytes: &Uint8Array) -> Result<()> {
        write(&self.0.state[part], bytes)
    }
}
