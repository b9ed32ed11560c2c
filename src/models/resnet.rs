//! ResNets, as timm and the transformers library each configure them and name their weights.

use super::Architecture;
use super::config::{Activation, Config, drop_path};
use super::description::{Describe, Description};
use super::head::Head;
use super::pretrained::{Body, Parts, Task};
use crate::error::{Result, bail, ensure};
use crate::formats::json::Json;
use crate::ir::{DType, Value};
use crate::nn::{Convolution, Layers};
use crate::ops::conv::{self, ConvOptions, Geometry, Pool};
use crate::ops::movement;

pub(super) fn transformers(config: &Config, task: Task) -> Result<Parts> {
    config.expect("hidden_act", "relu")?;
    let bottleneck = config.text("layer_type", "")? != "basic";
    if bottleneck {
        config.expect("layer_type", "bottleneck")?;
    }
    let resnet = ResNet {
        prefix: Some(task.prefix("resnet.")),
        stem_width: config.size("embedding_size", 64)?,
        depths: config.counts("depths", &[3, 4, 6, 3], 256)?,
        widths: config.counts("hidden_sizes", &[256, 512, 1024, 2048], 1 << 16)?,
        first_stride: 1 + usize::from(config.flag("downsample_in_first_stage", false)?),
        strided_conv: usize::from(bottleneck && !config.flag("downsample_in_bottleneck", false)?),
        ..ResNet::usual(&[], bottleneck, vec![config.size("num_channels", 3)?, 224, 224])
    };
    let stages = resnet.depths.len();
    ensure!(stages == resnet.widths.len() && stages <= 16, Format, "depths and hidden_sizes must list the same stages");
    let layer = [task.prefix("resnet."), "encoder.stages."].concat();
    Ok(resnet.with_head("ResNet", layer, "classifier.1", 0.0))
}

/// timm's settings are at the top of the file, or in its `pretrained_cfg`.
pub(super) fn timm_settings(config: &Config, key: &str) -> Config {
    Config(if config.0.get(key).is_null() { config.0.get("pretrained_cfg") } else { config.0.clone() })
}

/// None for another of timm's architectures.
pub(super) fn timm_depths(architecture: &str) -> Option<([usize; 4], bool)> {
    Some(match architecture {
        "resnet18" => ([2, 2, 2, 2], false),
        "resnet34" => ([3, 4, 6, 3], false),
        "resnet50" => ([3, 4, 6, 3], true),
        "resnet101" => ([3, 4, 23, 3], true),
        "resnet152" => ([3, 8, 36, 3], true),
        _ => return None,
    })
}

pub(super) fn timm(config: &Config, (depths, bottleneck): ([usize; 4], bool)) -> Result<Parts> {
    let arguments = Config(config.0.get("model_args"));
    config.expect("global_pool", "avg")?;
    arguments.expect("global_pool", "avg")?;
    let input = timm_settings(config, "input_size").counts("input_size", &[3, 224, 224], 1 << 24)?;
    ensure!(input.len() == 3, Format, "input_size must be [channels, height, width]");
    let mut resnet = ResNet::usual(&depths, bottleneck, input);
    for key in arguments.0.keys() {
        match &key[..] {
            _ if is_timm_default(&key, &arguments.0.get(&key)) => {}
            "act_layer" => resnet.activation = arguments.activation(&key, "")?,
            "output_stride" => resnet.output_stride = arguments.size(&key, 32)?,
            "in_chans" => resnet.input[0] = arguments.size(&key, 3)?,
            "drop_path_rate" => resnet.path_dropout = arguments.number(&key, 0.0)?,
            "drop_block_rate" => resnet.drops_blocks = arguments.number(&key, 0.0)? != 0.0,
            "drop_rate" | "num_classes" | "global_pool" | "zero_init_last" | "pretrained" => {}
            _ => bail!(Unsupported, "{key} in model_args is not supported"),
        }
    }
    Ok(resnet.with_head("", "layer".into(), "fc", arguments.number("drop_rate", 0.0)?))
}

