//! Handles to sessions, variables and plans.

use std::rc::Rc;

use js_sys::{Float64Array, Promise, Uint32Array};
use wasm_bindgen::prelude::*;

use super::convert::{device, dtype, promise, upload};
use crate::error::Result;
use crate::ir::DType;
use crate::program::Kernel;
use crate::runtime::{Plan, Session, Variable};

#[wasm_bindgen]
pub struct SessionHandle(pub(super) Rc<Session>);

#[wasm_bindgen]
impl SessionHandle {
    #[wasm_bindgen(constructor)]
    pub fn new(backend: usize, seed: f64) -> Result<Self> {
        Session::new(device(backend), seed as i64 as u64).map(Self)
    }

    pub fn variable(&self, shape: &[usize], integer: bool) -> Result<VariableHandle> {
        Variable::new(&self.0.backend, shape, dtype(integer)).map(VariableHandle)
    }

    pub fn random_state(&self) -> Result<VariableHandle> {
        self.0.random_state().map(VariableHandle)
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn finish(&self) -> Promise {
        let finished = self.0.backend.finish();
        promise(Box::pin(async { finished.await.map(|()| JsValue::UNDEFINED) }))
    }
}

#[wasm_bindgen]
pub struct VariableHandle(pub(super) Rc<Variable>);

#[wasm_bindgen]
impl VariableHandle {
    pub fn write(&self, words: &Uint32Array) -> Result<()> {
        upload(words, &|offset, piece| self.0.write(offset, piece))
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<Uint32Array>")]
    pub fn read(&self) -> Promise {
        promise(self.0.read(false))
    }

    /// Marks the variable as gone for the plans that use it too.
    pub fn retire(&self) {
        self.0.dispose();
    }
}

#[wasm_bindgen]
pub struct PlanHandle(pub(super) Plan);

#[wasm_bindgen]
impl PlanHandle {
    pub fn write(&self, input: usize, words: &Uint32Array) -> Result<()> {
        upload(words, &|offset, piece| self.0.write(input, offset, piece))
    }

    pub fn check(&self, input: usize, words: &Uint32Array) -> Result<()> {
        upload(words, &|offset, piece| self.0.check(input, offset, piece))
    }

    pub fn feed(&self, input: usize, variable: &VariableHandle) -> Result<()> {
        self.0.feed(input, &variable.0)
    }

    pub fn is_checked(&self, input: usize) -> bool {
        self.0.is_checked(input)
    }

    pub fn run(&self) -> Result<()> {
        self.0.run()
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<Uint32Array>")]
    pub fn read(&self, output: usize) -> Promise {
        promise(self.0.read(output, false))
    }

    pub fn keep(&self, output: usize) -> Result<VariableHandle> {
        self.0.keep(output).map(VariableHandle)
    }

    pub fn output_shape(&self, output: usize) -> Vec<usize> {
        self.0.outputs[output].shape.clone()
    }

    pub fn output_is_integer(&self, output: usize) -> bool {
        self.0.outputs[output].dtype == DType::I32
    }

    pub fn is_stale(&self) -> bool {
        self.0.is_stale()
    }

    pub fn explain(&self) -> String {
        self.0.program.to_string()
    }

    pub fn titles(&self) -> Vec<String> {
        self.0.program.kernels.iter().map(Kernel::title).collect()
    }

    /// Runs, and gives each kernel's milliseconds.
    #[wasm_bindgen(unchecked_return_type = "Promise<Float64Array>")]
    pub fn profile(&self) -> Result<Promise> {
        let times = self.0.start()?.profile();
        Ok(promise(Box::pin(async { times.await.map(|times| Float64Array::from(&times[..])) })))
    }
}
