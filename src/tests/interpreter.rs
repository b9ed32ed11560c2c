//! What each primitive means, in f64 and one element at a time. It shares no code with the compiler or the kernels.

use crate::ir::{Attention, Binary, Combine, DType, Function, Prim, Reducer, Unary, Value, Window};

type Index = Vec<usize>;

struct Array {
    shape: Vec<usize>,
    dtype: DType,
    values: Vec<f64>,
}

impl Array {
    fn offset(&self, index: &[usize]) -> usize {
        index.iter().zip(&self.shape).fold(0, |offset, (&at, &size)| offset * size + if size == 1 { 0 } else { at })
    }

    /// An axis of size 1 repeats.
    fn at(&self, index: &[usize]) -> f64 {
        self.values[self.offset(index)]
    }

    /// The offsets along the last axis, at an index of the others.
    fn row(&self, index: &[usize]) -> std::ops::Range<usize> {
        let width = self.shape[index.len()];
        self.offset(index) * width..(self.offset(index) + 1) * width
    }

    fn update(&mut self, index: &[usize], change: impl Fn(f64) -> f64) {
        let offset = self.offset(index);
        self.values[offset] = change(self.values[offset]);
    }
}

/// Every index of a shape, in row-major order.
fn indices(shape: &[usize]) -> impl Iterator<Item = Index> {
    (0..shape.iter().product()).map(move |mut flat: usize| {
        let mut index = vec![0; shape.len()];
        for axis in (0..shape.len()).rev() {
            (index[axis], flat) = (flat % shape[axis], flat / shape[axis]);
        }
        index
    })
}

fn with(index: &[usize], axis: usize, at: usize) -> Index {
    [&index[..axis], &[at], &index[axis + 1..]].concat()
}

fn unary(f: Unary, x: f64, result: DType) -> f64 {
    match f {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Sign => f64::from(x > 0.0) - f64::from(x < 0.0),
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round_ties_even(),
        Unary::Exp => x.exp(),
        Unary::Expm1 => x.exp_m1(),
        Unary::Log => x.ln(),
        Unary::Log1p => x.ln_1p(),
        Unary::Sqrt => x.sqrt(),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Atan => x.atan(),
        Unary::Erf => libm::erf(x),
        Unary::Tanh => x.tanh(),
        Unary::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Unary::Relu => x.max(0.0),
        Unary::IsNan => f64::from(x.is_nan()),
        // Only the order of the keys matters.
        Unary::SortKey => x,
        Unary::Cast if result == DType::I32 => x.trunc(),
        Unary::Cast => x,
    }
}

fn binary(f: Binary, a: f64, b: f64, result: DType) -> f64 {
    match f {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div if result == DType::I32 => (a / b).trunc(),
        Binary::Div => a / b,
        Binary::Rem => a % b,
        Binary::Pow => a.powf(b),
        Binary::Max => a.max(b),
        Binary::Min => a.min(b),
        Binary::Eq => f64::from(a == b),
        Binary::Ne => f64::from(a != b),
        Binary::Lt => f64::from(a < b),
        Binary::Le => f64::from(a <= b),
        Binary::Hash => unimplemented!("random numbers have tests of their own"),
    }
}

/// The taps of the window at `out` that fall inside `image`, as ([row, column] of the tap, [y, x] in the image).
fn taps(window: Window, image: &[usize], out: &[usize]) -> Vec<(Index, [usize; 2])> {
    let inside = |tap: &[usize], axis: usize| {
        let at = (out[axis + 1] * window.stride[axis] + tap[axis] * window.dilation[axis]) as isize - window.pad[axis];
        usize::try_from(at).ok().filter(|&at| at < image[axis + 1])
    };
    indices(&window.kernel).filter_map(|tap| Some((tap.clone(), [inside(&tap, 0)?, inside(&tap, 1)?]))).collect()
}

/// Calls `visit(index of x, index of the weight, index of y)` for each product of a convolution.
fn products(window: Window, groups: usize, [x, y]: [&[usize]; 2], visit: &mut dyn FnMut([&[usize]; 3])) {
    for out in indices(y) {
        let first = out[3] / (y[3] / groups) * (x[3] / groups);
        for (tap, [row, column]) in taps(window, x, &out) {
            for channel in 0..x[3] / groups {
                visit([&[out[0], row, column, first + channel], &[tap[0], tap[1], channel, out[3]], &out]);
            }
        }
    }
}

