//! Named tensors on a device: a model's weights, wherever they came from, or an optimizer's state.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Param, Session};
use crate::error::{Result, ensure};
use crate::formats::{Bytes, safetensors};
use crate::ir::{Encoding, Precision, Scales, count};
use crate::nn::{Layout, ParamKind, ParamSpec, Usage};

/// How one weight is kept, and where its first values come from.
#[derive(Clone, Copy)]
pub(crate) struct Storage {
    pub precision: Precision,
    /// Whether that was asked for by this weight's name. Otherwise it is quantised only if it is a product's or a
    /// table, and shrinks to half or less.
    pub is_chosen: bool,
    /// Whether it waits for `Store::load`, and is laid out for inference. Otherwise its initialiser fills it.
    pub is_loaded: bool,
    /// Whether its initialiser stands in if the file lacks it.
    pub is_optional: bool,
    /// Whether it has a file's own 4-bit blocks, each with a shift beside its scale.
    pub is_shifted: bool,
}

impl Storage {
    fn awaited(self, spec: &ParamSpec) -> Awaited {
        match self.is_loaded {
            false => Awaited::No,
            true if self.is_optional || spec.kind == ParamKind::Counter => Awaited::Perhaps,
            true => Awaited::Yes,
        }
    }

    fn form(self, spec: &ParamSpec, session: &Session) -> (Layout, Encoding) {
        // A statistic is written by kernels, which write no other encoding.
        let precision = if spec.kind == ParamKind::Weight { self.precision } else { Precision::F32 };
        let (in_rows, depth) = Layout::in_rows(&spec.shape, spec.usage);
        let (mut encoding, len) = (Encoding::new(precision, depth), count(&spec.shape));
        if let Encoding::Blocks(blocks) = &mut encoding {
            if self.is_shifted {
                blocks.scales = Scales::Shifted;
            }
            if self.is_chosen || (spec.usage != Usage::Plain && encoding.words(len) <= len / 2) {
                return (in_rows, encoding);
            }
            encoding = Encoding::Plain;
        }
        (Layout::new(&spec.shape, spec.usage, session.backend.target().panel.filter(|_| self.is_loaded)), encoding)
    }
}

pub(crate) struct Store {
    pub session: Rc<Session>,
    pub params: Vec<Param>,
    positions: FxHashMap<String, usize>,
    awaited: RefCell<Vec<Awaited>>,
}

/// Whether a file has yet to supply a weight.
#[derive(Clone, Copy, PartialEq)]
enum Awaited {
    No,
    Perhaps,
    Yes,
}

impl Store {
    pub fn new(session: &Rc<Session>, specs: &[ParamSpec], storage_of: &dyn Fn(usize) -> Storage) -> Result<Rc<Self>> {
        let forms: Vec<_> = specs.iter().enumerate().map(|(at, spec)| storage_of(at).form(spec, session)).collect();
        let words = specs.iter().zip(&forms).map(|(spec, (_, encoding))| encoding.words(count(&spec.shape)) as u64);
        session.check_room(words.sum(), "the weights")?;

        let awaited: Vec<Awaited> = (0..specs.len()).map(|at| storage_of(at).awaited(&specs[at])).collect();
        let mut params = Vec::new();
        for (spec, (layout, encoding)) in specs.iter().zip(forms) {
            params.push(Param::new(session, spec.clone(), layout, encoding)?);
        }
        // Only once they all fit, since this is the slow part.
        for (param, _) in params.iter().zip(&awaited).filter(|&(_, &awaited)| awaited != Awaited::Yes) {
            param.initialise(session.seed)?;
        }
        let store = Self::of(session, params);
        store.awaited.replace(awaited);
        Ok(store)
    }

    /// A store of tensors that are ready as they are.
    pub fn of(session: &Rc<Session>, params: Vec<Param>) -> Rc<Self> {
        let positions = params.iter().enumerate().map(|(at, param)| (param.spec.name.clone(), at)).collect();
        let awaited = RefCell::new(vec![Awaited::No; params.len()]);
        Rc::new(Self { session: session.clone(), params, positions, awaited })
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// Takes one tensor of a file. One that is not awaited is ignored.
    pub fn load(&self, name: &str, dtype: &str, shape: &[usize], bytes: Bytes) -> Result<()> {
        let Some(at) = self.position(name).filter(|&at| self.awaited.borrow()[at] != Awaited::No) else {
            return Ok(());
        };
        let ParamSpec { shape: needed, kind, .. } = &self.params[at].spec;
        let fits = shape == needed || (*kind == ParamKind::Counter && shape == [1]);
        ensure!(fits, Format, "the tensor \"{name}\" has shape {shape:?}, but the config needs {needed:?}");
        self.params[at].write(safetensors::element(name, dtype)?, bytes)?;
        self.awaited.borrow_mut()[at] = Awaited::No;
        Ok(())
    }

    pub fn finish_loading(&self) -> Result<()> {
        let awaited = self.awaited.borrow();
        let lacking = self.params.iter().zip(&*awaited).filter(|&(_, &awaited)| awaited == Awaited::Yes);
        let missing: Vec<&str> = lacking.map(|(param, _)| &param.spec.name[..]).collect();
        let others = if missing.len() > 1 { format!(", and {} others", missing.len() - 1) } else { String::new() };
        ensure!(missing.is_empty(), Format, "the checkpoint is missing the tensor \"{}\"{others}", missing[0]);
        Ok(())
    }
}
