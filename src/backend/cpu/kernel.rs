//! Cuts each kernel into independent tasks, and each task into blocks for the evaluator.

use super::access::{Block, Memory, Reader, fill};
use super::attention::Attention;
use super::evaluate::{self, Part, Routine};
use super::gemm::{Driver, Product};
use super::math;
use super::one_query::OneQuery;
use super::pack::Tables;
use super::pooled::Pooled;
use super::quantised::Quantised;
use super::simd::V;
use super::tiles::Tiles;
use super::winograd::Winograd;
use super::{Words, indexing, merge, pool, window};
use crate::error::Result;
use crate::ir::{DType, Reducer};
use crate::program::{Gemm, Instr, Kernel, Kind};

/// Elements in a block: a few registers of this size fit the first-level cache.
pub(super) const BLOCK: usize = 1024;
const BLOCKS_PER_TASK: usize = 16;
/// Less work than this is done before another thread could wake.
const PARALLEL_WORK: f64 = 150_000.0;

/// One thread's scratch memory.
pub(super) struct Workspace {
    floats: Words,
    tables: Tables,
}

impl Workspace {
    pub fn new(len: usize) -> Result<Self> {
        Ok(Self { floats: Words::new(len)?, tables: Tables::new() })
    }

    pub fn len(&self) -> usize {
        self.floats.len()
    }
}

enum Traversal {
    /// A task is `span` of the flat index, a block at a time.
    Runs {
        span: usize,
    },
    Tiles(Tiles),
    /// One task, which stores to rows of `inner` in `output`, from a given one of at most `last` on.
    Append {
        output: *mut f32,
        last: usize,
        inner: usize,
    },
    Columns {
        terms: Routine,
        reducer: Reducer,
        dtype: DType,
        width: usize,
    },
    Driven(Box<dyn Driver>),
    /// The head builds slabs of this many elements in the output, and the expression then finishes them in place.
    Staged {
        slab: usize,
    },
}

pub(super) struct CpuKernel {
    kind: Kind,
    count: usize,
    operands: Vec<Reader>,
    routine: Routine,
    traversal: Traversal,
    tasks: usize,
    parallel: bool,
}

fn product(gemm: &Gemm, operands: [Memory; 2]) -> Box<dyn Driver> {
    if let Some(winograd) = Winograd::new(gemm, operands, pool::threads()) {
        Box::new(winograd)
    } else if let Some(quantised) = Quantised::new(gemm, operands, pool::threads()) {
        Box::new(quantised)
    } else {
        Box::new(Product::new(gemm, operands, pool::threads()))
    }
}

impl CpuKernel {
    pub fn new(kernel: &Kernel, memory: &[Memory]) -> Self {
        let count = kernel.count;
        // Blocks hold whole rows, or whole pixels.
        let unit = match kernel.kind {
            Kind::Rows { len } => len,
            Kind::Depthwise(stencil) | Kind::Pool(stencil) => stencil.image[3],
            _ => 1,
        };
        let part = match kernel.kind {
            Kind::Columns { .. } => Part::Results,
            Kind::Append { .. } => Part::Unstored,
            _ => Part::Whole,
        };
        let mut routine = Routine::new(kernel, part, memory, (BLOCK / unit).max(1) * unit);
        let transposed = routine.readers().find_map(Reader::transposed_pitch);
        let runs = |span: usize| (Traversal::Runs { span }, count.div_ceil(span));
        let staged = |slab: usize| (Traversal::Staged { slab }, count / slab);
        let driven = |driver: Box<dyn Driver>| {
            let tasks = driver.tasks();
            (Traversal::Driven(driver), tasks)
        };
        let (traversal, tasks) = match (&kernel.kind, transposed) {
            (Kind::Map, Some(layout)) => {
                let tiles = Tiles::new(&mut routine, layout);
                let tasks = tiles.tasks(count);
                (Traversal::Tiles(tiles), tasks)
            }
            (Kind::Map, None) if routine.is_streamed() => {
                routine.capacity = (BLOCK * BLOCKS_PER_TASK).min(count.max(BLOCK));
                runs(routine.capacity)
            }
            (&Kind::Columns { len }, _) => {
                let reduction = |step: &crate::program::Step| {
                    if let Instr::Reduce(reducer, _) = step.instr { Some((reducer, step.dtype)) } else { None }
                };
                let (reducer, dtype) = kernel.steps.iter().find_map(reduction).expect("a column kernel reduces");
                let (terms, width) =
                    (Routine::new(kernel, Part::Terms, memory, BLOCK), if len < 16 { BLOCK } else { 128 });
                (Traversal::Columns { terms, reducer, dtype, width }, (count / len).div_ceil(width))
            }
            (Kind::Gemm(gemm), _) => driven(product(gemm, [0, 1].map(|at| memory[kernel.operands[at].buffer]))),
            (Kind::Attention(head), _) => {
                let operands = kernel.operands.iter().map(|source| memory[source.buffer]).collect();
                let attention = Attention::new(head, operands, routine.first_output());
                if OneQuery::suits(head) {
                    driven(Box::new(OneQuery::new(attention, pool::threads())))
                } else {
                    driven(Box::new(attention))
                }
            }
            (&Kind::Append { size, inner }, _) => (
                Traversal::Append { output: memory[kernel.stores[0].buffer].start, last: size - count / inner, inner },
                1,
            ),
            (Kind::PooledGradient(head), _) => {
                driven(Box::new(Pooled::new(head, [0, 1, 2].map(|at| memory[kernel.operands[at].buffer]))))
            }
            (Kind::Unpool(stencil), _) => staged(count / stencil.image[0]),
            (Kind::Scatter(scatter), _) => staged(scatter.size * scatter.inner),
            _ => runs(routine.capacity * BLOCKS_PER_TASK),
        };
        let operands = kernel.operands.iter().map(|source| Reader::new(memory[source.buffer], &source.view)).collect();
        // A product's arithmetic is quick, unless it has so few rows that it waits on memory.
        let speed = if let Kind::Gemm(gemm) = &kernel.kind { 2 * gemm.m.min(Gemm::FEW_ROWS) } else { 1 };
        let parallel = kernel.work() > PARALLEL_WORK * speed as f64;
        Self { kind: kernel.kind.clone(), count, operands, routine, traversal, tasks, parallel }
    }

