//! Turns a loss into one program that computes the gradients and updates the weights, with nothing leaving the device.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Param, Plan, Scope, Store, Trace, Variable};
use crate::autodiff::grad;
use crate::error::{Result, ensure};
use crate::ir::{DType, Encoding, Origin, Phase, Unary, Value};
use crate::memory;
use crate::nn::{Optimizer, ParamKind, ParamSpec};
use crate::ops::table::within_limits;

/// The memory that the nodes of one weight's update take, at most.
const UPDATE_BYTES: usize = 8192;

pub(crate) struct Trainer {
    weights: Rc<Store>,
    optimizer: Optimizer,
    /// For each of the weights, whether it is trained.
    is_trained: Vec<bool>,
    /// For each trained weight in turn, each of the optimizer's tensors.
    pub state: Rc<Store>,
    /// How many steps make one update.
    accumulate: usize,
    /// With several steps to an update, each trained weight's gradients since the last one. Otherwise empty.
    pub gradient_sums: Rc<Store>,
    /// For each trained weight, whether any step compiled so far adds to its sum.
    is_summed: RefCell<Vec<bool>>,
    /// The program that applies those sums.
    update: RefCell<Option<Plan>>,
    /// The latest step's.
    pub loss: Rc<Variable>,
    /// The sums of the `Tally`s since they were last cleared, with each loss times its weight.
    pub totals: Rc<Variable>,
    rates: Rc<Variable>,
    written_rates: Cell<[f32; 3]>,
}

impl Trainer {
    pub fn new(
        weights: &Rc<Store>,
        optimizer: Optimizer,
        accumulate: usize,
        wanted: &dyn Fn(usize) -> bool,
    ) -> Result<Self> {
        let params = weights.params.iter().enumerate();
        let is_trained: Vec<bool> =
            params.map(|(at, param)| param.spec.kind == ParamKind::Weight && wanted(at)).collect();
        let trained = trained(weights, &is_trained);
        ensure!(!trained.is_empty(), Argument, "there is nothing to train: the model has no trainable weight");
        for Param { spec, variable, .. } in &trained {
            let (name, encoding) = (&spec.name, variable.encoding.name());
            let is_plain = variable.encoding.is_plain();
            ensure!(
                is_plain,
                Unsupported,
                "the weight \"{name}\" is {encoding} and cannot be trained: freeze it, or load it as f32"
            );
        }
        let copies = optimizer.state_names().len() as u64 + u64::from(accumulate > 1);
        let words: u64 = trained.iter().map(|weight| weight.variable.words() as u64).sum();
        weights.session.check_room(copies * words, "the optimizer's state")?;
        // Zeros, in the shape and the layout of each trained weight.
        let companions = |parts: &[&str]| {
            let mut tensors = Vec::new();
            for Param { spec, layout, .. } in &trained {
                for part in parts {
                    let spec = ParamSpec { name: format!("optimizer.{part}.{}", spec.name), ..spec.clone() };
                    tensors.push(Param::new(&weights.session, spec, layout.clone(), Encoding::Plain)?);
                }
            }
            Result::Ok(Store::of(&weights.session, tensors))
        };
        let floats = |shape: &[usize]| Variable::new(&weights.session.backend, shape, DType::F32);
        Ok(Self {
            state: companions(optimizer.state_names())?,
            gradient_sums: companions(if accumulate > 1 { &["gradient_sum"] } else { &[] })?,
            is_summed: RefCell::new(vec![false; trained.len()]),
            update: RefCell::default(),
            loss: floats(&[])?,
            totals: floats(&[4])?,
            rates: floats(&[3])?,
            written_rates: Cell::new([0.0; 3]),
            weights: weights.clone(),
            optimizer,
            is_trained,
            accumulate,
        })
    }

    /// A new trace in training mode.
    pub fn scope(&self) -> Scope {
        Scope::training(&self.weights, self.is_trained.clone())
    }

