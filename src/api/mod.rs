//! The crate's public interface. Everything behind it is private, and free to change.

mod graph;
mod session;
mod tensor;

pub use graph::{Graph, Value};
pub use session::{CompiledGraph, Session, is_available};
pub use tensor::{Elements, Shape, Tensor};

/// In a browser, JavaScript has these.
#[cfg(not(target_arch = "wasm32"))]
mod native;
#[cfg(not(target_arch = "wasm32"))]
pub use native::*;
