//! The loops that multiply one row by a matrix where it lies, since packing it would cost more than the product.

use super::decode::Decoder;
use super::microkernel::NR;
use super::simd::{V, unroll};

/// Adds `depth` terms to each of `columns` sums, and may add to up to 15 more.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub a: *const f32,
    pub depth: usize,
    /// The right operand's buffer, and the address of its first element.
    pub buffer: *const f32,
    pub address: isize,
    /// What each loop says is this far apart.
    pub stride: isize,
    pub columns: usize,
    pub sums: *mut f32,
}

impl Row {
    unsafe fn start<D: Decoder>(&self, steps: isize) -> *const D::Stored {
        self.buffer.cast::<D::Stored>().offset(self.address + steps)
    }

    #[inline(always)]
    unsafe fn add(&self, column: usize, values: V) {
        (V::load(self.sums.add(column)) + values).store(self.sums.add(column));
    }
}

/// For a matrix that is stored as panels, `stride` apart.
#[inline(never)]
pub(super) unsafe fn by_panels<D: Decoder>(row: &Row) {
    let decoder = D::new();
    for panel in 0..row.columns.div_ceil(NR) {
        let (mut total, mut a, mut b) = (V::zeros::<4>(), row.a, row.start::<D>(panel as isize * row.stride));
        for _ in 0..row.depth / 2 {
            let (x, line) = ([V::splat(*a), V::splat(*a.add(1))], decoder.load_line(b));
            unroll!(i in [0, 1, 2, 3] { total[i] = x[i / 2].mul_add(line[i], total[i]); });
            (a, b) = (a.add(2), b.add(2 * NR));
        }
        for half in 0..2 {
            let last = if row.depth % 2 == 1 { V::splat(*a) * decoder.load(b.add(4 * half)) } else { V::zero() };
            row.add(panel * NR + 4 * half, last + if half == 0 { total[0] + total[2] } else { total[1] + total[3] });
        }
    }
}

/// For a matrix whose rows are contiguous and `stride` apart.
#[inline(never)]
pub(super) unsafe fn by_rows<D: Decoder>(row: &Row) {
    let decoder = D::new();
    for column in (0..row.columns.div_ceil(16)).map(|group| group * 16) {
        let (mut total, mut b) = (V::zeros::<4>(), row.start::<D>(column as isize));
        for k in 0..row.depth {
            let (x, line) = (V::splat(*row.a.add(k)), decoder.load_line(b));
            unroll!(i in [0, 1, 2, 3] { total[i] = x.mul_add(line[i], total[i]); });
            b = b.wrapping_offset(row.stride);
        }
        unroll!(i in [0, 1, 2, 3] { row.add(column + 4 * i, total[i]); });
    }
}

/// For a matrix whose columns are contiguous and `stride` apart.
#[inline(never)]
pub(super) unsafe fn by_columns<D: Decoder>(row: &Row) {
    let (decoder, whole) = (D::new(), row.depth & !15);
    for column in 0..row.columns {
        let (mut total, b) = (V::zeros::<4>(), row.start::<D>(column as isize * row.stride));
        for k in (0..whole / 16).map(|group| group * 16) {
            let (a, line) = (row.a.add(k), decoder.load_line(b.add(k)));
            unroll!(i in [0, 1, 2, 3] { total[i] = V::load(a.add(4 * i)).mul_add(line[i], total[i]); });
        }
        let [p, q, r, s] = ((total[0] + total[1]) + (total[2] + total[3])).lanes();
        let rest: f32 = (whole..row.depth).map(|k| *row.a.add(k) * decoder.load(b.add(k)).lanes()[0]).sum();
        *row.sums.add(column) += (p + q) + (r + s) + rest;
    }
}
