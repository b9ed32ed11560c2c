//! The WebGPU backend. Linking makes every pipeline and bind group, so a warm run is one pass and one submit.

#[cfg(target_arch = "wasm32")]
mod browser;
mod buffer;
mod device;
pub(crate) mod shaders;

use std::cell::RefCell;
use std::rc::Rc;

use wgpu::BufferUsages;

#[cfg(target_arch = "wasm32")]
use super::Pending;
use super::shader::ShaderCache;
use super::{Backend, Buffer, Executable, own_buffers};
use crate::error::Result;
use crate::program::{SplitRule, Target, Verified};
use buffer::{Downloader, Owned, Storage};

/// Workgroups along x. Larger launches continue along y, since a dimension is limited to 65,535.
const GRID_WIDTH: usize = 32768;
/// The default alignment of a uniform binding, in words.
const UNIFORM_ALIGNMENT: usize = 64;

pub(crate) struct WebGpu {
    gpu: Rc<Downloader>,
    pipelines: RefCell<ShaderCache<wgpu::ComputePipeline>>,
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

    fn compile(&self, text: &str) -> wgpu::ComputePipeline {
        let device = &self.gpu.context.device;
        let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(text.into()),
        });
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: Some("main"),
            compilation_options: Default::default(),
            cache: None,
        })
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
            reads_four_channels: true,
            scatters: false,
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

        let mut dispatches = Vec::new();
        for (shader, offset) in shaders.iter().zip(offsets) {
            let pipeline = self.pipelines.borrow_mut().get(&shader.text, &|text| self.compile(text));
            let size = wgpu::BufferSize::new(shader.uniforms.len() as u64 * 4);
            let sizes = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &uniforms.0, offset, size });
            let resources = [sizes]
                .into_iter()
                .chain(shader.bindings.iter().map(|&slot| buffers[slot].buffer.0.as_entire_binding()));
            let entries: Vec<_> =
                (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
            let layout = pipeline.get_bind_group_layout(0);
            let bindings = context.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &layout,
                entries: &entries,
            });
            let height = shader.workgroups.div_ceil(GRID_WIDTH);
            dispatches.push(Dispatch {
                pipeline,
                bindings,
                grid: [shader.workgroups.div_ceil(height) as u32, height as u32],
            });
        }
        Ok(Box::new(GpuExecutable { gpu: self.gpu.clone(), dispatches, _uniforms: uniforms, _buffers: buffers }))
    }

    #[cfg(target_arch = "wasm32")]
    fn finish(&self) -> Pending<()> {
        // A read, unlike `onSubmittedWorkDone`, fails when the device is lost.
        let read = self.gpu.read(self.gpu.encoder(), None, 0);
        Box::pin(async { read.await.map(drop) })
    }
}

struct Dispatch {
    pipeline: Rc<wgpu::ComputePipeline>,
    bindings: wgpu::BindGroup,
    grid: [u32; 2],
}

struct GpuExecutable {
    gpu: Rc<Downloader>,
    dispatches: Vec<Dispatch>,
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
        pass.set_pipeline(&dispatch.pipeline);
        pass.set_bind_group(0, &dispatch.bindings, &[]);
        pass.dispatch_workgroups(dispatch.grid[0], dispatch.grid[1], 1);
    }
}

impl Executable for GpuExecutable {
    fn run(&self) {
        let mut encoder = self.gpu.encoder();
        encode(&mut encoder, &self.dispatches, None);
        self.gpu.context.queue.submit([encoder.finish()]);
    }

    #[cfg(target_arch = "wasm32")]
    fn profile(&self) -> Pending<Vec<f64>> {
        use crate::error::error;
        const MAX_QUERIES: u32 = 4096;
        let (context, count) = (&self.gpu.context, 2 * self.dispatches.len() as u32);
        if !context.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return super::ready(Err(error!(
                Unavailable,
                "webgpu: profiling needs timestamp queries, which this browser lacks"
            )));
        }
        if count > MAX_QUERIES {
            return super::ready(Err(error!(Limit, "webgpu: at most {} kernels can be profiled", MAX_QUERIES / 2)));
        }
        let query_set = &context.device.create_query_set(&wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count,
        });
        let resolved =
            Owned::new(context, u64::from(count.max(1)) * 8, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
        let mut encoder = self.gpu.encoder();
        for (at, dispatch) in (0..).zip(self.dispatches.chunks(1)) {
            let (beginning_of_pass_write_index, end_of_pass_write_index) = (Some(2 * at), Some(2 * at + 1));
            let writes =
                wgpu::ComputePassTimestampWrites { query_set, beginning_of_pass_write_index, end_of_pass_write_index };
            encode(&mut encoder, dispatch, Some(writes));
        }
        if count > 0 {
            encoder.resolve_query_set(query_set, 0..count, &resolved.0, 0);
        }
        let read = self.gpu.read(encoder, Some(&resolved.0), 2 * count as usize);
        // Nanoseconds. The low words are enough, and a coarsened clock may seem to run backwards.
        let elapsed = |words: &[u32]| f64::from((words[2].wrapping_sub(words[0]) as i32).max(0)) / 1e6;
        Box::pin(async move { Ok(read.await?.to_vec().chunks(4).map(elapsed).collect()) })
    }
}
