//! Text encoders and image models, from a folder of a model hub's files.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::checkpoint::{inside, read_text, stream_weights, weight_files};
use super::{Layers, Model};
use crate::api::{Shape, Value};
use crate::backend::Device;
use crate::error::{Result, ensure, error};
use crate::formats::json::{self, Json};
use crate::ir::{self, Precision};
use crate::models::Architecture;
use crate::models::pretrained::{Origin, Pretrained, Task};
use crate::models::sentence::{Sentence, last_part};
use crate::nn;
use crate::runtime::{Declarations, Session, Storage, Store, devices};

/// How a [`HubModel`] is loaded. By default it is on the CPU, in f32, with the head that its files hold.
#[derive(Clone, Debug)]
pub struct HubOptions {
    device: Device,
    precision: Precision,
    seed: u64,
    labels: Option<Vec<String>>,
}

impl Default for HubOptions {
    fn default() -> Self {
        Self { device: Device::Cpu, precision: Precision::F32, seed: 0, labels: None }
    }
}

impl HubOptions {
    /// Runs on another device.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Stores the files' weights in this precision. Only f32 trains.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Decides a fresh head's weights, and the dropout.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Gives the model a fresh head, which classifies whole texts or pictures.
    pub fn labels(self, labels: &[&str]) -> Self {
        Self { labels: Some(labels.iter().map(|label| label.to_string()).collect()), ..self }
    }
}

/// Any of the architectures that JavaScript's `loadTextModel` and `loadImageModel` read, as ordinary [`Model`]s.
///
/// A text model's inputs are `input_ids`, `attention_mask` and, for BERT and the RoBERTas, `token_type_ids`. Each is i32,
/// of shape `[batch, length]`. An image model's is `pixel_values`, `[batch, channels, height, width]`. Tokenizing, with
/// any prompt, and preparing pictures are left to the caller.
///
/// ```
/// use rlx::{HubModel, HubOptions, Tensor};
///
/// # let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/tiny-bert");
/// let hub = HubModel::load(folder, HubOptions::default().labels(&["no", "yes"]))?;
/// let (ids, mask, types) = (Tensor::new(&[1, 3], &[2, 7, 3])?, Tensor::new(&[1, 3], &[1; 3])?, Tensor::new(&[1, 3], &[0; 3])?);
/// let inputs = [("input_ids", &ids), ("attention_mask", &mask), ("token_type_ids", &types)];
/// assert_eq!(hub.model().predict(&inputs)?[0].shape().dims(), [1, hub.labels().len()]);
/// # Ok::<(), rlx::Error>(())
/// ```
pub struct HubModel {
    model: Model,
    embedder: Model,
    labels: Vec<String>,
}

impl HubModel {
    /// Loads a folder that has a `config.json` and safetensors weights.
    pub fn load(folder: impl AsRef<Path>, options: HubOptions) -> Result<Self> {
        let folder = folder.as_ref();
        let wanted = options.labels.as_ref().map(|labels| (Task::Whole, labels.len()));
        ensure!(wanted.is_none_or(|(_, count)| count > 0), Argument, "there must be at least one label");
        let (model, stated_labels) = read_text(&folder.join("config.json"), |text| {
            let model = Pretrained::read(text, wanted)?;
            let labels = labels_of(&json::parse(text, "the config")?, model.labels);
            Ok((Rc::new(model), labels))
        })?;
        let modules = if options.labels.is_some() { Modules::usual()? } else { Modules::read(folder)? };
        let embedder = Rc::new(Embedder { model: model.clone(), modules });

        let mut specs = Declarations::of(&*model)?;
        for spec in Declarations::of(&*embedder)? {
            if specs.iter().all(|known| known.name != spec.name) {
                specs.push(spec);
            }
        }
        let storage = |at: usize| {
            let origin = model.origin(&specs[at].name);
            Storage {
                precision: if origin == Origin::File { options.precision } else { Precision::F32 },
                is_chosen: false,
                is_loaded: origin != Origin::Fresh,
                is_optional: origin == Origin::Either,
                is_shifted: false,
            }
        };
        devices::reopen(options.device);
        let weights = Store::new(&Session::new(options.device, options.seed)?, &specs, &storage)?;
        for file in weight_files(folder)? {
            stream_weights(&file, &|name| model.weight_name(name), &weights)?;
        }
        for (name, file) in &embedder.modules.weights {
            stream_weights(file, &|tensor| format!("{name}.{tensor}"), &weights)?;
        }
        weights.finish_loading().map_err(|cause| cause.within(&folder.display().to_string()))?;
        Ok(Self {
            embedder: as_model(embedder, &weights),
            model: as_model(model, &weights),
            labels: options.labels.unwrap_or(stated_labels),
        })
    }

