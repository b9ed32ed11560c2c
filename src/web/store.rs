//! Handles to named weights: first as a function declares them, and then on a device.

use std::rc::Rc;

use js_sys::{Array, Promise, Uint8Array, Uint32Array};
use wasm_bindgen::prelude::*;

use super::attributes::{Attribute, records};
use super::convert::{bytes_of, promise};
use super::session::SessionHandle;
use super::trace::TraceHandle;
use crate::error::{Result, ensure, error};
use crate::formats::{Element, stored};
use crate::ir::{DType, Encoding, Precision};
use crate::memory;
use crate::nn::{ParamKind, ParamSpec};
use crate::runtime::{Declarations, Scope, Storage, Store};

records! {
    Storage { precision: Precision, is_chosen: bool, is_loaded: bool, is_optional: bool, is_shifted: bool }
}

#[wasm_bindgen(typescript_custom_section)]
const DESCRIBED: &str = r#"export type Described = [string, number[], "weight" | "statistic" | "counter"][];"#;

/// Each is [name, shape, kind].
pub(super) fn describe(specs: &mut dyn Iterator<Item = &ParamSpec>) -> Array {
    let described = |spec: &ParamSpec| {
        let shape: Array = spec.shape.iter().map(|&size| JsValue::from(size)).collect();
        let kind = match spec.kind {
            ParamKind::Weight => "weight",
            ParamKind::Statistic => "statistic",
            ParamKind::Counter => "counter",
        };
        Array::of3(&spec.name.as_str().into(), &shape, &kind.into())
    };
    specs.map(described).collect()
}

#[wasm_bindgen]
#[derive(Default)]
pub struct DeclarationsHandle(pub(super) Declarations);

#[wasm_bindgen]
impl DeclarationsHandle {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// A trace with no device, which adds the weights that it is asked for.
    pub fn trace(&self, training: bool) -> TraceHandle {
        TraceHandle(Scope::declaring(&self.0, training))
    }

    #[wasm_bindgen(unchecked_return_type = "Described")]
    pub fn weights(&self) -> Array {
        describe(&mut self.0.specs.borrow().iter())
    }
}

#[wasm_bindgen]
pub struct StoreHandle(pub(super) Rc<Store>);

#[wasm_bindgen]
impl StoreHandle {
    /// `storage` has an entry for each of the declared weights.
    #[wasm_bindgen(constructor)]
    pub fn new(
        session: &SessionHandle,
        declarations: &DeclarationsHandle,
        #[wasm_bindgen(unchecked_param_type = "Storage[]")] storage: &JsValue,
    ) -> Result<Self> {
        let (specs, storage) = (declarations.0.specs.borrow(), Vec::<Storage>::decode(storage, "storage")?);
        ensure!(storage.len() == specs.len(), Argument, "each weight needs its storage");
        Store::new(&session.0, &specs, &|at| storage[at]).map(Self)
    }

    /// In evaluation mode.
    pub fn trace(&self) -> TraceHandle {
        TraceHandle(Scope::evaluating(&self.0))
    }

    #[wasm_bindgen(unchecked_return_type = "Described")]
    pub fn weights(&self) -> Array {
        describe(&mut self.0.params.iter().map(|param| &param.spec))
    }

    /// In PyTorch's layout.
    #[wasm_bindgen(unchecked_return_type = "Promise<Uint32Array>")]
    pub fn read(&self, weight: usize) -> Promise {
        let param = &self.0.params[weight];
        let (stored, decoder) = (param.variable.read(false), param.decoder());
        promise(Box::pin(async move {
            let stored = stored.await?;
            let Some(decode) = decoder else { return Ok(stored) };
            let mut words = memory::zeros(stored.length() as usize, "a copy of a weight")?;
            stored.copy_to(&mut words);
            Ok(Uint32Array::from(&decode(&words)?[..]))
        }))
    }

    /// `bytes` are f32, or i32 for a counter.
    pub fn write(&self, weight: usize, bytes: &Uint8Array) -> Result<()> {
        let param = &self.0.params[weight];
        param.write(if param.spec.dtype() == DType::I32 { Element::I32 } else { Element::F32 }, &mut bytes_of(bytes))
    }

    /// Fails if `write` would.
    pub fn check(&self, weight: usize, bytes: &Uint8Array) -> Result<()> {
        self.0.params[weight].check(&mut bytes_of(bytes))
    }

    pub fn load(&self, name: &str, dtype: &str, shape: &[usize], bytes: &Uint8Array) -> Result<()> {
        self.0.load(name, dtype, shape, &mut bytes_of(bytes))
    }

    /// Sets a quantised weight's rows from `first_row` on, which is a multiple of 8. `stored::pack` has the form.
    pub fn write_blocks(&self, weight: usize, first_row: usize, codes: &[u32], scales: &[u32]) -> Result<()> {
        let variable = &self.0.params[weight].variable;
        let Encoding::Blocks(blocks) = variable.encoding else { return Err(error!(Argument, "it has no blocks")) };
        variable.write(blocks.start(first_row, 0), &stored::pack(blocks, codes.as_chunks().0, scales.as_chunks().0)?)
    }

    pub fn finish_loading(&self) -> Result<()> {
        self.0.finish_loading()
    }

    /// Marks the weights as gone for the plans that use them too.
    pub fn retire(&self) {
        self.0.params.iter().for_each(|param| param.variable.dispose());
    }
}
