//! A generator's programs with an adapter. They read joined copies of its weights, which are made anew when a prompt
//! begins and the weights have changed. So one answer is all from the same weights, however training goes on meanwhile.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::one_token::OneToken;
use super::plans::{Block, Plans};
use super::weights::Frozen;
use crate::error::Result;
use crate::ir::{DType, Value};
use crate::nn::lora::{Joined, Lora};
use crate::nn::{ParamSpec, Site, Weights};
use crate::ops::linalg;
use crate::runtime::{Plan, Scope, Session, Store, Variable};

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

fn is_one_row(site: &Site) -> bool {
    site.x.size(1) == 1
}

/// A `down` and an `up`.
type Matrices = [Rc<Variable>; 2];

/// Traces the joining, as the bodies ask for its results.
struct Copies<'a> {
    lora: &'a Lora,
    session: &'a Session,
    own: Scope,
    /// By a site's first layer, and by whether its input is one row.
    known: RefCell<FxHashMap<(String, bool), Matrices>>,
}

impl Copies<'_> {
    fn of(&self, site: &Site) -> Result<Matrices> {
        let key = (site.layers[0].0.clone(), is_one_row(site));
        if let Some(known) = self.known.borrow().get(&key) {
            return Ok(known.clone());
        }
        let [down, up] = if is_one_row(site) {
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

impl WithCopies<'_> {
    fn joined(&self, site: &Site) -> Result<[Value<'_>; 2]> {
        Ok(self.copies.of(site)?.map(|copy| self.base.trace.variable(&copy)))
    }

    fn one_token(&self, site: &Site) -> Result<OneToken<'_>> {
        let [down, up] = self.joined(site)?;
        Ok(OneToken { down, up, device: self.copies.session.device })
    }
}

impl Weights for WithCopies<'_> {
    fn get(&self, spec: ParamSpec) -> Result<Value<'_>> {
        self.base.get(spec)
    }

    fn bands(&self, specs: Vec<ParamSpec>) -> Result<Vec<Value<'_>>> {
        self.base.bands(specs)
    }

    fn adapted_input<'g>(&'g self, site: &Site<'_, 'g>) -> Result<Value<'g>> {
        Ok(if self.copies.lora.changes(site) && is_one_row(site) {
            self.one_token(site)?.input(site.x)
        } else {
            site.x
        })
    }

    fn adapted<'g>(&'g self, site: &Site<'_, 'g>, y: Value<'g>) -> Result<Value<'g>> {
        if !self.copies.lora.changes(site) {
            return Ok(y);
        }
        if is_one_row(site) {
            return Ok(y + self.one_token(site)?.addition(site.x).reshape(&y.shape()));
        }
        let [down, up] = self.joined(site)?;
        Ok(y + linalg::matmul(linalg::matmul(site.x, down)?, up)?)
    }
}
