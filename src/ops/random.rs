//! Random tensors as pure functions of a key, so that every backend draws the same numbers.

use std::f64::consts::TAU;

use crate::ir::{Binary, Unary, Value};

/// From 0 up to 1, in steps of 2⁻²⁴. `key` is an i32 scalar.
pub(crate) fn uniform<'g>(key: Value<'g>, shape: &[usize]) -> Value<'g> {
    let bits = key.graph.iota(shape).binary(Binary::Hash, key);
    (bits / 128.0).float() * (1.0 / f64::from(1 << 24))
}

/// By the Box-Muller transform.
pub(crate) fn normal<'g>(key: Value<'g>, shape: &[usize]) -> Value<'g> {
    let radius = ((-uniform(key, shape)).unary(Unary::Log1p) * -2.0).sqrt();
    radius * (uniform(key.binary(Binary::Hash, 1.0), shape) * TAU).unary(Unary::Cos)
}