fn first_maximum(window: Window, x: &Array, out: &[usize]) -> Index {
    let places = taps(window, &x.shape, out).into_iter().map(|(_, [row, column])| vec![out[0], row, column, out[3]]);
    places.reduce(|best, place| if x.at(&place) > x.at(&best) { place } else { best }).expect("a window has a tap")
}

/// Sorts each two runs afresh, which is what merging them must give.
fn merge(keys: &Array, order: &Array, run: usize, kept: usize) -> Vec<f64> {
    let mut merged = Vec::new();
    for (row, positions) in order.values.chunks(order.shape[1]).enumerate() {
        let key = |position: &f64| keys.at(&[row, *position as usize]);
        for pair in positions.chunks(2 * run) {
            let mut pair = pair.to_vec();
            pair.sort_by(|a, b| key(a).partial_cmp(&key(b)).expect("no key is NaN"));
            merged.extend(pair.into_iter().take(kept));
        }
    }
    merged
}

/// Adds the attention's result to `result`, or else the gradient of its input number `of`.
fn attention(settings: Attention, from: &[&Array], of: Option<usize>, mut result: Array) -> Array {
    let [query, key, value, mask] = [from[0], from[1], from[2], from[3]];
    assert!(!settings.drops(), "random numbers have tests of their own");
    let element = |row: &[usize], column: usize| [row, &[column]].concat();
    let dot = |a: &Array, row: &[usize], b: &Array, other: &[usize]| -> f64 {
        a.values[a.row(row)].iter().zip(&b.values[b.row(other)]).map(|(a, b)| a * b).sum()
    };
    for row in indices(&query.shape[..3]) {
        let is_seen = |at: &usize| {
            let is_masked = settings.masked && mask.dtype == DType::I32 && mask.at(&element(&row, *at)) == 0.0;
            let first = if settings.cached { from[Attention::SEED].values[0] as usize } else { 0 };
            !(is_masked || settings.causal && *at > first + row[2])
        };
        let head = row[1] / (query.shape[1] / key.shape[1]);
        let keys: Vec<Index> = (0..key.shape[2]).filter(is_seen).map(|at| vec![row[0], head, at]).collect();
        let added = |at: usize| if mask.dtype == DType::F32 { mask.at(&element(&row, at)) } else { 0.0 };
        let scores: Vec<f64> = keys.iter().map(|k| dot(query, &row, key, k) * settings.scale() + added(k[2])).collect();
        let top = scores.iter().copied().fold(f64::MIN, f64::max);
        let total: f64 = scores.iter().map(|score| (score - top).exp()).sum();
        let weights: Vec<f64> = scores.iter().map(|score| (score - top).exp() / total).collect();
        let of_weight = |k: &Index| of.map_or(0.0, |_| dot(from[5], &row, value, k));
        let mean: f64 = keys.iter().zip(&weights).map(|(k, weight)| weight * of_weight(k)).sum();
        for (k, &weight) in keys.iter().zip(&weights) {
            let of_score = weight * (of_weight(k) - mean) * settings.scale();
            let (to, factor, source, at) = match of {
                None => (&row, weight, value, k),
                Some(0) => (&row, of_score, key, k),
                Some(1) => (k, of_score, query, &row),
                Some(_) => (k, weight, from[5], &row),
            };
            let (sums, terms) = (result.row(to), &source.values[source.row(at)]);
            result.values[sums].iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
        }
    }
    result
}

