//! The header of a GGUF file, llama.cpp's format, in versions 2 and 3. It is parsed apart from the data, so that
//! weights can stream. Metadata stays as its bytes until it is asked for.

mod quantised;
mod reader;

pub(crate) use quantised::Quantised;
pub(crate) use reader::Metadata;
use reader::{Reader, Stop};

use super::Element;
use super::safetensors::Entry;
use crate::error::{Result, ensure, error};

pub(crate) const MAX_HEADER_BYTES: usize = 100 << 20;
/// Of tensors, and of metadata.
const MOST_ENTRIES: u64 = 1 << 14;
const LONGEST_NAME: usize = 1 << 10;

/// The names of the tensor types, by their numbers.
const TYPES: &str = "F32 F16 Q4_0 Q4_1 4 5 Q5_0 Q5_1 Q8_0 Q8_1 Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K IQ2_XXS IQ2_XS IQ3_XXS IQ1_S \
                     IQ4_NL IQ3_S IQ2_S IQ4_XS 24 25 26 27 28 IQ1_M BF16 31 32 33 TQ1_0 TQ2_0 36 37 38 MXFP4";

pub(crate) struct Gguf {
    header: Vec<u8>,
    /// Each key, and where its value's type is in the header.
    keys: Vec<(String, usize)>,
    /// In the order of their data, with offsets from the start of the file, and shapes in PyTorch's order.
    pub tensors: Vec<Entry>,
}

impl Gguf {
    /// From the start of a file. None if the header goes on past it.
    pub fn parse(start: Vec<u8>) -> Result<Option<Self>> {
        let mut file = Self { header: start, keys: Vec::new(), tensors: Vec::new() };
        let end = match file.read_lists() {
            Ok(end) => end,
            Err(Stop::Short) => return Ok(None),
            Err(Stop::Fault(cause)) => return Err(cause),
        };
        file.header.truncate(end);
        file.header.shrink_to_fit();

        let alignment = match file.get("general.alignment") {
            None => 32,
            Some(Metadata::Number(number)) if (number as u32).is_power_of_two() => number as u64,
            Some(_) => return Err(error!(Format, "the GGUF's general.alignment is not a power of two")),
        };
        let mut covered = 0;
        file.tensors.sort_unstable_by_key(|entry| (entry.begin, entry.end));
        for Entry { name, begin, end: after, .. } in &mut file.tensors {
            let is_in_place = *begin >= covered && begin.is_multiple_of(alignment);
            ensure!(is_in_place, Format, "the tensor \"{name}\" overlaps another, or is not aligned");
            let data = (end as u64).next_multiple_of(alignment);
            (covered, *begin, *after) = (*after, *begin + data, *after + data);
        }
        Ok(Some(file))
    }

    /// Fills in the keys and the tensors, and gives the header's length.
    fn read_lists(&mut self) -> std::result::Result<usize, Stop> {
        let mut reader = Reader::new(&self.header, 0);
        let magic = reader.take(4)?;
        if magic != b"GGUF" {
            return Err(error!(Format, "not a GGUF file: it starts with \"{}\"", String::from_utf8_lossy(magic)).into());
        }
        let (version, tensors, keys) = (reader.whole(4)?, reader.whole(8)?, reader.whole(8)?);
        if !matches!(version, 2 | 3) {
            return Err(
                error!(Unsupported, "GGUF version {version} is not supported: expected 2 or 3, little-endian").into()
            );
        }
        if tensors.max(keys) > MOST_ENTRIES {
            return Err(error!(Limit, "the GGUF has more than {MOST_ENTRIES} tensors or keys, or is damaged").into());
        }
        for _ in 0..keys {
            self.keys.push((name(&mut reader)?, reader.position));
            let kind = reader.whole(4)?;
            reader.value(kind, 0)?;
        }
        for _ in 0..tensors {
            let (name, rank, mut sizes) = (name(&mut reader)?, reader.whole(4)?, Vec::new());
            if rank > 4 {
                return Err(error!(Format, "the tensor \"{name}\" has {rank} axes, and GGUF allows 4").into());
            }
            for _ in 0..rank {
                sizes.insert(0, reader.whole(8)?);
            }
            self.tensors.push(entry(name, &sizes, reader.whole(4)?, reader.whole(8)?)?);
        }
        Ok(reader.position)
    }

    pub fn get(&self, key: &str) -> Option<Metadata<'_>> {
        let mut reader = Reader::new(&self.header, self.keys.iter().find(|(known, _)| known == key)?.1);
        let kind = reader.whole(4).ok()?;
        reader.value(kind, 0).ok()
    }
}

fn name(reader: &mut Reader) -> std::result::Result<String, Stop> {
    let bytes = reader.text()?;
    if bytes.len() > LONGEST_NAME {
        return Err(error!(Format, "the GGUF is damaged: it has a name of {} bytes", bytes.len()).into());
    }
    Ok(String::from_utf8_lossy(bytes).into())
}

fn entry(name: String, sizes: &[u64], kind: u64, begin: u64) -> Result<Entry> {
    let dtype = TYPES.split(' ').nth(kind as usize).map_or_else(|| kind.to_string(), String::from);
    let [run, run_bytes] = match (Quantised::named(&dtype), Element::named(&dtype)) {
        (Some(quantised), _) => [quantised.elements(), quantised.bytes()].map(|count| count as u64),
        (_, Some(element)) => [1, element.size() as u64],
        _ => {
            let known = "F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K or Q6_K";
            return Err(error!(
                Unsupported,
                "the tensor \"{name}\" has type {dtype}, which is not supported: expected {known}"
            ));
        }
    };
    let elements = sizes.iter().fold(1u64, |product, &size| product.saturating_mul(size));
    let is_sound =
        (1..1 << 31).contains(&elements) && begin < 1 << 48 && sizes.last().unwrap_or(&1).is_multiple_of(run);
    ensure!(is_sound, Format, "the tensor \"{name}\" has a shape or an offset that cannot be right for {dtype}");
    let shape = sizes.iter().map(|&size| size as usize).collect();
    Ok(Entry { name, dtype, shape, begin, end: begin + elements / run * run_bytes })
}
