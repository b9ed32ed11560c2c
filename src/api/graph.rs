//! Building a graph.

use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Elements, Shape};
use crate::error::{Result, bail, ensure};
use crate::ir::{self, DType, Encoding, Function, Prim, check_shape};
use crate::ops::conv::ConvOptions;
use crate::ops::loss::Reduction;
use crate::ops::pad::PadMode;
use crate::ops::resize::Interpolation;
use crate::ops::sample::GridPadding;
use crate::ops::table::{Op, Pair, finished, with_operations};
use crate::ops::{movement, sort};

/// A node of one [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    graph: usize,
    id: ir::Id,
}

/// A computation over tensors of fixed shapes. Each call checks its shapes, and a failed call changes nothing.
///
/// One step of gradient descent, with the weight staying on the device:
///
/// ```
/// use rlx::{DType, Device, Graph, Session, Shape};
///
/// let mut graph = Graph::new();
/// let w = graph.param("w", Shape::new(&[2], DType::F32))?;
/// let target = graph.input("target", Shape::new(&[2], DType::F32))?;
/// let loss = graph.mse(w, target)?;
/// let gradient = graph.grad(loss, &[w])?[0];
/// let rate = graph.scalar(0.5);
/// let step = graph.mul(gradient, rate)?;
/// let updated = graph.sub(w, step)?;
/// graph.assign(w, updated)?;
/// graph.set_outputs(&[loss])?;
///
/// let mut compiled = Session::new(Device::Cpu)?.compile(&graph)?;
/// compiled.set_param("w", &[0.0, 0.0])?;
/// compiled.run(&[("target", &[2.0, 4.0])])?;
/// assert_eq!(compiled.param("w")?.as_f32()?, [1.0, 2.0]);
/// # Ok::<(), rlx::Error>(())
/// ```
pub struct Graph {
    number: usize,
    pub(crate) function: Function,
    pub(super) inputs: Vec<(String, Shape)>,
    /// A parameter's position is its variable's id.
    pub(super) params: Vec<(String, Shape, Encoding)>,
    /// Whether it is a model's, which supplies the inputs and the weights itself.
    is_traced: bool,
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        static GRAPHS: AtomicUsize = AtomicUsize::new(0);
        let function = Function { graph: Rc::default(), outputs: Vec::new(), updates: Vec::new() };
        Self {
            number: GRAPHS.fetch_add(1, Ordering::Relaxed),
            function,
            inputs: Vec::new(),
            params: Vec::new(),
            is_traced: false,
        }
    }

    /// A face on the graph of a model's trace.
    #[cfg(not(target_arch = "wasm32"))]
    pub(super) fn traced(graph: &Rc<ir::Graph>) -> Self {
        let mut face = Self::new();
        (face.function.graph, face.is_traced) = (graph.clone(), true);
        face
    }

    fn refuse_if_traced(&self, call: &str) -> Result<()> {
        ensure!(
            !self.is_traced,
            Argument,
            "{call} cannot be used inside a model, whose inputs and layers take its place"
        );
        Ok(())
    }

    pub(crate) fn wrap(&self, value: ir::Value) -> Value {
        Value { graph: self.number, id: value.id }
    }

    pub(crate) fn node(&self, value: Value) -> Result<ir::Value<'_>> {
        ensure!(value.graph == self.number, Argument, "the value belongs to another graph");
        Ok(self.function.graph.value(value.id))
    }

    pub(super) fn nodes(&self, values: &[Value]) -> Result<Vec<ir::Value<'_>>> {
        values.iter().map(|&value| self.node(value)).collect()
    }

    fn named_leaf(&self, name: &str, shape: &Shape, prim: Prim) -> Result<Value> {
        self.refuse_if_traced("Graph::input or Graph::param")?;
        check_shape(shape.dims())?;
        let mut taken = self.inputs.iter().map(|(name, _)| name).chain(self.params.iter().map(|(name, ..)| name));
        ensure!(taken.all(|taken| taken != name), Argument, "the name \"{name}\" is taken");
        Ok(self.wrap(self.function.graph.add(prim, &[], shape.dims(), shape.dtype())))
    }

    /// A tensor that each run supplies.
    pub fn input(&mut self, name: &str, shape: Shape) -> Result<Value> {
        let value = self.named_leaf(name, &shape, Prim::Input(self.inputs.len()))?;
        self.inputs.push((name.into(), shape));
        Ok(value)
    }

    /// A tensor that stays on the device, set by [`CompiledGraph::set_param`](super::CompiledGraph::set_param).
    pub fn param(&mut self, name: &str, shape: Shape) -> Result<Value> {
        self.encoded_param(name, shape, Encoding::Plain)
    }

    pub(crate) fn encoded_param(&mut self, name: &str, shape: Shape, encoding: Encoding) -> Result<Value> {
        let value = self.named_leaf(name, &shape, Prim::Variable { id: self.params.len() as u32, encoding })?;
        self.params.push((name.into(), shape, encoding));
        Ok(value)
    }

    /// A tensor that is part of the graph.
    pub fn constant(&mut self, dims: &[usize], data: &dyn Elements) -> Result<Value> {
        check_shape(dims)?;
        let dtype = data.words().0;
        Ok(self.wrap(self.function.graph.constant(Shape::new(dims, dtype).check("constant", data)?, dims, dtype)))
    }

    /// An f32 constant with no axes.
    pub fn scalar(&mut self, value: f32) -> Value {
        self.wrap(self.function.graph.full(&[], value.into(), DType::F32))
    }

    /// Adds an operation. Its optional inputs may be left off the end.
    ///
    /// ```
    /// use rlx::{ConvOptions, DType, Graph, Op, Shape};
    ///
    /// let mut graph = Graph::new();
    /// let x = graph.input("x", Shape::new(&[1, 4, 8, 8], DType::F32))?;
    /// let w = graph.param("w", Shape::new(&[4, 2, 2, 2], DType::F32))?;
    /// let mut options = ConvOptions::default();
    /// options.stride = [2, 2];
    /// let y = graph.add_node(Op::ConvTranspose2d { options }, &[x, w])?;
    /// assert_eq!(graph.shape(y)?.dims(), [1, 2, 16, 16]);
    /// # Ok::<(), rlx::Error>(())
    /// ```
    pub fn add_node(&mut self, op: Op, inputs: &[Value]) -> Result<Value> {
        self.apply(op, inputs.iter().copied().map(Some).collect())
    }

    fn apply(&mut self, op: Op, inputs: Vec<Option<Value>>) -> Result<Value> {
        let inputs = inputs.into_iter().map(|input| input.map(|value| self.node(value)).transpose());
        Ok(self.wrap(op.apply(&inputs.collect::<Result<Vec<_>>>()?)?))
    }

    /// Finishes an operation that has several results, which began when the graph had `earlier` nodes.
    fn several(&self, name: &str, earlier: usize, results: Result<Vec<ir::Value>>) -> Result<Vec<Value>> {
        let finish = |result| finished(result, earlier).map(|result| self.wrap(result));
        results.and_then(|results| results.into_iter().map(finish).collect()).map_err(|cause| cause.within(name))
    }

    /// The values in order along an axis, and their positions. It is stable, and NaN counts as the largest value.
    pub fn sort(&mut self, x: Value, axis: isize, descending: bool) -> Result<(Value, Value)> {
        let earlier = self.function.graph.len();
        let results = self.several("sort", earlier, sort::sort(self.node(x)?, axis, descending).map(Vec::from))?;
        Ok((results[0], results[1]))
    }

    /// The `k` largest values along an axis, largest first, and their positions.
    pub fn topk(&mut self, x: Value, k: usize, axis: isize) -> Result<(Value, Value)> {
        let earlier = self.function.graph.len();
        let results = self.several("topk", earlier, sort::topk(self.node(x)?, k, axis).map(Vec::from))?;
        Ok((results[0], results[1]))
    }

    /// Consecutive pieces of these sizes, which must add up to the axis.
    pub fn split(&mut self, x: Value, sizes: &[usize], axis: isize) -> Result<Vec<Value>> {
        let earlier = self.function.graph.len();
        self.several("split", earlier, movement::split(self.node(x)?, sizes, axis))
    }

    /// The gradients of a scalar. They are ordinary values, so they can be differentiated again.
    pub fn grad(&mut self, loss: Value, with_respect_to: &[Value]) -> Result<Vec<Value>> {
        let gradients = crate::autodiff::grad(self.node(loss)?, &self.nodes(with_respect_to)?)?;
        Ok(gradients.into_iter().map(|gradient| self.wrap(gradient)).collect())
    }

    /// Sets a parameter when each run ends. Reads within the run see the old value.
    pub fn assign(&mut self, param: Value, value: Value) -> Result<()> {
        self.refuse_if_traced("assign")?;
        let Prim::Variable { id, .. } = self.node(param)?.node().prim else {
            bail!(Argument, "assign: only a parameter can be assigned")
        };
        let (needed, given) = (self.shape(param)?, self.shape(value)?);
        ensure!(needed == given, Shape, "assign: a parameter of {needed:?} cannot take {given:?}");
        self.function.updates.retain(|&(updated, _)| updated != id);
        self.function.updates.push((id, value.id));
        Ok(())
    }

    /// Chooses what a run returns.
    pub fn set_outputs(&mut self, outputs: &[Value]) -> Result<()> {
        self.refuse_if_traced("set_outputs")?;
        self.function.outputs = self.nodes(outputs)?.iter().map(|output| output.id).collect();
        Ok(())
    }

    /// A value's sizes and type.
    pub fn shape(&self, value: Value) -> Result<Shape> {
        self.node(value).map(|node| Shape::new(&node.shape(), node.dtype()))
    }
}

macro_rules! define_builders {
    ($(
        $(#[$doc:meta])* $variant:ident $method:ident $name:literal ($($input:ident),*; $($optional:ident),*)
        $([$list:ident])? $({ $($field:ident: $type:ty),* })? => $definition:expr;
    )*) => {
        /// One method for each [`Op`].
        #[allow(clippy::should_implement_trait)]
        impl Graph {$(
            $(#[$doc])*
            pub fn $method(
                &mut self $(, $input: Value)* $(, $optional: Option<Value>)* $(, $list: &[Value])? $($(, $field: $type)*)?
            ) -> Result<Value> {
                let inputs = [$(Some($input),)* $($optional,)*].into_iter() $(.chain($list.iter().copied().map(Some)))?;
                self.apply(Op::$variant $({ $($field),* })?, inputs.collect())
            }
        )*}
    };
}
with_operations!(define_builders);
