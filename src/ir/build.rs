//! Constructors for primitive nodes. They infer shapes and trust their arguments: `ops` checks what users pass.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Binary, Combine, DType, Graph, Prim, Reducer, Span, Unary, Value, View, broadcast_shapes, permuted};

/// A node, or a number that takes the type of the other operand.
pub(crate) trait Operand<'g> {
    fn beside(self, other: Value<'g>) -> Value<'g>;
}

impl<'g> Operand<'g> for Value<'g> {
    fn beside(self, _: Value<'g>) -> Value<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Value<'g>) -> Value<'g> {
        other.filled(self)
    }
}

impl Graph {
    pub fn full(&self, shape: &[usize], value: f64, dtype: DType) -> Value<'_> {
        self.add(Prim::Fill(dtype.bits(value)), &[], shape, dtype)
    }

    pub fn constant(&self, words: &[u32], shape: &[usize], dtype: DType) -> Value<'_> {
        match words {
            [first, rest @ ..] if rest.iter().all(|word| word == first) => {
                self.add(Prim::Fill(*first), &[], shape, dtype)
            }
            _ => self.add(Prim::Constant(words.into()), &[], shape, dtype),
        }
    }

    pub fn iota(&self, shape: &[usize]) -> Value<'_> {
        self.add(Prim::Iota, &[], shape, DType::I32)
    }

    /// The primitive, shape and type of `old`, on new inputs.
    pub fn copy(&self, old: Value, inputs: &[Value]) -> Value<'_> {
        let node = old.node();
        self.add(node.prim.clone(), inputs, &node.shape, node.dtype)
    }
}

impl<'g> Value<'g> {
    /// A node of this one's type, with this one as its first input.
    pub fn apply(self, prim: Prim, others: &[Self], shape: &[usize]) -> Self {
        self.graph.add(prim, &[&[self], others].concat(), shape, self.dtype())
    }

    pub fn filled(self, value: f64) -> Self {
        self.graph.full(&self.shape(), value, self.dtype())
    }

    pub fn shape_with(self, axis: usize, size: usize) -> Vec<usize> {
        let mut shape = self.shape().to_vec();
        shape[axis] = size;
        shape
    }

    /// Each element's position along `axis`, shaped to broadcast against this node.
    pub fn positions(self, axis: usize) -> Self {
        let mut shape = vec![1; self.rank()];
        shape[axis] = self.size(axis);
        self.graph.iota(&shape)
    }

    pub fn unary(self, f: Unary) -> Self {
        self.graph.add(Prim::Unary(f), &[self], &self.shape(), f.result(self.dtype()))
    }

    pub fn cast(self, dtype: DType) -> Self {
        match self.filled_with() {
            _ if self.dtype() == dtype => self,
            Some(value) => self.graph.full(&self.shape(), value, dtype),
            None => self.unary(Unary::Cast),
        }
    }

    pub fn float(self) -> Self {
        self.cast(DType::F32)
    }

    /// Both operands at their common shape and type.
    fn aligned(self, other: Self) -> (Self, Self) {
        if self.shape() == other.shape() && self.dtype() == other.dtype() {
            return (self, other);
        }
        let shape = broadcast_shapes(&self.shape(), &other.shape()).expect("operands were checked");
        let dtype = if self.dtype() == other.dtype() { self.dtype() } else { DType::F32 };
        (self.cast(dtype).expand(&shape), other.cast(dtype).expand(&shape))
    }

    fn combine(self, f: Binary, other: Self) -> Self {
        let (a, b) = self.aligned(other);
        self.graph.add(Prim::Binary(f), &[a, b], &a.shape(), f.result(a.dtype()))
    }

    pub fn binary(self, f: Binary, other: impl Operand<'g>) -> Self {
        self.combine(f, other.beside(self))
    }

