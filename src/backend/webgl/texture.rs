//! Buffers as textures of 32-bit words, four to a texel. Integer textures are renderable in every WebGL2, with no
//! extension, and keep every bit.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use glow::HasContext;

use super::context::Context;
use crate::backend::{Buffer, Charge, Device, Host, Pending, ready};
use crate::error::{Result, ensure};

/// Layers are filled in squares with sides of this many texels.
pub(super) const SQUARE: usize = 16;
const TEXEL_BYTES: i32 = 16;
/// A language model has this many tokens on their way back at once.
const SPARE_STAGINGS: usize = 8;

/// A texture of one layer or several, with the framebuffer that draws to them all.
pub(super) struct Texture {
    context: Rc<Context>,
    pub name: glow::Texture,
    pub framebuffer: glow::Framebuffer,
    /// The width, as a power of two.
    pub shift: u32,
    pub height: usize,
    _charge: Charge,
}

impl Texture {
    pub fn new(context: &Rc<Context>, texels: usize, layers: Option<usize>) -> Result<Self> {
        let side = 1usize << context.max_shift;
        ensure!(
            texels <= side * side,
            Limit,
            "webgl: {} elements do not fit this GPU's limit of {side} by {side} texels (MAX_TEXTURE_SIZE)",
            texels as u64 * 4
        );
        let unit = if layers.is_some() { SQUARE } else { 1 };
        let shift = texels.max(unit * unit).next_power_of_two().ilog2().div_ceil(2);
        let (width, height) = (1 << shift, texels.div_ceil(1 << shift).max(1).next_multiple_of(unit));
        let (gl, kind) = (&context.gl, if layers.is_some() { glow::TEXTURE_2D_ARRAY } else { glow::TEXTURE_2D });
        context.unchecked.set(true);
        // SAFETY: see the module.
        unsafe {
            let (name, framebuffer) = (context.made(gl.create_texture())?, context.made(gl.create_framebuffer())?);
            gl.bind_texture(kind, Some(name));
            gl.tex_parameter_i32(kind, glow::TEXTURE_MIN_FILTER, glow::NEAREST as i32);
            gl.tex_parameter_i32(kind, glow::TEXTURE_MAG_FILTER, glow::NEAREST as i32);
            gl.bind_framebuffer(glow::FRAMEBUFFER, Some(framebuffer));
            if let Some(layers) = layers {
                gl.tex_storage_3d(kind, 1, glow::RGBA32UI, width, height as i32, layers as i32);
                let targets: Vec<u32> = (glow::COLOR_ATTACHMENT0..).take(layers).collect();
                (0..).zip(&targets).for_each(|(layer, &target)| {
                    gl.framebuffer_texture_layer(glow::FRAMEBUFFER, target, Some(name), 0, layer)
                });
                gl.draw_buffers(&targets);
            } else {
                gl.tex_storage_2d(kind, 1, glow::RGBA32UI, width, height as i32);
                gl.framebuffer_texture_2d(glow::FRAMEBUFFER, glow::COLOR_ATTACHMENT0, kind, Some(name), 0);
            }
            let bytes = 16 * (height << shift) as u64 * layers.unwrap_or(1) as u64;
            Ok(Self {
                context: context.clone(),
                name,
                framebuffer,
                shift,
                height,
                _charge: Charge::new(Device::WebGl, bytes),
            })
        }
    }

    /// The rows that hold the first `texels`.
    pub fn rows(&self, texels: usize) -> usize {
        texels.div_ceil(1 << self.shift)
    }

    /// Whole rows, or a part of one.
    unsafe fn upload(&self, texel: usize, words: &[u32]) {
        let (width, texels) = (1 << self.shift, words.len() / 4);
        let [x, y, columns, rows] =
            [texel % width, texel / width, texels.min(width), self.rows(texels)].map(|n| n as i32);
        let pixels = glow::PixelUnpackData::Slice(Some(bytemuck::cast_slice(words)));
        self.context.gl.tex_sub_image_2d(
            glow::TEXTURE_2D,
            0,
            x,
            y,
            columns,
            rows,
            glow::RGBA_INTEGER,
            glow::UNSIGNED_INT,
            pixels,
        );
    }
}

impl Drop for Texture {
    fn drop(&mut self) {
        // SAFETY: see the module.
        unsafe {
            self.context.gl.delete_framebuffer(self.framebuffer);
            self.context.gl.delete_texture(self.name);
        }
    }
}

