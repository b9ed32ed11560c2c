//! The one error type, and the limits past which work is refused.

use std::fmt;

/// What went wrong. These are the `code`s of JavaScript's `RlxError`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A value of the wrong type or out of range.
    Argument,
    /// Shapes that do not fit together.
    Shape,
    /// A damaged or mismatched file.
    Format,
    /// Valid input that Rlx cannot handle.
    Unsupported,
    /// A device or file that is missing.
    Unavailable,
    /// Past a limit of Rlx or of the device.
    Limit,
    /// The GPU is gone, or has failed and its contents cannot be trusted.
    DeviceLost,
    /// A resource that was freed.
    Disposed,
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

/// The result of every call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    #[inline(never)]
    pub(crate) fn new(kind: ErrorKind, message: fmt::Arguments) -> Self {
        Self(Box::new((kind, fmt::format(message))))
    }

    /// The class of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// The same error, saying where it happened.
    pub(crate) fn within(self, place: &str) -> Self {
        Self::new(self.kind(), format_args!("{place}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($message)*))
    };
}
macro_rules! bail {
    ($($error:tt)*) => { return Err($crate::error::error!($($error)*)) };
}
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($error)*);
        }
    };
}
pub(crate) use {bail, ensure, error};

/// Elements in one tensor: 1 GiB of f32, so that indices fit in i32 with room for padding.
pub(crate) const MAX_ELEMENTS: usize = 1 << 28;
pub(crate) const MAX_RANK: usize = 8;
/// Primitive nodes in one graph. A user-level operation takes from one to about forty.
pub(crate) const MAX_NODES: usize = 1_000_000;
/// Bytes of JSON at the start of a safetensors file.
pub(crate) const MAX_HEADER_BYTES: usize = 16 << 20;
