//! Matrix products.

use super::broadcast;
use crate::error::{Result, ensure};
use crate::ir::{DType, Value, check_shape, count};

pub(crate) fn matmul<'g>(a: Value<'g>, b: Value<'g>) -> Result<Value<'g>> {
    let (left, right) = (a.shape(), b.shape());
    ensure!(!left.is_empty() && !right.is_empty(), Shape, "{left:?} and {right:?} must each have at least one axis");
    // A vector counts as one row on the left and one column on the right, and that axis is dropped from the result.
    let (a_batch, a_matrix) = left.split_at(left.len().saturating_sub(2));
    let (b_batch, b_matrix) = right.split_at(right.len().saturating_sub(2));
    let (rows, k, columns) = (&a_matrix[..a_matrix.len() - 1], left[left.len() - 1], &b_matrix[1..]);
    ensure!(k == b_matrix[0], Shape, "{left:?} has {k} columns, but {right:?} has {} rows", b_matrix[0]);
    let batch = broadcast(a_batch, b_batch)?;
    let shape = [&batch[..], rows, columns].concat();
    check_shape(&shape)?;
    let (m, n) = (count(rows), count(columns));

    let (a, b) = if count(b_batch) == 1 {
        (a.reshape(&[count(a_batch) * m, k]), b.reshape(&[k, n]))
    } else {
        let spread = |x: Value<'g>, own: &[usize], matrix: [usize; 2]| {
            x.reshape(&[own, &matrix].concat()).expand(&[&batch[..], &matrix].concat())
        };
        (spread(a, a_batch, [m, k]), spread(b, b_batch, [k, n]))
    };
    if a.dtype() == DType::I32 && b.dtype() == DType::I32 {
        // Integers stay exact, so they cannot go through the float kernels.
        let lead = &a.shape()[..a.rank() - 1];
        let (a, b) = (a.reshape(&[lead, &[k, 1]].concat()), b.reshape(&[&lead[..lead.len() - 1], &[1, k, n]].concat()));
        return Ok((a * b).sum(&[lead.len()]).reshape(&shape));
    }
    Ok(a.float().matmul(b.float()).reshape(&shape))
}
