//! The one transformer block. An architecture chooses its options, and says what its files call each part.

use super::config::{Activation, Config, drop_path, dropout};
use super::description::{Describe, Description};
use super::rotation::Rotation;
use crate::error::{Result, ensure};
use crate::ir::Value;
use crate::nn::{Init, Layers, Usage};
use crate::ops::attention::{self, Attend, attention};

/// The names of a layer's weights.
#[derive(Clone, Copy)]
pub(super) struct Names {
    /// What comes before a layer's number.
    pub layer: &'static str,
    pub query: &'static str,
    /// Empty, as is the next, if the query's layer makes all three.
    pub key: &'static str,
    pub value: &'static str,
    pub attention_output: &'static str,
    pub attention_norm: &'static str,
    /// Empty unless the MLP is gated.
    pub mlp_gate: &'static str,
    pub mlp_input: &'static str,
    pub mlp_output: &'static str,
    pub mlp_norm: &'static str,
}

/// The names of the norms of the query's heads and of the key's.
pub(super) const HEAD_NORMS: [&str; 2] = ["self_attn.q_norm", "self_attn.k_norm"];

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
    /// Each of the key's and the value's heads serves a run of the query's.
    pub key_heads: usize,
    pub head_width: usize,
    /// Of the attention's scores, unless it is the usual one.
    pub scale: Option<f64>,
    pub mlp_width: usize,
    pub activation: Activation,
    pub eps: f64,
    /// Whether the norms are RMS norms, or layer norms.
    pub rms_norm: bool,
    /// Whether each head of the query and of the key is normalised, as in Qwen3.
    pub head_norm: bool,
    /// Whether a norm comes before each branch, as in ViT, or after its sum, as in BERT.
    pub norm_first: bool,
    pub query_key_value_bias: bool,
    pub attention_output_bias: bool,
    pub mlp_bias: bool,
    /// Whether each branch is multiplied by a learnt vector.
    pub layer_scale: bool,
    /// Of the attention's probabilities.
    pub attention_dropout: f64,
    /// Of the attention's result, and of the MLP's.
    pub branch_dropout: [f64; 2],
    /// Of whole branches.
    pub path_dropout: f64,
}

/// What the tokens of a language model's sequence know of their place in it.
pub(super) struct Past<'a, 'g> {
    /// An i32 scalar: how many tokens came before.
    pub position: Value<'g>,
    pub rotation: Option<Rotation<'g>>,
    pub cache: Cache<'a, 'g>,
}

/// Takes a layer's number and its new rows, each a token's keys and then its values. Gives all of its rows.
pub(crate) type Cache<'a, 'g> = &'a dyn Fn(usize, Value<'g>) -> Result<Value<'g>>;

/// What the tokens attend to.
#[derive(Clone, Copy)]
enum Context<'a, 'g> {
    /// One another, with this added to the scores. Only the first `queries` tokens ask.
    Whole { bias: Option<Value<'g>>, queries: usize },
    /// Themselves and those before them, in sequences that start here.
    Causal(Option<Rotation<'g>>),
    /// The same, in one sequence that has a cache.
    Cached(&'a Past<'a, 'g>),
}

impl Transformer {
    /// BERT's block, in these sizes, with no dropout.
    pub fn new(
        names: &'static Names,
        prefix: &str,
        [layers, width, heads, mlp_width]: [usize; 4],
        activation: Activation,
        eps: f64,
    ) -> Self {
        Self {
            prefix: prefix.into(),
            names,
            layers,
            width,
            heads,
            key_heads: heads,
            head_width: width / heads,
            scale: None,
            mlp_width,
            activation,
            eps,
            rms_norm: false,
            head_norm: false,
            norm_first: false,
            query_key_value_bias: true,
            attention_output_bias: true,
            mlp_bias: true,
            layer_scale: false,
            attention_dropout: 0.0,
            branch_dropout: [0.0; 2],
            path_dropout: 0.0,
        }
    }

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
        let sizes = [config.count(keys.layers, 12, 256)?, width, heads, config.size(keys.mlp_width, 3072)?];
        let block = Self::new(
            names,
            prefix,
            sizes,
            config.activation(keys.activation, "gelu")?,
            config.number("layer_norm_eps", eps)?,
        );
        Ok(Self {
            attention_dropout: config.number(keys.attention_dropout, rate)?,
            branch_dropout: [config.number(keys.dropout, rate)?; 2],
            ..block
        })
    }

    /// The full name of a weight that is outside the layers.
    pub fn name(&self, part: &str) -> String {
        [&self.prefix, part].concat()
    }

    /// The full name of one of a layer's parts.
    pub fn name_in_layer(&self, layer: usize, part: &str) -> String {
        format!("{}{}{layer}.{part}", self.prefix, self.names.layer)
    }

    /// A head's width in the cache.
    fn cached_width(&self) -> usize {
        self.head_width.next_multiple_of(4)
    }

    /// The elements that one token takes in one layer's cache.
    pub fn cache_row(&self) -> usize {
        2 * self.key_heads * self.cached_width()
    }

    pub fn norm<'g>(&self, nn: Layers<'g>, name: &str, x: Value<'g>) -> Result<Value<'g>> {
        if self.rms_norm { nn.rms_norm(name, x, self.eps) } else { nn.layer_norm(name, x, self.eps) }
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
            x = self.block(nn, layer, x, Context::Whole { bias, queries })?;
        }
        Ok(x)
    }

    /// For the next tokens of one sequence, [1, length, width].
    pub fn forward_after<'g>(&self, nn: Layers<'g>, x: Value<'g>, past: &Past<'_, 'g>) -> Result<Value<'g>> {
        (0..self.layers).try_fold(x, |x, layer| self.block(nn, layer, x, Context::Cached(past)))
    }

    /// For whole sequences, [batch, length, width]. The rotation is of all their tokens, one sequence after another.
    pub fn forward_causal<'g>(
        &self,
        nn: Layers<'g>,
        x: Value<'g>,
        rotation: Option<Rotation<'g>>,
    ) -> Result<Value<'g>> {
        (0..self.layers).try_fold(x, |x, layer| self.block(nn, layer, x, Context::Causal(rotation)))
    }

    fn block<'g>(&self, nn: Layers<'g>, layer: usize, x: Value<'g>, context: Context<'_, 'g>) -> Result<Value<'g>> {
        nn.block(x, || Block { options: self, nn, layer }.forward(x, context))
    }
}

