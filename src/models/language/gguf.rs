//! Reads a language model from a GGUF file's metadata, and turns llama.cpp's names into those of transformers.

use super::{
    Format, GPT2, HEAD, LLAMA, Language, MOST_HEADS, MOST_LAYERS, MOST_ROWS, Order, WIDEST, gpt2_block, llama_block,
    unknown_architecture,
};
use crate::error::{Result, bail, ensure, error};
use crate::formats::gguf::{Gguf, Metadata};
use crate::models::config::Activation;
use crate::models::rotation;
use crate::models::transformer::{HEAD_NORMS, Transformer};

/// The metadata whose keys start with the architecture's name.
struct Settings<'a> {
    file: &'a Gguf,
    architecture: &'a str,
}

impl Settings<'_> {
    fn get(&self, key: &str) -> Option<Metadata<'_>> {
        self.file.get(&[self.architecture, key].join("."))
    }

    fn number(&self, key: &str, default: f64) -> Result<f64> {
        match self.get(key) {
            None => Ok(default),
            Some(Metadata::Number(number)) => Ok(number),
            Some(_) => bail!(Format, "the GGUF's {}.{key} must be a number", self.architecture),
        }
    }

    /// From 1 to `most`. With a default of 0, the file must have it.
    fn count(&self, key: &str, default: usize, most: usize) -> Result<usize> {
        let found = self.number(key, default as f64)?;
        let fits = (1.0..=most as f64).contains(&found) && found.fract() == 0.0;
        ensure!(fits, Format, "the GGUF needs {}.{key}, a whole number from 1 to {most}", self.architecture);
        Ok(found as usize)
    }

    fn vocabulary(&self) -> Result<usize> {
        let embedding = self.file.tensors.iter().find(|tensor| tensor.name == "token_embd.weight");
        let rows = embedding.and_then(|tensor| tensor.shape.first().copied());
        let tokens =
            if let Some(Metadata::List(tokens)) = self.file.get("tokenizer.ggml.tokens") { tokens.len() } else { 0 };
        self.count("vocab_size", rows.unwrap_or(tokens), MOST_ROWS)
    }

    /// The rest of Llama's block, and the rope's frequencies.
    fn llama(&self, sizes @ [_, width, heads, _]: [usize; 4]) -> Result<(Transformer, Vec<f32>)> {
        ensure!(self.number("expert_count", 0.0)? == 0.0, Unsupported, "a mixture of experts is not supported");
        let mut block = llama_block(sizes, Activation::Silu, self.number("attention.layer_norm_rms_epsilon", 1e-5)?);
        block.key_heads = self.count("attention.head_count_kv", heads, MOST_HEADS)?;
        block.head_width = self.count("attention.key_length", width / heads, WIDEST)?;
        for key in ["attention.value_length", "rope.dimension_count"] {
            let is_usual = self.count(key, block.head_width, WIDEST)? == block.head_width;
            ensure!(is_usual, Unsupported, "{key} is supported only at a head's width, {}", block.head_width);
        }
        block.head_norm = self.architecture == "qwen3";

        let factor = self.number("rope.scaling.factor", self.number("rope.scale_linear", 0.0)?)?;
        let slowing = match self.get("rope.scaling.type") {
            Some(Metadata::Text(kind)) if kind == "none" => 1.0,
            Some(Metadata::Text(kind)) if kind != "linear" => {
                bail!(Unsupported, "rope scaling \"{kind}\" is not supported: expected linear")
            }
            _ if factor == 0.0 => 1.0,
            _ => factor,
        };
        let frequencies = rotation::frequencies(block.head_width, self.number("rope.freq_base", 1e4)?, slowing)?;
        Ok((block, frequencies))
    }
}

impl Language {
    /// Of a split model, this is the first file.
    pub fn from_gguf(file: &Gguf) -> Result<Self> {
        let Some(Metadata::Text(architecture)) = file.get("general.architecture") else {
            return Err(error!(
                Format,
                "the GGUF has no general.architecture; of a split model, the first file has it"
            ));
        };
        if !["llama", "qwen2", "qwen3", "gpt2"].contains(&&*architecture) {
            return Err(unknown_architecture(&architecture));
        }
        let settings = Settings { file, architecture: &architecture };
        let sizes = [
            settings.count("block_count", 0, MOST_LAYERS)?,
            settings.count("embedding_length", 0, WIDEST)?,
            settings.count("attention.head_count", 0, MOST_HEADS)?,
            settings.count("feed_forward_length", 0, MOST_ROWS)?,
        ];
        let is_gpt2 = architecture == "gpt2";
        let (transformer, frequencies) = if is_gpt2 {
            let eps = settings.number("attention.layer_norm_epsilon", 1e-5)?;
            (gpt2_block(sizes, Activation::GeluTanh, eps)?, Vec::new())
        } else {
            settings.llama(sizes)?
        };
        let model = Self {
            family: if is_gpt2 { &GPT2 } else { &LLAMA },
            transformer,
            vocabulary: settings.vocabulary()?,
            longest: settings.count("context_length", 0, if is_gpt2 { MOST_ROWS } else { 1 << 30 })?,
            frequencies,
            has_divisors: true,
            is_tied: false,
            format: Format::Gguf { interleaved: architecture == "llama" },
        };
        model.checked()
    }

    pub(super) fn weight_in_gguf(&self, tensor: &str, interleaved: bool) -> (String, Order) {
        let (blocks, names) = (&self.transformer, &self.family.names);
        let (stem, kind) = tensor.rsplit_once('.').unwrap_or_default();
        let in_layer = stem.strip_prefix("blk.").and_then(|rest| rest.split_once('.'));
        let Some((Ok(layer), part)) = in_layer.map(|(layer, part)| (layer.parse(), part)) else {
            let layer = match stem {
                "token_embd" => blocks.name(self.family.embedding),
                "position_embd" => blocks.name(self.family.positions),
                "output_norm" => blocks.name(self.family.final_norm),
                "output" => HEAD.into(),
                _ => stem.into(),
            };
            return ([&layer, kind].join("."), Order::Same);
        };
        let parts = [
            ("attn_q", names.query),
            ("attn_qkv", names.query),
            ("attn_k", names.key),
            ("attn_v", names.value),
            ("attn_q_norm", HEAD_NORMS[0]),
            ("attn_k_norm", HEAD_NORMS[1]),
            ("attn_output", names.attention_output),
            ("attn_norm", names.attention_norm),
            ("ffn_gate", names.mlp_gate),
            ("ffn_up", names.mlp_input),
            ("ffn_down", names.mlp_output),
            ("ffn_norm", names.mlp_norm),
        ];
        let ours = parts.iter().find(|(theirs, _)| *theirs == part).map_or(part, |(_, ours)| ours);
        let is_rotated = interleaved && matches!(part, "attn_q" | "attn_k");
        (
            blocks.name_in_layer(layer, &[ours, kind].join(".")),
            if is_rotated { Order::Interleaved(blocks.head_width) } else { Order::Same },
        )
    }
}
