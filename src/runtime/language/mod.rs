//! Generates tokens. A `Loader` takes a model's files, and becomes a `Generator`.
//!
//! All that one step hands to the next is in variables: the cache, the position and the chosen token. So a step takes
//! no input, allocates nothing, and can be queued before the token of the step before it has been read.

mod adaptation;
mod blocks;
mod group;
mod loader;
mod loss;
mod one_token;
mod plans;
mod source;
mod weights;

use std::rc::{Rc, Weak};

pub(crate) use adaptation::Adaptation;
pub(crate) use loader::Loader;
use plans::{Block, Plans};
use weights::Frozen;

use super::{Plan, Scope, Store};
use crate::backend::{Host, Pending};
use crate::error::{Result, bail, ensure, error};
use crate::ir::Value;
use crate::memory;
use crate::models::language::Language;
use crate::nn::ParamSpec;
use crate::nn::lora::Lora;
use crate::nn::sampling::{Sampler, Sampling};

/// Bounds a block of logits, which is a row of the whole vocabulary for each token.
const MOST_LOGITS: usize = 1 << 24;

pub(crate) struct Generator {
    plans: Plans,
    /// Largest first. The last is of one token.
    blocks: Vec<Block>,
    /// The adapter that the cache was computed with, whose bodies stand in for the blocks'.
    adaptation: Option<Weak<Adaptation>>,
    /// The head and a sampler, for each sampler that has been used.
    choosers: Vec<(Sampler, Plan)>,
    /// The one in use, once the prompt is computed.
    chooser: Option<usize>,
    /// The prompt, and the tokens that have been accepted since.
    sequence: Vec<u32>,
    /// The positions of the cache that have been written. Steps that are queued ahead take it past the sequence.
    computed: usize,
    /// Whether the last position's token has been chosen, so that the next step begins by computing it.
    has_chosen: bool,
}

impl Generator {
    fn new(loader: Loader) -> Result<Self> {
        let sizes = blocks::sizes(loader.session.device, loader.context, loader.model.heads());
        let plans = Plans::new(loader)?;
        let blocks = sizes.into_iter().map(|size| plans.block(size)).collect::<Result<_>>()?;
        let mut generator = Self {
            plans,
            blocks,
            adaptation: None,
            choosers: Vec::new(),
            chooser: None,
            sequence: Vec::new(),
            computed: 0,
            has_chosen: false,
        };
        for usual in [Sampling::GREEDY, Sampling { temperature: 1.0, ..Sampling::GREEDY }] {
            generator.chooser_for(usual.sampler(generator.vocabulary())?)?;
        }
        Ok(generator)
    }

    pub fn context(&self) -> usize {
        self.plans.loaded.context
    }

    pub fn vocabulary(&self) -> usize {
        self.plans.loaded.vocabulary()
    }

    /// Completes when every shader has compiled, or fails.
    pub fn compiled(&self) -> Pending<()> {
        let plans = self.blocks.iter().map(|block| &block.body).chain(self.choosers.iter().map(|(_, plan)| plan));
        let adaptation = self.adaptation.as_ref().and_then(Weak::upgrade);
        let adapted = adaptation.iter().flat_map(|adaptation| adaptation.bodies.iter().chain([&adaptation.joining]));
        let waits: Vec<Pending<()>> = plans.chain(adapted).filter_map(Plan::compiling).collect();
        Box::pin(async {
            for wait in waits {
                wait.await?;
            }
            Ok(())
        })
    }

    pub fn model(&self) -> &Language {
        &self.plans.loaded.model
    }

    pub fn specs(&self) -> impl Iterator<Item = &ParamSpec> {
        self.plans.weights.specs()
    }

    /// The trace of `caller`, with this model's weights.
    pub fn called_from(&self, caller: &Scope) -> Result<Scope> {
        caller.trace.check_device(&self.plans.loaded.session.backend)?;
        Ok(caller.through(Rc::new(Frozen { trace: caller.trace.clone(), bands: self.plans.weights.clone() })))
    }

