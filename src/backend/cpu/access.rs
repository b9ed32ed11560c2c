//! Moving elements between buffers, through views, and the evaluator's dense registers.

use super::decode::{self, Decoder, Plain};
use super::simd::{V, unroll};
use crate::ir::{Dim, Encoding, View};

#[derive(Clone, Copy)]
pub(super) struct Memory {
    pub start: *mut f32,
    pub encoding: Encoding,
}

/// `rows` runs of `cols` flat indices, `pitch` apart. A register holds them densely.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub start: usize,
    pub rows: usize,
    pub cols: usize,
    pub pitch: usize,
}

impl Block {
    pub fn run(start: usize, len: usize) -> Self {
        Self { start, rows: 1, cols: len, pitch: len }
    }

    pub fn len(&self) -> usize {
        self.rows * self.cols
    }

    /// As one row, if the rows are adjacent.
    pub fn merged(self) -> Self {
        if self.pitch == self.cols { Self::run(self.start, self.len()) } else { self }
    }
}

impl Memory {
    /// Whether kernels can read it where it lies, with no decoder.
    pub fn is_plain(self) -> bool {
        self.encoding.is_plain()
    }
}

/// Writes `len` elements, and up to three more.
#[inline(always)]
pub(super) unsafe fn fill(to: *mut f32, len: usize, value: V) {
    let mut at = 0;
    while at < len {
        value.store(to.add(at));
        at += 4;
    }
}

/// Writes exactly `len` elements. The ranges are the same or disjoint.
#[inline(always)]
pub(super) unsafe fn copy(from: *const f32, to: *mut f32, len: usize) {
    if len < 4 {
        unroll!(i in [0, 1, 2] { if i < len { *to.add(i) = *from.add(i); } });
        return;
    }
    if len > 4 {
        Plain::copy_out(from, 0, len & !3, to);
    }
    V::load(from.add(len - 4)).store(to.add(len - 4));
}

/// A buffer seen through a view.
pub(super) struct Reader {
    pub memory: Memory,
    /// Maps a line, one pass over `inner`, to its first address.
    lines: View,
    inner: Dim,
}

impl Reader {
    pub fn new(memory: Memory, view: &View) -> Self {
        let mut lines = view.clone();
        let inner = lines.dims.pop().unwrap_or(Dim { size: 1, stride: 0 });
        Self { memory, lines, inner }
    }

    /// The address of a block that lies within one line, and the stride along it.
    pub fn line(&self, block: Block) -> Option<(isize, isize)> {
        let (line, column) = (block.start / self.inner.size, block.start % self.inner.size);
        let within = column + (block.rows - 1) * block.pitch + block.cols <= self.inner.size;
        within.then(|| (self.lines.address(line) + column as isize * self.inner.stride, self.inner.stride))
    }

    /// Whether the view is one run of f32 or one value, so that any block of it can be used where it lies.
    pub fn is_flat(&self) -> bool {
        self.lines.dims.is_empty() && matches!(self.inner.stride, 0 | 1) && self.memory.is_plain()
    }

    /// Where the elements start, if they lie one after another and need no decoder.
    pub fn contiguous(&self) -> Option<*const f32> {
        (self.is_flat() && self.inner.stride == 1)
            .then(|| self.memory.start.wrapping_offset(self.lines.offset).cast_const())
    }

    /// Whether reading `block` writes nothing past its end.
    pub fn is_exact(&self, block: Block) -> bool {
        block.rows == 1
            && self.memory.is_plain()
            && self.inner.stride == 1
            && (self.inner.size | block.start | block.cols).is_multiple_of(4)
    }

    /// Calls `visit(address, stride, len, elements so far)` for each run of a range of flat indices.
    #[inline(always)]
    pub fn runs(&self, start: usize, len: usize, mut visit: impl FnMut(isize, isize, usize, usize)) {
        let (mut line, mut column) = (start / self.inner.size, start % self.inner.size);
        let next = self.lines.dims.last().copied().unwrap_or(Dim { size: 1, stride: 0 });
        let (mut address, mut left) = (self.lines.address(line), next.size - line % next.size);
        let mut done = 0;
        loop {
            let run = (self.inner.size - column).min(len - done);
            visit(address + column as isize * self.inner.stride, self.inner.stride, run, done);
            done += run;
            if done == len {
                return;
            }
            (line, column, left, address) = (line + 1, 0, left - 1, address + next.stride);
            if left == 0 {
                (address, left) = (self.lines.address(line), next.size);
            }
        }
    }

