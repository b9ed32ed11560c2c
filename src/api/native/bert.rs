//! A pretrained BERT encoder, from the files of a model hub.

use std::path::Path;
use std::rc::Rc;

use super::checkpoint::{read_text, stream_weights};
use crate::api::Tensor;
use crate::backend::Device;
use crate::error::{Result, ensure};
use crate::ir::{DType, Precision, count};
use crate::models::Architecture;
use crate::models::pretrained::{Pretrained, Task};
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
    config: Pretrained,
    weights: Rc<Store>,
    plan: Plan,
}

fn compile(config: &Pretrained, weights: &Rc<Store>, size: [usize; 2]) -> Result<Plan> {
    let scope = Scope::evaluating(weights);
    let inputs = (0..4).map(|_| scope.trace.input(&size, DType::I32)).collect::<Result<Vec<_>>>()?;
    scope.trace.compile(&[config.forward(scope.layers(), &inputs)?.id], true)
}

impl Bert {
    /// Loads a `config.json` and a `model.safetensors`.
    pub fn load(config: impl AsRef<Path>, weights: impl AsRef<Path>, options: BertOptions) -> Result<Self> {
        let (config, file) = (config.as_ref(), weights.as_ref());
        let config = read_text(config, |text| Pretrained::read(text, Some((Task::Hidden, 0))))?;
        ensure!(
            config.parts.class == "Bert",
            Unsupported,
            "the architecture must be \"bert\": HubModel loads the others"
        );
        let specs = Declarations::of(&config)?;
        let storage = |at: usize| {
            let chosen = (options.policy)(&specs[at].name);
            let precision = chosen.unwrap_or(options.precision);
            Storage { precision, is_chosen: chosen.is_some(), is_loaded: true, is_optional: false, is_shifted: false }
        };
        let weights = Store::new(&Session::new(options.device, 0)?, &specs, &storage)?;
        stream_weights(file, &|name| config.weight_name(name), &weights)?;
        weights.finish_loading().map_err(|cause| cause.within(&file.display().to_string()))?;
        Ok(Self { plan: compile(&config, &weights, options.size)?, config, weights })
    }

    /// The width of a token's vector.
    pub fn hidden_size(&self) -> usize {
        self.config.parts.width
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
