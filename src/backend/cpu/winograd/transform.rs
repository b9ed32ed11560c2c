//! The transforms of y = Aᵀ[(G w Gᵀ) ⊙ (Bᵀ x B)]A, and the transposes that the weight gradient needs. Each is a rule
//! for one axis, applied down and then across, with channels in the lanes.

#![allow(unconditional_panic)] // The unrolled indices past an array are in branches that are never taken.

use crate::backend::cpu::microkernel::NR;
use crate::backend::cpu::simd::{V, unroll};

/// Matrices that are `pitch` apart.
#[derive(Clone, Copy)]
pub(super) struct Planes {
    pub start: *mut f32,
    pub pitch: usize,
}

impl Planes {
    #[inline(always)]
    pub unsafe fn plane(self, number: usize) -> *mut f32 {
        self.start.add(number * self.pitch)
    }

    #[inline(always)]
    pub unsafe fn skip(self, floats: usize) -> Self {
        Self { start: self.start.add(floats), ..self }
    }
}

/// Applies `$rule`, from `$from` values to `$to`, along both axes of `$load(row, column)`.
macro_rules! both_axes {
    ($rule:expr, $from:literal => $to:literal, |$y:ident, $x:ident| $load:expr, |$value:ident| $store:expr) => {{
        let mut lines = [[V::zero(); $from]; $to];
        unroll!($x in [0, 1, 2, 3] { if $x < $from {
            let mut column = [V::zero(); $from];
            unroll!($y in [0, 1, 2, 3] { if $y < $from { column[$y] = $load; } });
            let column: [V; $to] = $rule(column);
            unroll!($y in [0, 1, 2, 3] { if $y < $to { lines[$y][$x] = column[$y]; } });
        } });
        unroll!($y in [0, 1, 2, 3] { if $y < $to {
            let line: [V; $to] = $rule(lines[$y]);
            unroll!($x in [0, 1, 2, 3] { if $x < $to { let $value = line[$x]; $store; } });
        } });
    }};
}

#[inline(always)]
fn b_transposed([a, b, c, d]: [V; 4]) -> [V; 4] {
    [a - c, b + c, c - b, b - d]
}

#[inline(always)]
fn g([a, b, c]: [V; 3]) -> [V; 4] {
    [a, (a + c + b) * V::splat(0.5), (a + c - b) * V::splat(0.5), c]
}

#[inline(always)]
fn g_transposed([a, b, c, d]: [V; 4]) -> [V; 3] {
    [a + (b + c) * V::splat(0.5), (b - c) * V::splat(0.5), d + (b + c) * V::splat(0.5)]
}

#[inline(always)]
fn a([a, b]: [V; 2]) -> [V; 4] {
    [a, a + b, a - b, V::zero() - b]
}

#[inline(always)]
fn a_transposed([a, b, c, d]: [V; 4]) -> [V; 2] {
    [a + b + c, b - c - d]
}

/// The offset of each vector in `len` floats.
#[inline(always)]
fn vectors(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(4)).map(|vector| vector * 4)
}

/// Bᵀ x B, for `len` channels of 4×4 pixels.
#[inline(never)]
pub(super) unsafe fn pixels(from: &[*const f32; 16], len: usize, to: Planes) {
    for at in vectors(len) {
        let to = to.skip(at);
        both_axes!(b_transposed, 4 => 4, |y, x| V::load(from[4 * y + x].add(at)), |value| value.store(to.plane(4 * y + x)));
    }
}

/// G w Gᵀ, from nine planes to sixteen, which may begin with the same nine.
#[inline(never)]
pub(super) unsafe fn weights(taps: Planes, len: usize, planes: Planes) {
    for at in vectors(len) {
        let (taps, planes) = (taps.skip(at), planes.skip(at));
        both_axes!(g, 3 => 4, |y, x| V::load(taps.plane(3 * y + x)), |value| value.store(planes.plane(4 * y + x)));
    }
}

/// Aᵀ m A, to two pixels of `len` channels on each of two lines.
#[inline(never)]
pub(super) unsafe fn results(sums: Planes, len: usize, to: [*mut f32; 2]) {
    for at in vectors(len) {
        let sums = sums.skip(at);
        both_axes!(a_transposed, 4 => 2, |y, x| V::load(sums.plane(4 * y + x)), |value| value.store(to[y].add(x * len + at)));
    }
}

/// A dy Aᵀ, from 2×2 pixels to one row in each of `panels` that are `pitch` apart.
#[inline(never)]
pub(super) unsafe fn gradients(from: [*const f32; 4], panels: usize, to: Planes, pitch: usize) {
    for at in vectors(panels * NR) {
        let to = to.skip(at / NR * pitch + at % NR);
        both_axes!(a, 2 => 4, |y, x| V::load(from[2 * y + x].add(at)), |value| value.store(to.plane(4 * y + x)));
    }
}

/// Gᵀ m G, to nine whole planes.
#[inline(never)]
pub(super) unsafe fn weight_gradients(sums: Planes, taps: Planes) {
    for at in vectors(taps.pitch) {
        let (sums, taps) = (sums.skip(at), taps.skip(at));
        both_axes!(g_transposed, 4 => 3, |y, x| V::load(sums.plane(4 * y + x)), |value| value.store(taps.plane(3 * y + x)));
    }
}
