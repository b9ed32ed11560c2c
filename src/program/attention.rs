//! One pass of a fused attention. It has no expression: the kernel stores what `Pass` says, and nothing else.
//!
//! Every pass has the same form. A task *owns* some rows, which are queries or keys, and the *other* side's rows go
//! by a block at a time. Their scores become weights for the other side's rows, whose sums are the task's results.

use crate::ir::{Attention, DType, Pass, Stage};

/// The widest head that a kernel takes.
pub(crate) const WIDEST: usize = 256;

/// The positions of a pass's operands. The last two are those of a backward pass. The mask and then the seed follow,
/// where they are used.
pub(crate) const QUERY: usize = 0;
pub(crate) const KEY: usize = 1;
pub(crate) const VALUE: usize = 2;
pub(crate) const GRADIENT: usize = 3;
/// Three planes of [batch, heads, queries]: the two that the forward pass gave, and the result dotted with its gradient.
pub(crate) const STATISTICS: usize = 4;

/// Where the elements of a tensor of four axes are. An axis of size 1 has a stride of 0.
#[derive(Clone, Copy)]
pub(crate) struct Axes {
    pub shape: [usize; 4],
    pub offset: isize,
    pub strides: [isize; 4],
}

#[derive(Clone)]
pub(crate) struct AttentionPass {
    pub settings: Attention,
    pub pass: Pass,
    /// Of the operands up to `GRADIENT`. Their rows are contiguous, and made of aligned vectors of four.
    pub tensors: Vec<Axes>,
    pub mask: Option<(Axes, DType)>,
}

/// One `Stage` of an attention to a cache.
#[derive(Clone)]
pub(crate) struct AttentionStage {
    pub stage: Stage,
    /// The bits of an f32.
    #[cfg_attr(not(any(gpu, gl)), allow(dead_code))]
    pub scale: u32,
    /// Of each operand but the position, as four axes. Their rows are contiguous, and made of aligned vectors of four.
    pub tensors: Vec<Axes>,
    /// Of the result, likewise.
    pub shape: [usize; 4],
}

impl Axes {
    pub fn row(&self, batch: usize, head: usize, position: usize) -> isize {
        let [a, b, c, _] = self.strides;
        self.offset + batch as isize * a + head as isize * b + position as isize * c
    }

    pub fn has_aligned_rows(&self) -> bool {
        let [a, b, c, along] = self.strides;
        along == 1 && (self.offset | a | b | c | self.shape[3] as isize) % 4 == 0
    }
}

impl AttentionPass {
    pub fn is_forward(&self) -> bool {
        self.pass == Pass::Forward
    }

    pub fn owns_keys(&self) -> bool {
        self.pass == Pass::Keys
    }

    /// The operands, own and other, whose products are the scores and then the probabilities' gradients.
    pub fn products(&self) -> &'static [[usize; 2]] {
        match self.pass {
            Pass::Forward => &[[QUERY, KEY]],
            Pass::Queries => &[[QUERY, KEY], [GRADIENT, VALUE]],
            Pass::Keys => &[[KEY, QUERY], [VALUE, GRADIENT]],
        }
    }

    /// For each part of the result, the operand whose rows it sums.
    pub fn summed(&self) -> &'static [usize] {
        match self.pass {
            Pass::Forward => &[VALUE],
            Pass::Queries => &[KEY],
            Pass::Keys => &[QUERY, GRADIENT],
        }
    }

    /// The batch, heads, length and width of the own side.
    pub fn own_shape(&self) -> [usize; 4] {
        self.tensors[self.products()[0][0]].shape
    }

    pub fn other_len(&self) -> usize {
        self.tensors[self.products()[0][1]].shape[2]
    }

    /// How many of the query's heads share one of the key's.
    pub fn group(&self) -> usize {
        self.tensors[QUERY].shape[1] / self.tensors[KEY].shape[1]
    }

    /// The rows of the query, over all its batches and heads.
    pub fn query_rows(&self) -> usize {
        self.tensors[QUERY].shape[..3].iter().product()
    }

    /// Where part number `part` of the result starts. After the last one come the forward pass's statistics.
    pub fn start_of(&self, part: usize) -> usize {
        let widths: usize = self.summed()[..part].iter().map(|&operand| self.tensors[operand].shape[3]).sum();
        self.own_shape()[..3].iter().product::<usize>() * widths
    }

    pub fn mask_operand(&self) -> usize {
        if self.is_forward() { VALUE + 1 } else { STATISTICS + 1 }
    }
}
