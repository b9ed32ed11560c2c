//! A JSON value that stays in JavaScript's memory.

use js_sys::{Array, JSON, Object, Reflect};
use wasm_bindgen::prelude::*;

#[derive(Clone)]
pub(crate) struct Json(JsValue);

impl Json {
    pub fn parse(text: &str) -> Option<Self> {
        JSON::parse(text).ok().map(Self)
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null_or_undefined()
    }

    pub fn is_object(&self) -> bool {
        self.0.is_object() && !self.0.is_array()
    }

    pub fn flag(&self) -> Option<bool> {
        self.0.as_bool()
    }

    pub fn number(&self) -> Option<f64> {
        self.0.as_f64()
    }

    pub fn text(&self) -> Option<String> {
        self.0.as_string()
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        let items: &Array = self.0.dyn_ref()?;
        Some((0..items.length()).map(|at| Self(items.get(at))).collect())
    }

    /// None of them, unless this is an object.
    pub fn keys(&self) -> Vec<String> {
        let keys = self.is_object().then(|| Self(Object::keys(self.0.unchecked_ref::<Object>()).into()));
        keys.and_then(|keys| keys.items()).unwrap_or_default().iter().filter_map(Self::text).collect()
    }

    /// Null, unless this is an object that has the field.
    pub fn get(&self, key: &str) -> Self {
        Self(if self.is_object() { Reflect::get(&self.0, &key.into()).unwrap_or_default() } else { JsValue::NULL })
    }
}
