//! The second IR: a list of kernels over buffers. It is what a backend runs, and is never differentiated.

mod gemm;
mod kernel;
mod target;
mod text;

use std::rc::Rc;

pub(crate) use gemm::{Bounds, Gemm, Matrix, Patches, Walk};
pub(crate) use kernel::{Instr, Kernel, Kind, Source, Stencil, Step, Store};
pub(crate) use target::{SplitRule, Target};

pub(crate) struct Program {
    pub buffers: Vec<Slot>,
    pub kernels: Vec<Kernel>,
    /// The buffer that holds each result once the kernels have run.
    pub outputs: Vec<usize>,
}

/// A buffer that the program needs. `len` counts elements, which are 16 bits wide when `half`.
#[derive(Clone)]
pub(crate) struct Slot {
    pub role: Role,
    pub len: usize,
    pub half: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Role {
    Input(usize),
    Variable(u32),
    Constant(Rc<[u32]>),
    /// Holds nothing between runs, so programs share it.
    Scratch,
}
