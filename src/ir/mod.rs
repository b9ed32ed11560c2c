//! The graph IR: immutable, statically shaped nodes over a small set of primitives.

mod attention;
mod build;
mod encoding;
mod examples;
mod fixed;
mod graph;
mod origin;
mod prim;
mod scalar;
mod shape;
mod sort;
mod view;

pub(crate) use attention::{Attention, Pass, QueryBlock, Stage};
pub use encoding::Precision;
pub(crate) use encoding::{Blocks, Encoding, Scales};
pub(crate) use graph::{Cut, Function, Graph, Id, IndexCheck, Value};
pub(crate) use origin::{Origin, Phase};
pub(crate) use prim::{Combine, Prim, Span, Window};
pub use scalar::DType;
pub(crate) use scalar::{Binary, Reducer, Unary};
pub(crate) use shape::{broadcast_shapes, check_shape, count, invert, permuted};
pub(crate) use view::{Dim, View};
