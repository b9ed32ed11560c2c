//! The handle through which JavaScript builds a graph. Nodes cross as their ids.

use js_sys::Uint32Array;
use wasm_bindgen::prelude::*;

use super::attributes::{Attributes, operation};
use super::convert::dtype;
use super::session::{PlanHandle, VariableHandle};
use crate::error::{Result, bail, ensure, error};
use crate::ir::{DType, Value, check_shape, count};
use crate::nn::{Init, Usage, Weights};
use crate::ops::{random, table::within_limits};
use crate::runtime::{Trace, hits};

#[wasm_bindgen]
pub struct TraceHandle(pub(super) Trace);

impl TraceHandle {
    pub(super) fn value(&self, id: usize) -> Result<Value<'_>> {
        ensure!(id < self.0.graph.len(), Argument, "the value is not part of this trace");
        Ok(self.0.graph.value(id))
    }

    pub(super) fn values(&self, ids: &[usize]) -> Result<Vec<Value<'_>>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn build_layer(&self, kind: &str, name: &str, x: Option<usize>, from: &mut Attributes) -> Result<Value<'_>> {
        let nn = self.0.layers();
        let Some(x) = x.map(|id| self.value(id)).transpose()? else {
            let (shape, mean, std): (Vec<usize>, f64, f64) =
                (from.take("shape")?, from.take("init")?, from.take("std")?);
            let init = if std == 0.0 { Init::Constant(mean as f32) } else { Init::Normal(std as f32) };
            return nn.param(name.into(), &shape, Usage::Plain, init);
        };
        match kind {
            "linear" => nn.linear(name, x, from.take("features")?, from.take("bias")?),
            "conv2d" | "convTranspose2d" => {
                let (channels, [height, width]) = (from.take("channels")?, from.take("kernel")?);
                nn.conv2d(
                    name,
                    x,
                    [channels, height, width],
                    from.take("options")?,
                    from.take("bias")?,
                    kind != "conv2d",
                )
            }
            "batchNorm" => nn.batch_norm(name, x, from.take("eps")?, from.take("momentum")?),
            "layerNorm" => nn.layer_norm(name, x, from.take("eps")?),
            "embedding" => nn.embedding(name, x, from.take("count")?, from.take("width")?),
            "dropout" => nn.dropout(x, from.take("rate")?),
            _ => bail!(Argument, "there is no such layer"),
        }
    }
}

pub(super) fn id(value: Value) -> Result<usize> {
    within_limits(value).map(|value| value.id)
}

#[wasm_bindgen]
impl TraceHandle {
    pub fn shape(&self, node: usize) -> Result<Vec<usize>> {
        Ok(self.value(node)?.shape().to_vec())
    }

    pub fn is_integer(&self, node: usize) -> Result<bool> {
        Ok(self.value(node)?.dtype() == DType::I32)
    }

    pub fn input(&self, shape: &[usize], integer: bool) -> Result<usize> {
        id(self.0.input(shape, dtype(integer))?)
    }

    pub fn variable(&self, variable: &VariableHandle) -> usize {
        self.0.variable(&variable.0).id
    }

    pub fn constant(&self, words: &Uint32Array, shape: &[usize], integer: bool) -> Result<usize> {
        check_shape(shape)?;
        // A constant is copied once into the graph and once to the device, and a failed copy would be fatal.
        let room =
            Vec::<u32>::new().try_reserve(count(shape)).and_then(|()| Vec::<[u32; 2]>::new().try_reserve(count(shape)));
        std::hint::black_box(room)
            .map_err(|_| error!(Limit, "out of memory for a constant of shape {shape:?}: use a variable"))?;
        ensure!(words.length() as usize == count(shape), Shape, "shape {shape:?} needs {} values", count(shape));
        id(self.0.graph.constant(&words.to_vec(), shape, dtype(integer)))
    }

    pub fn full(&self, shape: &[usize], value: f64, integer: bool) -> Result<usize> {
        id(self.0.graph.full(shape, value, dtype(integer)))
    }

    pub fn arange(&self, length: usize) -> Result<usize> {
        id(self.0.graph.iota(&[length]))
    }

    pub fn random(&self, shape: &[usize], normal: bool) -> Result<usize> {
        check_shape(shape)?;
        id(if normal { random::normal } else { random::uniform }(self.0.random_key()?, shape))
    }

    /// An input of -1 is an optional one that is left out.
    pub fn operation(&self, name: &str, inputs: &[i32], attributes: &[f64]) -> Result<usize> {
        let inputs = inputs.iter().map(|&input| usize::try_from(input).ok().map(|id| self.value(id)).transpose());
        let op = operation(name, &mut Attributes(attributes)).map_err(|cause| cause.within(name))?;
        Ok(op.apply(&inputs.collect::<Result<Vec<_>>>()?)?.id)
    }

    /// Without `x`, a bare parameter.
    pub fn layer(&self, kind: &str, name: &str, x: Option<usize>, attributes: &[f64]) -> Result<usize> {
        let place = || if name.is_empty() { kind.into() } else { format!("{kind} \"{name}\"") };
        self.build_layer(kind, name, x, &mut Attributes(attributes))
            .and_then(id)
            .map_err(|cause| cause.within(&place()))
    }

    pub fn grad(&self, loss: usize, targets: &[usize]) -> Result<Vec<usize>> {
        crate::autodiff::grad(self.value(loss)?, &self.values(targets)?)?.into_iter().map(id).collect()
    }

    pub fn hits(&self, logits: usize, targets: usize, binary: bool) -> Result<usize> {
        id(hits(self.value(logits)?, self.value(targets)?, binary)?)
    }

    pub fn pool_tokens(&self, hidden: usize, mask: usize, cls: bool, normalize: bool) -> Result<usize> {
        id(crate::models::bert::pool(self.value(hidden)?, self.value(mask)?, cls, normalize))
    }

    pub fn assign(&self, variable: &VariableHandle, value: usize) -> Result<()> {
        self.0.assign(&variable.0, self.value(value)?)
    }

    pub fn compile(&self, outputs: &[usize]) -> Result<PlanHandle> {
        self.values(outputs)?;
        self.0.compile(outputs).map(PlanHandle)
    }
}
