//! A compiled shader. A browser says only later whether it compiled, and until then it is used on trust.

use std::cell::OnceCell;
use std::rc::Rc;

use super::device::Context;
use crate::backend::Pending;
use crate::error::{Result, error};

pub(super) struct Pipeline {
    pub handle: wgpu::ComputePipeline,
    outcome: Rc<OnceCell<Result<()>>>,
    /// Resolves once there is an outcome.
    #[cfg(target_arch = "wasm32")]
    settled: js_sys::Promise,
}

impl Pipeline {
    pub fn compile(context: &Context, text: &str) -> Self {
        let scopes = context.catch_errors();
        let source = wgpu::ShaderSource::Wgsl(text.into());
        let module = context.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        let handle = context.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: Some("main"),
            compilation_options: Default::default(),
            cache: None,
        });
        let outcome = Rc::new(OnceCell::new());
        let (report, unsettled) = (scopes.close(), outcome.clone());
        let settle = async move {
            let refusal = |cause| error!(Unsupported, "webgpu: this GPU could not compile a shader: {cause}");
            drop(unsettled.set(report.await.map(refusal).map_or(Ok(()), Err)));
        };
        #[cfg(not(target_arch = "wasm32"))]
        pollster::block_on(settle);
        Self {
            handle,
            outcome,
            #[cfg(target_arch = "wasm32")]
            settled: wasm_bindgen_futures::future_to_promise(async {
                settle.await;
                Ok(wasm_bindgen::JsValue::UNDEFINED)
            }),
        }
    }
}

/// Those of a program's pipelines that were not known to be sound when it was linked.
#[derive(Clone)]
pub(super) struct Unproven(Vec<Rc<Pipeline>>);

impl Unproven {
    pub fn among(pipelines: &[Rc<Pipeline>]) -> Self {
        let mut unproven: Vec<Rc<Pipeline>> = Vec::new();
        for pipeline in pipelines.iter().filter(|pipeline| !matches!(pipeline.outcome.get(), Some(Ok(())))) {
            if !unproven.iter().any(|known| Rc::ptr_eq(known, pipeline)) {
                unproven.push(pipeline.clone());
            }
        }
        Self(unproven)
    }

    /// Fails if one is known not to have compiled.
    pub fn status(&self) -> Result<()> {
        self.0.iter().filter_map(|pipeline| pipeline.outcome.get()).try_for_each(Result::clone)
    }

    /// None if they all have compiled.
    pub fn compiling(&self) -> Option<Pending<()>> {
        let this =
            self.0.iter().any(|pipeline| !matches!(pipeline.outcome.get(), Some(Ok(())))).then(|| self.clone())?;
        Some(Box::pin(async move {
            #[cfg(target_arch = "wasm32")]
            for pipeline in &this.0 {
                drop(wasm_bindgen_futures::JsFuture::from(pipeline.settled.clone()).await);
            }
            this.status()
        }))
    }

    /// Calls `work`, which uses the pipelines. Its errors fail the device only if all of them compile.
    pub fn on_trust(&self, context: &Context, work: &mut dyn FnMut()) {
        let Some(compiled) = self.compiling() else { return work() };
        let scopes = context.catch_errors();
        work();
        let report = scopes.close();
        context.watch(Box::pin(async move {
            let is_sound = compiled.await.is_ok();
            report.await.filter(|_| is_sound)
        }));
    }
}
