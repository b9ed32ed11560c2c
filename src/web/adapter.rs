//! The handle to an adapter. Its weights are an ordinary store, which the SDK holds.

use std::rc::Rc;

use js_sys::Array;
use wasm_bindgen::prelude::*;

use super::attributes::{Attribute, field};
use super::store::{DeclarationsHandle, StoreHandle, describe};
use super::trace::TraceHandle;
use crate::error::Result;
use crate::nn::lora::{Lora, Pair};
use crate::nn::{ParamSpec, Usage};
use crate::runtime::Scope;
use crate::runtime::adapter::{self, Adapted};
use crate::runtime::language::Adaptation;

/// Of a model's weights, those of the layers that can take a pair.
pub(super) fn adaptable(specs: &mut dyn Iterator<Item = &ParamSpec>) -> Array {
    describe(&mut specs.filter(|spec| matches!(spec.usage, Usage::Linear | Usage::Conv { grouped: false })))
}

#[wasm_bindgen]
pub struct AdapterHandle {
    pub(super) lora: Rc<Lora>,
    /// Once a language model has generated with it.
    pub(super) adaptation: Option<Rc<Adaptation>>,
}

#[wasm_bindgen]
impl AdapterHandle {
    /// Adds its weights to `declarations`.
    #[wasm_bindgen(constructor)]
    pub fn new(
        #[wasm_bindgen(
            unchecked_param_type = "{ layer: string; module: string; shape: number[]; rank: number; scale: number }[]"
        )]
        pairs: &Array,
        #[wasm_bindgen(unchecked_param_type = "{ name: string; shape: number[] }[]")] copies: &Array,
        dropout: f64,
        declarations: &DeclarationsHandle,
    ) -> Result<Self> {
        let mut lora = Lora { pairs: Default::default(), copies: Default::default(), dropout };
        let scope = Scope::declaring(&declarations.0, false);
        for pair in (0..pairs.length()).map(|at| pairs.get(at)) {
            let (module, shape) = (field(&pair, "module")?, field(&pair, "shape")?);
            let (rank, scale) = (field(&pair, "rank")?, field(&pair, "scale")?);
            let (layer, pair) = (field(&pair, "layer")?, Pair { module, shape, rank, scale });
            pair.weights(scope.layers())?;
            lora.pairs.insert(layer, pair);
        }
        for copy in (0..copies.length()).map(|at| copies.get(at)) {
            let name: String = field(&copy, "name")?;
            lora.copies.insert(name.clone(), field(&copy, "shape")?);
            lora.copy_of(scope.layers(), &name).transpose()?;
        }
        Ok(Self { lora: Rc::new(lora), adaptation: None })
    }

    pub fn copy_weights(&self, own: &StoreHandle, base: &StoreHandle) -> Result<()> {
        adapter::copy_weights(&self.lora, &own.0, &base.0)
    }

    /// The trace of `base`, in which layers are adapted by the weights of `own`. `recompute` makes a backward pass
    /// compute every block again, or none; without it, that depends on their size.
    pub fn over(
        &self,
        base: &TraceHandle,
        own: &TraceHandle,
        #[wasm_bindgen(unchecked_param_type = "boolean | undefined")] recompute: &JsValue,
    ) -> Result<TraceHandle> {
        let room = match Option::<bool>::decode(recompute, "recompute")? {
            Some(true) => 0.0,
            None if own.0.layers().training => own.0.trace.device().map_or(f64::INFINITY, adapter::usual_room),
            _ => f64::INFINITY,
        };
        Ok(TraceHandle(Adapted::scope(&base.0, &own.0, &self.lora, room)))
    }
}