    /// The plan of one step. A `tally`, joined, is added to the totals.
    pub fn compile<'g>(&self, trace: &'g Trace, loss: Value<'g>, tally: Option<Value<'g>>) -> Result<Plan> {
        let trained = trained(&self.weights, &self.is_trained);
        let leaves: Vec<Value> = trained.iter().map(|weight| trace.variable(&weight.variable)).collect();
        // As in PyTorch, a weight that the loss does not use has no gradient. It is left alone, and does not even decay.
        let if_used = |gradient: Value<'g>| (gradient.filled_with() != Some(0.0)).then_some(gradient);
        let gradients = grad(loss, &leaves)?.into_iter().map(if_used).collect();
        if self.accumulate > 1 {
            self.add_to_sums(trace, gradients)?;
        } else {
            self.descend(trace, gradients)?;
        }

        trace.assign(&self.loss, loss.reshape(&[]))?;
        if let Some(tally) = tally {
            let weighted = tally.positions(0).eq(0.0).select(tally * tally.narrow(0, 1, 1), tally);
            trace.assign(&self.totals, trace.variable(&self.totals) + weighted)?;
        }
        trace.compile(&[], true)
    }

    fn add_to_sums(&self, trace: &Trace, gradients: Vec<Option<Value>>) -> Result<()> {
        for (at, gradient) in gradients.into_iter().enumerate() {
            let Some(gradient) = gradient else { continue };
            let sum = &self.gradient_sums.params[at].variable;
            let origin = Origin { phase: Phase::Update, ..gradient.origin() };
            trace.assign(sum, trace.graph.on_behalf_of(origin, || trace.variable(sum) + gradient))?;
            if !std::mem::replace(&mut self.is_summed.borrow_mut()[at], true) {
                self.update.take();
            }
        }
        Ok(())
    }

    /// Assigns the optimizer's step, given a gradient or none for each trained weight.
    fn descend<'g>(&self, trace: &'g Trace, mut gradients: Vec<Option<Value<'g>>>) -> Result<()> {
        memory::ensure_room(gradients.len(), UPDATE_BYTES, "the graph")?;
        trace.graph.on_behalf_of(Origin::general(Phase::Update), || self.optimizer.clip(&mut gradients));
        let parts = self.optimizer.state_names().len();
        for (at, Param { variable: weight, .. }) in trained(&self.weights, &self.is_trained).into_iter().enumerate() {
            let Some(gradient) = gradients[at] else { continue };
            let own = &self.state.params[at * parts..][..parts];
            let mut state: Vec<Value> = own.iter().map(|part| trace.variable(&part.variable)).collect();
            let (leaf, rates) = (trace.variable(weight), trace.variable(&self.rates));
            let origin = Origin { node: leaf.id, phase: Phase::Update };
            let stepped = trace.graph.on_behalf_of(origin, || self.optimizer.step(leaf, gradient, &mut state, rates));
            trace.assign(weight, stepped)?;
            own.iter().zip(state).try_for_each(|(part, value)| trace.assign(&part.variable, value))?;
        }
        Ok(())
    }

    /// Updates the weights from the mean of the accumulated gradients, and clears those.
    pub fn apply_sums(&self) -> Result<()> {
        let mut update = self.update.borrow_mut();
        if update.is_none() {
            let trace = Trace::new(&self.weights.session);
            let mut means = Vec::new();
            for (sum, &is_summed) in self.gradient_sums.params.iter().zip(&*self.is_summed.borrow()) {
                let total = trace.variable(&sum.variable);
                means.push(is_summed.then(|| total / self.accumulate as f64));
                trace.assign(&sum.variable, total.filled(0.0))?;
            }
            self.descend(&trace, means)?;
            *update = Some(trace.compile(&[], false)?);
        }
        update.as_ref().map_or(Ok(()), Plan::run)
    }

    /// A plan whose one output scores each tensor that a step may change: 2 for each finite element, 1 for each
    /// infinite one, and 0 for NaN.
    pub fn compile_health(&self) -> Result<Plan> {
        let trace = Trace::new(&self.weights.session);
        let mut scores = Vec::new();
        for (param, &is_trained) in self.weights.params.iter().zip(&self.is_trained) {
            if is_trained || param.spec.kind != ParamKind::Weight {
                let sizes = trace.variable(&param.variable).float().unary(Unary::Abs);
                scores.push(within_limits((sizes.lt(f64::INFINITY) + sizes.le(f64::INFINITY)).total().reshape(&[1]))?);
            }
        }
        trace.compile(&[Value::concat(&scores, 0).id], false)
    }

    /// Readies the device for update number `update`, counted from 1.
    pub fn set_rate(&self, lr: f64, update: u32) -> Result<()> {
        let rates = self.optimizer.rates(lr, update);
        if self.written_rates.get() != rates {
            self.rates.write(0, &rates.map(f32::to_bits))?;
            self.written_rates.set(rates);
        }
        Ok(())
    }
}

fn trained<'a>(weights: &'a Store, is_trained: &[bool]) -> Vec<&'a Param> {
    weights.params.iter().zip(is_trained).filter(|&(_, &is_trained)| is_trained).map(|(param, _)| param).collect()
}
