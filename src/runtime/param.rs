//! A named weight on a device, converted to and from PyTorch's layout a piece at a time.

use std::rc::Rc;

use super::{Session, Variable};
use crate::error::{Error, Result};
use crate::formats::{Bytes, Element, stored};
use crate::ir::{Blocks, DType, Encoding, View, count};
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

    /// Sets the weight from all its elements in PyTorch's layout.
    pub fn write(&self, element: Element, bytes: Bytes) -> Result<()> {
        self.convert(element, bytes, &|offset, words| self.variable.write(offset, words))
    }

    /// Fails if these f32 elements cannot be stored.
    pub fn check(&self, bytes: Bytes) -> Result<()> {
        if self.variable.encoding.is_plain() { Ok(()) } else { self.convert(Element::F32, bytes, &|_, _| Ok(())) }
    }

    /// Gives `emit` each piece of the stored words, and its offset.
    fn convert(&self, element: Element, bytes: Bytes, emit: &dyn Fn(usize, &[u32]) -> Result<()>) -> Result<()> {
        let (len, encoding) = (count(&self.spec.shape), self.variable.encoding);
        let emit_piece = |start: usize, elements: &[u32]| {
            if encoding.is_plain() {
                return emit(start, elements);
            }
            let within = |cause: Error| cause.within(&format!("the weight \"{}\"", self.spec.name));
            emit(encoding.words(start), &stored::encode(encoding, elements).map_err(within)?)
        };
        if let Encoding::Blocks(blocks) = encoding {
            return self.in_bands(element, bytes, Blocks::ROWS * blocks.depth, &emit_piece);
        }
        // These elements are read once and in order, since an initialiser draws them so.
        let view = self.layout.to_weight();
        let mut whole = zeros(if view.is_dense() { 0 } else { len })?;
        for (at, words) in whole.chunks_mut(PIECE).enumerate() {
            element.read(bytes, at * PIECE, words, self.spec.dtype())?;
        }
        let mut piece = vec![0; PIECE.min(len)];
        for start in (0..len).step_by(PIECE) {
            let words = &mut piece[..PIECE.min(len - start)];
            if view.is_dense() {
                element.read(bytes, start, words, self.spec.dtype())?;
            } else {
                gather(&view, &whole, start, words);
            }
            emit_piece(start, words)?;
        }
        Ok(())
    }

    /// Gives `emit` the stored elements in multiples of `unit`, reading only what each piece needs.
    fn in_bands(
        &self,
        element: Element,
        bytes: Bytes,
        unit: usize,
        emit: &dyn Fn(usize, &[u32]) -> Result<()>,
    ) -> Result<()> {
        let (_, [outer, size, inner]) = self.layout.band(0);
        let Some(step) = (2 * PIECE).next_multiple_of(unit).checked_div(outer * inner) else { return Ok(()) };
        for first in (0..size).step_by(step) {
            let len = step.min(size - first);
            let (mut given, mut ordered) = (zeros(outer * len * inner)?, zeros(outer * len * inner)?);
            for (at, run) in given.chunks_mut(len * inner).enumerate() {
                element.read(bytes, (at * size + first) * inner, run, DType::F32)?;
            }
            gather(&self.layout.band(len).0.to_weight(), &given, 0, &mut ordered);
            emit(first * outer * inner, &ordered)?;
        }
        Ok(())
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
