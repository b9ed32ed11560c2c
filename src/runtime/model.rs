//! A model: named weights on a device. Its forward function is traced against them once for each shape.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Param, Session, Trace};
use crate::error::{Result, ensure};
use crate::formats::{Bytes, safetensors};
use crate::models::Architecture;
use crate::nn::{Layout, ParamKind, ParamSpec};

/// What tracing a forward function reveals before any device is chosen.
pub(crate) struct Survey {
    pub specs: Vec<ParamSpec>,
    /// Arithmetic operations for one example.
    pub work: f64,
    /// Elements, for each example, of the largest tensor that is computed.
    pub largest: f64,
}

impl Survey {
    pub fn of(architecture: &dyn Architecture) -> Result<Self> {
        let trace = Trace::surveying(Vec::new(), false);
        let inputs =
            architecture.example().into_iter().map(|(shape, dtype)| trace.input(&[&[1], &shape[..]].concat(), dtype));
        architecture.forward(trace.layers(), &inputs.collect::<Result<Vec<_>>>()?)?;
        Ok(trace.survey(1))
    }
}

pub(crate) struct Model {
    pub session: Rc<Session>,
    pub params: Vec<Param>,
    /// The weights that a checkpoint has yet to supply.
    awaited: RefCell<Vec<bool>>,
}

impl Model {
    /// The weights for whose names `is_loaded` holds wait for `load`, and are stored for inference.
    pub fn new(
        session: Rc<Session>,
        specs: &[ParamSpec],
        is_half: &dyn Fn(usize) -> bool,
        is_loaded: &dyn Fn(&str) -> bool,
    ) -> Result<Rc<Self>> {
        let (mut params, mut awaited) = (Vec::new(), Vec::new());
        for (at, spec) in specs.iter().enumerate() {
            let loaded = is_loaded(&spec.name);
            let layout = Layout::new(&spec.shape, spec.usage, session.backend.target().panel.filter(|_| loaded));
            params.push(Param::new(&session, spec.clone(), layout, spec.kind == ParamKind::Weight && is_half(at))?);
            awaited.push(loaded);
            if !loaded {
                params[at].initialise(session.seed)?;
            }
        }
        Ok(Rc::new(Self { session, params, awaited: RefCell::new(awaited) }))
    }

    pub fn param(&self, name: &str) -> Option<&Param> {
        self.params.iter().find(|param| param.spec.name == name)
    }

    /// Takes one tensor of a checkpoint. One that the model does not need is ignored.
    pub fn load(&self, name: &str, dtype: &str, shape: &[usize], bytes: Bytes) -> Result<()> {
        let Some(at) =
            self.params.iter().position(|param| param.spec.name == name).filter(|&at| self.awaited.borrow()[at])
        else {
            return Ok(());
        };
        let ParamSpec { shape: needed, kind, .. } = &self.params[at].spec;
        let fits = shape == needed || (*kind == ParamKind::Counter && shape == [1]);
        ensure!(fits, Format, "the tensor \"{name}\" has shape {shape:?}, but the config needs {needed:?}");
        self.params[at].write(safetensors::element(name, dtype)?, bytes)?;
        self.awaited.borrow_mut()[at] = false;
        Ok(())
    }

    pub fn finish_loading(&self) -> Result<()> {
        let awaited = self.awaited.borrow();
        let specs = self.params.iter().zip(&*awaited).filter(|&(_, &awaited)| awaited).map(|(param, _)| &param.spec);
        let missing: Vec<&str> =
            specs.filter(|spec| spec.kind != ParamKind::Counter).map(|spec| &spec.name[..]).collect();
        let others = if missing.len() > 1 { format!(", and {} others", missing.len() - 1) } else { String::new() };
        ensure!(missing.is_empty(), Format, "the checkpoint is missing the tensor \"{}\"{others}", missing[0]);
        Ok(())
    }
}
