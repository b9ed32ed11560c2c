//! Layers whose weights have torch.nn's names, shapes and initial values.

use super::{Init, Usage};
use crate::error::{Result, bail, ensure};
use crate::ir::{DType, Id, Value, check_shape, count, invert};
use crate::ops::conv::{ConvOptions, convolve};
use crate::ops::{axis_of, linalg, movement, norm, random};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ParamKind {
    /// Trained by an optimizer.
    Weight,
    /// Updated by its layer.
    Statistic,
    /// A batch norm's i32 count of steps. Nothing reads it, and a file may lack it.
    Counter,
}

#[derive(Clone, PartialEq)]
pub(crate) struct ParamSpec {
    pub name: String,
    pub shape: Vec<usize>,
    pub kind: ParamKind,
    pub usage: Usage,
    pub init: Init,
}

impl ParamSpec {
    pub fn dtype(&self) -> DType {
        if self.kind == ParamKind::Counter { DType::I32 } else { DType::F32 }
    }
}

/// Where layers get their state from.
pub(crate) trait Weights {
    /// The weight in PyTorch's layout. Asking twice for one name shares the weight.
    fn get(&self, spec: ParamSpec) -> Result<Value<'_>>;
    /// The rows of these weights, one weight after another, in the bands in which they are stored.
    fn bands(&self, specs: Vec<ParamSpec>) -> Result<Vec<Value<'_>>> {
        specs.into_iter().map(|spec| check_shape(&spec.shape).and_then(|()| self.get(spec))).collect()
    }
    /// Sets a statistic when the run ends. Later calls of `get` see the new value.
    fn update(&self, _name: &str, _value: Value) -> Result<()> {
        Ok(())
    }
    fn is_frozen(&self, _name: &str) -> bool {
        true
    }
    /// An i32 scalar that differs from call to call and from run to run.
    fn random_key(&self) -> Result<Value<'_>> {
        bail!(Unsupported, "these weights are not for training")
    }
    /// The site's `x`, in the form that an adapter would have its layers read.
    fn adapted_input<'g>(&'g self, site: &Site<'_, 'g>) -> Result<Value<'g>> {
        Ok(site.x)
    }
    /// What an adapter makes of the site's result, `y`.
    fn adapted<'g>(&'g self, _site: &Site<'_, 'g>, y: Value<'g>) -> Result<Value<'g>> {
        Ok(y)
    }
    /// The nodes from `first` to `result` are one of a model's blocks, which a backward pass could compute again.
    fn end_block(&self, _first: Id, _result: Value) {}
}

/// Where an adapter can act: one convolution, or linear layers whose results lie side by side.
pub(crate) struct Site<'a, 'g> {
    /// Each one's name and its number of outputs.
    pub layers: &'a [(String, usize)],
    pub x: Value<'g>,
    pub convolution: Option<ConvOptions>,
}

/// The settings of a convolution layer.
pub(crate) struct Convolution<'a> {
    pub channels: usize,
    /// One size, or a height and a width.
    pub kernel: &'a [usize],
    pub options: ConvOptions,
    pub bias: bool,
    pub transposed: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Layers<'g> {
    pub weights: &'g dyn Weights,
    pub training: bool,
}

