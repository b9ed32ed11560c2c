//! The programs that a generator runs, and the variables through which they hand on their results.

use std::rc::Rc;

use super::Loader;
use super::weights::{Bands, Frozen};
use crate::backend::Device;
use crate::error::Result;
use crate::ir::{Binary, DType, Id, Prim};
use crate::nn::sampling::{Given, Sampler, Sampling};
use crate::nn::{Layers, Weights};
use crate::runtime::{Plan, Trace, Variable};

pub(super) struct Plans {
    pub loaded: Loader,
    pub weights: Rc<Bands>,
    /// Of the first token that a block computes.
    pub position: Rc<Variable>,
    /// The last of a block's rows that is not padding.
    pub last_row: Rc<Variable>,
    /// The token that was last chosen, which is the input of the block of one.
    pub token: Rc<Variable>,
    /// The body's result for the last token, which is the output of the block of one.
    hidden: Rc<Variable>,
    /// What a sampler is `Given`.
    pub numbers: Rc<Variable>,
    pub seen: Rc<Variable>,
    pub seed: Rc<Variable>,
}

/// The model's body, for a number of tokens.
pub(super) struct Block {
    pub ids: Rc<Variable>,
    pub hidden: Rc<Variable>,
    pub body: Plan,
    /// The head on all its rows, once that has been needed.
    pub logits: Option<Plan>,
}

impl Block {
    pub fn size(&self) -> usize {
        self.ids.shape[0]
    }
}

/// Adds to a trace, and gives its outputs.
type Build<'a> = &'a dyn for<'g> Fn(&'g Trace, Layers<'g>) -> Result<Vec<Id>>;

impl Plans {
    pub fn new(mut loaded: Loader) -> Result<Self> {
        let variable = |shape: &[usize], dtype| Variable::new(&loaded.session.backend, shape, dtype);
        Ok(Self {
            position: variable(&[], DType::I32)?,
            last_row: variable(&[1], DType::I32)?,
            token: variable(&[1], DType::I32)?,
            hidden: variable(&[1, loaded.model.width()], DType::F32)?,
            numbers: variable(&[Sampling::NUMBERS], DType::F32)?,
            seen: variable(&[loaded.vocabulary()], DType::I32)?,
            seed: variable(&[], DType::I32)?,
            weights: Rc::new(std::mem::take(&mut loaded.weights)),
            loaded,
        })
    }

    /// The weights, in a new trace.
    pub fn frozen(&self) -> Frozen {
        Frozen { trace: Rc::new(Trace::new(&self.loaded.session)), bands: self.weights.clone() }
    }

    /// With no hoisting, since the variables that a plan only reads are mostly another plan's results.
    fn compile(&self, build: Build) -> Result<Plan> {
        let weights = self.frozen();
        weights.trace.compile(&build(&weights.trace, Layers { weights: &weights, training: false })?, false)
    }

    pub fn block(&self, size: usize) -> Result<Block> {
        let Loader { session, model, .. } = &self.loaded;
        let (ids, hidden) = match size {
            1 => (self.token.clone(), self.hidden.clone()),
            _ => (
                Variable::new(&session.backend, &[size], DType::I32)?,
                Variable::new(&session.backend, &[size, model.width()], DType::F32)?,
            ),
        };
        let weights = self.frozen();
        Ok(Block { body: self.body(&weights.trace, &weights, &ids, &hidden)?, ids, hidden, logits: None })
    }

    /// From a block's `ids` to its `hidden`, with weights of this trace.
    pub fn body(
        &self,
        trace: &Trace,
        weights: &dyn Weights,
        ids: &Rc<Variable>,
        hidden: &Rc<Variable>,
    ) -> Result<Plan> {
        let (Loader { model, caches, .. }, position) = (&self.loaded, trace.variable(&self.position));
        let append = |layer: usize, rows| {
            let cache = trace.variable(&caches[layer]).apply(Prim::Append, &[rows, position], &caches[layer].shape);
            trace.assign(&caches[layer], cache).map(|()| cache)
        };
        let results = model.body(Layers { weights, training: false }, trace.variable(ids), position, &append)?;
        trace.assign(hidden, results)?;
        if ids.shape[0] > 1 {
            trace.assign(&self.hidden, results.gather(0, trace.variable(&self.last_row)))?;
        }
        trace.compile(&[], false)
    }

    pub fn logits(&self, block: &Block) -> Result<Plan> {
        self.compile(&|trace, nn| Ok(vec![self.loaded.model.head(nn, trace.variable(&block.hidden))?.id]))
    }

    /// Chooses the token after the one at `position`, and moves on to it.
    pub fn chooser(&self, sampler: Sampler) -> Result<Plan> {
        self.compile(&|trace, nn| {
            let logits = self.loaded.model.head(nn, trace.variable(&self.hidden))?.reshape(&self.seen.shape);
            let (position, seen) = (trace.variable(&self.position), trace.variable(&self.seen));
            let key = trace.variable(&self.seed).binary(Binary::Hash, position);
            let given = Given { numbers: trace.variable(&self.numbers), seen, key };
            let token = sampler.choose(logits, &given, self.loaded.session.device == Device::Cpu)?;
            trace.assign(&self.token, token)?;
            trace.assign(&self.position, position + 1.0)?;
            if sampler.penalises {
                trace.assign(&self.seen, seen.binary(Binary::Max, seen.positions(0).eq(token)))?;
            }
            Ok(Vec::new())
        })
    }
}
