//! The modules of sentence-transformers, which make one vector of a text's hidden states.

use super::config::{Activation, Config, activation_named};
use super::description::{Describe, Description};
use crate::error::{Result, bail, ensure, error};
use crate::formats::json;
use crate::ir::{Binary, Reducer, Value};
use crate::nn::Layers;
use crate::ops::{norm, reduce};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pooling {
    First,
    Max,
    Mean,
    /// The sum over the root of the length.
    RootMean,
    /// Later tokens count for more.
    WeightedMean,
    Last,
}

/// Each with its name in `pooling_mode`, and its flag in older files, in the order in which those are joined.
const POOLINGS: [(Pooling, &str, &str); 6] = [
    (Pooling::First, "cls", "pooling_mode_cls_token"),
    (Pooling::Max, "max", "pooling_mode_max_tokens"),
    (Pooling::Mean, "mean", "pooling_mode_mean_tokens"),
    (Pooling::RootMean, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    (Pooling::WeightedMean, "weightedmean", "pooling_mode_weightedmean_tokens"),
    (Pooling::Last, "lasttoken", "pooling_mode_lasttoken"),
];

impl Pooling {
    /// [batch, 1, width], from the tokens at which `kept`, [batch, length, 1], is 1 and not 0.
    fn of<'g>(self, hidden: Value<'g>, kept: Value<'g>) -> Result<Value<'g>> {
        let positions = kept.positions(1).float();
        let at_greatest = |x| Result::Ok(positions.eq(reduce::arg(Reducer::Max, x, Some(1), true)?).float());
        let weights = match self {
            Self::Max => return Ok(kept.select(hidden, f64::from(f32::MIN)).reduce(Reducer::Max, &[1])),
            Self::First => at_greatest(kept)?,
            Self::Last => at_greatest(kept * positions)?,
            Self::WeightedMean => kept * (positions + 1.0),
            Self::Mean | Self::RootMean => kept,
        };
        let total = weights.sum(&[1]).binary(Binary::Max, 1e-9);
        Ok((hidden * weights).sum(&[1]) / if self == Self::RootMean { total.sqrt() } else { total })
    }
}

enum Step {
    Dense { name: String, width: usize, bias: bool, activation: Activation },
    Normalize,
}

/// By default, the mean of the tokens.
#[derive(Default)]
pub(crate) struct Sentence {
    /// Their results go side by side.
    poolings: Vec<Pooling>,
    steps: Vec<Step>,
}

impl Sentence {
    /// Adds an entry of modules.json: its type, its folder, and the text of the config.json there, if it needs one.
    pub fn add(&mut self, class: &str, folder: &str, config: &str) -> Result<()> {
        let config = Config(json::parse(config, "the module's config")?);
        config.expect("module_input_name", "sentence_embedding")?;
        config.expect("module_output_name", "sentence_embedding")?;
        let is_foreign = class.contains('.') && !class.starts_with("sentence_transformers.");
        match if is_foreign { class } else { last_part(class) } {
            "Transformer" => {
                ensure!(folder.is_empty(), Unsupported, "a Transformer module must be at the top, not in {folder}");
            }
            "Pooling" => self.poolings = read_poolings(&config)?,
            "Normalize" => self.steps.push(Step::Normalize),
            "Dense" => self.steps.push(read_dense(&config, folder)?),
            _ => bail!(Unsupported, "the module {class} is not supported"),
        }
        Ok(())
    }

    /// [batch, features]. `pooling` takes the place of the files'. Without `may_normalize`, a last Normalize is left out.
    pub fn forward<'g>(
        &self,
        nn: Layers<'g>,
        [hidden, mask]: [Value<'g>; 2],
        pooling: Option<Pooling>,
        may_normalize: bool,
    ) -> Result<Value<'g>> {
        let (shape, mask_shape) = (hidden.shape(), mask.shape());
        let agree = shape.len() == 3 && shape[..2] == *mask_shape && shape[1] > 0;
        ensure!(agree, Shape, "hidden states {shape:?} must be [batch, length, width], for a mask of {mask_shape:?}");
        let needs_all = self.poolings.len() > 1 && self.steps.iter().any(|step| matches!(step, Step::Dense { .. }));
        ensure!(pooling.is_none() || !needs_all, Argument, "pooling cannot be chosen: a Dense module reads several");
        let kept = mask.ne(0.0).float().reshape(&hidden.shape_with(2, 1));
        let one = [pooling.unwrap_or(Pooling::Mean)];
        let mut pooled = Vec::new();
        for pooling in if pooling.is_some() || self.poolings.is_empty() { &one } else { &self.poolings[..] } {
            pooled.push(pooling.of(hidden.float(), kept)?.reshape(&[shape[0], shape[2]]));
        }
        let mut x = Value::concat(&pooled, 1);
        for (at, step) in self.steps.iter().enumerate() {
            x = match step {
                Step::Dense { name, width, bias, activation } => activation.apply(nn.linear(name, x, *width, *bias)?),
                Step::Normalize if may_normalize || at + 1 < self.steps.len() => norm::normalize(x, 1)?,
                Step::Normalize => x,
            };
        }
        Ok(x)
    }
}

impl Describe for Pooling {
    fn describe(&self) -> Description {
        POOLINGS.iter().find(|(pooling, ..)| pooling == self).map(|&(_, name, _)| name).describe()
    }
}

impl Describe for Step {
    fn describe(&self) -> Description {
        match self {
            Self::Dense { name, width, bias, activation } => {
                Description::record(&[("name", name), ("width", width), ("bias", bias), ("activation", activation)])
            }
            Self::Normalize => "normalize".describe(),
        }
    }
}

impl Describe for Sentence {
    fn describe(&self) -> Description {
        Description::record(&[("poolings", &self.poolings), ("steps", &self.steps)])
    }
}

/// A Python class's own name.
pub(crate) fn last_part(class: &str) -> &str {
    &class[class.bytes().rposition(|byte| byte == b'.').map_or(0, |dot| dot + 1)..]
}

fn read_poolings(config: &Config) -> Result<Vec<Pooling>> {
    let stated = config.0.get("pooling_mode");
    let mut poolings = Vec::new();
    if stated.is_null() {
        for (pooling, _, flag) in POOLINGS {
            poolings.extend(config.flag(flag, false)?.then_some(pooling));
        }
        return Ok(poolings);
    }
    for mode in stated.items().unwrap_or_else(|| vec![stated]) {
        let mode = mode.text().unwrap_or_default();
        let found = POOLINGS.iter().find(|(_, name, _)| *name == mode);
        poolings.push(found.ok_or_else(|| error!(Unsupported, "\"{mode}\" pooling is not supported"))?.0);
    }
    Ok(poolings)
}

fn read_dense(config: &Config, folder: &str) -> Result<Step> {
    config.expect_off("use_residual")?;
    let class = config.text("activation_function", "Tanh")?;
    let activation = activation_named(&last_part(&class).to_ascii_lowercase())
        .ok_or_else(|| error!(Unsupported, "activation_function \"{class}\" is not supported"))?;
    let (width, bias) = (config.size("out_features", 1)?, config.flag("bias", true)?);
    Ok(Step::Dense { name: [folder, ".linear"].concat(), width, bias, activation })
}
