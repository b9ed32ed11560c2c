//! Every user-level operation, once. A row gives its `Op` variant, its method on the public `Graph`, its name in
//! JavaScript, and its definition.
//!
//! A released variant cannot gain a field, so an operation that gained options has a second row, ending in `With`.

use super::attention::{Attend, attention};
use super::conv::{ConvOptions, Pool, convolve};
use super::loss::{CrossEntropy, Reduction};
use super::pad::PadMode;
use super::resize::Interpolation;
use super::sample::GridPadding;
use super::{
    activation, conv, einsum, elementwise, indexing, linalg, loss, movement, norm, pad, reduce, resize, sample, scan,
};
use crate::error::{Result, ensure};
use crate::ir::{Binary, DType, Prim, Reducer, Unary, Value, check_shape};

/// Height and width, or before and after.
pub(crate) type Pair<T> = [T; 2];

/// Calls `$user!` with the rows: `Variant method "name" (inputs; optional inputs) { attributes } => definition;`
macro_rules! with_operations {
    ($user:ident) => {
        $user! {
            /// `a + b`, with NumPy's broadcasting and PyTorch's promotion, as in all arithmetic.
            Add add "add" (a, b;) => elementwise::binary(Binary::Add, a, b);
            /// `a - b`
            Sub sub "sub" (a, b;) => elementwise::binary(Binary::Sub, a, b);
            /// `a * b`
            Mul mul "mul" (a, b;) => elementwise::binary(Binary::Mul, a, b);
            /// `a / b`, always in f32.
            Div div "div" (a, b;) => elementwise::binary(Binary::Div, a.float(), b);
            /// `a / b`, rounded down. It is exact for i32, where a computed divisor of 0 gives 0.
            FloorDiv floor_div "floorDiv" (a, b;) => elementwise::floor_div(a, b);
            /// What `floor_div` leaves, which has the sign of `b`.
            Remainder remainder "remainder" (a, b;) => elementwise::remainder(a, b);
            /// `a` to the power `b`.
            Pow pow "pow" (a, b;) => elementwise::binary(Binary::Pow, a, b);
            /// The larger of each pair.
            Maximum maximum "maximum" (a, b;) => elementwise::binary(Binary::Max, a, b);
            /// The smaller of each pair.
            Minimum minimum "minimum" (a, b;) => elementwise::binary(Binary::Min, a, b);
            /// `a == b`, as i32 0 or 1.
            Eq eq "eq" (a, b;) => elementwise::binary(Binary::Eq, a, b);
            /// `a != b`
            Ne ne "ne" (a, b;) => elementwise::binary(Binary::Ne, a, b);
            /// `a < b`
            Lt lt "lt" (a, b;) => elementwise::binary(Binary::Lt, a, b);
            /// `a <= b`
            Le le "le" (a, b;) => elementwise::binary(Binary::Le, a, b);
            /// `a > b`
            Gt gt "gt" (a, b;) => elementwise::binary(Binary::Lt, b, a);
            /// `a >= b`
            Ge ge "ge" (a, b;) => elementwise::binary(Binary::Le, b, a);
            /// `a` where the condition is not 0, else `b`.
            Where select "where" (condition, a, b;) => elementwise::select(condition, a, b);
            /// 1 for NaN, else 0.
            IsNan is_nan "isNan" (x;) => elementwise::float(Unary::IsNan, x);
            /// `-x`
            Neg neg "neg" (x;) => Ok(-x);
            /// The absolute value.
            Abs abs "abs" (x;) => Ok(x.unary(Unary::Abs));
            /// -1, 0 or 1.
            Sign sign "sign" (x;) => Ok(x.unary(Unary::Sign));
            /// Rounds down.
            Floor floor "floor" (x;) => elementwise::rounding(Unary::Floor, x);
            /// Rounds up.
            Ceil ceil "ceil" (x;) => elementwise::rounding(Unary::Ceil, x);
            /// Rounds halves to even.
            Round round "round" (x;) => elementwise::rounding(Unary::Round, x);
            /// eˣ
            Exp exp "exp" (x;) => elementwise::float(Unary::Exp, x);
            /// The natural logarithm.
            Log log "log" (x;) => elementwise::float(Unary::Log, x);
            /// The square root.
            Sqrt sqrt "sqrt" (x;) => elementwise::float(Unary::Sqrt, x);
            /// One over the square root.
            Rsqrt rsqrt "rsqrt" (x;) => Ok(1.0 / x.float().sqrt());
            /// `x * x`
            Square square "square" (x;) => Ok(x * x);
            /// The sine.
            Sin sin "sin" (x;) => elementwise::float(Unary::Sin, x);
            /// The cosine.
            Cos cos "cos" (x;) => elementwise::float(Unary::Cos, x);
            /// The tangent.
            Tan tan "tan" (x;) => Ok(x.float().unary(Unary::Sin) / x.float().unary(Unary::Cos));
            /// The inverse of the tangent.
            Atan atan "atan" (x;) => elementwise::float(Unary::Atan, x);
            /// `log(1 + x)`, accurate near 0.
            Log1p log1p "log1p" (x;) => elementwise::float(Unary::Log1p, x);
            /// `eˣ - 1`, accurate near 0.
            Expm1 expm1 "expm1" (x;) => elementwise::float(Unary::Expm1, x);
            /// The error function.
            Erf erf "erf" (x;) => elementwise::float(Unary::Erf, x);
            /// Limits each element to a range.
            Clamp clamp "clamp" (x;) { min: f64, max: f64 } => elementwise::clamp(x, min, max);
            /// Changes the type. Floats are truncated.
            Cast cast "cast" (x;) { dtype: DType } => Ok(x.cast(dtype));
            /// The same value, through which no gradient flows.
            Detach detach "detach" (x;) => Ok(x.detach());

            /// `max(x, 0)`
            Relu relu "relu" (x;) => Ok(activation::relu(x));
            /// `x` above 0, else `slope * x`.
            LeakyRelu leaky_relu "leakyRelu" (x;) { slope: f64 } => Ok(activation::leaky_relu(x.float(), slope));
            /// `x` above 0, else `alpha * (eˣ - 1)`.
            Elu elu "elu" (x;) { alpha: f64 } => Ok(activation::elu(x.float(), alpha));
            /// The logistic function.
            Sigmoid sigmoid "sigmoid" (x;) => elementwise::float(Unary::Sigmoid, x);
            /// The hyperbolic tangent.
            Tanh tanh "tanh" (x;) => elementwise::float(Unary::Tanh, x);
            /// GELU: exact, or in its tanh form.
            Gelu gelu "gelu" (x;) { tanh: bool } => Ok(activation::gelu(x.float(), tanh));
            /// `x * sigmoid(x)`
            Silu silu "silu" (x;) => Ok(x * x.float().unary(Unary::Sigmoid));
            /// `log(1 + eˣ)`
            Softplus softplus "softplus" (x;) => Ok(activation::softplus(x.float()));
            /// Softmax along an axis. Here and below, a negative axis counts from the end.
            Softmax softmax "softmax" (x;) { axis: isize } => activation::softmax(x, axis);
            /// The logarithm of the softmax.
            LogSoftmax log_softmax "logSoftmax" (x;) { axis: isize } => activation::log_softmax(x, axis);

            /// The sum over `axes`. In every reduction, an empty list means all axes.
            Sum sum "sum" (x;) { axes: Vec<isize>, keep_dims: bool } => reduce::reduce(Reducer::Sum, x, &axes, keep_dims);
            /// The mean, in f32.
            Mean mean "mean" (x;) { axes: Vec<isize>, keep_dims: bool } => reduce::mean(x, &axes, keep_dims);
            /// PyTorch's `amax`.
            Max max "max" (x;) { axes: Vec<isize>, keep_dims: bool } => reduce::reduce(Reducer::Max, x, &axes, keep_dims);
            /// PyTorch's `amin`.
            Min min "min" (x;) { axes: Vec<isize>, keep_dims: bool } => reduce::reduce(Reducer::Min, x, &axes, keep_dims);
            /// `log(sum(exp(x)))`, without overflow.
            LogSumExp logsumexp "logsumexp" (x;) { axes: Vec<isize>, keep_dims: bool } => reduce::logsumexp(x, &axes, keep_dims);
            /// The position of the first maximum.
            ArgMax argmax "argmax" (x;) { axis: isize } => reduce::arg(Reducer::Max, x, Some(axis), false);
            /// The position of the first minimum.
            ArgMin argmin "argmin" (x;) { axis: isize } => reduce::arg(Reducer::Min, x, Some(axis), false);
            /// `argmax`, over all elements if there is no axis.
            ArgMaxWith argmax_with "argmaxWith" (x;) { axis: Option<isize>, keep_dims: bool } => reduce::arg(Reducer::Max, x, axis, keep_dims);
            /// `argmin`, over all elements if there is no axis.
            ArgMinWith argmin_with "argminWith" (x;) { axis: Option<isize>, keep_dims: bool } => reduce::arg(Reducer::Min, x, axis, keep_dims);
            /// The product.
            Prod prod "prod" (x;) { axes: Vec<isize>, keep_dims: bool } => reduce::product(x, &axes, keep_dims);
            /// The sum of squared deviations, over their number less `correction`.
            Variance variance "variance" (x;) { axes: Vec<isize>, keep_dims: bool, correction: f64 }
                => reduce::variance(x, &axes, keep_dims, correction);
            /// The square root of the variance.
            Std std "std" (x;) { axes: Vec<isize>, keep_dims: bool, correction: f64 }
                => reduce::variance(x, &axes, keep_dims, correction).map(elementwise::root);
            /// The L2 norm, whose gradient at zero is zero.
            Norm norm "norm" (x;) { axes: Vec<isize>, keep_dims: bool } => reduce::length(x, &axes, keep_dims);
            /// The running sum along an axis.
            Cumsum cumsum "cumsum" (x;) { axis: isize } => scan::cumsum(x, axis);

            /// The same elements in a new shape, where one size may be -1.
            Reshape reshape "reshape" (x;) { shape: Vec<isize> } => movement::reshape(x, &shape);
            /// Merges the axes from `start_axis` on.
            Flatten flatten "flatten" (x;) { start_axis: isize } => movement::flatten(x, start_axis, -1);
            /// Merges the axes from `start_axis` to `end_axis`, both included.
            FlattenWith flatten_with "flattenWith" (x;) { start_axis: isize, end_axis: isize } => movement::flatten(x, start_axis, end_axis);
            /// Reorders the axes.
            Permute permute "permute" (x;) { axes: Vec<isize> } => movement::permute(x, &axes);
            /// Swaps two axes.
            Transpose transpose "transpose" (x;) { a: isize, b: isize } => movement::transpose(x, a, b);
            /// Drops an axis if its size is 1.
            Squeeze squeeze "squeeze" (x;) { axis: isize } => movement::squeeze(x, axis);
            /// Inserts an axis of size 1.
            Unsqueeze unsqueeze "unsqueeze" (x;) { axis: isize } => movement::unsqueeze(x, axis);
            /// Broadcasts to a shape, where -1 keeps a size.
            Expand expand "expand" (x;) { shape: Vec<isize> } => movement::expand(x, &shape);
            /// Reverses axes.
            Flip flip "flip" (x;) { axes: Vec<isize> } => movement::flip(x, &axes);
            /// Python's `start:end:step` along one axis.
            Slice slice "slice" (x;) { axis: isize, start: isize, end: Option<isize>, step: isize }
                => movement::slice(x, axis, start, end, step);
            /// Pads with `value`: one `[before, after]` for each axis.
            Pad pad "pad" (x;) { widths: Vec<Pair<isize>>, value: f64 } => pad::with_value(x, &widths, value);
            /// Pads with the tensor's own elements.
            PadWith pad_with "padWith" (x;) { widths: Vec<Pair<isize>>, mode: PadMode } => pad::with_mode(x, &widths, mode);
            /// Repeats the whole tensor along each axis.
            Tile tile "tile" (x;) { repeats: Vec<usize> } => movement::tile(x, &repeats);
            /// Moves the elements along an axis, and those that fall off its end to its start.
            Roll roll "roll" (x;) { shift: i64, axis: isize } => movement::roll(x, shift, axis);
            /// Zeros above a diagonal of the last two axes.
            Tril tril "tril" (x;) { diagonal: isize } => movement::triangle(x, diagonal, false);
            /// Zeros below a diagonal of the last two axes.
            Triu triu "triu" (x;) { diagonal: isize } => movement::triangle(x, diagonal, true);
            /// NumPy's `take`.
            Take take "take" (x, indices;) { axis: isize } => movement::take(x, indices, axis);
            /// For each index, the element at its own place, but at that index along `axis`.
            Gather gather "gather" (x, indices;) { axis: isize } => indexing::gather(x, indices, axis);
            /// `x`, with `source` written where `gather` would read. Where indices repeat, the last wins.
            Scatter scatter "scatter" (x, indices, source;) { axis: isize } => indexing::scatter([x, indices, source], axis);
            /// `x`, with `source` added where `gather` would read.
            ScatterAdd scatter_add "scatterAdd" (x, indices, source;) { axis: isize } => indexing::scatter_add([x, indices, source], axis);
            /// A new last axis, with an f32 1 at each label.
            OneHot one_hot "oneHot" (labels;) { classes: usize } => indexing::one_hot(labels, classes);
            /// Joins values along an axis.
            Concat concat "concat" (;) [values] { axis: isize } => movement::concat(values, axis);
            /// Joins values along a new axis.
            Stack stack "stack" (;) [values] { axis: isize } => movement::stack(values, axis);

            /// The matrix product, with PyTorch's rules for vectors and batches.
            Matmul matmul "matmul" (a, b;) => linalg::matmul(a, b);
            /// Einstein summation, such as `"bij,bjk->bik"`.
            Einsum einsum "einsum" (;) [values] { equation: String } => einsum::einsum(&equation, values);
            /// `x` is `[n, c, length]` and `weight` is `[out, c / groups, k]`.
            Conv1d conv1d "conv1d" (x, weight; bias) { options: ConvOptions } => convolve([x, weight], bias, 1, options, false);
            /// `x` is `[n, c, h, w]` and `weight` is `[out, c / groups, kh, kw]`.
            Conv2d conv2d "conv2d" (x, weight; bias) { options: ConvOptions } => convolve([x, weight], bias, 2, options, false);
            /// `weight` is `[c, out / groups, k]`.
            ConvTranspose1d conv_transpose1d "convTranspose1d" (x, weight; bias) { options: ConvOptions }
                => convolve([x, weight], bias, 1, options, true);
            /// `weight` is `[c, out / groups, kh, kw]`.
            ConvTranspose2d conv_transpose2d "convTranspose2d" (x, weight; bias) { options: ConvOptions }
                => convolve([x, weight], bias, 2, options, true);
            /// The maximum of each window.
            MaxPool2d max_pool2d "maxPool2d" (x;) { kernel: Pair<usize>, stride: Pair<usize>, padding: Pair<usize>, ceil_mode: bool }
                => conv::pool(Pool::Max, x, 2, kernel, conv::pool_geometry(kernel, stride, padding)?, ceil_mode);
            /// The mean of each window.
            AvgPool2d avg_pool2d "avgPool2d" (x;)
                { kernel: Pair<usize>, stride: Pair<usize>, padding: Pair<usize>, ceil_mode: bool, count_include_pad: bool }
                => conv::pool(Pool::Average { count_include_pad }, x, 2, kernel, conv::pool_geometry(kernel, stride, padding)?, ceil_mode);
            /// The means of a grid of `size` windows that cover the picture.
            AdaptiveAvgPool2d adaptive_avg_pool2d "adaptiveAvgPool2d" (x;) { size: Pair<usize> } => resize::adaptive_average(x, size);
            /// Resizes `[n, c, h, w]` to a height and a width.
            Interpolate interpolate "interpolate" (x;) { size: Pair<usize>, mode: Interpolation, align_corners: bool, antialias: bool }
                => resize::interpolate(x, size, mode, align_corners, antialias);
            /// Reads `[n, c, h, w]` at the places of `grid`, `[n, rows, columns, 2]`: x and then y, from -1 to 1.
            GridSample grid_sample "gridSample" (x, grid;) { mode: Interpolation, padding: GridPadding, align_corners: bool }
                => sample::grid_sample([x, grid], mode, padding, align_corners);

            /// `x` over its L2 norm along an axis.
            Normalize normalize "normalize" (x;) { axis: isize } => norm::normalize(x, axis);
            /// Layer norm over the last axis.
            LayerNorm layer_norm "layerNorm" (x; weight, bias) { eps: f64 } => norm::last_axis(x, true, weight, bias, eps);
            /// RMS norm over the last axis.
            RmsNorm rms_norm "rmsNorm" (x; weight) { eps: f64 } => norm::last_axis(x, false, weight, None, eps);
            /// Scaled dot-product attention. An i32 mask keeps where it is not 0; an f32 mask is added. Key and
            /// value may have fewer heads than the query.
            Attention attention "attention" (query, key, value; mask) { causal: bool, scale: Option<f64> }
                => attention([query, key, value], Attend { mask, causal, scale, dropout: None });
            /// The mean cross-entropy of logits whose last axis is the classes. The labels are class numbers, of which
            /// -100 is left out, or probabilities in the logits' shape.
            CrossEntropy cross_entropy "crossEntropy" (logits, labels;) => loss::cross_entropy(logits, labels);
            /// `cross_entropy` with PyTorch's options. `weight` has one value for each class.
            CrossEntropyWith cross_entropy_with "crossEntropyWith" (logits, labels; weight)
                { label_smoothing: f64, ignore_index: Option<isize>, reduction: Reduction }
                => CrossEntropy { weight, label_smoothing, ignore_index }.loss(logits, labels, reduction);
            /// The mean binary cross-entropy of logits.
            BinaryCrossEntropy binary_cross_entropy "binaryCrossEntropy" (logits, targets;)
                => loss::binary_cross_entropy([logits, targets], None, Reduction::Mean);
            /// `binary_cross_entropy` with PyTorch's options.
            BinaryCrossEntropyWith binary_cross_entropy_with "binaryCrossEntropyWith" (logits, targets; pos_weight) { reduction: Reduction }
                => loss::binary_cross_entropy([logits, targets], pos_weight, reduction);
            /// The mean squared error.
            Mse mse "mse" (x, targets;) => loss::mse([x, targets], Reduction::Mean);
            /// The squared error.
            MseWith mse_with "mseWith" (x, targets;) { reduction: Reduction } => loss::mse([x, targets], reduction);
            /// The absolute error.
            L1 l1 "l1" (x, targets;) { reduction: Reduction } => loss::l1([x, targets], reduction);
            /// Half the squared error up to `delta`, and a straight line beyond it.
            Huber huber "huber" (x, targets;) { delta: f64, reduction: Reduction } => loss::huber([x, targets], delta, reduction);
        }
    };
}
pub(crate) use with_operations;

