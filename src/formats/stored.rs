//! Converts between f32 and a variable's encoding, on the host.

use half::f16;

use crate::error::{Result, ensure};
use crate::ir::{Blocks, Encoding, Scales};
use crate::memory;

/// The words that hold these elements.
pub(crate) fn encode(encoding: Encoding, elements: &[u32]) -> Result<Vec<u32>> {
    let mut words = memory::zeros(encoding.words(elements.len()), "a copy of a weight")?;
    match encoding {
        Encoding::Plain => words.copy_from_slice(elements),
        Encoding::F16 => {
            for (at, &value) in bytemuck::cast_slice::<_, f32>(elements).iter().enumerate() {
                let narrowed = f16::from_f32(value);
                ensure!(narrowed.is_finite() == value.is_finite(), Limit, "it has values past f16's limit of 65504");
                words[at / 2] |= u32::from(narrowed.to_bits()) << (at % 2 * 16);
            }
        }
        Encoding::Blocks(blocks) => {
            for (row, values) in bytemuck::cast_slice(elements).chunks(blocks.depth).enumerate() {
                let (first, tile_words) = (blocks.start(row, 0), blocks.tile_words());
                for (at, block) in values.chunks(Blocks::LEN).enumerate() {
                    quantise(blocks, block, &mut words[first + at * tile_words..])?;
                }
            }
        }
    }
    Ok(words)
}

/// Writes one block. Its largest element gets the largest code there is: 127 with its own sign, or -8. But numbers
/// that are 8-bit codes already are kept as they are.
fn quantise(blocks: Blocks, given: &[f32], words: &mut [u32]) -> Result<()> {
    // Adding this rounds to a whole number, and leaves it in the low bits.
    const MAGIC: f32 = 12_582_912.0;
    let mut padded = [0.0; Blocks::LEN];
    let values: &[f32; Blocks::LEN] = given.try_into().unwrap_or_else(|_| {
        padded[..given.len()].copy_from_slice(given);
        &padded
    });
    // Without its sign, a float's bits have its order, with NaN last.
    let mut peak = 0u32;
    for value in values {
        peak = std::hint::select_unpredictable(value.to_bits() << 1 > peak << 1, value.to_bits(), peak);
    }
    let peak = f32::from_bits(peak);
    ensure!(peak.abs() < 1e38, Unsupported, "it has values that are NaN or past 1e38, which cannot be quantised");
    let exact = match blocks.bits {
        8 if values.iter().all(|&value| value == f32::from(value as i8)) => 1.0,
        8 => peak.abs() / 127.0,
        _ => peak / -8.0,
    };
    // Rounded away from zero, so that no code is too large. A GPU may take a subnormal scale for 0.
    let scale = if exact.is_normal() { (exact.to_bits() + Blocks::SUM) & !Blocks::SUM } else { 0 };
    let (inverse, magic) = (if scale == 0 { 0.0 } else { 1.0 / f32::from_bits(scale) }, MAGIC + blocks.zero() as f32);
    let mut fours = [0; 8];
    for (four, [a, b, c, d]) in fours.iter_mut().zip(values.as_chunks().0) {
        let byte = |value: &f32| (value * inverse + magic).to_bits() & 255;
        let codes = byte(a) | byte(b) << 8 | byte(c) << 16 | byte(d) << 24;
        // With four bits, an element as large as the peak but of the other sign has reached 16.
        *four = if blocks.bits == 8 { codes } else { codes - (codes >> 4 & Blocks::ONES) };
    }
    write_block(blocks, &fours, [scale, 0], words);
    Ok(())
}

/// The words that hold rows which a file has quantised. `codes` has a byte for each element, with every row filled up to
/// whole blocks, and `scales` has the bits of two f32 for each block.
#[cfg(target_arch = "wasm32")]
pub(crate) fn pack(blocks: Blocks, codes: &[[u32; 8]], scales: &[[u32; 2]]) -> Result<Vec<u32>> {
    let per_row = blocks.per_row();
    let len = Encoding::Blocks(blocks).words(codes.len().div_ceil(per_row) * blocks.depth);
    let mut words = memory::zeros(len, "a copy of a weight")?;
    for (at, (fours, &[mut scale, second])) in codes.iter().zip(scales).enumerate() {
        if blocks.scales == Scales::One {
            scale = scale.wrapping_add(Blocks::SUM / 2) & !Blocks::SUM;
        }
        write_block(
            blocks,
            fours,
            [scale, second],
            &mut words[blocks.start(at / per_row, at % per_row * Blocks::LEN)..],
        );
    }
    Ok(words)
}

/// Stores a block's codes and its scales' bits, from the block's first word on.
pub(super) fn write_block(blocks: Blocks, fours: &[u32; 8], [mut scale, second]: [u32; 2], words: &mut [u32]) {
    const LOW_BITS: u32 = 15 * Blocks::ONES;
    let Blocks { bits, scales, .. } = blocks;
    let (mut pair_sums, mut high_bits) = (0, 0u64);
    for (pair, &[a, b]) in fours.as_chunks().0.iter().enumerate() {
        if bits == 8 {
            (words[2 * pair * Blocks::ROWS], words[(2 * pair + 1) * Blocks::ROWS]) = (a, b);
        } else {
            words[pair * Blocks::ROWS] = (a & LOW_BITS) | (b & LOW_BITS) << 4;
            let (high, place) = ((a >> 4 & LOW_BITS) | (b >> 4 & LOW_BITS) << (bits - 4), 2 * pair * (bits - 4));
            high_bits |= u64::from(high) << (place / 8 * 32 + place % 8);
        }
        let signs = if bits == 8 { 0x80 * Blocks::ONES } else { 0 };
        let halves = |four: u32| ((four ^ signs) & 0x00ff_00ff) + ((four ^ signs) >> 8 & 0x00ff_00ff);
        pair_sums += halves(a) + halves(b);
    }
    for line in 4..if bits == 8 { 4 } else { bits } {
        words[line * Blocks::ROWS] = (high_bits >> (32 * (line - 4))) as u32;
    }
    if scales == Scales::One {
        let sum = (pair_sums >> 16) + (pair_sums & 0xffff);
        scale |= sum.wrapping_sub((Blocks::LEN as u32) << (bits - 1)) & Blocks::SUM;
    } else {
        words[(bits + 1) * Blocks::ROWS] = second;
    }
    words[bits * Blocks::ROWS] = scale;
}

/// The element at `index` of a tensor that `words` hold.
pub(crate) fn decode(encoding: Encoding, words: &[u32], index: usize) -> u32 {
    match encoding {
        Encoding::Plain => words[index],
        Encoding::F16 => f16::from_bits((words[index / 2] >> (index % 2 * 16)) as u16).to_f32().to_bits(),
        Encoding::Blocks(blocks) => {
            let (row, at) = (index / blocks.depth, index % blocks.depth);
            let line = |line: usize| words[blocks.start(row, at) + line * Blocks::ROWS];
            let (code, [scale, shift]) = (blocks.four(at, line) >> (at % 4 * 8), blocks.scale_and_shift(at, line));
            (f32::from(code as i8) * scale - shift).to_bits()
        }
    }
}
