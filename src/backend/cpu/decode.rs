//! Reads stored elements as f32: one decoder for each `Encoding`. Loops are generic over the decoder, and choose it
//! once, outside.

use std::hint::black_box;

use super::access::Memory;
use super::simd::{V, unroll};
use crate::ir::{Blocks, Encoding};

/// For the encodings in which each element has a place of its own.
pub(super) trait Decoder: Copy {
    /// What holds one element.
    type Stored;

    fn new() -> Self;

    /// Four consecutive elements.
    unsafe fn load(self, from: *const Self::Stored) -> V;

    /// Sixteen of them.
    #[inline(always)]
    unsafe fn load_line(self, from: *const Self::Stored) -> [V; 4] {
        [self.load(from), self.load(from.add(4)), self.load(from.add(8)), self.load(from.add(12))]
    }

    /// `len` consecutive elements, and up to three more. `buffer` is a buffer's start, and an address counts elements.
    #[inline(always)]
    unsafe fn copy_out(buffer: *const f32, address: isize, len: usize, to: *mut f32) {
        let (decoder, first) = (Self::new(), buffer.cast::<Self::Stored>().offset(address));
        let mut at = 0;
        while at + 16 <= len {
            // Addresses that differ by a constant then share one register.
            let (line, to) = (decoder.load_line(first.add(at)), to.add(at));
            unroll!(i in [0, 1, 2, 3] { line[i].store(to.add(4 * i)); });
            at += 16;
        }
        while at < len {
            decoder.load(first.add(at)).store(to.add(at));
            at += 4;
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Plain;

impl Decoder for Plain {
    type Stored = f32;

    #[inline(always)]
    fn new() -> Self {
        Self
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f32) -> V {
        V::load(from)
    }
}

/// It holds its constants, which V8 would otherwise rebuild at each use.
#[derive(Clone, Copy)]
pub(super) struct F16 {
    top_bits: V,
    rebias: V,
    exponents: V,
}

impl F16 {
    /// Right unless the exponent is 0. Setting the top bits of the f32's exponent carries infinities and NaN over.
    #[inline(always)]
    unsafe fn load_normal(self, from: *const u16) -> V {
        (V::widen(from).shl(13) | self.top_bits) * self.rebias
    }
}

impl Decoder for F16 {
    type Stored = u16;

    #[inline(always)]
    fn new() -> Self {
        let [top_bits, rebias, exponents] = black_box([7 << 28, (127 - 112) << 23, 0x7c00_7c00]);
        Self { top_bits: V::bits(top_bits), rebias: V::bits(rebias), exponents: V::bits(exponents) }
    }

    #[inline(always)]
    unsafe fn load(self, from: *const u16) -> V {
        // A subnormal was given a leading 1 and too low an exponent. Mending it afterwards avoids slow arithmetic.
        let rough = self.load_normal(from);
        let size = rough.abs();
        (size - (V::splat(1.0 / 16384.0) - size).int_max(V::zero())) | (rough ^ size)
    }

    #[inline(always)]
    unsafe fn load_line(self, from: *const u16) -> [V; 4] {
        let exponents = |at: usize| V::load(from.add(at).cast()) & self.exponents;
        if exponents(0).short_min(exponents(8)).has_zero_short() {
            return [self.load(from), self.load(from.add(4)), self.load(from.add(8)), self.load(from.add(12))];
        }
        let load = |at: usize| self.load_normal(from.add(at));
        [load(0), load(4), load(8), load(12)]
    }
}

/// Like `Decoder::copy_out`, for any encoding.
#[inline(never)]
pub(super) unsafe fn copy_out(memory: Memory, address: isize, len: usize, to: *mut f32) {
    match memory.encoding {
        Encoding::Plain => Plain::copy_out(memory.start, address, len, to),
        Encoding::F16 => F16::copy_out(memory.start, address, len, to),
        Encoding::Blocks(blocks) => dequantise(blocks, memory.start.cast(), address as usize, len, to),
    }
}

unsafe fn dequantise(blocks: Blocks, words: *const u32, address: usize, len: usize, to: *mut f32) {
    // Multiplying moves each lane's own byte of a word to the top.
    let to_the_top = V::from_lanes(black_box([1 << 24, 1 << 16, 1 << 8, 1]).map(f32::from_bits));
    let (mut row, mut at, mut done) = (address / blocks.depth, address % blocks.depth, 0);
    while done < len {
        let block = words.add(blocks.start(row, at));
        let line = |line: usize| *block.add(line * Blocks::ROWS);
        let [scale, shift] = blocks.scale_and_shift(at, line);
        let end = (at + 1).next_multiple_of(Blocks::LEN / 2).min(blocks.depth).min(at + len - done);
        while at < end {
            let codes = V::bits(blocks.four(at, line) >> (at % 4 * 8)).int_mul(to_the_top).signed_shr(24);
            (codes.int_to_float() * V::splat(scale) - V::splat(shift)).store(to.add(done));
            let step = (4 - at % 4).min(end - at);
            (at, done) = (at + step, done + step);
        }
        if at == blocks.depth {
            (row, at) = (row + 1, 0);
        }
    }
}
