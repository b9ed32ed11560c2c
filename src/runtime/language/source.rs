//! One tensor of a language model's file, and how its bytes become stored words.

use crate::error::{Result, ensure};
use crate::formats::gguf::Quantised;
use crate::formats::{Bytes, Element, safetensors, stored};
use crate::ir::{Blocks, DType, Encoding, Precision};
use crate::memory;
use crate::models::language::Order;
use crate::nn::{ParamSpec, Usage};

/// About this many elements are converted at once, since wasm memory never shrinks.
const PIECE: usize = 1 << 18;

#[derive(Clone, Copy)]
enum Form {
    Elements(Element),
    Quantised(Quantised),
}

/// The weight is `rows` of `depth` elements. A vector's depth is 1.
pub(super) struct Source {
    form: Form,
    order: Order,
    pub rows: usize,
    depth: usize,
    pub encoding: Encoding,
}

pub(super) fn rows_and_depth(spec: &ParamSpec) -> (usize, usize) {
    (spec.shape[0], spec.shape.get(1).copied().unwrap_or(1))
}

/// How a weight is stored at a precision. It is quantised only if that shrinks it to half or less.
pub(super) fn encoding_at(precision: Precision, spec: &ParamSpec) -> Encoding {
    let depth = rows_and_depth(spec).1;
    let encoding = Encoding::new(precision, depth);
    let shrinks = encoding.words(Blocks::ROWS * depth) <= Blocks::ROWS * depth / 2;
    if spec.usage != Usage::Plain && shrinks { encoding } else { Encoding::Plain }
}

impl Source {
    /// With no `precision`, the file's own is kept. BF16 then becomes f16, which holds any usual weight to within 3e-8.
    pub fn new(spec: &ParamSpec, name: &str, dtype: &str, order: Order, precision: Option<Precision>) -> Result<Self> {
        let (rows, depth) = rows_and_depth(spec);
        if let Some(quantised) =
            Quantised::named(dtype).filter(|kind| precision.is_none() && depth.is_multiple_of(kind.elements()))
        {
            let encoding = Encoding::Blocks(quantised.blocks(depth));
            return Ok(Self { form: Form::Quantised(quantised), order, rows, depth, encoding });
        }
        let element = safetensors::element(name, dtype)?;
        ensure!(element.dtype() == DType::F32, Unsupported, "the tensor \"{name}\" has type {dtype}, and not floats");
        let own = if element.size() == 2 { Precision::F16 } else { Precision::F32 };
        Ok(Self {
            form: Form::Elements(element),
            order,
            rows,
            depth,
            encoding: encoding_at(precision.unwrap_or(own), spec),
        })
    }

    pub fn row_bytes(&self) -> usize {
        match self.form {
            Form::Elements(element) => self.depth * element.size(),
            Form::Quantised(quantised) => self.depth / quantised.elements() * quantised.bytes(),
        }
    }

    /// The rows that are converted at once: whole tiles, and whole heads where those are reordered.
    pub fn step(&self) -> usize {
        let head = if let Order::Interleaved(width) = self.order { width } else { 1 };
        PIECE.div_ceil(self.depth).next_multiple_of(Blocks::ROWS * head)
    }

    /// The rows that must be at hand together.
    pub fn piece(&self) -> usize {
        if self.order == Order::Transposed { self.rows } else { self.step().min(self.rows) }
    }

    /// The stored words of `len` rows, from row `first` of a piece on.
    pub fn words(&self, piece: Bytes, first: usize, len: usize) -> Result<Vec<u32>> {
        let row_bytes = self.row_bytes();
        let mut room = memory::zeros((len * row_bytes).div_ceil(4), "a copy of a weight")?;
        let bytes = &mut bytemuck::cast_slice_mut(&mut room)[..len * row_bytes];
        match self.order {
            Order::Same => piece(first * row_bytes, bytes)?,
            Order::Interleaved(width) => {
                for (row, to) in (first..).zip(bytes.chunks_mut(row_bytes)) {
                    let (half, pair) = (row % width / (width / 2), row % (width / 2));
                    piece((row - row % width + 2 * pair + half) * row_bytes, to)?;
                }
            }
            Order::Transposed => {
                let size = row_bytes / self.depth;
                for (column, to) in bytes.chunks_mut(len * size).enumerate() {
                    piece((column * self.rows + first) * size, to)?;
                }
            }
        }
        let element = match self.form {
            Form::Quantised(quantised) => return quantised.repack(self.depth, bytes),
            Form::Elements(Element::F16) if self.encoding == Encoding::F16 && self.order != Order::Transposed => {
                return Ok(room);
            }
            Form::Elements(element) => element,
        };
        let mut values = memory::zeros(len * self.depth, "a copy of a weight")?;
        let mut copy = |offset: usize, to: &mut [u8]| {
            to.copy_from_slice(&bytes[offset..][..to.len()]);
            Ok(())
        };
        element.read(&mut copy, 0, &mut values, DType::F32)?;
        if self.order == Order::Transposed {
            let columns = std::mem::replace(&mut values, memory::zeros(len * self.depth, "a copy of a weight")?);
            for (row, to) in values.chunks_mut(self.depth).enumerate() {
                to.iter_mut().enumerate().for_each(|(column, value)| *value = columns[column * len + row]);
            }
        }
        if self.encoding.is_plain() { Ok(values) } else { stored::encode(self.encoding, &values) }
    }
}
