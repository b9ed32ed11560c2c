//! The handle through which JavaScript builds a graph. Nodes cross as their ids.

use js_sys::Uint32Array;
use wasm_bindgen::prelude::*;

use super::convert::dtype;
use super::session::{PlanHandle, VariableHandle};
use super::store::StoreHandle;
use super::table;
use crate::error::{Result, ensure};
use crate::ir::{DType, Value, check_shape, count};
use crate::memory;
use crate::ops::table::within_limits;
use crate::runtime::Scope;

#[wasm_bindgen]
pub struct TraceHandle(pub(super) Scope);

impl TraceHandle {
    pub(super) fn value(&self, id: usize) -> Result<Value<'_>> {
        ensure!(id < self.0.trace.graph.len(), Argument, "the value is not part of this trace");
        Ok(self.0.trace.graph.value(id))
    }

    pub(super) fn values(&self, ids: &[usize]) -> Result<Vec<Value<'_>>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }
}

fn id(value: Value) -> Result<usize> {
    within_limits(value).map(|value| value.id)
}

#[wasm_bindgen]
impl TraceHandle {
    /// The same trace, with the weights of a model that it calls.
    pub fn calling(&self, store: &StoreHandle, training: bool) -> Result<Self> {
        self.0.calling(&store.0, training).map(Self)
    }

    pub fn shape(&self, node: usize) -> Result<Vec<usize>> {
        Ok(self.value(node)?.shape().to_vec())
    }

    pub fn is_integer(&self, node: usize) -> Result<bool> {
        Ok(self.value(node)?.dtype() == DType::I32)
    }

    pub fn input(&self, shape: &[usize], integer: bool) -> Result<usize> {
        id(self.0.trace.input(shape, dtype(integer))?)
    }

    pub fn variable(&self, variable: &VariableHandle) -> usize {
        self.0.trace.variable(&variable.0).id
    }

    pub fn constant(&self, words: &Uint32Array, shape: &[usize], integer: bool) -> Result<usize> {
        check_shape(shape)?;
        // It is copied on its way into the graph, and a failed copy would be fatal.
        drop(std::hint::black_box(memory::zeros(2 * count(shape), "a constant, which could be a variable")?));
        ensure!(words.length() as usize == count(shape), Shape, "shape {shape:?} needs {} values", count(shape));
        id(self.0.trace.graph.constant(&words.to_vec(), shape, dtype(integer)))
    }

    /// Adds a row of the table. An input of -1 is an optional one that is left out.
    pub fn call(&self, name: &str, inputs: &[i32], attributes: &JsValue) -> Result<Vec<usize>> {
        // Joining a list adds nodes for each of its items, and the reserve holds only so many.
        const LONG_LIST: usize = 256;
        if inputs.len() > LONG_LIST {
            memory::ensure_room(inputs.len(), memory::NODE_BYTES, "the graph")?;
        }
        let inputs = inputs.iter().map(|&input| usize::try_from(input).ok().map(|id| self.value(id)).transpose());
        let results = table::call(&self.0, name, &inputs.collect::<Result<Vec<_>>>()?, attributes)?;
        Ok(results.iter().map(|result| result.id).collect())
    }

    /// In a profile, what is added from now on is called the loss.
    pub fn begin_loss(&self) {
        self.0.trace.labels.loss_start.set(Some(self.0.trace.graph.len()));
    }

    pub fn grad(&self, loss: usize, targets: &[usize]) -> Result<Vec<usize>> {
        crate::autodiff::grad(self.value(loss)?, &self.values(targets)?)?.into_iter().map(id).collect()
    }

    pub fn assign(&self, variable: &VariableHandle, value: usize) -> Result<()> {
        self.0.trace.assign(&variable.0, self.value(value)?)
    }

    /// The arithmetic operations so far, and the elements of the largest tensor and of those made from weights alone.
    pub fn cost(&self) -> Vec<f64> {
        self.0.trace.cost().to_vec()
    }

    pub fn keeps_examples_apart(&self, outputs: &[usize], batch: usize) -> Result<bool> {
        self.values(outputs)?;
        Ok(batch < 2 || self.0.trace.graph.keeps_examples_apart(outputs, batch))
    }

    pub fn hash_of_literals(&self) -> u64 {
        self.0.trace.graph.hash_of_literals()
    }

    /// With `hoist`, work on variables alone is done once and not on every run.
    pub fn compile(&self, outputs: &[usize], hoist: bool) -> Result<PlanHandle> {
        self.values(outputs)?;
        self.0.trace.compile(outputs, hoist).map(PlanHandle)
    }
}
