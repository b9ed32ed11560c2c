//! The WebGL2 backend: each kernel is a fragment shader, and each product two.
//!
//! # Safety
//!
//! glow marks every call unsafe for native drivers' sake. WebGL checks each call itself, so none can corrupt memory.

#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod cached;
mod context;
mod draw;
mod shaders;
mod texture;

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use glow::HasContext;

use super::shader::ShaderCache;
use super::{Backend, Buffer, Executable, Pending, milliseconds, own_buffers, ready};
use crate::error::Result;
use crate::program::{Kind, SplitRule, Target, Verified};
use context::Context;
use draw::{Draw, GlProgram, Surface};
use shaders::{Generator, Layers, Shader};
use texture::{SQUARE, Texture, TextureBuffer};

pub(crate) struct WebGl {
    context: Rc<Context>,
    programs: RefCell<ShaderCache<GlProgram>>,
    /// The most render targets that a product draws to: 8, 4, 2 or 1.
    targets: usize,
    /// Layered textures that live programs use between a product's passes, with their number of layers.
    layers: RefCell<Vec<(usize, Weak<Texture>)>>,
}

/// WebGL2 promises four render targets, but not at 128 bits each: older Apple GPUs allow 256 bits a pixel in all.
fn can_draw_to(context: &Rc<Context>, targets: usize) -> bool {
    let gl = &context.gl;
    // SAFETY: see the module.
    unsafe {
        gl.get_parameter_i32(glow::MAX_DRAW_BUFFERS) >= targets as i32
            && Texture::new(context, 1, Some(targets))
                .is_ok_and(|_bound| gl.check_framebuffer_status(glow::FRAMEBUFFER) == glow::FRAMEBUFFER_COMPLETE)
    }
}

impl WebGl {
    pub fn open() -> Result<Self> {
        let context = Rc::new(Context::open()?);
        let targets = [8, 4, 2].into_iter().find(|&count| can_draw_to(&context, count)).unwrap_or(1);
        Ok(Self { context, programs: RefCell::default(), targets, layers: RefCell::default() })
    }

    /// A layered texture of at least `texels`, shared with other products of about that size.
    fn layers(&self, texels: usize, count: usize) -> Result<Rc<Texture>> {
        let mut known = self.layers.borrow_mut();
        known.retain(|(_, texture)| texture.strong_count() > 0);
        let mut alive =
            known.iter().filter(|&&(layers, _)| layers == count).filter_map(|(_, texture)| texture.upgrade());
        if let Some(found) = alive
            .find(|texture| (texels..16 * texels.max(SQUARE * SQUARE)).contains(&(texture.height << texture.shift)))
        {
            return Ok(found);
        }
        // Rounded up by as much as an eighth, so that shapes which grow a little at a time share it too.
        let rounded = texels.next_multiple_of((texels.next_power_of_two() / 16).max(1));
        let texture = Rc::new(Texture::new(&self.context, rounded, Some(count))?);
        known.push((count, Rc::downgrade(&texture)));
        Ok(texture)
    }
}

impl Backend for WebGl {
    fn target(&self) -> Target {
        // A fragment sums alone, so sums are cut short.
        let sums = SplitRule { limit: 256, chunk: 64 };
        Target {
            max_buffers: draw::LAYERS_UNIT,
            max_stores: 1,
            row_kernels: false,
            rows: sums,
            columns: sums,
            gemm_tile: [self.targets, 4],
            gemm_tasks: 16384,
            gemm_chunk: 96,
            few_rows_chunk: 96,
            reads_four_channels: true,
            reads_along_columns: true,
            narrow: 0,
            pooled_channels: 0,
            scatters: false,
            attends: false,
            cache_slices: 16,
            panel: None,
        }
    }

    fn adapter(&self) -> (String, bool) {
        let name = &self.context.renderer;
        (
            name.clone(),
            ["SwiftShader", "llvmpipe", "softpipe", "Software", "Basic Render"].iter().any(|sign| name.contains(sign)),
        )
    }

