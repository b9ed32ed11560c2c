//! The second IR: a list of kernels over buffers. It is what a backend runs, and is never differentiated.

pub(crate) mod attention;
mod free_list;
mod gemm;
mod kernel;
mod target;
mod text;
mod verify;

use std::rc::Rc;

use crate::ir::Encoding;

pub(crate) use attention::{AttentionPass, AttentionStage};
pub(crate) use free_list::FreeList;
pub(crate) use gemm::{Bounds, Gemm, Matrix, Patches, Walk};
pub(crate) use kernel::{Instr, Kernel, Kind, Merge, PooledGradient, Scatter, Source, Stencil, Step, Store};
pub(crate) use target::{SplitRule, Target};
pub(crate) use verify::Verified;

pub(crate) struct Program {
    pub buffers: Vec<Slot>,
    pub kernels: Vec<Kernel>,
    /// The buffer that holds each result once the kernels have run.
    pub outputs: Vec<usize>,
}

/// A buffer that the program needs. `len` counts elements.
#[derive(Clone)]
pub(crate) struct Slot {
    pub role: Role,
    pub len: usize,
    pub encoding: Encoding,
}

impl Slot {
    pub fn plain(role: Role, len: usize) -> Self {
        Self { role, len, encoding: Encoding::Plain }
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Role {
    Input(usize),
    Variable(u32),
    Constant(Rc<[u32]>),
    /// Holds nothing between runs, so programs share it.
    Scratch,
}
