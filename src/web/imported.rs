//! What an imported graph needs beside the public operations: weights by their use, uneven windows, integer division.

use wasm_bindgen::prelude::*;

use super::attributes::Attributes;
use super::trace::{TraceHandle, id};
use crate::error::Result;
use crate::ir::{Binary, check_shape};
use crate::nn::{Init, ParamKind, ParamSpec, Usage, Weights};
use crate::ops::conv::{self, Geometry, Pool};
use crate::ops::elementwise;

const USAGES: [Usage; 5] =
    [Usage::Plain, Usage::Linear, Usage::Matrix, Usage::Conv { grouped: false }, Usage::Conv { grouped: true }];

fn geometry(from: &mut Attributes) -> Result<Geometry> {
    let (stride, dilation) = (from.take("strides")?, from.take("dilations")?);
    Ok(Geometry { stride, dilation, before: from.take("pads")?, after: from.take("pads")? })
}

#[wasm_bindgen]
impl TraceHandle {
    /// `usage` is a place in `USAGES`, and must suit the weight's rank.
    pub fn weight(&self, name: String, shape: &[usize], usage: usize, trained: bool) -> Result<usize> {
        check_shape(shape)?;
        let kind = if trained { ParamKind::Weight } else { ParamKind::Statistic };
        let spec = ParamSpec { name, shape: shape.to_vec(), kind, usage: USAGES[usage], init: Init::Constant(0.0) };
        id(self.0.get(spec)?)
    }

    /// `operands` are the input, the weight and perhaps the bias.
    pub fn convolve(&self, operands: &[usize], dims: usize, transposed: bool, attributes: &[f64]) -> Result<usize> {
        let (operands, from) = (self.values(operands)?, &mut Attributes(attributes));
        let (geometry, groups, bias) = (geometry(from)?, from.take("group")?, operands.get(2).copied());
        id(conv::conv([operands[0], operands[1]], bias, dims, geometry, groups, transposed.then_some([0; 2]))?)
    }

    /// With `count_include_pad` it averages, and without it takes the maximum.
    pub fn pool(&self, x: usize, dims: usize, count_include_pad: Option<bool>, attributes: &[f64]) -> Result<usize> {
        let kind = count_include_pad.map_or(Pool::Max, |count_include_pad| Pool::Average { count_include_pad });
        let from = &mut Attributes(attributes);
        let (geometry, kernel) = (geometry(from)?, from.take("kernel_shape")?);
        id(conv::pool(kind, self.value(x)?, dims, kernel, geometry, from.take("ceil_mode")?)?)
    }

    /// Division that keeps i32 as i32, and rounds it towards zero.
    pub fn quotient(&self, a: usize, b: usize) -> Result<usize> {
        id(elementwise::binary(Binary::Div, self.value(a)?, self.value(b)?)?)
    }
}
