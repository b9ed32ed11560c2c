//! The handle to a network that is written in Rust. To the SDK it is a forward function like any other.

use wasm_bindgen::prelude::*;

use super::trace::TraceHandle;
use crate::error::Result;
use crate::models::{Architecture, bert::BertConfig, resnet::ResNet, vision::Vision};

#[wasm_bindgen]
pub struct ArchitectureHandle {
    architecture: Box<dyn Architecture>,
    /// BERT's width and its number of positions.
    sizes: Vec<usize>,
}

#[wasm_bindgen]
impl ArchitectureHandle {
    pub fn vision(slug: &str) -> Result<Self> {
        Ok(Self { architecture: Box::new(Vision::named(slug)?), sizes: Vec::new() })
    }

    pub fn resnet(config: &str, classes: Option<usize>) -> Result<Self> {
        Ok(Self { architecture: Box::new(ResNet::from_config(config, classes)?), sizes: Vec::new() })
    }

    pub fn bert(config: &str) -> Result<Self> {
        let config = BertConfig::parse(config)?;
        Ok(Self { sizes: vec![config.hidden, config.positions], architecture: Box::new(config) })
    }

    pub fn sizes(&self) -> Vec<usize> {
        self.sizes.clone()
    }

    /// One example's shape, for the first input.
    pub fn example(&self) -> Vec<usize> {
        self.architecture.example().into_iter().next().map_or(Vec::new(), |(shape, _)| shape)
    }

    pub fn forward(&self, trace: &TraceHandle, inputs: &[usize]) -> Result<usize> {
        Ok(self.architecture.forward(trace.0.layers(), &trace.values(inputs)?)?.id)
    }

    pub fn weight_name(&self, name: &str) -> String {
        self.architecture.weight_name(name)
    }

    pub fn is_fresh(&self, name: &str) -> bool {
        self.architecture.is_fresh(name)
    }
}
