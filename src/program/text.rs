//! Programs as text, for `explain` and the profiler.

use std::fmt::{self, Display, Formatter};

use super::{Instr, Kernel, Kind, Program, Role};
use crate::ir::DType;

impl Kernel {
    /// Its kind and sizes.
    pub fn title(&self) -> String {
        let count = self.count;
        match &self.kind {
            Kind::Map => format!("map {count}"),
            Kind::Rows { len } => format!("row {}x{len}", count / len),
            Kind::Columns { len } => format!("reduce {}x{len}", count / len),
            Kind::Gemm(gemm) => {
                let windows = gemm.a.bounds.is_some() || (gemm.a.outer.len() > 1 && gemm.a.depth.len() > 1);
                let (name, splits) = (if windows { "conv" } else { "gemm" }, gemm.splits());
                format!("{name} batch={} m={} n={} k={} splits={splits}", gemm.batch, gemm.m, gemm.n, gemm.k)
            }
            Kind::Attention(head) => {
                format!(
                    "attention {:?} by {}, {}",
                    head.own_shape(),
                    head.other_len(),
                    ["forward", "queries", "keys"][head.pass as usize]
                )
            }
            Kind::AttentionStage(head) => {
                format!("attention {:?}, {}", head.shape, ["slices", "scores", "sums", "merge"][head.stage as usize])
            }
            Kind::Append { .. } => format!("append {count}"),
            Kind::Depthwise(stencil) => format!("depthwise {:?} by {:?}", stencil.image, stencil.window.kernel),
            Kind::Pool(stencil) => format!("pool {:?} by {:?}", stencil.image, stencil.window.kernel),
            Kind::Unpool(stencil) => format!("unpool {:?} by {:?}", stencil.image, stencil.window.kernel),
            Kind::PooledGradient(head) => {
                format!("pooled gradient {:?} by {:?}", head.convolution.image, head.convolution.window.kernel)
            }
            Kind::Gather { .. } => format!("gather {count}"),
            Kind::Scatter(_) => format!("scatter {count}"),
            Kind::Merge(merge) => format!("merge {count} in runs of {}", merge.run),
            Kind::Place { .. } => format!("place {count}"),
        }
    }
}

/// Other floats print as their bits, which spares the download a float formatter.
fn is_small_and_whole(value: f32) -> bool {
    value.fract() == 0.0 && value.abs() < 1e9
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&self.title())?;
        self.operands.iter().try_for_each(|source| write!(f, " b{}", source.buffer))?;
        f.write_str(":")?;
        for (at, step) in self.steps.iter().enumerate() {
            write!(f, " %{at}=")?;
            match &step.instr {
                Instr::Load(source) => write!(f, "b{}{}", source.buffer, source.view),
                &Instr::Const(bits) if step.dtype == DType::I32 || is_small_and_whole(f32::from_bits(bits)) => {
                    write!(f, "{}", step.dtype.number(bits) as i64)
                }
                Instr::Const(bits) => write!(f, "{bits:#x}"),
                Instr::Index(view) => write!(f, "Index{view}"),
                Instr::Head => f.write_str("Head"),
                Instr::Unary(function, _) => write!(f, "{function:?}"),
                Instr::Binary(function, _) => write!(f, "{function:?}"),
                Instr::Select(_) => f.write_str("Select"),
                Instr::Reduce(reducer, _) => write!(f, "Reduce{reducer:?}"),
            }?;
            step.instr.operands().iter().try_for_each(|operand| write!(f, "%{operand}"))?;
        }
        self.stores.iter().try_for_each(|store| write!(f, " b{}<-%{}", store.buffer, store.step))
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let scratch: u64 =
            self.buffers.iter().filter(|slot| slot.role == Role::Scratch).map(|slot| slot.len as u64).sum();
        writeln!(f, "{} kernels, {} bytes of scratch", self.kernels.len(), 4 * scratch)?;
        self.kernels.iter().enumerate().try_for_each(|(at, kernel)| writeln!(f, "k{at} {kernel}"))?;
        for (at, slot) in self.buffers.iter().enumerate() {
            let role = match slot.role {
                Role::Input(_) => "input",
                Role::Variable(_) => "variable",
                Role::Constant(_) => "constant",
                Role::Scratch => "scratch",
            };
            writeln!(f, "b{at} {role} {} bytes", 4 * slot.encoding.words(slot.len))?;
        }
        Ok(())
    }
}
