//! How a variable's elements are stored. An encoding is not a type: the graph sees f32 or i32 whatever the storage.
//!
//! Each place that reads stored elements has one decoder: `formats/stored.rs` on the host, `backend/cpu/decode.rs` on
//! the CPU, and the `buffer` and `blocks` templates on the GPUs. Kernels write only `Plain` buffers.

/// How a weight is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Four bytes an element.
    F32,
    /// Two bytes an element.
    F16,
    /// A byte an element, and a scale for each 32.
    Q8,
    /// Half a byte an element, and a scale for each 32.
    Q4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Encoding {
    /// Each f32 or i32 is one word.
    Plain,
    /// Each f32 is rounded to IEEE half precision, two to a word.
    F16,
    Blocks(Blocks),
}

/// Quantised elements. The tensor is rows of `depth`, and each row is cut into blocks, whose elements are a small
/// integer *code* times the block's scale.
///
/// The blocks at one depth in eight neighbouring rows make a *tile*, which is padded with zeros at the tensor's edges.
/// A tile is lines of eight words, one word for each row, so that a vector holds four rows:
/// - With 8 bits, line `l` has the signed codes of elements `4l` to `4l + 3`, a byte each.
/// - With 4 bits, the bytes' low halves in line `l` have elements `8l` to `8l + 3`, and their high halves the next
///   four. Those codes are stored plus 8.
/// - The last line has the scales. Each is an f32 whose low 13 bits hold the sum of the block's codes instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Blocks {
    pub bits: usize,
    pub depth: usize,
}

impl Blocks {
    /// The elements of a block, and the rows of a tile.
    pub const LEN: usize = 32;
    pub const ROWS: usize = 8;
    /// The bits of a scale's word that hold the sum.
    pub const SUM: u32 = (1 << 13) - 1;

    /// The codes take as many lines as they have bits.
    pub fn tile_words(self) -> usize {
        (self.bits + 1) * Self::ROWS
    }

    pub fn per_row(self) -> usize {
        self.depth.div_ceil(Self::LEN)
    }

    /// The first word of the block that holds a row's element number `at`.
    pub fn start(self, row: usize, at: usize) -> usize {
        (row / Self::ROWS * self.per_row() + at / Self::LEN) * self.tile_words() + row % Self::ROWS
    }

    /// From a block's first word to the one with that element's code, and the code's first bit in it.
    pub fn code(self, at: usize) -> (usize, usize) {
        let (four, byte) = (at % Self::LEN / 4, at % 4 * 8);
        if self.bits == 8 { (four * Self::ROWS, byte) } else { (four / 2 * Self::ROWS, byte + four % 2 * 4) }
    }

    /// From a block's first word to its scale.
    pub fn scale(self) -> usize {
        self.bits * Self::ROWS
    }
}

impl Encoding {
    /// For a tensor whose rows have `depth` elements.
    pub fn new(precision: Precision, depth: usize) -> Self {
        match precision {
            Precision::F32 => Self::Plain,
            Precision::F16 => Self::F16,
            Precision::Q8 => Self::Blocks(Blocks { bits: 8, depth: depth.max(1) }),
            Precision::Q4 => Self::Blocks(Blocks { bits: 4, depth: depth.max(1) }),
        }
    }

    /// The 32-bit words that hold this many elements.
    pub fn words(self, elements: usize) -> usize {
        match self {
            Self::Plain => elements,
            Self::F16 => elements.div_ceil(2),
            Self::Blocks(blocks) => (elements.div_ceil(blocks.depth).div_ceil(Blocks::ROWS) * blocks.per_row())
                .saturating_mul(blocks.tile_words()),
        }
    }

    pub fn is_plain(self) -> bool {
        self == Self::Plain
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "f32",
            Self::F16 => "f16",
            Self::Blocks(Blocks { bits: 8, .. }) => "q8",
            Self::Blocks(_) => "q4",
        }
    }
}
