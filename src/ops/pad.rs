//! Padding, with one `[before, after]` for each axis. A negative width crops.

use crate::error::{MAX_ELEMENTS, Result, bail, ensure};
use crate::ir::{Value, check_shape};

/// Where padding takes its elements from. The examples pad `1 2 3` by two in front.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PadMode {
    /// `3 2 1 2 3`
    Reflect,
    /// `1 1 1 2 3`
    Replicate,
    /// `2 3 1 2 3`
    Circular,
}

fn check_widths(x: Value, widths: &[[isize; 2]]) -> Result<()> {
    let (shape, given) = (x.shape(), widths.len());
    ensure!(given == shape.len(), Shape, "{shape:?} needs {} [before, after] pairs, not {given}", shape.len());
    Ok(())
}

/// The positive widths.
fn added(width: [isize; 2]) -> [usize; 2] {
    width.map(|side| (side.max(0) as usize).min(MAX_ELEMENTS + 1))
}

/// Applies the negative widths.
fn crop(x: Value, axis: usize, width: [isize; 2]) -> Result<Value> {
    let [skip, drop] = width.map(|side| side.min(0).unsigned_abs());
    let Some(kept) = x.size(axis).checked_sub(skip.saturating_add(drop)) else {
        bail!(Shape, "widths {width:?} crop more than the {} elements of axis {axis}", x.size(axis));
    };
    Ok(x.narrow(axis, skip, kept))
}

pub(crate) fn with_value<'g>(x: Value<'g>, widths: &[[isize; 2]], fill: f64) -> Result<Value<'g>> {
    check_widths(x, widths)?;
    let mut x = if f64::from(fill as i32) == fill { x } else { x.float() };
    for (axis, &width) in widths.iter().enumerate() {
        let [before, after] = added(width);
        x = crop(x, axis, width)?.pad(axis, before, after, fill);
        check_shape(&x.shape())?;
    }
    Ok(x)
}

pub(crate) fn with_mode<'g>(mut x: Value<'g>, widths: &[[isize; 2]], mode: PadMode) -> Result<Value<'g>> {
    check_widths(x, widths)?;
    for (axis, &width) in widths.iter().enumerate() {
        // As in PyTorch, a circle is cropped before it is joined, and the other modes read what is cropped too.
        x = match mode {
            PadMode::Circular => extend(crop(x, axis, width)?, axis, added(width), mode)?,
            _ => crop(extend(x, axis, added(width), mode)?, axis, width)?,
        };
    }
    Ok(x)
}

fn extend(x: Value, axis: usize, [before, after]: [usize; 2], mode: PadMode) -> Result<Value> {
    let (size, widest) = (x.size(axis), before.max(after));
    if widest == 0 {
        return Ok(x);
    }
    let (name, needed) = match mode {
        PadMode::Reflect => ("reflect", widest + 1),
        PadMode::Replicate => ("replicate", 1),
        PadMode::Circular => ("circular", widest),
    };
    ensure!(
        size >= needed,
        Shape,
        "a {name} width of {widest} needs {needed} elements, but axis {axis} of {:?} has {size}",
        x.shape()
    );
    check_shape(&x.shape_with(axis, before + size + after))?;
    let repeated = |position: usize, times: usize| x.narrow(axis, position, 1).expand(&x.shape_with(axis, times));
    let [front, back] = match mode {
        PadMode::Reflect => [x.slice(axis, before, before, -1), x.slice(axis, size - 2, after, -1)],
        PadMode::Replicate => [repeated(0, before), repeated(size - 1, after)],
        PadMode::Circular => [x.narrow(axis, size - before, before), x.narrow(axis, 0, after)],
    };
    Ok(Value::concat(&[front, x, back], axis))
}
