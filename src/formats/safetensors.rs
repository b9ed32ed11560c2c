//! The header of a safetensors file. It is parsed apart from the data, so that weights can stream.

use super::{Element, json};
use crate::error::{MAX_HEADER_BYTES, Result, bail, ensure, error};
use crate::ir::check_shape;

pub(crate) struct Entry {
    pub name: String,
    pub dtype: String,
    pub shape: Vec<usize>,
    /// Byte offsets into the data that follows the header.
    pub begin: u64,
    pub end: u64,
}

pub(crate) struct Header {
    /// In the order of their data, which they cover exactly.
    pub entries: Vec<Entry>,
    pub metadata: Vec<(String, String)>,
}

pub(crate) fn check_header_length(bytes: u64) -> Result<usize> {
    ensure!(
        bytes <= MAX_HEADER_BYTES as u64,
        Limit,
        "a safetensors header of {bytes} bytes is past the limit of {MAX_HEADER_BYTES}"
    );
    Ok(bytes as usize)
}

/// The type of a tensor that is about to be read. One that is only skipped may have any type.
pub(crate) fn element(name: &str, dtype: &str) -> Result<Element> {
    Element::named(dtype)
        .ok_or_else(|| error!(Unsupported, "the tensor \"{name}\" has type {dtype}, which is not supported"))
}

pub(crate) fn parse_header(bytes: &[u8]) -> Result<Header> {
    check_header_length(bytes.len() as u64)?;
    let fields = json::parse(std::str::from_utf8(bytes).unwrap_or_default(), "the safetensors header")?;
    let mut header = Header { entries: Vec::new(), metadata: Vec::new() };
    for name in fields.keys() {
        let value = fields.get(&name);
        if name != "__metadata__" || !(value.is_null() || value.is_object()) {
            header.entries.push(entry(&name, &value)?);
            continue;
        }
        for key in value.keys() {
            let text =
                value.get(&key).text().ok_or_else(|| error!(Format, "the metadata \"{key}\" is not a string"))?;
            header.metadata.push((key, text));
        }
    }
    header.entries.sort_unstable_by_key(|entry| (entry.begin, entry.end));
    let mut covered = 0;
    for Entry { name, begin, end, .. } in &header.entries {
        ensure!(
            *begin == covered,
            Format,
            "the tensor \"{name}\" starts at byte {begin}, but the one before it ends at {covered}"
        );
        covered = *end;
    }
    Ok(header)
}

fn entry(name: &str, value: &json::Json) -> Result<Entry> {
    let (dtype, offsets) = (value.get("dtype").text(), value.get("data_offsets").wholes());
    let (Some(dtype), Some(sizes), Some(&[begin, end])) = (dtype, value.get("shape").wholes(), offsets.as_deref())
    else {
        bail!(Format, "the tensor \"{name}\" needs a dtype, a shape and two data_offsets");
    };
    let elements = sizes.iter().fold(1u64, |product, &size| product.saturating_mul(size));
    let needed = Element::named(&dtype).map(|element| elements.saturating_mul(element.size() as u64));
    let agrees = end.checked_sub(begin).is_some_and(|bytes| needed.is_none_or(|needed| needed == bytes));
    let shape: Vec<usize> = sizes.iter().map(|&size| usize::try_from(size).unwrap_or(usize::MAX)).collect();
    ensure!(agrees, Format, "the tensor \"{name}\", {dtype} of shape {shape:?}, does not fit bytes {begin} to {end}");
    // A language model's table may be past the limit of one tensor, since it is loaded in bands of rows.
    let in_memory =
        if shape.len() == 2 && elements < 1 << 31 && !shape.contains(&0) { &shape[1..] } else { &shape[..] };
    check_shape(in_memory).map_err(|cause| cause.within(name))?;
    Ok(Entry { name: name.into(), dtype, shape, begin, end })
}
