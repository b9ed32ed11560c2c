//! All that JavaScript can add to a graph, by name: the operations of `ops/table.rs`, and the rows below.
//!
//! Each row also becomes a member of the TypeScript interface `Calls`, through which the SDK makes every call. So a
//! name, an input or an attribute that differs between the two sides is an error in `tsc`.

use wasm_bindgen::prelude::*;

use super::attributes::field;
use crate::error::{Result, error};
use crate::ir::{Binary, DType, Value, check_shape};
use crate::nn::{Attending, Cell, Convolution, Init, Layers, ParamKind, ParamSpec, Recurrent, Tally, Usage, Weights};
use crate::ops::attention::{Attend, attention};
use crate::ops::conv::{self, ConvOptions, Geometry, Pool};
use crate::ops::loss::CrossEntropy;
use crate::ops::table::{Op, Pair, finished, title, with_operations, within_limits};
use crate::ops::{elementwise, movement, random, sort};
use crate::runtime::Scope;

/// Declares rows to TypeScript, where `V` stands for a value.
macro_rules! declare {
    ($($name:literal ($($input:ident),*; $($optional:ident),*) [$($list:ident)?] { $($field:ident: $type:ty),* })*) => {
        #[wasm_bindgen(typescript_custom_section)]
        const _: &str = concat!("export interface Calls<V> {\n", $(
            "  ", $name, ": { inputs: [",
            $(stringify!($input), ": V, ",)*
            $(stringify!($optional), ": V | undefined, ",)*
            $("...", stringify!($list), ": V[]",)?
            "]; attributes: Fields<{ ", $(stringify!($field: $type), "; ",)* "}> };\n",
        )* "}");
    };
}

type DecodeOperation = fn(&JsValue) -> Result<Op>;

macro_rules! define_operations {
    ($(
        $(#[$doc:meta])* $variant:ident $method:ident $name:literal ($($input:ident),*; $($optional:ident),*)
        $([$list:ident])? $({ $($field:ident: $type:ty),* })? => $definition:expr;
    )*) => {
        #[allow(unused_variables)]
        const OPERATIONS: &[(&str, DecodeOperation)] = &[
            $(($name, |attributes| Ok(Op::$variant $({ $($field: field(attributes, stringify!($field))?),* })?)),)*
        ];
        declare! { $($name ($($input),*; $($optional),*) [$($list)?] { $($($field: $type),*)? })* }
    };
}
with_operations!(define_operations);

type Inputs<'a, 'g> = &'a [Option<Value<'g>>];
type Build = for<'g> fn(&'g Scope, Inputs<'_, 'g>, &JsValue) -> Result<Vec<Value<'g>>>;

/// What a row may give: one value, or several.
trait Results<'g> {
    fn list(self) -> Vec<Value<'g>>;
}

impl<'g> Results<'g> for Value<'g> {
    fn list(self) -> Vec<Value<'g>> {
        vec![self]
    }
}

impl<'g> Results<'g> for Vec<Value<'g>> {
    fn list(self) -> Self {
        self
    }
}

fn needed<'g>(input: Option<Value<'g>>, name: &str) -> Result<Value<'g>> {
    input.ok_or_else(|| error!(Argument, "{name} must be a Value, not undefined"))
}

/// A row is `"name" (inputs; optional inputs) { attributes } => definition;`, and may use the scope and its layers.
macro_rules! define_calls {
    ($scope:ident, $nn:ident: $(
        $name:literal ($($input:ident),*; $($optional:ident),*) { $($field:ident: $type:ty),* } => $definition:expr;
    )*) => {
        #[allow(unused_variables, unused_mut)]
        const CALLS: &[(&str, Build)] = &[$(
            ($name, |$scope, inputs, attributes| {
                let ($nn, mut inputs) = ($scope.layers(), inputs.iter().copied());
                $(let $input = needed(inputs.next().flatten(), stringify!($input))?;)*
                $(let $optional = inputs.next().flatten();)*
                $(let $field: $type = field(attributes, stringify!($field))?;)*
                Ok($definition.list())
            }),
        )*];
        declare! { $($name ($($input),*; $($optional),*) [] { $($field: $type),* })* }
    };
}