macro_rules! define_op {
    ($(
        $(#[$doc:meta])* $variant:ident $method:ident $name:literal ($($input:ident),*; $($optional:ident),*)
        $([$list:ident])? $({ $($field:ident: $type:ty),* })? => $definition:expr;
    )*) => {
        /// A user-level operation, for [`Graph::add_node`](crate::Graph::add_node). Each means what PyTorch's means,
        /// and takes its inputs in the order of the `Graph` method of the same name.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum Op {
            $($(#[$doc])* $variant $({ $($field: $type),* })?,)*
        }

        impl Op {
            fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                }
            }

            /// How many inputs it needs, and how many it can take.
            fn arity(&self) -> (usize, usize) {
                match self {
                    $(Self::$variant { .. } => {
                        const NEEDED: usize = <[&str]>::len(&[$(stringify!($input)),*]);
                        const OPTIONAL: usize = <[&str]>::len(&[$(stringify!($optional)),*]);
                        (NEEDED, if NEEDED == 0 { usize::MAX } else { NEEDED + OPTIONAL })
                    })*
                }
            }

            #[allow(unused_variables, unused_mut)]
            fn define<'g>(self, needed: &[Value<'g>], optional: &[Option<Value<'g>>]) -> Result<Value<'g>> {
                match self {
                    $(Self::$variant $({ $($field),* })? => {
                        let mut at = 0..;
                        $(let $input = needed[at.next().unwrap_or(0)];)*
                        $(let $optional = optional.get(at.next().unwrap_or(0)).copied().flatten();)*
                        $(let $list = needed;)?
                        $definition
                    })*
                }
            }
        }
    };
}
with_operations!(define_op);

