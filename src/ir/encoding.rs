//! How a variable's elements are stored. An encoding is not a type: the graph sees f32 or i32 whatever the storage.
//!
//! Each place that reads stored elements has one decoder: `formats/stored.rs` on the host, `backend/cpu/decode.rs` on
//! the CPU, and the `buffer` template of each shader language. Kernels write only `Plain` buffers.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Encoding {
    /// Each f32 or i32 is one word.
    Plain,
    /// Each f32 is rounded to IEEE half precision, two to a word.
    F16,
}

impl Encoding {
    /// The 32-bit words that hold this many elements.
    pub fn words(self, elements: usize) -> usize {
        match self {
            Self::Plain => elements,
            Self::F16 => elements.div_ceil(2),
        }
    }

    pub fn is_plain(self) -> bool {
        self == Self::Plain
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "f32",
            Self::F16 => "f16",
        }
    }
}
