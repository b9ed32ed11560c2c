//! Einstein summation, as a series of matrix products.

use super::linalg;
use crate::error::{Result, bail, ensure};
use crate::ir::{Value, check_shape, count};

/// The name of an axis: its letter, or for an axis under "...", how many axes follow it there.
type Label = u8;

/// Choosing the order of the products takes time cubic in this.
const MAX_OPERANDS: usize = 32;

/// A tensor with a different label on each axis. Axes of size 1 have been dropped, so they broadcast.
#[derive(Clone)]
struct Term<'g> {
    value: Value<'g>,
    labels: Vec<Label>,
}

/// The labels of one part of an equation. `hidden` gives the number of axes under "...", from the number of letters.
fn labels_of(part: &str, hidden: &dyn Fn(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after) = part.split_once("...").unwrap_or((part, ""));
    let letters = before.len() + after.len();
    let is_sound = before.bytes().chain(after.bytes()).all(|byte| byte.is_ascii_alphabetic());
    ensure!(is_sound, Argument, "\"{part}\" may hold only letters and one \"...\"");
    let hidden = if letters < part.len() { hidden(letters) as Label } else { 0 };
    Ok(before.bytes().chain((0..hidden).rev()).chain(after.bytes()).collect())
}

impl<'g> Term<'g> {
    fn new(value: Value<'g>, labels: &[Label]) -> Self {
        let kept: Vec<usize> = (0..labels.len()).filter(|&axis| value.size(axis) != 1).collect();
        let value = value.reshape(&kept.iter().map(|&axis| value.size(axis)).collect::<Vec<_>>());
        let mut term = Self { value, labels: kept.iter().map(|&axis| labels[axis]).collect() };
        while let Some(axes) = term.repeated_label() {
            term = term.diagonal(axes);
        }
        term
    }

    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn repeated_label(&self) -> Option<[usize; 2]> {
        (0..self.labels.len())
            .find_map(|later| Some([self.axis(self.labels[later]).filter(|&first| first < later)?, later]))
    }

    /// Two axes of one size become one, the last.
    fn diagonal(&self, axes: [usize; 2]) -> Self {
        let mut order: Vec<usize> = (0..self.labels.len()).filter(|axis| !axes.contains(axis)).chain(axes).collect();
        let (moved, last, size) = (self.value.permute(&order), order.len() - 2, self.value.size(axes[0]));
        let flat = moved.reshape(&[&moved.shape()[..last], &[size * size]].concat());
        order.pop();
        Self {
            value: flat.slice(last, 0, size, size as isize + 1),
            labels: order.iter().map(|&axis| self.labels[axis]).collect(),
        }
    }

    /// The labels that `wanted` holds for.
    fn filter(&self, wanted: &dyn Fn(Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(|&label| wanted(label)).collect()
    }

    /// The axes in the order of `labels`, and summed over those that it leaves out.
    fn arranged(&self, labels: &[Label]) -> Value<'g> {
        let unwanted: Vec<usize> =
            (0..self.labels.len()).filter(|&axis| !labels.contains(&self.labels[axis])).collect();
        let wanted: Vec<usize> = labels.iter().filter_map(|&label| self.axis(label)).collect();
        self.value.sum(&unwanted).permute(&[wanted, unwanted].concat())
    }
}

/// The size of each label.
struct Sizes([usize; 128]);

impl Sizes {
    fn of(&self, labels: &[Label]) -> Vec<usize> {
        labels.iter().map(|&label| self.0[usize::from(label)]).collect()
    }

    fn learn(&mut self, value: Value, labels: &[Label]) -> Result<()> {
        for (axis, &label) in labels.iter().enumerate() {
            let (known, size) = (&mut self.0[usize::from(label)], value.size(axis));
            let repeats_agree = (0..axis).all(|earlier| labels[earlier] != label || value.size(earlier) == size);
            let agrees = repeats_agree && (size == *known || size == 1 || *known == 1);
            let name = if label.is_ascii_alphabetic() { char::from(label) } else { '.' };
            ensure!(agrees, Shape, "{name} has size {known}, but {size} as axis {axis} of {:?}", value.shape());
            *known = if size == 1 { *known } else { size };
        }
        Ok(())
    }

