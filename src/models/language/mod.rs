//! Models that predict the next token: an embedding, the transformer's blocks, a norm and a head. `config` reads one
//! from a config.json, and `gguf` from a GGUF file's metadata. Either way, its weights have transformers' names.

mod config;
mod gguf;

use super::config::Activation;
use super::rotation::Rotation;
pub(crate) use super::transformer::Cache;
use super::transformer::{Names, Past, Transformer};
use crate::error::{Error, Result, bail, ensure, error};
use crate::ir::{DType, Precision, Value, check_shape};
use crate::nn::{Init, Layers, Usage};
use crate::ops::as_indices;

/// Bounds on a model's sizes, within which their products are safe.
const MOST_LAYERS: usize = 256;
const WIDEST: usize = 1 << 16;
const MOST_HEADS: usize = 1 << 10;
const WIDEST_HEAD: usize = 256;
const MOST_ROWS: usize = 1 << 20;

const HEAD: &str = "lm_head";
/// What each of the rope's frequencies is divided by, which is how a GGUF file has Llama 3's scaling.
const DIVISORS: &str = "rope_freqs.weight";

/// What the files of a family call the parts outside its layers too.
struct Family {
    prefix: &'static str,
    names: Names,
    embedding: &'static str,
    /// The table of learnt positions. Without one, queries and keys are rotated.
    positions: &'static str,
    final_norm: &'static str,
}

static LLAMA: Family = Family {
    prefix: "model.",
    names: Names {
        layer: "layers.",
        query: "self_attn.q_proj",
        key: "self_attn.k_proj",
        value: "self_attn.v_proj",
        attention_output: "self_attn.o_proj",
        attention_norm: "input_layernorm",
        mlp_gate: "mlp.gate_proj",
        mlp_input: "mlp.up_proj",
        mlp_output: "mlp.down_proj",
        mlp_norm: "post_attention_layernorm",
    },
    embedding: "embed_tokens",
    positions: "",
    final_norm: "norm",
};

static GPT2: Family = Family {
    prefix: "transformer.",
    names: Names {
        layer: "h.",
        query: "attn.c_attn",
        key: "",
        value: "",
        attention_output: "attn.c_proj",
        attention_norm: "ln_1",
        mlp_gate: "",
        mlp_input: "mlp.c_fc",
        mlp_output: "mlp.c_proj",
        mlp_norm: "ln_2",
    },
    embedding: "wte",
    positions: "wpe",
    final_norm: "ln_f",
};

pub(crate) struct Language {
    family: &'static Family,
    transformer: Transformer,
    pub vocabulary: usize,
    /// The most tokens in a sequence.
    pub longest: usize,
    /// Of the rope.
    frequencies: Vec<f32>,
    has_divisors: bool,
    /// Whether the head is the embedding.
    is_tied: bool,
    format: Format,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Safetensors,
    /// With `interleaved`, the rows of each head of the query and of the key alternate between its halves.
    Gguf {
        interleaved: bool,
    },
}

/// How a file's tensor differs from the weight that it holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Same,
    Transposed,
    /// In each run of this many rows, the first half's are the even ones.
    Interleaved(usize),
}

impl Language {
    fn checked(self) -> Result<Self> {
        let Transformer { heads, key_heads, head_width, .. } = self.transformer;
        ensure!(
            heads.is_multiple_of(key_heads),
            Format,
            "{heads} attention heads cannot share {key_heads} heads of keys"
        );
        ensure!((1..=WIDEST_HEAD).contains(&head_width), Unsupported, "a head's width must be from 1 to {WIDEST_HEAD}");
        Ok(self)
    }

    pub fn layers(&self) -> usize {
        self.transformer.layers
    }

    pub fn heads(&self) -> usize {
        self.transformer.heads
    }

    pub fn width(&self) -> usize {
        self.transformer.width
    }

    /// The elements that one token takes in one layer's cache.
    pub fn cache_row(&self) -> usize {
        self.transformer.cache_row()
    }

    pub fn is_gguf(&self) -> bool {
        self.format != Format::Safetensors
    }

    /// The weight that a file's tensor holds. A name that is not known is given back.
    pub fn weight_in(&self, tensor: &str) -> (String, Order) {
        let name = match self.format {
            Format::Gguf { interleaved } => return self.weight_in_gguf(tensor, interleaved),
            Format::Safetensors if tensor.starts_with(HEAD) => tensor.into(),
            Format::Safetensors => self.transformer.name(tensor.strip_prefix(self.family.prefix).unwrap_or(tensor)),
        };
        // GPT-2's layers are convolutions of width 1.
        (name, if tensor.contains(".c_") && tensor.ends_with(".weight") { Order::Transposed } else { Order::Same })
    }

    /// For a tied model, the names of its embedding's weight and of its head's. A file may have either, or both.
    pub fn tie(&self) -> Option<[String; 2]> {
        self.is_tied
            .then(|| [self.transformer.name(self.family.embedding), HEAD.into()].map(|layer: String| layer + ".weight"))
    }

    /// The precision of a weight, in a model that is asked for at `wanted`. GPT-2's last norm gives a few huge elements,
    /// which magnify the head's rounding errors: 8 bits there cost over 1% of perplexity. So its head is not quantised.
    pub fn precision_of(&self, weight: &str, wanted: Precision) -> Precision {
        let is_head = weight.starts_with(HEAD) || (self.is_tied && weight.contains(self.family.embedding));
        if is_head && !self.transformer.rms_norm && wanted != Precision::F32 { Precision::F16 } else { wanted }
    }