fn evaluate(value: Value, from: &[&Array], inputs: &[Vec<f64>], variables: &[Vec<f64>]) -> Array {
    let (node, shape) = (value.node(), value.shape().to_vec());
    let mut result = Array { values: vec![0.0; value.count()], shape: shape.clone(), dtype: node.dtype };
    let each = |f: &dyn Fn(&[usize]) -> f64| indices(&shape).map(|index| f(&index)).collect();
    let pick = |at: usize, size: usize| from[1].values[at].rem_euclid(size as f64) as usize;
    match node.prim.clone() {
        Prim::Input(at) => result.values = inputs[at].clone(),
        Prim::Variable { id, .. } => result.values = variables[id as usize].clone(),
        Prim::Constant(words) => result.values = words.iter().map(|&word| node.dtype.number(word)).collect(),
        Prim::Fill(bits) => result.values.fill(node.dtype.number(bits)),
        Prim::Iota => result.values = (0..value.count()).map(|at| at as f64).collect(),
        Prim::Unary(f) => result.values = each(&|i| unary(f, from[0].at(i), node.dtype)),
        Prim::Binary(f) => result.values = each(&|i| binary(f, from[0].at(i), from[1].at(i), node.dtype)),
        Prim::Select => result.values = each(&|i| from[if from[0].at(i) != 0.0 { 1 } else { 2 }].at(i)),
        Prim::Detach | Prim::Reshape => result.values = from[0].values.clone(),
        Prim::Expand => result.values = each(&|i| from[0].at(i)),
        Prim::Permute(axes) => {
            for i in indices(&from[0].shape) {
                result.update(&axes.iter().map(|&axis| i[axis]).collect::<Index>(), |_| from[0].at(&i));
            }
        }
        Prim::Slice { axis, start, step } => {
            result.values = each(&|i| from[0].at(&with(i, axis, start.wrapping_add_signed(i[axis] as isize * step))));
        }
        Prim::Append => {
            let first = (from[2].values[0].max(0.0) as usize).min(shape[0] - from[1].shape[0]) * shape[1];
            result.values = from[0].values.clone();
            result.values[first..][..from[1].values.len()].copy_from_slice(&from[1].values);
        }
        Prim::Strided(_) | Prim::AttentionPass(..) | Prim::AttentionStage(..) | Prim::PooledGradient { .. } => {
            unreachable!("only the compiler makes these")
        }
        Prim::Place { axis, spans, fill } => {
            result.values.fill(node.dtype.number(fill));
            for (piece, span) in from.iter().zip(spans) {
                for i in indices(&piece.shape) {
                    result.update(&with(&i, axis, span.start + i[axis] * span.step), |_| piece.at(&i));
                }
            }
        }
        Prim::Reduce(reducer) => {
            result.values.fill(match reducer {
                Reducer::Sum => 0.0,
                Reducer::Max => f64::NEG_INFINITY,
                Reducer::Min => f64::INFINITY,
            });
            for i in indices(&from[0].shape) {
                result.update(&i, |total| binary(reducer.binary(), total, from[0].at(&i), node.dtype));
            }
        }
        Prim::Matmul { .. } => {
            let (last, [a, b]) = (shape.len() - 1, [from[0], from[1]]);
            let term = |i: &[usize], k: usize| a.at(&with(i, last, k)) * b.at(&with(i, last - 1, k));
            result.values = each(&|i| (0..a.shape[last]).map(|k| term(i, k)).sum());
        }
        Prim::Conv { window, groups, .. } => products(window, groups, [&from[0].shape, &shape], &mut |[x, w, y]| {
            result.update(y, |sum| sum + from[0].at(x) * from[1].at(w));
        }),
        Prim::ConvInput { window, groups } => products(window, groups, [&shape, &from[0].shape], &mut |[x, w, y]| {
            result.update(x, |sum| sum + from[0].at(y) * from[1].at(w));
        }),
        Prim::ConvWeight { window, groups, .. } => {
            products(window, groups, [&from[0].shape, &from[1].shape], &mut |[x, w, y]| {
                result.update(w, |sum| sum + from[0].at(x) * from[1].at(y));
            });
        }
        Prim::PoolPick(window) => result.values = each(&|i| from[1].at(&first_maximum(window, from[0], i))),
        Prim::PoolSpread(window) => {
            for i in indices(&from[1].shape) {
                result.update(&first_maximum(window, from[0], &i), |sum| sum + from[1].at(&i));
            }
        }
        Prim::Gather { axis } => {
            result.values = each(&|i| from[0].at(&with(i, axis, pick(i[axis], from[0].shape[axis]))));
        }
        Prim::Scatter { axis, combine } => {
            for i in indices(&from[0].shape) {
                let combined = |earlier: f64| from[0].at(&i) + if combine == Combine::Add { earlier } else { 0.0 };
                result.update(&with(&i, axis, pick(i[axis], shape[axis])), combined);
            }
        }
        Prim::Merge { run, kept } => result.values = merge(from[0], from[1], run, kept),
        Prim::Attention(settings) => result = attention(settings, from, None, result),
        Prim::AttentionGradient(settings, of) => result = attention(settings, from, Some(of), result),
    }
    result
}

/// The function's outputs, and then its updates.
pub(super) fn interpret(function: &Function, inputs: &[Vec<f64>], variables: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let mut arrays: Vec<Option<Array>> = Vec::new();
    for (id, live) in function.live().into_iter().enumerate() {
        let value = function.graph.value(id);
        let from: Vec<&Array> = value.node().inputs.iter().filter_map(|&input| arrays[input].as_ref()).collect();
        arrays.push(live.then(|| evaluate(value, &from, inputs, variables)));
    }
    function.roots().map(|id| arrays[id].as_ref().expect("a root is live").values.clone()).collect()
}