impl Op {
    /// Adds the operation to its inputs' graph. `None` stands for an optional input that is left out.
    pub(crate) fn apply<'g>(self, inputs: &[Option<Value<'g>>]) -> Result<Value<'g>> {
        let (name, (needed, most)) = (title(self.name()), self.arity());
        let is_whole = inputs.iter().take(if needed == 0 { most } else { needed }).all(Option::is_some);
        ensure!(is_whole, Argument, "{name}: an operand must be a Value, not undefined");
        let given: Vec<Value> = inputs.iter().map_while(|&input| input).collect();
        let got = inputs.len();
        ensure!((needed..=most).contains(&got), Argument, "{name} needs {needed} inputs, but got {got}");
        let earlier = given.first().map_or(0, |input| input.graph.len());
        let result = self.define(&given, inputs).map_err(|error| error.within(name))?;
        finished(result, earlier).map_err(|error| error.within(name))
    }
}

/// What errors call the operation of a row.
pub(crate) fn title(name: &str) -> &str {
    name.strip_suffix("With").unwrap_or(name)
}

/// A result as the user gets it, from a graph that had `earlier` nodes before. One that equals an input is still a node
/// of its own, with a gradient of its own.
pub(crate) fn finished(result: Value, earlier: usize) -> Result<Value> {
    within_limits(if result.id < earlier { result.apply(Prim::Reshape, &[], &result.shape()) } else { result })
}

pub(crate) fn within_limits(value: Value) -> Result<Value> {
    check_shape(&value.shape())?;
    value.graph.check_size().map(|()| value)
}
