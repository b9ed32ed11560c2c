//! Text encoders: BERT and its relatives, with the transformers library's names for the weights.

use super::Architecture;
use super::config::{Activation, Config, dropout};
use super::description::{Describe, Description};
use super::head::{Dense, Head};
use super::pretrained::{Body, Parts, Task};
use super::transformer::{Keys, Names, Transformer, USUAL_KEYS};
use crate::error::{Result, bail, ensure};
use crate::ir::{Binary, DType, Value, check_shape};
use crate::nn::Layers;
use crate::ops::scan;

/// The config of BERT, whose head reads the pooler.
pub(super) fn bert(config: &Config, task: Task) -> Result<Parts> {
    let encoder = Encoder::read(config, &USUAL_KEYS, &BERT, task.prefix("bert."), 30522)?;
    let rate = config.number("classifier_dropout", encoder.dropout)?;
    let pooler = Dense { name: "bert.pooler.dense", dropout: 0.0, activation: Activation::Tanh };
    encoder.with_head(config, task, "Bert", (pooler, "classifier"), rate)
}

/// BERT without token types or a pooler, under other names.
pub(super) fn distilbert(config: &Config, task: Task) -> Result<Parts> {
    let mut encoder = Encoder::read(config, &DISTILBERT_KEYS, &DISTILBERT, task.prefix("distilbert."), 30522)?;
    encoder.token_types = 0;
    encoder.transformer.layers = config.count(DISTILBERT_KEYS.layers, 6, 256)?;
    encoder.transformer.eps = 1e-12;
    encoder.transformer.branch_dropout[0] = 0.0;
    let rate = if task == Task::Tokens { encoder.dropout } else { config.number("seq_classif_dropout", 0.2)? };
    let dense = Dense { name: "pre_classifier", dropout: 0.0, activation: Activation::Relu };
    Ok(Parts { unused: "", ..encoder.with_head(config, task, "DistilBert", (dense, "classifier"), rate)? })
}

/// BERT with positions that count from the padding token's id.
pub(super) fn roberta(config: &Config, task: Task) -> Result<Parts> {
    let mut encoder = Encoder::read(config, &USUAL_KEYS, &BERT, task.prefix("roberta."), 50265)?;
    encoder.padding = Some(config.number("pad_token_id", 1.0)? as usize);
    let rate = config.number("classifier_dropout", encoder.dropout)?;
    encoder.with_head(config, task, "Roberta", roberta_head(rate), rate)
}

pub(super) fn xlm_roberta(config: &Config, task: Task) -> Result<Parts> {
    Ok(Parts { class: "XLMRoberta", ..roberta(config, task)? })
}

/// RoBERTa without token types, and with a learnt bias for how far apart two tokens are.
pub(super) fn mpnet(config: &Config, task: Task) -> Result<Parts> {
    let mut encoder = Encoder::read(config, &USUAL_KEYS, &MPNET, task.prefix("mpnet."), 30527)?;
    encoder.token_types = 0;
    encoder.padding = Some(1);
    encoder.distance_buckets = config.size("relative_attention_num_buckets", 32)?;
    ensure!(encoder.distance_buckets >= 32, Unsupported, "relative_attention_num_buckets must be at least 32");
    let rate = encoder.dropout;
    encoder.with_head(config, task, "MPNet", roberta_head(rate), rate)
}

fn roberta_head(dropout: f64) -> (Dense, &'static str) {
    (Dense { name: "classifier.dense", dropout, activation: Activation::Tanh }, "classifier.out_proj")
}

pub(super) const BERT: Names = Names {
    layer: "encoder.layer.",
    query: "attention.self.query",
    key: "attention.self.key",
    value: "attention.self.value",
    attention_output: "attention.output.dense",
    attention_norm: "attention.output.LayerNorm",
    mlp_gate: "",
    mlp_input: "intermediate.dense",
    mlp_output: "output.dense",
    mlp_norm: "output.LayerNorm",
};

const MPNET: Names = Names {
    query: "attention.attn.q",
    key: "attention.attn.k",
    value: "attention.attn.v",
    attention_output: "attention.attn.o",
    attention_norm: "attention.LayerNorm",
    ..BERT
};

const DISTILBERT: Names = Names {
    layer: "transformer.layer.",
    query: "attention.q_lin",
    key: "attention.k_lin",
    value: "attention.v_lin",
    attention_output: "attention.out_lin",
    attention_norm: "sa_layer_norm",
    mlp_gate: "",
    mlp_input: "ffn.lin1",
    mlp_output: "ffn.lin2",
    mlp_norm: "output_layer_norm",
};

const DISTILBERT_KEYS: Keys = Keys {
    width: "dim",
    layers: "n_layers",
    heads: "n_heads",
    mlp_width: "hidden_dim",
    activation: "activation",
    dropout: "dropout",
    attention_dropout: "attention_dropout",
};

/// The least distance in each of the buckets of MPNet's attention bias that hold several.
const WIDER_BUCKETS_START: [usize; 7] = [12, 16, 23, 32, 46, 64, 91];

struct Encoder {
    transformer: Transformer,
    vocabulary: usize,
    positions: usize,
    /// 0 for an architecture that has none.
    token_types: usize,
    /// The padding token's id, where positions count on from it and skip it.
    padding: Option<usize>,
    /// The rows of MPNet's table of attention biases, or 0.
    distance_buckets: usize,
    /// Of the embeddings.
    dropout: f64,
}

