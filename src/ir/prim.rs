//! The primitives. Every operation is a composition of these, and they are closed under differentiation.

use std::rc::Rc;

use super::{Attention, Binary, Encoding, Pass, Reducer, Stage, Unary, View};

/// A window sliding over the height and width of a channels-last image. The node's shape gives the output size,
/// so only the padding before the image is stated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub pad: [isize; 2],
}

impl Window {
    /// The last pixel that it reaches along an axis, at the last of so many positions.
    pub fn last_pixel(self, axis: usize, positions: usize) -> isize {
        ((positions - 1) * self.stride[axis] + (self.kernel[axis] - 1) * self.dilation[axis]) as isize - self.pad[axis]
    }
}

/// Where one piece of a `Place` goes: to `start`, `start + step` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub start: usize,
    pub step: usize,
}

/// What a `Scatter` does with values that go to the same place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Combine {
    Add,
    /// The last one wins. It is used on i32 only, so it has no gradient.
    Replace,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Prim {
    /// The caller's n-th input.
    Input(usize),
    /// A tensor that stays on the device.
    Variable {
        id: u32,
        encoding: Encoding,
    },
    Constant(Rc<[u32]>),
    /// These bits in every element.
    Fill(u32),
    /// Each element's flat index.
    Iota,

    Unary(Unary),
    Binary(Binary),
    /// (condition, where it is not 0, elsewhere)
    Select,
    Detach,

    Reshape,
    /// Repeats axes of size 1.
    Expand,
    Permute(Vec<usize>),
    Slice {
        axis: usize,
        start: usize,
        step: isize,
    },
    /// Any view of the input. Outside the compiler it is always dense: see `Value::anew`.
    Strided(View),
    /// Lays the inputs along one axis, with `fill` in the gaps: padding and concatenation.
    Place {
        axis: usize,
        spans: Vec<Span>,
        fill: u32,
    },

    /// Over the axes where the result has size 1.
    Reduce(Reducer),
    /// [.., m, k] by [.., k, n]. With a `chunk`, which the compiler sets, the result gains a first axis of partial
    /// sums over that many terms each.
    Matmul {
        chunk: Option<usize>,
    },
    /// (x [n, h, w, c], weight [kh, kw, c / groups, out])
    Conv {
        window: Window,
        groups: usize,
        chunk: Option<usize>,
    },
    /// (gradient of a `Conv`'s result, weight) to the gradient of its x: the transposed convolution.
    ConvInput {
        window: Window,
        groups: usize,
    },
    /// (x, gradient of a `Conv`'s result) to the gradient of its weight.
    ConvWeight {
        window: Window,
        groups: usize,
        chunk: Option<usize>,
    },
    /// (x, v): from each window, the element of v at which x has its first maximum.
    PoolPick(Window),
    /// (x, v): adds each element of v to the place of its window's first maximum of x. The compiler may add a
    /// third input: each window's winner, as its flat index in x plus 1, or 0 if the window is all padding.
    PoolSpread(Window),
    /// Made by the compiler for the gradient of a `Conv` with no padding, whose result z went through a max pool.
    /// (weight [out, kh, kw, c], z, the pool's gradient) gives that of the image. (image, z, the pool's gradient) gives
    /// that of the weight for each image, as [n, out, kh, kw * c rounded up to a multiple of 4].
    PooledGradient {
        convolution: Window,
        pool: Window,
        to_image: bool,
    },
    /// (x, indices [n]). A negative index counts from the end, and one out of range is clamped.
    Gather {
        axis: usize,
    },
    /// (v, indices [n]): puts each slice of v where a `Gather` would have taken it from, among zeros. The compiler may
    /// sort the indices, and then adds a third input: each one's position before sorting.
    Scatter {
        axis: usize,
        combine: Combine,
    },
    /// One pass of a merge sort: (i32 keys [rows, n], order [rows, m]). A row of `order` holds positions in that row of
    /// `keys`, in sorted runs of `run`. Each two runs are merged, stably, and the first `kept` of the result remain.
    Merge {
        run: usize,
        kept: usize,
    },
    /// (query, key, value, mask, seed)
    Attention(Attention),
    /// (those, and the gradient of the result) to the gradient of the query, the key or the value, by its position.
    AttentionGradient(Attention, usize),
    /// Made by the compiler from those two. `program/attention.rs` lists its inputs.
    AttentionPass(Attention, Pass),
    /// Made by the compiler from an attention to a cache.
    AttentionStage(Attention, Stage),
    /// (a variable [size, inner], rows [n, inner], i32 scalar): the variable with its rows from that position on replaced.
    /// The position is clamped, and `inner` is a multiple of 4. It must be the variable's only reader and its new value,
    /// so that only those rows are written. It has no gradient.
    Append,
}

impl Prim {
    pub fn is_leaf(&self) -> bool {
        matches!(self, Self::Input(_) | Self::Variable { .. } | Self::Constant(_) | Self::Fill(_) | Self::Iota)
    }

    pub fn is_elementwise(&self) -> bool {
        matches!(self, Self::Unary(_) | Self::Binary(_) | Self::Select)
    }

    pub fn is_spread(&self) -> bool {
        matches!(self, Self::PoolSpread(_))
    }

    /// Whether it only re-addresses its input.
    pub fn is_view(&self) -> bool {
        matches!(
            self,
            Self::Detach | Self::Reshape | Self::Expand | Self::Permute(_) | Self::Slice { .. } | Self::Strided(_)
        )
    }
}
