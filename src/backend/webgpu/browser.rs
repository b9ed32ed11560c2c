//! The functions of browser.js.

#[wasm_bindgen::prelude::wasm_bindgen(module = "/src/backend/webgpu/browser.js")]
extern "C" {
    #[wasm_bindgen(js_name = interceptAdapter)]
    pub(super) fn intercept_adapter() -> bool;
    #[wasm_bindgen(js_name = adapterName)]
    pub(super) fn adapter_name() -> String;
    pub(super) fn precompile(code: &str);
    #[wasm_bindgen(js_name = readStarted)]
    fn read_started();
    #[wasm_bindgen(js_name = readEnded)]
    fn read_ended();
}

/// While one of these lives, someone is waiting for a read.
pub(super) struct Hurry(());

impl Hurry {
    pub fn new() -> Self {
        read_started();
        Self(())
    }
}

impl Drop for Hurry {
    fn drop(&mut self) {
        read_ended();
    }
}