/// A shader cannot read the texture that it draws to, so a buffer that is updated in place has a twin to swap with.
pub(super) struct TextureBuffer {
    first: Texture,
    twin: OnceCell<Texture>,
    swapped: Cell<bool>,
    texels: usize,
}

impl TextureBuffer {
    pub fn new(context: &Rc<Context>, words: usize) -> Result<Self> {
        let texels = words.div_ceil(4);
        Ok(Self {
            first: Texture::new(context, texels, None)?,
            twin: OnceCell::new(),
            swapped: Cell::new(false),
            texels,
        })
    }

    pub fn current(&self) -> &Texture {
        self.twin.get().filter(|_| self.swapped.get()).unwrap_or(&self.first)
    }

    pub fn make_twin(&self) -> Result<()> {
        if self.twin.get().is_none() {
            drop(self.twin.set(Texture::new(&self.first.context, self.texels, None)?));
        }
        Ok(())
    }

    pub fn swap(&self) {
        self.swapped.set(!self.swapped.get());
    }
}

impl Buffer for TextureBuffer {
    fn write(&self, offset: usize, mut words: &[u32]) {
        let (texture, mut texel) = (self.current(), offset / 4);
        let width = 1 << texture.shift;
        // SAFETY: see the module.
        unsafe {
            texture.context.gl.bind_texture(glow::TEXTURE_2D, Some(texture.name));
            while words.len() >= 4 {
                let left = words.len() / 4;
                let texels = if texel % width == 0 && left >= width {
                    left - left % width
                } else {
                    left.min(width - texel % width)
                };
                texture.upload(texel, &words[..4 * texels]);
                (texel, words) = (texel + texels, &words[4 * texels..]);
            }
            if !words.is_empty() {
                texture.upload(texel, &[0, 1, 2, 3].map(|at| words.get(at).copied().unwrap_or(0)));
            }
        }
    }

    fn read(&self, words: usize, now: bool) -> Pending<Host> {
        let texture = self.current();
        let context = texture.context.clone();
        let (width, rows) = (1 << texture.shift, texture.rows(words.div_ceil(4)).max(1) as i32);
        let (format, kind) = (glow::RGBA_INTEGER, glow::UNSIGNED_INT);
        // SAFETY: see the module.
        unsafe {
            context.gl.bind_framebuffer(glow::FRAMEBUFFER, Some(texture.framebuffer));
            if now {
                let pixels = Host::new_with_length((4 * width * rows) as u32);
                drop(context.raw.read_pixels_with_opt_array_buffer_view(
                    0,
                    0,
                    width,
                    rows,
                    format,
                    kind,
                    Some(&pixels),
                ));
                return ready(context.check().map(|()| pixels.slice(0, words as u32)));
            }
            let bytes = TEXEL_BYTES * width * rows;
            let spare = (bytes == TEXEL_BYTES).then(|| context.spare_stagings.borrow_mut().pop()).flatten();
            let staging = match context.made(spare.map_or_else(|| context.gl.create_buffer(), Ok)) {
                Ok(staging) => staging,
                Err(lost) => return ready(Err(lost)),
            };
            context.gl.bind_buffer(glow::PIXEL_PACK_BUFFER, Some(staging));
            if spare.is_none() {
                context.gl.buffer_data_size(glow::PIXEL_PACK_BUFFER, bytes, glow::STREAM_READ);
            }
            context.gl.read_pixels(0, 0, width, rows, format, kind, glow::PixelPackData::BufferOffset(0));
            context.gl.bind_buffer(glow::PIXEL_PACK_BUFFER, None);
            // A large staging buffer can itself be what runs out of memory.
            context.unchecked.update(|unchecked| unchecked || words > 1 << 18);
            let fence = context.fence();
            Box::pin(async move {
                fence.await;
                let host = Host::new_with_length(words as u32);
                context.gl.bind_buffer(glow::PIXEL_PACK_BUFFER, Some(staging));
                context.raw.get_buffer_sub_data_with_i32_and_array_buffer_view(glow::PIXEL_PACK_BUFFER, 0, &host);
                context.gl.bind_buffer(glow::PIXEL_PACK_BUFFER, None);
                if bytes == TEXEL_BYTES && context.spare_stagings.borrow().len() < SPARE_STAGINGS {
                    context.spare_stagings.borrow_mut().push(staging);
                } else {
                    context.gl.delete_buffer(staging);
                }
                context.check().map(|()| host)
            })
        }
    }
}
