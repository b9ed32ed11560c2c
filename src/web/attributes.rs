//! Decodes an operation from its JavaScript name and a flat list of numbers, in which each array follows its length.

use crate::error::{Result, bail, ensure, error};
use crate::ir::DType;
use crate::ops::conv::ConvOptions;
use crate::ops::table::{Op, with_operations};

pub(super) struct Attributes<'a>(pub &'a [f64]);

pub(super) trait Attribute: Sized {
    fn decode(from: &mut Attributes, name: &str) -> Result<Self>;
}

impl Attributes<'_> {
    pub fn take<T: Attribute>(&mut self, name: &str) -> Result<T> {
        T::decode(self, name)
    }
}

impl Attribute for f64 {
    fn decode(from: &mut Attributes, name: &str) -> Result<Self> {
        from.0.split_off_first().copied().ok_or_else(|| error!(Argument, "{name} is missing"))
    }
}

/// Numbers beyond any size are clamped, to fail a later check by name and never to overflow on the way.
impl Attribute for isize {
    fn decode(from: &mut Attributes, name: &str) -> Result<Self> {
        let number: f64 = from.take(name)?;
        ensure!(number.trunc() == number, Argument, "{name} must be a whole number");
        Ok((number as Self).clamp(-(1 << 30), 1 << 30))
    }
}

impl Attribute for usize {
    fn decode(from: &mut Attributes, name: &str) -> Result<Self> {
        let number: isize = from.take(name)?;
        Self::try_from(number).map_err(|_| error!(Argument, "{name} must not be negative, but is {number}"))
    }
}

impl Attribute for bool {
    fn decode(from: &mut Attributes, name: &str) -> Result<Self> {
        Ok(from.take::<f64>(name)? != 0.0)
    }
}

impl Attribute for DType {
    fn decode(from: &mut Attributes, name: &str) -> Result<Self> {
        from.take(name).map(super::convert::dtype)
    }
}

impl<T: Attribute> Attribute for Vec<T> {
    fn decode(from: &mut Attributes, name: &str) -> Result<Self> {
        (0..from.take::<usize>(name)?).map(|_| from.take(name)).collect()
    }
}

impl<T: Attribute> Attribute for Option<T> {
    fn decode(from: &mut Attributes, name: &str) -> Result<Self> {
        from.take::<bool>(name)?.then(|| from.take(name)).transpose()
    }
}

impl<T: Attribute> Attribute for [T; 2] {
    fn decode(from: &mut Attributes, name: &str) -> Result<Self> {
        ensure!(from.take::<usize>(name)? == 2, Argument, "{name} must be a pair of numbers");
        Ok([from.take(name)?, from.take(name)?])
    }
}

impl Attribute for ConvOptions {
    fn decode(from: &mut Attributes, _: &str) -> Result<Self> {
        Ok(Self {
            stride: from.take("stride")?,
            padding: from.take("padding")?,
            dilation: from.take("dilation")?,
            output_padding: from.take("outputPadding")?,
            groups: from.take("groups")?,
        })
    }
}

macro_rules! define_decoder {
    ($(
        $(#[$doc:meta])* $variant:ident $method:ident $name:literal ($($input:ident),*; $($optional:ident),*)
        $([$list:ident])? $({ $($field:ident: $type:ty),* })? => $definition:expr;
    )*) => {
        pub(super) fn operation(name: &str, from: &mut Attributes) -> Result<Op> {
            #[allow(unused_variables)]
            const DECODERS: &[(&str, fn(&mut Attributes) -> Result<Op>)] = &[
                $(($name, |from| Ok(Op::$variant $({ $($field: from.take(stringify!($field))?),* })?)),)*
            ];
            let Some((_, decode)) = DECODERS.iter().find(|(known, _)| *known == name) else { bail!(Argument, "there is no such operation") };
            decode(from)
        }
    };
}
with_operations!(define_decoder);
