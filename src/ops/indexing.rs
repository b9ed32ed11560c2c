//! Operations with an index for each element. They work on the flattened tensor, where one index names one element.

use super::{as_indices, axis_of};
use crate::error::{Result, ensure};
use crate::ir::{Combine, DType, Value, View, check_shape};

/// For each of `indices`, the flat position in `shape` that it names: its own place, but with itself along `axis`.
fn flat_positions<'g>(shape: &[usize], axis: usize, indices: Value<'g>) -> Value<'g> {
    let strides = View::axes(shape);
    let mut positions = indices * strides[axis].stride as f64;
    for other in (0..shape.len()).filter(|&other| other != axis && indices.size(other) > 1) {
        positions = positions + indices.positions(other) * strides[other].stride as f64;
    }
    positions.reshape(&[indices.count()])
}

/// `gather` with i32 indices that are known to be in range.
pub(super) fn pick<'g>(x: Value<'g>, axis: usize, indices: Value<'g>) -> Value<'g> {
    x.reshape(&[x.count()]).gather(0, flat_positions(&x.shape(), axis, indices)).reshape(&indices.shape())
}

/// The axis, and the indices as i32 within it.
fn checked<'g>(x: Value<'g>, axis: isize, indices: Value<'g>) -> Result<(usize, Value<'g>)> {
    let (axis, shape) = (axis_of(x.rank(), axis)?, x.shape());
    let fits = indices.rank() == x.rank() && (0..x.rank()).all(|at| at == axis || indices.size(at) <= shape[at]);
    ensure!(
        fits,
        Shape,
        "indices {:?} must have the rank of {shape:?}, and be no larger outside axis {axis}",
        indices.shape()
    );
    ensure!(shape[axis] > 0 || indices.count() == 0, Shape, "axis {axis} of {shape:?} has nothing to index");
    Ok((axis, as_indices(indices, 0, shape[axis] as i32, "an index")?.clamp_index(shape[axis])))
}

pub(crate) fn gather<'g>(x: Value<'g>, indices: Value<'g>, axis: isize) -> Result<Value<'g>> {
    let (axis, indices) = checked(x, axis, indices)?;
    Ok(pick(x, axis, indices))
}

/// The flat positions in `x`, and the elements of `source` that go there.
fn destinations<'g>([x, indices, source]: [Value<'g>; 3], axis: isize) -> Result<(Value<'g>, Value<'g>)> {
    let (axis, indices) = checked(x, axis, indices)?;
    let covers = source.rank() == x.rank() && (0..x.rank()).all(|at| indices.size(at) <= source.size(at));
    ensure!(covers, Shape, "source {:?} must be at least as large as indices {:?}", source.shape(), indices.shape());
    let used = (0..x.rank()).fold(source, |part, at| part.narrow(at, 0, indices.size(at)));
    Ok((flat_positions(&x.shape(), axis, indices), used.reshape(&[indices.count()])))
}

pub(crate) fn scatter_add<'g>(operands @ [x, ..]: [Value<'g>; 3], axis: isize) -> Result<Value<'g>> {
    let (positions, values) = destinations(operands, axis)?;
    Ok(x + values.scatter(0, positions, x.count(), Combine::Add).reshape(&x.shape()))
}

/// Finds the last value that goes to each place, and then fetches it. Only that one gets a gradient.
pub(crate) fn scatter<'g>(operands @ [x, ..]: [Value<'g>; 3], axis: isize) -> Result<Value<'g>> {
    let (positions, values) = destinations(operands, axis)?;
    // Counted from 1, since a place that gets nothing holds 0.
    let winners = (positions.positions(0) + 1.0).scatter(0, positions, x.count(), Combine::Replace);
    // A place that gets nothing fetches a value too, which is dropped. Spreading those keeps the gradient's sums short.
    let spread = winners.positions(0) / x.count().div_ceil(values.count().max(1)).max(1) as f64;
    let fetched = values.gather(0, winners.select(winners - 1.0, spread));
    Ok(winners.select(fetched, x.reshape(&[x.count()])).reshape(&x.shape()))
}

pub(crate) fn one_hot(labels: Value, classes: usize) -> Result<Value> {
    ensure!(classes > 0, Argument, "there must be at least one class");
    check_shape(&[&labels.shape()[..], &[classes]].concat())?;
    let column = as_indices(labels, 0, classes as i32, "a class")?.reshape(&[&labels.shape()[..], &[1]].concat());
    Ok(column.eq(labels.graph.iota(&[classes])).cast(DType::F32))
}
