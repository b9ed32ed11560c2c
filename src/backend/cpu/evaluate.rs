//! Interprets a kernel's expression over blocks of about a thousand elements. Each instruction is one SIMD loop over
//! registers that stay in the first-level cache, so the cost of dispatch is spread thin.

use std::mem::MaybeUninit;

use super::SLACK;
use super::access::{Block, Memory, Reader, copy, fill};
use super::math::{self, CHUNK, Lanes};
use super::simd::V;
use crate::ir::{Binary, DType, Encoding, Reducer, Unary, View};
use crate::program::{Instr, Kernel};

/// A kernel has about a hundred steps at most, and each may also be spread along its rows.
const MAX_OPS: usize = 256;

/// Operands are the positions of earlier ops.
enum Action {
    Load(Reader),
    Index(Reader),
    Const([u32; CHUNK]),
    /// Values that the traversal made, this far into the head.
    Head(usize),
    Unary(Unary, DType, usize),
    Binary(Binary, DType, [usize; 2]),
    Select([usize; 3]),
    Reduce(Reducer, DType, usize),
    /// From one value a row to one an element.
    Spread(usize),
}

struct Op {
    action: Action,
    register: usize,
    per_row: bool,
}

/// Which part of a kernel a routine computes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Whole,
    /// The value of its one store, which is left to the caller.
    Unstored,
    /// A `Columns` kernel's terms, with the rows as the inner axis of the flat index.
    Terms,
    /// What follows a `Columns` kernel's reduction, which takes the place of a head. The flat index is the row.
    Results,
}

pub(super) struct Routine {
    ops: Vec<Op>,
    /// (op, buffer)
    stores: Vec<(usize, *mut f32)>,
    row_len: usize,
    registers: usize,
    /// The elements of the largest block.
    pub capacity: usize,
}

impl Action {
    fn operands(&self) -> &[usize] {
        match self {
            Self::Unary(.., operand) | Self::Reduce(.., operand) | Self::Spread(operand) => {
                std::slice::from_ref(operand)
            }
            Self::Binary(.., operands) => operands,
            Self::Select(operands) => operands,
            _ => &[],
        }
    }
}

impl Routine {
    pub fn new(kernel: &Kernel, part: Part, memory: &[Memory], capacity: usize) -> Self {
        let row_len = if part == Part::Whole { kernel.row_len() } else { 1 };
        let per_row = if row_len > 1 { kernel.per_row() } else { vec![false; kernel.steps.len()] };
        let reduced =
            |step: usize| if let Instr::Reduce(_, terms) = kernel.steps[step].instr { Some(terms) } else { None };
        let roots: Vec<usize> = match part {
            Part::Terms => (0..kernel.steps.len()).filter_map(reduced).collect(),
            _ => kernel.stores.iter().map(|store| store.step).collect(),
        };
        let is_given = |step: usize| part == Part::Results && reduced(step).is_some();

        let mut routine = Self { ops: Vec::new(), stores: Vec::new(), row_len, registers: 0, capacity };
        // For each step, its op at one value an element and at one value a row.
        let mut placed = vec![[None; 2]; kernel.steps.len()];
        for given in (0..kernel.steps.len()).filter(|&step| is_given(step)) {
            placed[given][0] = Some(routine.push(Action::Head(0), false));
        }
        for at in kernel.needs(&roots, &is_given) {
            let (step, level) = (&kernel.steps[at], per_row[at]);
            let reader = |memory: Memory, view: &View| {
                let (rows, along) = kernel.split(view);
                match part {
                    Part::Terms => Reader::new(memory, &along.join(&rows)),
                    _ => Reader::new(memory, if level || part == Part::Results { &rows } else { view }),
                }
            };
            let mut operand = |step: usize, level: bool| routine.at_level(&mut placed[step], level);
            let action = match step.instr {
                Instr::Load(ref source) => Action::Load(reader(memory[source.buffer], &source.view)),
                Instr::Index(ref view) => {
                    Action::Index(reader(Memory { start: std::ptr::null_mut(), encoding: Encoding::Plain }, view))
                }
                Instr::Const(bits) => Action::Const([bits; CHUNK]),
                Instr::Head => Action::Head(0),
                Instr::Unary(f, x) => Action::Unary(f, kernel.steps[x].dtype, operand(x, level)),
                Instr::Binary(f, [a, b]) => {
                    Action::Binary(f, kernel.steps[a].dtype, [operand(a, level), operand(b, level)])
                }
                Instr::Select([c, a, b]) => Action::Select([operand(c, level), operand(a, level), operand(b, level)]),
                Instr::Reduce(reducer, x) => Action::Reduce(reducer, step.dtype, operand(x, false)),
            };
            placed[at][usize::from(level)] = Some(routine.push(action, level));
        }
        for store in kernel.stores.iter().filter(|_| matches!(part, Part::Whole | Part::Results)) {
            let op = routine.at_level(&mut placed[store.step], store.per_row && row_len > 1);
            routine.stores.push((op, memory[store.buffer].start));
        }
        routine.allocate();
        routine
    }

