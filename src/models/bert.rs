//! The BERT encoder, with the transformers library's names for the weights.

use super::Architecture;
use crate::error::{Result, bail, ensure, error};
use crate::formats::json;
use crate::ir::{Binary, DType, Value};
use crate::nn::Layers;
use crate::ops::activation;
use crate::ops::attention::{Attend, attention};

#[derive(Clone)]
pub(crate) struct BertConfig {
    pub hidden: usize,
    pub positions: usize,
    vocabulary: usize,
    token_types: usize,
    layers: usize,
    heads: usize,
    intermediate: usize,
    eps: f64,
    hidden_dropout: f64,
    attention_dropout: f64,
    activation: fn(Value) -> Value,
}

impl BertConfig {
    pub fn parse(text: &str) -> Result<Self> {
        let config = json::parse(text, "the config")?;
        let named = |key: &str| config.get(key).and_then(json::text);
        if let Some(found) = named("model_type").or(named("architecture")).filter(|&found| found != "bert") {
            bail!(Unsupported, "the architecture \"{found}\" is not supported: expected \"bert\"");
        }
        if let Some(found) = named("position_embedding_type").filter(|&found| found != "absolute") {
            bail!(Unsupported, "position_embedding_type \"{found}\" is not supported: expected \"absolute\"");
        }
        ensure!(
            !matches!(config.get("is_decoder"), Some(json::Value::Bool(true))),
            Unsupported,
            "a BERT decoder is not supported"
        );
        let activation: fn(Value) -> Value = match named("hidden_act").unwrap_or("gelu") {
            "gelu" | "gelu_python" => |x| activation::gelu(x, false),
            "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => |x| activation::gelu(x, true),
            "relu" => |x| x.relu(),
            "silu" | "swish" => |x| x * x.sigmoid(),
            other => bail!(Unsupported, "hidden_act \"{other}\" is not supported"),
        };
        let size = |key: &str, default: Option<u64>, most: u64| {
            let found = config.get(key).map_or(default, json::whole).filter(|size| (1..=most).contains(size));
            found
                .map(|size| size as usize)
                .ok_or_else(|| error!(Format, "the config needs {key}, a whole number from 1 to {most}"))
        };
        let (hidden, heads) = (size("hidden_size", None, 1 << 16)?, size("num_attention_heads", None, 1 << 16)?);
        ensure!(hidden % heads == 0, Format, "hidden_size {hidden} cannot be split into {heads} attention heads");
        Ok(Self {
            hidden,
            heads,
            activation,
            positions: size("max_position_embeddings", Some(512), 1 << 24)?,
            vocabulary: size("vocab_size", None, 1 << 24)?,
            token_types: size("type_vocab_size", Some(2), 1 << 24)?,
            layers: size("num_hidden_layers", None, 256)?,
            intermediate: size("intermediate_size", None, 1 << 24)?,
            eps: config.get("layer_norm_eps").and_then(json::number).unwrap_or(1e-12),
            hidden_dropout: config.get("hidden_dropout_prob").and_then(json::number).unwrap_or(0.1),
            attention_dropout: config.get("attention_probs_dropout_prob").and_then(json::number).unwrap_or(0.1),
        })
    }

    fn layer<'g>(&self, nn: Layers<'g>, name: &str, x: Value<'g>, mask: Value<'g>) -> Result<Value<'g>> {
        let linear = |part: &str, x, features| nn.linear(&format!("{name}.{part}"), x, features, true);
        let norm = |part: &str, x| nn.layer_norm(&format!("{name}.{part}.LayerNorm"), x, self.eps);
        let split = [x.size(0), x.size(1), self.heads, self.hidden / self.heads];
        let heads = |part: &str| {
            linear(&format!("attention.self.{part}"), x, self.hidden).map(|y| y.reshape(&split).transpose(1, 2))
        };
        let output = |part: &str, x| dropout(nn, linear(part, x, self.hidden)?, self.hidden_dropout);
        let operands = [heads("query")?, heads("key")?, heads("value")?];
        let rate = if nn.training { self.attention_dropout } else { 0.0 };
        let dropout = nn.attention_dropout(rate).map_err(|cause| cause.within("the config's dropout"))?;
        let attended = attention(operands, Attend { mask: Some(mask), dropout, ..Attend::default() })?;
        let merged = attended.transpose(1, 2).reshape(&x.shape());
        let x = norm("attention.output", output("attention.output.dense", merged)? + x)?;
        let wide = (self.activation)(linear("intermediate.dense", x, self.intermediate)?);
        norm("output", output("output.dense", wide)? + x)
    }
}

/// A config's bad rate matters only to training.
fn dropout<'g>(nn: Layers<'g>, x: Value<'g>, rate: f64) -> Result<Value<'g>> {
    if nn.training { nn.dropout(x, rate).map_err(|cause| cause.within("the config's dropout")) } else { Ok(x) }
}

impl Architecture for BertConfig {
    /// Ids, mask, token types and positions.
    fn example(&self) -> Vec<(Vec<usize>, DType)> {
        vec![(vec![self.positions.min(32)], DType::I32); 4]
    }

    fn forward<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>> {
        let &[ids, mask, types, positions] = inputs else { bail!(Argument, "BERT takes four inputs") };
        let shape = ids.shape();
        ensure!(shape.len() == 2, Shape, "the token ids must be [batch, length], not {shape:?}");
        ensure!(
            (1..=self.positions).contains(&shape[1]),
            Shape,
            "the length must be from 1 to this model's limit of {}, not {}",
            self.positions,
            shape[1]
        );
        for other in inputs {
            ensure!(
                other.shape() == shape,
                Shape,
                "every input must have the token ids' shape {shape:?}, not {:?}",
                other.shape()
            );
        }
        let embed =
            |part: &str, ids, rows| nn.embedding(&format!("embeddings.{part}_embeddings"), ids, rows, self.hidden);
        let sum = embed("word", ids, self.vocabulary)? + embed("token_type", types, self.token_types)?;
        let mut x =
            nn.layer_norm("embeddings.LayerNorm", sum + embed("position", positions, self.positions)?, self.eps)?;
        x = dropout(nn, x, self.hidden_dropout)?;
        // Added, as the transformers library does.
        let mask =
            mask.select(mask.float().filled(0.0), f64::from(f32::MIN) / 2.0).reshape(&[shape[0], 1, 1, shape[1]]);
        for layer in 0..self.layers {
            x = self.layer(nn, &format!("encoder.layer.{layer}"), x, mask)?;
        }
        Ok(x)
    }

    fn weight_name(&self, name: &str) -> String {
        let name = name.strip_prefix("bert.").unwrap_or(name);
        let renamed = |old: &str, new: &str| name.strip_suffix(old).map(|stem| [stem, new].concat());
        renamed(".gamma", ".weight").or_else(|| renamed(".beta", ".bias")).unwrap_or_else(|| name.into())
    }
}

/// One vector for each sequence: its first token's with `cls`, else the mean over its mask.
pub(crate) fn pool<'g>(hidden: Value<'g>, mask: Value<'g>, cls: bool, normalize: bool) -> Value<'g> {
    let pooled = if cls {
        hidden.slice(1, 0, 1, 1)
    } else {
        let kept = mask.ne(0.0).float().reshape(&hidden.shape_with(2, 1));
        (hidden * kept).sum(&[1]) / kept.sum(&[1]).binary(Binary::Max, 1e-9)
    };
    let pooled = pooled.reshape(&[hidden.size(0), hidden.size(2)]);
    if normalize { pooled / (pooled * pooled).sum(&[1]).sqrt().binary(Binary::Max, 1e-12) } else { pooled }
}
