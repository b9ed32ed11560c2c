//! The four benchmark classifiers. Their dense weights are [in, out].

use super::Architecture;
use crate::error::{Result, error};
use crate::ir::{DType, Value, count};
use crate::nn::{Init, Layers, Rng, Usage};
use crate::ops::conv::{self, Geometry, Pool};
use crate::ops::{linalg, movement};

pub(crate) const CLASSES: usize = 10;

#[derive(Clone, Copy)]
pub(crate) struct Vision {
    pub slug: &'static str,
    pub title: &'static str,
    pub input: &'static [usize],
    forward: for<'g> fn(Layers<'g>, Value<'g>) -> Result<Value<'g>>,
}

pub(crate) const MODELS: [Vision; 4] = [
    Vision { slug: "mnist-cnn", title: "MNIST CNN", input: &[1, 28, 28], forward: |nn, x| cnn(nn, x, &[8, 16], 0) },
    Vision { slug: "mnist-mlp", title: "MNIST MLP", input: &[784], forward: mlp },
    Vision {
        slug: "cifar-cnn",
        title: "CIFAR CNN",
        input: &[3, 32, 32],
        forward: |nn, x| cnn(nn, x, &[32, 64, 128], 1),
    },
    Vision { slug: "resnet", title: "Small ResNet", input: &[3, 32, 32], forward: resnet },
];

impl Vision {
    pub fn named(slug: &str) -> Result<Self> {
        let known = || MODELS.map(|model| model.slug).join(", ");
        MODELS
            .into_iter()
            .find(|model| model.slug == slug)
            .ok_or_else(|| error!(Argument, "there is no model \"{slug}\": expected one of {}", known()))
    }

    /// Noise, with a bright band whose place depends on the label.
    pub fn synthetic_example(&self, seed: u64) -> (Vec<f32>, usize) {
        let mut rng = Rng::new(seed, self.slug);
        let label = (rng.bits() % CLASSES as u64) as usize;
        let plane = count(&self.input[self.input.len().saturating_sub(2)..]);
        let pixel = |at: usize| 0.3 * rng.unit() + if at % plane * CLASSES / plane == label { 0.7 } else { 0.0 };
        ((0..count(self.input)).map(pixel).collect(), label)
    }
}

impl Architecture for Vision {
    fn example(&self) -> Vec<(Vec<usize>, DType)> {
        vec![(self.input.to_vec(), DType::F32)]
    }

    fn forward<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>> {
        (self.forward)(nn, inputs[0])
    }
}

fn dense<'g>(nn: Layers<'g>, [weight, bias]: [&str; 2], x: Value<'g>, outputs: usize) -> Result<Value<'g>> {
    let weight = nn.param(weight.into(), &[x.size(1), outputs], Usage::Matrix, Init::he(x.size(1)))?;
    Ok(linalg::matmul(x, weight)? + nn.param(bias.into(), &[outputs], Usage::Plain, Init::Constant(0.0))?)
}

fn convolve<'g>(
    nn: Layers<'g>,
    name: &str,
    x: Value<'g>,
    channels: usize,
    [kernel, stride, pad]: [usize; 3],
) -> Result<Value<'g>> {
    let shape = [channels, x.size(1), kernel, kernel];
    let weight = nn.param(format!("{name}_w"), &shape, Usage::Conv { grouped: false }, Init::he(count(&shape[1..])))?;
    let bias = nn.param(format!("{name}_b"), &[channels], Usage::Plain, Init::Constant(0.0))?;
    conv::conv([x, weight], Some(bias), 2, Geometry::new([stride; 2], [pad; 2], [1; 2]), 1, None)
}

fn mlp<'g>(nn: Layers<'g>, x: Value<'g>) -> Result<Value<'g>> {
    dense(nn, ["w2", "b2"], dense(nn, ["w1", "b1"], x, 128)?.relu(), CLASSES)
}

fn cnn<'g>(nn: Layers<'g>, mut x: Value<'g>, channels: &[usize], pad: usize) -> Result<Value<'g>> {
    for (layer, &width) in (1..).zip(channels) {
        x = convolve(nn, &format!("conv{layer}"), x, width, [3, 1, pad])?.relu();
        x = conv::pool(Pool::Max, x, 2, [2; 2], Geometry::new([2; 2], [0; 2], [1; 2]), false)?;
    }
    dense(nn, ["fc_w", "fc_b"], movement::flatten(x, 1, -1)?, CLASSES)
}

fn resnet<'g>(nn: Layers<'g>, x: Value<'g>) -> Result<Value<'g>> {
    let conv3 = |name, x, channels, stride| convolve(nn, name, x, channels, [3, stride, 1]);
    let stem = conv3("stem", x, 32, 1)?.relu();
    let first = (conv3("b1b", conv3("b1a", stem, 32, 1)?.relu(), 32, 1)? + stem).relu();
    let branch = conv3("b2b", conv3("b2a", first, 64, 2)?.relu(), 64, 1)?;
    let second = (branch + convolve(nn, "skip", first, 64, [1, 2, 0])?).relu();
    dense(nn, ["fc_w", "fc_b"], movement::flatten(second.mean(&[2, 3]), 1, -1)?, CLASSES)
}
