//! Reads stored elements as f32: one decoder for each `Encoding`. Loops are generic over the decoder, and choose it
//! once, outside.

use super::simd::{V, unroll};

/// `buffer` is the start of a buffer, and an address counts elements.
pub(super) trait Decoder {
    /// What holds one element.
    type Stored;

    /// Four consecutive elements.
    unsafe fn load(from: *const Self::Stored) -> V;

    #[inline(always)]
    unsafe fn one(buffer: *const f32, address: isize) -> f32 {
        Self::load(buffer.cast::<Self::Stored>().offset(address)).lanes()[0]
    }

    /// `len` consecutive elements, and up to three more.
    #[inline(always)]
    unsafe fn copy_out(buffer: *const f32, address: isize, len: usize, to: *mut f32) {
        let first = buffer.cast::<Self::Stored>().offset(address);
        let mut at = 0;
        while at + 16 <= len {
            // Addresses that differ by a constant then share one register.
            let (from, to) = (first.add(at), to.add(at));
            unroll!(i in [0, 4, 8, 12] { Self::load(from.add(i)).store(to.add(i)); });
            at += 16;
        }
        while at < len {
            Self::load(first.add(at)).store(to.add(at));
            at += 4;
        }
    }
}

pub(super) struct Plain;

impl Decoder for Plain {
    type Stored = f32;

    #[inline(always)]
    unsafe fn load(from: *const f32) -> V {
        V::load(from)
    }

    #[inline(always)]
    unsafe fn one(buffer: *const f32, address: isize) -> f32 {
        *buffer.offset(address)
    }
}

pub(super) struct F16;

impl Decoder for F16 {
    type Stored = u16;

    #[inline(always)]
    unsafe fn load(from: *const u16) -> V {
        let half = V::widen(from);
        let magnitude = half.shl(17).shr(4);
        let rebias = V::bits(112 << 23);
        let normal = magnitude.int_add(rebias).int_add(V::bits((31 << 23) - 1).int_lt(magnitude) & rebias);
        // Subnormals are scaled by a subtraction, since multiplying them is slow.
        let subnormal = magnitude.int_add(V::bits(113 << 23)) - V::bits(113 << 23);
        magnitude.int_lt(V::bits(1 << 23)).select(subnormal, normal) | half.shr(15).shl(31)
    }
}