impl Encoder {
    fn read(config: &Config, keys: &Keys, names: &'static Names, prefix: &str, vocabulary: usize) -> Result<Self> {
        config.expect("position_embedding_type", "absolute")?;
        config.expect_off("is_decoder")?;
        Ok(Self {
            transformer: Transformer::read(config, keys, names, prefix, 0.1, 1e-12)?,
            vocabulary: config.size("vocab_size", vocabulary)?,
            positions: config.size("max_position_embeddings", 512)?,
            token_types: config.size("type_vocab_size", 2)?,
            padding: None,
            distance_buckets: 0,
            dropout: config.number(keys.dropout, 0.1)?,
        })
    }

    /// `for_sequences` is the dense layer and the last layer's name in a head for whole texts.
    fn with_head(
        self,
        config: &Config,
        task: Task,
        class: &'static str,
        for_sequences: (Dense, &'static str),
        dropout: f64,
    ) -> Result<Parts> {
        let (dense, output) =
            if task == Task::Tokens { (None, "classifier") } else { (Some(for_sequences.0), for_sequences.1) };
        Ok(Parts {
            class,
            head: Head { dense, dropout, output, deviation: Some(config.number("initializer_range", 0.02)? as f32) },
            layer: self.transformer.name(self.transformer.names.layer),
            unused: if task.has_head() { "" } else { "pooler.dense" },
            width: self.transformer.width,
            longest: self.longest(),
            body: Box::new(self),
        })
    }

    fn longest(&self) -> usize {
        self.positions.saturating_sub(self.padding.map_or(0, |id| id.saturating_add(1)))
    }

    /// The inputs are the ids and the mask, then the token types if it has them, and then perhaps the positions.
    fn encode<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>], first_only: bool) -> Result<Value<'g>> {
        let &[ids, mask, ..] = inputs else { bail!(Argument, "a text model takes ids and a mask") };
        let (shape, longest) = (ids.shape(), self.longest());
        ensure!(shape.len() == 2, Shape, "the token ids must be [batch, length], not {shape:?}");
        let length = shape[1];
        ensure!(
            (1..=longest).contains(&length),
            Shape,
            "the length must be from 1 to this model's limit of {longest}, not {length}"
        );
        for other in inputs.iter().map(|other| other.shape()) {
            ensure!(other == shape, Shape, "every input must have the token ids' shape {shape:?}, not {other:?}");
        }

        let Transformer { width, eps, .. } = self.transformer;
        let embed = |table: &str, ids, rows| nn.embedding(&self.transformer.name(table), ids, rows, width);
        let mut sum = embed("embeddings.word_embeddings", ids, self.vocabulary)?;
        if let Some(&types) = inputs.get(2) {
            sum = sum + embed("embeddings.token_type_embeddings", types, self.token_types)?;
        }
        let positions = match (inputs.get(3), self.padding) {
            (Some(&given), _) => given,
            (None, None) => ids.graph.iota(&[length]),
            (None, Some(padding)) => {
                let is_token = ids.ne(padding as f64);
                scan::cumsum(is_token, 1)? * is_token + padding as f64
            }
        };
        sum = sum + embed("embeddings.position_embeddings", positions, self.positions)?;
        let x = dropout(nn, nn.layer_norm(&self.transformer.name("embeddings.LayerNorm"), sum, eps)?, self.dropout)?;

        // Added, as the transformers library does.
        let masked = mask.select(mask.float().filled(0.0), f64::from(f32::MIN) / 2.0);
        let mut bias = masked.reshape(&[shape[0], 1, 1, length]);
        if self.distance_buckets > 0 {
            check_shape(&[shape[0], self.transformer.heads, length, length])?;
            bias = bias + self.distance_bias(nn, ids.graph.iota(&[length]))?;
        }
        self.transformer.forward(nn, x, Some(bias), first_only)
    }

    /// [heads, queries, keys]. Each direction has a bucket for each distance below 8, and eight that widen
    /// geometrically.
    fn distance_bias<'g>(&self, nn: Layers<'g>, positions: Value<'g>) -> Result<Value<'g>> {
        let ahead = positions - positions.reshape(&[positions.count(), 1]);
        let distance = ahead.binary(Binary::Max, ahead * -1.0);
        let mut bucket = distance.binary(Binary::Min, 8.0) + ahead.gt(0.0) * 16.0;
        for start in WIDER_BUCKETS_START {
            bucket = bucket + distance.gt((start - 1) as f64);
        }
        let name = self.transformer.name("encoder.relative_attention_bias");
        Ok(nn.embedding(&name, bucket, self.distance_buckets, self.transformer.heads)?.permute(&[2, 0, 1]))
    }
}

impl Architecture for Encoder {
    fn example(&self) -> Vec<(Vec<usize>, DType)> {
        vec![(vec![self.longest().min(32)], DType::I32); 2 + usize::from(self.token_types > 0)]
    }

    fn forward<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>> {
        self.encode(nn, inputs, false)
    }
}

impl Describe for Encoder {
    fn describe(&self) -> Description {
        Description::record(&[
            ("kind", &"text"),
            ("transformer", &self.transformer),
            ("vocabulary", &self.vocabulary),
            ("positions", &self.positions),
            ("tokenTypes", &self.token_types),
            ("padding", &self.padding),
            ("distanceBuckets", &self.distance_buckets),
            ("widerBucketsStart", &WIDER_BUCKETS_START.to_vec()),
        ])
    }
}

impl Body for Encoder {
    fn features<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>> {
        let first = self.encode(nn, inputs, true)?;
        Ok(first.reshape(&[first.size(0), first.size(2)]))
    }
}
