//! Handles to a GGUF file's header, and to a language model as it loads and then generates.

use std::rc::Rc;

use js_sys::{Array, Promise, Uint8Array, Uint32Array};
use wasm_bindgen::prelude::*;

use super::adapter::{AdapterHandle, adaptable};
use super::attributes::{Attribute, field};
use super::convert::{bytes_of, promise};
use super::files::describe;
use super::session::{SessionHandle, nothing};
use super::store::StoreHandle;
use super::trace::TraceHandle;
use crate::error::{Result, bail};
use crate::formats::gguf::{self, Gguf, Metadata};
use crate::formats::safetensors::Entry;
use crate::ir::Precision;
use crate::memory;
use crate::models::language::Language;
use crate::nn::sampling::Sampling;
use crate::runtime::language::{Generator, Loader, token_in};

#[wasm_bindgen]
pub struct GgufHandle(Gguf);

fn to_js(value: Metadata) -> JsValue {
    match value {
        Metadata::Number(number) => number.into(),
        Metadata::Flag(flag) => flag.into(),
        Metadata::Text(text) => (*text).into(),
        Metadata::List(items) => items.map(to_js).collect::<Array>().into(),
    }
}

#[wasm_bindgen]
impl GgufHandle {
    /// From the start of a file. Nothing if the header goes on past it.
    pub fn parse(start: &Uint8Array) -> Result<Option<GgufHandle>> {
        let start = start.subarray(0, gguf::MAX_HEADER_BYTES as u32);
        memory::ensure_room(start.length() as usize, 2, "the file's header")?;
        Ok(Gguf::parse(start.to_vec())?.map(Self))
    }

    #[wasm_bindgen(unchecked_return_type = "string | number | boolean | (string | number | boolean)[] | undefined")]
    pub fn get(&self, key: &str) -> JsValue {
        self.0.get(key).map_or(JsValue::UNDEFINED, to_js)
    }

    /// Each is [name, dtype, shape, begin, end], with offsets from the start of the file.
    #[wasm_bindgen(unchecked_return_type = "[string, string, number[], number, number][]")]
    pub fn tensors(&self) -> Array {
        describe(&self.0.tensors)
    }
}

/// One of the two is there at a time, unless loading has failed.
#[wasm_bindgen]
pub struct LanguageHandle {
    loader: Option<Loader>,
    generator: Option<Generator>,
    context: usize,
    vocabulary: usize,
}

impl LanguageHandle {
    fn new(session: &SessionHandle, model: Language, precision: Option<Precision>, context: usize) -> Result<Self> {
        let loader = Loader::new(&session.0, model, precision, (context > 0).then_some(context))?;
        Ok(Self { context: loader.context, vocabulary: loader.vocabulary(), loader: Some(loader), generator: None })
    }

    fn loader(&mut self) -> Result<&mut Loader> {
        let Some(loader) = &mut self.loader else { bail!(Argument, "the model has finished loading") };
        Ok(loader)
    }

    fn generator(&mut self) -> Result<&mut Generator> {
        let Some(generator) = &mut self.generator else { bail!(Argument, "the model has not finished loading") };
        Ok(generator)
    }
}

#[wasm_bindgen]
impl LanguageHandle {
    /// A `context` of 0 is the default.
    pub fn from_config(
        session: &SessionHandle,
        config: &str,
        #[wasm_bindgen(unchecked_param_type = "Precision")] precision: &JsValue,
        context: usize,
    ) -> Result<Self> {
        Self::new(session, Language::from_config(config)?, Some(Precision::decode(precision, "precision")?), context)
    }

    pub fn from_gguf(session: &SessionHandle, first: &GgufHandle, context: usize) -> Result<Self> {
        Self::new(session, Language::from_gguf(&first.0)?, None, context)
    }

    pub fn context_length(&self) -> usize {
        self.context
    }

    pub fn vocabulary(&self) -> usize {
        self.vocabulary
    }

    /// Checks the tensors of the next file, and makes room for them.
    pub fn expect(
        &mut self,
        #[wasm_bindgen(unchecked_param_type = "{ name: string; dtype: string; shape: number[] }[]")] tensors: &Array,
    ) -> Result<()> {
        let mut entries = Vec::new();
        for tensor in (0..tensors.length()).map(|at| tensors.get(at)) {
            let (name, dtype) = (field(&tensor, "name")?, field(&tensor, "dtype")?);
            entries.push(Entry { name, dtype, shape: field(&tensor, "shape")?, begin: 0, end: 0 });
        }
        self.loader()?.expect(&entries)
    }