    pub fn eq(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::Eq, other)
    }

    pub fn ne(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::Ne, other)
    }

    pub fn lt(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::Lt, other)
    }

    pub fn le(self, other: impl Operand<'g>) -> Self {
        self.binary(Binary::Le, other)
    }

    pub fn gt(self, other: impl Operand<'g>) -> Self {
        other.beside(self).lt(self)
    }

    /// With this node as the condition.
    pub fn select(self, then: Self, otherwise: impl Operand<'g>) -> Self {
        let condition = if self.dtype() == DType::I32 { self } else { self.ne(0.0) };
        let (a, b) = then.aligned(otherwise.beside(then));
        let shape = broadcast_shapes(&self.shape(), &a.shape()).expect("operands were checked");
        self.graph.add(Prim::Select, &[condition, a, b].map(|v| v.expand(&shape)), &shape, a.dtype())
    }

    pub fn exp(self) -> Self {
        self.unary(Unary::Exp)
    }

    pub fn log(self) -> Self {
        self.unary(Unary::Log)
    }

    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    pub fn relu(self) -> Self {
        self.unary(Unary::Relu)
    }

    pub fn sigmoid(self) -> Self {
        self.unary(Unary::Sigmoid)
    }

    pub fn tanh(self) -> Self {
        self.unary(Unary::Tanh)
    }

    pub fn detach(self) -> Self {
        self.apply(Prim::Detach, &[], &self.shape())
    }

    /// The same values as a new node. The compiler shares equal work, but not between this and the old one.
    pub fn anew(self) -> Self {
        self.apply(Prim::Strided(View::dense(self.count())), &[], &self.shape())
    }

    pub fn reshape(self, shape: &[usize]) -> Self {
        let source = if self.graph.canonical && self.node().prim == Prim::Reshape { self.input(0) } else { self };
        if *source.shape() == *shape { source } else { source.apply(Prim::Reshape, &[], shape) }
    }

    /// Broadcasts to `shape`, which may have more axes.
    pub fn expand(self, shape: &[usize]) -> Self {
        let ranked = self.reshape(&[&vec![1; shape.len() - self.rank()][..], &self.shape()].concat());
        if *ranked.shape() == *shape { ranked } else { ranked.apply(Prim::Expand, &[], shape) }
    }

    pub fn permute(self, axes: &[usize]) -> Self {
        let (source, axes) = match &self.node().prim {
            Prim::Permute(first) if self.graph.canonical => (self.input(0), permuted(first, axes)),
            _ => (self, axes.to_vec()),
        };
        let shape = permuted(&source.shape(), &axes);
        if axes.is_sorted() { source } else { source.apply(Prim::Permute(axes), &[], &shape) }
    }

    pub fn transpose(self, a: usize, b: usize) -> Self {
        let mut axes: Vec<usize> = (0..self.rank()).collect();
        axes.swap(a, b);
        self.permute(&axes)
    }

    /// Swaps the last two axes.
    pub fn t(self) -> Self {
        self.transpose(self.rank() - 2, self.rank() - 1)
    }

    pub fn slice(self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        let (start, step) = if len > 1 { (start, step) } else { (start * len, 1) };
        if len == self.size(axis) && step == 1 {
            return self;
        }
        self.apply(Prim::Slice { axis, start, step }, &[], &self.shape_with(axis, len))
    }

    /// `len` consecutive elements along an axis.
    pub fn narrow(self, axis: usize, start: usize, len: usize) -> Self {
        self.slice(axis, start, len, 1)
    }

    pub fn flip(self, axis: usize) -> Self {
        self.slice(axis, self.size(axis).saturating_sub(1), self.size(axis), -1)
    }

    /// This node spread over `span` of an axis of `size`, with `fill` elsewhere.
    pub fn place(self, axis: usize, span: Span, size: usize, fill: f64) -> Self {
        if size == self.size(axis) {
            return self;
        }
        let prim = Prim::Place { axis, spans: vec![span], fill: self.dtype().bits(fill) };
        self.apply(prim, &[], &self.shape_with(axis, size))
    }

    pub fn pad(self, axis: usize, before: usize, after: usize, fill: f64) -> Self {
        self.place(axis, Span { start: before, step: 1 }, before + self.size(axis) + after, fill)
    }

    /// Joins nodes of one type. A kernel can bind only so many buffers, so long lists become trees.
    pub fn concat(parts: &[Self], axis: usize) -> Self {
        const FAN_IN: usize = 6;
        if parts.len() == 1 {
            return parts[0];
        }
        if parts.len() > FAN_IN {
            let groups: Vec<Self> = parts.chunks(FAN_IN).map(|group| Self::concat(group, axis)).collect();
            return Self::concat(&groups, axis);
        }
        let (mut spans, mut size) = (Vec::new(), 0usize);
        for part in parts {
            spans.push(Span { start: size, step: 1 });
            size = size.saturating_add(part.size(axis));
        }
        parts[0].apply(Prim::Place { axis, spans, fill: 0 }, &parts[1..], &parts[0].shape_with(axis, size))
    }

    /// Reduces the axes where `shape` has size 1.
    pub fn reduce_to(self, reducer: Reducer, shape: &[usize]) -> Self {
        if *self.shape() == *shape { self } else { self.apply(Prim::Reduce(reducer), &[], shape) }
    }

    /// Keeps the reduced axes, at size 1.
    pub fn reduce(self, reducer: Reducer, axes: &[usize]) -> Self {
        let mut shape = self.shape().to_vec();
        axes.iter().for_each(|&axis| shape[axis] = 1);
        self.reduce_to(reducer, &shape)
    }

    pub fn sum(self, axes: &[usize]) -> Self {
        self.reduce(Reducer::Sum, axes)
    }

    pub fn mean(self, axes: &[usize]) -> Self {
        self.float().sum(axes) / axes.iter().map(|&axis| self.size(axis) as f64).product::<f64>()
    }

    /// The sum of all elements, as a scalar.
    pub fn total(self) -> Self {
        self.reduce_to(Reducer::Sum, &vec![1; self.rank()]).reshape(&[])
    }

    /// Both have the same batch axes.
    pub fn matmul(self, other: Self) -> Self {
        let last = self.rank() - 1;
        self.apply(Prim::Matmul { chunk: None }, &[other], &self.shape_with(last, other.size(last)))
    }

    pub fn gather(self, axis: usize, indices: Self) -> Self {
        self.apply(Prim::Gather { axis }, &[indices], &self.shape_with(axis, indices.count()))
    }

    /// The reverse of `gather`, along an axis of `size`.
    pub fn scatter(self, axis: usize, indices: Self, size: usize, combine: Combine) -> Self {
        self.apply(Prim::Scatter { axis, combine }, &[indices], &self.shape_with(axis, size))
    }

    /// Limits i32 indices to an axis of `size`.
    pub fn clamp_index(self, size: usize) -> Self {
        self.binary(Binary::Max, 0.0).binary(Binary::Min, size as f64 - 1.0)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<'g, B: Operand<'g>> $name<B> for Value<'g> {
            type Output = Self;
            fn $method(self, other: B) -> Self {
                self.binary(Binary::$name, other)
            }
        }
        impl<'g> $name<Value<'g>> for f64 {
            type Output = Value<'g>;
            fn $method(self, other: Value<'g>) -> Value<'g> {
                other.filled(self).binary(Binary::$name, other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Value<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}
