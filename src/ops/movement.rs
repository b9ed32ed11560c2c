//! Operations that rearrange elements.

use super::{as_indices, axes_of, axis_of, fits};
use crate::error::{MAX_ELEMENTS, Result, bail, ensure};
use crate::ir::{DType, Value, check_shape, count};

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

pub(crate) fn flatten(x: Value, start_axis: isize) -> Result<Value> {
    let shape = x.shape();
    let (kept, merged) = shape.split_at(axis_of(shape.len().max(1), start_axis)?);
    Ok(x.reshape(&[kept, &[count(merged)]].concat()))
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

/// A negative width crops.
pub(crate) fn pad<'g>(x: Value<'g>, widths: &[[isize; 2]], fill: f64) -> Result<Value<'g>> {
    ensure!(
        widths.len() == x.rank(),
        Shape,
        "{:?} needs {} [before, after] pairs, not {}",
        x.shape(),
        x.rank(),
        widths.len()
    );
    let mut x = if f64::from(fill as i32) == fill { x } else { x.float() };
    for (axis, width) in widths.iter().enumerate() {
        let [before, after] = width.map(|side| (side.max(0) as usize).min(MAX_ELEMENTS + 1));
        let [skip, drop] = width.map(|side| side.min(0).unsigned_abs());
        let Some(kept) = x.size(axis).checked_sub(skip.saturating_add(drop)) else {
            bail!(Shape, "widths {width:?} crop more than the {} elements of axis {axis}", x.size(axis));
        };
        x = x.slice(axis, skip, kept, 1).pad(axis, before, after, fill);
        check_shape(&x.shape())?;
    }
    Ok(x)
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