/// The permutation that moves axis 1 to the end, where convolutions have it too.
fn channels_to_the_end(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

impl<'g> Layers<'g> {
    fn tensor(&self, name: String, shape: &[usize], kind: ParamKind, usage: Usage, init: Init) -> Result<Value<'g>> {
        check_shape(shape)?;
        self.weights.get(ParamSpec { name, shape: shape.to_vec(), kind, usage, init })
    }

    pub fn param(&self, name: String, shape: &[usize], usage: Usage, init: Init) -> Result<Value<'g>> {
        self.tensor(name, shape, ParamKind::Weight, usage, init)
    }

    pub(super) fn bias(&self, name: &str, size: usize, init: Init) -> Result<Value<'g>> {
        self.param(format!("{name}.bias"), &[size], Usage::Plain, init)
    }

    fn gain(&self, name: &str, size: usize) -> Result<Value<'g>> {
        self.param(format!("{name}.weight"), &[size], Usage::Plain, Init::Constant(1.0))
    }

    /// One of a deep model's repeated parts, as `build` makes it from `x`.
    pub fn block(&self, x: Value<'g>, build: impl FnOnce() -> Result<Value<'g>>) -> Result<Value<'g>> {
        let first = x.graph.len();
        build().inspect(|&result| self.weights.end_block(first, result))
    }

    pub fn linear(&self, name: &str, x: Value<'g>, features: usize, bias: bool) -> Result<Value<'g>> {
        let init = Init::torch(x.size(axis_of(x.rank(), -1)?));
        self.linear_from(name, x, features, init, bias.then_some(init))
    }

    /// A linear layer with other first values than torch.nn's.
    pub fn linear_from(
        &self,
        name: &str,
        x: Value<'g>,
        features: usize,
        weight: Init,
        bias: Option<Init>,
    ) -> Result<Value<'g>> {
        let shape = [features, x.size(axis_of(x.rank(), -1)?)];
        let y = linalg::matmul(x.float(), self.param(format!("{name}.weight"), &shape, Usage::Linear, weight)?.t())?;
        let y = bias.map_or(Ok(y), |init| Result::Ok(y + self.bias(name, features, init)?))?;
        self.weights.adapted(&Site { layers: &[(name.into(), features)], x, convolution: None }, y)
    }

    pub fn conv(&self, name: &str, x: Value<'g>, layer: Convolution) -> Result<Value<'g>> {
        let Convolution { channels: outputs, kernel, options, bias, transposed } = layer;
        let axes = if kernel.len() == 1 { "length" } else { "height, width" };
        ensure!(x.rank() == kernel.len() + 2, Shape, "input {:?} must be [batch, channels, {axes}]", x.shape());
        let (inputs, groups) = (x.size(1), options.groups);
        let divides = groups > 0 && inputs % groups == 0 && outputs % groups == 0;
        ensure!(
            divides,
            Shape,
            "{inputs} input and {outputs} output channels cannot both be split into {groups} groups"
        );
        let (whole, grouped) = if transposed { (inputs, outputs) } else { (outputs, inputs) };
        let shape = [&[whole, grouped / groups], kernel].concat();
        let (usage, init) = (Usage::Conv { grouped: groups > 1 || transposed }, Init::torch(count(&shape[1..])));
        let weight = self.param(format!("{name}.weight"), &shape, usage, init)?;
        let bias = bias.then(|| self.bias(name, outputs, init)).transpose()?;
        let y = convolve([x, weight], bias, kernel.len(), options, transposed)?;
        self.weights.adapted(&Site { layers: &[(name.into(), outputs)], x, convolution: Some(options) }, y)
    }

    /// Over axis 1. A frozen layer, or a batch with one value for each channel, uses the running statistics.
    pub fn batch_norm(&self, name: &str, x: Value<'g>, eps: f64, momentum: f64) -> Result<Value<'g>> {
        ensure!(x.rank() >= 2, Shape, "input {:?} must be [batch, channels, ...]", x.shape());
        ensure!(
            eps >= 0.0 && (0.0..=1.0).contains(&momentum),
            Argument,
            "eps must not be negative, and momentum must be from 0 to 1"
        );
        let (last, channels) = (x.rank() - 1, x.size(1));
        let (gain, bias) = (self.gain(name, channels)?, self.bias(name, channels, Init::Constant(0.0))?);
        let names = ["running_mean", "running_var", "num_batches_tracked"].map(|suffix| format!("{name}.{suffix}"));
        let state = |at: usize, shape: &[usize], kind, init| {
            self.tensor(names[at].clone(), shape, kind, Usage::Plain, Init::Constant(init))
        };
        let running_mean = state(0, &[channels], ParamKind::Statistic, 0.0)?;
        let running_var = state(1, &[channels], ParamKind::Statistic, 1.0)?;
        let steps = state(2, &[], ParamKind::Counter, 0.0)?;

        let order = channels_to_the_end(x.rank());
        let (x, others) = (x.float().permute(&order), (0..last).collect::<Vec<_>>());
        let samples = count(&x.shape()[..last]) as f64;
        let frozen = ["weight", "bias"].iter().all(|suffix| self.weights.is_frozen(&format!("{name}.{suffix}")));
        let y = if self.training && !frozen && samples > 1.0 {
            let mean = x.mean(&others);
            // `drift` is 0, but carries the mean's gradient, which then needs no pass over the batch of its own.
            let (centred, drift) = (x - mean.detach(), mean - mean.detach());
            let variance = (centred * centred).mean(&others) - drift * drift;
            let blend =
                |old: Value<'g>, new: Value<'g>| old * (1.0 - momentum) + new.detach().reshape(&[channels]) * momentum;
            self.weights.update(&names[0], blend(running_mean, mean))?;
            self.weights.update(&names[1], blend(running_var, variance * (samples / (samples - 1.0))))?;
            self.weights.update(&names[2], steps + 1.0)?;
            let scale = gain / (variance + eps).sqrt();
            centred * scale + (bias - drift * scale)
        } else {
            // One scale and one shift, which the compiler computes once and fuses into the layer before.
            let scale = gain / (running_var + eps).sqrt();
            x * scale + (bias - running_mean * scale)
        };
        Ok(y.permute(&invert(&order)))
    }

    pub fn layer_norm(&self, name: &str, x: Value<'g>, eps: f64) -> Result<Value<'g>> {
        let width = x.size(axis_of(x.rank(), -1)?);
        norm::last_axis(x, true, Some(self.gain(name, width)?), Some(self.bias(name, width, Init::Constant(0.0))?), eps)
    }

    pub fn rms_norm(&self, name: &str, x: Value<'g>, eps: f64) -> Result<Value<'g>> {
        norm::last_axis(x, false, Some(self.gain(name, x.size(axis_of(x.rank(), -1)?))?), None, eps)
    }

    /// Over each group of the channels of axis 1, together with the axes after it.
    pub fn group_norm(&self, name: &str, x: Value<'g>, groups: usize, eps: f64) -> Result<Value<'g>> {
        ensure!(x.rank() >= 2, Shape, "input {:?} must be [batch, channels, ...]", x.shape());
        ensure!(eps >= 0.0, Argument, "eps must not be negative");
        let channels = x.size(1);
        ensure!(
            groups > 0 && channels.is_multiple_of(groups),
            Shape,
            "{channels} channels cannot be split into {groups} groups"
        );
        let (gain, bias) = (self.gain(name, channels)?, self.bias(name, channels, Init::Constant(0.0))?);

        let order = channels_to_the_end(x.rank());
        let moved = x.float().permute(&order);
        let grouped = moved.reshape(&[x.size(0), count(&x.shape()[2..]), groups, channels / groups]);
        // Over the pixels first, which reads whole rows of channels.
        let mean = |of: Value<'g>| of.mean(&[1]).mean(&[3]);
        let rough = grouped - mean(grouped);
        let centred = rough - mean(rough).detach();
        let normed = centred * (1.0 / (mean(centred * centred) + eps).sqrt());
        Ok((normed.reshape(&moved.shape()) * gain + bias).permute(&invert(&order)))
    }

    pub fn embedding(&self, name: &str, ids: Value<'g>, rows: usize, width: usize) -> Result<Value<'g>> {
        let table = self.param(format!("{name}.weight"), &[rows, width], Usage::Table, Init::Normal(1.0))?;
        movement::take(table, crate::ops::as_indices(ids, 0, rows as i32, "an embedding's id")?, 0)
    }

    pub fn dropout(&self, x: Value<'g>, rate: f64) -> Result<Value<'g>> {
        ensure!((0.0..=1.0).contains(&rate), Argument, "the rate must be from 0 to 1");
        if !self.training || rate == 0.0 {
            return Ok(x);
        }
        let dropped = random::uniform(self.weights.random_key()?, &x.shape()).lt(rate);
        Ok(x.float() * dropped.select(x.float().filled(0.0), if rate < 1.0 { 1.0 / (1.0 - rate) } else { 0.0 }))
    }
}
