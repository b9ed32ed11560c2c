//! Turns kernels into shader text and uniforms, for both GPU backends. The templates are in shaders/.
//!
//! Structure goes in the text and sizes go in the uniforms, so that similar kernels share one compiled shader.

mod cache;
pub(super) mod cached;
mod expression;
#[cfg(gl)]
mod glsl;
mod heads;
mod matrix;
mod template;

pub(super) use cache::ShaderCache;
pub(super) use expression::Lanes;
#[cfg(gl)]
pub(super) use glsl::translate;
pub(super) use template::Fields;

use crate::error::Result;
use crate::ir::{Blocks, Dim, Encoding, Scales};
use crate::program::Slot;

const SCALAR_FUNCTIONS: &str = template!("common/scalar.wgsl");
const BLOCKS: &str = template!("common/blocks.wgsl");

/// Collects one shader's functions, uniforms and bindings.
pub(super) struct Writer<'a> {
    slots: &'a [Slot],
    glsl: bool,
    /// In the WGSL of shaders/common.
    functions: String,
    names: usize,
    /// For the dimensions and the index of each address so far, its text after the offset.
    addresses: Vec<(Vec<Dim>, String, String)>,
    pub uniforms: Vec<i32>,
    /// The program's buffer for each binding.
    pub bindings: Vec<usize>,
}

impl<'a> Writer<'a> {
    pub fn new(slots: &'a [Slot], glsl: bool) -> Self {
        Self {
            slots,
            glsl,
            functions: String::new(),
            names: 0,
            addresses: Vec::new(),
            uniforms: Vec::new(),
            bindings: Vec::new(),
        }
    }

    /// An expression that reads `value` from the uniforms.
    pub fn signed(&mut self, value: isize) -> String {
        let at = self.uniforms.len();
        self.uniforms.push(value as i32);
        format!("u[{}].{}", at / 4, ["x", "y", "z", "w"][at % 4])
    }

    pub fn size(&mut self, value: usize) -> String {
        self.signed(value as isize)
    }

    /// Fields that read these sizes from the uniforms.
    pub fn sizes(&mut self, sizes: &[(&str, usize)]) -> Fields {
        let mut fields = Fields::default();
        for &(name, value) in sizes {
            fields.set(name, self.size(value));
        }
        fields
    }

    /// The name of a buffer in the shader.
    pub fn bind(&mut self, buffer: usize) -> String {
        if !self.bindings.contains(&buffer) {
            self.bindings.push(buffer);
        }
        format!("b{}", self.bindings.iter().take_while(|&&bound| bound != buffer).count())
    }

    #[cfg(gpu)]
    pub fn is_quantised(&self, buffer: usize) -> bool {
        matches!(self.slots[buffer].encoding, Encoding::Blocks(_))
    }

    /// Declares binding number `at` by a language's `template`, and defines its readers.
    pub fn declare(&mut self, at: usize, template: &str, fields: &mut Fields) -> Result<String> {
        let encoding = self.slots[self.bindings[at]].encoding;
        fields.set("b", format!("b{at}")).flag("f16", encoding == Encoding::F16).flag("plain", encoding.is_plain());
        if let Encoding::Blocks(blocks) = encoding {
            let Blocks { bits, depth, scales } = blocks;
            fields.extend(self.sizes(&[("depth", depth), ("per_row", blocks.per_row())]));
            fields.number("bits", bits).number("lines", blocks.tile_words() / Blocks::ROWS);
            fields.flag("bytes", bits == 8).flag("has_high_bits", bits > 4).flag("whole_vectors", depth % 4 == 0);
            fields.flag("shifted", scales == Scales::Shifted).flag("halves", scales == Scales::Halves);
            fields.number("high_bits", ((1 << (bits - 4)) - 1) * Blocks::ONES as usize);
            fields.number("scale_bits", if scales == Scales::One { !Blocks::SUM } else { u32::MAX } as usize);
            fields.number("zero", if bits == 8 { 128 } else { blocks.zero() as usize });
            self.functions.insert_str(0, &fields.render(BLOCKS)?);
        }
        fields.render(template)
    }

    /// Defines a function of `i`, and returns its name.
    fn define(&mut self, returns: &str, body: &str) -> String {
        self.names += 1;
        self.functions += &format!("fn helper{}(i: i32) -> {returns} {{ return {body}; }}\n", self.names);
        format!("helper{}", self.names)
    }

    /// The functions defined so far, after the scalar functions that they and `main` use.
    pub fn library(&self, main: &str) -> Result<String> {
        let mut text = self.functions.clone();
        for function in SCALAR_FUNCTIONS.rsplit("\n\n") {
            let call =
                function.split_once("fn ").and_then(|(_, rest)| rest.split_inclusive('(').next()).unwrap_or_default();
            if text.contains(call) || main.contains(call) {
                text.insert_str(0, &Fields::default().render(function)?);
            }
        }
        Ok(text)
    }

    /// Pads the uniforms to whole vectors, and renders the prelude that declares them.
    pub fn prelude(&mut self, template: &str) -> Result<String> {
        self.uniforms.resize(self.uniforms.len().next_multiple_of(4), 0);
        Fields::default().number("uniforms", self.uniforms.len() / 4).render(template)
    }
}
