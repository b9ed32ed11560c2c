//! The innermost loops of the gemm, and the block sizes that they are built for.
//!
//! Each is a short function of its own, because V8 never swaps optimised code into a call that is running.

use super::pack::Position;
use super::simd::{V, unroll};

/// The register tile. With its operands it fills the sixteen vector registers of x86.
pub(super) const MR: usize = 6;
pub(super) const NR: usize = 8;
/// Without a fused multiply-add, each product needs a register too.
const TALLEST: usize = if cfg!(all(target_arch = "wasm32", not(target_feature = "relaxed-simd"))) { 5 } else { MR };
/// The largest packed blocks: `MC` by `KC` on the left, and `KC` by `NC` on the right.
pub(super) const MC: usize = 48;
pub(super) const KC: usize = 384;
pub(super) const NC: usize = 192;
/// An odd number of cache lines, so that a tile's rows fall in different sets.
pub(super) const A_PITCH: usize = KC + 16;

/// A packed right operand, and the sums that its product goes to.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub b: *const f32,
    pub count: usize,
    pub pitch: usize,
    pub depth: usize,
    pub sums_pitch: usize,
    /// Whether to add to the sums, or to replace them.
    pub accumulate: bool,
}

/// Multiplies a packed left block of `rows`, whose element (i, k) is at `i * ROW + k * STEP`.
pub(super) unsafe fn multiply<const ROW: usize, const STEP: usize>(
    a: *const f32,
    rows: usize,
    panels: &Panels,
    sums: *mut f32,
) {
    let mut row = 0;
    while row < rows {
        let (a, sums) = (a.add(row * ROW), sums.add(row * panels.sums_pitch));
        // Short tiles wait on their few sums, so a last eight rows go as two fours.
        row += match rows - row {
            1 => strip::<1, ROW, STEP>(a, panels, sums),
            2 => strip::<2, ROW, STEP>(a, panels, sums),
            3 => strip::<3, ROW, STEP>(a, panels, sums),
            4 | 7 | 8 => strip::<4, ROW, STEP>(a, panels, sums),
            left if left < TALLEST => strip::<4, ROW, STEP>(a, panels, sums),
            _ => strip::<TALLEST, ROW, STEP>(a, panels, sums),
        };
    }
}

/// `R` rows against every panel. Returns `R`.
#[inline(always)]
unsafe fn strip<const R: usize, const ROW: usize, const STEP: usize>(
    a: *const f32,
    panels: &Panels,
    sums: *mut f32,
) -> usize {
    #[allow(unused_mut)]
    let mut first = 0;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        while first < panels.count {
            avx2_tiles::<R, ROW, STEP>(a, panels, first, sums);
            first += 2;
        }
    }
    for panel in first..panels.count {
        let (b, sums) = (panels.b.add(panel * panels.pitch), sums.add(panel * NR));
        tile::<R, ROW, STEP>(a, b, panels.depth, sums, panels.sums_pitch, panels.accumulate);
    }
    R
}

/// Adds one depth's products to a tile: a line of the right operand, times each row's element of the left.
macro_rules! add_depth {
    ($tile:ident, $rows:ident, $line:ident, |$i:ident| $element:expr) => {
        let (left, right) = (V::load($line), V::load($line.add(4)));
        unroll!($i in [0, 1, 2, 3, 4, 5] {
            if $i < $rows {
                let x = V::splat($element);
                $tile[$i] = [x.mul_add(left, $tile[$i][0]), x.mul_add(right, $tile[$i][1])];
            }
        });
    };
}

#[inline(never)]
unsafe fn tile<const R: usize, const ROW: usize, const STEP: usize>(
    mut a: *const f32,
    mut b: *const f32,
    depth: usize,
    sums: *mut f32,
    pitch: usize,
    accumulate: bool,
) {
    let mut tile = zero_tile();
    let end = b.add(depth * NR);
    while b != end {
        add_depth!(tile, R, b, |i| *a.add(i * ROW));
        (a, b) = (a.add(STEP), b.add(NR));
    }
    store_tile::<R>(tile, sums, pitch, accumulate);
}

#[inline(always)]
fn zero_tile() -> [[V; 2]; MR] {
    [V::zeros(), V::zeros(), V::zeros(), V::zeros(), V::zeros(), V::zeros()]
}

