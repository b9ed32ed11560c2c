//! How a weight is stored. Users and files see PyTorch's layout, and the device holds the one that its gemm reads
//! fastest, so there is never a second, packed copy to make or to keep fresh.

use crate::ir::{Value, View, invert, permuted};

/// What a weight is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Usage {
    Plain,
    /// [out, in], multiplied as its transpose.
    Linear,
    /// [in, out].
    Matrix,
    /// [out, in, kernel...].
    Conv {
        grouped: bool,
    },
}

/// The stored tensor is the weight reshaped to `split`, and then permuted by `axes`.
#[derive(Clone)]
pub(crate) struct Layout {
    split: Vec<usize>,
    axes: Vec<usize>,
}

impl Layout {
    /// The outputs go last. With a `panel` that divides them, they are cut into panels of that many, which go first.
    pub fn new(shape: &[usize], usage: Usage, panel: Option<usize>) -> Self {
        let (rank, mut split) = (shape.len(), shape.to_vec());
        let mut axes: Vec<usize> = match usage {
            Usage::Plain | Usage::Matrix => (0..rank).collect(),
            Usage::Linear | Usage::Conv { .. } => (2..rank).chain([1, 0]).collect(),
        };
        let packs = !matches!(usage, Usage::Plain | Usage::Conv { grouped: true });
        if let Some(panel) = panel.filter(|panel| packs && shape[axes[rank - 1]].is_multiple_of(*panel)) {
            let outputs = axes[rank - 1];
            split.splice(outputs..=outputs, [shape[outputs] / panel, panel]);
            axes = [outputs].into_iter().chain(axes.iter().map(|&axis| axis + usize::from(axis >= outputs))).collect();
        }
        Self { split, axes }
    }

    pub fn stored_shape(&self) -> Vec<usize> {
        permuted(&self.split, &self.axes)
    }

    /// The weight, given the stored tensor.
    pub fn weight<'g>(&self, stored: Value<'g>, shape: &[usize]) -> Value<'g> {
        stored.permute(&invert(&self.axes)).reshape(shape)
    }

    /// From an index of the stored tensor to the weight's.
    pub fn to_weight(&self) -> View {
        View::new(0, &permuted(&View::axes(&self.split), &self.axes))
    }

    /// From an index of the weight to the stored tensor's.
    pub fn to_stored(&self) -> View {
        View::new(0, &permuted(&View::axes(&self.stored_shape()), &invert(&self.axes)))
    }
}
