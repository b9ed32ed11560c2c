//! Reads a hub model's files from a disk.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result, ensure, error};
use crate::formats::{json, safetensors};
use crate::runtime::Store;

pub(super) fn io_error(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => error!(Format, "the file is cut short"),
        io::ErrorKind::InvalidData => error!(Format, "{cause}"),
        _ => error!(Unavailable, "{cause}"),
    }
}

/// What `parse` makes of a text file. Errors gain its path.
pub(super) fn read_text<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let parsed = fs::read_to_string(path).map_err(io_error).and_then(|text| parse(&text));
    parsed.map_err(|cause| cause.within(&path.display().to_string()))
}

/// For a name that another file gives, which must not lead out of the folder.
pub(super) fn inside(folder: &Path, name: &str) -> Result<PathBuf> {
    let stays = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(stays, Format, "\"{name}\" is not the name of a file inside the model's folder");
    Ok(folder.join(name))
}

/// model.safetensors, or else the shards that model.safetensors.index.json lists.
pub(super) fn weight_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let (whole, index) = (folder.join("model.safetensors"), folder.join("model.safetensors.index.json"));
    if whole.exists() || !index.exists() {
        return Ok(vec![whole]);
    }
    read_text(&index, |text| {
        let map = json::parse(text, "the index")?.get("weight_map");
        let shards: BTreeSet<String> = map.keys().iter().filter_map(|tensor| map.get(tensor).text()).collect();
        shards.iter().map(|shard| inside(folder, shard)).collect()
    })
}

/// Offers `weights` each tensor of a safetensors file in turn, under the name that `rename` gives.
pub(super) fn stream_weights(path: &Path, rename: &dyn Fn(&str) -> String, weights: &Store) -> Result<()> {
    stream(path, rename, weights).map_err(|cause| cause.within(&path.display().to_string()))
}

/// An open safetensors file and its header, with offsets from the start of the file.
pub(super) fn open_safetensors(path: &Path) -> Result<(File, safetensors::Header)> {
    let (mut file, mut length) = (File::open(path).map_err(io_error)?, [0; 8]);
    file.read_exact(&mut length).map_err(io_error)?;
    let (length, size) = (u64::from_le_bytes(length), file.metadata().map_err(io_error)?.len());
    ensure!(length <= size, Format, "not a safetensors file, or one that is cut short");
    let mut bytes = vec![0; safetensors::check_header_length(length)?];
    file.read_exact(&mut bytes).map_err(io_error)?;
    let mut header = safetensors::parse_header(&bytes)?;
    let needed = header.entries.last().map_or(0, |entry| entry.end).saturating_add(8 + length);
    ensure!(needed == size, Format, "the header describes a file of {needed} bytes, but it has {size}");
    for entry in &mut header.entries {
        (entry.begin, entry.end) = (entry.begin + 8 + length, entry.end + 8 + length);
    }
    Ok((file, header))
}

/// A source of a file's bytes from `start` on.
pub(super) fn bytes_from(mut file: &File, start: u64) -> impl FnMut(usize, &mut [u8]) -> Result<()> {
    move |offset, bytes| {
        file.seek(SeekFrom::Start(start + offset as u64)).and_then(|_| file.read_exact(bytes)).map_err(io_error)
    }
}

fn stream(path: &Path, rename: &dyn Fn(&str) -> String, weights: &Store) -> Result<()> {
    let (file, safetensors::Header { entries, metadata }) = open_safetensors(path)?;
    // The metadata may give a tied tensor another name. A weight takes only the first tensor that it is offered.
    let by_name: HashMap<&String, _> = entries.iter().map(|entry| (&entry.name, entry)).collect();
    let aliases = metadata.iter().filter_map(|(alias, stored)| Some((alias, *by_name.get(stored)?)));
    for (name, entry) in entries.iter().map(|entry| (&entry.name, entry)).chain(aliases) {
        weights.load(&rename(name), &entry.dtype, &entry.shape, &mut bytes_from(&file, entry.begin))?;
    }
    Ok(())
}
