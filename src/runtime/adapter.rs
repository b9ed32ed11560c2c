//! A model's weights as an adapter changes them, whichever kind of model it is.

use std::cell::Cell;
use std::rc::Rc;

use super::{Scope, Store};
use crate::backend::Device;
use crate::error::Result;
use crate::ir::{Id, Prim, Value};
use crate::nn::lora::Lora;
use crate::nn::{ParamSpec, Site, Weights};

/// Sets the adapter's copies to the weights that they stand for, without leaving the device.
pub(crate) fn copy_weights(lora: &Lora, own: &Rc<Store>, base: &Rc<Store>) -> Result<()> {
    let scope = Scope::evaluating(own).calling(base, false)?;
    for param in base.params.iter().filter(|param| lora.copies.contains_key(&param.spec.name)) {
        let Some(copy) = own.position(&Lora::name_of_copy(&param.spec.name)) else { continue };
        scope.trace.assign(&own.params[copy].variable, scope.get(param.spec.clone())?)?;
    }
    scope.trace.compile(&[], false)?.run()
}

/// The elements that a training step keeps for its backward pass, before it starts to recompute blocks.
pub(crate) fn usual_room(device: Device) -> f64 {
    let megabytes = match device {
        Device::Cpu => 64.0,
        Device::WebGpu => 1024.0,
        Device::WebGl => 512.0,
    };
    megabytes * f64::from(1 << 18)
}

/// The base is frozen. The adapter is in the mode of its own scope.
pub(crate) struct Adapted {
    base: Scope,
    own: Scope,
    lora: Rc<Lora>,
    /// How many more elements the blocks may keep for the backward pass.
    room: Cell<f64>,
}

impl Adapted {
    /// Both scopes are of one trace.
    pub fn scope(base: &Scope, own: &Scope, lora: &Rc<Lora>, room: f64) -> Scope {
        base.through(Rc::new(Self { base: base.clone(), own: own.clone(), lora: lora.clone(), room: Cell::new(room) }))
    }
}

impl Weights for Adapted {
    fn get(&self, spec: ParamSpec) -> Result<Value<'_>> {
        self.lora.copy_of(self.own.layers(), &spec.name).unwrap_or_else(|| self.base.layers().weights.get(spec))
    }

    fn bands(&self, specs: Vec<ParamSpec>) -> Result<Vec<Value<'_>>> {
        if specs.iter().any(|spec| self.lora.copies.contains_key(&spec.name)) {
            return specs.into_iter().map(|spec| self.get(spec)).collect();
        }
        self.base.layers().weights.bands(specs)
    }

    fn random_key(&self) -> Result<Value<'_>> {
        self.own.random_key()
    }

    fn adapted<'g>(&'g self, site: &Site<'_, 'g>, y: Value<'g>) -> Result<Value<'g>> {
        Ok(if self.lora.changes(site) { y + self.lora.addition(self.own.layers(), site)? } else { y })
    }

    /// The results of a block's products come to about what its gradients read.
    fn end_block(&self, first: Id, result: Value) {
        let is_product =
            |value: &Value| matches!(value.node().prim, Prim::Matmul { .. } | Prim::Conv { .. } | Prim::Attention(_));
        let products = (first..=result.id).map(|id| result.graph.value(id)).filter(is_product);
        self.room.update(|room| room - products.map(|product| product.count() as f64).sum::<f64>());
        if self.room.get() < 0.0 {
            result.graph.recomputed.borrow_mut().push(first..result.id + 1);
        }
    }
}
