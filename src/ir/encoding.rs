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
/// A tile is lines of eight words, one word for each row, so that a vector holds four rows. Codes go in *fours*, one to
/// each byte of a word:
/// - With 8 bits, line `f` has four number `f`, signed.
/// - With fewer, codes are unsigned. The bytes' low halves in line `l` have the low bits of four `2l`, and their high
///   halves those of the next four.
/// - With 5 or 6 bits, one or two more lines have the remaining bits, filling each byte from the bottom, four by four.
/// - The scales come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Blocks {
    pub bits: usize,
    pub depth: usize,
    pub scales: Scales,
}

/// What turns a block's codes into its elements. Only files that are quantised already have any but `One`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scales {
    /// One line: an f32 that multiplies the code less `Blocks::zero`. Its low 13 bits hold the sum of those instead.
    One,
    /// Two lines of f32: a scale, and what is then subtracted. The codes have 4 or 5 bits.
    Shifted,
    /// Two lines of f32: the scales of the first 16 elements, and of the rest. The codes have 6 bits.
    Halves,
}

impl Blocks {
    /// The elements of a block, and the rows of a tile.
    pub const LEN: usize = 32;
    pub const ROWS: usize = 8;
    /// The bits of a scale's word that hold the sum.
    pub const SUM: u32 = (1 << 13) - 1;
    /// A 1 in each byte.
    pub const ONES: u32 = 0x0101_0101;

    /// The codes take as many lines as they have bits.
    pub fn tile_words(self) -> usize {
        (self.bits + if self.scales == Scales::One { 1 } else { 2 }) * Self::ROWS
    }

    pub fn per_row(self) -> usize {
        self.depth.div_ceil(Self::LEN)
    }

    /// The first word of the block that holds a row's element number `at`.
    pub fn start(self, row: usize, at: usize) -> usize {
        (row / Self::ROWS * self.per_row() + at / Self::LEN) * self.tile_words() + row % Self::ROWS
    }

    /// The stored code that stands for 0.
    pub fn zero(self) -> u32 {
        if self.bits == 8 || self.scales == Scales::Shifted { 0 } else { 1 << (self.bits - 1) }
    }

    /// The codes of the four that holds element `at`, less `zero`, as signed bytes. `line` reads the block's lines.
    #[inline(always)]
    pub fn four(self, at: usize, line: impl Fn(usize) -> u32) -> u32 {
        const SIGNS: u32 = 0x80 * Blocks::ONES;
        let four = at % Self::LEN / 4;
        if self.bits == 8 {
            return line(four);
        }
        let (more, low) = (self.bits - 4, line(four / 2) >> (four % 2 * 4) & (15 * Self::ONES));
        let high = line(4 + four * more / 8) >> (four * more % 8) & (((1 << more) - 1) * Self::ONES);
        ((low | high << 4 | SIGNS) - self.zero() * Self::ONES) ^ SIGNS
    }

    /// What the result of `four` is multiplied by, and what is then subtracted.
    #[inline(always)]
    pub fn scale_and_shift(self, at: usize, line: impl Fn(usize) -> u32) -> [f32; 2] {
        let [scale, shift] = match self.scales {
            Scales::One => [line(self.bits) & !Self::SUM, 0],
            Scales::Shifted => [line(self.bits), line(self.bits + 1)],
            Scales::Halves => [line(self.bits + at % Self::LEN / 16), 0],
        };
        [f32::from_bits(scale), f32::from_bits(shift)]
    }
}

impl Encoding {
    /// For a tensor whose rows have `depth` elements.
    pub fn new(precision: Precision, depth: usize) -> Self {
        match precision {
            Precision::F32 => Self::Plain,
            Precision::F16 => Self::F16,
            Precision::Q8 => Self::Blocks(Blocks { bits: 8, depth: depth.max(1), scales: Scales::One }),
            Precision::Q4 => Self::Blocks(Blocks { bits: 4, depth: depth.max(1), scales: Scales::One }),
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
            Self::Blocks(blocks) => ["q4", "q5", "q6", "q7", "q8"][blocks.bits - 4],
        }
    }
}
