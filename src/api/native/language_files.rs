//! Reads a language model from a disk: a folder of safetensors, or a GGUF file and its splits.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::checkpoint::{bytes_from, io_error, open_safetensors, read_text, weight_files};
use crate::error::{Result, ensure, error};
use crate::formats::gguf::{Gguf, Metadata};
use crate::formats::json;
use crate::formats::safetensors::Entry;
use crate::ir::Precision;
use crate::models::language::Language;
use crate::runtime::Session;
use crate::runtime::language::Loader;

/// A loader that has all the weights, and the tokens that end a text.
type Loaded = (Loader, Vec<u32>);

fn at<T>(path: &Path, result: Result<T>) -> Result<T> {
    result.map_err(|cause| cause.within(&path.display().to_string()))
}

fn load_tensors(loader: &mut Loader, file: &File, entries: &[Entry]) -> Result<()> {
    loader.expect(entries)?;
    for Entry { name, begin, end, .. } in entries {
        let Some(piece) = loader.piece_bytes(name) else { continue };
        for start in (*begin..*end).step_by(piece) {
            loader.load(name, start - begin, &mut bytes_from(file, start))?;
        }
    }
    Ok(())
}

pub(super) fn read_folder(
    session: &Rc<Session>,
    folder: &Path,
    precision: Precision,
    context: Option<usize>,
) -> Result<Loaded> {
    let model = read_text(&folder.join("config.json"), Language::from_config)?;
    let mut ends = Vec::new();
    for settings in
        ["config.json", "generation_config.json"].map(|name| folder.join(name)).iter().filter(|path| path.exists())
    {
        let stated = read_text(settings, |text| Ok(json::parse(text, "the file")?.get("eos_token_id")))?;
        ends = stated.whole().map(|one| vec![one]).or_else(|| stated.wholes()).unwrap_or(ends);
    }
    let mut loader = Loader::new(session, model, Some(precision), context)?;
    for path in weight_files(folder)? {
        at(
            &path,
            open_safetensors(&path).and_then(|(file, header)| load_tensors(&mut loader, &file, &header.entries)),
        )?;
    }
    Ok((loader, ends.into_iter().filter_map(|id| id.try_into().ok()).collect()))
}

fn open_gguf(path: &Path) -> Result<(File, Gguf)> {
    let (file, mut start) = (File::open(path).map_err(io_error)?, Vec::new());
    let header = loop {
        let more = (&file).take(start.len().max(1 << 20) as u64).read_to_end(&mut start).map_err(io_error)?;
        ensure!(more > 0, Format, "the file is cut off in its header");
        if let Some(header) = Gguf::parse(start.clone())? {
            break header;
        }
    };
    let (needed, size) = (header.tensors.last().map_or(0, |entry| entry.end), file.metadata().map_err(io_error)?.len());
    ensure!(needed <= size, Format, "the file is cut off: it has {size} bytes, and should have {needed}");
    Ok((file, header))
}

fn whole(header: &Gguf, key: &str) -> Option<u32> {
    if let Some(Metadata::Number(number)) = header.get(key) { Some(number as u32) } else { None }
}

/// The files of a split model, given any one of them.
fn splits(path: &Path, header: &Gguf) -> Result<Vec<PathBuf>> {
    let Some(count @ 2..=99_999) = whole(header, "split.count") else { return Ok(vec![path.into()]) };
    let ending = |number: u32| format!("-{:05}-of-{count:05}.gguf", number.saturating_add(1));
    let own = ending(whole(header, "split.no").unwrap_or(0));
    let stem = path.to_str().and_then(|path| path.strip_suffix(&own));
    let stem = stem.ok_or_else(|| error!(Format, "it is one of {count} splits, so its name must end in {own}"))?;
    Ok((0..count).map(|number| [stem, &ending(number)].concat().into()).collect())
}

pub(super) fn read_gguf(session: &Rc<Session>, path: &Path, context: Option<usize>) -> Result<Loaded> {
    let paths = at(path, open_gguf(path).and_then(|(_, header)| splits(path, &header)))?;
    let files = paths.iter().map(|path| at(path, open_gguf(path))).collect::<Result<Vec<_>>>()?;
    let first = &files[0].1;
    let ends = ["eos", "eot", "eom"].iter().filter_map(|end| whole(first, &format!("tokenizer.ggml.{end}_token_id")));
    let mut loader = Loader::new(session, at(&paths[0], Language::from_gguf(first))?, None, context)?;
    for (path, (file, header)) in paths.iter().zip(&files) {
        at(path, load_tensors(&mut loader, file, &header.tensors))?;
    }
    Ok((loader, ends.collect()))
}
