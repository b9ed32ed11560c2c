//! torch.nn.MultiheadAttention, with `batch_first`.

use super::{Init, Layers, Usage};
use crate::error::{Result, ensure};
use crate::ir::Value;
use crate::ops::attention::{Attend, Dropout, attention};
use crate::ops::linalg;

/// What the queries attend to.
#[derive(Clone, Copy)]
pub(crate) struct Attending<'g> {
    /// [batch, keys, width]. Without it, the input attends to itself.
    pub memory: Option<Value<'g>>,
    /// [batch, keys], which keeps where it is not 0.
    pub mask: Option<Value<'g>>,
    pub causal: bool,
    /// Of the probabilities, in training.
    pub dropout: f64,
}

impl<'g> Layers<'g> {
    pub fn multihead_attention(&self, name: &str, x: Value<'g>, heads: usize, to: Attending<'g>) -> Result<Value<'g>> {
        let memory = to.memory.unwrap_or(x);
        let agree = x.rank() == 3 && memory.rank() == 3 && x.size(0) == memory.size(0);
        ensure!(
            agree,
            Shape,
            "input {:?} and memory {:?} must each be [batch, length, width]",
            x.shape(),
            memory.shape()
        );
        let (batch, width, keys) = (x.size(0), x.size(2), memory.size(1));
        ensure!(heads > 0 && width % heads == 0, Shape, "a width of {width} cannot be split into {heads} heads");
        if let Some(mask) = to.mask {
            ensure!(*mask.shape() == [batch, keys], Shape, "mask {:?} must be [{batch}, {keys}]", mask.shape());
        }

        let by_head = |part: Value<'g>| part.reshape(&[batch, part.size(1), heads, width / heads]).transpose(1, 2);
        let mask = to.mask.map(|mask| mask.ne(0.0).reshape(&[batch, 1, 1, keys]));
        let options = Attend { mask, causal: to.causal, scale: None, dropout: self.attention_dropout(to.dropout)? };
        let attended = attention(self.project(name, x, memory)?.map(by_head), options)?;
        let weight = self.param(format!("{name}.out_proj.weight"), &[width; 2], Usage::Linear, Init::torch(width))?;
        let bias = self.bias(&format!("{name}.out_proj"), width, Init::Constant(0.0))?;
        Ok(linalg::matmul(attended.transpose(1, 2).reshape(&x.shape()), weight.t())? + bias)
    }

    /// None where nothing is dropped, as in evaluation.
    pub fn attention_dropout(&self, rate: f64) -> Result<Option<Dropout<'g>>> {
        ensure!((0.0..=1.0).contains(&rate), Argument, "the dropout rate must be from 0 to 1");
        (self.training && rate > 0.0).then(|| Ok(Dropout { rate, seed: self.weights.random_key()? })).transpose()
    }

    /// The queries, keys and values. As in PyTorch, their weights are one matrix unless the memory has another width.
    fn project(&self, name: &str, x: Value<'g>, memory: Value<'g>) -> Result<[Value<'g>; 3]> {
        let width = x.size(2);
        let matrix = |part: &str, shape: [usize; 2]| {
            self.param(format!("{name}.{part}_proj_weight"), &shape, Usage::Linear, Init::xavier(shape))
        };
        let thirds = |whole: Value<'g>, axis: usize| [0, 1, 2].map(|at| whole.narrow(axis, at * width, width));
        let bias = || self.param(format!("{name}.in_proj_bias"), &[3 * width], Usage::Plain, Init::Constant(0.0));
        if memory.id == x.id {
            return Ok(thirds(linalg::matmul(x.float(), matrix("in", [3 * width, width])?.t())? + bias()?, 2));
        }
        let weights = match memory.size(2) {
            same if same == width => thirds(matrix("in", [3 * width, width])?, 0),
            other => [matrix("q", [width, width])?, matrix("k", [width, other])?, matrix("v", [width, other])?],
        };
        let biases = thirds(bias()?, 0);
        let projected =
            |at: usize, from: Value<'g>| Result::Ok(linalg::matmul(from.float(), weights[at].t())? + biases[at]);
        Ok([projected(0, x)?, projected(1, memory)?, projected(2, memory)?])
    }
}
