//! Reads a language model from its config.json. A missing setting has transformers' default.

use super::{
    Format, GPT2, LLAMA, Language, MOST_HEADS, MOST_LAYERS, MOST_ROWS, WIDEST, gpt2_block, llama_block,
    unknown_architecture,
};
use crate::error::{Result, ensure};
use crate::formats::json;
use crate::models::config::Config;
use crate::models::rotation;

impl Language {
    pub fn from_config(text: &str) -> Result<Self> {
        let config = Config(json::parse(text, "the config")?);
        config.expect_off("quantization_config")?;
        ensure!(config.flag("is_causal", true)?, Unsupported, "a language model's is_causal must be true");
        match &config.text("model_type", "unnamed")?[..] {
            name @ ("llama" | "qwen2" | "qwen3") => llama(&config, name),
            "gpt2" => gpt2(&config),
            other => Err(unknown_architecture(other)),
        }?
        .checked()
    }
}

fn llama(config: &Config, name: &str) -> Result<Language> {
    let [vocabulary, mlp_width, longest] = if name == "llama" { [32000, 11008, 2048] } else { [151_936, 22016, 32768] };
    let (width, heads) =
        (config.count("hidden_size", 4096, WIDEST)?, config.count("num_attention_heads", 32, MOST_HEADS)?);
    let layers = config.count("num_hidden_layers", 32, MOST_LAYERS)?;
    let sizes = [layers, width, heads, config.count("intermediate_size", mlp_width, MOST_ROWS)?];
    let mut block = llama_block(sizes, config.activation("hidden_act", "silu")?, config.number("rms_norm_eps", 1e-6)?);
    block.key_heads = config.count("num_key_value_heads", heads, MOST_HEADS)?;
    block.head_width = config.count("head_dim", if name == "qwen3" { 128 } else { width / heads }, WIDEST)?;
    block.head_norm = name == "qwen3";
    block.attention_output_bias = name != "qwen2" && config.flag("attention_bias", false)?;
    block.query_key_value_bias = name == "qwen2" || block.attention_output_bias;
    block.mlp_bias = name == "llama" && config.flag("mlp_bias", false)?;

    let trained = config.count("max_position_embeddings", longest, 1 << 30)?;
    // A sliding window hides nothing in a sequence that is no longer than itself.
    let slides = name != "llama" && config.flag("use_sliding_window", false)?;
    Ok(Language {
        family: &LLAMA,
        vocabulary: config.count("vocab_size", vocabulary, MOST_ROWS)?,
        longest: if slides { config.size("sliding_window", 4096)?.min(trained) } else { trained },
        frequencies: rotation::read(config, block.head_width, trained)?,
        has_divisors: false,
        is_tied: config.flag("tie_word_embeddings", false)?,
        format: Format::Safetensors,
        transformer: block,
    })
}

fn gpt2(config: &Config) -> Result<Language> {
    for setting in ["add_cross_attention", "scale_attn_by_inverse_layer_idx", "pruned_heads"] {
        config.expect_off(setting)?;
    }
    // transformers takes either name.
    let count = |own: &str, usual: &str, default, most| config.count(usual, config.count(own, default, most)?, most);
    let (width, heads) =
        (count("n_embd", "hidden_size", 768, WIDEST)?, count("n_head", "num_attention_heads", 12, MOST_HEADS)?);
    let layers = count("n_layer", "num_hidden_layers", 12, MOST_LAYERS)?;
    let sizes = [layers, width, heads, config.count("n_inner", 4 * width, MOST_ROWS)?];
    let mut block = gpt2_block(
        sizes,
        config.activation("activation_function", "gelu_new")?,
        config.number("layer_norm_epsilon", 1e-5)?,
    )?;
    block.scale = (!config.flag("scale_attn_weights", true)?).then_some(1.0);
    Ok(Language {
        family: &GPT2,
        transformer: block,
        vocabulary: config.count("vocab_size", 50257, MOST_ROWS)?,
        longest: count("n_positions", "max_position_embeddings", 1024, MOST_ROWS)?,
        frequencies: Vec::new(),
        has_divisors: false,
        is_tied: config.flag("tie_word_embeddings", true)?,
        format: Format::Safetensors,
    })
}
