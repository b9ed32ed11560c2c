//! What an adapter adds to the layers of a decoding step. On a GPU, that step's time goes by the number of its kernels,
//! so the two small products are written in forms that join kernels which the base has anyway.

use crate::backend::Device;
use crate::ir::{Binary, Prim, Value};

/// Up to this rank, a kernel has room for a term for each.
const MOST_TERMS: usize = 16;

/// The results of `Lora::joined_in_runs`, on a device.
pub(super) struct OneToken<'g> {
    pub down: Value<'g>,
    pub up: Value<'g>,
    pub device: Device,
}

impl<'g> OneToken<'g> {
    /// `x` [1, 1, inputs], once for each of `down`'s rows. A kernel that sums along those rows can compute that norm or
    /// activation too, and the base's product reads its first row. Only WebGPU has such kernels and gains by them.
    fn repeated(&self, x: Value<'g>) -> Option<Value<'g>> {
        (self.device == Device::WebGpu).then(|| in_rows(x, self.down.size(0) * self.down.size(1)))
    }

    /// The same values as `x`, for the base's product.
    pub fn input(&self, x: Value<'g>) -> Value<'g> {
        self.repeated(x).map_or(x, |rows| rows.narrow(1, 0, 1))
    }

    /// [runs, 1, the outputs of one].
    pub fn addition(&self, x: Value<'g>) -> Value<'g> {
        let (runs, rank, inputs) = (self.down.size(0), self.down.size(1), self.down.size(2));
        let down = self.down.reshape(&[1, runs * rank, inputs]);
        let narrow = self.repeated(x).map_or_else(|| x.matmul(down.t()), |rows| (rows * down).sum(&[2]));
        let narrow = narrow.reshape(&[runs, 1, rank]);
        let up = self.up.reshape(&[rank, runs, self.up.size(1) / runs]).transpose(0, 1);
        if self.device == Device::Cpu || rank > MOST_TERMS {
            return narrow.matmul(up);
        }
        // As elementwise terms, it joins the kernel of the base's product.
        let term = |at: usize| narrow.narrow(2, at, 1) * up.narrow(1, at, 1);
        (1..rank).fold(term(0), |sum, at| sum + term(at))
    }
}

/// `x` [1, 1, any] as [1, rows, any], with its last steps done in every row. They go back as far as a sum of two computed
/// tensors, which is the residual or an adapted layer's result.
fn in_rows(x: Value, rows: usize) -> Value {
    let (node, shape) = (x.node(), x.shape_with(1, rows));
    let is_computed = |input: &Value| !input.base().node().prim.is_leaf();
    let is_sum = node.prim == Prim::Binary(Binary::Add) && x.inputs().iter().all(is_computed);
    let is_step = node.prim.is_elementwise() || matches!(node.prim, Prim::Reduce(_) | Prim::Expand | Prim::Detach);
    if is_sum || !is_step {
        return x.expand(&shape);
    }
    let inputs: Vec<Value> = x.inputs().into_iter().map(|input| in_rows(input, rows)).collect();
    x.graph.add(node.prim.clone(), &inputs, &shape, node.dtype)
}