    /// Writes a range of flat indices, and up to three elements more.
    pub unsafe fn read(&self, start: usize, len: usize, to: *mut f32) {
        // A bias repeats every few elements. Once there are enough of them to fill vectors, the rest are copies.
        let period = self.inner.size;
        if period < len / 4 && period <= 16 && self.lines.is_constant() {
            let lead = 64_usize.next_multiple_of(4 * period).min(len);
            self.read_all(start, lead, to);
            return Plain::copy_out(to, 0, len - lead, to.add(lead));
        }
        self.read_all(start, len, to);
    }

    unsafe fn read_all(&self, start: usize, len: usize, to: *mut f32) {
        let buffer = self.memory.start;
        if !self.memory.is_plain() {
            return self.runs(start, len, |address, stride, run, done| {
                let (reads, each) = if stride == 1 { (1, run) } else { (run, 1) };
                for at in 0..reads {
                    decode::copy_out(self.memory, address + at as isize * stride, each, to.add(done + at));
                }
            });
        }
        self.runs(start, len, |address, stride, run, done| match stride {
            1 => Plain::copy_out(buffer, address, run, to.add(done)),
            0 => fill(to.add(done), run, V::splat(*buffer.offset(address))),
            _ => (0..run).for_each(|at| *to.add(done + at) = *buffer.offset(address + at as isize * stride)),
        });
    }

    pub unsafe fn read_block(&self, block: Block, to: *mut f32) {
        let size = self.inner.size;
        let whole_lines = block.rows == 1 && block.cols.is_multiple_of(size);
        let tile =
            if whole_lines { Block { rows: block.cols / size, cols: size, pitch: size, ..block } } else { block };
        if tile.rows > 1 && self.is_transposed(tile) {
            let (first, stride) = self.line(Block::run(tile.start, tile.cols)).unwrap_or_default();
            return transpose(self.memory.start.offset(first), stride, tile.cols, tile.rows, to, tile.cols);
        }
        let (line, column) = (block.start / self.inner.size, block.start % self.inner.size);
        let dense = self.inner.stride == 1 && self.memory.is_plain();
        // From row to row, where that is one steady step: within a line, or along the next dimension.
        let step = match self.lines.dims.last() {
            _ if column + (block.rows - 1) * block.pitch + block.cols <= self.inner.size => Some(block.pitch as isize),
            Some(next) if block.pitch == self.inner.size && column + block.cols <= self.inner.size => {
                (line % next.size + block.rows <= next.size).then_some(next.stride)
            }
            _ => None,
        };
        let first = self.lines.address(line) + column as isize;
        for row in 0..block.rows {
            let to = to.add(row * block.cols);
            match step {
                Some(step) if dense => Plain::copy_out(self.memory.start, first + row as isize * step, block.cols, to),
                _ => self.read(block.start + row * block.pitch, block.cols, to),
            }
        }
    }

    /// If consecutive indices are far apart in memory, the distance between indices that are adjacent there.
    pub fn transposed_pitch(&self) -> Option<(usize, usize)> {
        let at = self.lines.dims.iter().rposition(|dim| dim.stride == 1 && dim.size >= 4)?;
        let pitch = self.lines.dims[at + 1..].iter().map(|dim| dim.size).product::<usize>() * self.inner.size;
        (self.inner.stride.abs() > 1 && self.inner.size >= 4 && self.memory.is_plain())
            .then_some((pitch, self.lines.dims[at].size))
    }

    fn is_transposed(&self, block: Block) -> bool {
        self.transposed_pitch().is_some_and(|(pitch, size)| {
            pitch == block.pitch
                && block.start / pitch % size + block.rows <= size
                && block.start % self.inner.size + block.cols <= self.inner.size
        })
    }
}

/// Writes element j of line i to `to[j * pitch + i]`.
pub(super) unsafe fn transpose(from: *const f32, stride: isize, lines: usize, len: usize, to: *mut f32, pitch: usize) {
    let line = |i: usize| from.offset(i as isize * stride);
    let (whole_lines, whole_len) = (lines & !3, len & !3);
    for i in (0..whole_lines / 4).map(|i| i * 4) {
        for j in (0..whole_len / 4).map(|j| j * 4) {
            let load = |k| V::load(line(i + k).add(j));
            let columns = V::transpose([load(0), load(1), load(2), load(3)]);
            unroll!(k in [0, 1, 2, 3] { columns[k].store(to.add((j + k) * pitch + i)); });
        }
    }
    for i in if whole_len == len { whole_lines } else { 0 }..lines {
        (if i < whole_lines { whole_len } else { 0 }..len).for_each(|j| *to.add(j * pitch + i) = *line(i).add(j));
    }
}
