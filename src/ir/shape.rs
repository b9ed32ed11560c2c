//! Arithmetic on shapes and permutations.

use crate::error::{MAX_ELEMENTS, MAX_RANK, Result, ensure};

/// The number of elements. It saturates, so that an absurd shape fails a limit check and never wraps.
pub(crate) fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |n, &size| n.saturating_mul(size))
}

pub(crate) fn check_shape(shape: &[usize]) -> Result<()> {
    ensure!(shape.len() <= MAX_RANK, Limit, "a tensor of rank {} is past the limit of {MAX_RANK} axes", shape.len());
    // Zero sizes are left out so that the other axes of an empty tensor still multiply safely.
    let extent = shape.iter().fold(1usize, |n, &size| n.saturating_mul(size.max(1)));
    ensure!(extent <= MAX_ELEMENTS, Limit, "shape {shape:?} is past the limit of {} bytes a tensor", MAX_ELEMENTS * 4);
    Ok(())
}

/// NumPy's broadcasting.
pub(crate) fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return None;
        }
    }
    Some(shape)
}

pub(crate) fn permuted<T: Copy>(items: &[T], axes: &[usize]) -> Vec<T> {
    axes.iter().map(|&axis| items[axis]).collect()
}

pub(crate) fn invert(axes: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; axes.len()];
    for (to, &from) in axes.iter().enumerate() {
        inverse[from] = to;
    }
    inverse
}
