//! Handles to sessions, variables and plans.

use std::rc::Rc;

use js_sys::{Array, Float64Array, Promise, Uint32Array};
use wasm_bindgen::prelude::*;

use super::convert::{device, dtype, promise, upload};
use crate::backend::Pending;
use crate::error::Result;
use crate::ir::DType;
use crate::runtime::{Plan, Session, Variable};

pub(super) fn nothing(pending: Pending<()>) -> Promise {
    promise(Box::pin(async { pending.await.map(|()| JsValue::UNDEFINED) }))
}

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
        nothing(self.0.backend.finish())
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

    pub fn private_bytes(&self) -> f64 {
        self.0.private_bytes()
    }

    pub fn is_stale(&self) -> bool {
        self.0.is_stale()
    }

    pub fn explain(&self) -> String {
        self.0.program.to_string()
    }

    /// Each kernel's title, layer and phase.
    #[wasm_bindgen(unchecked_return_type = "[string, string, number][]")]
    pub fn labels(&self) -> Array {
        let labels = Array::new();
        for (kernel, layer) in self.0.program.kernels.iter().zip(&self.0.layers) {
            labels.push(&Array::of3(&kernel.title().into(), &(**layer).into(), &(kernel.origin.phase as usize).into()));
        }
        labels
    }

    /// Until it is known that its shaders have compiled, what resolves when they have.
    #[wasm_bindgen(unchecked_return_type = "Promise<void> | undefined")]
    pub fn compiling(&self) -> Option<Promise> {
        self.0.compiling().map(nothing)
    }

    /// Runs, and gives each kernel's milliseconds.
    #[wasm_bindgen(unchecked_return_type = "Promise<Float64Array>")]
    pub fn profile(&self) -> Result<Promise> {
        let times = self.0.start()?.executable.profile();
        Ok(promise(Box::pin(async { times.await.map(|times| Float64Array::from(&times[..])) })))
    }
}
