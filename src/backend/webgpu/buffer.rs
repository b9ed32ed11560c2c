//! Storage buffers, and reading them back.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use wgpu::BufferUsages;

use super::device::Context;
use crate::backend::{Buffer, Charge, Device, Host, Pending};
use crate::error::{Result, ensure, error};

/// wgpu leaves a dropped buffer to JavaScript's garbage collector, so this one is destroyed.
pub(super) struct Owned(pub wgpu::Buffer);

impl Owned {
    pub fn new(context: &Context, size: u64, usage: BufferUsages) -> Self {
        Self(context.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        }))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.destroy();
    }
}

/// Reads buffers through staging buffers, of which it keeps a few for next time.
pub(super) struct Downloader {
    pub context: Context,
    idle: RefCell<Vec<Owned>>,
}

impl Downloader {
    /// A language model has this many tokens on their way back at once.
    const KEPT: usize = 8;
    const KEPT_BYTES: u64 = 16 << 20;

    pub fn new(context: Context) -> Self {
        Self { context, idle: RefCell::default() }
    }

    /// Submits a copy of the first `words` of `source`.
    pub fn read(self: &Rc<Self>, source: Option<&wgpu::Buffer>, words: usize) -> Pending<Host> {
        let mut encoder = self.encoder();
        let (this, bytes) = (self.clone(), words as u64 * 4);
        let mapped = bytes.max(4);
        let fitting = self.idle.borrow().iter().position(|staging| (mapped..=2 * mapped).contains(&staging.0.size()));
        let staging = match fitting {
            Some(at) => self.idle.borrow_mut().remove(at),
            None => Owned::new(&self.context, mapped, BufferUsages::MAP_READ | BufferUsages::COPY_DST),
        };
        match source {
            Some(source) if bytes > 0 => encoder.copy_buffer_to_buffer(source, 0, &staging.0, 0, bytes),
            // Mapping waits only for work that touches the buffer.
            _ => encoder.clear_buffer(&staging.0, 0, None),
        }
        self.context.queue.submit([encoder.finish()]);
        let (mapping, check) = (map(&staging.0, mapped), self.context.check());
        #[cfg(not(target_arch = "wasm32"))]
        drop(self.context.device.poll(wgpu::PollType::wait_indefinitely()));
        #[cfg(target_arch = "wasm32")]
        let hurry = (source.is_some() && !self.context.software).then(super::browser::Hurry::new);

        Box::pin(async move {
            let (mapped_well, checked) = (mapping.await, check.await);
            #[cfg(target_arch = "wasm32")]
            drop(hurry);
            checked?;
            let view = mapped_well.then(|| staging.0.get_mapped_range(..mapped).ok()).flatten();
            let view =
                view.ok_or_else(|| this.context.fail(error!(DeviceLost, "webgpu: the device was lost during a read")))?;
            #[cfg(target_arch = "wasm32")]
            let host = Host::new(&view.as_uint8array().slice(0, bytes as u32).buffer());
            #[cfg(not(target_arch = "wasm32"))]
            let host = bytemuck::pod_collect_to_vec(&view[..bytes as usize]);
            drop(view);
            staging.0.unmap();
            let mut idle = this.idle.borrow_mut();
            idle.extend(Some(staging).filter(|_| mapped <= Self::KEPT_BYTES));
            if idle.len() > Self::KEPT {
                idle.remove(0);
            }
            Ok(host)
        })
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.context.device.create_command_encoder(&Default::default())
    }
}

/// Starts mapping, and completes with whether that worked.
fn map(buffer: &wgpu::Buffer, bytes: u64) -> impl Future<Output = bool> + use<> {
    let state = Arc::new(Mutex::new((None, Waker::noop().clone())));
    let shared = state.clone();
    buffer.map_async(wgpu::MapMode::Read, ..bytes, move |result| {
        if let Ok(mut state) = shared.lock() {
            state.0 = Some(result.is_ok());
            state.1.wake_by_ref();
        }
    });
    std::future::poll_fn(move |task| {
        let Ok(mut state) = state.lock() else { return Poll::Ready(false) };
        state.1 = task.waker().clone();
        state.0.map_or(Poll::Pending, Poll::Ready)
    })
}

pub(super) struct Storage {
    pub buffer: Owned,
    gpu: Rc<Downloader>,
    _charge: Charge,
}

impl Storage {
    pub fn new(gpu: &Rc<Downloader>, words: usize) -> Result<Self> {
        // Shaders move four words at a time, and a binding may not be empty.
        let size = (words as u64 * 4).max(1).next_multiple_of(16);
        let limit = gpu.context.limits.max_storage_buffer_binding_size.min(gpu.context.limits.max_buffer_size);
        ensure!(
            size <= limit,
            Limit,
            "webgpu: a tensor of {size} bytes is past this device's limit of {limit} (maxStorageBufferBindingSize)"
        );
        let buffer =
            Owned::new(&gpu.context, size, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
        Ok(Self { buffer, gpu: gpu.clone(), _charge: Charge::new(Device::WebGpu, size) })
    }
}

impl Buffer for Storage {
    fn write(&self, offset: usize, words: &[u32]) {
        self.gpu.context.queue.write_buffer(&self.buffer.0, offset as u64 * 4, bytemuck::cast_slice(words));
    }

    fn read(&self, words: usize, _now: bool) -> Pending<Host> {
        self.gpu.read(Some(&self.buffer.0), words)
    }
}
