//! Reads the settings of a config.json, with errors that name them.

use crate::error::{Result, ensure, error};
use crate::formats::json::Json;
use crate::ir::Value;
use crate::nn::Layers;
use crate::ops::activation;

#[derive(Clone, Copy)]
pub(super) enum Activation {
    Gelu,
    GeluTanh,
    Relu,
    Silu,
    Tanh,
    Sigmoid,
    Identity,
}

impl Activation {
    pub fn apply(self, x: Value) -> Value {
        match self {
            Self::Gelu => activation::gelu(x, false),
            Self::GeluTanh => activation::gelu(x, true),
            Self::Relu => x.relu(),
            Self::Silu => x * x.sigmoid(),
            Self::Tanh => x.tanh(),
            Self::Sigmoid => x.sigmoid(),
            Self::Identity => x,
        }
    }
}

/// By the names of transformers, timm or torch.nn, in lower case.
pub(super) fn activation_named(name: &str) -> Option<Activation> {
    Some(match name {
        "gelu" | "gelu_python" => Activation::Gelu,
        "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => Activation::GeluTanh,
        "relu" => Activation::Relu,
        "silu" | "swish" => Activation::Silu,
        "tanh" => Activation::Tanh,
        "sigmoid" => Activation::Sigmoid,
        "identity" | "linear" => Activation::Identity,
        _ => return None,
    })
}

/// A setting that is missing or null has its default, and one of the wrong type is an error.
pub(super) struct Config(pub Json);

impl Config {
    const LARGEST: usize = 1 << 24;

    fn read<T>(&self, key: &str, kind: &str, as_kind: fn(&Json) -> Option<T>) -> Result<Option<T>> {
        let given = self.0.get(key);
        let found = as_kind(&given);
        ensure!(found.is_some() || given.is_null(), Format, "the config's {key} must be {kind}");
        Ok(found)
    }

    pub fn text(&self, key: &str, default: &str) -> Result<String> {
        Ok(self.read(key, "a string", Json::text)?.unwrap_or_else(|| default.into()))
    }

    /// It may be in quotes, as "1e-12" is once it has been through YAML.
    pub fn number(&self, key: &str, default: f64) -> Result<f64> {
        let as_number = |given: &Json| given.number().or_else(|| Json::parse(&given.text()?)?.number());
        Ok(self.read(key, "a number", as_number)?.unwrap_or(default))
    }

    /// As in Python, 0 is false too.
    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        let as_flag = |given: &Json| given.flag().or_else(|| Some(given.number()? != 0.0));
        Ok(self.read(key, "true or false", as_flag)?.unwrap_or(default))
    }

    /// From 1 to `most`.
    pub fn count(&self, key: &str, default: usize, most: usize) -> Result<usize> {
        self.number(key, 0.0)?;
        Ok(self.counts(key, &[default], most)?[0])
    }

    pub fn size(&self, key: &str, default: usize) -> Result<usize> {
        self.count(key, default, Self::LARGEST)
    }

    /// A list of at least one. A bare number stands for as many as the default has.
    pub fn counts(&self, key: &str, default: &[usize], most: usize) -> Result<Vec<usize>> {
        let given = self.0.get(key);
        if given.is_null() {
            return Ok(default.to_vec());
        }
        let found = given.whole().map(|one| vec![one; default.len()]).or_else(|| given.wholes()).unwrap_or_default();
        let fits = !found.is_empty() && found.iter().all(|count| (1..=most as u64).contains(count));
        ensure!(fits, Format, "the config needs {key}, a whole number from 1 to {most}");
        Ok(found.into_iter().map(|count| count as usize).collect())
    }

    pub fn activation(&self, key: &str, default: &str) -> Result<Activation> {
        let name = self.text(key, default)?;
        activation_named(&name).ok_or_else(|| error!(Unsupported, "{key} \"{name}\" is not supported"))
    }

    /// Refuses any other text.
    pub fn expect(&self, key: &str, only: &str) -> Result<()> {
        let found = self.text(key, only)?;
        ensure!(found == only, Unsupported, "{key} \"{found}\" is not supported: expected \"{only}\"");
        Ok(())
    }

    /// Refuses a flag that is on, or an object that is not empty.
    pub fn expect_off(&self, key: &str) -> Result<()> {
        let given = self.0.get(key);
        let is_on = if given.is_object() { !given.keys().is_empty() } else { self.flag(key, false)? };
        ensure!(!is_on, Unsupported, "the setting {key} is not supported");
        Ok(())
    }
}

/// A config's bad rate matters only to training.
pub(super) fn dropout<'g>(nn: Layers<'g>, x: Value<'g>, rate: f64) -> Result<Value<'g>> {
    if nn.training { nn.dropout(x, rate).map_err(|cause| cause.within("the config's dropout")) } else { Ok(x) }
}

/// Stochastic depth: drops a residual branch for whole examples.
pub(super) fn drop_path<'g>(nn: Layers<'g>, x: Value<'g>, rate: f64) -> Result<Value<'g>> {
    if !nn.training || rate == 0.0 {
        return Ok(x);
    }
    let mut each_example = vec![1; x.rank()];
    each_example[0] = x.size(0);
    Ok(x * dropout(nn, x.graph.full(&each_example, 1.0, x.dtype()), rate)?)
}
