//! A language model's weights, which never change. They are kept as rows, in bands that suit the kernels and not the
//! files: the layers that read one input are joined where their encodings agree, and a large table is cut.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::source::{Source, encoding_at, rows_and_depth};
use crate::error::{Result, bail, ensure};
use crate::formats::Bytes;
use crate::formats::safetensors::Entry;
use crate::ir::{Blocks, DType, Encoding, Graph, Precision, Prim, Value};
use crate::models::language::{Language, Order};
use crate::nn::{Layers, ParamSpec, Weights};
use crate::runtime::{Session, Trace, Variable};

/// 64 MiB, which every WebGPU can bind and every WebGL2 can keep in one texture.
const MOST_BAND_WORDS: usize = 1 << 24;

/// Weights whose rows follow one another.
struct Group {
    parts: Vec<Part>,
    /// Each with the group's row at which it starts, in order.
    bands: Vec<(usize, Rc<Variable>)>,
}

struct Part {
    spec: ParamSpec,
    /// The group's row at which it starts.
    first: usize,
    /// Once a file has offered it.
    source: Option<Source>,
    loaded_rows: usize,
}

#[derive(Default)]
pub(super) struct Bands {
    groups: Vec<Group>,
    /// From a weight's name to its group and its part.
    places: FxHashMap<String, [usize; 2]>,
    /// The same from a tensor's name, for the file that is being read.
    tensors: FxHashMap<String, [usize; 2]>,
}

/// The words of `rows` rows, which may be more than a tensor can have.
fn words_of(encoding: Encoding, rows: usize, depth: usize) -> u64 {
    rows.div_ceil(Blocks::ROWS) as u64 * encoding.words(Blocks::ROWS * depth) as u64
}

impl Bands {
    /// Finds what the model needs, by tracing it. Nothing is allocated yet.
    pub fn of(model: &Language) -> Result<Self> {
        let survey = Survey::default();
        let (nn, graph) = (Layers { weights: &survey, training: false }, &survey.graph);
        let (ids, position) = (graph.full(&[1], 0.0, DType::I32), graph.full(&[], 0.0, DType::I32));
        model.head(nn, model.body(nn, ids, position, &|_, rows| Ok(rows))?)?;
        Ok(survey.found.take())
    }

    /// The words of the weights that the model cannot do without.
    pub fn words_at(&self, model: &Language, precision: Precision) -> u64 {
        let specs = self.groups.iter().flat_map(|group| &group.parts).map(|part| &part.spec);
        let words = |spec: &ParamSpec| words_of(encoding_at(precision, spec), spec.shape[0], rows_and_depth(spec).1);
        specs.filter(|spec| !model.is_optional(&spec.name)).map(words).sum()
    }

    /// Takes note of a file's tensors, and gives the words that `allocate` will then need.
    pub fn expect(&mut self, model: &Language, entries: &[Entry], precision: Option<Precision>) -> Result<u64> {
        self.tensors.clear();
        let (tie, mut words) = (model.tie(), 0);
        let lacks = |weight: &String| entries.iter().all(|entry| model.weight_in(&entry.name).0 != *weight);
        let head_stands_in = tie.filter(|[_, embedding]| lacks(embedding));
        for Entry { name, dtype, shape, .. } in entries {
            let (weight, order) = model.weight_in(name);
            let weight =
                head_stands_in.as_ref().filter(|[head, _]| *head == weight).map_or(&weight, |[_, embedding]| embedding);
            let Some(&[group, at]) = self.places.get(weight) else {
                // A GGUF file has nothing to spare, so this is a part that we would leave out.
                ensure!(
                    !model.is_gguf(),
                    Unsupported,
                    "the tensor \"{name}\" is not part of any supported architecture"
                );
                continue;
            };
            let part = &mut self.groups[group].parts[at];
            if part.source.is_some() {
                ensure!(!model.is_gguf(), Format, "the tensor \"{name}\" is given twice");
                continue;
            }
            let mut needed = part.spec.shape.clone();
            if order == Order::Transposed {
                needed.reverse();
            }
            ensure!(
                *shape == needed,
                Format,
                "the tensor \"{name}\" has shape {shape:?}, but the config needs {needed:?}"
            );
            let source = Source::new(&part.spec, name, dtype, order, precision)?;
            words += words_of(source.encoding, source.rows, rows_and_depth(&part.spec).1);
            part.source = Some(source);
            self.tensors.insert(name.clone(), [group, at]);
        }
        Ok(words)
    }

    pub fn allocate(&mut self, session: &Session) -> Result<()> {
        self.groups.iter_mut().try_for_each(|group| group.allocate(session))
    }

    /// The bytes that `load` takes at a time, or None for a tensor that is not needed.
    pub fn piece_bytes(&self, tensor: &str) -> Option<usize> {
        let &[group, at] = self.tensors.get(tensor)?;
        self.groups[group].parts[at].source.as_ref().map(|source| source.piece().saturating_mul(source.row_bytes()))
    }