    /// Gives the head's logits or, without a head, the last hidden state.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// With the same weights, gives one vector for each example: what an image model's head reads, or a text's embedding
    /// as its sentence-transformers modules make it. Without those, it is the tokens' mean, normalised.
    pub fn embedder(&self) -> &Model {
        &self.embedder
    }

    /// In the order of the logits. Empty without a head.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }
}

fn labels_of(config: &Json, count: usize) -> Vec<String> {
    let listed = config.get("label_names").items().unwrap_or_default();
    let stated = |at: usize| config.get("id2label").get(&at.to_string()).text().or_else(|| listed.get(at)?.text());
    (0..count).map(|at| stated(at).unwrap_or_else(|| format!("LABEL_{at}"))).collect()
}

fn as_model(architecture: Rc<dyn Architecture>, weights: &Rc<Store>) -> Model {
    let example = architecture.example();
    let names: &[&str] =
        if example.len() == 1 { &["pixel_values"] } else { &["input_ids", "attention_mask", "token_type_ids"] };
    let inputs = names.iter().zip(example).map(|(name, (dims, dtype))| (name.to_string(), Shape::new(&dims, dtype)));
    Model::of_any_size(weights, inputs.collect(), move |nn: &mut Layers, inputs: &[Value]| {
        let inputs = inputs.iter().map(|&input| nn.traced(input)).collect::<Result<Vec<_>>>()?;
        Ok(vec![nn.wrap(architecture.forward(nn.layers(), &inputs)?)])
    })
}

/// What a folder's sentence-transformers files say.
#[derive(Default)]
struct Modules {
    sentence: Sentence,
    /// Each Dense module's name, and its file.
    weights: Vec<(String, PathBuf)>,
    /// How many of an embedding's numbers are kept.
    kept: Option<usize>,
}

impl Modules {
    fn usual() -> Result<Self> {
        let mut modules = Self::default();
        modules.sentence.add("Normalize", "", "{}")?;
        Ok(modules)
    }

    fn read(folder: &Path) -> Result<Self> {
        let (list, settings) = (folder.join("modules.json"), folder.join("config_sentence_transformers.json"));
        if !list.exists() {
            return Self::usual();
        }
        let entries = read_text(&list, |text| {
            Json::parse(text).and_then(|list| list.items()).ok_or_else(|| error!(Format, "expected a list of modules"))
        })?;
        let mut modules = Self::default();
        for entry in entries {
            let [class, name] = ["type", "path"].map(|key| entry.get(key).text().unwrap_or_default());
            modules.add(&class, &name, &inside(folder, &name)?)?;
        }
        if settings.exists() {
            let width = read_text(&settings, |text| Ok(json::parse(text, "the file")?.get("truncate_dim").whole()))?;
            modules.kept = width.map(|width| width as usize);
        }
        Ok(modules)
    }

    fn add(&mut self, class: &str, name: &str, folder: &Path) -> Result<()> {
        match last_part(class) {
            "Dense" => self.weights.push((name.into(), folder.join("model.safetensors"))),
            "Pooling" => {}
            _ => return self.sentence.add(class, name, "{}"),
        }
        read_text(&folder.join("config.json"), |text| {
            let has_prompt = json::parse(text, "the file")?.get("include_prompt").flag().unwrap_or(true);
            ensure!(has_prompt, Unsupported, "include_prompt must be true, since token ids do not show a prompt's end");
            self.sentence.add(class, name, text)
        })
    }
}

struct Embedder {
    model: Rc<Pretrained>,
    modules: Modules,
}

impl Architecture for Embedder {
    fn example(&self) -> Vec<(Vec<usize>, ir::DType)> {
        self.model.example()
    }

    fn forward<'g>(&self, nn: nn::Layers<'g>, inputs: &[ir::Value<'g>]) -> Result<ir::Value<'g>> {
        let Some(&mask) = inputs.get(1) else { return self.model.output(nn, inputs, Task::Features) };
        let hidden = self.model.output(nn, inputs, Task::Hidden)?;
        let vectors = self.modules.sentence.forward(nn, [hidden, mask], None, true)?;
        Ok(vectors.narrow(1, 0, self.modules.kept.unwrap_or(usize::MAX).min(vectors.size(1))))
    }
}
