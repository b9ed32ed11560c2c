//! The WebGPU backend. Linking makes every pipeline and bind group, so a warm run is one pass and one submit.

mod attention;
#[cfg(target_arch = "wasm32")]
mod browser;
mod buffer;
mod cached;
mod device;
mod pipeline;
pub(crate) mod shaders;

use std::cell::RefCell;
use std::rc::Rc;

use wgpu::BufferUsages;

use super::shader::ShaderCache;
use super::{Backend, Buffer, Executable, Pending, own_buffers};
use crate::error::Result;
use crate::program::{SplitRule, Target, Verified};
use buffer::{Downloader, Owned, Storage};
use pipeline::{Pipeline, Unproven};

/// Workgroups along x. Larger launches continue along y, since a dimension is limited to 65,535.
const GRID_WIDTH: usize = 32768;
/// The default alignment of a uniform binding, in words.
const UNIFORM_ALIGNMENT: usize = 64;

pub(crate) struct WebGpu {
    gpu: Rc<Downloader>,
    pipelines: RefCell<ShaderCache<Pipeline>>,
}

impl WebGpu {
    pub async fn open() -> Result<Self> {
        Ok(Self { gpu: Rc::new(Downloader::new(device::Context::open().await?)), pipelines: RefCell::default() })
    }

    /// Starts on all the new shaders at once, except the first, which the caller is about to wait for anyway.
    #[cfg(target_arch = "wasm32")]
    fn precompile(&self, shaders: &[shaders::Shader]) {
        let mut fresh: Vec<&str> = Vec::new();
        for text in shaders.iter().map(|shader| &shader.text[..]) {
            if !self.pipelines.borrow().contains(text) && !fresh.contains(&text) {
                fresh.push(text);
            }
        }
        fresh.into_iter().skip(1).for_each(browser::precompile);
    }
}

impl Backend for WebGpu {
    fn target(&self) -> Target {
        Target {
            max_buffers: self.gpu.context.limits.max_storage_buffers_per_shader_stage as usize,
            max_stores: 4,
            row_kernels: true,
            rows: SplitRule { limit: 16384, chunk: 4096 },
            columns: SplitRule { limit: 1024, chunk: 256 },
            gemm_tile: [64, 64],
            gemm_tasks: 512,
            gemm_chunk: 64,
            few_rows_chunk: 4096,
            reads_four_channels: true,
            reads_along_columns: false,
            narrow: 0,
            pooled_channels: 0,
            scatters: false,
            attends: true,
            cache_slices: 16,
            panel: None,
        }
    }

    #[cfg(target_arch = "wasm32")]
    fn adapter(&self) -> (String, bool) {
        (self.gpu.context.adapter.clone(), self.gpu.context.software)
    }

    fn status(&self) -> Result<()> {
        self.gpu.context.status()
    }

    fn alloc(&self, words: usize) -> Result<Rc<dyn Buffer>> {
        self.status()?;
        Ok(Rc::new(Storage::new(&self.gpu, words)?))
    }

    fn link(&self, program: &Verified, buffers: &[Rc<dyn Buffer>]) -> Result<Box<dyn Executable>> {
        self.status()?;
        let (context, buffers) = (&self.gpu.context, own_buffers::<Storage>(buffers));
        let shader = |kernel| shaders::shader(kernel, &program.buffers, context.software);
        let shaders = program.kernels.iter().map(shader).collect::<Result<Vec<_>>>()?;
        #[cfg(target_arch = "wasm32")]
        if !context.software {
            self.precompile(&shaders);
        }

        let (mut words, mut offsets) = (Vec::new(), Vec::new());
        for shader in &shaders {
            offsets.push(words.len() as u64 * 4);
            words.extend(&shader.uniforms);
            words.resize(words.len().next_multiple_of(UNIFORM_ALIGNMENT), 0i32);
        }
        let uniforms = Owned::new(context, words.len() as u64 * 4, BufferUsages::UNIFORM | BufferUsages::COPY_DST);
        context.queue.write_buffer(&uniforms.0, 0, bytemuck::cast_slice(&words));

        let compiled = |shader: &shaders::Shader| {
            self.pipelines.borrow_mut().get(&shader.text, &|text| Pipeline::compile(context, text))
        };
        let pipelines: Vec<Rc<Pipeline>> = shaders.iter().map(compiled).collect();
        let unproven = Unproven::among(&pipelines);
        unproven.status()?;

        let dispatch = |at: usize| {
            let (shader, offset, pipeline) = (&shaders[at], offsets[at], pipelines[at].clone());
            let size = wgpu::BufferSize::new(shader.uniforms.len() as u64 * 4);
            let sizes = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &uniforms.0, offset, size });
            let resources = [sizes]
                .into_iter()
                .chain(shader.bindings.iter().map(|&slot| buffers[slot].buffer.0.as_entire_binding()));
            let entries: Vec<_> =
                (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
            let layout = pipeline.handle.get_bind_group_layout(0);
            let bindings = context.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &layout,
                entries: &entries,
            });
            let height = shader.workgroups.div_ceil(GRID_WIDTH);
            Dispatch { pipeline, bindings, grid: [shader.workgroups.div_ceil(height) as u32, height as u32] }
        };
        let mut dispatches = Vec::new();
        unproven.on_trust(context, &mut || dispatches.extend((0..shaders.len()).map(dispatch)));
        Ok(Box::new(GpuExecutable {
            gpu: self.gpu.clone(),
            dispatches,
            unproven,
            _uniforms: uniforms,
            _buffers: buffers,
        }))
    }

    #[cfg(target_arch = "wasm32")]
    fn finish(&self) -> Pending<()> {
        // A read, unlike `onSubmittedWorkDone`, fails when the device is lost.
        let read = self.gpu.read(None, 0);
        Box::pin(async { read.await.map(drop) })
    }
}

