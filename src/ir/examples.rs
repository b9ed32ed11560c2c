//! Whether a graph treats each example of a batch apart from the others, so that the batch can be run in pieces.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Binary, Graph, Id, Prim, Value, count};

/// How a node's elements depend on the examples.
#[derive(Clone, Copy, PartialEq)]
enum Dependence {
    /// Not at all.
    None,
    /// The element at flat index `i` depends only on example `i / stride % batch`.
    Apart { stride: usize },
    /// Some element depends on several, or may.
    Mixed,
}

/// Where the examples lie in a shape: position `p` of `axis` belongs to example `p / step % batch`.
#[derive(Clone, Copy, PartialEq)]
struct Seat {
    axis: usize,
    step: usize,
}

/// None if the examples are spread over several axes.
fn seat(shape: &[usize], stride: usize, batch: usize) -> Option<Seat> {
    (0..shape.len()).find_map(|axis| {
        let inner = count(&shape[axis + 1..]);
        let step = stride.checked_div(inner).filter(|step| step * inner == stride)?;
        shape[axis].is_multiple_of(step * batch).then_some(Seat { axis, step })
    })
}

/// Where examples that have this seat in input number `input` are in the result. None if the node mixes them.
fn carried(value: Value, input: usize, from: Seat, batch: usize) -> Option<Seat> {
    let Seat { axis, step } = from;
    let holds_whole_batches = |length: usize| length.is_multiple_of(step * batch);
    let keeps_apart = match &value.node().prim {
        Prim::Permute(axes) => return Some(Seat { axis: axes.iter().position(|&old| old == axis)?, step }),
        &Prim::Gather { axis: along } if input == 1 => return Some(Seat { axis: along, step }),
        &Prim::Gather { axis: along } | &Prim::Scatter { axis: along, .. } => input == 0 && along != axis,
        &Prim::Slice { axis: along, start, step } => {
            along != axis || (step == 1 && holds_whole_batches(start) && holds_whole_batches(value.size(axis)))
        }
        Prim::Place { axis: along, spans, .. } => {
            let span = spans[input];
            *along != axis
                || (span.step == 1 && holds_whole_batches(span.start) && holds_whole_batches(value.size(axis)))
        }
        Prim::Reduce(_) => value.size(axis) > 1,
        // The axis that is summed over is the left operand's last, and the right one's last but one.
        Prim::Matmul { .. } => axis + input != value.rank() - 1,
        Prim::Conv { .. } | Prim::ConvInput { .. } => input == 0 && axis == 0,
        Prim::PoolPick(_) | Prim::PoolSpread(_) | Prim::Merge { .. } => axis == 0,
        // Examples may be batches, or heads that are not grouped, or the rows of a query if no row's position matters.
        Prim::Attention(settings) => match axis {
            0 => true,
            1 => value.input(input).size(1) == value.size(1) && [1, value.size(1)].contains(&value.input(1).size(1)),
            _ => axis == 2 && !settings.causal && !matches!(input, 1 | 2),
        },
        Prim::Expand | Prim::Detach => true,
        other => other.is_elementwise(),
    };
    keeps_apart.then_some(from)
}

fn dependence(value: Value, earlier: &[Dependence], batch: usize) -> Dependence {
    let node = value.node();
    match node.prim {
        _ if value.count() == 0 => return Dependence::None,
        Prim::Input(_) => return Dependence::Apart { stride: value.count() / batch },
        Prim::Reshape => return earlier[node.inputs[0]],
        _ => {}
    }
    let mut found = Dependence::None;
    for (input, &id) in node.inputs.iter().enumerate() {
        let own = match earlier[id] {
            Dependence::None => continue,
            Dependence::Mixed => None,
            Dependence::Apart { stride } => {
                seat(&value.input(input).shape(), stride, batch).and_then(|from| carried(value, input, from, batch))
            }
        };
        let Some(Seat { axis, step }) = own else { return Dependence::Mixed };
        let own = Dependence::Apart { stride: step * count(&node.shape[axis + 1..]) };
        if found != Dependence::None && found != own {
            return Dependence::Mixed;
        }
        found = own;
    }
    found
}

/// One row of a constant whose rows are all alike, as when it has been repeated for each example. Otherwise all of it.
fn without_repeats(words: &[u32], rows: usize) -> &[u32] {
    let width = words.len() / rows.max(1);
    if words[width..] == words[..words.len() - width] { &words[..width] } else { words }
}

impl Graph {
    /// A hash of the numbers that are written into the graph. If it differs between two batch sizes, then the size or
    /// an example's position is used as a number, which a piece would get wrong. Random counters do not matter.
    pub fn hash_of_literals(&self) -> u64 {
        let nodes = || (0..self.len()).map(|id| self.value(id).node());
        let mut is_counter = vec![false; self.len()];
        for node in nodes().filter(|node| node.prim == Prim::Binary(Binary::Hash)) {
            node.inputs.iter().for_each(|&input| is_counter[self.value(input).base().id] = true);
        }
        let mut hasher = DefaultHasher::new();
        for (node, _) in nodes().zip(is_counter).filter(|&(_, is_counter)| !is_counter) {
            match node.prim {
                Prim::Fill(bits) => bits.hash(&mut hasher),
                Prim::Constant(ref words) => without_repeats(words, node.shape[0]).hash(&mut hasher),
                Prim::Iota => count(&node.shape).hash(&mut hasher),
                _ => {}
            }
        }
        hasher.finish()
    }

    /// Whether each output is the examples' own results, one example after another. The first axis of every input is
    /// the batch, which is at least 2. Where it cannot tell, the answer is no.
    pub fn keeps_examples_apart(&self, outputs: &[Id], batch: usize) -> bool {
        let mut found = Vec::new();
        for id in 0..self.len() {
            found.push(dependence(self.value(id), &found, batch));
        }
        outputs.iter().all(|&id| match found[id] {
            Dependence::None => true,
            Dependence::Apart { stride } => stride * batch == self.value(id).count(),
            Dependence::Mixed => false,
        })
    }
}
