//! A kernel's steps as statements over vectors of four lanes.

use super::{Fields, Writer};
use crate::ir::{Binary, DType, Dim, Unary, View};
use crate::program::{Instr, Kernel, Store};

/// What the four lanes hold.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::backend) enum Lanes {
    /// Indices `i` to `i + 3`: flat ones, or positions along `row`.
    Along,
    /// Position `i` of rows `row` to `row + 3`.
    Across,
    /// The same element.
    One,
}

/// The code for each step of a kernel.
pub(in crate::backend) struct Expression<'a> {
    kernel: &'a Kernel,
    code: Vec<String>,
}

fn vector_type(dtype: DType) -> &'static str {
    if dtype == DType::F32 { "vec4f" } else { "vec4i" }
}

fn from_words(dtype: DType) -> &'static str {
    if dtype == DType::F32 { "floats" } else { "vec4i" }
}

fn to_words(dtype: DType) -> &'static str {
    if dtype == DType::F32 { "words" } else { "vec4u" }
}

/// A function of shaders/common/scalar.wgsl, on each lane.
fn lanewise(mut function: String, operands: &[String], dtype: DType, result: DType) -> String {
    function.make_ascii_lowercase();
    let call = |lane: &str| {
        format!(
            "{function}_{}({}.{lane})",
            if dtype == DType::F32 { "f" } else { "i" },
            operands.join(&format!(".{lane}, "))
        )
    };
    format!("{}({})", vector_type(result), ["x", "y", "z", "w"].map(call).join(", "))
}

fn binary(f: Binary, operands: &[String], dtype: DType) -> String {
    match (f, dtype) {
        (Binary::Add, _) => operands.join(" + "),
        (Binary::Sub, _) => operands.join(" - "),
        (Binary::Mul, _) => operands.join(" * "),
        _ => lanewise(format!("{f:?}"), operands, dtype, f.result(dtype)),
    }
}

fn is_aligned(offset: isize, dims: &[Dim]) -> bool {
    offset % 4 == 0 && dims.iter().all(|dim| dim.stride % 4 == 0)
}

