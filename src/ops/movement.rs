//! Operations that rearrange elements.

use super::{as_indices, axes_of, axis_of, fits};
use crate::error::{MAX_NODES, Result, bail, ensure};
use crate::ir::{DType, Value, check_shape, count};
use crate::memory;

/// One size may be -1.
pub(crate) fn reshape<'g>(x: Value<'g>, sizes: &[isize]) -> Result<Value<'g>> {
    let mut shape: Vec<usize> = sizes.iter().map(|size| size.unsigned_abs()).collect();
    let negatives = sizes.iter().filter(|&&size| size < 0).count();
    let known = count(&shape);
    match sizes.iter().position(|&size| size == -1) {
        Some(axis) if negatives == 1 && known > 0 => shape[axis] = x.count() / known,
        _ if negatives == 0 => {}
        _ => bail!(Shape, "shape {sizes:?} may have one -1 beside sizes above 0, and no other negative size"),
    }
    ensure!(
        count(&shape) == x.count(),
        Shape,
        "{:?} has {} elements, which {sizes:?} cannot hold",
        x.shape(),
        x.count()
    );
    check_shape(&shape)?;
    Ok(x.reshape(&shape))
}

pub(crate) fn flatten(x: Value, start_axis: isize, end_axis: isize) -> Result<Value> {
    let x = if x.rank() == 0 { x.reshape(&[1]) } else { x };
    let (shape, first, last) = (x.shape(), axis_of(x.rank(), start_axis)?, axis_of(x.rank(), end_axis)?);
    ensure!(first <= last, Shape, "in {shape:?}, axis {start_axis} comes after axis {end_axis}");
    Ok(x.reshape(&[&shape[..first], &[count(&shape[first..=last])], &shape[last + 1..]].concat()))
}

pub(crate) fn permute<'g>(x: Value<'g>, axes: &[isize]) -> Result<Value<'g>> {
    ensure!(axes.len() == x.rank(), Shape, "axes {axes:?} must name each axis of {:?} once", x.shape());
    Ok(x.permute(&axes_of(x.rank(), axes)?))
}

pub(crate) fn transpose(x: Value, a: isize, b: isize) -> Result<Value> {
    Ok(x.transpose(axis_of(x.rank(), a)?, axis_of(x.rank(), b)?))
}

/// As in PyTorch, an axis whose size is not 1 stays.
pub(crate) fn squeeze(x: Value, axis: isize) -> Result<Value> {
    let mut shape = x.shape().to_vec();
    let axis = axis_of(shape.len().max(1), axis)?;
    if shape.get(axis) == Some(&1) {
        shape.remove(axis);
    }
    Ok(x.reshape(&shape))
}

pub(crate) fn unsqueeze(x: Value, axis: isize) -> Result<Value> {
    let mut shape = x.shape().to_vec();
    shape.insert(axis_of(shape.len() + 1, axis)?, 1);
    Ok(x.reshape(&shape))
}

/// A size of -1 keeps that axis as it is.
pub(crate) fn expand<'g>(x: Value<'g>, sizes: &[isize]) -> Result<Value<'g>> {
    let mut shape = Vec::new();
    for (axis, &size) in sizes.iter().enumerate() {
        shape.push(match (axis + x.rank()).checked_sub(sizes.len()) {
            Some(own) if size == -1 => x.size(own),
            _ if size >= 0 => size as usize,
            _ => bail!(Shape, "{:?} cannot become {sizes:?}", x.shape()),
        });
    }
    check_shape(&shape)?;
    fits("shape", x, &shape)?;
    Ok(x.expand(&shape))
}

pub(crate) fn flip<'g>(x: Value<'g>, axes: &[isize]) -> Result<Value<'g>> {
    Ok(if axes.is_empty() { x } else { axes_of(x.rank(), axes)?.into_iter().fold(x, Value::flip) })
}

/// Python's `start:end:step`.
pub(crate) fn slice(x: Value, axis: isize, start: isize, end: Option<isize>, step: isize) -> Result<Value> {
    let axis = axis_of(x.rank(), axis)?;
    ensure!(step != 0, Argument, "the step must not be 0");
    let size = x.size(axis) as isize;
    let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
    let bound = |index: isize| if index < 0 { index + size } else { index }.clamp(low, high);
    let (start, end) = (bound(start), end.map_or(if step > 0 { high } else { low }, bound));
    let len = (((end - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs());
    Ok(x.slice(axis, start.max(0) as usize, len, step))
}

pub(crate) fn take<'g>(x: Value<'g>, indices: Value<'g>, axis: isize) -> Result<Value<'g>> {
    let (axis, shape) = (axis_of(x.rank(), axis)?, x.shape());
    ensure!(shape[axis] > 0 || indices.count() == 0, Shape, "axis {axis} of {shape:?} has nothing to take");
    let size = shape[axis] as i32;
    let flat = as_indices(indices, -size, size, "an index")?.reshape(&[indices.count()]);
    Ok(x.gather(axis, flat).reshape(&[&shape[..axis], &indices.shape(), &shape[axis + 1..]].concat()))
}

pub(crate) fn concat<'g>(parts: &[Value<'g>], axis: isize) -> Result<Value<'g>> {
    let Some(&first) = parts.first() else { bail!(Argument, "there must be at least one value") };
    let axis = axis_of(first.rank(), axis)?;
    for part in parts {
        let agrees = part.rank() == first.rank() && part.shape_with(axis, 0) == first.shape_with(axis, 0);
        ensure!(agrees, Shape, "{:?} and {:?} differ outside axis {axis}", first.shape(), part.shape());
    }
    let dtype = if parts.iter().all(|part| part.dtype() == DType::I32) { DType::I32 } else { DType::F32 };
    Ok(Value::concat(&parts.iter().map(|part| part.cast(dtype)).collect::<Vec<_>>(), axis))
}

