//! The layers that a model's function is written with.

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use crate::api::{Graph, Value};
use crate::error::{Result, ensure};
use crate::ir;
use crate::nn::{self, Convolution, Init, Usage};
use crate::ops::conv::ConvOptions;
use crate::ops::table::within_limits;
use crate::runtime::Scope;

/// Layers with torch.nn's names, shapes, first values and defaults: the weight of the layer `"fc"` is `"fc.weight"`.
/// Naming a layer twice shares its weights. It is also a [`Graph`], and so has every operation.
pub struct Layers<'a> {
    scope: &'a Scope,
    graph: Graph,
}

impl Deref for Layers<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl DerefMut for Layers<'_> {
    fn deref_mut(&mut self) -> &mut Graph {
        &mut self.graph
    }
}

impl<'a> Layers<'a> {
    pub(super) fn new(scope: &'a Scope) -> Self {
        Self { scope, graph: Graph::traced(&scope.trace.graph) }
    }

    /// A value as a node of the trace. `DerefMut` lets a caller swap the graph for another, which is noticed here.
    pub(super) fn traced(&self, value: Value) -> Result<ir::Value<'a>> {
        ensure!(Rc::ptr_eq(&self.graph.function.graph, &self.scope.trace.graph), Argument, "the graph was replaced");
        Ok(self.scope.trace.graph.value(self.graph.node(value)?.id))
    }

    fn add(&self, name: &str, result: Result<ir::Value>) -> Result<Value> {
        result.and_then(within_limits).map(|value| self.graph.wrap(value)).map_err(|cause| cause.within(name))
    }

    pub(super) fn layers(&self) -> nn::Layers<'a> {
        self.scope.layers()
    }

    /// True in a [`Trainer`](crate::Trainer)'s step, and false in [`Model::predict`](crate::Model::predict).
    pub fn is_training(&self) -> bool {
        self.layers().training
    }

    /// A bare weight, drawn from a normal distribution. With a deviation of 0 it starts as zeros.
    pub fn weight(&mut self, name: &str, dims: &[usize], deviation: f32) -> Result<Value> {
        ensure!(
            deviation >= 0.0 && deviation.is_finite(),
            Argument,
            "{name}: the deviation must be finite, and 0 or more"
        );
        self.add(name, self.layers().param(name.into(), dims, Usage::Plain, Init::Normal(deviation)))
    }

    /// Over the last axis, with a bias.
    pub fn linear(&mut self, name: &str, x: Value, features: usize) -> Result<Value> {
        self.add(name, self.layers().linear(name, self.traced(x)?, features, true))
    }

    /// A convolution with a bias, over as many axes as `kernel` has sizes: one or two.
    pub fn conv(
        &mut self,
        name: &str,
        x: Value,
        channels: usize,
        kernel: &[usize],
        options: ConvOptions,
    ) -> Result<Value> {
        ensure!(matches!(kernel.len(), 1 | 2), Argument, "{name}: the kernel must have one or two sizes");
        let layer = Convolution { channels, kernel, options, bias: true, transposed: false };
        self.add(name, self.layers().conv(name, self.traced(x)?, layer))
    }

    /// Over axis 1, with running statistics.
    pub fn batch_norm(&mut self, name: &str, x: Value) -> Result<Value> {
        self.add(name, self.layers().batch_norm(name, self.traced(x)?, 1e-5, 0.1))
    }

    /// Over the last axis. The operation without weights is [`Graph::layer_norm`].
    pub fn layer_norm(&mut self, name: &str, x: Value) -> Result<Value> {
        self.add(name, self.layers().layer_norm(name, self.traced(x)?, 1e-5))
    }

    /// A row of `width` for each id, from a table of `rows`.
    pub fn embedding(&mut self, name: &str, ids: Value, rows: usize, width: usize) -> Result<Value> {
        self.add(name, self.layers().embedding(name, self.traced(ids)?, rows, width))
    }

    /// In training, zeroes this share of the elements and scales up the rest.
    pub fn dropout(&mut self, x: Value, rate: f64) -> Result<Value> {
        self.add("dropout", self.layers().dropout(self.traced(x)?, rate))
    }
}
