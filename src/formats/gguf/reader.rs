//! Reads the values in a GGUF header.

use std::borrow::Cow;

use super::MAX_HEADER_BYTES;
use crate::error::{Error, error};

const TEXT: u64 = 8;
const LIST: u64 = 9;
/// The bytes of each type's values. For a text or a list, the fewest.
const SIZES: [u8; 13] = [1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8];
const DEEPEST: usize = 4;

pub(crate) enum Metadata<'a> {
    Number(f64),
    Flag(bool),
    Text(Cow<'a, str>),
    List(List<'a>),
}

/// Its items, each read as it is reached.
pub(crate) struct List<'a> {
    reader: Reader<'a>,
    kind: u64,
    left: usize,
}

/// Why reading stopped.
pub(super) enum Stop {
    /// The bytes ended, and the file may have more.
    Short,
    Fault(Error),
}

impl From<Error> for Stop {
    fn from(cause: Error) -> Self {
        Self::Fault(cause)
    }
}

#[derive(Clone)]
pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    pub fn take(&mut self, len: u64) -> Result<&'a [u8], Stop> {
        if len > (MAX_HEADER_BYTES - self.position) as u64 {
            return Err(error!(
                Format,
                "the GGUF is damaged, or its header is past the limit of {MAX_HEADER_BYTES} bytes"
            )
            .into());
        }
        let taken = self.bytes[self.position..].get(..len as usize).ok_or(Stop::Short)?;
        self.position += taken.len();
        Ok(taken)
    }

    /// An unsigned number of up to eight bytes.
    pub fn whole(&mut self, bytes: u64) -> Result<u64, Stop> {
        Ok(self.take(bytes)?.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }

    pub fn text(&mut self) -> Result<&'a [u8], Stop> {
        let len = self.whole(8)?;
        self.take(len)
    }

    /// Moves past a value that is inside `depth` lists.
    pub fn value(&mut self, kind: u64, depth: usize) -> Result<Metadata<'a>, Stop> {
        let size = size_of_kind(kind)?;
        if kind == TEXT {
            return Ok(Metadata::Text(String::from_utf8_lossy(self.text()?)));
        }
        if kind == LIST {
            return self.list(depth).map(Metadata::List);
        }
        let (bits, unused) = (self.whole(size)?, 64 - 8 * size);
        Ok(match kind {
            1 | 3 | 5 | 11 => Metadata::Number(((bits << unused) as i64 >> unused) as f64),
            6 => Metadata::Number(f32::from_bits(bits as u32).into()),
            7 => Metadata::Flag(bits != 0),
            12 => Metadata::Number(f64::from_bits(bits)),
            _ => Metadata::Number(bits as f64),
        })
    }

    fn list(&mut self, depth: usize) -> Result<List<'a>, Stop> {
        if depth == DEEPEST {
            return Err(error!(Limit, "the GGUF's metadata has lists more than {DEEPEST} deep").into());
        }
        let (kind, len) = (self.whole(4)?, self.whole(8)?);
        // So that a damaged length is found at once.
        self.clone().take(len.saturating_mul(size_of_kind(kind)?))?;
        let list = List { reader: self.clone(), kind, left: len as usize };
        for _ in 0..len {
            self.value(kind, depth + 1)?;
        }
        Ok(list)
    }
}

fn size_of_kind(kind: u64) -> Result<u64, Stop> {
    let unknown = || error!(Format, "the GGUF is damaged: its metadata has a value of type {kind}").into();
    SIZES.get(kind as usize).map(|&size| size.into()).ok_or_else(unknown)
}

impl<'a> Iterator for List<'a> {
    type Item = Metadata<'a>;

    fn next(&mut self) -> Option<Metadata<'a>> {
        self.left = self.left.checked_sub(1)?;
        self.reader.value(self.kind, 0).ok()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for List<'_> {}
