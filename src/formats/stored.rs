//! Converts between f32 and a variable's encoding, on the host.

use half::f16;

use crate::error::{Result, ensure};
use crate::ir::{Blocks, Encoding};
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
    let mut peak = 0f32;
    for &value in values {
        ensure!(value.abs() < 1e38, Unsupported, "it has values that are NaN or past 1e38, which cannot be quantised");
        peak = if value.abs() > peak.abs() { value } else { peak };
    }
    let (exact, highest, offset) = if blocks.bits == 8 { (peak.abs() / 127.0, 127, 0) } else { (peak / -8.0, 7, 8) };
    // Rounded away from zero, so that no code is too large. A GPU may take a subnormal scale for 0.
    let scale = if exact.is_normal() { (exact.to_bits() + Blocks::SUM) & !Blocks::SUM } else { 0 };
    let (inverse, mut sum) = (if scale == 0 { 0.0 } else { 1.0 / f32::from_bits(scale) }, 0);
    for at in 0..Blocks::LEN {
        let code = values.get(at).map_or(0, |value| ((value * inverse).round_ties_even() as i32).min(highest));
        let (word, bit) = blocks.code(at);
        words[word] |= u32::from((code + offset) as u8) << bit;
        sum += code;
    }
    words[blocks.scale()] = scale | (sum as u32 & Blocks::SUM);
    Ok(())
}

/// The element at `index` of a tensor that `words` hold.
pub(crate) fn decode(encoding: Encoding, words: &[u32], index: usize) -> u32 {
    match encoding {
        Encoding::Plain => words[index],
        Encoding::F16 => f16::from_bits((words[index / 2] >> (index % 2 * 16)) as u16).to_f32().to_bits(),
        Encoding::Blocks(blocks) => {
            let (row, at) = (index / blocks.depth, index % blocks.depth);
            let (block, (word, bit)) = (&words[blocks.start(row, at)..], blocks.code(at));
            let byte = (block[word] >> bit) as i8;
            let code = if blocks.bits == 8 { byte } else { (byte & 15) - 8 };
            (f32::from(code) * f32::from_bits(block[blocks.scale()] & !Blocks::SUM)).to_bits()
        }
    }
}
