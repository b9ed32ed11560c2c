//! Where the layers of a trace get their weights. One trace has several scopes when a model is called inside it.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Store, Trace};
use crate::error::{Result, ensure, error};
use crate::ir::{Encoding, Prim, Value};
use crate::models::Architecture;
use crate::nn::{Layers, ParamSpec, Weights};

/// The weights that a function asks for, found by tracing it before any device is chosen.
#[derive(Clone, Default)]
pub(crate) struct Declarations {
    pub specs: Rc<RefCell<Vec<ParamSpec>>>,
    positions: Rc<RefCell<FxHashMap<String, usize>>>,
}

impl Declarations {
    pub fn of(architecture: &dyn Architecture) -> Result<Vec<ParamSpec>> {
        let declarations = Self::default();
        let scope = Scope::declaring(&declarations, false);
        let batch_of_one = |(shape, dtype): (Vec<usize>, _)| scope.trace.input(&[&[1], &shape[..]].concat(), dtype);
        let inputs = architecture.example().into_iter().map(batch_of_one).collect::<Result<Vec<_>>>()?;
        architecture.forward(scope.layers(), &inputs)?;
        Ok(declarations.specs.take())
    }
}

#[derive(Clone)]
enum Source {
    /// Each weight is noted, and a stand-in takes its place.
    Declared(Declarations),
    /// The trace's own weights, with a flag for each that is being trained.
    Own(Rc<Store>, Vec<bool>),
    /// Another model's weights, which the trace only reads.
    Called(Rc<Store>),
    /// Weights that are not a store's: a language model's, or a model's with an adapter.
    Other(Rc<dyn Weights>),
}

#[derive(Clone)]
pub(crate) struct Scope {
    pub trace: Rc<Trace>,
    source: Source,
    training: bool,
}

impl Scope {
    /// A new trace that is never compiled.
    pub fn declaring(declarations: &Declarations, training: bool) -> Self {
        Self { trace: Rc::new(Trace::without_device()), source: Source::Declared(declarations.clone()), training }
    }

    /// A new trace in evaluation mode.
    pub fn evaluating(store: &Rc<Store>) -> Self {
        Self { training: false, ..Self::training(store, vec![false; store.params.len()]) }
    }

    /// A new trace in training mode.
    pub fn training(store: &Rc<Store>, trained: Vec<bool>) -> Self {
        Self { trace: Rc::new(Trace::new(&store.session)), source: Source::Own(store.clone(), trained), training: true }
    }

    /// The same trace, with the weights of a model that it calls.
    pub fn calling(&self, store: &Rc<Store>, training: bool) -> Result<Self> {
        self.trace.check_device(&store.session.backend)?;
        Ok(Self { trace: self.trace.clone(), source: Source::Called(store.clone()), training })
    }

    /// The same trace and mode, with other weights.
    pub fn through(&self, weights: Rc<dyn Weights>) -> Self {
        Self { trace: self.trace.clone(), source: Source::Other(weights), training: self.training }
    }

    pub fn layers(&self) -> Layers<'_> {
        let weights: &dyn Weights = if let Source::Other(weights) = &self.source { &**weights } else { self };
        Layers { weights, training: self.training }
    }

    fn declare(&self, declarations: &Declarations, spec: ParamSpec) -> Result<Value<'_>> {
        let leaf = Prim::Variable { id: u32::MAX, encoding: Encoding::Plain };
        let stand_in = self.trace.graph.add(leaf, &[], &spec.shape, spec.dtype());
        let (mut specs, mut positions) = (declarations.specs.borrow_mut(), declarations.positions.borrow_mut());
        if let Some(&known) = positions.get(&spec.name) {
            check_shared(&specs[known], &spec)?;
        } else {
            positions.insert(spec.name.clone(), specs.len());
            specs.push(spec);
        }
        Ok(stand_in)
    }
}

fn check_shared(known: &ParamSpec, asked: &ParamSpec) -> Result<()> {
    let ParamSpec { name, shape, .. } = known;
    ensure!(
        *shape == asked.shape && known.kind == asked.kind,
        Shape,
        "the weight \"{name}\" has shape {shape:?}, but is now used as {:?}",
        asked.shape
    );
    Ok(())
}

impl Weights for Scope {
    fn get(&self, spec: ParamSpec) -> Result<Value<'_>> {
        let store = match &self.source {
            Source::Declared(declarations) => return self.declare(declarations, spec),
            Source::Other(weights) => return weights.get(spec),
            Source::Own(store, _) | Source::Called(store) => store,
        };
        let is_new = || error!(Argument, "the weight \"{}\" was not there when the model was made", spec.name);
        let param = &store.params[store.position(&spec.name).ok_or_else(is_new)?];
        check_shared(&param.spec, &spec)?;
        Ok(param.layout.weight(self.trace.weight(&spec.name, &param.variable), &spec.shape))
    }

    fn update(&self, name: &str, value: Value) -> Result<()> {
        let Source::Own(store, _) = &self.source else { return Ok(()) };
        store.position(name).map_or(Ok(()), |at| self.trace.assign(&store.params[at].variable, value))
    }

    fn is_frozen(&self, name: &str) -> bool {
        matches!(&self.source, Source::Own(store, trained) if store.position(name).is_some_and(|at| !trained[at]))
    }

    fn random_key(&self) -> Result<Value<'_>> {
        self.trace.random_key()
    }
}
