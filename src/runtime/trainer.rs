//! Turns a loss into one program that computes the gradients and updates the weights, with nothing leaving the device.

use std::cell::Cell;
use std::rc::Rc;

use super::{Model, Param, Plan, Trace, Variable};
use crate::autodiff::grad;
use crate::error::{Result, ensure};
use crate::ir::{DType, Reducer, Value};
use crate::nn::{Optimizer, ParamKind, ParamSpec};
use crate::ops::reduce;

pub(crate) struct Trainer {
    model: Rc<Model>,
    optimizer: Optimizer,
    /// Positions among the model's weights.
    trained: Vec<usize>,
    /// For each trained weight in turn, each of the optimizer's tensors.
    pub state: Vec<Param>,
    /// The latest loss, and the sums of losses and of hits since they were last cleared.
    pub meters: [Rc<Variable>; 3],
    rates: Rc<Variable>,
    written_rates: Cell<[f32; 3]>,
}

impl Trainer {
    pub fn new(model: &Rc<Model>, optimizer: Optimizer, is_trained: &dyn Fn(usize) -> bool) -> Result<Self> {
        let trained: Vec<usize> = (0..model.params.len())
            .filter(|&at| model.params[at].spec.kind == ParamKind::Weight && is_trained(at))
            .collect();
        ensure!(!trained.is_empty(), Argument, "there is nothing to train: the model has no trainable weight");
        let mut state = Vec::new();
        for Param { spec, layout, variable } in trained.iter().map(|&at| &model.params[at]) {
            ensure!(
                !variable.half,
                Unsupported,
                "the weight \"{}\" is f16 and cannot be trained: freeze it, or load it as f32",
                spec.name
            );
            for part in optimizer.state_names() {
                let spec = ParamSpec { name: format!("optimizer.{part}.{}", spec.name), ..spec.clone() };
                state.push(Param::new(&model.session, spec, layout.clone(), false)?);
            }
        }
        let floats = |shape: &[usize]| Variable::new(&model.session.backend, shape, DType::F32, false);
        let (meters, rates) = ([floats(&[])?, floats(&[])?, floats(&[])?], floats(&[3])?);
        Ok(Self { model: model.clone(), optimizer, trained, state, meters, rates, written_rates: Cell::new([0.0; 3]) })
    }

    pub fn trace(&self) -> Trace {
        let frozen = self.model.params.iter().enumerate().filter(|(at, _)| !self.trained.contains(at));
        Trace::of_model(&self.model, true, frozen.map(|(_, param)| param.spec.name.clone()).collect())
    }

    /// The plan of one step. With `examples` above 0 it also adds that many losses, and `hits`, to the meters.
    pub fn compile<'g>(
        &self,
        trace: &'g Trace,
        loss: Value<'g>,
        examples: usize,
        hits: Option<Value<'g>>,
    ) -> Result<Plan> {
        let weights: Vec<&Rc<Variable>> = self.trained.iter().map(|&at| &self.model.params[at].variable).collect();
        let leaves: Vec<Value> = weights.iter().map(|weight| trace.variable(weight)).collect();
        let mut gradients = grad(loss, &leaves)?;
        // As in PyTorch, a weight that the loss does not use is left alone, and does not even decay.
        let used: Vec<bool> = gradients.iter().map(|gradient| gradient.filled_with() != Some(0.0)).collect();
        self.optimizer.clip(&mut gradients);

        let parts = self.optimizer.state_names().len();
        for at in (0..weights.len()).filter(|&at| used[at]) {
            let own = &self.state[at * parts..][..parts];
            let mut state: Vec<Value> = own.iter().map(|part| trace.variable(&part.variable)).collect();
            trace.assign(
                weights[at],
                self.optimizer.step(leaves[at], gradients[at], &mut state, trace.variable(&self.rates)),
            )?;
            own.iter().zip(state).try_for_each(|(part, value)| trace.assign(&part.variable, value))?;
        }

        let loss = loss.reshape(&[]);
        trace.assign(&self.meters[0], loss)?;
        for (meter, amount) in self.meters[1..].iter().zip([Some(loss), hits]).filter(|_| examples > 0) {
            amount.map_or(Ok(()), |amount| trace.assign(meter, trace.variable(meter) + amount * examples as f64))?;
        }
        trace.compile(&[])
    }

    /// Readies the device for step number `step`, counted from 1.
    pub fn set_rate(&self, lr: f64, step: u32) -> Result<()> {
        let rates = self.optimizer.rates(lr, step);
        if self.written_rates.get() != rates {
            self.rates.write(0, &rates.map(f32::to_bits))?;
            self.written_rates.set(rates);
        }
        Ok(())
    }
}

/// The share of right answers: by the largest logit, or with `binary`, by each logit's sign.
pub(crate) fn hits<'g>(logits: Value<'g>, targets: Value<'g>, binary: bool) -> Result<Value<'g>> {
    let answers = if binary { logits.gt(0.0) } else { reduce::arg(Reducer::Max, logits, -1)? };
    ensure!(
        answers.shape() == targets.shape(),
        Shape,
        "targets {:?} do not match answers {:?}",
        targets.shape(),
        answers.shape()
    );
    let right = answers.eq(if binary { targets.float().gt(0.5) } else { targets });
    Ok(right.float().total() / right.count() as f64)
}
