//! Vision transformers: ViT and DINOv2, with the transformers library's names for the weights.

use super::Architecture;
use super::config::{Config, dropout};
use super::description::{Describe, Description};
use super::head::Head;
use super::pretrained::{Body, Parts, Task};
use super::text::BERT;
use super::transformer::{Names, Transformer, USUAL_KEYS};
use crate::error::{Result, bail, ensure};
use crate::ir::{DType, Value};
use crate::nn::{Convolution, Init, Layers, Usage};
use crate::ops::conv::ConvOptions;
use crate::ops::resize::{Interpolation, interpolate};

pub(super) fn vit(config: &Config, task: Task) -> Result<Parts> {
    let vit = Vit::read(config, &VIT, task.prefix("vit."), 16, 1e-12)?;
    vit.with_head(config, "ViT", if task.has_head() { "" } else { "pooler.dense" })
}

/// ViT with scaled branches, which takes pictures of any size.
pub(super) fn dinov2(config: &Config, task: Task) -> Result<Parts> {
    config.expect_off("use_swiglu_ffn")?;
    let mut vit = Vit::read(config, &DINOV2, task.prefix("dinov2."), 14, 1e-6)?;
    let block = &mut vit.transformer;
    block.mlp_width = (block.width as f64 * config.number("mlp_ratio", 4.0)?) as usize;
    block.layer_scale = true;
    block.branch_dropout[1] = 0.0;
    block.path_dropout = config.number("drop_path_rate", 0.0)?;
    vit.takes_any_size = true;
    vit.gives_mean_patch = task.has_head();
    let unused = if config.flag("use_mask_token", true)? { "embeddings.mask_token" } else { "" };
    vit.with_head(config, "Dinov2", unused)
}

const VIT: Names = Names {
    query: "attention.attention.query",
    key: "attention.attention.key",
    value: "attention.attention.value",
    attention_norm: "layernorm_before",
    mlp_norm: "layernorm_after",
    ..BERT
};

const DINOV2: Names =
    Names { attention_norm: "norm1", mlp_input: "mlp.fc1", mlp_output: "mlp.fc2", mlp_norm: "norm2", ..VIT };

struct Vit {
    transformer: Transformer,
    channels: usize,
    /// The height and width that the position embeddings are for.
    picture: [usize; 2],
    patch: [usize; 2],
    /// Whether the position embeddings are resized to fit other pictures.
    takes_any_size: bool,
    /// Whether its features are the class token and then the mean of the patches, and not that token alone.
    gives_mean_patch: bool,
    /// Of the embeddings.
    dropout: f64,
}

impl Vit {
    fn read(config: &Config, names: &'static Names, prefix: &str, patch: usize, eps: f64) -> Result<Self> {
        let sides = |key: &str, default: usize| match config.counts(key, &[default; 2], 1 << 14)?[..] {
            [height, width] => Ok([height, width]),
            _ => bail!(Format, "{key} must be one size or two"),
        };
        let transformer = Transformer {
            norm_first: true,
            query_key_value_bias: config.flag("qkv_bias", true)?,
            ..Transformer::read(config, &USUAL_KEYS, names, prefix, 0.0, eps)?
        };
        Ok(Self {
            dropout: transformer.branch_dropout[0],
            transformer,
            channels: config.size("num_channels", 3)?,
            picture: sides("image_size", 224)?,
            patch: sides("patch_size", patch)?,
            takes_any_size: false,
            gives_mean_patch: false,
        })
    }

    fn with_head(self, config: &Config, class: &'static str, unused: &'static str) -> Result<Parts> {
        let deviation = Some(config.number("initializer_range", 0.02)? as f32);
        Ok(Parts {
            class,
            head: Head { dense: None, dropout: 0.0, output: "classifier", deviation },
            layer: self.transformer.name(self.transformer.names.layer),
            unused,
            width: self.transformer.width,
            longest: 0,
            body: Box::new(self),
        })
    }

    /// [1, 1 + patches, width], for a grid of patches of this size.
    fn positions<'g>(&self, nn: Layers<'g>, grid: [usize; 2]) -> Result<Value<'g>> {
        let (width, [rows, columns]) = (self.transformer.width, [0, 1].map(|at| self.picture[at] / self.patch[at]));
        let name = self.transformer.name("embeddings.position_embeddings");
        let table = nn.param(name, &[1, 1 + rows * columns, width], Usage::Plain, Init::Constant(0.0))?;
        if grid == [rows, columns] {
            return Ok(table);
        }
        let learnt = table.narrow(1, 1, rows * columns).reshape(&[1, rows, columns, width]).permute(&[0, 3, 1, 2]);
        let resized = interpolate(learnt, grid, Interpolation::Bicubic, false, false)?;
        Ok(Value::concat(&[table.narrow(1, 0, 1), as_tokens(resized)], 1))
    }

    fn encode<'g>(&self, nn: Layers<'g>, pictures: Value<'g>, first_only: bool) -> Result<Value<'g>> {
        let (Transformer { width, eps, .. }, shape) = (&self.transformer, pictures.shape());
        let usual = [self.channels, self.picture[0], self.picture[1]];
        let fits = shape.len() == 4 && shape[1] == self.channels && (self.takes_any_size || shape[1..] == usual);
        ensure!(fits, Shape, "the model takes pictures like {usual:?}, not a batch of {shape:?}");

        let options = ConvOptions { stride: self.patch, ..ConvOptions::default() };
        let layer = Convolution { channels: *width, kernel: &self.patch, options, bias: true, transposed: false };
        let patches = nn.conv(&self.transformer.name("embeddings.patch_embeddings.projection"), pictures, layer)?;
        let class_name = self.transformer.name("embeddings.cls_token");
        let class_token = nn.param(class_name, &[1, 1, *width], Usage::Plain, Init::Constant(0.0))?;
        let tokens = Value::concat(&[class_token.expand(&[shape[0], 1, *width]), as_tokens(patches)], 1);
        let x = dropout(nn, tokens + self.positions(nn, [patches.size(2), patches.size(3)])?, self.dropout)?;
        nn.layer_norm(&self.transformer.name("layernorm"), self.transformer.forward(nn, x, None, first_only)?, *eps)
    }
}

/// [batch, width, rows, columns] as [batch, rows × columns, width].
fn as_tokens(grid: Value) -> Value {
    grid.permute(&[0, 2, 3, 1]).reshape(&[grid.size(0), grid.size(2) * grid.size(3), grid.size(1)])
}

impl Architecture for Vit {
    fn example(&self) -> Vec<(Vec<usize>, DType)> {
        vec![(vec![self.channels, self.picture[0], self.picture[1]], DType::F32)]
    }

    fn forward<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>> {
        self.encode(nn, inputs[0], false)
    }
}

impl Describe for Vit {
    fn describe(&self) -> Description {
        Description::record(&[
            ("kind", &"vit"),
            ("transformer", &self.transformer),
            ("picture", &self.picture.to_vec()),
            ("patch", &self.patch.to_vec()),
            ("givesMeanPatch", &self.gives_mean_patch),
        ])
    }
}

impl Body for Vit {
    fn features<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>> {
        let mut x = self.encode(nn, inputs[0], !self.gives_mean_patch)?;
        if self.gives_mean_patch {
            x = Value::concat(&[x.narrow(1, 0, 1), x.narrow(1, 1, x.size(1) - 1).mean(&[1])], 2);
        }
        Ok(x.reshape(&[x.size(0), x.size(2)]))
    }
}