/// The settings that an encoder can have.
impl Describe for Transformer {
    fn describe(&self) -> Description {
        let names = Description::record(&[
            ("layer", &self.names.layer),
            ("query", &self.names.query),
            ("key", &self.names.key),
            ("value", &self.names.value),
            ("attentionOutput", &self.names.attention_output),
            ("attentionNorm", &self.names.attention_norm),
            ("mlpInput", &self.names.mlp_input),
            ("mlpOutput", &self.names.mlp_output),
            ("mlpNorm", &self.names.mlp_norm),
        ]);
        Description::record(&[
            ("prefix", &self.prefix),
            ("names", &names),
            ("layers", &self.layers),
            ("width", &self.width),
            ("heads", &self.heads),
            ("mlpWidth", &self.mlp_width),
            ("activation", &self.activation),
            ("epsBits", &self.eps),
            ("normFirst", &self.norm_first),
            ("queryKeyValueBias", &self.query_key_value_bias),
            ("layerScale", &self.layer_scale),
        ])
    }
}

struct Block<'a, 'g> {
    options: &'a Transformer,
    nn: Layers<'g>,
    layer: usize,
}

impl<'g> Block<'_, 'g> {
    fn name(&self, part: &str) -> String {
        self.options.name_in_layer(self.layer, part)
    }

    /// The results of these parts, side by side. Each is given with its number of outputs.
    fn linears(&self, parts: &[(&str, usize)], x: Value<'g>, bias: bool) -> Result<Value<'g>> {
        self.nn.linears(&parts.iter().map(|&(part, outputs)| (self.name(part), outputs)).collect::<Vec<_>>(), x, bias)
    }

    fn forward(&self, x: Value<'g>, context: Context<'_, 'g>) -> Result<Value<'g>> {
        let Transformer { names, width, norm_first, attention_output_bias, branch_dropout, .. } = *self.options;
        let norm_if = |is_here: bool, part: &str, x| {
            if is_here { self.options.norm(self.nn, &self.name(part), x) } else { Ok(x) }
        };
        let normed = norm_if(norm_first, names.attention_norm, x)?;
        let by_head = match context {
            Context::Whole { bias, queries } => self.attend(normed, bias, queries)?,
            Context::Causal(rotation) => self.attend_causally(normed, rotation)?,
            Context::Cached(past) => self.attend_to_past(normed, past)?,
        };
        let merged = by_head.transpose(1, 2).reshape(&[x.size(0), by_head.size(2), by_head.size(1) * by_head.size(3)]);
        let attended = self.linears(&[(names.attention_output, width)], merged, attention_output_bias)?;
        let sum = self.branch(attended, branch_dropout[0], "layer_scale1.lambda1")? + x.narrow(1, 0, merged.size(1));
        let x = norm_if(!norm_first, names.attention_norm, sum)?;

        let mixed = self.mlp(norm_if(norm_first, names.mlp_norm, x)?)?;
        norm_if(!norm_first, names.mlp_norm, self.branch(mixed, branch_dropout[1], "layer_scale2.lambda1")? + x)
    }

    /// [batch, heads, queries, head width].
    fn attend(&self, x: Value<'g>, bias: Option<Value<'g>>, queries: usize) -> Result<Value<'g>> {
        let Transformer { names, heads, key_heads, head_width, scale, attention_dropout, .. } = *self.options;
        let by_head = |part: &str, from: Value<'g>, heads: usize| {
            let projected = self.linears(&[(part, heads * head_width)], from, self.options.query_key_value_bias)?;
            Result::Ok(projected.reshape(&[from.size(0), from.size(1), heads, head_width]).transpose(1, 2))
        };
        let query = by_head(names.query, x.narrow(1, 0, queries), heads)?;
        let operands = [query, by_head(names.key, x, key_heads)?, by_head(names.value, x, key_heads)?];
        let mask = bias.map(|bias| bias.narrow(2, 0, queries.min(bias.size(2))));
        let rate = if self.nn.training { attention_dropout } else { 0.0 };
        let dropout = self.nn.attention_dropout(rate).map_err(|cause| cause.within("the config's dropout"))?;
        attention(operands, Attend { mask, dropout, scale, causal: false })
    }

    /// The queries, the keys and the values, as [tokens, 1, all their heads, head width].
    fn projected(&self, x: Value<'g>) -> Result<Value<'g>> {
        let Transformer { names, heads, key_heads, head_width, .. } = *self.options;
        let (asking, shared) = (heads * head_width, key_heads * head_width);
        let apart = [(names.query, asking), (names.key, shared), (names.value, shared)];
        let parts = if names.key.is_empty() { &[(names.query, asking + 2 * shared)] } else { &apart[..] };
        let all = self.linears(parts, x, self.options.query_key_value_bias)?;
        Ok(all.reshape(&[x.size(0) * x.size(1), 1, heads + 2 * key_heads, head_width]))
    }

    /// Queries or keys, [tokens, any, heads, head width], after their `norm` and their rotation.
    fn positioned(&self, norm: &str, x: Value<'g>, rotation: Option<Rotation<'g>>) -> Result<Value<'g>> {
        let x = if self.options.head_norm { self.options.norm(self.nn, &self.name(norm), x)? } else { x };
        Ok(rotation.map_or(x, |rotation| rotation.apply(x)))
    }

    /// [batch, heads, length, head width].
    fn attend_causally(&self, x: Value<'g>, rotation: Option<Rotation<'g>>) -> Result<Value<'g>> {
        let (Transformer { heads, key_heads, head_width, scale, .. }, all) = (self.options, self.projected(x)?);
        let query = self.positioned(HEAD_NORMS[0], all.narrow(2, 0, *heads), rotation)?;
        let key = self.positioned(HEAD_NORMS[1], all.narrow(2, *heads, *key_heads), rotation)?;
        let operands = [query, key, all.narrow(2, heads + key_heads, *key_heads)];
        let by_head = |of: Value<'g>| of.reshape(&[x.size(0), x.size(1), of.size(2), *head_width]).transpose(1, 2);
        attention(operands.map(by_head), Attend { causal: true, scale: *scale, ..Attend::default() })
    }

    /// The same with a cache. The keys and the values stay side by side, so that one kernel writes both to it.
    fn attend_to_past(&self, x: Value<'g>, past: &Past<'_, 'g>) -> Result<Value<'g>> {
        let Transformer { heads, key_heads, head_width, scale, .. } = *self.options;
        let (length, all) = (x.size(1), self.projected(x)?);
        let query = self.positioned(HEAD_NORMS[0], all.narrow(2, 0, heads), past.rotation)?;
        let pairs = all.narrow(2, heads, 2 * key_heads).reshape(&[length, 2, key_heads, head_width]);
        let pairs = pairs.positions(1).select(pairs, self.positioned(HEAD_NORMS[1], pairs, past.rotation)?);

        // Kernels read a head in vectors of four.
        let widened = |x: Value<'g>| x.pad(3, 0, self.options.cached_width() - head_width, 0.0);
        let cache = (past.cache)(self.layer, widened(pairs).reshape(&[length, self.options.cache_row()]))?;
        let cache = cache.reshape(&[cache.size(0), 2, key_heads, self.options.cached_width()]);
        let operands = [widened(query), cache.narrow(1, 0, 1), cache.narrow(1, 1, 1)].map(|x| x.permute(&[1, 2, 0, 3]));
        let scale = scale.unwrap_or(1.0 / (head_width as f64).sqrt());
        Ok(attention::to_cache(operands, past.position, scale).narrow(3, 0, head_width))
    }

    fn mlp(&self, x: Value<'g>) -> Result<Value<'g>> {
        let Transformer { names, width, mlp_width, activation, mlp_bias, .. } = *self.options;
        let wide = if names.mlp_gate.is_empty() {
            activation.apply(self.linears(&[(names.mlp_input, mlp_width)], x, mlp_bias)?)
        } else {
            let both = self.linears(&[(names.mlp_gate, mlp_width), (names.mlp_input, mlp_width)], x, mlp_bias)?;
            activation.apply(both.narrow(2, 0, mlp_width)) * both.narrow(2, mlp_width, mlp_width)
        };
        self.linears(&[(names.mlp_output, width)], wide, mlp_bias)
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
