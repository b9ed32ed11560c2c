//! What a device must do: hold buffers, and run a `Program` over them. No backend knows an operation by name.

/// A file of shaders/, as build.rs has left it.
#[cfg(any(gpu, gl))]
macro_rules! template {
    ($path:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $path))
    };
}

pub(crate) mod cpu;
#[cfg(any(gpu, gl))]
mod shader;
mod usage;
#[cfg(gl)]
pub(crate) mod webgl;
#[cfg(gpu)]
pub(crate) mod webgpu;

use std::any::Any;
use std::fmt;
use std::pin::Pin;
use std::rc::Rc;

pub(crate) use usage::{Charge, bytes_in_use};

use crate::error::Result;
use crate::program::{Target, Verified};

/// Where a graph runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// SIMD kernels, on all cores. Always available.
    Cpu,
    /// WGSL compute shaders: WebGPU in a browser, and Vulkan, Metal or DX12 with the `native-gpu` feature.
    WebGpu,
    /// WebGL2 fragment shaders, in a browser only.
    WebGl,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["cpu", "webgpu", "webgl"][*self as usize])
    }
}

/// Words read from a device. In a browser they go straight to JavaScript's heap, since wasm memory never shrinks.
#[cfg(target_arch = "wasm32")]
pub(crate) type Host = js_sys::Uint32Array;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) type Host = Vec<u32>;

/// Work that is already queued. It holds no borrow, and completes even if its owner is dropped.
pub(crate) type Pending<T> = Pin<Box<dyn Future<Output = Result<T>>>>;

pub(crate) fn ready<T: 'static>(result: Result<T>) -> Pending<T> {
    Box::pin(std::future::ready(result))
}

pub(crate) trait Backend {
    fn target(&self) -> Target;
    /// The adapter's name, and whether it is emulated in software.
    #[cfg(target_arch = "wasm32")]
    fn adapter(&self) -> (String, bool);
    /// Fails from the moment the device is known to be lost or to have failed.
    fn status(&self) -> Result<()>;
    /// The most bytes that it can hold, where that is known.
    fn capacity(&self) -> Option<u64> {
        None
    }
    /// Room for this many words, all zero.
    fn alloc(&self, words: usize) -> Result<Rc<dyn Buffer>>;
    /// Binds a program to buffers, one for each of its slots and at least as large.
    fn link(&self, program: &Verified, buffers: &[Rc<dyn Buffer>]) -> Result<Box<dyn Executable>>;
    /// Completes when all the work queued so far has.
    #[cfg(target_arch = "wasm32")]
    fn finish(&self) -> Pending<()>;
}

/// Reads and writes take their place in the device's queue.
pub(crate) trait Buffer: Any {
    /// `offset` counts words, and is a multiple of 4.
    fn write(&self, offset: usize, words: &[u32]);
    /// With `now`, the result is ready on return, on each device that can block.
    fn read(&self, words: usize, now: bool) -> Pending<Host>;
}

pub(crate) trait Executable {
    /// Queues every kernel.
    fn run(&self);
    /// Fails once it is known that a shader did not compile. A run then does nothing, and nothing else is harmed.
    fn status(&self) -> Result<()> {
        Ok(())
    }
    /// While that is not yet known, what completes when it is.
    fn compiling(&self) -> Option<Pending<()>> {
        None
    }
    /// Runs, and gives each kernel's milliseconds.
    #[cfg(target_arch = "wasm32")]
    fn profile(&self) -> Pending<Vec<f64>>;
}

/// The buffers as the backend's own type.
fn own_buffers<B: Buffer>(buffers: &[Rc<dyn Buffer>]) -> Vec<Rc<B>> {
    buffers.iter().map(|buffer| (buffer.clone() as Rc<dyn Any>).downcast().expect("a buffer of this device")).collect()
}

#[cfg(target_arch = "wasm32")]
#[wasm_bindgen::prelude::wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn milliseconds() -> f64;
}