/// Whether an argument of timm's constructor has the value that it would have anyway.
fn is_timm_default(key: &str, value: &Json) -> bool {
    match key {
        "cardinality" | "block_reduce_first" | "down_kernel_size" => value.whole() == Some(1),
        "base_width" | "stem_width" => value.whole() == Some(64),
        "stem_type" => value.text().is_some_and(|text| text.is_empty()),
        _ => value.is_null() || value.flag() == Some(false),
    }
}

struct ResNet {
    /// What the names start with in the transformers library. None for timm's names.
    prefix: Option<&'static str>,
    /// Channels, height and width.
    input: Vec<usize>,
    stem_width: usize,
    /// For each stage, its blocks and the channels that they give.
    depths: Vec<usize>,
    widths: Vec<usize>,
    bottleneck: bool,
    first_stride: usize,
    /// Which of a block's convolutions has the stride.
    strided_conv: usize,
    /// Once a picture has shrunk by this much, dilation takes the place of stride.
    output_stride: usize,
    activation: Activation,
    /// For the last block. It rises to that from 0 in the first.
    path_dropout: f64,
    drops_blocks: bool,
}

#[derive(Clone, Copy)]
struct Conv {
    channels: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
}

/// A convolution and the batch norm after it.
struct NormedConv {
    names: [String; 2],
    shape: Conv,
}

impl NormedConv {
    fn forward<'g>(&self, nn: Layers<'g>, x: Value<'g>) -> Result<Value<'g>> {
        let Conv { channels, kernel, stride, dilation } = self.shape;
        let padding = [kernel / 2 * dilation; 2];
        let options = ConvOptions { stride: [stride; 2], padding, dilation: [dilation; 2], ..ConvOptions::default() };
        let layer = Convolution { channels, kernel: &[kernel; 2], options, bias: false, transposed: false };
        nn.batch_norm(&self.names[1], nn.conv(&self.names[0], x, layer)?, 1e-5, 0.1)
    }
}

struct Block {
    branch: Vec<NormedConv>,
    /// None where the input already has the result's shape.
    shortcut: Option<NormedConv>,
}

impl ResNet {
    fn usual(depths: &[usize], bottleneck: bool, input: Vec<usize>) -> Self {
        Self {
            prefix: None,
            input,
            stem_width: 64,
            depths: depths.to_vec(),
            widths: (0..4).map(|stage| if bottleneck { 256 } else { 64 } << stage).collect(),
            bottleneck,
            first_stride: 1,
            strided_conv: usize::from(bottleneck),
            output_stride: usize::MAX,
            activation: Activation::Relu,
            path_dropout: 0.0,
            drops_blocks: false,
        }
    }

    fn with_head(self, class: &'static str, layer: String, output: &'static str, dropout: f64) -> Parts {
        let head = Head { dense: None, dropout, output, deviation: None };
        Parts { class, head, layer, unused: "", width: 0, longest: 0, body: Box::new(self) }
    }

    /// Of a convolution and its norm: the block's `conv`, or else its shortcut.
    fn names(&self, stage: usize, block: usize, conv: Option<usize>) -> [String; 2] {
        match (self.prefix, conv) {
            (None, Some(at)) => ["conv", "bn"].map(|kind| format!("layer{}.{block}.{kind}{}", stage + 1, at + 1)),
            (None, None) => ["0", "1"].map(|kind| format!("layer{}.{block}.downsample.{kind}", stage + 1)),
            (Some(prefix), _) => {
                let part = conv.map_or("shortcut".into(), |at| format!("layer.{at}"));
                pair_in(&format!("{prefix}encoder.stages.{stage}.layers.{block}.{part}"))
            }
        }
    }

