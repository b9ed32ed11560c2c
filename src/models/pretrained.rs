//! A model from a hub: the body that its config.json describes, and perhaps a head.

use super::config::Config;
use super::description::{Describe, Description};
use super::head::Head;
use super::{Architecture, resnet, text, vit};
use crate::error::{Result, bail, ensure};
use crate::formats::json;
use crate::ir::{DType, Value};
use crate::nn::Layers;

type Reader = fn(&Config, Task) -> Result<Parts>;

/// Each `model_type`, what its weights' names start with when it has a head, and the reader of its config.
const ARCHITECTURES: [(&str, &str, Reader); 8] = [
    ("bert", "bert.", text::bert),
    ("distilbert", "distilbert.", text::distilbert),
    ("roberta", "roberta.", text::roberta),
    ("xlm-roberta", "roberta.", text::xlm_roberta),
    ("mpnet", "mpnet.", text::mpnet),
    ("vit", "vit.", vit::vit),
    ("dinov2", "dinov2.", vit::dinov2),
    ("resnet", "resnet.", resnet::transformers),
];

/// What a model gives.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Task {
    /// The last hidden state.
    Hidden,
    /// What a head would read.
    Features,
    /// Scores for each text or picture.
    Whole,
    /// Scores for each token.
    Tokens,
}

impl Task {
    pub fn has_head(self) -> bool {
        matches!(self, Self::Whole | Self::Tokens)
    }

    /// In the transformers library, a body's weights have a prefix only when there is a head beside it.
    pub(super) fn prefix(self, with_head: &'static str) -> &'static str {
        if self.has_head() { with_head } else { "" }
    }
}

/// A network without its head. As an `Architecture`, it gives the last hidden state.
pub(crate) trait Body: Architecture + Describe {
    /// [batch, features]: what a head for whole texts or pictures reads.
    fn features<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>>;
}

/// What a reader makes of a config.
pub(crate) struct Parts {
    pub body: Box<dyn Body>,
    /// Used only if the task has one.
    pub(super) head: Head,
    /// What the names of its classes in the transformers library start with. Empty for timm's.
    pub class: &'static str,
    /// What comes before the number in the name of each layer, or of each stage of a ResNet.
    pub layer: String,
    /// A weight or a layer that its class has and never needs here. An export must have it all the same.
    pub unused: &'static str,
    /// Of a transformer's tokens.
    pub width: usize,
    /// The most tokens in a text, or 0 for pictures.
    pub longest: usize,
}

/// Where a weight's first values come from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    File,
    /// The file, or the initialiser if the file lacks it.
    Either,
    Fresh,
}

pub(crate) struct Pretrained {
    pub parts: Parts,
    pub task: Task,
    pub labels: usize,
    /// What a checkpoint's names may start with.
    prefix: &'static str,
    has_new_head: bool,
}

/// The head that a config of the transformers library states, and its number of labels.
fn stated_head(config: &Config) -> Result<(Task, usize)> {
    let class = config.0.get("architectures").items().and_then(|classes| classes.first()?.text()).unwrap_or_default();
    let task = match class.strip_suffix("Classification") {
        Some(start) if start.ends_with("Token") => Task::Tokens,
        Some(_) => Task::Whole,
        None => return Ok((Task::Hidden, 0)),
    };
    let named = config.0.get("id2label").keys().len();
    Ok((task, if named > 0 { named } else { config.size("num_labels", 2)? }))
}

impl Pretrained {
    /// From the text of config.json. `wanted` takes the place of its head, with a new one of that many labels or none.
    pub fn read(text: &str, wanted: Option<(Task, usize)>) -> Result<Self> {
        let config = Config(json::parse(text, "the config")?);
        config.expect_off("quantization_config")?;
        let timm_name = config.0.get("architecture").text().unwrap_or_default();
        let has_new_head = wanted.is_some_and(|(task, _)| task.has_head());
        if let Some(depths) = resnet::timm_depths(&timm_name) {
            let stated = resnet::timm_settings(&config, "num_classes").number("num_classes", 1000.0)?.min(1e8) as usize;
            let labels = wanted.map_or(stated, |(_, labels)| labels);
            let task = if labels == 0 { Task::Features } else { Task::Whole };
            return Ok(Self { parts: resnet::timm(&config, depths)?, task, labels, prefix: "", has_new_head });
        }

        // The first BERTs' configs name no type.
        let unnamed = if config.0.get("hidden_size").is_null() { "unnamed" } else { "bert" };
        let name = config.text("model_type", if timm_name.is_empty() { unnamed } else { &timm_name })?;
        let Some(&(_, prefix, read)) = ARCHITECTURES.iter().find(|(known, ..)| *known == name) else {
            let known = ARCHITECTURES.map(|(known, ..)| known).join(", ");
            bail!(
                Unsupported,
                "the architecture \"{name}\" is not supported: expected {known}, or timm's resnet18 to 152"
            );
        };
        let (task, labels) = wanted.map_or_else(|| stated_head(&config), Ok)?;
        let parts = read(&config, task)?;
        ensure!(task != Task::Tokens || parts.longest > 0, Unsupported, "only a text model has a head for tokens");
        Ok(Self { parts, task, labels, prefix, has_new_head })
    }

    /// The names of the head's first and last layers, which may be the same one.
    pub fn head_layers(&self) -> [&'static str; 2] {
        let Head { dense, output, .. } = &self.parts.head;
        [dense.as_ref().map_or(output, |dense| dense.name), output]
    }

    /// Our name for a tensor in a checkpoint, which may spell it another way.
    pub fn weight_name(&self, name: &str) -> String {
        if self.task.has_head() && self.head_layers().iter().any(|layer| name.starts_with(layer)) {
            return name.into();
        }
        let name = name.strip_prefix(self.prefix).unwrap_or(name);
        let (stem, suffix) = match (name.strip_suffix(".gamma"), name.strip_suffix(".beta")) {
            (Some(stem), _) => (stem, ".weight"),
            (_, Some(stem)) => (stem, ".bias"),
            _ => (name, ""),
        };
        [self.task.prefix(self.prefix), stem, suffix].concat()
    }

    /// A new head's last layer is always fresh. The layer before it is the file's, if the file has one.
    pub fn origin(&self, name: &str) -> Origin {
        let [first, last] = self.head_layers();
        if self.has_new_head && name.starts_with(last) {
            Origin::Fresh
        } else if self.has_new_head && name.starts_with(first) {
            Origin::Either
        } else {
            Origin::File
        }
    }

    pub fn output<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>], task: Task) -> Result<Value<'g>> {
        let Parts { body, head, .. } = &self.parts;
        let x = match task {
            Task::Hidden | Task::Tokens => body.forward(nn, inputs)?,
            Task::Features | Task::Whole => body.features(nn, inputs)?,
        };
        if task.has_head() { head.forward(nn, x, self.labels) } else { Ok(x) }
    }
}

impl Describe for Pretrained {
    fn describe(&self) -> Description {
        let Parts { body, head, .. } = &self.parts;
        let head = Description::record(&[("dense", &head.dense), ("output", &head.output), ("labels", &self.labels)]);
        Description::record(&[("body", &body.describe()), ("head", &head)])
    }
}

impl Architecture for Pretrained {
    fn example(&self) -> Vec<(Vec<usize>, DType)> {
        self.parts.body.example()
    }

    fn forward<'g>(&self, nn: Layers<'g>, inputs: &[Value<'g>]) -> Result<Value<'g>> {
        self.output(nn, inputs, self.task)
    }
}
