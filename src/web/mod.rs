//! The exports that pkg/src calls. They convert arguments and hold handles, and have no logic of their own.
//!
//! No method calls user code, and no future borrows anything, so JavaScript can never find an object in use. No view of
//! wasm memory is handed out.

mod adapter;
#[cfg(sdk)]
mod allocator;
mod architecture;
mod attributes;
mod convert;
mod files;
mod language;
mod session;
mod store;
mod table;
mod trace;
mod trainer;
mod vision;

use js_sys::{Array, Function};
use wasm_bindgen::prelude::*;

use crate::backend::{self, Device, cpu::pool};
use crate::error::{MAX_ELEMENTS, MAX_HEADER_BYTES, MAX_NODES, MAX_RANK, Result};
use crate::runtime::devices;
use convert::device;

/// `make_error(code, message)` makes the SDK's `RlxError`, and `show(value)` describes a value for a message.
#[wasm_bindgen]
pub fn start(make_error: Function, show: Function) {
    convert::MAKE_ERROR.set(Some(make_error));
    convert::SHOW.set(Some(show));
}

#[cfg(gpu)]
#[wasm_bindgen]
pub async fn init_webgpu() -> bool {
    devices::acquire_webgpu().await
}

#[wasm_bindgen]
pub fn reopen_webgl() {
    devices::reopen(Device::WebGl);
}

/// The adapter's name and whether it is software. Throws the reason when the backend is missing.
#[wasm_bindgen(unchecked_return_type = "[string, boolean]")]
pub fn adapter(backend: usize) -> Result<Array> {
    let (name, software) = devices::get(device(backend))?.adapter();
    Ok(Array::of2(&name.into(), &software.into()))
}

#[wasm_bindgen]
pub fn bytes_in_use(backend: usize) -> f64 {
    backend::bytes_in_use(device(backend)) as f64
}

/// Tensor bytes, rank, graph nodes, header bytes and threads.
#[wasm_bindgen]
pub fn limits() -> Vec<usize> {
    vec![MAX_ELEMENTS * 4, MAX_RANK, MAX_NODES, MAX_HEADER_BYTES, pool::MAX_THREADS]
}

#[wasm_bindgen]
pub fn set_workers(workers: usize) {
    pool::set_workers(workers);
}

/// Called in a worker of the threaded build, where it never returns.
#[wasm_bindgen]
pub fn serve(_number: usize) {
    #[cfg(target_feature = "atomics")]
    pool::serve(_number);
}
