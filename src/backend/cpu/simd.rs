//! Four 32-bit lanes, read as f32 or as i32: wasm's SIMD in a browser, and the `wide` crate's elsewhere.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

#[cfg(target_arch = "wasm32")]
use std::arch::wasm32::*;
#[cfg(not(target_arch = "wasm32"))]
use {bytemuck::cast, wide::*};

#[cfg(target_arch = "wasm32")]
type Raw = v128;
#[cfg(not(target_arch = "wasm32"))]
type Raw = f32x4;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct V(Raw);

#[cfg(not(target_arch = "wasm32"))]
#[inline(always)]
fn int(lanes: Raw) -> i32x4 {
    cast(lanes)
}

#[cfg(not(target_arch = "wasm32"))]
#[inline(always)]
fn short(lanes: Raw) -> i16x8 {
    cast(lanes)
}

/// Each row is `name(operands) = on wasm, elsewhere;`.
macro_rules! lanewise {
    ($($(#[$doc:meta])* $name:ident($a:ident $(, $b:ident)*) = $wasm:expr, $native:expr;)*) => {
        impl V {$(
            $(#[$doc])*
            #[inline(always)]
            pub fn $name(self $(, $b: Self)*) -> Self {
                let $a = self.0;
                $(let $b = $b.0;)*
                #[cfg(target_arch = "wasm32")]
                return Self($wasm);
                #[cfg(not(target_arch = "wasm32"))]
                return Self($native);
            }
        )*}
    };
}

lanewise! {
    plus(a, b) = f32x4_add(a, b), a + b;
    minus(a, b) = f32x4_sub(a, b), a - b;
    times(a, b) = f32x4_mul(a, b), a * b;
    over(a, b) = f32x4_div(a, b), a / b;
    and(a, b) = v128_and(a, b), a & b;
    or(a, b) = v128_or(a, b), a | b;
    xor(a, b) = v128_xor(a, b), a ^ b;
    /// `self` with the bits of `b` cleared.
    without(a, b) = v128_andnot(a, b), a & !b;
    /// `self * b + c`, fused where the CPU can.
    mul_add(a, b, c) = multiply_add(a, b, c), a.mul_add(b, c);
    /// With `self` all ones or all zeros in each lane.
    select(a, b, c) = blend(b, c, a), (a & b) | (!a & c);
    abs(a) = f32x4_abs(a), a.abs();
    sqrt(a) = f32x4_sqrt(a), a.sqrt();
    floor(a) = f32x4_floor(a), a.floor();
    ceil(a) = f32x4_ceil(a), a.ceil();
    round(a) = f32x4_nearest(a), a.round_ties_even();
    /// `self` where either is NaN.
    max(a, b) = larger(a, b), V(a).lt(V(b)).select(V(b), V(a)).0;
    /// `self` where either is NaN.
    min(a, b) = smaller(a, b), V(b).lt(V(a)).select(V(b), V(a)).0;
    eq(a, b) = f32x4_eq(a, b), a.simd_eq(b);
    ne(a, b) = f32x4_ne(a, b), !a.simd_eq(b);
    lt(a, b) = f32x4_lt(a, b), a.simd_lt(b);
    le(a, b) = f32x4_le(a, b), a.simd_le(b);
    int_add(a, b) = i32x4_add(a, b), cast(int(a) + int(b));
    int_sub(a, b) = i32x4_sub(a, b), cast(int(a) - int(b));
    int_mul(a, b) = i32x4_mul(a, b), cast(int(a) * int(b));
    int_max(a, b) = i32x4_max(a, b), cast(int(a).max(int(b)));
    int_min(a, b) = i32x4_min(a, b), cast(int(a).min(int(b)));
    int_eq(a, b) = i32x4_eq(a, b), cast(int(a).simd_eq(int(b)));
    int_lt(a, b) = i32x4_lt(a, b), cast(int(a).simd_lt(int(b)));
    /// These take eight lanes of 16 bits.
    short_min(a, b) = i16x8_min(a, b), cast(short(a).min(short(b)));
    /// The products, added in neighbouring pairs.
    short_dots(a, b) = i32x4_dot_i16x8(a, b), cast(short(a).dot(short(b)));
    int_to_float(a) = f32x4_convert_i32x4(a), int(a).round_float();
    float_to_int(a) = i32x4_trunc_sat_f32x4(a), cast(a.to_array().map(|x| x as i32));
}

/// Each row is `name = on wasm, the lanes' type elsewhere and the operator;`.
macro_rules! shifts {
    ($($name:ident = $wasm:ident, $lanes:ident $operator:tt;)*) => {
        impl V {$(
            #[inline(always)]
            pub fn $name(self, bits: u32) -> Self {
                #[cfg(target_arch = "wasm32")]
                return Self($wasm(self.0, bits));
                #[cfg(not(target_arch = "wasm32"))]
                return Self(cast(cast::<_, $lanes>(self.0) $operator bits));
            }
        )*}
    };
}

shifts! {
    shl = u32x4_shl, u32x4 <<;
    shr = u32x4_shr, u32x4 >>;
    signed_shr = i32x4_shr, i32x4 >>;
}

#[cfg(not(target_feature = "relaxed-simd"))]
shifts! {
    short_shl = i16x8_shl, i16x8 <<;
    short_signed_shr = i16x8_shr, i16x8 >>;
}

#[cfg(target_feature = "relaxed-simd")]
lanewise! {
    short_add(a, b) = i16x8_add(a, b), a;
    /// Signed bytes times bytes of 7 bits, added in neighbouring pairs.
    byte_dots(a, b) = i16x8_relaxed_dot_i8x16_i7x16(a, b), a;
    /// The same in fours, added to `c`.
    byte_dots_add(a, b, c) = i32x4_relaxed_dot_i8x16_i7x16_add(a, b, c), a;
}

#[cfg(all(target_arch = "wasm32", not(target_feature = "relaxed-simd")))]
use {f32x4_pmax as larger, f32x4_pmin as smaller, v128_bitselect as blend};
#[cfg(all(target_arch = "wasm32", target_feature = "relaxed-simd"))]
use {f32x4_relaxed_madd as multiply_add, i32x4_relaxed_laneselect as blend};

#[cfg(all(target_arch = "wasm32", not(target_feature = "relaxed-simd")))]
#[inline(always)]
fn multiply_add(a: v128, b: v128, c: v128) -> v128 {
    f32x4_add(f32x4_mul(a, b), c)
}

// With relaxed SIMD, LLVM turns pmax and pmin into instructions that may drop a NaN. It cannot see through a blend.
#[cfg(all(target_arch = "wasm32", target_feature = "relaxed-simd"))]
#[inline(always)]
fn larger(a: v128, b: v128) -> v128 {
    blend(b, a, f32x4_lt(a, b))
}

#[cfg(all(target_arch = "wasm32", target_feature = "relaxed-simd"))]
#[inline(always)]
fn smaller(a: v128, b: v128) -> v128 {
    blend(b, a, f32x4_lt(b, a))
}

#[cfg(target_arch = "wasm32")]
impl V {
    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self(f32x4_splat(value))
    }

    #[inline(always)]
    pub fn has_zero_short(self) -> bool {
        !i16x8_all_true(self.0)
    }

    /// Four 16-bit words, one to a lane, with their signs.
    #[inline(always)]
    pub unsafe fn widen(from: *const u16) -> Self {
        Self(i32x4_load_extend_i16x4(from.cast()))
    }

    #[inline(always)]
    pub fn transpose([Self(a), Self(b), Self(c), Self(d)]: [Self; 4]) -> [Self; 4] {
        let (ab0, ab1) = (i32x4_shuffle::<0, 4, 1, 5>(a, b), i32x4_shuffle::<2, 6, 3, 7>(a, b));
        let (cd0, cd1) = (i32x4_shuffle::<0, 4, 1, 5>(c, d), i32x4_shuffle::<2, 6, 3, 7>(c, d));
        [
            Self(i64x2_shuffle::<0, 2>(ab0, cd0)),
            Self(i64x2_shuffle::<1, 3>(ab0, cd0)),
            Self(i64x2_shuffle::<0, 2>(ab1, cd1)),
            Self(i64x2_shuffle::<1, 3>(ab1, cd1)),
        ]
    }
}

#[cfg(not(target_arch = "wasm32"))]
impl V {
    #[inline(always)]
    pub fn splat(value: f32) -> Self {
        Self(f32x4::splat(value))
    }

    #[inline(always)]
    pub fn has_zero_short(self) -> bool {
        short(self.0).simd_eq(i16x8::ZERO).any()
    }

    #[inline(always)]
    pub unsafe fn widen(from: *const u16) -> Self {
        Self(cast(from.cast::<[i16; 4]>().read().map(i32::from)))
    }

    #[inline(always)]
    pub fn transpose(rows: [Self; 4]) -> [Self; 4] {
        f32x4::transpose(rows.map(|row| row.0)).map(Self)
    }
}

impl V {
    #[inline(always)]
    pub fn bits(bits: u32) -> Self {
        Self::splat(f32::from_bits(bits))
    }

    #[inline(always)]
    pub fn zero() -> Self {
        Self::splat(0.0)
    }

    /// An array that is filled by a loop, as `[V::zero(); N]` is, would stay in memory and not in registers.
    #[inline(always)]
    pub fn zeros<const N: usize>() -> [Self; N] {
        // SAFETY: any bits are a valid vector.
        unsafe { std::mem::zeroed() }
    }

    #[inline(always)]
    pub unsafe fn load(from: *const f32) -> Self {
        from.cast::<Self>().read_unaligned()
    }

    #[inline(always)]
    pub unsafe fn store(self, to: *mut f32) {
        to.cast::<Self>().write_unaligned(self);
    }

    #[inline(always)]
    pub fn lanes(self) -> [f32; 4] {
        // SAFETY: both are 16 bytes with no invalid values.
        unsafe { std::mem::transmute(self) }
    }

    #[inline(always)]
    pub fn from_lanes(lanes: [f32; 4]) -> Self {
        // SAFETY: as in `lanes`.
        unsafe { std::mem::transmute(lanes) }
    }

    #[inline(always)]
    pub fn is_nan(self) -> Self {
        self.ne(self)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $lanewise:ident),*) => {$(
        impl $name for V {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.$lanewise(other)
            }
        }
    )*};
}
operators!(Add add plus, Sub sub minus, Mul mul times, Div div over, BitAnd bitand and, BitOr bitor or, BitXor bitxor xor);

/// Repeats a block for each listed value, so that arrays of vectors stay in registers at any optimisation level.
macro_rules! unroll {
    ($index:ident in [$($value:literal),*] $body:block) => { $({ let $index: usize = $value; $body })* };
}
pub(super) use unroll;
