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
                for (at, block) in values.chunks(Blocks::LEN).enumerate() {
                    quantise(blocks, block, &mut words[blocks.start(row, at * Blocks::LEN)..])?;
                }
            }
        }
    }
    Ok(words)
}

/// Writes one block. Its largest element gets the largest code there is: 127 with its own sign, or -8.
fn quantise(blocks: Blocks, values: &[f32], words: &mut [u32]) -> Result<()> {
    // The bits of floats that are not negative have the floats' order, with NaN last.
    let size = values.iter().fold(0, |size, value| value.abs().to_bits().max(size));
    ensure!(
        size < 1e38f32.to_bits(),
        Unsupported,
        "it has values that are NaN or past 1e38, which cannot be quantised"
    );
    let peak = values.iter().copied().find(|value| value.abs().to_bits() == size).unwrap_or(0.0);
    let (exact, highest) = if blocks.bits == 8 { (peak.abs() / 127.0, 127) } else { (peak / -8.0, 7) };
    // Rounded away from zero, so that no code is too large. A GPU may take a subnormal scale for 0.
    let scale = if exact.is_normal() { (exact.to_bits() + Blocks::SUM) & !Blocks::SUM } else { 0 };
    let (inverse, zero) = (if scale == 0 { 0.0 } else { 1.0 / f32::from_bits(scale) }, blocks.zero() as i32);
    let mut codes = [zero as u8; Blocks::LEN];
    for (code, value) in codes.iter_mut().zip(values) {
        *code = (((value * inverse).round_ties_even() as i32).min(highest) + zero) as u8;
    }
    write_block(blocks, bytemuck::cast(codes), [scale, 0], words);
    Ok(())
}

/// Puts a block's stored codes and its scales' bits into zeroed words, from the block's first on.
pub(super) fn write_block(blocks: Blocks, fours: [u32; 8], [mut scale, second]: [u32; 2], words: &mut [u32]) {
    let (mut pair_sums, more) = (0, blocks.bits - 4);
    let mut add = |line: usize, bits: u32| words[line * Blocks::ROWS] |= bits;
    for (at, four) in fours.into_iter().enumerate() {
        let unsigned = if blocks.bits == 8 { four ^ (0x80 * Blocks::ONES) } else { four };
        pair_sums += (unsigned & 0x00ff_00ff) + (unsigned >> 8 & 0x00ff_00ff);
        if blocks.bits == 8 {
            add(at, four);
        } else {
            add(at / 2, (four & (15 * Blocks::ONES)) << (at % 2 * 4));
            add(4 + at * more / 8, (four >> 4 & (15 * Blocks::ONES)) << (at * more % 8));
        }
    }
    if blocks.scales == Scales::One {
        let sum = (pair_sums >> 16) + (pair_sums & 0xffff);
        scale |= sum.wrapping_sub((Blocks::LEN as u32) << (blocks.bits - 1)) & Blocks::SUM;
    } else {
        add(blocks.bits + 1, second);
    }
    add(blocks.bits, scale);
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
