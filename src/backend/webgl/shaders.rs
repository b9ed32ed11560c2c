//! Chooses each kernel's GLSL template. Every kernel is in gather form: a fragment computes its own texel.

use super::cached;
use crate::backend::shader::{Fields, Lanes, Writer, translate};
use crate::error::Result;
use crate::program::{Gemm, Kernel, Kind, Slot, Stencil, Walk};

pub(super) const VERTEX: &str = template!("glsl/vertex.glsl");
/// In a `Shader`'s text, what comes between a vertex shader and the fragment shader.
pub(super) const NEXT_STAGE: &str = "\0";
const PRELUDE: &str = template!("glsl/prelude.glsl");
const BUFFER: &str = template!("glsl/buffer.glsl");
const MAP: &str = template!("glsl/map.glsl");
const REDUCE: &str = template!("glsl/reduce.glsl");
const GEMM: &str = template!("glsl/gemm.glsl");
const ROW: &str = template!("glsl/row.glsl");
const TILES: &str = template!("glsl/tiles.glsl");

pub(super) struct Shader {
    /// The fragment shader, after the vertex shader if that is not the usual one.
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

/// Whether a product is a head like any other, and needs no pass of its own.
pub(super) fn is_one_row(gemm: &Gemm) -> bool {
    gemm.m == 1 && gemm.n.is_multiple_of(4)
}

/// How many depths, from a multiple of that many, lie in the innermost walk of both operands. It is at least four.
fn steady_run(gemm: &Gemm) -> usize {
    let innermost = |walks: &[Walk]| if walks.len() > 1 { walks[walks.len() - 1].size } else { 0 };
    let (mut run, mut other) = (innermost(&gemm.a.depth), innermost(&gemm.b.depth));
    while other > 0 {
        (run, other) = (other, run % other);
    }
    match run {
        0 => gemm.k.next_multiple_of(4),
        _ if run % 4 == 0 => run,
        _ => 4,
    }
}

/// A convolution's stencil, if each four rows are neighbouring pixels whose windows overlap.
fn sliding_window(gemm: &Gemm) -> Option<Stencil> {
    let stencil = gemm.patches.filter(|patches| !patches.transposed)?.stencil;
    let (window, channels) = (stencil.window, stencil.image[3] / gemm.batch);
    let overlaps = window.stride[1] == 1 && window.dilation[1] == 1 && (2..=5).contains(&window.kernel[1]);
    let is_aligned = (stencil.positions[1] | channels).is_multiple_of(4) && steady_run(gemm).is_multiple_of(channels);
    (overlaps && is_aligned && gemm.chunk.is_multiple_of(window.kernel[1] * channels)).then_some(stencil)
}

/// How many a product's first pass draws, with this many render targets.
pub(super) fn fragments(gemm: &Gemm, targets: usize) -> usize {
    gemm.splits() * gemm.batch * gemm.m.div_ceil(targets) * gemm.n.div_ceil(4)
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
        let mut vertex = String::new();
        if let Kind::Append { size, inner } = kernel.kind {
            vertex = cached::append(&mut writer, &mut fields, kernel, [size, inner], shift)? + NEXT_STAGE;
        } else if let (Kind::Gemm(gemm), Some(layers)) = (&kernel.kind, layers) {
            let mut tiles = writer.tiling(gemm, [layers.count, 4]);
            tiles.set("shift", writer.size(layers.shift as usize)).number("targets", layers.count);
            tiles.flag("wide", gemm.n % 4 == 0).flag("several", gemm.batch * gemm.splits() > 1);
            writer.define_head(&tiles.render(TILES)?, kernel.count, gemm.n % 4 == 0)?;
        } else if let Kind::Gemm(gemm) = &kernel.kind {
            let row = writer.matrices(kernel, gemm)?.extend(writer.tiling(gemm, [1, 4])).render(ROW)?;
            writer.define_head(&row, kernel.count, true)?;
        }
        let (has_head, expression) =
            (writer.head(kernel)? || matches!(kernel.kind, Kind::Gemm(_)), writer.expression(kernel, Lanes::Along));
        fields.flag("has_head", has_head).set("body", writer.stores(&expression, false, ""));
        let shader = self.finish(writer, &fields.flag("appends", !vertex.is_empty()).render(MAP)?)?;
        Ok(Shader { text: vertex + &shader.text, ..shader })
    }

    /// The pass that multiplies. It knows nothing of the kernel's expression, so many products share it.
    pub fn product(&self, kernel: &Kernel, gemm: &Gemm, layers: Layers) -> Result<Shader> {
        let mut writer = Writer::new(self.slots, true);
        let mut fields = writer.matrices(kernel, gemm)?;
        fields.extend(writer.tiling(gemm, [layers.count, 4])).set("shift", writer.size(layers.shift as usize));
        fields.extend(writer.sizes(&[("run", steady_run(gemm)), ("fragments", fragments(gemm, layers.count))]));
        let sliding = sliding_window(gemm);
        if let Some(Stencil { window, image, .. }) = sliding {
            fields.extend(writer.sizes(&[("channels", image[3] / gemm.batch), ("pixel_step", image[3])]));
            fields.number("taps", window.kernel[1]).number("pixels", window.kernel[1] + 3);
        }
        fields.flag("slides", sliding.is_some());
        fields.number("targets", layers.count).number("row_blocks", layers.count.div_ceil(4));
        self.finish(writer, &fields.flag("whole_blocks", layers.count >= 4).render(GEMM)?)
    }

    fn finish(&self, mut writer: Writer, main: &str) -> Result<Shader> {
        let mut buffers = String::new();
        for at in 0..writer.bindings.len() {
            let shift = writer.size(self.shifts[writer.bindings[at]] as usize);
            buffers += &writer.declare(at, BUFFER, Fields::default().set("shift", shift))?;
        }
        let text = writer.prelude(PRELUDE)? + &buffers + &translate(&writer.library(main)?) + main;
        Ok(Shader { text, uniforms: writer.uniforms, bindings: writer.bindings })
    }
}
