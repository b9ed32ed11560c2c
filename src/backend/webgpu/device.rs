//! Opens a device, and watches it for errors.
//!
//! A GPU reports errors late, and after one its buffers may hold anything. So the first error fails the device for
//! good, and every read waits for the errors of the work before it. The exception is a shader that does not compile,
//! which runs nothing: see pipeline.rs.

use std::cell::RefCell;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use crate::backend::Pending;
use crate::error::{Error, Result, error};

pub(super) struct Context {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub limits: wgpu::Limits,
    #[cfg(target_arch = "wasm32")]
    pub adapter: String,
    /// Whether this is a browser's stand-in for a GPU.
    pub software: bool,
    failure: Arc<OnceLock<Error>>,
    /// Open at all times, so that no error goes unseen.
    scopes: RefCell<Option<Scopes>>,
    /// Of scopes that have closed since the last check.
    reports: RefCell<Vec<Report>>,
}

/// What the first error of some work was, if it had one.
pub(super) type Report = Pin<Box<dyn Future<Output = Option<Fault>>>>;

pub(super) enum Fault {
    OutOfMemory,
    Other(String),
}

impl From<wgpu::Error> for Fault {
    fn from(cause: wgpu::Error) -> Self {
        match cause {
            wgpu::Error::OutOfMemory { .. } => Self::OutOfMemory,
            wgpu::Error::Validation { description, .. } | wgpu::Error::Internal { description, .. } => {
                Self::Other(description)
            }
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if let Self::Other(description) = self { description } else { "out of memory" })
    }
}

/// Open error scopes, which catch every kind of error. The innermost comes first, as it must close first.
pub(super) struct Scopes([wgpu::ErrorScopeGuard; 3]);

impl Scopes {
    pub fn close(self) -> Report {
        let reports = self.0.map(wgpu::ErrorScopeGuard::pop);
        Box::pin(async move {
            for report in reports {
                if let Some(cause) = report.await {
                    return Some(cause.into());
                }
            }
            None
        })
    }
}

fn failure_of(fault: Fault) -> Error {
    match fault {
        Fault::OutOfMemory => error!(Limit, "webgpu: the device ran out of memory, and its contents are lost"),
        _ => error!(DeviceLost, "webgpu: the device reported an error, and its contents are lost: {fault}"),
    }
}

impl Context {
    pub async fn open() -> Result<Self> {
        #[cfg(target_arch = "wasm32")]
        if !super::browser::intercept_adapter() {
            return Err(error!(Unavailable, "this browser has no WebGPU, or the page is not a secure context"));
        }
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        let options = wgpu::RequestAdapterOptions {
            power_preference: wgpu::PowerPreference::HighPerformance,
            ..Default::default()
        };
        let adapter =
            instance.request_adapter(&options).await.map_err(|_| error!(Unavailable, "no GPU adapter was found"))?;

        // Only the limits on size are raised. Kernels stay within the other defaults.
        let offered = adapter.limits();
        let required_limits = wgpu::Limits {
            max_buffer_size: offered.max_buffer_size.min(1 << 30),
            max_storage_buffer_binding_size: offered.max_storage_buffer_binding_size.min(1 << 30),
            max_storage_buffers_per_shader_stage: offered.max_storage_buffers_per_shader_stage.min(12),
            ..Default::default()
        };
        let required_features = adapter.features() & wgpu::Features::TIMESTAMP_QUERY;
        let request = adapter.request_device(&wgpu::DeviceDescriptor {
            required_features,
            required_limits,
            ..Default::default()
        });
        let (device, queue) =
            request.await.map_err(|cause| error!(Unavailable, "the adapter refused a device: {cause}"))?;

        let failure = Arc::new(OnceLock::new());
        let (on_loss, on_error) = (failure.clone(), failure.clone());
        device.set_device_lost_callback(move |_, why| {
            drop(on_loss.set(error!(DeviceLost, "webgpu: the device was lost: {why}")))
        });
        device.on_uncaptured_error(Arc::new(move |cause| drop(on_error.set(failure_of(cause.into())))));
        let context = Self {
            #[cfg(target_arch = "wasm32")]
            adapter: super::browser::adapter_name(),
            software: cfg!(target_arch = "wasm32") && adapter.get_info().device_type == wgpu::DeviceType::Cpu,
            limits: device.limits(),
            device,
            queue,
            failure,
            scopes: RefCell::default(),
            reports: RefCell::default(),
        };
        context.scopes.replace(Some(context.catch_errors()));
        Ok(context)
    }

    /// Until these close, errors go to them and do not fail the device.
    pub fn catch_errors(&self) -> Scopes {
        let filters = [wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::Internal, wgpu::ErrorFilter::OutOfMemory];
        let mut scopes = filters.map(|filter| self.device.push_error_scope(filter));
        scopes.reverse();
        Scopes(scopes)
    }

    /// Has the next check fail the device if this report brings an error.
    pub fn watch(&self, report: Report) {
        self.reports.borrow_mut().push(report);
    }

    pub fn status(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Fails the device, if nothing has yet, and returns the first failure.
    pub fn fail(&self, cause: Error) -> Error {
        self.failure.get_or_init(|| cause).clone()
    }

    /// Fails if any work so far has.
    pub fn check(&self) -> Pending<()> {
        let mut reports = self.reports.take();
        reports.extend(self.scopes.take().map(Scopes::close));
        self.scopes.replace(Some(self.catch_errors()));
        let failure = self.failure.clone();
        Box::pin(async move {
            for report in reports {
                if let Some(cause) = report.await {
                    failure.get_or_init(|| failure_of(cause));
                }
            }
            failure.get().cloned().map_or(Ok(()), Err)
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.scopes.take();
        self.device.destroy();
    }
}