impl Writer<'_> {
    /// The digits of `index` in the mixed radix of `sizes`, outermost first. Those that are not `wanted` are left out.
    pub(super) fn digits(
        &mut self,
        index: &str,
        sizes: &[usize],
        wanted: &dyn Fn(usize) -> bool,
    ) -> Vec<(usize, String)> {
        let digit = |at: usize| {
            let place: usize = sizes[at + 1..].iter().product();
            let high =
                if at + 1 == sizes.len() { index.into() } else { format!("quotient({index}, {})", self.size(place)) };
            (at, if at == 0 { high } else { format!("modulo({high}, {})", self.size(sizes[at])) })
        };
        (0..sizes.len()).filter(|&at| wanted(at)).map(digit).collect()
    }

    pub(super) fn address(&mut self, view: &View, index: &str) -> String {
        let offset = self.signed(view.offset);
        // Views that differ only in their offsets read the same uniforms, so the shader compiler shares their divisions.
        if let Some((.., sum)) = self.addresses.iter().find(|(dims, of, _)| *dims == view.dims && of == index) {
            return offset + sum;
        }
        let (sizes, mut sum): (Vec<usize>, _) = (view.dims.iter().map(|dim| dim.size).collect(), String::new());
        for (at, digit) in self.digits(index, &sizes, &|at| view.dims[at].stride != 0) {
            let stride = view.dims[at].stride;
            sum += &if stride == 1 { format!(" + {digit}") } else { format!(" + {digit} * {}", self.signed(stride)) };
        }
        self.addresses.push((view.dims.to_vec(), index.into(), sum.clone()));
        offset + &sum
    }

    /// Reads `buffer`, or without one the addresses, as words. The lanes follow `view` from `index`, a multiple of
    /// four, if `wide`. `other` is a part of the address that the lanes share.
    pub(super) fn read(
        &mut self,
        buffer: Option<usize>,
        view: &View,
        index: &str,
        wide: bool,
        other: Option<(&View, &str)>,
    ) -> String {
        let (outer, inner) =
            view.dims.split_last().map_or((&[][..], Dim { size: 4, stride: 0 }), |(inner, outer)| (outer, *inner));
        // Past the end of a single dimension there is only padding.
        let one_line = inner.size % 4 == 0 || outer.is_empty();
        let aligned =
            is_aligned(view.offset, outer) && other.is_none_or(|(other, _)| is_aligned(other.offset, &other.dims));
        let shared = other.map_or(String::new(), |(other, index)| format!(" + {}", self.address(other, index)));
        let address = self.address(view, "i");
        let address = self.define("i32", &address);
        let name = buffer.map(|buffer| self.bind(buffer));
        let one = |at: String| {
            name.as_ref().map_or_else(|| format!("vec4u(u32({at}{shared}))"), |name| format!("{name}_1({at}{shared})"))
        };
        match &name {
            _ if !wide || (one_line && inner.stride == 0) => one(format!("{address}({index})")),
            Some(name) if one_line && inner.stride == 1 && aligned => format!("{name}_4({address}({index}){shared})"),
            _ => {
                let stride = one_line.then(|| self.signed(inner.stride));
                let lane = |lane: usize| match &stride {
                    Some(stride) => one(format!("{address}({index}) + {lane} * {stride}")) + ".x",
                    None => one(format!("{address}({index} + {lane})")) + ".x",
                };
                format!("vec4u({})", [0, 1, 2, 3].map(lane).join(", "))
            }
        }
    }

    /// The code reads `i`, `row` if the kernel has rows, and the head's words from `given`.
    pub fn expression<'k>(&mut self, kernel: &'k Kernel, lanes: Lanes) -> Expression<'k> {
        let mut code = Vec::new();
        for step in &kernel.steps {
            let operands: Vec<String> = step.instr.operands().iter().map(|operand| format!("v{operand}")).collect();
            let typed = |words: String| format!("{}({words})", from_words(step.dtype));
            let mut read = |buffer: Option<usize>, view: &View| {
                let (rows, along) = kernel.split(view);
                typed(match lanes {
                    _ if kernel.row_len() == 1 => self.read(buffer, view, "i", lanes != Lanes::One, None),
                    Lanes::Across => self.read(buffer, &rows, "row", true, Some((&along, "i"))),
                    _ => self.read(buffer, &along, "i", lanes == Lanes::Along, Some((&rows, "row"))),
                })
            };
            code.push(match step.instr {
                Instr::Load(ref source) => read(Some(source.buffer), &source.view),
                Instr::Index(ref view) => read(None, view),
                Instr::Const(bits) => self.constant(bits, step.dtype),
                Instr::Head => typed("given".into()),
                Instr::Unary(Unary::Neg, x) => format!("-v{x}"),
                Instr::Unary(f, x) => lanewise(format!("{f:?}"), &operands, kernel.steps[x].dtype, step.dtype),
                Instr::Binary(f, [a, _]) => binary(f, &operands, kernel.steps[a].dtype),
                Instr::Select(_) => lanewise("where".into(), &operands, step.dtype, step.dtype),
                Instr::Reduce(..) => String::new(),
            });
        }
        Expression { kernel, code }
    }

    /// Constants are uniforms too: they often depend on the batch size, and WGSL has no literal for an infinity.
    fn constant(&mut self, bits: u32, dtype: DType) -> String {
        format!("{}(vec4u(u32({})))", from_words(dtype), self.signed(bits as i32 as isize))
    }

    /// The fields of the reduce templates that describe each reduction in turn.
    pub fn stages(&mut self, expression: &Expression) -> Fields {
        let (mut fields, mut stages) = (Fields::default(), 0);
        for (at, step) in expression.kernel.steps.iter().enumerate() {
            let Instr::Reduce(reducer, term) = step.instr else { continue };
            let (kind, merged) =
                (vector_type(step.dtype), binary(reducer.binary(), &["a".into(), "b".into()], step.dtype));
            self.functions += &format!("fn merge{stages}(a: {kind}, b: {kind}) -> {kind} {{ return {merged}; }}\n");
            let values = [
                ("type", kind.into()),
                ("identity", self.constant(reducer.identity(step.dtype), step.dtype)),
                ("terms", expression.statements(&[term], self.glsl)),
                ("term", format!("v{term}")),
                ("result", format!("v{at}")),
                ("to_words", to_words(step.dtype).into()),
                ("from_words", from_words(step.dtype).into()),
            ];
            for (name, value) in values {
                fields.set(&format!("{name}{stages}"), value);
            }
            stages += 1;
        }
        fields.number("stages", stages);
        fields
    }

    /// Statements that compute the stores of one level and write them at `index`; empty if there are none.
    pub fn stores(&mut self, expression: &Expression, per_row: bool, index: &str) -> String {
        let stores: Vec<&Store> = expression.kernel.stores.iter().filter(|store| store.per_row == per_row).collect();
        let mut text = expression.statements(&stores.iter().map(|store| store.step).collect::<Vec<_>>(), self.glsl);
        for store in stores {
            let words = format!("{}(v{})", to_words(expression.kernel.steps[store.step].dtype), store.step);
            text += &if self.glsl {
                format!("  result = {words};\n")
            } else {
                format!("  {}_store({index}, {words});\n", self.bind(store.buffer))
            };
        }
        text
    }
}

impl Expression<'_> {
    /// Declares what `roots` need. The results of reductions are in scope already.
    fn statements(&self, roots: &[usize], glsl: bool) -> String {
        let steps = &self.kernel.steps;
        let declare = |at: usize| {
            let (kind, code) = (vector_type(steps[at].dtype), &self.code[at]);
            if glsl { format!("  {kind} v{at} = {code};\n") } else { format!("  let v{at}: {kind} = {code};\n") }
        };
        self.kernel.needs(roots, &|at| matches!(steps[at].instr, Instr::Reduce(..))).into_iter().map(declare).collect()
    }
}
