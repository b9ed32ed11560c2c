//! LoRA: a frozen layer's result gains `scale · up(down(x))`, where `down` has only a few outputs, the *rank*. The two
//! are never multiplied together. They are PEFT's `lora_A` and `lora_B`, and have its names, shapes and first values.

use rustc_hash::FxHashMap;

use super::{Init, Layers, Site, Usage};
use crate::error::Result;
use crate::ir::{DType, Value, count};
use crate::ops::conv::{ConvOptions, convolve};
use crate::ops::linalg;

/// What the name of every weight in PEFT's files starts with.
const PREFIX: &str = "base_model.model.";

/// What is added to one layer.
pub(crate) struct Pair {
    /// PEFT's name for the layer, which may not be that of its weight.
    pub module: String,
    /// Of the layer's weight: [outputs, inputs], and then a convolution's kernel.
    pub shape: Vec<usize>,
    pub rank: usize,
    pub scale: f64,
}

/// An adapter without its weights. Its methods get those from `own`.
pub(crate) struct Lora {
    /// By the name of the layer.
    pub pairs: FxHashMap<String, Pair>,
    /// The shapes of the weights that it replaces with copies of its own, such as a classifier's, by name.
    pub copies: FxHashMap<String, Vec<usize>>,
    /// Of each `down`'s input.
    pub dropout: f64,
}

/// The pairs of linear layers that read one input, joined so that two products serve them all.
pub(crate) struct Joined<'g> {
    /// Each is [inputs, its rank].
    pub downs: Vec<Value<'g>>,
    /// [the sum of the ranks].
    pub scales: Value<'g>,
    /// [the sum of the ranks, all the outputs], with zeros where a rank and an output are of different layers.
    pub up: Value<'g>,
}

impl Pair {
    /// `down` [rank, inputs, kernel...] and `up` [outputs, rank, 1...].
    pub fn weights<'g>(&self, own: Layers<'g>) -> Result<[Value<'g>; 2]> {
        let (outputs, window) = (self.shape[0], &self.shape[1..]);
        let usage = if window.len() == 1 { Usage::Linear } else { Usage::Conv { grouped: false } };
        let weight =
            |part: &str, shape: &[usize], init| own.param([PREFIX, &self.module, part].concat(), shape, usage, init);
        Ok([
            weight(".lora_A.weight", &[&[self.rank], window].concat(), Init::torch(count(window)))?,
            weight(
                ".lora_B.weight",
                &[&[outputs, self.rank], &[1, 1][..window.len() - 1]].concat(),
                Init::Constant(0.0),
            )?,
        ])
    }
}

impl Lora {
    /// The adapter's copy of a weight, if it has one.
    pub fn copy_of<'g>(&self, own: Layers<'g>, weight: &str) -> Option<Result<Value<'g>>> {
        let shape = self.copies.get(weight)?;
        Some(own.param(Self::name_of_copy(weight), shape, Usage::Plain, Init::Constant(0.0)))
    }

    pub fn name_of_copy(weight: &str) -> String {
        [PREFIX, weight].concat()
    }

    pub fn changes(&self, site: &Site) -> bool {
        site.layers.iter().any(|(layer, _)| self.pairs.contains_key(layer))
    }

    /// What is added to the result of a site that it `changes`.
    pub fn addition<'g>(&self, own: Layers<'g>, site: &Site<'_, 'g>) -> Result<Value<'g>> {
        if let Some(options) = site.convolution {
            let pair = &self.pairs[&site.layers[0].0];
            let [down, up] = pair.weights(own)?;
            let narrow = convolve([own.dropout(site.x, self.dropout)?, down], None, 2, options, false)?;
            return convolve([narrow * pair.scale, up], None, 2, ConvOptions::default(), false);
        }
        let Joined { downs, scales, up } = self.joined(own, site.layers)?;
        let narrow = if own.training && self.dropout > 0.0 {
            // As in PEFT, each layer drops other inputs.
            let apart = downs.iter().map(|&down| linalg::matmul(own.dropout(site.x, self.dropout)?, down));
            Value::concat(&apart.collect::<Result<Vec<_>>>()?, site.x.rank() - 1)
        } else {
            linalg::matmul(site.x, Value::concat(&downs, 1))?
        };
        linalg::matmul(narrow * scales, up)
    }

    /// At least one of the layers has a pair.
    pub fn joined<'g>(&self, own: Layers<'g>, layers: &[(String, usize)]) -> Result<Joined<'g>> {
        let (mut downs, mut scales, mut ups) = (Vec::new(), Vec::new(), Vec::new());
        let (mut before, all) = (0, layers.iter().map(|(_, outputs)| outputs).sum::<usize>());
        for (layer, outputs) in layers {
            if let Some(pair) = self.pairs.get(layer) {
                let [down, up] = pair.weights(own)?;
                downs.push(down.t());
                scales.resize(scales.len() + pair.rank, DType::F32.bits(pair.scale));
                ups.push(up.t().pad(1, before, all - before - outputs, 0.0));
            }
            before += outputs;
        }
        let scales = downs[0].graph.constant(&scales, &[scales.len()], DType::F32);
        Ok(Joined { downs, scales, up: Value::concat(&ups, 0) })
    }

    /// The same for an input of one row, whose time goes on reading weights, and so without the zeros. The outputs are
    /// cut into equal *runs*, each inside one layer. Gives `down` [runs, rank, inputs], scaled, and `up` [rank, all the
    /// outputs], at the largest of the ranks.
    pub fn joined_in_runs<'g>(&self, own: Layers<'g>, site: &Site) -> Result<[Value<'g>; 2]> {
        let pairs = || site.layers.iter().filter_map(|(layer, _)| self.pairs.get(layer));
        let run = site.layers.iter().fold(0, |run, &(_, outputs)| greatest_common_divisor(run, outputs));
        let (rank, inputs) = (pairs().fold(0, |rank, pair| rank.max(pair.rank)), site.x.size(site.x.rank() - 1));
        let weights = site.layers.iter().map(|(layer, _)| {
            let scaled = |pair: &Pair| pair.weights(own).map(|[down, up]| [down * pair.scale, up.t()]);
            self.pairs.get(layer).map(scaled).transpose()
        });
        let weights = weights.collect::<Result<Vec<_>>>()?;
        let graph = weights.iter().flatten().next().expect("a layer has a pair")[0].graph;
        let (mut downs, mut ups) = (Vec::new(), Vec::new());
        for (&(_, outputs), weights) in site.layers.iter().zip(weights) {
            let zeros = || [inputs, outputs].map(|width| graph.full(&[rank, width], 0.0, DType::F32));
            let [down, up] = weights.unwrap_or_else(zeros).map(|weight| weight.pad(0, 0, rank - weight.size(0), 0.0));
            downs.push(down.expand(&[outputs / run, rank, inputs]));
            ups.push(up);
        }
        Ok([Value::concat(&downs, 0), Value::concat(&ups, 1)])
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