fn checked(shape: &[usize]) -> Result<&[usize]> {
    check_shape(shape).map(|()| shape)
}

define_calls! { scope, nn:
    // Values that come from no other.
    "full" (;) { shape: Vec<usize>, value: f64, dtype: DType } => scope.trace.graph.full(&shape, value, dtype);
    "arange" (;) { length: usize } => scope.trace.graph.iota(&[length]);
    "uniform" (;) { shape: Vec<usize> } => random::uniform(scope.random_key()?, checked(&shape)?);
    "normal" (;) { shape: Vec<usize> } => random::normal(scope.random_key()?, checked(&shape)?);

    // It draws random numbers in either mode, as PyTorch's function does.
    "attentionWith" (query, key, value; mask) { causal: bool, scale: Option<f64>, dropout: f64 } => {
        let dropout = Layers { training: true, ..nn }.attention_dropout(dropout)?;
        attention([query, key, value], Attend { mask, causal, scale, dropout })?
    };

    // Operations with several results.
    "sort" (x;) { axis: isize, descending: bool } => sort::sort(x, axis, descending)?.to_vec();
    "topk" (x;) { k: usize, axis: isize } => sort::topk(x, k, axis)?.to_vec();
    "split" (x;) { size: usize, axis: isize } => movement::split_evenly(x, size, axis)?;
    "splitWith" (x;) { sizes: Vec<usize>, axis: isize } => movement::split(x, &sizes, axis)?;
    "chunk" (x;) { count: usize, axis: isize } => movement::chunk(x, count, axis)?;

    // Layers.
    "nn_param" (;) { name: String, shape: Vec<usize>, value: f64, std: f64 } => {
        let init = if std == 0.0 { Init::Constant(value as f32) } else { Init::Normal(std as f32) };
        nn.param(name, &shape, Usage::Plain, init)?
    };
    "nn_linear" (x;) { name: String, features: usize, bias: bool } => nn.linear(&name, x, features, bias)?;
    "nn_conv1d" (x;) { name: String, channels: usize, kernel: usize, options: ConvOptions, bias: bool }
        => nn.conv(&name, x, Convolution { channels, kernel: &[kernel], options, bias, transposed: false })?;
    "nn_conv2d" (x;) { name: String, channels: usize, kernel: Pair<usize>, options: ConvOptions, bias: bool }
        => nn.conv(&name, x, Convolution { channels, kernel: &kernel, options, bias, transposed: false })?;
    "nn_convTranspose2d" (x;) { name: String, channels: usize, kernel: Pair<usize>, options: ConvOptions, bias: bool }
        => nn.conv(&name, x, Convolution { channels, kernel: &kernel, options, bias, transposed: true })?;
    "nn_batchNorm" (x;) { name: String, eps: f64, momentum: f64 } => nn.batch_norm(&name, x, eps, momentum)?;
    "nn_layerNorm" (x;) { name: String, eps: f64 } => nn.layer_norm(&name, x, eps)?;
    "nn_rmsNorm" (x;) { name: String, eps: f64 } => nn.rms_norm(&name, x, eps)?;
    "nn_groupNorm" (x;) { name: String, groups: usize, eps: f64 } => nn.group_norm(&name, x, groups, eps)?;
    "nn_embedding" (ids;) { name: String, count: usize, width: usize } => nn.embedding(&name, ids, count, width)?;
    "nn_dropout" (x;) { rate: f64 } => nn.dropout(x, rate)?;
    "nn_lstm" (x; lengths, first_hidden, first_cell)
        { name: String, hidden: usize, layers: usize, bidirectional: bool, dropout: f64 } => {
        let (cell, initial) = (Cell::Lstm, [first_hidden, first_cell]);
        nn.recurrent(&name, x, Recurrent { cell, width: hidden, layers, bidirectional, dropout, lengths, initial })?
    };
    "nn_gru" (x; lengths, first_hidden) { name: String, hidden: usize, layers: usize, bidirectional: bool, dropout: f64 } => {
        let (cell, initial) = (Cell::Gru, [first_hidden, None]);
        nn.recurrent(&name, x, Recurrent { cell, width: hidden, layers, bidirectional, dropout, lengths, initial })?
    };
    "nn_multiheadAttention" (x; memory, mask) { name: String, heads: usize, causal: bool, dropout: f64 }
        => nn.multihead_attention(&name, x, heads, Attending { memory, mask, causal, dropout })?;

    // A batch's share of a trainer's metrics.
    "tallyMean" (loss;) { terms: usize } => Tally::of_mean(loss, terms).joined();
    "tallyBinary" (loss, logits, targets;) {} => Tally::of_binary(loss, logits, targets)?.joined();
    "tallyClasses" (loss, logits, labels; weight) { ignore_index: Option<isize> }
        => Tally::of_classes(loss, logits, labels, CrossEntropy { weight, ignore_index, ..CrossEntropy::default() })?.joined();

    // What loaded models need besides: weights by their use, uneven windows, division that keeps i32, and C's fmod.
    "weight" (;) { name: String, shape: Vec<usize>, usage: Usage, trained: bool } => {
        let kind = if trained { ParamKind::Weight } else { ParamKind::Statistic };
        scope.get(ParamSpec { name, shape: checked(&shape)?.to_vec(), kind, usage, init: Init::Constant(0.0) })?
    };
    "convolve" (x, weight; bias) { axes: usize, geometry: Geometry, groups: usize, transposed: bool }
        => conv::conv([x, weight], bias, axes, geometry, groups, transposed.then_some([0; 2]))?;
    "pool" (x;) { axes: usize, geometry: Geometry, kernel: Pair<usize>, ceil_mode: bool, count_include_pad: Option<bool> } => {
        let kind = count_include_pad.map_or(Pool::Max, |count_include_pad| Pool::Average { count_include_pad });
        conv::pool(kind, x, axes, kernel, geometry, ceil_mode)?
    };
    "quotient" (a, b;) {} => elementwise::binary(Binary::Div, a, b)?;
    "fmod" (a, b;) {} => elementwise::binary(Binary::Rem, a.float(), b.float())?;
}

