//! From a `Function` to a `Program`, one file per pass.

mod attention;
mod buffers;
mod convolution;
mod fuse;
mod heads;
mod hoist;
mod lower;
mod pooled;
mod recompute;
mod schedule;
mod simplify;
mod split;

pub(crate) use hoist::{Fingerprint, hoistable, replace_by_variables};

use crate::error::{Result, ensure};
use crate::ir::{Function, Prim};
use crate::program::{Program, Target};

/// Which optimisations to run. All are on by default, and results agree to rounding either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompileOptions {
    /// Fold constants and cancel layout changes.
    pub simplify: bool,
    /// Cut long sums into partial sums.
    pub split: bool,
    /// Merge operations into one kernel.
    pub fuse: bool,
    /// Let values whose lives do not overlap share a buffer.
    pub reuse_buffers: bool,
}

impl Default for CompileOptions {
    fn default() -> Self {
        Self { simplify: true, split: true, fuse: true, reuse_buffers: true }
    }
}

/// The passes from graph to graph.
pub(crate) fn optimise(function: &Function, target: &Target, options: CompileOptions) -> Result<Function> {
    let graph = &function.graph;
    let attends = (0..graph.len()).any(|id| matches!(graph.value(id).node().prim, Prim::Attention(_)));
    let expanded =
        attends.then(|| function.rewrite(&mut |graph, old, inputs| attention::expand(graph, old, inputs, target)));
    let lowered = expanded
        .as_ref()
        .unwrap_or(function)
        .rewrite(&mut |graph, old, inputs| lower::lower(graph, old, inputs, target));
    // Lowering makes views that are larger than any tensor, and kernels index them with an i32.
    for value in (0..lowered.graph.len()).map(|id| lowered.graph.value(id)) {
        let fits = value.count() <= i32::MAX as usize - (1 << 20);
        ensure!(fits, Limit, "an intermediate of shape {:?} is past the limit of 2^31 elements", value.shape());
    }
    Ok(if options.simplify { lowered.rewrite(&mut simplify::simplify) } else { lowered })
}

/// The passes from an optimised graph to kernels and buffers.
pub(crate) fn generate(function: &Function, target: &Target, options: CompileOptions) -> Program {
    let rules = options.split.then_some(target);
    let mut function = function.rewrite(&mut |graph, old, inputs| split::split(graph, old, inputs, rules));
    let kernels = fuse::fuse(&mut function, target, options.fuse);
    let schedule = schedule::schedule(&function, kernels);
    buffers::assign(&function, schedule, options.reuse_buffers)
}