    /// See `loss::next_token_loss`.
    pub fn loss<'g>(&self, scope: &'g Scope, hidden: Value<'g>, labels: Value<'g>) -> Result<[Value<'g>; 2]> {
        loss::next_token_loss(self.model(), scope.layers(), [hidden, labels], self.plans.loaded.session.device)
    }

    pub fn adapt(&self, lora: &Lora, store: &Rc<Store>) -> Result<Adaptation> {
        Adaptation::new(&self.plans, &self.blocks, lora, store)
    }

    /// Comes before `begin`. The cache is kept only if the weights that made it are still the same.
    pub fn set_adaptation(&mut self, adaptation: Option<&Rc<Adaptation>>) -> Result<()> {
        let has_changed = adaptation.map_or(Ok(false), |adaptation| adaptation.refresh())?;
        if has_changed || self.adaptation.as_ref().map(Weak::as_ptr) != adaptation.map(Rc::as_ptr) {
            (self.sequence, self.computed, self.chooser) = (Vec::new(), 0, None);
        }
        self.adaptation = adaptation.map(Rc::downgrade);
        Ok(())
    }

    fn with_body<T>(&self, block: usize, act: impl FnOnce(&Plan) -> Result<T>) -> Result<T> {
        let Some(adaptation) = &self.adaptation else { return act(&self.blocks[block].body) };
        act(&adaptation.upgrade().ok_or_else(|| error!(Disposed, "the adapter has been disposed"))?.bodies[block])
    }

    /// The kernels of one step.
    pub fn explain(&self) -> Result<String> {
        let chooser = &self.choosers[self.chooser.unwrap_or(0)].1;
        self.with_body(self.blocks.len() - 1, |body| Ok(format!("{}{}", *body.program, *chooser.program)))
    }

    /// Starts on a prompt. With `reuse`, what it shares with the last sequence is kept, but for its own last token.
    pub fn begin(&mut self, ids: &[u32], reuse: bool) -> Result<()> {
        let (context, vocabulary) = (self.context(), self.vocabulary());
        ensure!(!ids.is_empty(), Argument, "the prompt has no tokens");
        ensure!(
            ids.len() <= context,
            Limit,
            "the prompt has {} tokens, past the context length of {context}",
            ids.len()
        );
        let highest = ids.iter().fold(0, |highest, &id| id.max(highest));
        ensure!(
            (highest as usize) < vocabulary,
            Argument,
            "the token id {highest} is outside the vocabulary of {vocabulary}"
        );
        let shared = self.sequence.iter().zip(ids).take_while(|(old, new)| old == new).count();
        self.computed = if reuse { self.computed.min(shared).min(ids.len() - 1) } else { 0 };
        (self.sequence, self.chooser, self.has_chosen) = (ids.to_vec(), None, false);
        Ok(())
    }

    /// The prompt's tokens that are yet to be computed.
    pub fn left(&self) -> usize {
        if self.chooser.is_some() { 0 } else { self.sequence.len() - self.computed }
    }

    /// Queues the prompt's next block.
    pub fn prefill(&mut self) -> Result<()> {
        self.run_block(usize::MAX).map(drop)
    }

    /// The same, and reads the logits of its tokens.
    pub fn prefill_logits(&mut self) -> Result<Pending<Host>> {
        let (at, len) = self.run_block(MOST_LOGITS / self.vocabulary())?;
        let block = &mut self.blocks[at];
        let plan = match block.logits.take() {
            Some(plan) => plan,
            None => self.plans.logits(block)?,
        };
        let plan = block.logits.insert(plan);
        plan.run()?;
        Ok(plan.read_first(0, len * self.plans.loaded.vocabulary(), false))
    }

    /// Gives the block that it ran, and how many of its tokens were the prompt's.
    fn run_block(&mut self, largest: usize) -> Result<(usize, usize)> {
        ensure!(self.left() > 0, Argument, "the whole prompt has been computed");
        let sizes: Vec<usize> = self.blocks.iter().map(Block::size).filter(|&size| size <= largest).collect();
        let size =
            blocks::choose(self.plans.loaded.session.device, &sizes, self.left(), self.context() - self.computed);
        let (at, len) = (self.blocks.iter().take_while(|block| block.size() > size).count(), size.min(self.left()));
        let mut ids = self.sequence[self.computed..][..len].to_vec();
        ids.resize(size, ids[len - 1]);
        self.blocks[at].ids.write(0, &ids)?;
        self.plans.position.write(0, &[self.computed as u32])?;
        self.plans.last_row.write(0, &[len as u32 - 1])?;
        self.with_body(at, Plan::run)?;
        self.computed += len;
        Ok((at, len))
    }

    fn chooser_for(&mut self, sampler: Sampler) -> Result<usize> {
        let at = self.choosers.iter().take_while(|(known, _)| *known != sampler).count();
        if at == self.choosers.len() {
            self.choosers.push((sampler, self.plans.chooser(sampler)?));
        }
        Ok(at)
    }

    /// Comes between the prompt's last block and the first `next`.
    pub fn start_sampling(&mut self, sampling: &Sampling) -> Result<()> {
        ensure!(
            self.chooser.is_none() && self.left() == 0 && self.computed > 0,
            Argument,
            "sampling must follow a prompt"
        );
        let sampler = sampling.sampler(self.vocabulary())?;
        let chooser = self.chooser_for(sampler)?;
        if sampler.penalises {
            let mut seen = memory::zeros(self.vocabulary(), "the repetition penalty")?;
            self.sequence.iter().for_each(|&id| seen[id as usize] = 1);
            self.plans.seen.write(0, &seen)?;
        }
        self.plans.numbers.write(0, &sampling.numbers())?;
        self.plans.seed.write(0, &[sampling.seed])?;
        self.plans.position.write(0, &[self.computed as u32 - 1])?;
        self.chooser = Some(chooser);
        Ok(())
    }

    /// Queues the choice of one more token, and its reading. `token_in` finds it in the result.
    pub fn next(&mut self) -> Result<Pending<Host>> {
        let Some(chooser) = self.chooser else { bail!(Argument, "sampling has not started") };
        if self.has_chosen {
            ensure!(self.computed < self.context(), Limit, "the context is full");
            self.with_body(self.blocks.len() - 1, Plan::run)?;
            self.computed += 1;
        }
        let plan = &self.choosers[chooser].1;
        self.has_chosen = false;
        plan.run()?;
        self.has_chosen = true;
        Ok(plan.if_compiled(self.plans.token.read(false)))
    }

    /// Makes a chosen token part of the sequence, so that the next prompt may share it.
    pub fn accept(&mut self, id: u32) {
        if self.chooser.is_some() {
            self.sequence.push(id);
        }
    }
}

/// The token that a step has chosen.
pub(crate) fn token_in(word: u32) -> Result<u32> {
    ensure!(word as i32 >= 0, Format, "the model's logits are NaN or infinite: its weights may be damaged");
    Ok(word)
}
