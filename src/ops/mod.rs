//! The user-level operations, composed from primitives. Each checks its arguments, and `table` lists them all.

pub(crate) mod activation;
pub(crate) mod conv;
pub(crate) mod elementwise;
pub(crate) mod linalg;
pub(crate) mod loss;
pub(crate) mod movement;
pub(crate) mod norm;
pub(crate) mod random;
pub(crate) mod reduce;
pub(crate) mod table;

use crate::error::{Result, bail, ensure, error};
use crate::ir::{DType, IndexCheck, Prim, Value, broadcast_shapes, check_shape};

/// An axis of a tensor of `rank`, where a negative one counts from the end.
pub(crate) fn axis_of(rank: usize, axis: isize) -> Result<usize> {
    let index = if axis < 0 { axis + rank as isize } else { axis };
    ensure!((0..rank as isize).contains(&index), Shape, "axis {axis} is out of range for a tensor of rank {rank}");
    Ok(index as usize)
}

/// Distinct axes; none at all means every axis.
pub(crate) fn axes_of(rank: usize, axes: &[isize]) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for &axis in axes {
        // As in PyTorch, a scalar answers to axes 0 and -1.
        let index = axis_of(rank.max(1), axis)?;
        ensure!(!found.contains(&index), Argument, "axes {axes:?} name axis {index} twice");
        found.push(index);
    }
    Ok(if found.is_empty() || rank == 0 { (0..rank).collect() } else { found })
}

pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let shape = broadcast_shapes(a, b).ok_or_else(|| error!(Shape, "shapes {a:?} and {b:?} do not broadcast"))?;
    check_shape(&shape)?;
    Ok(shape)
}

/// Checks that `value` broadcasts to `shape` without enlarging it.
pub(crate) fn fits(what: &str, value: Value, shape: &[usize]) -> Result<()> {
    let own = value.shape();
    ensure!(broadcast_shapes(&own, shape).as_deref() == Some(shape), Shape, "{what} {own:?} does not fit {shape:?}");
    Ok(())
}

/// Fails unless each word is a whole number within `low..high`.
pub(crate) fn check_indices(numbers: &mut dyn Iterator<Item = f64>, low: i32, high: i32, what: &str) -> Result<()> {
    for number in numbers {
        if number.fract() == 0.0 && number >= f64::from(low) && number < f64::from(high) {
            continue;
        }
        // Printed as an integer where it is one, which keeps float formatting out of the download.
        let shown = if number.fract() == 0.0 { (number as i64).to_string() } else { "a fraction or NaN".into() };
        bail!(Argument, "{what} must be a whole number from {low} to {}, but got {shown}", high - 1);
    }
    Ok(())
}

/// `value` as i32 indices. Those that come straight from the caller are checked: a constant now, an input at each run.
pub(crate) fn as_indices<'g>(value: Value<'g>, low: i32, high: i32, what: &'static str) -> Result<Value<'g>> {
    let mut source = value;
    while matches!(source.node().prim, Prim::Reshape | Prim::Expand | Prim::Permute(_) | Prim::Detach) {
        source = source.input(0);
    }
    let dtype = source.dtype();
    match &source.node().prim {
        _ if value.count() == 0 => {}
        &Prim::Input(input) => value.graph.index_checks.borrow_mut().push(IndexCheck { input, low, high, what }),
        Prim::Constant(words) => check_indices(&mut words.iter().map(|&word| dtype.number(word)), low, high, what)?,
        &Prim::Fill(word) => check_indices(&mut [dtype.number(word)].into_iter(), low, high, what)?,
        _ => {}
    }
    Ok(value.cast(DType::I32))
}
