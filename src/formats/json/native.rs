//! A JSON value that is cheap to clone. The parser does not recurse, so no nesting can overflow the stack.

use std::collections::BTreeMap;
use std::rc::Rc;

use miniserde::json::{Number, Value, from_str};

/// No file that Rlx reads has a setting deeper than this.
const DEEPEST: usize = 16;

#[derive(Clone)]
pub(crate) enum Json {
    Null,
    Flag(bool),
    Number(f64),
    Text(String),
    List(Rc<[Json]>),
    Object(Rc<BTreeMap<String, Json>>),
}

impl Json {
    pub fn parse(text: &str) -> Option<Self> {
        from_str(text).ok().map(|value| Self::of(&value, 0))
    }

    fn of(value: &Value, depth: usize) -> Self {
        let inner = |item| Self::of(item, depth + 1);
        match value {
            _ if depth > DEEPEST => Self::Null,
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Flag(*flag),
            Value::Number(Number::U64(number)) => Self::Number(*number as f64),
            Value::Number(Number::I64(number)) => Self::Number(*number as f64),
            Value::Number(Number::F64(number)) => Self::Number(*number),
            Value::String(text) => Self::Text(text.clone()),
            Value::Array(items) => Self::List(items.iter().map(inner).collect()),
            Value::Object(fields) => {
                Self::Object(Rc::new(fields.iter().map(|(key, field)| (key.clone(), inner(field))).collect()))
            }
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    pub fn flag(&self) -> Option<bool> {
        if let Self::Flag(flag) = *self { Some(flag) } else { None }
    }

    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = *self { Some(number) } else { None }
    }

    pub fn text(&self) -> Option<String> {
        if let Self::Text(text) = self { Some(text.clone()) } else { None }
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        if let Self::List(items) = self { Some(items.to_vec()) } else { None }
    }

    /// None of them, unless this is an object.
    pub fn keys(&self) -> Vec<String> {
        if let Self::Object(fields) = self { fields.keys().cloned().collect() } else { Vec::new() }
    }

    /// Null, unless this is an object that has the field.
    pub fn get(&self, key: &str) -> Self {
        if let Self::Object(fields) = self { fields.get(key).cloned().unwrap_or(Self::Null) } else { Self::Null }
    }
}