/// Adds the row called `name` to the scope's graph. `None` stands for an optional input that is left out.
pub(super) fn call<'g>(
    scope: &'g Scope,
    name: &str,
    inputs: Inputs<'_, 'g>,
    attributes: &JsValue,
) -> Result<Vec<Value<'g>>> {
    if let Some((_, decode)) = OPERATIONS.iter().find(|(known, _)| *known == name) {
        let operation = decode(attributes).map_err(|cause| cause.within(title(name)))?;
        return Ok(vec![operation.apply(inputs)?]);
    }
    let (_, build) =
        CALLS.iter().find(|(known, _)| *known == name).ok_or_else(|| error!(Argument, "there is no {name}"))?;
    let (earlier, layer) = (scope.trace.graph.len(), name.strip_prefix("nn_"));
    // A layer may give a weight that is in the graph already, and must give that very node.
    let finish = |result| if layer.is_some() { within_limits(result) } else { finished(result, earlier) };
    let results = build(scope, inputs, attributes).and_then(|results| results.into_iter().map(finish).collect());
    results.map_err(|cause| match (layer, field::<String>(attributes, "name")) {
        (Some(layer), Ok(own_name)) => cause.within(&format!("{layer} \"{own_name}\"")),
        _ => cause.within(title(layer.unwrap_or(name))),
    })
}
