//! A generator's programs with an adapter. They read joined copies of its weights, which are made anew when a prompt
//! begins and the weights have changed. So one answer is all from the same weights, however training goes on meanwhile.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::plans::{Block, Plans};
use super::weights::Frozen;
use crate::backend::Device;
use crate::error::Result;
use crate::ir::{DType, Value};
use crate::nn::lora::{Joined, Lora, addition_to_row};
use crate::nn::{ParamSpec, Site, Weights};
use crate::ops::linalg;
use crate::runtime::{Plan, Scope, Session, Store, Variable};

/// Up to this rank, a kernel has room for a term for each.
const MOST_TERMS: usize = 16;

pub(crate) struct Adaptation {
    store: Rc<Store>,
    /// For each of the generator's blocks.
    pub(super) bodies: Vec<Plan>,
    /// Makes the copies.
    pub(super) joining: Plan,
    /// The sum of the weights' versions when it last ran.
    joined_at: Cell<Option<u64>>,
}

impl Adaptation {
    pub(super) fn new(plans: &Plans, blocks: &[Block], lora: &Lora, store: &Rc<Store>) -> Result<Self> {
        let session = &plans.loaded.session;
        session.check_device(&store.session.backend)?;
        let copies = Copies { lora, session, own: Scope::evaluating(store), known: RefCell::default() };
        let body = |block: &Block| {
            let base = plans.frozen();
            let trace = base.trace.clone();
            plans.body(&trace, &WithCopies { base, copies: &copies }, &block.ids, &block.hidden)
        };
        let bodies = blocks.iter().map(body).collect::<Result<_>>()?;
        let joining = copies.own.trace.compile(&[], false)?;
        Ok(Self { store: store.clone(), bodies, joining, joined_at: Cell::new(None) })
    }

    /// Brings the copies up to date, and says whether they were not.
    pub(super) fn refresh(&self) -> Result<bool> {
        let version = Some(self.store.params.iter().map(|param| param.variable.version.get()).sum());
        if self.joined_at.get() == version {
            return Ok(false);
        }
        self.joining.run()?;
        self.joined_at.set(version);
        Ok(true)
    }
}

/// A `down` and an `up`.
type Copy = [Rc<Variable>; 2];

/// Traces the joining, as the bodies ask for its results.
struct Copies<'a> {
    lora: &'a Lora,
    session: &'a Session,
    own: Scope,
    /// By a site's first layer, and by whether its input is one row.
    known: RefCell<FxHashMap<(String, bool), Copy>>,
}

impl Copies<'_> {
    fn of(&self, site: &Site, is_one_row: bool) -> Result<Copy> {
        let key = (site.layers[0].0.clone(), is_one_row);
        if let Some(known) = self.known.borrow().get(&key) {
            return Ok(known.clone());
        }
        let [down, up] = if is_one_row {
            self.lora.joined_in_runs(self.own.layers(), site)?
        } else {
            let Joined { downs, scales, up } = self.lora.joined(self.own.layers(), site.layers)?;
            [Value::concat(&downs, 1) * scales, up]
        };
        let kept = |value: Value| {
            let variable = Variable::new(&self.session.backend, &value.shape(), DType::F32)?;
            self.own.trace.assign(&variable, value).map(|()| variable)
        };
        let copy = [kept(down)?, kept(up)?];
        self.known.borrow_mut().insert(key, copy.clone());
        Ok(copy)
    }
}

struct WithCopies<'a> {
    base: Frozen,
    copies: &'a Copies<'a>,
}

impl Weights for WithCopies<'_> {
    fn get(&self, spec: ParamSpec) -> Result<Value<'_>> {
        self.base.get(spec)
    }

    fn bands(&self, specs: Vec<ParamSpec>) -> Result<Vec<Value<'_>>> {
        self.base.bands(specs)
    }

    fn adapted<'g>(&'g self, site: &Site<'_, 'g>, y: Value<'g>) -> Result<Value<'g>> {
        if !self.copies.lora.changes(site) {
            return Ok(y);
        }
        let is_one_row = y.count() == y.size(y.rank() - 1);
        let [down, up] = self.copies.of(site, is_one_row)?.map(|copy| self.base.trace.variable(&copy));
        if !is_one_row {
            return Ok(y + linalg::matmul(linalg::matmul(site.x, down)?, up)?);
        }
        // A GPU's step waits on the number of its kernels.
        let as_terms = self.copies.session.device != Device::Cpu && up.size(0) <= MOST_TERMS;
        Ok(y + addition_to_row(site.x, [down, up], as_terms).reshape(&y.shape()))
    }
}
