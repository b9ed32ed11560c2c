//! A pretrained BERT encoder, from the files of a model hub.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::rc::Rc;

use crate::api::Tensor;
use crate::backend::Device;
use crate::error::{Error, Result, ensure, error};
use crate::formats::safetensors;
use crate::ir::{DType, Precision, count};
use crate::models::{Architecture, bert::BertConfig};
use crate::runtime::{Declarations, Plan, Scope, Session, Storage, Store};

type Policy = Box<dyn Fn(&str) -> Option<Precision>>;

/// Where and at what size a [`Bert`] runs.
pub struct BertOptions {
    size: [usize; 2],
    device: Device,
    precision: Precision,
    policy: Policy,
}

impl BertOptions {
    /// For `batch` sequences of `length` tokens, on the CPU, in f32.
    pub fn new(batch: usize, length: usize) -> Self {
        Self { size: [batch, length], device: Device::Cpu, precision: Precision::F32, policy: Box::new(|_| None) }
    }

    /// Runs on another device.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Stores the weights in this precision.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Overrides the precision for each weight, by name, for which `policy` gives one.
    pub fn policy(self, policy: impl Fn(&str) -> Option<Precision> + 'static) -> Self {
        Self { policy: Box::new(policy), ..self }
    }
}

/// Row-major `[batch, length]` inputs. By default every token is attended to, has type 0, and is numbered from 0.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BertInputs<'a> {
    /// The tokens, special ones included.
    pub input_ids: &'a [i32],
    /// 0 for padding, else 1.
    pub attention_mask: Option<&'a [i32]>,
    /// Which sentence of a pair each token is in.
    pub token_type_ids: Option<&'a [i32]>,
    /// Each token's position.
    pub position_ids: Option<&'a [i32]>,
}

impl<'a> BertInputs<'a> {
    /// These tokens, with the defaults for the rest.
    pub fn new(input_ids: &'a [i32]) -> Self {
        Self { input_ids, attention_mask: None, token_type_ids: None, position_ids: None }
    }
}

/// A BERT encoder, compiled for one size at a time.
///
/// ```
/// use rlx::{Bert, BertInputs, BertOptions};
///
/// # let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/tiny-bert");
/// let mut bert = Bert::load(folder.join("config.json"), folder.join("model.safetensors"), BertOptions::new(1, 3))?;
/// let hidden = bert.forward(BertInputs::new(&[2, 7, 3]))?;
/// assert_eq!(hidden.shape().dims(), [1, 3, bert.hidden_size()]);
/// bert.recompile(2, 8)?;
/// # Ok::<(), rlx::Error>(())
/// ```
pub struct Bert {
    config: BertConfig,
    weights: Rc<Store>,
    plan: Plan,
}

fn io_error(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => error!(Format, "the file is cut short"),
        io::ErrorKind::InvalidData => error!(Format, "{cause}"),
        _ => error!(Unavailable, "{cause}"),
    }
}

/// Reads one tensor at a time.
fn stream_weights(path: &Path, config: &BertConfig, weights: &Store) -> Result<()> {
    let (mut file, mut length) = (File::open(path).map_err(io_error)?, [0; 8]);
    file.read_exact(&mut length).map_err(io_error)?;
    let (length, size) = (u64::from_le_bytes(length), file.metadata().map_err(io_error)?.len());
    ensure!(length <= size, Format, "not a safetensors file, or one that is cut short");
    let mut header = vec![0; safetensors::check_header_length(length)?];
    file.read_exact(&mut header).map_err(io_error)?;
    let safetensors::Header { entries, metadata } = safetensors::parse_header(&header)?;
    let needed = entries.last().map_or(0, |entry| entry.end).saturating_add(8 + length);
    ensure!(needed == size, Format, "the header describes a file of {needed} bytes, but it has {size}");
    // The metadata may give a tied tensor another name. A weight takes only the first tensor that it is offered.
    let by_name: HashMap<&String, _> = entries.iter().map(|entry| (&entry.name, entry)).collect();
    let aliases = metadata.iter().filter_map(|(alias, stored)| Some((alias, *by_name.get(stored)?)));
    for (name, entry) in entries.iter().map(|entry| (&entry.name, entry)).chain(aliases) {
        weights.load(&config.weight_name(name), &entry.dtype, &entry.shape, &mut |offset, bytes| {
            file.seek(SeekFrom::Start(8 + length + entry.begin + offset as u64))
                .and_then(|_| file.read_exact(bytes))
                .map_err(io_error)
        })?;
    }
    weights.finish_loading()
}

fn compile(config: &BertConfig, weights: &Rc<Store>, size: [usize; 2]) -> Result<Plan> {
    let scope = Scope::evaluating(weights);
    let inputs = (0..4).map(|_| scope.trace.input(&size, DType::I32)).collect::<Result<Vec<_>>>()?;
    scope.trace.compile(&[config.forward(scope.layers(), &inputs)?.id], true)
}

impl Bert {
    /// Loads a `config.json` and a `model.safetensors`.
    pub fn load(config: impl AsRef<Path>, weights: impl AsRef<Path>, options: BertOptions) -> Result<Self> {
        let (config, file) = (config.as_ref(), weights.as_ref());
        let parsed = fs::read_to_string(config).map_err(io_error).and_then(|text| BertConfig::parse(&text));
        let config = parsed.map_err(|cause| cause.within(&config.display().to_string()))?;
        let specs = Declarations::of(&config)?;
        let storage = |at: usize| {
            let chosen = (options.policy)(&specs[at].name);
            Storage { precision: chosen.unwrap_or(options.precision), is_chosen: chosen.is_some(), is_loaded: true }
        };
        let weights = Store::new(&Session::new(options.device, 0)?, &specs, &storage)?;
        stream_weights(file, &config, &weights).map_err(|cause| cause.within(&file.display().to_string()))?;
        Ok(Self { plan: compile(&config, &weights, options.size)?, config, weights })
    }

    /// The width of a token's vector.
    pub fn hidden_size(&self) -> usize {
        self.config.hidden
    }

    /// Changes the size. The weights are neither reloaded nor copied.
    pub fn recompile(&mut self, batch: usize, length: usize) -> Result<()> {
        self.plan = compile(&self.config, &self.weights, [batch, length])?;
        Ok(())
    }

    /// The last hidden state, `[batch, length, hidden_size]`.
    pub fn forward(&mut self, inputs: BertInputs) -> Result<Tensor> {
        let shape = &self.plan.inputs[0].shape;
        let (zeros, ones) = (vec![0; count(shape)], vec![1; count(shape)]);
        let positions: Vec<i32> = (0..shape[1] as i32).cycle().take(count(shape)).collect();
        let filled_in = [
            ("input_ids", inputs.input_ids),
            ("attention_mask", inputs.attention_mask.unwrap_or(&ones)),
            ("token_type_ids", inputs.token_type_ids.unwrap_or(&zeros)),
            ("position_ids", inputs.position_ids.unwrap_or(&positions)),
        ];
        for (at, (name, values)) in filled_in.into_iter().enumerate() {
            ensure!(
                values.len() == count(shape),
                Shape,
                "{name} has {} values, but the model is compiled for {shape:?}",
                values.len()
            );
            self.plan.write(at, 0, bytemuck::cast_slice(values))?;
        }
        self.plan.run()?;
        Tensor::read(&self.plan.outputs[0], self.plan.read(0, true))
    }
}
