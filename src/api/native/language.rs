//! Language models, which continue a sequence of token ids.

use std::path::Path;

use super::language_files::{read_folder, read_gguf};
use crate::api::{Shape, Tensor};
use crate::backend::{Device, Host, Pending};
use crate::error::{Result, ensure};
use crate::ir::{DType, Precision, check_shape};
use crate::nn::sampling::Sampling;
use crate::runtime::language::{Generator, token_in};
use crate::runtime::{Port, Session, devices};

/// How a [`LanguageModel`] is loaded. By default it is on the CPU, and safetensors are quantised to [`Precision::Q8`].
#[derive(Clone, Debug)]
pub struct LanguageOptions {
    device: Device,
    precision: Option<Precision>,
    context_length: Option<usize>,
}

impl Default for LanguageOptions {
    fn default() -> Self {
        Self { device: Device::Cpu, precision: None, context_length: None }
    }
}

impl LanguageOptions {
    /// Runs on another device.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Stores safetensors' matrices in this precision. A GGUF file keeps its own types, and refuses it.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// The most tokens in a prompt and its continuation together. By default it is the model's limit, or 4,096 if that
    /// is less.
    pub fn context_length(self, tokens: usize) -> Self {
        Self { context_length: Some(tokens), ..self }
    }
}

/// How tokens are chosen, with transformers' meanings. By default the likeliest is taken, until an end token or a full
/// context.
#[derive(Clone, Debug)]
pub struct GenerateOptions {
    sampling: Sampling,
    max_tokens: usize,
    end_tokens: Option<Vec<u32>>,
}

impl Default for GenerateOptions {
    fn default() -> Self {
        Self { sampling: Sampling::GREEDY, max_tokens: usize::MAX, end_tokens: None }
    }
}

impl GenerateOptions {
    /// Stops after this many new tokens.
    pub fn max_tokens(self, max_tokens: usize) -> Self {
        Self { max_tokens, ..self }
    }

    /// Stops after any of these, in place of the model's own.
    pub fn end_tokens(self, ids: &[u32]) -> Self {
        Self { end_tokens: Some(ids.to_vec()), ..self }
    }

    /// Above 0, tokens are drawn at random.
    pub fn temperature(self, temperature: f64) -> Self {
        Self { sampling: Sampling { temperature, ..self.sampling }, ..self }
    }

    /// Draws among this many of the likeliest. It is 50 by default, and 0 keeps them all.
    pub fn top_k(self, top_k: usize) -> Self {
        Self { sampling: Sampling { top_k, ..self.sampling }, ..self }
    }

    /// Draws among the fewest tokens whose probabilities add up to this.
    pub fn top_p(self, top_p: f64) -> Self {
        Self { sampling: Sampling { top_p, ..self.sampling }, ..self }
    }

    /// Draws among the tokens that have at least this share of the likeliest one's probability.
    pub fn min_p(self, min_p: f64) -> Self {
        Self { sampling: Sampling { min_p, ..self.sampling }, ..self }
    }

    /// Above 1, makes the tokens that have occurred less likely.
    pub fn repetition_penalty(self, repetition_penalty: f64) -> Self {
        Self { sampling: Sampling { repetition_penalty, ..self.sampling }, ..self }
    }

    /// Decides the draws. It is 0 by default.
    pub fn seed(self, seed: u32) -> Self {
        Self { sampling: Sampling { seed, ..self.sampling }, ..self }
    }
}

/// Llama, Qwen2, Qwen3 or GPT-2. Tokenizing and chat templates are left to the caller.
///
/// ```
/// use rlx::{GenerateOptions, LanguageModel, LanguageOptions};
///
/// # let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/language/llama");
/// let mut model = LanguageModel::load(folder, LanguageOptions::default())?;
/// let tokens = model.generate(&[5, 80, 41], &GenerateOptions::default().temperature(0.8).max_tokens(8))?;
/// assert!((1..=8).contains(&tokens.len()));
/// # Ok::<(), rlx::Error>(())
/// ```
pub struct LanguageModel {
    generator: Generator,
    end_tokens: Vec<u32>,
}

fn wait_for(words: Pending<Host>) -> Result<Vec<u32>> {
    Ok(Tensor::read(&Port { shape: Vec::new(), dtype: DType::I32 }, words)?.words)
}

impl LanguageModel {
    /// Loads a folder that has a `config.json` and safetensors weights, or a GGUF file, which may be one of several splits.
    pub fn load(path: impl AsRef<Path>, options: LanguageOptions) -> Result<Self> {
        let (path, LanguageOptions { device, precision, context_length }) = (path.as_ref(), options);
        devices::reopen(device);
        let session = Session::new(device, 0)?;
        let (loader, end_tokens) = if path.is_file() {
            ensure!(precision.is_none(), Argument, "a GGUF file keeps its own types, so it takes no precision");
            read_gguf(&session, path, context_length)?
        } else {
            ensure!(path.is_dir(), Unavailable, "{}: there is no such file or folder", path.display());
            read_folder(&session, path, precision.unwrap_or(Precision::Q8), context_length)?
        };
        Ok(Self { generator: loader.finish().map_err(|cause| cause.within(&path.display().to_string()))?, end_tokens })
    }

    /// The most tokens in a prompt and its continuation together.
    pub fn context_length(&self) -> usize {
        self.generator.context()
    }

    /// The number of token ids.
    pub fn vocabulary(&self) -> usize {
        self.generator.vocabulary()
    }

    /// The new tokens, an end token included. What the prompt shares with the last call is not computed again.
    pub fn generate(&mut self, prompt: &[u32], options: &GenerateOptions) -> Result<Vec<u32>> {
        self.stream(prompt, options)?.collect()
    }

    /// Computes the prompt, and then the same tokens one at a time, as they are asked for.
    pub fn stream<'a>(
        &'a mut self,
        prompt: &[u32],
        options: &GenerateOptions,
    ) -> Result<impl Iterator<Item = Result<u32>> + use<'a>> {
        let generator = &mut self.generator;
        options.sampling.sampler(generator.vocabulary())?;
        generator.begin(prompt, true)?;
        while generator.left() > 0 {
            generator.prefill()?;
        }
        generator.start_sampling(&options.sampling)?;
        let ends = options.end_tokens.as_ref().unwrap_or(&self.end_tokens).clone();
        let mut left = options.max_tokens.min(generator.context() - prompt.len());
        Ok(std::iter::from_fn(move || {
            left = left.checked_sub(1)?;
            let token = generator.next().and_then(wait_for).and_then(|words| token_in(words[0]));
            token.iter().for_each(|&id| generator.accept(id));
            if !token.as_ref().is_ok_and(|id| !ends.contains(id)) {
                left = 0;
            }
            Some(token)
        }))
    }

    /// The scores of the token after each of these, as `[tokens, vocabulary]`.
    pub fn logits(&mut self, ids: &[u32]) -> Result<Tensor> {
        let (shape, mut words) = ([ids.len(), self.vocabulary()], Vec::new());
        check_shape(&shape)?;
        self.generator.begin(ids, false)?;
        while self.generator.left() > 0 {
            words.extend(wait_for(self.generator.prefill_logits()?)?);
        }
        Ok(Tensor { shape: Shape::new(&shape, DType::F32), words })
    }
}