pub(crate) fn stack<'g>(parts: &[Value<'g>], axis: isize) -> Result<Value<'g>> {
    concat(&parts.iter().map(|&part| unsqueeze(part, axis)).collect::<Result<Vec<_>>>()?, axis)
}

/// Pieces of these sizes, which must add up to the axis.
pub(crate) fn split<'g>(x: Value<'g>, sizes: &[usize], axis: isize) -> Result<Vec<Value<'g>>> {
    let axis = axis_of(x.rank(), axis)?;
    let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size));
    ensure!(total == x.size(axis), Shape, "sizes {sizes:?} do not add up to axis {axis} of {:?}", x.shape());
    let mut end = 0;
    let next_piece = |&size: &usize| {
        end += size;
        x.narrow(axis, end - size, size)
    };
    Ok(sizes.iter().map(next_piece).collect())
}

/// Pieces of `size`, of which the last may be shorter.
pub(crate) fn split_evenly(x: Value, size: usize, axis: isize) -> Result<Vec<Value>> {
    let length = x.size(axis_of(x.rank(), axis)?);
    ensure!(size > 0 || length == 0, Argument, "the size of a piece must be at least 1");
    let pieces = length.div_ceil(size.max(1)).max(1);
    ensure!(pieces <= MAX_NODES, Limit, "{pieces} pieces are past the limit of {MAX_NODES} nodes");
    memory::ensure_room(pieces, memory::NODE_BYTES, "the pieces")?;
    split(x, &(0..pieces).map(|at| size.min(length - at * size)).collect::<Vec<_>>(), axis)
}

/// As in PyTorch, there may be fewer than `chunks` pieces.
pub(crate) fn chunk(x: Value, chunks: usize, axis: isize) -> Result<Vec<Value>> {
    ensure!((1..=MAX_NODES).contains(&chunks), Argument, "the count must be from 1 to {MAX_NODES}");
    match x.size(axis_of(x.rank(), axis)?) {
        0 => split(x, &vec![0; chunks], axis),
        length => split_evenly(x, length.div_ceil(chunks), axis),
    }
}

/// `x` with its elements along `axis` repeated: `whole` times the whole axis, and `each` times each element.
pub(crate) fn repeat(x: Value, axis: usize, whole: usize, each: usize) -> Result<Value> {
    let shape = x.shape();
    let result = x.shape_with(axis, count(&[whole, shape[axis], each]));
    check_shape(&result)?;
    let (outer, inner) = (count(&shape[..axis]), count(&shape[axis + 1..]));
    Ok(x.reshape(&[outer, 1, shape[axis], 1, inner]).expand(&[outer, whole, shape[axis], each, inner]).reshape(&result))
}

/// The repeats are matched with the last axes, and more of them than axes add new ones in front.
pub(crate) fn tile<'g>(x: Value<'g>, repeats: &[usize]) -> Result<Value<'g>> {
    let rank = x.rank().max(repeats.len());
    let shape = [&vec![1; rank - x.rank()][..], &x.shape()].concat();
    check_shape(&shape)?;
    (rank - repeats.len()..).zip(repeats).try_fold(x.reshape(&shape), |x, (axis, &times)| repeat(x, axis, times, 1))
}

pub(crate) fn roll(x: Value, shift: i64, axis: isize) -> Result<Value> {
    let axis = axis_of(x.rank(), axis)?;
    let size = x.size(axis);
    let wrapped = shift.rem_euclid(size.max(1) as i64) as usize;
    Ok(Value::concat(&[x.narrow(axis, size - wrapped, wrapped), x.narrow(axis, 0, size - wrapped)], axis))
}

/// Zeros on one side of a diagonal of the last two axes.
pub(crate) fn triangle(x: Value, diagonal: isize, upper: bool) -> Result<Value> {
    ensure!(x.rank() >= 2, Shape, "{:?} must have at least two axes", x.shape());
    let own_diagonal = x.positions(x.rank() - 1) - x.positions(x.rank() - 2);
    let edge = own_diagonal.filled(diagonal as f64);
    Ok(if upper { edge.le(own_diagonal) } else { own_diagonal.le(edge) }.select(x, 0.0))
}
