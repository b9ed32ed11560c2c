//! Every user-level operation, once. A row gives its `Op` variant, its method on the public `Graph`, its name in
//! JavaScript, and its definition.

use super::conv::{ConvOptions, Geometry, Pool};
use super::{activation, conv, elementwise, linalg, loss, movement, norm, reduce};
use crate::error::{MAX_NODES, Result, ensure};
use crate::ir::{Binary, DType, Prim, Reducer, Unary, Value, check_shape};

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
            ArgMax argmax "argmax" (x;) { axis: isize } => reduce::arg(Reducer::Max, x, axis);
            /// The position of the first minimum.
            ArgMin argmin "argmin" (x;) { axis: isize } => reduce::arg(Reducer::Min, x, axis);

            /// The same elements in a new shape, where one size may be -1.
            Reshape reshape "reshape" (x;) { shape: Vec<isize> } => movement::reshape(x, &shape);
            /// Merges the axes from `start_axis` on.
            Flatten flatten "flatten" (x;) { start_axis: isize } => movement::flatten(x, start_axis);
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
            Pad pad "pad" (x;) { widths: Vec<[isize; 2]>, value: f64 } => movement::pad(x, &widths, value);
            /// NumPy's `take`.
            Take take "take" (x, indices;) { axis: isize } => movement::take(x, indices, axis);
            /// Joins values along an axis.
            Concat concat "concat" (;) [values] { axis: isize } => movement::concat(values, axis);
            /// Joins values along a new axis.
            Stack stack "stack" (;) [values] { axis: isize } => movement::stack(values, axis);

            /// The matrix product, with PyTorch's rules for vectors and batches.
            Matmul matmul "matmul" (a, b;) => linalg::matmul(a, b);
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
            MaxPool2d max_pool2d "maxPool2d" (x;) { kernel: [usize; 2], stride: [usize; 2], padding: [usize; 2], ceil_mode: bool }
                => conv::pool(Pool::Max, x, 2, kernel, conv::pool_geometry(kernel, stride, padding)?, ceil_mode);
            /// The mean of each window.
            AvgPool2d avg_pool2d "avgPool2d" (x;)
                { kernel: [usize; 2], stride: [usize; 2], padding: [usize; 2], ceil_mode: bool, count_include_pad: bool }
                => conv::pool(Pool::Average { count_include_pad }, x, 2, kernel, conv::pool_geometry(kernel, stride, padding)?, ceil_mode);

            /// Layer norm over the last axis.
            LayerNorm layer_norm "layerNorm" (x; weight, bias) { eps: f64 } => norm::last_axis(x, true, weight, bias, eps);
            /// RMS norm over the last axis.
            RmsNorm rms_norm "rmsNorm" (x; weight) { eps: f64 } => norm::last_axis(x, false, weight, None, eps);
            /// Scaled dot-product attention. An i32 mask keeps where it is not 0; an f32 mask is added.
            Attention attention "attention" (query, key, value; mask) { causal: bool, scale: Option<f64> }
                => linalg::attention([query, key, value], mask, causal, scale);
            /// The mean cross-entropy of logits whose last axis is the classes.
            CrossEntropy cross_entropy "crossEntropy" (logits, labels;) => loss::cross_entropy(logits, labels);
            /// The mean binary cross-entropy of logits.
            BinaryCrossEntropy binary_cross_entropy "binaryCrossEntropy" (logits, targets;)
                => loss::binary_cross_entropy(logits, targets);
            /// The mean squared error.
            Mse mse "mse" (x, targets;) => loss::mse(x, targets);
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
        let (name, (needed, most)) = (self.name(), self.arity());
        let given: Vec<Value> = inputs.iter().map_while(|&input| input).collect();
        ensure!(
            given.len() >= needed && inputs.len() <= most,
            Argument,
            "{name} needs {needed} inputs, but got {}",
            inputs.len()
        );
        let earlier = given.first().map_or(0, |input| input.graph.len());
        let result = self.define(&given, inputs).map_err(|error| error.within(name))?;
        // A result that equals an input is still a node of its own, with a gradient of its own.
        let result = if result.id < earlier { result.apply(Prim::Reshape, &[], &result.shape()) } else { result };
        within_limits(result).map_err(|error| error.within(name))
    }
}

pub(crate) fn within_limits(value: Value) -> Result<Value> {
    check_shape(&value.shape())?;
    ensure!(value.graph.len() <= MAX_NODES, Limit, "the graph is past the limit of {MAX_NODES} nodes");
    Ok(value)
}

pub(crate) fn convolve<'g>(
    operands: [Value<'g>; 2],
    bias: Option<Value<'g>>,
    dims: usize,
    options: ConvOptions,
    transposed: bool,
) -> Result<Value<'g>> {
    ensure!(
        transposed || options.output_padding == [0; 2],
        Argument,
        "only a transposed convolution has output padding"
    );
    let geometry = Geometry::new(options.stride, options.padding, options.dilation);
    conv::conv(operands, bias, dims, geometry, options.groups, transposed.then_some(options.output_padding))
}
