//! What one batch adds to the metrics of an epoch or an evaluation.

use crate::error::{Result, ensure};
use crate::ir::{DType, Reducer, Value};
use crate::ops::loss::CrossEntropy;
use crate::ops::reduce;

/// Four scalars. Summing the last three, and the loss times its weight, gives exact means over any batches.
pub(crate) struct Tally<'g> {
    pub loss: Value<'g>,
    /// What the loss is a mean over: a number of terms, or the sum of their classes' weights.
    pub weight: Value<'g>,
    pub right_answers: Value<'g>,
    pub answers: Value<'g>,
}

fn number(beside: Value, number: usize) -> Value {
    beside.graph.full(&[], number as f64, DType::F32)
}

impl<'g> Tally<'g> {
    /// For a loss that is the mean of `terms`, with no notion of a right answer.
    pub fn of_mean(loss: Value<'g>, terms: usize) -> Self {
        let zero = number(loss, 0);
        Self { loss: loss.float().reshape(&[]), weight: number(loss, terms), right_answers: zero, answers: zero }
    }

    /// Each logit answers by its sign.
    pub fn of_binary(loss: Value<'g>, logits: Value<'g>, targets: Value<'g>) -> Result<Self> {
        ensure!(
            logits.shape() == targets.shape(),
            Shape,
            "targets {:?} do not match {:?}",
            targets.shape(),
            logits.shape()
        );
        let right_answers = logits.gt(0.0).eq(targets.float().gt(0.5)).float().total();
        Ok(Self { right_answers, answers: number(loss, logits.count()), ..Self::of_mean(loss, logits.count()) })
    }

    /// Each row answers by its largest logit.
    pub fn of_classes(
        loss: Value<'g>,
        logits: Value<'g>,
        labels: Value<'g>,
        settings: CrossEntropy<'g>,
    ) -> Result<Self> {
        let likeliest = |scores| reduce::arg(Reducer::Max, scores, Some(-1), false);
        let (answers, is_soft) = (likeliest(logits)?, labels.shape() == logits.shape());
        let classes = if is_soft { likeliest(labels)? } else { labels.cast(DType::I32) };
        ensure!(
            answers.shape() == classes.shape(),
            Shape,
            "labels {:?} do not match {:?}",
            labels.shape(),
            logits.shape()
        );
        let counted = settings.counts(classes).float().total();
        let weight = if is_soft { counted } else { settings.total_weight(classes) };
        // A batch in which every label is ignored has a loss of 0 / 0, and adds nothing.
        let loss = weight.select(loss.reshape(&[]), 0.0);
        Ok(Self { loss, weight, right_answers: answers.eq(classes).float().total(), answers: counted })
    }

    /// As one tensor, in the order of the fields.
    pub fn joined(&self) -> Value<'g> {
        Value::concat(&[self.loss, self.weight, self.right_answers, self.answers].map(|part| part.reshape(&[1])), 0)
    }
}
