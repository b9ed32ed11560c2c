//! Compiled shaders, and the draws that run them.

use std::cell::OnceCell;
use std::rc::Rc;

use glow::HasContext;

use super::context::Context;
use super::shaders::{NEXT_STAGE, VERTEX};
use super::texture::{Texture, TextureBuffer};
use crate::error::{Result, error};

/// Buffers take the units below this one, where a product's layers are bound.
pub(super) const LAYERS_UNIT: usize = 15;
/// Operations in one draw. A longer draw is cut into bands, since a browser resets a GPU that seems stuck.
const DRAW_WORK: f64 = 4e9;

pub(super) struct GlProgram {
    context: Rc<Context>,
    name: Option<glow::Program>,
    uniforms: OnceCell<Option<glow::UniformLocation>>,
}

impl GlProgram {
    /// Only starts compiling, so that the driver can work on all of a program's shaders at once.
    pub fn start(context: &Rc<Context>, text: &str) -> Self {
        let gl = &context.gl;
        let (vertex, fragment) = text.split_once(NEXT_STAGE).unwrap_or((VERTEX, text));
        // SAFETY: see the module.
        let name = unsafe {
            gl.create_program().ok().inspect(|&program| {
                for (stage, text) in [(glow::VERTEX_SHADER, vertex), (glow::FRAGMENT_SHADER, fragment)] {
                    let Ok(shader) = gl.create_shader(stage) else { continue };
                    gl.shader_source(shader, text);
                    gl.compile_shader(shader);
                    gl.attach_shader(program, shader);
                    gl.delete_shader(shader);
                }
                gl.link_program(program);
            })
        };
        Self { context: context.clone(), name, uniforms: OnceCell::new() }
    }

    /// Waits for the compiler, and points the samplers at their units.
    pub fn finish(&self, samplers: usize) -> Result<()> {
        if self.uniforms.get().is_some() {
            return Ok(());
        }
        let gl = &self.context.gl;
        // SAFETY: see the module.
        unsafe {
            let Some(name) = self.name.filter(|&name| gl.get_program_link_status(name)) else {
                self.context.status()?;
                let log = self.name.map(|name| gl.get_program_info_log(name)).unwrap_or_default();
                return Err(error!(Unsupported, "webgl: this GPU could not compile a shader: {log}"));
            };
            gl.use_program(Some(name));
            for (sampler, unit) in
                (0..samplers).map(|unit| (format!("b{unit}"), unit)).chain([("tiles".into(), LAYERS_UNIT)])
            {
                gl.uniform_1_i32(gl.get_uniform_location(name, &sampler).as_ref(), unit as i32);
            }
            self.uniforms.get_or_init(|| gl.get_uniform_location(name, "u"));
        }
        Ok(())
    }
}

impl Drop for GlProgram {
    fn drop(&mut self) {
        if let Some(name) = self.name {
            // SAFETY: see the module.
            unsafe { self.context.gl.delete_program(name) }
        }
    }
}

pub(super) enum Surface {
    Buffer(Rc<TextureBuffer>),
    /// A buffer that the draw also reads.
    Twin(Rc<TextureBuffer>),
    Layers(Rc<Texture>),
}

pub(super) struct Draw {
    pub program: Rc<GlProgram>,
    pub uniforms: Vec<i32>,
    pub inputs: Vec<Rc<TextureBuffer>>,
    pub layers: Option<Rc<Texture>>,
    pub surface: Surface,
    pub texels: usize,
    pub work: f64,
}

impl Draw {
    pub fn run(&self) {
        let gl = &self.program.context.gl;
        // SAFETY: see the module.
        unsafe {
            gl.use_program(self.program.name);
            gl.uniform_4_i32_slice(self.program.uniforms.get().and_then(Option::as_ref), &self.uniforms);
            for (unit, input) in (glow::TEXTURE0..).zip(&self.inputs) {
                gl.active_texture(unit);
                gl.bind_texture(glow::TEXTURE_2D, Some(input.current().name));
            }
            if let Some(layers) = &self.layers {
                gl.active_texture(glow::TEXTURE0 + LAYERS_UNIT as u32);
                gl.bind_texture(glow::TEXTURE_2D_ARRAY, Some(layers.name));
            }
            if let Surface::Twin(buffer) = &self.surface {
                buffer.swap();
            }
            let target = match &self.surface {
                Surface::Buffer(buffer) | Surface::Twin(buffer) => buffer.current(),
                Surface::Layers(layers) => layers,
            };
            gl.bind_framebuffer(glow::FRAMEBUFFER, Some(target.framebuffer));
            let rows = target.rows(self.texels);
            let band = rows.div_ceil((self.work / DRAW_WORK) as usize + 1);
            for top in (0..rows).step_by(band) {
                gl.viewport(0, top as i32, 1 << target.shift, band.min(rows - top) as i32);
                gl.draw_arrays(glow::TRIANGLES, 0, 3);
                if band < rows {
                    gl.flush();
                }
            }
        }
    }
}