    /// `shape` is that of the convolution that has the stride, and `later_dilation` is for any after it.
    fn branch(&self, [stage, block]: [usize; 2], shape: Conv, later_dilation: usize) -> Vec<NormedConv> {
        let kernels: &[usize] = if self.bottleneck { &[1, 3, 1] } else { &[3, 3] };
        let layer = |(at, &kernel)| NormedConv {
            names: self.names(stage, block, Some(at)),
            shape: Conv {
                channels: if self.bottleneck && at < 2 { shape.channels / 4 } else { shape.channels },
                kernel,
                stride: if at == self.strided_conv { shape.stride } else { 1 },
                dilation: match kernel {
                    1 => 1,
                    _ if at > self.strided_conv => later_dilation,
                    _ => shape.dilation,
                },
            },
        };
        kernels.iter().enumerate().map(layer).collect()
    }

    fn stem(&self) -> NormedConv {
        let names = match self.prefix {
            Some(prefix) => pair_in(&[prefix, "embedder.embedder"].concat()),
            None => ["conv1".into(), "bn1".into()],
        };
        NormedConv { names, shape: Conv { channels: self.stem_width, kernel: 7, stride: 2, dilation: 1 } }
    }

    fn blocks(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        let (mut shrunk, mut dilation, mut inputs) = (4, 1, self.stem_width);
        for (stage, (&depth, &channels)) in self.depths.iter().zip(&self.widths).enumerate() {
            let stride = if stage == 0 { self.first_stride } else { 2 };
            let mut shape = Conv { channels, kernel: 1, stride, dilation };
            if shrunk >= self.output_stride {
                (shape.stride, dilation) = (1, dilation * stride);
            }
            shrunk *= shape.stride;
            for block in 0..depth {
                let shortcut = (shape.stride > 1 || inputs != channels).then(|| NormedConv {
                    names: self.names(stage, block, None),
                    shape: Conv { dilation: 1, ..shape },
                });
                blocks.push(Block { branch: self.branch([stage, block], shape, dilation), shortcut });
                shape = Conv { stride: 1, dilation, ..shape };
                inputs = channels;
            }
        }
        blocks
    }
}

fn pair_in(layer: &str) -> [String; 2] {
    [[layer, ".convolution"].concat(), [layer, ".normalization"].concat()]
}

impl Architecture for ResNet {
    fn example(&self) -> Vec<(Vec<usize>, DType)> {
        vec![(self.input.clone(), DType::F32)]
    }

    fn forward<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>> {
        ensure!(!(nn.training && self.drops_blocks), Unsupported, "training with drop_block_rate is not supported");
        let mut x = self.activation.apply(self.stem().forward(nn, inputs[0])?);
        x = conv::pool(Pool::Max, x, 2, [3; 2], Geometry::new([2; 2], [1; 2], [1; 2]), false)?;

        let blocks = self.blocks();
        let dropout_step = self.path_dropout / (blocks.len() - 1).max(1) as f64;
        let mut dropout = 0.0;
        for Block { branch, shortcut } in blocks {
            x = nn.block(x, || {
                let mut y = branch[0].forward(nn, x)?;
                for layer in &branch[1..] {
                    y = layer.forward(nn, self.activation.apply(y))?;
                }
                let y = drop_path(nn, y, dropout)?;
                Ok(self.activation.apply(y + shortcut.map_or(Ok(x), |layer| layer.forward(nn, x))?))
            })?;
            dropout += dropout_step;
        }
        Ok(x)
    }
}

impl Describe for NormedConv {
    fn describe(&self) -> Description {
        let Conv { channels, kernel, stride, dilation } = &self.shape;
        Description::record(&[
            ("conv", &self.names[0]),
            ("norm", &self.names[1]),
            ("channels", channels),
            ("kernel", kernel),
            ("stride", stride),
            ("dilation", dilation),
        ])
    }
}

impl Describe for Block {
    fn describe(&self) -> Description {
        Description::record(&[("branch", &self.branch), ("shortcut", &self.shortcut)])
    }
}

impl Describe for ResNet {
    fn describe(&self) -> Description {
        Description::record(&[
            ("kind", &"resnet"),
            ("stem", &self.stem()),
            ("blocks", &self.blocks()),
            ("activation", &self.activation),
        ])
    }
}

impl Body for ResNet {
    fn features<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>> {
        movement::flatten(self.forward(nn, inputs)?.mean(&[2, 3]), 1, -1)
    }
}
