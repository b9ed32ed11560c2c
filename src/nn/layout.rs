//! How a weight is stored. Users and files see PyTorch's layout, and the device holds the one that its gemm reads
//! fastest, so there is never a second, packed copy to make or to keep fresh.

use crate::ir::{Blocks, Value, View, count, invert, permuted};

/// What a weight is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Usage {
    Plain,
    /// [out, in], multiplied as its transpose.
    Linear,
    /// [entries, width], which a gather reads.
    Table,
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
            Usage::Plain | Usage::Table | Usage::Matrix => (0..rank).collect(),
            Usage::Linear | Usage::Conv { .. } => (2..rank).chain([1, 0]).collect(),
        };
        let packs = !matches!(usage, Usage::Plain | Usage::Table | Usage::Conv { grouped: true });
        if let Some(panel) = panel.filter(|panel| packs && shape[axes[rank - 1]].is_multiple_of(*panel)) {
            let outputs = axes[rank - 1];
            split.splice(outputs..=outputs, [shape[outputs] / panel, panel]);
            axes = [outputs].into_iter().chain(axes.iter().map(|&axis| axis + usize::from(axis >= outputs))).collect();
        }
        Self { split, axes }
    }

    /// For quantising: the outputs go first, each with a row of its inputs. Gives the rows' length too.
    pub fn in_rows(shape: &[usize], usage: Usage) -> (Self, usize) {
        let axes: Vec<usize> = match usage {
            Usage::Plain => return (Self { split: vec![count(shape)], axes: vec![0] }, Blocks::LEN),
            Usage::Matrix => (0..shape.len()).rev().collect(),
            Usage::Linear | Usage::Table | Usage::Conv { .. } => {
                [0].into_iter().chain(2..shape.len()).chain([1]).collect()
            }
        };
        let layout = Self { split: shape.to_vec(), axes };
        let depth = count(&layout.stored_shape()[1..]);
        (layout, depth)
    }

    /// The layout of `len` positions of the first stored axis; and the weight as [outer, that axis, inner].
    pub fn band(&self, len: usize) -> (Self, [usize; 3]) {
        let (axis, mut band) = (self.axes[0], self.clone());
        band.split[axis] = len;
        (band, [count(&self.split[..axis]), self.split[axis], count(&self.split[axis + 1..])])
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
