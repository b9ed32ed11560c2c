//! Values that depend on weights alone. Plans of every shape share them, and they are redone when a weight changes.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;

use super::plan::{Lookup, Plan};
use super::{Session, Variable};
use crate::compile::{self, CompileOptions, Fingerprint};
use crate::error::Result;
use crate::ir::{Function, Id};

/// The values that one plan was the first to need, which one program computes together.
pub(super) struct Hoisted {
    pub plan: Plan,
    pub results: Vec<Rc<Variable>>,
    /// The sum of the weights' versions when they were last computed.
    computed_at: Cell<Option<u64>>,
}

/// Where a session keeps each such value: its group, and its place among that group's results.
#[derive(Default)]
pub(super) struct HoistedIndex(RefCell<FxHashMap<Fingerprint, (Weak<Hoisted>, usize)>>);

impl Hoisted {
    fn new(
        session: &Rc<Session>,
        function: &Function,
        nodes: &[Id],
        lookup: Lookup,
        options: CompileOptions,
    ) -> Result<Self> {
        let (mut results, mut updates, mut own) = (Vec::new(), Vec::new(), FxHashMap::default());
        for value in nodes.iter().map(|&node| function.graph.value(node)) {
            let variable = Variable::new(&session.backend, &value.shape(), value.dtype())?;
            updates.push((variable.id, value.id));
            own.insert(variable.id, results.len());
            results.push(variable);
        }
        let part = Function { graph: function.graph.clone(), outputs: Vec::new(), updates };
        let lookup = |id| own.get(&id).map(|&at: &usize| results[at].clone()).or_else(|| lookup(id));
        // It runs after the inputs of the plan that needs it are written, so it cannot share that plan's scratch.
        let plan = Plan::generate(session, &part, &lookup, options, Rc::default())?;
        Ok(Self { plan, results, computed_at: Cell::new(None) })
    }

    fn weights(&self) -> impl Iterator<Item = &Rc<Variable>> {
        self.plan.variables.iter().filter(|(_, is_written)| !is_written).map(|(weight, _)| weight)
    }

    pub fn refresh(&self) -> Result<()> {
        let version = self.weights().map(|weight| weight.version.get()).sum();
        if self.computed_at.get() != Some(version) {
            self.plan.run()?;
            self.computed_at.set(Some(version));
        }
        Ok(())
    }
}

/// The function without its work on weights alone, and the groups whose results it reads in place of that.
pub(super) fn hoist(
    session: &Rc<Session>,
    function: &Function,
    lookup: Lookup,
    options: CompileOptions,
) -> Result<(Function, Vec<Rc<Hoisted>>)> {
    let updated: FxHashMap<u32, Id> = function.updates.iter().copied().collect();
    let changes = |variable: u32| updated.contains_key(&variable);
    let mut index = session.hoisted.0.borrow_mut();
    index.retain(|_, (group, _)| group.strong_count() > 0);

    // Each group that has been looked at, and whether it serves. One that reads a weight which this function changes
    // would be redone on every run.
    let mut groups: Vec<(Rc<Hoisted>, bool)> = Vec::new();
    let (mut replacements, mut missing) = (Vec::new(), Vec::new());
    for (node, fingerprint) in compile::hoistable(function, &changes) {
        let known = index.get(&fingerprint).and_then(|(group, at)| Some((group.upgrade()?, *at)));
        let usable = known.filter(|(group, _)| {
            if let Some(&(_, serves)) = groups.iter().find(|(seen, _)| Rc::ptr_eq(seen, group)) {
                return serves;
            }
            let serves = !group.plan.is_stale() && !group.weights().any(|weight| changes(weight.id));
            groups.push((group.clone(), serves));
            serves
        });
        match usable {
            Some((group, at)) => replacements.push((group.results[at].id, node)),
            None => missing.push((node, fingerprint)),
        }
    }
    let mut groups: Vec<_> = groups.into_iter().filter_map(|(group, serves)| serves.then_some(group)).collect();

    if !missing.is_empty() {
        let nodes: Vec<Id> = missing.iter().map(|&(node, _)| node).collect();
        let group = Rc::new(Hoisted::new(session, function, &nodes, lookup, options)?);
        for (at, (node, fingerprint)) in missing.into_iter().enumerate() {
            replacements.push((group.results[at].id, node));
            index.insert(fingerprint, (Rc::downgrade(&group), at));
        }
        groups.push(group);
    }
    Ok((compile::replace_by_variables(function, &replacements), groups))
}
