//! Typed access to JSON. The parser does not recurse, so no nesting can overflow the stack.

use miniserde::json::{Number, from_str};
pub(crate) use miniserde::json::{Object, Value};

use crate::error::{Result, bail};

pub(crate) fn parse(text: &str, what: &str) -> Result<Object> {
    match from_str(text) {
        Ok(Value::Object(object)) => Ok(object),
        _ => bail!(Format, "{what} is not a JSON object"),
    }
}

pub(crate) fn text(value: &Value) -> Option<&str> {
    if let Value::String(text) = value { Some(text) } else { None }
}

pub(crate) fn whole(value: &Value) -> Option<u64> {
    if let Value::Number(Number::U64(number)) = *value { Some(number) } else { None }
}

pub(crate) fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::Number(Number::F64(number)) => Some(number),
        _ => whole(value).map(|number| number as f64),
    }
}

pub(crate) fn wholes(value: &Value) -> Option<Vec<u64>> {
    if let Value::Array(items) = value { items.iter().map(whole).collect() } else { None }
}
