//! A language model's weights, which never change: what the model needs, which tensors of its files supply that, and
//! how a trace gets them.

use std::cell::RefCell;
use std::hash::Hasher;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHasher};

use super::group::{Group, Part};
use super::source::{Source, encoding_at, rows_and_depth};
use crate::error::{Result, bail, ensure};
use crate::formats::Bytes;
use crate::formats::safetensors::Entry;
use crate::ir::{Blocks, DType, Encoding, Graph, Precision, Prim, Value};
use crate::models::language::{Language, Order};
use crate::nn::{Layers, ParamSpec, Weights};
use crate::runtime::{Session, Trace};

#[derive(Default)]
pub(super) struct Bands {
    groups: Vec<Group>,
    /// From a weight's name to its group and its part.
    places: FxHashMap<String, [usize; 2]>,
    /// The same from a tensor's name, for the file that is being read.
    tensors: FxHashMap<String, [usize; 2]>,
    /// The groups of a tied model's embedding, and of a second copy of it. That one is checked, and never stored.
    tied: Option<[usize; 2]>,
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
        let mut bands = survey.found.take();
        if let Some([embedding, head]) = model.tie() {
            let [group, _] = bands.places[&embedding];
            let spec = ParamSpec { name: head, ..bands.groups[group].parts[0].spec.clone() };
            bands.tied = Some([group, bands.groups.len()]);
            bands.add_group(vec![spec]);
        }
        Ok(bands)
    }

    fn add_group(&mut self, specs: Vec<ParamSpec>) {
        let (mut parts, mut first) = (Vec::new(), 0);
        for spec in specs {
            self.places.insert(spec.name.clone(), [self.groups.len(), parts.len()]);
            let rows = spec.shape[0];
            parts.push(Part { spec, first, source: None, loaded_rows: 0, digest: FxHasher::default() });
            first += rows;
        }
        self.groups.push(Group { parts, bands: Vec::new() });
    }

    /// How many of the groups, from the first, are stored.
    fn stored(&self) -> usize {
        self.tied.map_or(self.groups.len(), |[_, copy]| copy)
    }

    fn stored_parts(&self) -> impl Iterator<Item = &Part> {
        self.groups[..self.stored()].iter().flat_map(|group| &group.parts)
    }

    pub fn specs(&self) -> impl Iterator<Item = &ParamSpec> {
        self.stored_parts().map(|part| &part.spec)
    }

    /// The words of the weights that the model cannot do without.
    pub fn words_at(&self, model: &Language, precision: Precision) -> u64 {
        let words = |spec: &ParamSpec| {
            words_of(
                encoding_at(model.precision_of(&spec.name, precision), spec),
                spec.shape[0],
                rows_and_depth(spec).1,
            )
        };
        self.specs().filter(|spec| !model.is_optional(&spec.name)).map(words).sum()
    }

    /// Takes note of a file's tensors, and gives the words that `allocate` will then need.
    pub fn expect(&mut self, model: &Language, entries: &[Entry], precision: Option<Precision>) -> Result<u64> {
        self.tensors.clear();
        let (stored, mut words) = (self.stored(), 0);
        for Entry { name, dtype, shape, .. } in entries {
            let (weight, order) = model.weight_in(name);
            let Some(&[mut group, at]) = self.places.get(&weight) else {
                // A GGUF file has nothing to spare, so this is a part that we would leave out.
                ensure!(
                    !model.is_gguf(),
                    Unsupported,
                    "the tensor \"{name}\" is not part of any supported architecture"
                );
                continue;
            };
            // Of a tied pair, whichever comes first is stored.
            if let Some([embedding, copy]) = self.tied.filter(|pair| pair.contains(&group)) {
                group = if self.groups[embedding].parts[0].source.is_none() { embedding } else { copy };
            }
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
            let precision = precision.map(|wanted| model.precision_of(&weight, wanted));
            let source = Source::new(&part.spec, name, dtype, order, precision)?;
            if group < stored {
                words += words_of(source.encoding, source.rows, rows_and_depth(&part.spec).1);
            }
            part.source = Some(source);
            self.tensors.insert(name.clone(), [group, at]);
        }
        Ok(words)
    }

    pub fn allocate(&mut self, session: &Session) -> Result<()> {
        let stored = self.stored();
        self.groups[..stored].iter_mut().try_for_each(|group| group.allocate(session))
    }

    /// The bytes that `load` takes at a time, or None for a tensor that is not needed.
    pub fn piece_bytes(&self, tensor: &str) -> Option<usize> {
        let &[group, at] = self.tensors.get(tensor)?;
        self.groups[group].parts[at].source.as_ref().map(|source| source.piece().saturating_mul(source.row_bytes()))
    }

    /// Takes the next piece of a tensor, which starts `offset` bytes into it.
    pub fn load(&mut self, tensor: &str, offset: u64, piece: Bytes) -> Result<()> {
        let Some(&[group, at]) = self.tensors.get(tensor) else { return Ok(()) };
        let (is_tied, group) = (self.tied.is_some_and(|pair| pair.contains(&group)), &mut self.groups[group]);
        let Part { first, source: Some(ref source), loaded_rows, .. } = group.parts[at] else { return Ok(()) };
        ensure!(
            offset == loaded_rows as u64 * source.row_bytes() as u64,
            Argument,
            "a tensor's pieces must come in order"
        );
        let (rows, mut digest) = (source.piece().min(source.rows - loaded_rows), group.parts[at].digest.clone());
        for row in (0..rows).step_by(source.step()) {
            let len = source.step().min(rows - row);
            let words =
                source.words(piece, row, len).map_err(|cause| cause.within(&format!("the tensor \"{tensor}\"")))?;
            group.write(first + loaded_rows + row, len, &words)?;
            if is_tied {
                words.iter().for_each(|&word| digest.write_u32(word));
            }
        }
        (group.parts[at].loaded_rows, group.parts[at].digest) = (loaded_rows + rows, digest);
        Ok(())
    }

    /// Fails if a weight is missing, unless the model can be told to do without it.
    pub fn finish(&self, model: &mut Language) -> Result<()> {
        let mut missing = Vec::new();
        for part in self.stored_parts() {
            if part.source.is_none() && model.is_optional(&part.spec.name) {
                model.go_without(&part.spec.name);
            } else if part.loaded_rows < part.spec.shape[0] {
                missing.push(&part.spec.name);
            }
        }
        let others = if missing.len() > 1 { format!(", and {} others", missing.len() - 1) } else { String::new() };
        ensure!(missing.is_empty(), Format, "the checkpoint is missing the tensor \"{}\"{others}", missing[0]);

        let needed = Self::of(model)?.places;
        if let Some(part) =
            self.stored_parts().find(|part| part.source.is_some() && !needed.contains_key(&part.spec.name))
        {
            bail!(Format, "the file has the tensor \"{}\", but lacks others of its kind", part.spec.name);
        }
        if let Some([embedding, copy]) = self.tied.map(|pair| pair.map(|group| &self.groups[group].parts[0])) {
            // transformers 4 would use the embedding, and transformers 5 the head.
            let is_same = copy.source.is_none() || copy.digest.finish() == embedding.digest.finish();
            let advice = "set tie_word_embeddings to false in config.json to use it";
            ensure!(
                is_same,
                Format,
                "the config ties the head to the embedding, but lm_head.weight differs from that: {advice}"
            );
        }
        Ok(())
    }
}

/// A trace's view of the weights.
pub(super) struct Frozen {
    pub trace: Rc<Trace>,
    pub bands: Rc<Bands>,
}

/// Notes each group that a model asks for, and gives a stand-in.
#[derive(Default)]
struct Survey {
    graph: Graph,
    found: RefCell<Bands>,
}

impl Weights for Frozen {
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
            found.add_group(specs);
        }
        Ok(vec![self.graph.add(Prim::Variable { id: u32::MAX, encoding: Encoding::Plain }, &[], &shape, DType::F32)])
    }

    fn get(&self, spec: ParamSpec) -> Result<Value<'_>> {
        Ok(self.bands(vec![spec])?[0])
    }
}
