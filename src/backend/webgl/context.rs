//! The one WebGL2 context, and its health.

use std::cell::{Cell, OnceCell, RefCell};

use glow::HasContext;
use wasm_bindgen::prelude::wasm_bindgen;
use web_sys::WebGl2RenderingContext;

use crate::error::{Error, Result, ensure, error};

#[wasm_bindgen(module = "/src/backend/webgl/context.js")]
extern "C" {
    #[wasm_bindgen(js_name = createContext)]
    fn create_context() -> Option<WebGl2RenderingContext>;
    #[wasm_bindgen(js_name = rendererName)]
    fn renderer_name(gl: &WebGl2RenderingContext) -> String;
    #[wasm_bindgen(js_name = releaseContext)]
    fn release_context(gl: &WebGl2RenderingContext);
    fn fence(gl: &WebGl2RenderingContext) -> js_sys::Promise;
}

pub(super) struct Context {
    pub gl: glow::Context,
    /// For loss, which glow cannot report, and for reading into JavaScript's memory.
    pub raw: WebGl2RenderingContext,
    pub renderer: String,
    /// The side of the largest texture, as a power of two.
    pub max_shift: u32,
    /// Whether a call that can run out of memory has been made since the last `getError`, which stalls.
    pub unchecked: Cell<bool>,
    /// Staging buffers of one texel, kept for the next read of a token or a loss.
    pub spare_stagings: RefCell<Vec<glow::Buffer>>,
    failure: OnceCell<Error>,
}

impl Context {
    pub fn open() -> Result<Self> {
        let raw = create_context().ok_or_else(|| error!(Unavailable, "there is no WebGL2 here"))?;
        let gl = glow::Context::from_webgl2_context(raw.clone());
        // SAFETY: see the module.
        let side = unsafe { gl.get_parameter_i32(glow::MAX_TEXTURE_SIZE) };
        ensure!(side > 0, Unavailable, "the WebGL2 context was lost as it opened");
        let (renderer, max_shift) = (renderer_name(&raw), side.ilog2().min(14));
        Ok(Self {
            gl,
            raw,
            renderer,
            max_shift,
            unchecked: Cell::new(false),
            spare_stagings: RefCell::default(),
            failure: OnceCell::new(),
        })
    }

    pub fn status(&self) -> Result<()> {
        if self.raw.is_context_lost() {
            return Err(self.failure.get_or_init(|| error!(DeviceLost, "webgl: the context was lost")).clone());
        }
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Like `status`, after asking for errors that may be waiting. Any of them fails the context for good.
    pub fn check(&self) -> Result<()> {
        let code = if self.unchecked.take() { self.raw.get_error() } else { glow::NO_ERROR };
        self.status()?;
        let failure = match code {
            glow::NO_ERROR => return Ok(()),
            glow::OUT_OF_MEMORY => error!(Limit, "webgl: the GPU ran out of memory, and its contents are lost"),
            _ => error!(DeviceLost, "webgl: the context reported error {code:#x}, and its contents are lost"),
        };
        Err(self.failure.get_or_init(|| failure).clone())
    }

    /// An object that the context declined to make, as it does once lost.
    pub fn made<T>(&self, object: std::result::Result<T, String>) -> Result<T> {
        object.map_err(|cause| error!(DeviceLost, "webgl: the context was lost: {cause}"))
    }

    /// Completes when the commands so far have, or the context is lost.
    pub fn fence(&self) -> impl Future + use<> {
        wasm_bindgen_futures::JsFuture::from(fence(&self.raw))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        release_context(&self.raw);
    }
}
