//! Converts between f32 and a variable's encoding, on the host.

use half::f16;

use crate::error::{Result, ensure};
use crate::ir::Encoding;

/// Encodes elements in place, and gives the words that now hold them.
pub(crate) fn encode(encoding: Encoding, elements: &mut [u32]) -> Result<&[u32]> {
    match encoding {
        Encoding::Plain => {}
        Encoding::F16 => {
            for at in 0..elements.len() {
                let value = f32::from_bits(elements[at]);
                let narrowed = f16::from_f32(value);
                ensure!(narrowed.is_finite() == value.is_finite(), Limit, "it has values past f16's limit of 65504");
                let bits = u32::from(narrowed.to_bits());
                elements[at / 2] = if at % 2 == 0 { bits } else { elements[at / 2] | bits << 16 };
            }
        }
    }
    Ok(&elements[..encoding.words(elements.len())])
}

/// The element at `index` of a tensor that `words` hold.
pub(crate) fn decode(encoding: Encoding, words: &[u32], index: usize) -> u32 {
    match encoding {
        Encoding::Plain => words[index],
        Encoding::F16 => f16::from_bits((words[index / 2] >> (index % 2 * 16)) as u16).to_f32().to_bits(),
    }
}
