//! Checks of indices and labels. Those that a program computes cannot be checked without a read, so they are clamped.

use crate::error::{Result, bail};
use crate::ir::{Cut, DType, IndexCheck, Prim, Unary, Value, count};

/// Where a flat index lands in a slice, if the slice keeps it.
fn through(cut: &Cut, index: usize) -> Option<usize> {
    let (line, position) = (index / cut.inner / cut.size, index / cut.inner % cut.size);
    let distance = position as isize - cut.start as isize;
    let nth = usize::try_from(distance / cut.step).ok().filter(|&nth| distance % cut.step == 0 && nth < cut.kept)?;
    Some((line * cut.kept + nth) * cut.inner + index % cut.inner)
}

/// Checks the words of a tensor from flat index `offset` on.
pub(crate) fn check_indices(check: &IndexCheck, dtype: DType, offset: usize, words: &[u32]) -> Result<()> {
    let &IndexCheck { low, high, ignored, what, truncated, .. } = check;
    for (index, &word) in (offset..).zip(words) {
        let number = if truncated { dtype.number(word).trunc() } else { dtype.number(word) };
        let sound = number.fract() == 0.0 && number >= f64::from(low) && number < f64::from(high);
        let is_ignored = ignored.is_some_and(|ignored| f64::from(ignored) == number);
        if sound || is_ignored || check.cuts.iter().try_rfold(index, |index, cut| through(cut, index)).is_none() {
            continue;
        }
        // Printed as an integer where it is one, which keeps float formatting out of the download.
        let shown = if number.fract() == 0.0 { (number as i64).to_string() } else { "a fraction or NaN".into() };
        bail!(Argument, "{what} must be a whole number from {low} to {}, but got {shown}", high - 1);
    }
    Ok(())
}

/// `value` as i32 indices. The caller's own values are checked, through casts, slices and changes of shape: a constant
/// now, and an input at each run.
pub(crate) fn as_indices<'g>(value: Value<'g>, low: i32, high: i32, what: &'static str) -> Result<Value<'g>> {
    checked(value, IndexCheck { input: 0, low, high, ignored: None, what, cuts: Vec::new(), truncated: false })
}

/// Like `as_indices`, for class numbers, of which one more is allowed.
pub(crate) fn as_labels(value: Value, classes: usize, ignored: Option<i32>) -> Result<Value> {
    let high = classes as i32;
    checked(value, IndexCheck { input: 0, low: 0, high, ignored, what: "a label", cuts: Vec::new(), truncated: false })
}

fn checked(value: Value, mut check: IndexCheck) -> Result<Value> {
    let mut source = value;
    loop {
        match source.node().prim {
            _ if source.count() == 0 => break,
            Prim::Reshape | Prim::Detach => {}
            Prim::Expand | Prim::Permute(_) if check.cuts.is_empty() => {}
            Prim::Unary(Unary::Cast) => check.truncated = true,
            Prim::Slice { axis, start, step } => {
                let (size, kept, inner) =
                    (source.input(0).size(axis), source.size(axis), count(&source.shape()[axis + 1..]));
                check.cuts.push(Cut { size, kept, inner, start, step });
            }
            Prim::Input(input) => {
                value.graph.index_checks.borrow_mut().push(IndexCheck { input, ..check });
                break;
            }
            Prim::Constant(ref words) => break check_indices(&check, source.dtype(), 0, words)?,
            Prim::Fill(word) => {
                break check_indices(&IndexCheck { cuts: Vec::new(), ..check }, source.dtype(), 0, &[word])?;
            }
            _ => break,
        }
        source = source.input(0);
    }
    Ok(value.cast(DType::I32))
}
