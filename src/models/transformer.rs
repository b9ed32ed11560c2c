//! The one transformer block. An architecture chooses its options, and says what its files call each part.

use super::config::{Activation, Config, drop_path, dropout};
use crate::error::{Result, ensure};
use crate::ir::Value;
use crate::nn::{Init, Layers, Usage};
use crate::ops::attention::{Attend, attention};

/// The names of a layer's weights.
#[derive(Clone, Copy)]
pub(super) struct Names {
    /// What comes before a layer's number.
    pub layer: &'static str,
    pub query: &'static str,
    pub key: &'static str,
    pub value: &'static str,
    pub attention_output: &'static str,
    pub attention_norm: &'static str,
    pub mlp_input: &'static str,
    pub mlp_output: &'static str,
    pub mlp_norm: &'static str,
}

/// What config.json calls each setting.
pub(super) struct Keys {
    pub width: &'static str,
    pub layers: &'static str,
    pub heads: &'static str,
    pub mlp_width: &'static str,
    pub activation: &'static str,
    pub dropout: &'static str,
    pub attention_dropout: &'static str,
}

pub(super) const USUAL_KEYS: Keys = Keys {
    width: "hidden_size",
    layers: "num_hidden_layers",
    heads: "num_attention_heads",
    mlp_width: "intermediate_size",
    activation: "hidden_act",
    dropout: "hidden_dropout_prob",
    attention_dropout: "attention_probs_dropout_prob",
};

/// A stack of blocks. Each is an attention and then an MLP, as residual branches.
pub(super) struct Transformer {
    /// What every weight's name starts with, such as "bert.".
    pub prefix: String,
    pub names: &'static Names,
    pub layers: usize,
    pub width: usize,
    pub heads: usize,
    pub mlp_width: usize,
    pub activation: Activation,
    pub eps: f64,
    /// Whether a norm comes before each branch, as in ViT, or after its sum, as in BERT.
    pub norm_first: bool,
    pub query_key_value_bias: bool,
    /// Whether each branch is multiplied by a learnt vector.
    pub layer_scale: bool,
    /// Of the attention's probabilities.
    pub attention_dropout: f64,
    /// Of the attention's result, and of the MLP's.
    pub branch_dropout: [f64; 2],
    /// Of whole branches.
    pub path_dropout: f64,
}

impl Transformer {
    /// BERT's block, with the config's sizes. `rate` and `eps` are the architecture's defaults.
    pub fn read(
        config: &Config,
        keys: &Keys,
        names: &'static Names,
        prefix: &str,
        rate: f64,
        eps: f64,
    ) -> Result<Self> {
        let (width, heads) = (config.count(keys.width, 768, 1 << 16)?, config.size(keys.heads, 12)?);
        ensure!(width % heads == 0, Format, "{} {width} cannot be split into {heads} attention heads", keys.width);
        config.expect_off("pruned_heads")?;
        config.expect_off("is_causal")?;
        Ok(Self {
            prefix: prefix.into(),
            names,
            layers: config.count(keys.layers, 12, 256)?,
            width,
            heads,
            mlp_width: config.size(keys.mlp_width, 3072)?,
            activation: config.activation(keys.activation, "gelu")?,
            eps: config.number("layer_norm_eps", eps)?,
            norm_first: false,
            query_key_value_bias: true,
            layer_scale: false,
            attention_dropout: config.number(keys.attention_dropout, rate)?,
            branch_dropout: [config.number(keys.dropout, rate)?; 2],
            path_dropout: 0.0,
        })
    }

    /// The full name of a weight that is outside the layers.
    pub fn name(&self, part: &str) -> String {
        [&self.prefix, part].concat()
    }

    /// `x` is [batch, length, width], and `bias` is added to the attention's scores. With `first_only`, the result is
    /// the first token's alone, and the last layer computes no other.
    pub fn forward<'g>(
        &self,
        nn: Layers<'g>,
        mut x: Value<'g>,
        bias: Option<Value<'g>>,
        first_only: bool,
    ) -> Result<Value<'g>> {
        for layer in 0..self.layers {
            let queries = if first_only && layer + 1 == self.layers { 1 } else { x.size(1) };
            let block = Block { options: self, nn, name: format!("{}{}{layer}.", self.prefix, self.names.layer) };
            x = block.forward(x, bias, queries)?;
        }
        Ok(x)
    }
}

struct Block<'a, 'g> {
    options: &'a Transformer,
    nn: Layers<'g>,
    name: String,
}

impl<'g> Block<'_, 'g> {
    fn name(&self, part: &str) -> String {
        [&self.name, part].concat()
    }

    /// For the first `queries` tokens.
    fn forward(&self, x: Value<'g>, bias: Option<Value<'g>>, queries: usize) -> Result<Value<'g>> {
        let Transformer { names, norm_first, branch_dropout, .. } = *self.options;
        let norm_if = |is_here: bool, part: &str, x| {
            if is_here { self.nn.layer_norm(&self.name(part), x, self.options.eps) } else { Ok(x) }
        };
        let attended = self.attend(norm_if(norm_first, names.attention_norm, x)?, bias, queries)?;
        let sum = self.branch(attended, branch_dropout[0], "layer_scale1.lambda1")? + x.narrow(1, 0, queries);
        let x = norm_if(!norm_first, names.attention_norm, sum)?;

        let mixed = self.mlp(norm_if(norm_first, names.mlp_norm, x)?)?;
        norm_if(!norm_first, names.mlp_norm, self.branch(mixed, branch_dropout[1], "layer_scale2.lambda1")? + x)
    }

    fn attend(&self, x: Value<'g>, bias: Option<Value<'g>>, queries: usize) -> Result<Value<'g>> {
        let Transformer { names, width, heads, query_key_value_bias, attention_dropout, .. } = *self.options;
        let by_head = |part: &str, from: Value<'g>| {
            let projected = self.nn.linear(&self.name(part), from, width, query_key_value_bias)?;
            Result::Ok(projected.reshape(&[from.size(0), from.size(1), heads, width / heads]).transpose(1, 2))
        };
        let asking = x.narrow(1, 0, queries);
        let operands = [by_head(names.query, asking)?, by_head(names.key, x)?, by_head(names.value, x)?];
        let mask = bias.map(|bias| bias.narrow(2, 0, queries.min(bias.size(2))));
        let rate = if self.nn.training { attention_dropout } else { 0.0 };
        let dropout = self.nn.attention_dropout(rate).map_err(|cause| cause.within("the config's dropout"))?;
        let attended = attention(operands, Attend { mask, dropout, ..Attend::default() })?;
        let merged = attended.transpose(1, 2).reshape(&asking.shape());
        self.nn.linear(&self.name(names.attention_output), merged, width, true)
    }

    fn mlp(&self, x: Value<'g>) -> Result<Value<'g>> {
        let Transformer { names, width, mlp_width, activation, .. } = *self.options;
        let wide = activation(self.nn.linear(&self.name(names.mlp_input), x, mlp_width, true)?);
        self.nn.linear(&self.name(names.mlp_output), wide, width, true)
    }

    /// A branch's result, as it is added to the residual.
    fn branch(&self, result: Value<'g>, rate: f64, scale: &str) -> Result<Value<'g>> {
        let mut x = dropout(self.nn, result, rate)?;
        if self.options.layer_scale {
            x = x * self.nn.param(self.name(scale), &[self.options.width], Usage::Plain, Init::Constant(1.0))?;
        }
        drop_path(self.nn, x, self.options.path_dropout)
    }
}
