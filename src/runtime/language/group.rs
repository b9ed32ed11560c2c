//! Weights that are stored together, as bands of rows: neighbours are joined where their encodings agree, so that they
//! take one product, and what is too large for one buffer is cut.

use std::rc::Rc;

use rustc_hash::FxHasher;

use super::source::{Source, rows_and_depth};
use crate::error::Result;
use crate::ir::{Blocks, DType, Encoding};
use crate::nn::ParamSpec;
use crate::runtime::{Session, Variable};

/// 64 MiB, which every WebGPU can bind and every WebGL2 can keep in one texture.
const MOST_BAND_WORDS: usize = 1 << 24;

/// Weights whose rows follow one another.
pub(super) struct Group {
    pub parts: Vec<Part>,
    /// Each with the group's row at which it starts, in order.
    pub bands: Vec<(usize, Rc<Variable>)>,
}

pub(super) struct Part {
    pub spec: ParamSpec,
    /// The group's row at which it starts.
    pub first: usize,
    /// Once a file has offered it.
    pub source: Option<Source>,
    pub loaded_rows: usize,
    /// Of its stored words so far, if it is one of a tied pair.
    pub digest: FxHasher,
}

impl Group {
    /// Makes bands for the parts that have a source and no band yet.
    pub fn allocate(&mut self, session: &Session) -> Result<()> {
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
    pub fn write(&self, row: usize, len: usize, words: &[u32]) -> Result<()> {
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
