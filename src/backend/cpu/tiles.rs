//! Elementwise kernels with transposed operands. A tile of each is turned in the second-level cache first, so that
//! every buffer is walked in runs long enough for the processor to prefetch.

use super::SLACK;
use super::access::{Block, Reader, transpose};
use super::evaluate::Routine;
use super::gemm::{Finish, even};

/// The most elements in the tiles of all the operands together.
const MOST: usize = 1 << 17;
/// A tile is this tall, or taller if it would otherwise have fewer than `FEWEST` elements.
const TALL: usize = 128;
const FEWEST: usize = 4096;
/// From this width on, a tile's rows are padded so that they fall in different cache sets.
const WIDE: usize = 128;

/// The flat index is seen as matrices of `height` rows of `pitch`. A task is one band of a matrix.
pub(super) struct Tiles {
    readers: Vec<Reader>,
    pitch: usize,
    height: usize,
    tile: [usize; 2],
    tile_pitch: usize,
    /// From one operand's tile to the next.
    spacing: usize,
}

impl Tiles {
    /// Takes over the routine's loads whose [`Reader::transposed_pitch`] is `layout`.
    pub fn new(routine: &mut Routine, layout @ (pitch, height): (usize, usize)) -> Self {
        let wanted = |reader: &Reader| reader.transposed_pitch() == Some(layout);
        let operands = routine.readers().filter(|reader| wanted(reader)).count();
        let cols = even(pitch, routine.capacity, 16).min(pitch);
        let rows = (MOST / operands / cols).clamp(1, TALL.max(FEWEST / cols)).next_multiple_of(16).min(height);
        let tile_pitch = if cols < WIDE { cols } else { cols.next_multiple_of(32) + SLACK };
        let spacing = rows * tile_pitch + SLACK;
        Self { readers: routine.take_readers(wanted, spacing), pitch, height, tile: [rows, cols], tile_pitch, spacing }
    }

    pub fn tasks(&self, count: usize) -> usize {
        count / (self.pitch * self.height) * self.height.div_ceil(self.tile[0])
    }

    pub fn workspace_len(&self) -> usize {
        self.readers.len() * self.spacing
    }

    pub unsafe fn task(&self, task: usize, workspace: *mut f32, finish: Finish) {
        let Self { pitch, height, tile: [tall, wide], .. } = *self;
        let (matrix, top) = (task / height.div_ceil(tall), task % height.div_ceil(tall) * tall);
        let (start, rows) = ((matrix * height + top) * pitch, tall.min(height - top));
        for left in (0..pitch).step_by(wide) {
            let block = Block { start: start + left, rows, cols: wide.min(pitch - left), pitch };
            for (at, reader) in self.readers.iter().enumerate() {
                reader.runs(block.start, block.cols, |address, stride, run, done| {
                    let to = workspace.add(at * self.spacing + done);
                    transpose(reader.memory.start.offset(address), stride, run, rows, to, self.tile_pitch);
                });
            }
            finish(block, workspace, self.tile_pitch);
        }
    }
}