    /// The routine's registers come first in a workspace, and then what the head needs.
    pub fn workspace_len(&self) -> usize {
        let head = match &self.traversal {
            Traversal::Tiles(tiles) => tiles.workspace_len(),
            Traversal::Driven(driver) => driver.workspace_len(),
            Traversal::Columns { terms, .. } => 2 * terms.register_len() + terms.workspace_len(),
            _ => self.routine.register_len(),
        };
        self.routine.workspace_len() + head
    }

    pub fn run(&self, workspaces: &mut [Workspace]) {
        let (threads, first) = (if self.parallel { workspaces.len() } else { 1 }, workspaces.as_mut_ptr());
        // SAFETY: the pool gives each thread its own number below `threads`, and the module's rules hold.
        unsafe { pool::run(self.tasks, threads, &|task, thread| self.task(task, &mut *first.add(thread))) }
    }

    unsafe fn task(&self, task: usize, workspace: &mut Workspace) {
        let (routine, registers) = (&self.routine, workspace.floats.start);
        let head = registers.add(routine.workspace_len());
        let blocks = |start: usize, end: usize| {
            (start..end).step_by(routine.capacity).map(move |at| Block::run(at, routine.capacity.min(end - at)))
        };
        let finish = |block: Block, sums: *const f32, pitch: usize| {
            let height = routine.capacity / block.cols;
            for top in (0..block.rows).step_by(height) {
                let part =
                    Block { start: block.start + top * block.pitch, rows: height.min(block.rows - top), ..block };
                routine.run(part, sums.add(top * pitch), pitch, registers);
            }
        };
        match self.traversal {
            Traversal::Runs { span } => {
                for block in blocks(task * span, self.count.min((task + 1) * span)) {
                    self.compute_head(block, head);
                    routine.run(block, head, block.cols, registers);
                }
            }
            Traversal::Tiles(ref tiles) => tiles.task(task, head, &finish),
            Traversal::Append { output, last, inner } => {
                let first = output.add(indexing::position(self.operands[0].memory, last) * inner);
                for block in blocks(0, self.count) {
                    evaluate::store(routine.run(block, head, block.cols, registers), block, first);
                }
            }
            Traversal::Columns { ref terms, reducer, dtype, width } => {
                let Kind::Columns { len } = self.kind else { return };
                let (pitch, left) = (self.count / len, task * width);
                let cols = width.min(pitch - left);
                let term_registers = head.add(2 * terms.register_len());
                fill(head, cols + math::CHUNK, V::bits(reducer.identity(dtype)));
                for top in (0..len).step_by(BLOCK / cols) {
                    let block = Block { start: top * pitch + left, rows: (BLOCK / cols).min(len - top), cols, pitch };
                    let values = terms.run(block, head, 0, term_registers);
                    math::reduce_rows(reducer, dtype, values, [block.rows, cols], head);
                }
                routine.run(Block::run(left, cols), head, cols, registers);
            }
            Traversal::Driven(ref driver) => driver.task(task, head, &mut workspace.tables, &finish),
            Traversal::Staged { slab } => {
                let output = routine.first_output();
                output.add(task * slab).write_bytes(0, slab);
                match self.kind {
                    Kind::Unpool(ref stencil) => window::unpool(stencil, &self.operands, task, output),
                    Kind::Scatter(ref scatter) => {
                        indexing::scatter(scatter, &self.operands, task, output, head, routine.capacity);
                    }
                    _ => {}
                }
                for block in blocks(task * slab, (task + 1) * slab) {
                    routine.run(block, output.add(block.start), block.cols, registers);
                }
            }
        }
    }

    unsafe fn compute_head(&self, block: Block, to: *mut f32) {
        match self.kind {
            Kind::Depthwise(ref stencil) => window::depthwise(stencil, &self.operands, block, to),
            Kind::Pool(ref stencil) => window::pool(stencil, &self.operands, block, to),
            Kind::Gather { size, picks, inner } => indexing::gather([size, picks, inner], &self.operands, block, to),
            Kind::Merge(ref merge) => merge::merge(merge, &self.operands, block, to),
            Kind::Place { size, inner, ref pieces, fill } => {
                indexing::place([size, inner], pieces, fill, &self.operands, block, to)
            }
            _ => {}
        }
    }
}