    /// Takes the next piece of a tensor, which starts `offset` bytes into it.
    pub fn load(&mut self, tensor: &str, offset: u64, piece: Bytes) -> Result<()> {
        let Some(&[group, at]) = self.tensors.get(tensor) else { return Ok(()) };
        let group = &mut self.groups[group];
        let Part { first, source: Some(ref source), loaded_rows, .. } = group.parts[at] else { return Ok(()) };
        ensure!(
            offset == loaded_rows as u64 * source.row_bytes() as u64,
            Argument,
            "a tensor's pieces must come in order"
        );
        let rows = source.piece().min(source.rows - loaded_rows);
        for row in (0..rows).step_by(source.step()) {
            let len = source.step().min(rows - row);
            let words =
                source.words(piece, row, len).map_err(|cause| cause.within(&format!("the tensor \"{tensor}\"")))?;
            group.write(first + loaded_rows + row, len, &words)?;
        }
        group.parts[at].loaded_rows += rows;
        Ok(())
    }

    /// Fails if a weight is missing, unless the model can be told to do without it.
    pub fn finish(&mut self, model: &mut Language) -> Result<()> {
        let mut missing = Vec::new();
        for part in self.groups.iter().flat_map(|group| &group.parts) {
            if part.source.is_none() && model.is_optional(&part.spec.name) {
                model.go_without(&part.spec.name);
            } else if part.loaded_rows < part.spec.shape[0] {
                missing.push(&part.spec.name);
            }
        }
        let others = if missing.len() > 1 { format!(", and {} others", missing.len() - 1) } else { String::new() };
        ensure!(missing.is_empty(), Format, "the checkpoint is missing the tensor \"{}\"{others}", missing[0]);
        Ok(())
    }
}

impl Group {
    /// Makes bands for the parts that have a source and no band yet.
    fn allocate(&mut self, session: &Session) -> Result<()> {
        let placed = |row: usize| self.bands.iter().any(|(first, band)| (*first..first + band.shape[0]).contains(&row));
        let mut runs: Vec<(usize, usize, Encoding)> = Vec::new();
        for part in self.parts.iter().filter(|part| !placed(part.first)) {
            let Some(source) = &part.source else { continue };
            match runs.last_mut() {
                Some((first, rows, encoding))
                    if *first + *rows == part.first
                        && *encoding == source.encoding
                        && rows.is_multiple_of(Blocks::ROWS) =>
                {
                    *rows += source.rows
                }
                _ => runs.push((part.first, source.rows, source.encoding)),
            }
        }
        let spec = &self.parts[0].spec;
        for (first, rows, encoding) in runs {
            let most_rows = MOST_BAND_WORDS / encoding.words(Blocks::ROWS * rows_and_depth(spec).1) * Blocks::ROWS;
            let step = rows.div_ceil(rows.div_ceil(most_rows)).next_multiple_of(Blocks::ROWS);
            for start in (0..rows).step_by(step) {
                let shape = [&[step.min(rows - start)], &spec.shape[1..]].concat();
                let band = Variable::encoded(&session.backend, &shape, DType::F32, encoding)
                    .map_err(|cause| cause.within(&spec.name))?;
                let at = self.bands.partition_point(|(other, _)| *other < first + start);
                self.bands.insert(at, (first + start, band));
            }
        }
        Ok(())
    }

    /// Writes the words of `len` rows, which start at a tile of their band.
    fn write(&self, row: usize, len: usize, words: &[u32]) -> Result<()> {
        let depth = rows_and_depth(&self.parts[0].spec).1;
        for (first, band) in &self.bands {
            let (start, end) = (row.max(*first), (row + len).min(first + band.shape[0]));
            let words_in = |rows: usize| band.encoding.words(rows * depth);
            if start < end {
                band.write(words_in(start - first), &words[words_in(start - row)..words_in(end - row)])?;
            }
        }
        Ok(())
    }
}

/// A trace's view of the weights.
pub(super) struct Frozen<'a> {
    pub trace: &'a Trace,
    pub bands: &'a Bands,
}

/// Notes each group that a model asks for, and gives a stand-in.
#[derive(Default)]
struct Survey {
    graph: Graph,
    found: RefCell<Bands>,
}

impl Weights for Frozen<'_> {
    fn bands(&self, specs: Vec<ParamSpec>) -> Result<Vec<Value<'_>>> {
        let Some(&[group, _]) = self.bands.places.get(&specs[0].name) else {
            bail!(Argument, "the weight \"{}\" is not known", specs[0].name)
        };
        Ok(self.bands.groups[group].bands.iter().map(|(_, band)| self.trace.weight(&specs[0].name, band)).collect())
    }

    fn get(&self, spec: ParamSpec) -> Result<Value<'_>> {
        Ok(Value::concat(&self.bands(vec![spec])?, 0))
    }
}

impl Weights for Survey {
    fn bands(&self, specs: Vec<ParamSpec>) -> Result<Vec<Value<'_>>> {
        let (mut found, mut shape) = (self.found.borrow_mut(), specs[0].shape.clone());
        shape[0] = specs.iter().map(|spec| spec.shape[0]).sum();
        if !found.places.contains_key(&specs[0].name) {
            let (group, mut parts, mut first) = (found.groups.len(), Vec::new(), 0);
            for spec in specs {
                found.places.insert(spec.name.clone(), [group, parts.len()]);
                let rows = spec.shape[0];
                parts.push(Part { spec, first, source: None, loaded_rows: 0 });
                first += rows;
            }
            found.groups.push(Group { parts, bands: Vec::new() });
        }
        Ok(vec![self.graph.add(Prim::Variable { id: u32::MAX, encoding: Encoding::Plain }, &[], &shape, DType::F32)])
    }

    fn get(&self, spec: ParamSpec) -> Result<Value<'_>> {
        Ok(self.bands(vec![spec])?[0])
    }
}