    fn push(&mut self, action: Action, per_row: bool) -> usize {
        assert!(self.ops.len() < MAX_OPS);
        self.ops.push(Op { action, register: 0, per_row });
        self.ops.len() - 1
    }

    fn at_level(&mut self, placed: &mut [Option<usize>; 2], per_row: bool) -> usize {
        let row = placed[1];
        *placed[usize::from(per_row)]
            .get_or_insert_with(|| self.push(Action::Spread(row.expect("a step is placed")), false))
    }

    fn allocate(&mut self) {
        let mut last_use = vec![0; self.ops.len()];
        for (at, op) in self.ops.iter().enumerate() {
            op.action.operands().iter().for_each(|&operand| last_use[operand] = at);
        }
        self.stores.iter().for_each(|&(op, _)| last_use[op] = usize::MAX);
        let mut free = Vec::new();
        for at in 0..self.ops.len() {
            self.ops[at].register = free.pop().unwrap_or(self.registers);
            self.registers = self.registers.max(self.ops[at].register + 1);
            free.extend((0..at).filter(|&earlier| last_use[earlier] == at).map(|earlier| self.ops[earlier].register));
        }
    }

    /// The floats from one register to the next. An odd number of cache lines keeps them in different sets.
    pub fn register_len(&self) -> usize {
        self.capacity.next_multiple_of(2 * CHUNK) + SLACK
    }

    pub fn workspace_len(&self) -> usize {
        self.registers * self.register_len()
    }

    pub fn readers(&self) -> impl Iterator<Item = &Reader> {
        self.ops.iter().filter_map(|op| if let Action::Load(reader) = &op.action { Some(reader) } else { None })
    }

    /// Whether one instruction goes from buffers to a buffer, which leaves nothing to keep in the cache.
    pub fn is_streamed(&self) -> bool {
        let Some((_, operands)) = self.ops.split_last() else { return false };
        operands.iter().all(|op| matches!(op.action, Action::Load(_) | Action::Const(_)))
            && self.readers().all(Reader::is_flat)
    }

    /// Takes out the `wanted` loads. Their values must then be given in the head, `spacing` apart.
    pub fn take_readers(&mut self, wanted: impl Fn(&Reader) -> bool, spacing: usize) -> Vec<Reader> {
        let mut taken = Vec::new();
        for op in self.ops.iter_mut().filter(|op| matches!(&op.action, Action::Load(reader) if wanted(reader))) {
            if let Action::Load(reader) = std::mem::replace(&mut op.action, Action::Head(taken.len() * spacing)) {
                taken.push(reader);
            }
        }
        taken
    }

    pub fn first_output(&self) -> *mut f32 {
        self.stores[0].1
    }