    /// The bytes that `load` takes at a time, or 0 for a tensor that is not needed.
    pub fn piece_bytes(&mut self, tensor: &str) -> Result<usize> {
        Ok(self.loader()?.piece_bytes(tensor).unwrap_or(0))
    }

    pub fn load(&mut self, tensor: &str, offset: f64, piece: &Uint8Array) -> Result<()> {
        self.loader()?.load(tensor, offset as u64, &mut bytes_of(piece))
    }

    /// Compiles.
    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn finish_loading(&mut self) -> Result<Promise> {
        self.generator = self.loader.take().map(Loader::finish).transpose()?;
        Ok(nothing(self.generator()?.compiled()))
    }

    /// Gives the number of tokens that are left to compute, as does `prefill`.
    pub fn begin(&mut self, ids: &[u32], reuse: bool) -> Result<usize> {
        let generator = self.generator()?;
        generator.begin(ids, reuse).map(|()| generator.left())
    }

    pub fn prefill(&mut self) -> Result<usize> {
        let generator = self.generator()?;
        generator.prefill().map(|()| generator.left())
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<Uint32Array>")]
    pub fn prefill_logits(&mut self) -> Result<Promise> {
        self.generator()?.prefill_logits().map(promise)
    }

    pub fn set_sampling(
        &mut self,
        temperature: f64,
        top_k: f64,
        top_p: f64,
        min_p: f64,
        repetition_penalty: f64,
        seed: u32,
    ) -> Result<()> {
        self.generator()?.start_sampling(&Sampling {
            temperature,
            top_k: top_k as usize,
            top_p,
            min_p,
            repetition_penalty,
            seed,
        })
    }

    /// Queues one step, and gives its token.
    #[wasm_bindgen(unchecked_return_type = "Promise<Uint32Array>")]
    pub fn next_token(&mut self) -> Result<Promise> {
        let read = self.generator()?.next()?;
        Ok(promise::<Uint32Array>(Box::pin(async {
            let words = read.await?;
            token_in(words.get_index(0)).map(|_| words)
        })))
    }

    pub fn accept(&mut self, id: u32) -> Result<()> {
        self.generator().map(|generator| generator.accept(id))
    }

    /// The kernels of one step.
    pub fn explain(&mut self) -> Result<String> {
        self.generator()?.explain()
    }

    /// The weights of the layers that can take an adapter, and the head's.
    #[wasm_bindgen(unchecked_return_type = "Described")]
    pub fn adaptable(&mut self) -> Result<Array> {
        Ok(adaptable(&mut self.generator()?.specs()))
    }

    /// For the next prompt, with the weights as they are now. The first use compiles.
    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn use_adapter(&mut self, adapter: &mut AdapterHandle, store: &StoreHandle) -> Result<Promise> {
        let generator = self.generator()?;
        if adapter.adaptation.is_none() {
            adapter.adaptation = Some(Rc::new(generator.adapt(&adapter.lora, &store.0)?));
        }
        generator.set_adaptation(adapter.adaptation.as_ref())?;
        Ok(nothing(generator.compiled()))
    }

    pub fn use_base(&mut self) -> Result<()> {
        self.generator()?.set_adaptation(None)
    }

    /// The same trace, with this model's weights. The next two take such a trace.
    pub fn called_from(&mut self, caller: &TraceHandle) -> Result<TraceHandle> {
        self.generator()?.called_from(&caller.0).map(TraceHandle)
    }

    /// From ids [batch, length] to the last block's results.
    pub fn body(&mut self, trace: &TraceHandle, ids: usize) -> Result<usize> {
        Ok(self.generator()?.model().body_of_batch(trace.0.layers(), trace.value(ids)?)?.id)
    }

    /// The loss, and its tally.
    pub fn loss(&mut self, trace: &TraceHandle, hidden: usize, labels: usize) -> Result<Vec<usize>> {
        let results = self.generator()?.loss(&trace.0, trace.value(hidden)?, trace.value(labels)?)?;
        Ok(results.map(|result| result.id).to_vec())
    }
}
