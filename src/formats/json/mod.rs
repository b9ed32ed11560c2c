//! Typed access to JSON. In wasm the host's parser reads it, so that no page downloads a second one.

#[cfg_attr(target_arch = "wasm32", path = "browser.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "native.rs")]
mod tree;

pub(crate) use tree::Json;

use crate::error::{Result, error};

pub(crate) fn parse(text: &str, what: &str) -> Result<Json> {
    Json::parse(text).filter(Json::is_object).ok_or_else(|| error!(Format, "{what} is not a JSON object"))
}

impl Json {
    /// Up to 2⁵³, past which a number may have been rounded.
    pub fn whole(&self) -> Option<u64> {
        let number = self.number()?;
        (number as u64 <= 1 << 53 && number as u64 as f64 == number).then_some(number as u64)
    }

    pub fn wholes(&self) -> Option<Vec<u64>> {
        self.items()?.iter().map(Self::whole).collect()
    }
}
