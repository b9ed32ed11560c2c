//! Chooses each kernel's GLSL template. Every kernel is in gather form: a fragment computes its own texel.

use crate::backend::shader::{Lanes, Writer, translate};
use crate::error::Result;
use crate::program::{Gemm, Kernel, Kind, Slot};

pub(super) const VERTEX: &str = template!("glsl/vertex.glsl");
const PRELUDE: &str = template!("glsl/prelude.glsl");
const BUFFER: &str = template!("glsl/buffer.glsl");
const MAP: &str = template!("glsl/map.glsl");
const REDUCE: &str = template!("glsl/reduce.glsl");
const GEMM: &str = template!("glsl/gemm.glsl");
const TILES: &str = template!("glsl/tiles.glsl");

pub(super) struct Shader {
    pub text: String,
    pub uniforms: Vec<i32>,
    /// The program's buffer for each texture unit.
    pub bindings: Vec<usize>,
}

/// The layered texture between a product's two passes.
#[derive(Clone, Copy)]
pub(super) struct Layers {
    pub count: usize,
    pub shift: u32,
}

/// Generates shaders for one program, given the width of each buffer's texture.
pub(super) struct Generator<'a> {
    pub slots: &'a [Slot],
    pub shifts: Vec<u32>,
}

impl Generator<'_> {
    /// The pass that writes the kernel's result. For a product, it reads the sums from `layers`.
    pub fn result(&self, kernel: &Kernel, layers: Option<Layers>) -> Result<Shader> {
        let mut writer = Writer::new(self.slots, true);
        let (len, shift) = (kernel.row_len(), self.shifts[kernel.stores[0].buffer] as usize);
        let mut fields =
            writer.sizes(&[("shift", shift), ("count", kernel.count), ("rows", kernel.count / len), ("len", len)]);
        if len > 1 {
            let expression = writer.expression(kernel, Lanes::Across);
            fields.extend(writer.stages(&expression)).set("row_stores", writer.stores(&expression, true, ""));
            return self.finish(writer, &fields.render(REDUCE)?);
        }
        if let (Kind::Gemm(gemm), Some(layers)) = (&kernel.kind, layers) {
            let mut tiles = writer.tiling(gemm, [layers.count, 4]);
            tiles.set("shift", writer.size(layers.shift as usize)).number("targets", layers.count);
            tiles.flag("wide", gemm.n % 4 == 0).flag("several", gemm.batch * gemm.splits() > 1);
            writer.define_head(&tiles.render(TILES)?, kernel.count, gemm.n % 4 == 0)?;
        }
        let (has_head, expression) =
            (writer.head(kernel)? || layers.is_some(), writer.expression(kernel, Lanes::Along));
        fields.flag("has_head", has_head).set("body", writer.stores(&expression, false, ""));
        self.finish(writer, &fields.render(MAP)?)
    }

    /// The pass that multiplies. It knows nothing of the kernel's expression, so many products share it.
    pub fn product(&self, kernel: &Kernel, gemm: &Gemm, layers: Layers) -> Result<Shader> {
        let mut writer = Writer::new(self.slots, true);
        let mut fields = writer.matrices(kernel, gemm)?;
        fields.extend(writer.tiling(gemm, [layers.count, 4])).set("shift", writer.size(layers.shift as usize));
        fields.number("targets", layers.count).number("row_blocks", layers.count.div_ceil(4));
        self.finish(writer, &fields.flag("whole_blocks", layers.count >= 4).render(GEMM)?)
    }

    fn finish(&self, mut writer: Writer, main: &str) -> Result<Shader> {
        let mut buffers = String::new();
        for at in 0..writer.bindings.len() {
            let shift = writer.size(self.shifts[writer.bindings[at]] as usize);
            buffers += &writer.binding(at).set("shift", shift).render(BUFFER)?;
        }
        let text = writer.prelude(PRELUDE)? + &buffers + &translate(&writer.library(main)?) + main;
        Ok(Shader { text, uniforms: writer.uniforms, bindings: writer.bindings })
    }
}