    /// Evaluates and stores one block, and returns its last value. The head's rows are `head_pitch` apart.
    /// In a row kernel the block is one run of whole rows.
    pub unsafe fn run(&self, whole: Block, head: *const f32, head_pitch: usize, registers: *mut f32) -> Lanes {
        let mut values = [const { MaybeUninit::<Lanes>::uninit() }; MAX_OPS];
        let (elements, register_len) = (whole.merged(), self.register_len());
        let rows = if self.row_len > 1 {
            Block::run(whole.start / self.row_len, whole.len() / self.row_len)
        } else {
            elements
        };
        for (at, op) in self.ops.iter().enumerate() {
            let block = if op.per_row { rows } else { elements };
            let (len, register) = (block.len(), registers.add(op.register * register_len));
            let value = |op: usize| values[op].assume_init();
            // Where a lanewise op writes: one chunk if all its operands are uniform, else the output itself if it can.
            let lanewise = |compute: &dyn Fn(*mut f32, usize)| {
                if op.action.operands().iter().all(|&operand| value(operand).step == 0) {
                    compute(register, CHUNK);
                    return Lanes::uniform(register);
                }
                let direct =
                    matches!(self.stores[..], [(only, _)] if only == at) && block.rows == 1 && len % CHUNK == 0;
                let to = if direct { self.stores[0].1.add(block.start) } else { register };
                compute(to, len);
                Lanes::dense(to)
            };
            let result = match op.action {
                // A kernel that only moves elements puts them straight in their place.
                Action::Load(ref reader) if self.ops.len() == 1 && reader.is_exact(block) => {
                    load(reader, block, self.stores.first().map_or(register, |&(_, output)| output.add(block.start)))
                }
                Action::Load(ref reader) => load(reader, block, register),
                Action::Index(ref reader) => index(reader, block, register),
                Action::Const(ref bits) => Lanes::uniform(bits.as_ptr().cast()),
                Action::Head(offset) if head_pitch == whole.cols || whole.rows == 1 => Lanes::dense(head.add(offset)),
                Action::Head(offset) => {
                    for row in 0..whole.rows {
                        copy(head.add(offset + row * head_pitch), register.add(row * whole.cols), whole.cols);
                    }
                    Lanes::dense(register)
                }
                Action::Unary(f, dtype, x) => lanewise(&|to, len| math::unary(f, dtype, value(x), to, len)),
                Action::Binary(f, dtype, [a, b]) => {
                    lanewise(&|to, len| math::binary(f, dtype, value(a), value(b), to, len))
                }
                Action::Select([c, a, b]) => lanewise(&|to, len| math::select(value(c), value(a), value(b), to, len)),
                Action::Reduce(reducer, dtype, x) => {
                    for row in 0..len {
                        *register.add(row) =
                            math::reduce(reducer, dtype, value(x).skip(row * self.row_len), self.row_len);
                    }
                    Lanes::dense(register)
                }
                Action::Spread(x) => spread(value(x), rows.cols, self.row_len, register),
            };
            values[at].write(result);
        }
        // The first store goes last, because some heads stage their result in its buffer.
        for &(op, output) in self.stores.iter().rev() {
            store(values[op].assume_init(), if self.ops[op].per_row { rows } else { elements }, output);
        }
        values[self.ops.len() - 1].assume_init()
    }
}

unsafe fn load(reader: &Reader, block: Block, register: *mut f32) -> Lanes {
    match reader.line(block).filter(|_| reader.memory.is_plain()) {
        Some((address, 1)) if block.rows == 1 => Lanes::dense(reader.memory.start.offset(address)),
        Some((address, 0)) => {
            fill(register, CHUNK, V::splat(*reader.memory.start.offset(address)));
            Lanes::uniform(register)
        }
        _ => {
            reader.read_block(block, register);
            Lanes::dense(register)
        }
    }
}

unsafe fn index(reader: &Reader, block: Block, register: *mut f32) -> Lanes {
    for row in 0..block.rows {
        let to = register.add(row * block.cols).cast::<i32>();
        reader.runs(block.start + row * block.pitch, block.cols, |address, stride, run, done| {
            (0..run).for_each(|at| *to.add(done + at) = (address + at as isize * stride) as i32);
        });
    }
    Lanes::dense(register)
}

unsafe fn spread(from: Lanes, rows: usize, len: usize, register: *mut f32) -> Lanes {
    if rows == 1 || from.step == 0 {
        fill(register, CHUNK, V::splat(*from.start));
        return Lanes::uniform(register);
    }
    (0..rows).for_each(|row| fill(register.add(row * len), len, V::splat(*from.start.add(row))));
    Lanes::dense(register)
}

pub(super) unsafe fn store(value: Lanes, block: Block, output: *mut f32) {
    for row in 0..block.rows {
        let (from, to) = (value.skip(row * block.cols).start, output.add(block.start + row * block.pitch));
        if value.step == 0 {
            std::slice::from_raw_parts_mut(to, block.cols).fill(*from);
        } else if from != to {
            copy(from, to, block.cols);
        }
    }
}
