//! Repacks GGUF's quantised types as `Blocks`, with no loss. A type of 256 elements becomes eight blocks, whose scales
//! are multiplied out.

use half::f16;

use crate::error::{Result, ensure};
use crate::formats::stored::write_block;
use crate::ir::{Blocks, Encoding, Scales};
use crate::memory;

const ONES: u32 = Blocks::ONES;

#[allow(non_camel_case_types)]
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quantised {
    Q8_0,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q4_K,
    Q5_K,
    Q6_K,
}

use Quantised::*;

/// Each type's name, the bytes in which it keeps a run of elements, and the blocks that it becomes.
const TYPES: [(Quantised, &str, usize, usize, Scales); 8] = [
    (Q8_0, "Q8_0", 34, 8, Scales::One),
    (Q4_0, "Q4_0", 18, 4, Scales::One),
    (Q4_1, "Q4_1", 20, 4, Scales::Shifted),
    (Q5_0, "Q5_0", 22, 5, Scales::One),
    (Q5_1, "Q5_1", 24, 5, Scales::Shifted),
    (Q4_K, "Q4_K", 144, 4, Scales::Shifted),
    (Q5_K, "Q5_K", 176, 5, Scales::Shifted),
    (Q6_K, "Q6_K", 210, 6, Scales::Halves),
];

/// The bytes of one run of elements.
struct Run<'a>(&'a [u8]);

impl Run<'_> {
    fn half(&self, at: usize) -> f32 {
        f16::from_bits(u16::from_le_bytes([self.0[at], self.0[at + 1]])).to_f32()
    }

    /// Adds to `fours` the bytes at `at`, each shifted down and cut to its lowest `bits`, and then moved up to `place`.
    #[inline(always)]
    fn add_bits(&self, fours: &mut [u32], at: usize, [shift, bits, place]: [usize; 3]) {
        for (four, &bytes) in fours.iter_mut().zip(self.0[at..].as_chunks().0) {
            *four |= (u32::from_le_bytes(bytes) >> shift & (((1 << bits) - 1) * ONES)) << place;
        }
    }

    /// The 6-bit scale and minimum of a K type's block.
    fn factors(&self, block: usize) -> [f32; 2] {
        let packed = &self.0[4..16];
        let [scale, minimum] = match block {
            0..4 => [packed[block] & 63, packed[block + 4] & 63],
            _ => {
                [packed[block + 4] & 15 | packed[block - 4] >> 6 << 4, packed[block + 4] >> 4 | packed[block] >> 6 << 4]
            }
        };
        [self.half(0) * f32::from(scale), self.half(2) * f32::from(minimum)]
    }
}

impl Quantised {
    pub fn named(name: &str) -> Option<Self> {
        TYPES.iter().find(|(_, known, ..)| *known == name).map(|&(quantised, ..)| quantised)
    }

    /// The elements in a run.
    pub fn elements(self) -> usize {
        if matches!(self, Q4_K | Q5_K | Q6_K) { 256 } else { Blocks::LEN }
    }

    /// The bytes of a run.
    pub fn bytes(self) -> usize {
        TYPES[self as usize].2
    }

    pub fn blocks(self, depth: usize) -> Blocks {
        let (.., bits, scales) = TYPES[self as usize];
        Blocks { bits, depth, scales }
    }

    /// The stored words of whole rows of `depth` elements.
    pub fn repack(self, depth: usize, bytes: &[u8]) -> Result<Vec<u32>> {
        let (blocks, elements) = (self.blocks(depth), bytes.len() / self.bytes() * self.elements());
        let mut words = memory::zeros(Encoding::Blocks(blocks).words(elements), "a copy of a weight")?;
        let (blocks_in_run, tile_words) = (self.elements() / Blocks::LEN, blocks.tile_words());
        for (row, bytes) in bytes.chunks(depth / self.elements() * self.bytes()).enumerate() {
            let mut first = blocks.start(row, 0);
            for run in bytes.chunks(self.bytes()).map(Run) {
                for block in 0..blocks_in_run {
                    let scales = self.scales(&run, block);
                    ensure!((scales[0] + scales[1]).is_finite(), Format, "it is damaged: a scale is NaN or infinite");
                    write_block(blocks, &self.codes(&run, block), bytemuck::cast(scales), &mut words[first..]);
                    first += tile_words;
                }
            }
        }
        Ok(words)
    }

    fn scales(self, run: &Run, block: usize) -> [f32; 2] {
        match self {
            Q8_0 | Q4_0 | Q5_0 => [run.half(0), 0.0],
            Q4_1 | Q5_1 => [run.half(0), -run.half(2)],
            Q4_K | Q5_K => run.factors(block),
            Q6_K => {
                let (scale, at) = (run.half(208), 192 + 2 * block);
                [scale * f32::from(run.0[at] as i8), scale * f32::from(run.0[at + 1] as i8)]
            }
        }
    }

    /// The codes of one of a run's blocks, a byte each.
    fn codes(self, run: &Run, block: usize) -> [u32; 8] {
        let (mut fours, end) = ([0; 8], run.0.len());
        match self {
            Q8_0 => run.add_bits(&mut fours, 2, [0, 8, 0]),
            Q4_0 | Q4_1 | Q5_0 | Q5_1 => {
                run.add_bits(&mut fours[..4], end - 16, [0, 4, 0]);
                run.add_bits(&mut fours[4..], end - 16, [4, 4, 0]);
            }
            Q4_K | Q5_K => run.add_bits(&mut fours, end - 128 + block / 2 * 32, [block % 2 * 4, 4, 0]),
            Q6_K => run.add_bits(&mut fours, block / 4 * 64 + block % 2 * 32, [block % 4 / 2 * 4, 4, 0]),
        }
        match self {
            Q5_0 | Q5_1 => {
                let mut fifths: u32 = bytemuck::pod_read_unaligned(&run.0[end - 20..end - 16]);
                for four in &mut fours {
                    // Multiplying spreads four neighbouring bits over the bytes.
                    *four |= (((fifths & 15) * 0x0020_4081) & ONES) << 4;
                    fifths >>= 4;
                }
            }
            Q5_K => run.add_bits(&mut fours, 16, [block, 1, 4]),
            Q6_K => run.add_bits(&mut fours, 128 + block / 4 * 32, [block % 4 * 2, 2, 4]),
            _ => {}
        }
        fours
    }
}
