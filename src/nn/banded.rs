//! Layers whose weights may be stored in other pieces than they are named in. Neighbouring layers with one input may
//! share a band of rows, and so a product; and a matrix that is too large for one buffer is several bands.

use super::{Init, Layers, ParamKind, ParamSpec, Site, Usage};
use crate::error::Result;
use crate::ir::Value;
use crate::ops::linalg;

fn spec(layer: &str, part: &str, shape: &[usize], usage: Usage, init: Init) -> ParamSpec {
    ParamSpec { name: [layer, part].concat(), shape: shape.to_vec(), kind: ParamKind::Weight, usage, init }
}

impl<'g> Layers<'g> {
    /// The results of linear layers on `x`, side by side. Each is given by its name and its number of outputs.
    pub fn linears(&self, layers: &[(String, usize)], x: Value<'g>, bias: bool) -> Result<Value<'g>> {
        let last = x.rank() - 1;
        let (inputs, init) = (x.size(last), Init::torch(x.size(last)));
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        for (name, outputs) in layers {
            weights.push(spec(name, ".weight", &[*outputs, inputs], Usage::Linear, init));
            biases.push(spec(name, ".bias", &[*outputs], Usage::Plain, init));
        }
        let bands = self.weights.bands(weights)?;
        let biases = if bias { Some(Value::concat(&self.weights.bands(biases)?, 0)) } else { None };
        let site = Site { layers, x, convolution: None };
        let x = self.weights.adapted_input(&site)?;
        let (mut results, mut first) = (Vec::new(), 0);
        for band in bands {
            let product = linalg::matmul(x, band.t())?;
            results.push(biases.map_or(product, |biases| product + biases.narrow(0, first, band.size(0))));
            first += band.size(0);
        }
        self.weights.adapted(&site, Value::concat(&results, last))
    }

    /// The rows `ids`, which are i32 [n] and in range, of a table of this shape.
    pub fn lookup(&self, name: &str, ids: Value<'g>, shape: [usize; 2], usage: Usage) -> Result<Value<'g>> {
        let bands = self.weights.bands(vec![spec(name, ".weight", &shape, usage, Init::Normal(1.0))])?;
        let (mut found, mut first) = (bands[0].gather(0, ids), bands[0].size(0));
        for band in &bands[1..] {
            let is_earlier = ids.lt(first as f64).reshape(&[ids.count(), 1]);
            found = is_earlier.select(found, band.gather(0, ids - first as f64));
            first += band.size(0);
        }
        Ok(found)
    }
}
