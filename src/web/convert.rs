//! Between JavaScript's values and Rust's.

use std::cell::RefCell;

use js_sys::{Function, Promise, Uint8Array, Uint32Array};
use wasm_bindgen::prelude::*;

use crate::backend::{Device, Pending};
use crate::error::{Error, Result, ensure};
use crate::ir::DType;
use crate::memory;

/// Uploads pass through wasm memory in pieces of this many words, since that memory never shrinks.
const PIECE: u32 = 1 << 20;

thread_local! {
    pub(super) static MAKE_ERROR: RefCell<Option<Function>> = const { RefCell::new(None) };
    pub(super) static SHOW: RefCell<Option<Function>> = const { RefCell::new(None) };
    static STAGING: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

impl From<Error> for JsValue {
    fn from(error: Error) -> Self {
        let code = ["argument", "shape", "format", "unsupported", "unavailable", "limit", "device-lost", "disposed"]
            [error.kind() as usize];
        let message = Self::from(error.to_string());
        let made = MAKE_ERROR.with_borrow(|make| make.as_ref()?.call2(&Self::NULL, &code.into(), &message).ok());
        made.unwrap_or(message)
    }
}

/// A value, briefly, for a message.
pub(super) fn show(value: &JsValue) -> String {
    SHOW.with_borrow(|show| show.as_ref()?.call1(&JsValue::NULL, value).ok()?.as_string()).unwrap_or_default()
}

pub(super) fn device(number: usize) -> Device {
    [Device::Cpu, Device::WebGpu, Device::WebGl][number.min(2)]
}

pub(super) fn dtype(integer: bool) -> DType {
    if integer { DType::I32 } else { DType::F32 }
}

pub(super) fn promise<T: Into<JsValue> + 'static>(pending: Pending<T>) -> Promise {
    wasm_bindgen_futures::future_to_promise(async move { Ok(pending.await?.into()) })
}

/// Calls `write(offset, piece)` over all of `words`.
pub(super) fn upload(words: &Uint32Array, write: &dyn Fn(usize, &[u32]) -> Result<()>) -> Result<()> {
    STAGING.with_borrow_mut(|staging| {
        let len = words.length();
        if staging.len() < len.min(PIECE) as usize {
            *staging = memory::zeros(len.min(PIECE) as usize, "an upload")?;
        }
        (0..len).step_by(PIECE as usize).try_for_each(|start| {
            let piece = &mut staging[..PIECE.min(len - start) as usize];
            words.subarray(start, start + piece.len() as u32).copy_to(piece);
            write(start as usize, piece)
        })
    })
}

/// A source of bytes that stay in JavaScript's memory.
pub(super) fn bytes_of(array: &Uint8Array) -> impl FnMut(usize, &mut [u8]) -> Result<()> {
    move |offset, bytes| {
        let end = offset as u64 + bytes.len() as u64;
        ensure!(end <= array.length().into(), Format, "a tensor's data is cut short at {} bytes", array.length());
        array.subarray(offset as u32, end as u32).copy_to(bytes);
        Ok(())
    }
}