    /// One product, which keeps the labels that are `needed` later.
    fn multiply<'g>(&self, a: &Term<'g>, b: &Term<'g>, needed: &dyn Fn(Label) -> bool) -> Result<Term<'g>> {
        let batch = a.filter(&|label| b.axis(label).is_some() && needed(label));
        let summed = a.filter(&|label| b.axis(label).is_some() && !needed(label));
        let rows = a.filter(&|label| b.axis(label).is_none() && needed(label));
        let columns = b.filter(&|label| a.axis(label).is_none() && needed(label));
        let matrices = |term: &Term<'g>, groups: [&[Label]; 3]| {
            term.arranged(&groups.concat()).reshape(&groups.map(|group| count(&self.of(group))))
        };
        let product = linalg::matmul(matrices(a, [&batch, &rows, &summed]), matrices(b, [&batch, &summed, &columns]))?;
        let labels = [batch, rows, columns].concat();
        Ok(Term { value: product.reshape(&self.of(&labels)), labels })
    }
}

/// The labels of the result. Without "->" they are those under "...", and then the letters that appear once.
fn result_labels(stated: Option<&str>, all: &[Label]) -> Result<Vec<Label>> {
    let hidden = all.iter().filter(|label| !label.is_ascii_alphabetic()).max().map_or(0, |&label| label + 1);
    let uses = |labels: &[Label], label: Label| labels.iter().filter(|&&other| other == label).count();
    let Some(stated) = stated else {
        return Ok((0..hidden).rev().chain((b'A'..=b'z').filter(|&letter| uses(all, letter) == 1)).collect());
    };
    let labels = labels_of(stated, &|_| hidden.into())?;
    let is_sound = labels.iter().all(|&label| uses(all, label) > 0 && uses(&labels, label) == 1);
    ensure!(is_sound, Argument, "each letter of the result \"{stated}\" must come from an operand, and appear once");
    Ok(labels)
}

pub(crate) fn einsum<'g>(equation: &str, operands: &[Value<'g>]) -> Result<Value<'g>> {
    ensure!(operands.len() <= MAX_OPERANDS, Limit, "there may be at most {MAX_OPERANDS} operands");
    let equation: String = equation.split(' ').collect();
    let (left, right) = equation.split_once("->").map_or((&equation[..], None), |(left, right)| (left, Some(right)));
    let parts: Vec<&str> = left.split(',').collect();
    ensure!(
        parts.len() == operands.len(),
        Argument,
        "\"{equation}\" needs {} operands, not {}",
        parts.len(),
        operands.len()
    );

    let (mut sizes, mut terms, mut all_labels) = (Sizes([1; 128]), Vec::new(), Vec::new());
    for (part, &operand) in parts.iter().zip(operands) {
        let labels = labels_of(part, &|letters| operand.rank().saturating_sub(letters))?;
        ensure!(labels.len() == operand.rank(), Shape, "\"{part}\" does not name the axes of {:?}", operand.shape());
        sizes.learn(operand, &labels)?;
        terms.push(Term::new(operand, &labels));
        all_labels.extend(labels);
    }
    let result = result_labels(right, &all_labels)?;
    check_shape(&sizes.of(&result))?;

    while terms.len() > 1 {
        let is_needed = |pair: [usize; 2], label: Label| {
            result.contains(&label) || (0..terms.len()).any(|at| !pair.contains(&at) && terms[at].axis(label).is_some())
        };
        // The pair whose product is smallest goes first.
        let product_size = |&[a, b]: &[usize; 2]| {
            let from_a = terms[a].filter(&|label| is_needed([a, b], label));
            let from_b = terms[b].filter(&|label| is_needed([a, b], label) && terms[a].axis(label).is_none());
            count(&sizes.of(&[from_a, from_b].concat()))
        };
        let pairs = (1..terms.len()).flat_map(|b| (0..b).map(move |a| [a, b]));
        let Some([a, b]) = pairs.min_by_key(product_size) else { break };
        terms[a] = sizes.multiply(&terms[a], &terms[b], &|label| is_needed([a, b], label))?;
        terms.remove(b);
    }
    let Some(only) = terms.first() else { bail!(Argument, "there must be at least one operand") };
    Ok(only.arranged(&result).reshape(&sizes.of(&result)))
}
