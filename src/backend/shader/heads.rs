//! The heads that both backends compute one result at a time.

use super::{Fields, Writer, cached};
use crate::error::Result;
use crate::ir::{Combine, DType};
use crate::program::{Kernel, Kind, Merge, Scatter, Source, Stencil};

const HEAD: &str = template!("common/head.wgsl");
const WINDOW: &str = template!("common/window.wgsl");
const GATHER: &str = template!("common/gather.wgsl");
const SCATTER: &str = template!("common/scatter.wgsl");
const MERGE: &str = template!("common/merge.wgsl");
const PLACE: &str = template!("common/place.wgsl");

impl Writer<'_> {
    /// Defines `head(i)`, if the kernel has such a head.
    pub fn head(&mut self, kernel: &Kernel) -> Result<bool> {
        let operands = &kernel.operands;
        let (template, mut fields, unit) = match kernel.kind {
            Kind::Depthwise(stencil) | Kind::Pool(stencil) | Kind::Unpool(stencil) => {
                (WINDOW, self.window(kernel, stencil), stencil.image[3])
            }
            Kind::Gather { size, picks, inner } => (GATHER, self.indexed(operands, [size, picks, inner]), inner),
            Kind::Scatter(Scatter { size, picks, inner, combine, dtype }) => {
                let mut fields = self.indexed(operands, [size, picks, inner]);
                fields.flag("replaces", combine == Combine::Replace).flag("integers", dtype == DType::I32);
                fields.flag("sorted", operands.len() > 2);
                if let Some(order) = operands.get(2) {
                    fields.set("order", self.bind(order.buffer) + "_1");
                }
                (SCATTER, fields, inner)
            }
            Kind::Merge(Merge { keys, length, merged_length, run, kept }) => {
                let mut fields = self.sizes(&[
                    ("key_count", keys),
                    ("length", length),
                    ("merged_length", merged_length),
                    ("run", run),
                    ("kept", kept),
                ]);
                fields.set("keys", self.bind(operands[0].buffer) + "_1");
                fields.set("order", self.bind(operands[1].buffer) + "_1");
                (MERGE, fields, 1)
            }
            Kind::Place { size, inner, ref pieces, fill } => {
                let mut fields = self.sizes(&[("size", size), ("inner", inner), ("fill", fill as usize)]);
                for (at, &(span, length)) in pieces.iter().enumerate() {
                    for (name, value) in [("start", span.start), ("step", span.step), ("length", length)] {
                        fields.set(&format!("{name}{at}"), self.size(value));
                    }
                    fields.set(&format!("source{at}"), self.source(&operands[at], inner));
                }
                fields.number("pieces", pieces.len());
                (PLACE, fields, inner)
            }
            Kind::AttentionStage(ref head) => {
                let (functions, _) = cached::attention_stage(self, kernel, head)?;
                return self.define_head(&functions, kernel.count, true).map(|()| true);
            }
            _ => return Ok(false),
        };
        self.define_head(&fields.render(template)?, kernel.count, unit % 4 == 0)?;
        Ok(true)
    }

    /// Defines `head(i)` from code for `head_at(i)`, which gives four results if `wide` and otherwise one.
    pub fn define_head(&mut self, head_at: &str, count: usize, wide: bool) -> Result<()> {
        let head = self.sizes(&[("count", count)]).flag("wide", wide).render(HEAD)?;
        self.functions += &(head_at.to_string() + &head);
        Ok(())
    }

    /// What a gather and a scatter share.
    fn indexed(&mut self, operands: &[Source], [size, picks, inner]: [usize; 3]) -> Fields {
        let mut fields = self.sizes(&[("size", size), ("picks", picks), ("inner", inner)]);
        fields.set("source", self.source(&operands[0], inner)).set("indices", self.bind(operands[1].buffer) + "_1");
        fields
    }

    /// A function from an operand's flat index to its words.
    fn source(&mut self, source: &Source, inner: usize) -> String {
        let read = self.read(Some(source.buffer), &source.view, "i", inner.is_multiple_of(4), None);
        self.define("vec4u", &read)
    }

    fn window(&mut self, kernel: &Kernel, Stencil { window, image, positions }: Stencil) -> Fields {
        let mut fields = self.sizes(&[
            ("height", image[1]),
            ("width", image[2]),
            ("channels", image[3]),
            ("rows", positions[0]),
            ("columns", positions[1]),
        ]);
        for (axis, suffix) in ["y", "x"].into_iter().enumerate() {
            let pad = window.pad.map(|pad| pad as usize);
            for (name, pair) in
                [("kernel", window.kernel), ("stride", window.stride), ("dilation", window.dilation), ("pad", pad)]
            {
                fields.set(&format!("{name}_{suffix}"), self.size(pair[axis]));
            }
        }
        let (first, second) = (kernel.operands[0].buffer, kernel.operands[1].buffer);
        let lanes = if image[3] % 4 == 0 { "_4" } else { "_1" };
        match kernel.operands.get(2) {
            Some(winners) => fields.set("winners", self.bind(winners.buffer) + lanes).flag("has_winners", true),
            None => fields.set("image", self.bind(first) + lanes).flag("has_winners", false),
        };
        fields.set("other", self.bind(second) + lanes);
        fields
            .flag("depthwise", matches!(kernel.kind, Kind::Depthwise(_)))
            .flag("unpool", matches!(kernel.kind, Kind::Unpool(_)));
        fields.flag("picks_itself", first == second).flag("glsl", self.glsl);
        fields
    }
}
