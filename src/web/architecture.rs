//! Handles to networks that are written in Rust. To the SDK each is a forward function like any other.

use js_sys::Array;
use wasm_bindgen::prelude::*;

use super::adapter::adaptable;
use super::attributes::{Attribute, choices};
use super::trace::TraceHandle;
use crate::error::Result;
use crate::models::description::Description;
use crate::models::pretrained::{Origin, Parts, Pretrained, Task};
use crate::models::sentence::{Pooling, Sentence};
use crate::models::{Architecture, vision::Vision};
use crate::runtime::Declarations;

choices! {
    Task { "hidden" => Self::Hidden, "features" => Self::Features, "whole" => Self::Whole, "tokens" => Self::Tokens }
    Pooling { "cls" => Self::First, "mean" => Self::Mean }
}

/// One of the four benchmark models.
#[wasm_bindgen]
pub struct ArchitectureHandle(Vision);

#[wasm_bindgen]
impl ArchitectureHandle {
    pub fn vision(slug: &str) -> Result<Self> {
        Vision::named(slug).map(Self)
    }

    /// One example's shape.
    pub fn example(&self) -> Vec<usize> {
        self.0.input.to_vec()
    }

    pub fn forward(&self, trace: &TraceHandle, input: usize) -> Result<usize> {
        Ok(self.0.forward(trace.0.layers(), &[trace.value(input)?])?.id)
    }
}

/// A model from a hub, and its sentence-transformers modules.
#[wasm_bindgen]
pub struct PretrainedHandle {
    model: Pretrained,
    sentence: Sentence,
}

#[wasm_bindgen]
impl PretrainedHandle {
    /// With a `task`, the config's head is replaced.
    #[wasm_bindgen(constructor)]
    pub fn new(
        config: &str,
        #[wasm_bindgen(unchecked_param_type = "Task | undefined")] task: &JsValue,
        labels: usize,
    ) -> Result<Self> {
        let wanted = Option::<Task>::decode(task, "task")?.map(|task| (task, labels));
        Ok(Self { model: Pretrained::read(config, wanted)?, sentence: Sentence::default() })
    }

    /// The SDK's `Outline`, as JSON.
    pub fn outline(&self) -> String {
        let Parts { class, layer, unused, width, longest, .. } = &self.model.parts;
        let (task, labels, [first, last]) = (self.model.task as usize, self.model.labels, self.model.head_layers());
        let example = self.model.example();
        let (inputs, shape) = (example.len(), &example[0].0[..]);
        format!(
            r#"{{"class":"{class}","layer":"{layer}","unused":"{unused}","head":["{first}","{last}"],"task":{task},"labels":{labels},"width":{width},"longest":{longest},"inputs":{inputs},"example":{shape:?}}}"#
        )
    }

    /// The SDK's `Description`, as JSON.
    pub fn description(&self) -> String {
        Description::record(&[("model", &self.model), ("sentence", &self.sentence)]).0
    }

    pub fn output(
        &self,
        trace: &TraceHandle,
        inputs: &[usize],
        #[wasm_bindgen(unchecked_param_type = "Task")] task: &JsValue,
    ) -> Result<usize> {
        Ok(self.model.output(trace.0.layers(), &trace.values(inputs)?, Task::decode(task, "task")?)?.id)
    }

    /// The weights of the layers that can take an adapter.
    #[wasm_bindgen(unchecked_return_type = "Described")]
    pub fn adaptable(&self) -> Result<Array> {
        Ok(adaptable(&mut Declarations::of(&self.model)?.iter()))
    }

    pub fn weight_name(&self, name: &str) -> String {
        self.model.weight_name(name)
    }

    /// 0 for the file, 1 for the file if it has the weight, and 2 for the initialiser.
    pub fn origin(&self, name: &str) -> usize {
        let origin: Origin = self.model.origin(name);
        origin as usize
    }

    pub fn add_module(&mut self, class: &str, folder: &str, config: &str) -> Result<()> {
        self.sentence.add(class, folder, config)
    }

    pub fn pool(
        &self,
        trace: &TraceHandle,
        hidden: usize,
        mask: usize,
        #[wasm_bindgen(unchecked_param_type = "Pooling | undefined")] pooling: &JsValue,
        may_normalize: bool,
    ) -> Result<usize> {
        let (inputs, pooling) = ([trace.value(hidden)?, trace.value(mask)?], Attribute::decode(pooling, "pooling")?);
        Ok(self.sentence.forward(trace.0.layers(), inputs, pooling, may_normalize)?.id)
    }
}
