//! A language model on its way from files to a device.

use std::rc::Rc;

use super::Generator;
use super::weights::Bands;
use crate::backend::Device;
use crate::error::{Result, ensure};
use crate::formats::Bytes;
use crate::formats::safetensors::Entry;
use crate::ir::{DType, Precision};
use crate::memory;
use crate::models::language::Language;
use crate::runtime::{Session, Variable};

/// A cache for all that a model can take would often be larger than its weights.
const DEFAULT_CONTEXT: usize = 4096;
/// No browser says how much memory its GPU has, so there a model is refused only past this.
const MOST_BYTES: u64 = 32 << 30;

pub(crate) struct Loader {
    pub(super) session: Rc<Session>,
    pub(super) model: Language,
    pub(super) weights: Bands,
    /// For each layer, a row for each position.
    pub(super) caches: Vec<Rc<Variable>>,
    pub context: usize,
    /// None for a GGUF file, which keeps its own.
    precision: Option<Precision>,
}

/// Grows wasm's memory in a few steps, and not once for each buffer, since each step may start a garbage collection.
fn reserve(session: &Session, words: u64, what: &str) -> Result<()> {
    if session.device == Device::Cpu { memory::ensure_room(words as usize, 4, what) } else { Ok(()) }
}

impl Loader {
    /// Allocates the cache, once it seems that the weights will fit beside it.
    pub fn new(
        session: &Rc<Session>,
        model: Language,
        precision: Option<Precision>,
        context: Option<usize>,
    ) -> Result<Self> {
        let (context, longest) = (context.unwrap_or(model.longest.min(DEFAULT_CONTEXT)), model.longest);
        ensure!(context > 0, Argument, "the context length must be at least 1");
        ensure!(context <= longest, Limit, "a context length of {context} is past the model's limit of {longest}");
        let (weights, shape) = (Bands::of(&model)?, [context, model.cache_row()]);
        let cache_words = model.layers() as u64 * shape[0] as u64 * shape[1] as u64;
        let words = weights.words_at(&model, precision.unwrap_or(Precision::Q4)) + cache_words;
        let what = format!("the model, with a cache of {} bytes for a context length of {context},", 4 * cache_words);
        session.check_room(words, &what)?;
        ensure!(
            4 * words <= MOST_BYTES,
            Limit,
            "{what} would take {} bytes of memory, past the limit of {MOST_BYTES}",
            4 * words
        );

        reserve(session, cache_words, "the cache")?;
        let cache =
            |_| Variable::new(&session.backend, &shape, DType::F32).map_err(|cause| cause.within("the context length"));
        let caches = (0..model.layers()).map(cache).collect::<Result<_>>()?;
        Ok(Self { session: session.clone(), model, weights, caches, context, precision })
    }

    pub fn vocabulary(&self) -> usize {
        self.model.vocabulary
    }

    /// Checks the tensors of the next file, and makes room for them.
    pub fn expect(&mut self, entries: &[Entry]) -> Result<()> {
        let words = self.weights.expect(&self.model, entries, self.precision)?;
        self.session.check_room(words, "the weights")?;
        reserve(&self.session, words, "the weights")?;
        self.weights.allocate(&self.session)
    }

    /// The bytes that `load` takes at a time, or None for a tensor that is not needed.
    pub fn piece_bytes(&self, tensor: &str) -> Option<usize> {
        self.weights.piece_bytes(tensor)
    }

    /// Takes the next piece of a tensor, which starts `offset` bytes into it.
    pub fn load(&mut self, tensor: &str, offset: u64, piece: Bytes) -> Result<()> {
        self.weights.load(tensor, offset, piece)
    }

    pub fn finish(mut self) -> Result<Generator> {
        self.weights.finish(&mut self.model)?;
        Generator::new(self)
    }
}
