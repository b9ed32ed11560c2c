//! The stateless exports that existing pages call by name. A backend's exports exist only if it is built.

use std::task::{Context, Poll, Waker};

use js_sys::{Array, Float32Array, Promise};
use wasm_bindgen::prelude::*;

use super::attributes::Attribute;
use super::convert::{device, promise};
use crate::backend::{Device, Host, Pending};
use crate::error::{Result, error};
use crate::models::vision::MODELS;
use crate::runtime::{FlatModel, Mlp};

thread_local! {
    static MLP: Mlp = Mlp::default();
}

fn floats(words: Host) -> Float32Array {
    Float32Array::new(&words.buffer())
}

/// A read that has finished already, as the CPU's and WebGL's have.
fn now(pending: Result<Pending<Host>>) -> Result<Float32Array> {
    match pending?.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(words) => words.map(floats),
        Poll::Pending => Err(error!(Unsupported, "this backend cannot be read synchronously")),
    }
}

fn later(pending: Result<Pending<Host>>) -> Promise {
    promise(Box::pin(async { pending?.await.map(floats) }))
}

/// Each is [slug, title].
#[wasm_bindgen(unchecked_return_type = "[string, string][]")]
pub fn vision_models() -> Array {
    MODELS.iter().map(|model| Array::of2(&model.slug.into(), &model.title.into())).collect()
}

#[wasm_bindgen]
pub struct VisionBench(FlatModel);

impl VisionBench {
    /// With `step`, a label and a learning rate, the result is the new parameters and then the loss; else the logits.
    fn start(&self, backend: usize, x: &[f32], params: &[f32], step: &[f32]) -> Result<Pending<Host>> {
        match *step {
            [label, lr] => self.0.train_step(device(backend), x, params, label, lr),
            _ => self.0.forward(device(backend), x, params),
        }
    }
}

#[wasm_bindgen]
impl VisionBench {
    #[wasm_bindgen(constructor)]
    pub fn new(slug: JsValue) -> Result<Self> {
        FlatModel::new(&slug.as_string().unwrap_or_default()).map(Self)
    }

    pub fn init_params(&self, seed: f64) -> Vec<f32> {
        self.0.initial_params(seed as i64 as u64)
    }

    /// The example, and then its label.
    pub fn synthetic(&self, seed: f64) -> Vec<f32> {
        let (mut values, label) = self.0.vision.synthetic_example(seed as i64 as u64);
        values.push(label as f32);
        values
    }

    pub fn run(&self, backend: usize, x: &[f32], params: &[f32], step: &[f32]) -> Result<Float32Array> {
        now(self.start(backend, x, params, step))
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<Float32Array>")]
    pub fn run_async(&self, backend: usize, x: &[f32], params: &[f32], step: &[f32]) -> Promise {
        later(self.start(backend, x, params, step))
    }
}

fn mlp(device: Device, sizes: [f64; 3], tensors: [&[f32]; 5]) -> Result<Pending<Host>> {
    let size = |at: usize, name: &str| usize::decode(&sizes[at].into(), name);
    let sizes = [size(0, "inputs")?, size(1, "hidden")?, size(2, "outputs")?];
    MLP.with(|mlp| mlp.forward(device, sizes, tensors))
}

macro_rules! export_mlp {
    ($($(#[$condition:meta])? $name:ident on $device:ident, $finish:ident -> $result:ty;)*) => {$(
        $(#[$condition])?
        #[wasm_bindgen]
        #[allow(clippy::too_many_arguments)]
        pub fn $name(x: &[f32], inputs: f64, hidden: f64, outputs: f64, w1: &[f32], b1: &[f32], w2: &[f32], b2: &[f32]) -> $result {
            $finish(mlp(Device::$device, [inputs, hidden, outputs], [x, w1, b1, w2, b2]))
        }
    )*};
}
export_mlp! {
    mlp_forward on Cpu, now -> Result<Float32Array>;
    #[cfg(gl)] mlp_forward_webgl on WebGl, now -> Result<Float32Array>;
    #[cfg(gpu)] mlp_forward_gpu on WebGpu, later -> Promise;
}
