//! The CPU backend. Linking resolves every address, so a warm run allocates nothing.
//!
//! # Safety
//!
//! Kernels work on raw pointers, and all of this module relies on the same three facts:
//! - every address stays inside its buffer, which the executable keeps alive;
//! - every buffer and register is followed by `SLACK` words, so a vector may run past the last element;
//! - the tasks of a kernel write disjoint elements, and read none that another task writes.
//!
//! `program/verify.rs` checks the first and the last for the program's slots, and `link` that the buffers suit them.

#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod access;
mod attention;
mod decode;
mod dots;
mod evaluate;
mod gemm;
mod indexing;
mod kernel;
mod math;
mod merge;
mod microkernel;
mod one_query;
mod one_row;
mod pack;
pub(crate) mod pool;
mod pooled;
mod quantised;
mod simd;
mod tiles;
mod unsigned_dots;
#[cfg(target_feature = "relaxed-simd")]
mod whole_dots;
mod window;
mod winograd;
mod words;

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::{Backend, Buffer, Charge, Device, Executable, Host, Pending, own_buffers, ready};
use crate::error::{Result, ensure};
use crate::program::{SplitRule, Target, Verified};
use access::Memory;
use kernel::{CpuKernel, Workspace};
use words::Words;

const SLACK: usize = 16;

#[derive(Default)]
pub(crate) struct Cpu {
    /// One for each thread, grown to suit every program linked so far.
    workspaces: Rc<RefCell<Vec<Workspace>>>,
}

struct CpuBuffer {
    words: Words,
    _charge: Charge,
}

impl Buffer for CpuBuffer {
    fn write(&self, offset: usize, words: &[u32]) {
        assert!(offset + words.len() <= self.words.len());
        // SAFETY: in bounds, and no kernel is running.
        unsafe { self.words.start.cast::<u32>().add(offset).copy_from_nonoverlapping(words.as_ptr(), words.len()) }
    }

    fn read(&self, words: usize, _now: bool) -> Pending<Host> {
        assert!(words <= self.words.len());
        // SAFETY: as in `write`.
        ready(Ok(Host::from(unsafe { std::slice::from_raw_parts(self.words.start.cast::<u32>(), words) })))
    }
}

impl Backend for Cpu {
    fn target(&self) -> Target {
        Target {
            max_buffers: 24,
            max_stores: 6,
            row_kernels: true,
            rows: SplitRule { limit: 16384, chunk: 2048 },
            columns: SplitRule { limit: 1024, chunk: 256 },
            gemm_tile: [192, 96],
            gemm_tasks: 32,
            gemm_chunk: 1536,
            few_rows_chunk: 8192,
            reads_four_channels: false,
            reads_along_columns: false,
            narrow: gemm::NARROW,
            pooled_channels: 16,
            scatters: true,
            attends: true,
            cache_slices: 0,
            panel: Some(microkernel::NR),
        }
    }

    #[cfg(target_arch = "wasm32")]
    fn adapter(&self) -> (String, bool) {
        let simd = if cfg!(target_feature = "relaxed-simd") { "relaxed SIMD" } else { "SIMD" };
        (format!("wasm {simd}, {} thread{}", pool::threads(), if pool::threads() > 1 { "s" } else { "" }), false)
    }

    fn status(&self) -> Result<()> {
        Ok(())
    }

    fn capacity(&self) -> Option<u64> {
        cfg!(target_arch = "wasm32").then_some(1 << 32)
    }

    fn alloc(&self, words: usize) -> Result<Rc<dyn Buffer>> {
        let words = Words::new(words)?;
        Ok(Rc::new(CpuBuffer { _charge: Charge::new(Device::Cpu, words.len() as u64 * 4), words }))
    }

    fn link(&self, program: &Verified, buffers: &[Rc<dyn Buffer>]) -> Result<Box<dyn Executable>> {
        let buffers = own_buffers::<CpuBuffer>(buffers);
        ensure!(buffers.len() == program.buffers.len(), Argument, "a program needs a buffer for each slot");
        let mut memory = Vec::new();
        let mut seen = FxHashSet::default();
        for (buffer, slot) in buffers.iter().zip(&program.buffers) {
            let is_distinct = seen.insert(buffer.words.start.addr());
            let is_large_enough = buffer.words.len() >= slot.encoding.words(slot.len);
            ensure!(is_distinct && is_large_enough, Argument, "each slot needs a buffer of its own and of its size");
            memory.push(Memory { start: buffer.words.start, encoding: slot.encoding });
        }
        let kernels: Vec<CpuKernel> = program.kernels.iter().map(|kernel| CpuKernel::new(kernel, &memory)).collect();

        let needed = kernels.iter().map(CpuKernel::workspace_len).max().unwrap_or(0);
        let mut workspaces = self.workspaces.borrow_mut();
        let held = workspaces.first().map_or(0, Workspace::len);
        if held < needed || workspaces.len() < pool::threads() {
            *workspaces = (0..pool::threads()).map(|_| Workspace::new(needed.max(held))).collect::<Result<_>>()?;
        }
        Ok(Box::new(CpuExecutable { kernels, workspaces: self.workspaces.clone(), _buffers: buffers }))
    }

    #[cfg(target_arch = "wasm32")]
    fn finish(&self) -> Pending<()> {
        ready(Ok(()))
    }
}

struct CpuExecutable {
    kernels: Vec<CpuKernel>,
    workspaces: Rc<RefCell<Vec<Workspace>>>,
    _buffers: Vec<Rc<CpuBuffer>>,
}

impl Executable for CpuExecutable {
    fn run(&self) {
        let mut workspaces = self.workspaces.borrow_mut();
        self.kernels.iter().for_each(|kernel| kernel.run(&mut workspaces));
    }

    #[cfg(target_arch = "wasm32")]
    fn profile(&self) -> Pending<Vec<f64>> {
        let mut workspaces = self.workspaces.borrow_mut();
        let time = |kernel: &CpuKernel| {
            let start = super::milliseconds();
            kernel.run(&mut workspaces);
            super::milliseconds() - start
        };
        ready(Ok(self.kernels.iter().map(time).collect()))
    }
}
