//! The handle to a trainer.

use wasm_bindgen::prelude::*;

use super::attributes::{Attribute, choices, records};
use super::session::{PlanHandle, VariableHandle};
use super::store::StoreHandle;
use super::trace::TraceHandle;
use crate::error::Result;
use crate::nn::{Method, Optimizer};
use crate::ops::table::Pair;
use crate::runtime::Trainer;

#[derive(Clone, Copy, PartialEq)]
enum OptimizerName {
    Sgd,
    Adam,
    AdamW,
    RmsProp,
}

choices! {
    OptimizerName { "sgd" => Self::Sgd, "adam" => Self::Adam, "adamw" => Self::AdamW, "rmsprop" => Self::RmsProp }
}

records! {
    /// The SDK has filled in the defaults and checked the ranges.
    struct TrainerSettings {
        optimizer: OptimizerName,
        momentum: f64,
        nesterov: bool,
        betas: Pair<f64>,
        alpha: f64,
        centered: bool,
        eps: f64,
        weight_decay: f64,
        clip_norm: Option<f64>,
        accumulate: usize,
    }
}

impl TrainerSettings {
    fn optimizer(&self) -> Optimizer {
        let Self { momentum, nesterov, betas, alpha, centered, eps, weight_decay, clip_norm, .. } = *self;
        let method = match self.optimizer {
            OptimizerName::Sgd => Method::Sgd { momentum, nesterov },
            OptimizerName::Adam => Method::Adam { betas, eps, decoupled: false },
            OptimizerName::AdamW => Method::Adam { betas, eps, decoupled: true },
            OptimizerName::RmsProp => Method::RmsProp { alpha, eps, momentum, centered },
        };
        Optimizer { method, weight_decay, clip_norm }
    }
}

#[wasm_bindgen]
pub struct TrainerHandle(Trainer);

#[wasm_bindgen]
impl TrainerHandle {
    /// `trained` has a flag for each weight.
    #[wasm_bindgen(constructor)]
    pub fn new(
        weights: &StoreHandle,
        #[wasm_bindgen(unchecked_param_type = "TrainerSettings")] settings: &JsValue,
        trained: &[u8],
    ) -> Result<Self> {
        let settings = TrainerSettings::decode(settings, "the options")?;
        Trainer::new(&weights.0, settings.optimizer(), settings.accumulate, &|at| trained.get(at) == Some(&1)).map(Self)
    }

    /// In training mode.
    pub fn trace(&self) -> TraceHandle {
        TraceHandle(self.0.scope())
    }

    pub fn compile(&self, trace: &TraceHandle, loss: usize, tally: Option<usize>) -> Result<PlanHandle> {
        let tally = tally.map(|id| trace.value(id)).transpose()?;
        self.0.compile(&trace.0.trace, trace.value(loss)?, tally).map(PlanHandle)
    }

    pub fn compile_health(&self) -> Result<PlanHandle> {
        self.0.compile_health().map(PlanHandle)
    }

    pub fn set_rate(&self, lr: f64, update: u32) -> Result<()> {
        self.0.set_rate(lr, update)
    }

    pub fn apply_sums(&self) -> Result<()> {
        self.0.apply_sums()
    }

    pub fn loss(&self) -> VariableHandle {
        VariableHandle(self.0.loss.clone())
    }

    pub fn totals(&self) -> VariableHandle {
        VariableHandle(self.0.totals.clone())
    }

    pub fn state(&self) -> StoreHandle {
        StoreHandle(self.0.state.clone())
    }

    pub fn gradient_sums(&self) -> StoreHandle {
        StoreHandle(self.0.gradient_sums.clone())
    }
}
