//! torch.nn's LSTM and GRU, with `batch_first`.
//!
//! The steps are unrolled, so each is one product and a few maps, and the gradient needs no rule of its own. All that
//! does not depend on the step before is done for the whole sequence at once. Inside, a sequence is time first.

use super::{Init, Layers, Usage};
use crate::error::{Result, ensure};
use crate::ir::{DType, Value, check_shape};
use crate::ops::table::within_limits;
use crate::ops::{as_indices, linalg};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cell {
    Lstm,
    Gru,
}

#[derive(Clone, Copy)]
pub(crate) struct Recurrent<'g> {
    pub cell: Cell,
    /// The size of the state.
    pub width: usize,
    pub layers: usize,
    pub bidirectional: bool,
    /// The rate between one layer and the next.
    pub dropout: f64,
    /// [batch]. The steps past a sequence's length are skipped, and their outputs are zeros.
    pub lengths: Option<Value<'g>>,
    /// The first hidden state and an LSTM's first cell state, each [layers * directions, batch, width]. Default zeros.
    pub initial: [Option<Value<'g>>; 2],
}

/// The hidden state, and after it an LSTM's cell state. Each is [batch, width].
type State<'g> = Vec<Value<'g>>;

impl Cell {
    fn gates(self) -> usize {
        if self == Self::Lstm { 4 } else { 3 }
    }

    fn states(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }

    /// The next state, from the input's and the hidden state's parts of the gates.
    fn step<'g>(self, from_input: Value<'g>, from_hidden: Value<'g>, state: &[Value<'g>]) -> State<'g> {
        let width = state[0].size(1);
        let gate = |gates: Value<'g>, at: usize| gates.narrow(1, at * width, width);
        match self {
            Self::Lstm => {
                let gates = from_input + from_hidden;
                let [input, forget, candidate, output] = [0, 1, 2, 3].map(|at| gate(gates, at));
                let cell = forget.sigmoid() * state[1] + input.sigmoid() * candidate.tanh();
                vec![output.sigmoid() * cell.tanh(), cell]
            }
            Self::Gru => {
                let [reset, update] = [0, 1].map(|at| (gate(from_input, at) + gate(from_hidden, at)).sigmoid());
                let candidate = (gate(from_input, 2) + reset * gate(from_hidden, 2)).tanh();
                vec![candidate + update * (state[0] - candidate)]
            }
        }
    }
}

impl<'g> Layers<'g> {
    /// The last layer's outputs, [batch, length, directions * width], and then each part of the final state.
    pub fn recurrent(&self, name: &str, x: Value<'g>, settings: Recurrent<'g>) -> Result<Vec<Value<'g>>> {
        let Recurrent { cell, width, layers, dropout, .. } = settings;
        ensure!(
            x.rank() == 3 && x.size(1) > 0,
            Shape,
            "input {:?} must be [batch, length, features], with a length",
            x.shape()
        );
        ensure!(width > 0 && layers > 0, Argument, "hidden and layers must be at least 1");
        ensure!((0.0..=1.0).contains(&dropout), Argument, "dropout must be from 0 to 1");
        let (batch, length) = (x.size(0), x.size(1));
        let directions = if settings.bidirectional { 2 } else { 1 };
        let state_shape = [layers.saturating_mul(directions), batch, width];
        check_shape(&state_shape)?;
        check_shape(&[length, batch, cell.gates(), width])?;
        let mut initial = Vec::new();
        for (given, part) in settings.initial.into_iter().zip(["hidden", "cell"]).take(cell.states()) {
            let value = given.map_or_else(|| x.graph.full(&state_shape, 0.0, DType::F32), Value::float);
            ensure!(*value.shape() == state_shape, Shape, "{part} {:?} must be {state_shape:?}", value.shape());
            initial.push(value);
        }
        let active = settings.lengths.map(|lengths| active_steps(lengths, batch, length)).transpose()?;
        let without_padding = |sequence: Value<'g>| active.map_or(sequence, |active| active.select(sequence, 0.0));

