//! Reads settings from JavaScript's objects, by name, and checks their types.
//!
//! Each type here is also declared to TypeScript under its Rust name, so that `table` can describe its rows to the
//! compiler by quoting them. A field is `snake_case` in Rust and `camelCase` in JavaScript.

use js_sys::{Array, Reflect};
use wasm_bindgen::prelude::*;

use super::convert::show;
use crate::error::{Error, Result, error};
use crate::ir::{DType, Precision};
use crate::nn::Usage;
use crate::ops::conv::{ConvOptions, Geometry};
use crate::ops::loss::Reduction;
use crate::ops::pad::PadMode;
use crate::ops::resize::Interpolation;
use crate::ops::sample::GridPadding;
use crate::ops::table::Pair;

#[wasm_bindgen(typescript_custom_section)]
const BASIC_TYPES: &str = r#"
type f64 = number;
type i64 = number;
type isize = number;
type usize = number;
type bool = boolean;
type String = string;
type Option<T> = T | undefined;
type Vec<T> = readonly T[] | (T & number);
type Pair<T> = readonly T[] | T;
type CamelCase<Name> = Name extends `${infer First}_${infer Rest}` ? `${First}${Capitalize<CamelCase<Rest>>}` : Name;
type Fields<T> = { [Name in keyof T as CamelCase<Name>]: T[Name] };
"#;

pub(super) trait Attribute: Sized {
    /// `name` is for messages.
    fn decode(value: &JsValue, name: &str) -> Result<Self>;
}

fn camel_case(name: &str) -> String {
    let (mut converted, mut is_capital) = (String::new(), false);
    for letter in name.bytes() {
        if letter != b'_' {
            converted.push(char::from(if is_capital { letter.to_ascii_uppercase() } else { letter }));
        }
        is_capital = letter == b'_';
    }
    converted
}

/// The field of `object` that Rust calls `name`.
pub(super) fn field<T: Attribute>(object: &JsValue, name: &str) -> Result<T> {
    let (name, value) = lookup(object, name);
    T::decode(&value, &name)
}

fn lookup(object: &JsValue, name: &str) -> (String, JsValue) {
    let name = camel_case(name);
    let value = Reflect::get(object, &JsValue::from_str(&name)).unwrap_or_default();
    (name, value)
}

pub(super) fn refusal(name: &str, expected: &str, value: &JsValue) -> Error {
    error!(Argument, "{name} must be {expected}, not {}", show(value))
}

impl Attribute for f64 {
    fn decode(value: &JsValue, name: &str) -> Result<Self> {
        value.as_f64().ok_or_else(|| refusal(name, "a number", value))
    }
}

impl Attribute for i64 {
    fn decode(value: &JsValue, name: &str) -> Result<Self> {
        let whole = value.as_f64().filter(|number| number.trunc() == *number);
        whole.map(|number| number as Self).ok_or_else(|| refusal(name, "a whole number", value))
    }
}

/// Numbers beyond any size are clamped, to fail a later check by name and never to overflow on the way.
impl Attribute for isize {
    fn decode(value: &JsValue, name: &str) -> Result<Self> {
        Ok(i64::decode(value, name)?.clamp(-(1 << 30), 1 << 30) as Self)
    }
}

impl Attribute for usize {
    fn decode(value: &JsValue, name: &str) -> Result<Self> {
        Self::try_from(isize::decode(value, name)?).map_err(|_| refusal(name, "0 or more", value))
    }
}

impl Attribute for bool {
    fn decode(value: &JsValue, name: &str) -> Result<Self> {
        value.as_bool().ok_or_else(|| refusal(name, "true or false", value))
    }
}

impl Attribute for String {
    fn decode(value: &JsValue, name: &str) -> Result<Self> {
        value.as_string().ok_or_else(|| refusal(name, "a string", value))
    }
}

impl<T: Attribute> Attribute for Option<T> {
    fn decode(value: &JsValue, name: &str) -> Result<Self> {
        if value.is_undefined() { Ok(None) } else { T::decode(value, name).map(Some) }
    }
}

