//! Losses. Each has a term for every element, or for every row of logits, and then reduces them.

use super::{activation, as_labels, axis_of, fits};
use crate::error::{Result, ensure};
use crate::ir::{DType, Unary, Value};

/// What becomes of a loss's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, as a scalar.
    Mean,
    /// Their sum, as a scalar.
    Sum,
    /// They are the result.
    None,
}

/// The label that PyTorch leaves out of a cross-entropy, unless it is told another.
pub(crate) const IGNORED_LABEL: isize = -100;

fn reduced(terms: Value, reduction: Reduction) -> Value {
    match reduction {
        Reduction::Mean => terms.total() / terms.count() as f64,
        Reduction::Sum => terms.total(),
        Reduction::None => terms,
    }
}

fn same_shape(x: Value, targets: Value) -> Result<()> {
    // Broadcasting [n, 1] against [n] would train on nonsense without a word.
    ensure!(
        x.shape() == targets.shape(),
        Shape,
        "outputs {:?} and targets {:?} must have one shape",
        x.shape(),
        targets.shape()
    );
    Ok(())
}

/// The settings of a cross-entropy, whose classes are the last axis.
#[derive(Clone, Copy)]
pub(crate) struct CrossEntropy<'g> {
    /// One for each class.
    pub weight: Option<Value<'g>>,
    pub label_smoothing: f64,
    /// Without one, the number of labels is known, which saves the kernel that counts them.
    pub ignore_index: Option<isize>,
}

impl Default for CrossEntropy<'_> {
    fn default() -> Self {
        Self { weight: None, label_smoothing: 0.0, ignore_index: Some(IGNORED_LABEL) }
    }
}

impl<'g> CrossEntropy<'g> {
    /// `labels` are class numbers, or probabilities in the logits' shape.
    pub fn loss(self, logits: Value<'g>, labels: Value<'g>, reduction: Reduction) -> Result<Value<'g>> {
        let (last, shape) = (axis_of(logits.rank(), -1)?, logits.shape());
        let (classes, smoothing) = (shape[last], self.label_smoothing);
        ensure!((0.0..=1.0).contains(&smoothing), Argument, "labelSmoothing must be from 0 to 1");
        if let Some(weight) = self.weight {
            ensure!(
                *weight.shape() == [classes],
                Shape,
                "there are {classes} classes, but their weights are {:?}",
                weight.shape()
            );
        }
        let log_probabilities = activation::log_softmax(logits, -1)?;
        let weighted = self.weight.map_or(log_probabilities, |weight| log_probabilities * weight);
        let smoothed = |of_labels: Value<'g>| match smoothing {
            0.0 => of_labels,
            _ => of_labels * (1.0 - smoothing) + weighted * (smoothing / classes as f64),
        };
        if labels.shape() == shape {
            return Ok(reduced(-smoothed(weighted * labels).sum(&[last]).reshape(&shape[..last]), reduction));
        }

        let rows = &shape[..last];
        ensure!(*labels.shape() == *rows, Shape, "logits {shape:?} need labels {rows:?}, not {:?}", labels.shape());
        let labels = as_labels(labels, classes, self.ignore_index.map(|label| label as i32))?;
        let column = labels.reshape(&logits.shape_with(last, 1));
        // A computed label that is out of range matches no class, and so adds nothing to the sum.
        let of_each_class = smoothed(column.eq(logits.positions(last)).select(weighted, 0.0));
        let needs_masking =
            self.ignore_index.is_some_and(|label| smoothing > 0.0 || (0..classes as isize).contains(&label));
        let kept = if needs_masking { self.counts(column).select(of_each_class, 0.0) } else { of_each_class };
        let terms = -kept.sum(&[last]).reshape(rows);
        Ok(if reduction == Reduction::Mean {
            terms.total() / self.total_weight(labels)
        } else {
            reduced(terms, reduction)
        })
    }

    /// 0 for each label that is ignored, else 1.
    pub fn counts(self, labels: Value<'g>) -> Value<'g> {
        self.ignore_index.map_or_else(|| labels.filled(1.0), |label| labels.ne(label as f64))
    }

    /// What the mean over these i32 class numbers divides by.
    pub fn total_weight(self, labels: Value<'g>) -> Value<'g> {
        let labels = labels.reshape(&[labels.count()]);
        match self.weight {
            Some(weight) => self.counts(labels).select(weight.float().gather(0, labels), 0.0).total(),
            None if self.ignore_index.is_none() => labels.graph.full(&[], labels.count() as f64, DType::F32),
            None => self.counts(labels).float().total(),
        }
    }
}

pub(crate) fn cross_entropy<'g>(logits: Value<'g>, labels: Value<'g>) -> Result<Value<'g>> {
    CrossEntropy::default().loss(logits, labels, Reduction::Mean)
}

/// `positive_weight` multiplies the part of each term that asks for a higher logit.
pub(crate) fn binary_cross_entropy<'g>(
    [logits, targets]: [Value<'g>; 2],
    positive_weight: Option<Value<'g>>,
    reduction: Reduction,
) -> Result<Value<'g>> {
    same_shape(logits, targets)?;
    let x = logits.float();
    // One branch serves x = 0 in both terms, which gives the smooth gradient there.
    let positive = x.gt(0.0);
    let tail = positive.select(-x, x).exp().unary(Unary::Log1p);
    let mut terms = positive.select(x, 0.0) - x * targets + tail;
    if let Some(weight) = positive_weight {
        fits("posWeight", weight, &x.shape())?;
        terms = terms + (weight - 1.0) * targets * (positive.select(x.filled(0.0), -x) + tail);
    }
    Ok(reduced(terms, reduction))
}

fn errors<'g>([x, targets]: [Value<'g>; 2]) -> Result<Value<'g>> {
    same_shape(x, targets)?;
    Ok(x.float() - targets)
}

pub(crate) fn mse<'g>(operands: [Value<'g>; 2], reduction: Reduction) -> Result<Value<'g>> {
    errors(operands).map(|error| reduced(error * error, reduction))
}

pub(crate) fn l1<'g>(operands: [Value<'g>; 2], reduction: Reduction) -> Result<Value<'g>> {
    errors(operands).map(|error| reduced(error.unary(Unary::Abs), reduction))
}

pub(crate) fn huber<'g>(operands: [Value<'g>; 2], delta: f64, reduction: Reduction) -> Result<Value<'g>> {
    ensure!(delta > 0.0 && delta.is_finite(), Argument, "delta must be a finite number above 0");
    let error = errors(operands)?;
    let size = error.unary(Unary::Abs);
    let is_small = size.lt(delta);
    let small = is_small.select(error, 0.0);
    Ok(reduced(is_small.select(small * small * 0.5, (size - 0.5 * delta) * delta), reduction))
}