        // The padding may hold anything, NaN included, which must reach no gradient.
        let mut sequence = without_padding(x.float().transpose(0, 1));
        let mut finals: Vec<State> = Vec::new();
        for layer in 0..layers {
            let input = if layer > 0 { self.dropout(sequence, dropout)? } else { sequence };
            let mut outputs = Vec::new();
            for suffix in ["", "_reverse"].into_iter().take(directions) {
                let in_order = |steps: Value<'g>| if suffix.is_empty() { steps } else { steps.flip(0) };
                let start = initial.iter().map(|all| all.narrow(0, finals.len(), 1).reshape(&[batch, width])).collect();
                let weight_name = |part: &str| format!("{name}.{part}_l{layer}{suffix}");
                let (output, end) = self.unroll(cell, &weight_name, in_order(input), active.map(in_order), start)?;
                outputs.push(in_order(output));
                finals.push(end);
            }
            sequence = without_padding(Value::concat(&outputs, 2));
        }
        let stacked = |part: usize| {
            Value::concat(&finals.iter().map(|state| state[part]).collect::<Vec<_>>(), 0).reshape(&state_shape)
        };
        Ok([sequence.transpose(0, 1)].into_iter().chain((0..cell.states()).map(stacked)).collect())
    }

    /// One direction of one layer: its outputs, and its last state.
    fn unroll(
        &self,
        cell: Cell,
        weight_name: &dyn Fn(&str) -> String,
        input: Value<'g>,
        active: Option<Value<'g>>,
        mut state: State<'g>,
    ) -> Result<(Value<'g>, State<'g>)> {
        let (length, batch, features) = (input.size(0), input.size(1), input.size(2));
        let width = state[0].size(1);
        let gates = cell.gates() * width;
        let param =
            |part: &str, shape: &[usize], usage| self.param(weight_name(part), shape, usage, Init::torch(width));
        let input_weight = param("weight_ih", &[gates, features], Usage::Linear)?.t();
        let hidden_weight = param("weight_hh", &[gates, width], Usage::Linear)?.t();
        let input_bias = param("bias_ih", &[gates], Usage::Plain)?;
        let hidden_bias = param("bias_hh", &[gates], Usage::Plain)?;

        let projected = linalg::matmul(input.reshape(&[length * batch, features]), input_weight)?;
        // A GRU scales its hidden bias, so that one is added at each step. Taking it from a row for each step makes its
        // gradient one sum.
        let (from_inputs, step_biases) = match cell {
            Cell::Lstm => (projected + (input_bias + hidden_bias), None),
            Cell::Gru => (projected + input_bias, Some(hidden_bias.expand(&projected.shape()))),
        };
        let active = active.map(|active| active.reshape(&[length * batch, 1]));

        let mut outputs = Vec::new();
        for step in 0..length {
            let own_rows = |all: Value<'g>| all.narrow(0, step * batch, batch);
            let product = within_limits(state[0].matmul(hidden_weight))?;
            let from_hidden = step_biases.map_or(product, |biases| product + own_rows(biases));
            let next = cell.step(own_rows(from_inputs), from_hidden, &state);
            state = match active.map(own_rows) {
                Some(active) => next.iter().zip(&state).map(|(&new, &old)| active.select(new, old)).collect(),
                None => next,
            };
            outputs.push(state[0]);
        }
        Ok((Value::concat(&outputs, 0).reshape(&[length, batch, width]), state))
    }
}

/// [length, batch, 1]: whether each step is within its sequence.
fn active_steps(lengths: Value, batch: usize, length: usize) -> Result<Value> {
    ensure!(*lengths.shape() == [batch], Shape, "lengths {:?} must be [{batch}]", lengths.shape());
    let lengths = as_indices(lengths, 1, length as i32 + 1, "a length")?;
    Ok(lengths.graph.iota(&[length, 1, 1]).lt(lengths.reshape(&[batch, 1])))
}