/// One number stands for a list of one.
impl<T: Attribute> Attribute for Vec<T> {
    fn decode(value: &JsValue, name: &str) -> Result<Self> {
        if value.as_f64().is_some() {
            return Ok(vec![T::decode(value, name)?]);
        }
        let items: &Array = value.dyn_ref().ok_or_else(|| refusal(name, "an array", value))?;
        let (each, mut decoded) = (format!("each of {name}"), Self::new());
        for at in 0..items.length() {
            decoded.push(T::decode(&items.get(at), &each)?);
        }
        Ok(decoded)
    }
}

/// One number stands for both.
impl<T: Attribute> Attribute for Pair<T> {
    fn decode(value: &JsValue, name: &str) -> Result<Self> {
        match value.dyn_ref::<Array>() {
            Some(items) if items.length() == 2 => {
                Ok([T::decode(&items.get(0), name)?, T::decode(&items.get(1), name)?])
            }
            None if value.as_f64().is_some() => Ok([T::decode(value, name)?, T::decode(value, name)?]),
            _ => Err(refusal(name, "a number or a pair of numbers", value)),
        }
    }
}

/// The position of `value` among `choices`.
pub(super) fn choose(value: &JsValue, name: &str, choices: &[&str]) -> Result<usize> {
    let given = value.as_string().unwrap_or_default();
    let found = choices.iter().position(|&choice| choice == given);
    found.ok_or_else(|| refusal(name, &format!("one of \"{}\"", choices.join("\", \"")), value))
}

/// Enums, which cross as strings.
macro_rules! choices {
    ($($type:ident { $($text:literal => $choice:expr),* $(,)? })*) => {$(
        impl $crate::web::attributes::Attribute for $type {
            fn decode(value: &JsValue, name: &str) -> Result<Self> {
                Ok([$($choice),*][$crate::web::attributes::choose(value, name, &[$($text),*])?])
            }
        }

        #[wasm_bindgen(typescript_custom_section)]
        const _: &str = concat!("export type ", stringify!($type), " =", $(" | \"", $text, "\"",)* ";");
    )*};
}

/// Structs, which cross as objects. With `struct`, it also defines the type.
macro_rules! records {
    ($(#[$doc:meta])* struct $type:ident { $($field:ident: $field_type:ty),* $(,)? }) => {
        $(#[$doc])*
        struct $type {
            $($field: $field_type),*
        }
        $crate::web::attributes::records! { $type { $($field: $field_type),* } }
    };
    ($($type:ident { $($field:ident: $field_type:ty),* $(,)? })*) => {$(
        impl $crate::web::attributes::Attribute for $type {
            fn decode(value: &JsValue, _: &str) -> Result<Self> {
                Ok(Self { $($field: $crate::web::attributes::field::<$field_type>(value, stringify!($field))?),* })
            }
        }

        #[wasm_bindgen(typescript_custom_section)]
        const _: &str = concat!(
            "export type ", stringify!($type), " = Fields<{ ", $(stringify!($field: $field_type), "; ",)* "}>;"
        );
    )*};
}
pub(super) use {choices, records};

choices! {
    DType { "f32" => Self::F32, "i32" => Self::I32 }
    Precision { "f32" => Self::F32, "f16" => Self::F16, "q8" => Self::Q8, "q4" => Self::Q4 }
    Reduction { "mean" => Self::Mean, "sum" => Self::Sum, "none" => Self::None }
    PadMode { "reflect" => Self::Reflect, "replicate" => Self::Replicate, "circular" => Self::Circular }
    Interpolation { "nearest" => Self::Nearest, "bilinear" => Self::Bilinear, "bicubic" => Self::Bicubic }
    GridPadding { "zeros" => Self::Zeros, "border" => Self::Border }
    Usage {
        "plain" => Self::Plain,
        "linear" => Self::Linear,
        "table" => Self::Table,
        "matrix" => Self::Matrix,
        "conv" => Self::Conv { grouped: false },
        "groupedConv" => Self::Conv { grouped: true },
    }
}

records! {
    ConvOptions {
        stride: Pair<usize>,
        padding: Pair<usize>,
        dilation: Pair<usize>,
        output_padding: Pair<usize>,
        groups: usize,
        same_padding: bool,
    }
    Geometry { stride: Pair<usize>, dilation: Pair<usize>, before: Pair<usize>, after: Pair<usize> }
}