struct Dispatch {
    pipeline: Rc<Pipeline>,
    bindings: wgpu::BindGroup,
    grid: [u32; 2],
}

struct GpuExecutable {
    gpu: Rc<Downloader>,
    dispatches: Vec<Dispatch>,
    unproven: Unproven,
    _uniforms: Owned,
    _buffers: Vec<Rc<Storage>>,
}

fn encode(
    encoder: &mut wgpu::CommandEncoder,
    dispatches: &[Dispatch],
    timestamp_writes: Option<wgpu::ComputePassTimestampWrites>,
) {
    let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
    for dispatch in dispatches {
        pass.set_pipeline(&dispatch.pipeline.handle);
        pass.set_bind_group(0, &dispatch.bindings, &[]);
        pass.dispatch_workgroups(dispatch.grid[0], dispatch.grid[1], 1);
    }
}

impl GpuExecutable {
    fn submit(&self, record: &dyn Fn(&mut wgpu::CommandEncoder)) {
        self.unproven.on_trust(&self.gpu.context, &mut || {
            let mut encoder = self.gpu.encoder();
            record(&mut encoder);
            self.gpu.context.queue.submit([encoder.finish()]);
        });
    }
}

impl Executable for GpuExecutable {
    fn run(&self) {
        self.submit(&|encoder| encode(encoder, &self.dispatches, None));
    }

    fn status(&self) -> Result<()> {
        self.unproven.status()
    }

    fn compiling(&self) -> Option<Pending<()>> {
        self.unproven.compiling()
    }

    #[cfg(target_arch = "wasm32")]
    fn profile(&self) -> Pending<Vec<f64>> {
        use crate::error::error;
        /// A query set holds 4,096 times, two for each kernel.
        const KERNELS_IN_A_SET: usize = 2048;
        let (context, count) = (&self.gpu.context, 2 * self.dispatches.len() as u32);
        if !context.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return super::ready(Err(error!(
                Unavailable,
                "webgpu: profiling needs timestamp queries, which this browser lacks"
            )));
        }
        let resolved =
            Owned::new(context, u64::from(count.max(1)) * 8, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
        self.submit(&|encoder| {
            for (set, dispatches) in (0..).zip(self.dispatches.chunks(KERNELS_IN_A_SET)) {
                let (ty, count) = (wgpu::QueryType::Timestamp, 2 * dispatches.len() as u32);
                let query_set = &context.device.create_query_set(&wgpu::QuerySetDescriptor { label: None, ty, count });
                for (at, dispatch) in (0..).zip(dispatches.chunks(1)) {
                    let (beginning_of_pass_write_index, end_of_pass_write_index) = (Some(2 * at), Some(2 * at + 1));
                    let writes = wgpu::ComputePassTimestampWrites {
                        query_set,
                        beginning_of_pass_write_index,
                        end_of_pass_write_index,
                    };
                    encode(encoder, dispatch, Some(writes));
                }
                encoder.resolve_query_set(query_set, 0..count, &resolved.0, set * 16 * KERNELS_IN_A_SET as u64);
            }
        });
        let read = self.gpu.read(Some(&resolved.0), 2 * count as usize);
        // Nanoseconds. The low words are enough, and a coarsened clock may seem to run backwards.
        let elapsed = |words: &[u32]| f64::from((words[2].wrapping_sub(words[0]) as i32).max(0)) / 1e6;
        Box::pin(async move { Ok(read.await?.to_vec().chunks(4).map(elapsed).collect()) })
    }
}
