//! The element types found in files, and their conversion to f32 and i32.

use half::f16;

use crate::error::{Result, error};
use crate::ir::DType;

/// Fills a buffer from an offset into one tensor's data, wherever that is held.
pub(crate) type Bytes<'a> = &'a mut dyn FnMut(usize, &mut [u8]) -> Result<()>;

/// Little-endian, at any alignment.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Element {
    F16,
    Bf16,
    F32,
    F64,
    Int { bytes: usize, signed: bool },
}

impl Element {
    pub const I32: Self = Self::Int { bytes: 4, signed: true };

    /// By its name in safetensors.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "F16" => Self::F16,
            "BF16" => Self::Bf16,
            "F32" => Self::F32,
            "F64" => Self::F64,
            "BOOL" => Self::Int { bytes: 1, signed: false },
            _ => {
                let bits = name.strip_prefix(['I', 'U'])?;
                Self::Int {
                    bytes: 1 << ["8", "16", "32", "64"].iter().position(|&known| known == bits)?,
                    signed: name.starts_with('I'),
                }
            }
        })
    }

    pub fn size(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
            Self::Int { bytes, .. } => bytes,
        }
    }

    pub fn dtype(self) -> DType {
        if matches!(self, Self::Int { .. }) { DType::I32 } else { DType::F32 }
    }

    /// Reads `words.len()` elements from element `start` on, as words of `dtype`.
    pub fn read(self, bytes: Bytes, start: usize, words: &mut [u32], dtype: DType) -> Result<()> {
        if matches!((self, dtype), (Self::F32, DType::F32) | (Self::I32, DType::I32)) {
            return bytes(start * 4, bytemuck::cast_slice_mut(words));
        }
        let mut raw = vec![0; words.len() * self.size()];
        bytes(start * self.size(), &mut raw)?;
        // A language model has billions of these, so each has a loop of its own.
        if self == Self::F16 && dtype == DType::F32 {
            for (word, &pair) in words.iter_mut().zip(raw.as_chunks().0) {
                *word = f16::from_le_bytes(pair).to_f32().to_bits();
            }
            return Ok(());
        }
        if self == Self::Bf16 && dtype == DType::F32 {
            for (word, &pair) in words.iter_mut().zip(raw.as_chunks().0) {
                *word = u32::from(u16::from_le_bytes(pair)) << 16;
            }
            return Ok(());
        }
        for (word, element) in words.iter_mut().zip(raw.chunks(self.size())) {
            let number = self.number(element);
            if dtype == DType::I32 && f64::from(number as i32) != number {
                return Err(error!(Unsupported, "a value near {} is past the limits of i32", number as i64));
            }
            *word = dtype.bits(number);
        }
        Ok(())
    }

    fn number(self, element: &[u8]) -> f64 {
        let bits = element.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
        match self {
            Self::F16 => f16::from_bits(bits as u16).to_f32().into(),
            Self::Bf16 => f64::from(f32::from_bits((bits as u32) << 16)),
            Self::F32 => f64::from(f32::from_bits(bits as u32)),
            Self::F64 => f64::from_bits(bits),
            Self::Int { bytes, signed: true } => ((bits << (64 - 8 * bytes)) as i64 >> (64 - 8 * bytes)) as f64,
            Self::Int { .. } => bits as f64,
        }
    }
}
