//! The cross-entropy of each next token. A batch's logits would outweigh all else in a step, so only a few tokens'
//! exist at a time: their gradient is taken at once, back to the head's input, and only that is kept.

use crate::autodiff::grad;
use crate::backend::Device;
use crate::error::{Result, ensure};
use crate::ir::{Binary, Reducer, Value};
use crate::models::language::Language;
use crate::nn::{Layers, Tally};
use crate::ops::as_labels;
use crate::ops::loss::IGNORED_LABEL;

/// The tokens whose logits are computed at once, in even pieces.
fn tokens_at_once(device: Device, tokens: usize, vocabulary: usize) -> usize {
    let most_logits = match device {
        Device::Cpu => 1 << 23,
        Device::WebGpu => 1 << 25,
        Device::WebGl => 1 << 24,
    };
    tokens.div_ceil(tokens.div_ceil((most_logits / vocabulary).max(1)))
}

/// Each row's loss [rows, 1], and its gradient by the logits. Differentiating the usual composition would store two more
/// tensors of the logits' size.
fn cross_entropy<'g>(logits: Value<'g>, labels: Value<'g>) -> [Value<'g>; 2] {
    let labels = labels.reshape(&[labels.count(), 1]);
    let counts = labels.ne(IGNORED_LABEL as f64);
    let highest = logits.reduce(Reducer::Max, &[1]);
    let total = (logits - highest).exp().sum(&[1]);
    let losses = total.log() - (labels.eq(logits.positions(1)).select(logits, 0.0).sum(&[1]) - highest);
    // From new nodes, or what it shares with the losses would be stored.
    let gradient = (logits.anew() - highest).exp() / total - labels.anew().eq(logits.positions(1));
    [losses, gradient].map(|result| counts.select(result, 0.0))
}

/// From the body's results [batch, length, width], and labels [batch, length] that line up with the ids, as in
/// transformers. Gives the mean over the tokens that count, which is 0 if none does, and its joined `Tally`.
pub(super) fn next_token_loss<'g>(
    model: &Language,
    nn: Layers<'g>,
    [hidden, labels]: [Value<'g>; 2],
    device: Device,
) -> Result<[Value<'g>; 2]> {
    let shape = &hidden.shape()[..2];
    ensure!(
        *labels.shape() == *shape,
        Shape,
        "the labels must have the ids' shape {shape:?}, not {:?}",
        labels.shape()
    );
    let (tokens, ignored) = (labels.count(), IGNORED_LABEL as f64);
    let labels = as_labels(labels, model.vocabulary, Some(IGNORED_LABEL as i32))?;
    let next = labels.pad(1, 0, 1, ignored).narrow(1, 1, shape[1]).reshape(&[tokens]);
    let hidden = hidden.reshape(&[tokens, model.width()]);

    let (mut terms, mut slopes) = (Vec::new(), Vec::new());
    let step = tokens_at_once(device, tokens, model.vocabulary);
    for first in (0..tokens).step_by(step) {
        let [rows, labels] = [hidden, next].map(|all| all.narrow(0, first, step.min(tokens - first)));
        let logits = model.head(nn, rows)?;
        let [losses, gradient] = cross_entropy(logits.detach(), labels);
        terms.push(losses);
        if nn.training {
            slopes.push(grad((logits * gradient).total(), &[rows])?[0].detach());
        }
    }
    let mut sum = Value::concat(&terms, 0).total();
    if nn.training {
        // This adds 0, whose gradient by `hidden` is the slopes.
        sum = sum + ((hidden - hidden.detach()) * Value::concat(&slopes, 0)).total();
    }
    let weight = next.ne(ignored).float().total();
    let loss = sum / weight.binary(Binary::Max, 1.0);
    Ok([loss, Tally { weight, ..Tally::of_mean(loss, 0) }.joined()])
}