    fn status(&self) -> Result<()> {
        self.context.status()
    }

    fn alloc(&self, words: usize) -> Result<Rc<dyn Buffer>> {
        self.status()?;
        Ok(Rc::new(TextureBuffer::new(&self.context, words)?))
    }

    fn link(&self, program: &Verified, buffers: &[Rc<dyn Buffer>]) -> Result<Box<dyn Executable>> {
        self.status()?;
        let buffers = own_buffers::<TextureBuffer>(buffers);
        let generator = Generator {
            slots: &program.buffers,
            shifts: buffers.iter().map(|buffer| buffer.current().shift).collect(),
        };
        let draw = |Shader { text, uniforms, bindings }, layers, surface, texels, work| Draw {
            program: self.programs.borrow_mut().get(&text, &|text| GlProgram::start(&self.context, text)),
            inputs: bindings.iter().map(|&slot| buffers[slot].clone()).collect(),
            uniforms,
            layers,
            surface,
            texels,
            work,
        };

        let mut kernels = Vec::new();
        for kernel in &program.kernels {
            let (mut draws, mut sums, mut work) = (Vec::new(), None, kernel.work());
            if let Kind::Gemm(gemm) = &kernel.kind
                && !shaders::is_one_row(gemm)
            {
                let count = if gemm.m > 4 { self.targets } else { self.targets.min(4) };
                let texture = self.layers(shaders::fragments(gemm, count), count)?;
                let texels = shaders::fragments(gemm, count).next_multiple_of(SQUARE << texture.shift);
                let layers = Layers { count, shift: texture.shift };
                let shader = generator.product(kernel, gemm, layers)?;
                draws.push(draw(shader, None, Surface::Layers(texture.clone()), texels, std::mem::take(&mut work)));
                sums = Some((layers, texture));
            }
            let (layers, texture) = sums.unzip();
            let (shader, slot) = (generator.result(kernel, layers)?, kernel.stores[0].buffer);
            let output = buffers[slot].clone();
            let surface = if shader.bindings.contains(&slot) {
                output.make_twin().map(|()| Surface::Twin(output))?
            } else {
                Surface::Buffer(output)
            };
            let elements = match kernel.kind {
                Kind::Append { size, inner } => size * inner,
                _ => kernel.count / kernel.row_len(),
            };
            draws.push(draw(shader, texture, surface, elements.div_ceil(4), work));
            kernels.push(draws);
        }
        kernels.iter().flatten().try_for_each(|draw| draw.program.finish(draw.inputs.len()))?;
        self.context.unchecked.set(true);
        Ok(Box::new(GlExecutable { context: self.context.clone(), kernels, probe: self.alloc(1)? }))
    }

    fn finish(&self) -> Pending<()> {
        let (context, fence) = (self.context.clone(), self.context.fence());
        Box::pin(async move {
            fence.await;
            context.check()
        })
    }
}

struct GlExecutable {
    context: Rc<Context>,
    kernels: Vec<Vec<Draw>>,
    /// Read to wait for the GPU.
    probe: Rc<dyn Buffer>,
}

impl Executable for GlExecutable {
    fn run(&self) {
        self.kernels.iter().flatten().for_each(Draw::run);
        self.context.raw.flush();
    }

    /// By the clock, less the time that a read takes with nothing to wait for. Few browsers offer timer queries.
    fn profile(&self) -> Pending<Vec<f64>> {
        let time = |draws: &[Draw]| {
            let start = milliseconds();
            draws.iter().for_each(Draw::run);
            drop(self.probe.read(1, true));
            milliseconds() - start
        };
        let idle = (0..4).map(|_| time(&[])).fold(f64::INFINITY, f64::min);
        let times = self.kernels.iter().map(|draws| (time(draws) - idle).max(0.0)).collect();
        ready(self.context.check().map(|()| times))
    }
}
