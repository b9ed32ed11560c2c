//! Trains and runs neural networks on the CPU, WebGPU and WebGL2. This crate is the core of the JavaScript library of
//! the same name, and a native library of its own.
//!
//! Build a [`Graph`], compile it for a [`Device`] with a [`Session`], and run it:
//!
//! ```
//! use rlx::{DType, Device, Graph, Session, Shape};
//!
//! let mut graph = Graph::new();
//! let x = graph.input("x", Shape::new(&[1, 2], DType::F32))?;
//! let w = graph.param("w", Shape::new(&[2, 2], DType::F32))?;
//! let product = graph.matmul(x, w)?;
//! let y = graph.relu(product)?;
//! graph.set_outputs(&[y])?;
//!
//! let mut compiled = Session::new(Device::Cpu)?.compile(&graph)?;
//! compiled.set_param("w", &[1.0, -1.0, 2.0, -2.0])?;
//! let outputs = compiled.run(&[("x", &[3.0, 4.0])])?;
//! assert_eq!(outputs[0].as_f32()?, [11.0, 0.0]);
//! # Ok::<(), rlx::Error>(())
//! ```
//!
//! The `native-gpu` feature adds [`Device::WebGpu`] outside a browser. Sessions and what they compile belong to the
//! thread that made them; the CPU's kernels use every core regardless.

#![warn(missing_docs)]
#![deny(unsafe_code)]
// Some layers, the vision models and profiling are reached from JavaScript only.
#![cfg_attr(not(target_arch = "wasm32"), allow(dead_code, unused_imports))]

mod api;
mod autodiff;
mod backend;
mod compile;
mod error;
mod formats;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod ir;
mod memory;
mod models;
mod nn;
mod ops;
mod program;
mod runtime;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "wasm32")]
mod web;

pub use api::*;
pub use backend::Device;
pub use compile::CompileOptions;
pub use error::{Error, ErrorKind, Result};
pub use ir::DType;
pub use ops::conv::ConvOptions;
pub use ops::loss::Reduction;
pub use ops::pad::PadMode;
pub use ops::resize::Interpolation;
pub use ops::sample::GridPadding;
pub use ops::table::Op;

#[cfg(all(doctest, not(target_arch = "wasm32")))]
#[doc = include_str!("../docs/rust.md")]
struct GuideSamples;
