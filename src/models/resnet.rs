//! timm's ResNets, with its names for the weights.

use super::Architecture;
use crate::error::{Result, bail, error};
use crate::formats::json;
use crate::ir::{DType, Value};
use crate::nn::{Convolution, Layers};
use crate::ops::conv::{self, ConvOptions, Geometry, Pool};
use crate::ops::movement;

pub(crate) struct ResNet {
    blocks: [usize; 4],
    bottleneck: bool,
    classes: usize,
    new_head: bool,
    /// Channels, height and width.
    input: Vec<usize>,
}

impl ResNet {
    /// From timm's config.json. With `classes`, the last layer is a new one of that width.
    pub fn from_config(text: &str, classes: Option<usize>) -> Result<Self> {
        let config = json::parse(text, "the config")?;
        let named = |key: &str| config.get(key).and_then(json::text);
        let (blocks, bottleneck) = match named("architecture") {
            Some("resnet18") => ([2, 2, 2, 2], false),
            Some("resnet34") => ([3, 4, 6, 3], false),
            Some("resnet50") => ([3, 4, 6, 3], true),
            Some("resnet101") => ([3, 4, 23, 3], true),
            Some("resnet152") => ([3, 8, 36, 3], true),
            other => {
                let found = other.or(named("model_type")).unwrap_or("unnamed");
                bail!(
                    Unsupported,
                    "the architecture \"{found}\" is not supported: expected timm's resnet18, 34, 50, 101 or 152"
                );
            }
        };
        if let Some(pool) = named("global_pool").filter(|&pool| pool != "avg") {
            bail!(Unsupported, "global_pool \"{pool}\" is not supported: expected \"avg\"");
        }
        let setting = |key: &str| match config.get("pretrained_cfg") {
            Some(json::Value::Object(nested)) => config.get(key).or(nested.get(key)),
            _ => config.get(key),
        };
        let size = |number: u64| number.min(1 << 30) as usize;
        let input =
            setting("input_size").map_or(Some(vec![3, 224, 224]), json::wholes).filter(|sizes| sizes.len() == 3);
        let input = input.ok_or_else(|| error!(Format, "input_size must be [channels, height, width]"))?;
        let stated = setting("num_classes").and_then(json::whole).map_or(1000, size);
        Ok(Self {
            blocks,
            bottleneck,
            classes: classes.unwrap_or(stated),
            new_head: classes.is_some(),
            input: input.into_iter().map(size).collect(),
        })
    }

    fn block<'g>(&self, nn: Layers<'g>, name: &str, x: Value<'g>, width: usize, stride: usize) -> Result<Value<'g>> {
        let basic = [[width, 3, stride], [width, 3, 1]];
        let layers: &[_] =
            if self.bottleneck { &[[width, 1, 1], [width, 3, stride], [4 * width, 1, 1]] } else { &basic };
        let mut y = x;
        for (number, &layer) in (1..).zip(layers) {
            let input = if number > 1 { y.relu() } else { y };
            y = normed_conv(nn, &format!("{name}.conv{number}"), &format!("{name}.bn{number}"), input, layer)?;
        }
        if stride == 1 && x.size(1) == y.size(1) {
            return Ok((y + x).relu());
        }
        let shortcut = normed_conv(
            nn,
            &format!("{name}.downsample.0"),
            &format!("{name}.downsample.1"),
            x,
            [y.size(1), 1, stride],
        )?;
        Ok((y + shortcut).relu())
    }
}

fn normed_conv<'g>(
    nn: Layers<'g>,
    conv: &str,
    norm: &str,
    x: Value<'g>,
    [channels, kernel, stride]: [usize; 3],
) -> Result<Value<'g>> {
    let options = ConvOptions { stride: [stride; 2], padding: [kernel / 2; 2], ..ConvOptions::default() };
    let layer = Convolution { channels, kernel: &[kernel; 2], options, bias: false, transposed: false };
    nn.batch_norm(norm, nn.conv(conv, x, layer)?, 1e-5, 0.1)
}

impl Architecture for ResNet {
    fn example(&self) -> Vec<(Vec<usize>, DType)> {
        vec![(self.input.clone(), DType::F32)]
    }

    fn forward<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>> {
        let stem = normed_conv(nn, "conv1", "bn1", inputs[0], [64, 7, 2])?.relu();
        let mut x = conv::pool(Pool::Max, stem, 2, [3; 2], Geometry::new([2; 2], [1; 2], [1; 2]), false)?;
        for (stage, &blocks) in self.blocks.iter().enumerate() {
            for block in 0..blocks {
                let stride = if stage > 0 && block == 0 { 2 } else { 1 };
                x = self.block(nn, &format!("layer{}.{block}", stage + 1), x, 64 << stage, stride)?;
            }
        }
        let features = movement::flatten(x.mean(&[2, 3]), 1, -1)?;
        if self.classes == 0 { Ok(features) } else { nn.linear("fc", features, self.classes, true) }
    }

    fn is_fresh(&self, name: &str) -> bool {
        self.new_head && name.starts_with("fc.")
    }
}
