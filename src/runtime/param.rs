//! A named weight on a device, converted to and from PyTorch's layout a piece at a time.

use std::rc::Rc;

use super::{Session, Variable};
use crate::error::Result;
use crate::formats::{Bytes, Element, stored};
use crate::ir::{Encoding, View, count};
use crate::memory;
use crate::nn::{Init, Layout, ParamSpec, Rng};

/// Elements converted at once. wasm memory never shrinks, so a large weight must not pass through it whole.
const PIECE: usize = 1 << 16;

pub(crate) struct Param {
    pub spec: ParamSpec,
    pub layout: Layout,
    pub variable: Rc<Variable>,
}

/// Fills `words` with `source[view(start)]`, `source[view(start + 1)]` and so on.
fn gather(view: &View, source: &[u32], start: usize, mut words: &mut [u32]) {
    let (size, stride) = view.dims.last().map_or((1, 0), |dim| (dim.size, dim.stride as usize));
    let mut index = start;
    while !words.is_empty() {
        let (line, rest) = words.split_at_mut((size - index % size).min(words.len()));
        let first = view.address(index) as usize;
        line.iter_mut().enumerate().for_each(|(at, word)| *word = source[first + at * stride]);
        (index, words) = (index + line.len(), rest);
    }
}

fn zeros(len: usize) -> Result<Vec<u32>> {
    memory::zeros(len, "a copy of a weight")
}

impl Param {
    /// Filled with zeros.
    pub fn new(session: &Session, spec: ParamSpec, layout: Layout, encoding: Encoding) -> Result<Self> {
        let variable = Variable::encoded(&session.backend, &layout.stored_shape(), spec.dtype(), encoding)
            .map_err(|cause| cause.within(&spec.name))?;
        Ok(Self { spec, layout, variable })
    }

    pub fn initialise(&self, seed: u64) -> Result<()> {
        let (init, mut rng) = (self.spec.init, Rng::new(seed, &self.spec.name));
        if init == Init::Constant(0.0) {
            return Ok(());
        }
        self.write(Element::F32, &mut |_, bytes| {
            bytes.chunks_mut(4).for_each(|word| word.copy_from_slice(&init.sample(&mut rng).to_le_bytes()));
            Ok(())
        })
    }

    /// Sets the weight from all its elements in PyTorch's layout. They are read once, in order.
    pub fn write(&self, element: Element, bytes: Bytes) -> Result<()> {
        let (len, view, dtype) = (count(&self.spec.shape), self.layout.to_weight(), self.spec.dtype());
        let mut whole = zeros(if view.is_dense() { 0 } else { len })?;
        for (at, words) in whole.chunks_mut(PIECE).enumerate() {
            element.read(bytes, at * PIECE, words, dtype)?;
        }
        let mut piece = vec![0; PIECE.min(len)];
        for start in (0..len).step_by(PIECE) {
            let words = &mut piece[..PIECE.min(len - start)];
            if view.is_dense() {
                element.read(bytes, start, words, dtype)?;
            } else {
                gather(&view, &whole, start, words);
            }
            self.variable.write(self.variable.encoding.words(start), self.encode(words)?)?;
        }
        Ok(())
    }

    /// Fails if these f32 elements cannot be stored.
    pub fn check(&self, bytes: Bytes) -> Result<()> {
        let len = if self.variable.encoding.is_plain() { 0 } else { count(&self.spec.shape) };
        (0..len).step_by(PIECE).try_for_each(|start| {
            let mut words = vec![0; PIECE.min(len - start)];
            Element::F32.read(bytes, start, &mut words, self.spec.dtype())?;
            self.encode(&mut words).map(drop)
        })
    }

    fn encode<'a>(&self, elements: &'a mut [u32]) -> Result<&'a [u32]> {
        let encoded = stored::encode(self.variable.encoding, elements);
        encoded.map_err(|cause| cause.within(&format!("the weight \"{}\"", self.spec.name)))
    }

    /// What turns the variable's words into the weight's, unless they are the same. It holds no device memory.
    pub fn decoder(&self) -> Option<impl Fn(&[u32]) -> Result<Vec<u32>> + use<>> {
        let (len, view, encoding) = (count(&self.spec.shape), self.layout.to_stored(), self.variable.encoding);
        (!encoding.is_plain() || !view.is_dense()).then_some(move |words: &[u32]| {
            let decoded_len = if encoding.is_plain() { 0 } else { len };
            let mut decoded = zeros(decoded_len)?;
            decoded.iter_mut().enumerate().for_each(|(at, element)| *element = stored::decode(encoding, words, at));
            let mut weight = zeros(len)?;
            gather(&view, if encoding.is_plain() { words } else { &decoded }, 0, &mut weight);
            Ok(weight)
        })
    }
}
