//! Seeded random graphs: odd and zero sizes, strided and broadcast operands, gradients and updates.

use crate::formats::stored;
use crate::ir::{Encoding, Precision};
use crate::nn::Rng;
use crate::{ConvOptions, DType, Graph, Op, PadMode, Result, Shape, Value};

const SIZES: [usize; 14] = [1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 12, 16, 33];
const MAX_ELEMENTS: usize = 6000;

pub(super) struct Case {
    pub graph: Graph,
    pub inputs: Vec<(String, Vec<f32>)>,
    pub params: Vec<(String, Vec<f32>)>,
    /// The parameters that a run assigns, in order.
    pub updated: Vec<String>,
    rng: Rng,
    pub leaves: Vec<(Value, Option<String>)>,
}

impl Case {
    pub fn empty(seed: u64) -> Self {
        let (graph, rng) = (Graph::new(), Rng::new(seed, "graph"));
        Self { graph, rng, inputs: vec![], params: vec![], updated: vec![], leaves: vec![] }
    }

    pub fn new(seed: u64) -> Result<Self> {
        let mut case = Self::empty(seed);
        let mut dims: Vec<usize> = (0..case.choose(&[1, 2, 2, 3, 4, 4, 4, 5])).map(|_| case.size()).collect();
        while dims.iter().product::<usize>() > MAX_ELEMENTS / 4 {
            dims.rotate_left(1);
            dims[0] = dims[0].div_ceil(2);
        }
        match seed % 16 {
            0 => dims[0] = 0,
            // Long enough to be cut into partial sums.
            1 => dims = vec![case.choose(&[1031, 1280, 2100]), case.choose(&[1, 2])],
            _ => {}
        }
        let mut values = vec![case.leaf(&dims)?];
        for _ in 0..3 + case.below(8) {
            let x = if case.below(4) > 0 { values[values.len() - 1] } else { case.choose(&values) };
            let other = case.choose(&values);
            // An operation that refuses its random arguments is simply left out.
            if let Ok(y) = case.operation(x, other)
                && case.graph.shape(y)?.count() <= MAX_ELEMENTS
            {
                values.push(y);
            }
        }
        let has_gradients = case.below(4) > 0;
        case.finish(&values, has_gradients)?;
        Ok(case)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.rng.bits() % limit.max(1) as u64) as usize
    }

    pub fn choose<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    fn size(&mut self) -> usize {
        self.choose(&SIZES)
    }

    pub fn pair(&mut self, options: &[usize]) -> [usize; 2] {
        [self.choose(options), self.choose(options)]
    }

    pub fn leaf(&mut self, dims: &[usize]) -> Result<Value> {
        let (name, shape) = (format!("leaf{}", self.leaves.len()), Shape::new(dims, DType::F32));
        if self.below(8) == 0 {
            // No size is a multiple of these depths, so no product rounds its other operand.
            let (precision, depth) =
                (self.choose(&[Precision::F16, Precision::Q8, Precision::Q4]), self.choose(&[13, 52]));
            return self.frozen_leaf(dims, Encoding::new(precision, depth));
        }
        let data = (0..shape.count()).map(|_| self.below(1 << 24) as f32 / (1 << 23) as f32 - 1.0).collect();
        let is_param = self.below(2) == 0;
        let value = if is_param { self.graph.param(&name, shape) } else { self.graph.input(&name, shape) }?;
        self.leaves.push((value, is_param.then(|| name.clone())));
        if is_param { &mut self.params } else { &mut self.inputs }.push((name, data));
        Ok(value)
    }

    /// Its values are ones that the encoding holds exactly.
    pub fn frozen_leaf(&mut self, dims: &[usize], encoding: Encoding) -> Result<Value> {
        let (name, shape) = (format!("leaf{}", self.leaves.len()), Shape::new(dims, DType::F32));
        let rough: Vec<u32> = (0..shape.count()).map(|_| (self.below(2048) as f32 / 1024.0 - 1.0).to_bits()).collect();
        let words = stored::encode(encoding, &rough)?;
        let data = (0..rough.len()).map(|at| f32::from_bits(stored::decode(encoding, &words, at))).collect();
        let value = self.graph.encoded_param(&name, shape, encoding)?;
        self.leaves.push((value, None));
        self.params.push((name, data));
        Ok(value)
    }

    fn operation(&mut self, x: Value, other: Value) -> Result<Value> {
        let dims = self.graph.shape(x)?.dims().to_vec();
        let (rank, at) = (dims.len(), self.below(dims.len()));
        let (axis, size, last) = (at as isize, dims.get(at).copied().unwrap_or(1), dims.last().copied().unwrap_or(1));
        let (op, others) = match self.below(26) {
            0 | 1 => {
                let (leaky, gelu) = (Op::LeakyRelu { slope: 0.2 }, Op::Gelu { tanh: false });
                (
                    self.choose(&[Op::Neg, Op::Relu, Op::Tanh, Op::Sigmoid, Op::Sin, Op::Atan, Op::Silu, leaky, gelu]),
                    vec![],
                )
            }
            2 | 3 => (self.choose(&[Op::Add, Op::Mul]), vec![other]),
            4 | 5 => {
                let spread: Vec<usize> = dims[at.min(rank)..].iter().map(|&size| self.choose(&[1, size])).collect();
                (self.choose(&[Op::Add, Op::Sub, Op::Mul, Op::Maximum]), vec![self.leaf(&spread)?])
            }
            6 | 7 => {
                let axes: Vec<isize> = (0..rank as isize).filter(|_| self.below(2) == 0).collect();
                let keep_dims = self.below(3) > 0;
                let (sum, max) = (Op::Sum { axes: axes.clone(), keep_dims }, Op::Max { axes: axes.clone(), keep_dims });
                // Over nothing, logsumexp is infinite, and what follows from that has tests of its own.
                let smooth = if dims.contains(&0) { Op::Neg } else { Op::LogSumExp { axes, keep_dims } };
                (self.choose(&[sum, max, smooth]), vec![])
            }
            8 => (self.choose(&[Op::Softmax { axis }, Op::LogSoftmax { axis }, Op::LayerNorm { eps: 0.1 }]), vec![]),
            9 | 10 => (Op::Transpose { a: axis, b: self.below(rank) as isize }, vec![]),
            11 => {
                let shape = vec![self.size() as isize, -1];
                (self.choose(&[Op::Reshape { shape }, Op::Flatten { start_axis: axis }]), vec![])
            }
            12 => {
                let slice = Op::Slice { axis, start: self.below(size) as isize, end: None, step: self.choose(&[1, 2]) };
                (self.choose(&[slice, Op::Flip { axes: vec![axis] }, Op::Unsqueeze { axis }]), vec![])
            }
            13 => {
                let widths = (0..rank).map(|_| self.pair(&[0, 0, 0, 1, 3]).map(|width| width as isize)).collect();
                let mode = self.choose(&[PadMode::Reflect, PadMode::Replicate, PadMode::Circular]);
                let pads = [Op::Pad { widths: Vec::clone(&widths), value: 0.5 }, Op::PadWith { widths, mode }];
                let pad = self.choose(&pads);
                self.choose(&[(pad, vec![]), (Op::Concat { axis }, vec![other])])
            }
            14 => {
                let indices: Vec<i32> = (0..self.size()).map(|_| self.below(2 * size) as i32 - size as i32).collect();
                (Op::Take { axis }, vec![self.graph.constant(&[indices.len()], &indices)?])
            }
            15 | 16 => {
                let shape = [&dims[..self.choose(&[0, rank.saturating_sub(2)])], &[self.size(), last]].concat();
                let weight = self.scaled_leaf(&shape, last)?;
                (Op::Matmul, vec![self.graph.transpose(weight, -1, -2)?])
            }
            17 => {
                let (kernel, stride, padding) = (self.pair(&[2, 3]), self.pair(&[1, 2]), self.pair(&[0, 1]));
                let ceil_mode = self.below(2) == 0;
                let average = Op::AvgPool2d { kernel, stride, padding, ceil_mode, count_include_pad: ceil_mode };
                (self.choose(&[Op::MaxPool2d { kernel, stride, padding, ceil_mode }, average]), vec![])
            }
            18 | 19 => {
                let mut picked = dims.clone();
                picked.iter_mut().skip(at).take(1).for_each(|length| *length = self.size());
                let indices: Vec<i32> = (0..picked.iter().product()).map(|_| self.below(size) as i32).collect();
                let (indices, source) = (self.graph.constant(&picked, &indices)?, self.leaf(&picked)?);
                let scatter = self.choose(&[Op::Scatter { axis }, Op::ScatterAdd { axis }]);
                self.choose(&[(Op::Gather { axis }, vec![indices]), (scatter, vec![indices, source])])
            }
            20 => (Op::Gather { axis }, vec![self.ranking(&dims, axis, size)?]),
            21 => {
                let roll = Op::Roll { shift: self.below(7) as i64 - 3, axis };
                (self.choose(&[Op::Cumsum { axis }, Op::Cumsum { axis }, roll, Op::Tril { diagonal: 1 }]), vec![])
            }
            22 => (Op::Add, vec![self.division(&dims)?]),
            23 => {
                let keys = [&dims[..rank.saturating_sub(2)], &[self.size(), last]].concat();
                let attention = Op::Attention { causal: self.below(2) == 0, scale: None };
                (attention, vec![self.leaf(&keys)?, self.leaf(&keys)?])
            }
            _ => return self.convolution(x, dims.get(rank.wrapping_sub(3)).copied().unwrap_or(1)),
        };
        self.graph.add_node(op, &[&[x], &others[..]].concat())
    }

    /// The order of a leaf. Computed values would not do, since a rounding can swap two of them.
    fn ranking(&mut self, dims: &[usize], axis: isize, size: usize) -> Result<Value> {
        let (leaf, eight) = (self.leaf(dims)?, self.graph.scalar(8.0));
        let scaled = self.graph.mul(leaf, eight)?;
        let with_ties = self.graph.floor(scaled)?;
        let (keys, k, descending) = (self.choose(&[leaf, with_ties]), self.below(size + 1), self.below(2) == 0);
        let sorted =
            if self.below(2) == 0 { self.graph.sort(keys, axis, descending) } else { self.graph.topk(keys, k, axis) };
        sorted.map(|(_, indices)| indices)
    }

    /// A floored quotient or a remainder of a leaf, in either type.
    fn division(&mut self, dims: &[usize]) -> Result<Value> {
        let (leaf, scale) = (self.leaf(dims)?, self.graph.scalar(16.0));
        let (divisor, dtype) = (self.choose(&[-5.0, 3.0, 7.0]), self.choose(&[DType::F32, DType::I32]));
        let operands = [self.graph.mul(leaf, scale)?, self.graph.scalar(divisor)];
        let operands = [self.graph.cast(operands[0], dtype)?, self.graph.cast(operands[1], dtype)?];
        let op = self.choose(&[Op::FloorDiv, Op::Remainder]);
        self.graph.add_node(op, &operands)
    }

    /// A weight that keeps sums of `terms` products near 1.
    pub fn scaled_leaf(&mut self, dims: &[usize], terms: usize) -> Result<Value> {
        let (leaf, scale) = (self.leaf(dims)?, self.graph.scalar((terms.max(1) as f32).sqrt().recip()));
        self.graph.mul(leaf, scale)
    }

    fn convolution(&mut self, x: Value, channels: usize) -> Result<Value> {
        let groups = self.choose(&[1, 1, 2 - channels % 2, channels.max(1)]);
        let (stride, padding, dilation) = (self.pair(&[1, 1, 2, 3]), self.pair(&[0, 1, 2]), self.pair(&[1, 1, 2]));
        let options = ConvOptions { stride, padding, dilation, groups, ..ConvOptions::default() };
        let ([height, width], each) = (self.pair(&[1, 2, 3, 3]), self.choose(&[1, 1, 3, 4, 8]));
        if self.below(3) == 0 {
            let weight = self.scaled_leaf(&[channels, each, height, width], channels)?;
            let output_padding = stride.map(|stride| self.below(stride));
            return self.graph.conv_transpose2d(x, weight, None, ConvOptions { output_padding, ..options });
        }
        let weight = self.scaled_leaf(&[groups * each, channels / groups, height, width], channels)?;
        self.graph.conv2d(x, weight, None, options)
    }

    /// Outputs two values and the inputs' gradients, and takes a step of gradient descent on the parameters.
    pub fn finish(&mut self, values: &[Value], has_gradients: bool) -> Result<()> {
        let result = values[values.len() - 1];
        let mut outputs = vec![result, self.choose(values)];
        if has_gradients {
            let weights = self.leaf(self.graph.shape(result)?.dims())?;
            let weighted = self.graph.mul(result, weights)?;
            let loss = self.graph.sum(weighted, Vec::new(), false)?;
            for (leaf, param) in self.leaves.clone() {
                let gradient = self.graph.grad(loss, &[leaf])?[0];
                let Some(name) = param else {
                    outputs.push(gradient);
                    continue;
                };
                let updated = self.graph.sub(leaf, gradient)?;
                self.graph.assign(leaf, updated)?;
                self.updated.push(name);
            }
        }
        self.graph.set_outputs(&outputs)
    }
}
