//! The crate's public interface. Everything behind it is private, and free to change.

#[cfg(not(target_arch = "wasm32"))]
mod bert;
mod graph;
mod session;
mod tensor;

#[cfg(not(target_arch = "wasm32"))]
pub use bert::{Bert, BertInputs, BertOptions, Precision};
pub use graph::{Graph, Value};
pub use session::{CompiledGraph, Session, is_available};
pub use tensor::{Elements, Shape, Tensor};