    /// Whether the files may lack a weight. In GGUF, only that shows that the model has none.
    pub fn is_optional(&self, weight: &str) -> bool {
        let is_spare_bias = self.transformer.rms_norm && weight.ends_with(".bias");
        self.is_gguf() && (weight == DIVISORS || weight.starts_with(HEAD) || is_spare_bias)
    }

    /// Does without an optional weight, and those like it in other layers.
    pub fn go_without(&mut self, weight: &str) {
        let block = &mut self.transformer;
        match weight {
            DIVISORS => self.has_divisors = false,
            _ if weight.starts_with(HEAD) => self.is_tied = true,
            _ if weight.contains(".mlp.") => block.mlp_bias = false,
            _ if weight.contains(block.names.attention_output) => block.attention_output_bias = false,
            _ => block.query_key_value_bias = false,
        }
    }

    /// From i32 ids [length], the first of which is at `position`, to the last block's results [length, width].
    pub fn body<'g>(
        &self,
        nn: Layers<'g>,
        ids: Value<'g>,
        position: Value<'g>,
        cache: Cache<'_, 'g>,
    ) -> Result<Value<'g>> {
        let (x, rotation) = self.embedded(nn, ids, ids.positions(0) + position)?;
        let past = Past { position, rotation, cache };
        Ok(self.transformer.forward_after(nn, x.reshape(&[1, x.size(0), x.size(1)]), &past)?.reshape(&x.shape()))
    }

    /// The same for whole sequences, from a caller's ids [batch, length] to [batch, length, width].
    pub fn body_of_batch<'g>(&self, nn: Layers<'g>, ids: Value<'g>) -> Result<Value<'g>> {
        let &[batch, length] = &ids.shape()[..] else { bail!(Shape, "the token ids must be [batch, length]") };
        let longest = self.longest;
        ensure!(
            (1..=longest).contains(&length),
            Shape,
            "the length must be from 1 to this model's limit of {longest}, not {length}"
        );
        let Transformer { heads, key_heads, head_width, width, mlp_width, .. } = self.transformer;
        check_shape(&[batch, length, (2 * mlp_width).max((heads + 2 * key_heads) * head_width).max(width)])?;
        let ids = as_indices(ids, 0, self.vocabulary as i32, "a token id")?;
        let [ids, positions] = [ids, ids.positions(1).expand(&ids.shape())].map(|all| all.reshape(&[batch * length]));
        let (x, rotation) = self.embedded(nn, ids, positions)?;
        self.transformer.forward_causal(nn, x.reshape(&[batch, length, width]), rotation)
    }

    /// The first block's input [tokens, width], and the rotation if there is one.
    fn embedded<'g>(
        &self,
        nn: Layers<'g>,
        ids: Value<'g>,
        positions: Value<'g>,
    ) -> Result<(Value<'g>, Option<Rotation<'g>>)> {
        let (blocks, width) = (&self.transformer, self.width());
        let x = nn.lookup(&blocks.name(self.family.embedding), ids, [self.vocabulary, width], Usage::Table)?;
        if !self.family.positions.is_empty() {
            // Its few huge values would spoil their blocks, so it is not a table to quantise.
            let table = blocks.name(self.family.positions);
            return Ok((x + nn.lookup(&table, positions, [self.longest, width], Usage::Plain)?, None));
        }
        let pairs = [self.frequencies.len()];
        let mut frequencies = ids.graph.constant(bytemuck::cast_slice(&self.frequencies), &pairs, DType::F32);
        if self.has_divisors {
            frequencies = frequencies / nn.param(DIVISORS.into(), &pairs, Usage::Plain, Init::Constant(1.0))?;
        }
        Ok((x, Some(Rotation::new(positions, frequencies))))
    }

    /// From the body's results to the logits [length, vocabulary].
    pub fn head<'g>(&self, nn: Layers<'g>, x: Value<'g>) -> Result<Value<'g>> {
        let blocks = &self.transformer;
        let layer = if self.is_tied { blocks.name(self.family.embedding) } else { HEAD.into() };
        nn.linears(&[(layer, self.vocabulary)], blocks.norm(nn, &blocks.name(self.family.final_norm), x)?, false)
    }
}

/// The block of Llama and of the Qwens, with every bias.
fn llama_block(sizes: [usize; 4], activation: Activation, eps: f64) -> Transformer {
    Transformer {
        rms_norm: true,
        norm_first: true,
        ..Transformer::new(&LLAMA.names, LLAMA.prefix, sizes, activation, eps)
    }
}

fn gpt2_block(sizes @ [_, width, heads, _]: [usize; 4], activation: Activation, eps: f64) -> Result<Transformer> {
    ensure!(width % heads == 0, Format, "a width of {width} cannot be split into {heads} attention heads");
    Ok(Transformer { norm_first: true, ..Transformer::new(&GPT2.names, GPT2.prefix, sizes, activation, eps) })
}

fn unknown_architecture(name: &str) -> Error {
    error!(
        Unsupported,
        "the architecture \"{name}\" is not supported as a language model: expected llama, qwen2, qwen3 or gpt2"
    )
}