#[inline(always)]
unsafe fn store_tile<const R: usize>(tile: [[V; 2]; MR], sums: *mut f32, pitch: usize, accumulate: bool) {
    unroll!(i in [0, 1, 2, 3, 4, 5] {
        if i < R {
            let to = sums.add(i * pitch);
            let [left, right] = if accumulate { [tile[i][0] + V::load(to), tile[i][1] + V::load(to.add(4))] } else { tile[i] };
            left.store(to);
            right.store(to.add(4));
        }
    });
}

/// Multiplies a left operand that is not packed: its element (i, k) is at `a + rows[i] + depths[k]`. `in_fours` says
/// that there are at most four columns, and that each four depths are neighbours, as in a group of four channels.
pub(super) unsafe fn multiply_in_place(
    a: *const f32,
    rows: &[Position],
    depths: &[Position],
    in_fours: bool,
    panels: &Panels,
    sums: *mut f32,
) {
    let mut row = 0;
    while row < rows.len() {
        // A tile that is too tall repeats the last row, into sums that nothing reads.
        let mut lines = [a, a, a, a, a, a];
        unroll!(i in [0, 1, 2, 3, 4, 5] { lines[i] = a.wrapping_offset(rows[(row + i).min(rows.len() - 1)][0]); });
        let (tile, done): (unsafe fn(&_, &_, _, _, _, _), _) = match rows.len() - row {
            _ if in_fours => (tile_in_fours, MR),
            ..=3 => (tile_in_place::<3>, 3),
            _ => (tile_in_place::<TALLEST>, TALLEST),
        };
        for panel in 0..panels.count {
            let (b, sums) = (panels.b.add(panel * panels.pitch), sums.add(row * panels.sums_pitch + panel * NR));
            tile(&lines, depths, b, sums, panels.sums_pitch, panels.accumulate);
        }
        row += done;
    }
}

#[inline(never)]
unsafe fn tile_in_place<const R: usize>(
    &lines: &[*const f32; MR],
    depths: &[Position],
    mut b: *const f32,
    sums: *mut f32,
    pitch: usize,
    accumulate: bool,
) {
    let mut tile = zero_tile();
    for &[offset, ..] in depths {
        add_depth!(tile, R, b, |i| *lines[i].wrapping_offset(offset));
        b = b.add(NR);
    }
    store_tile::<R>(tile, sums, pitch, accumulate);
}

#[inline(never)]
unsafe fn tile_in_fours(
    &lines: &[*const f32; MR],
    depths: &[Position],
    mut b: *const f32,
    sums: *mut f32,
    pitch: usize,
    accumulate: bool,
) {
    let mut tile = zero_tile();
    for four in depths.chunks_exact(4) {
        let weights = [V::load(b), V::load(b.add(NR)), V::load(b.add(2 * NR)), V::load(b.add(3 * NR))];
        unroll!(i in [0, 1, 2, 3, 4, 5] {
            let x = V::load(lines[i].wrapping_offset(four[0][0])).lanes();
            unroll!(k in [0, 1, 2, 3] { tile[i][0] = V::splat(x[k]).mul_add(weights[k], tile[i][0]); });
        });
        b = b.add(4 * NR);
    }
    store_tile::<MR>(tile, sums, pitch, accumulate);
}

/// Panels `first` and `first + 1` at once. A last odd panel stands in for its missing partner.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
unsafe fn avx2_tiles<const R: usize, const ROW: usize, const STEP: usize>(
    a: *const f32,
    panels: &Panels,
    first: usize,
    sums: *mut f32,
) {
    use std::arch::x86_64::*;
    let width = (panels.count - first).min(2);
    let b = [first, first + width - 1].map(|panel| panels.b.add(panel * panels.pitch));
    let mut tile = [[_mm256_setzero_ps(); 2]; R];
    for k in 0..panels.depth {
        let (left, right) = (_mm256_loadu_ps(b[0].add(k * NR)), _mm256_loadu_ps(b[1].add(k * NR)));
        for (i, row) in tile.iter_mut().enumerate() {
            let x = _mm256_set1_ps(*a.add(i * ROW + k * STEP));
            *row = [_mm256_fmadd_ps(x, left, row[0]), _mm256_fmadd_ps(x, right, row[1])];
        }
    }
    for (i, row) in tile.into_iter().enumerate() {
        for (side, sum) in row.into_iter().enumerate().take(width) {
            let to = sums.add(i * panels.sums_pitch + (first + side) * NR);
            _mm256_storeu_ps(to, if panels.accumulate { _mm256_add_ps(sum, _mm256_loadu_ps(to)) } else { sum });
        }
    }
}
