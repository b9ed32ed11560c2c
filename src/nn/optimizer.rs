//! torch.optim's update rules, as graphs.

use crate::ir::{Binary, Value};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    Sgd {
        momentum: f64,
        nesterov: bool,
    },
    /// With `decoupled`, the decay shrinks the weights directly, as in AdamW.
    Adam {
        betas: [f64; 2],
        eps: f64,
        decoupled: bool,
    },
    /// With `centered`, it divides by the gradient's deviation and not by its size.
    RmsProp {
        alpha: f64,
        eps: f64,
        momentum: f64,
        centered: bool,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Optimizer {
    pub method: Method,
    pub weight_decay: f64,
    pub clip_norm: Option<f64>,
}

impl Optimizer {
    /// What it keeps for each weight, under PyTorch's names. All start at zero.
    pub fn state_names(&self) -> &'static [&'static str] {
        match self.method {
            Method::Sgd { momentum: 0.0, .. } => &[],
            Method::Sgd { .. } => &["momentum_buffer"],
            Method::Adam { .. } => &["exp_avg", "exp_avg_sq"],
            Method::RmsProp { momentum: 0.0, centered: false, .. } => &["square_avg"],
            Method::RmsProp { momentum: 0.0, centered: true, .. } => &["square_avg", "grad_avg"],
            Method::RmsProp { centered: false, .. } => &["square_avg", "momentum_buffer"],
            Method::RmsProp { centered: true, .. } => &["square_avg", "grad_avg", "momentum_buffer"],
        }
    }

    /// The numbers that change from step to step, which reach the device as data: the step size, the correction of
    /// the second moment, and the factor of decoupled decay. `step` counts from 1.
    pub fn rates(&self, lr: f64, step: u32) -> [f32; 3] {
        let Method::Adam { betas, .. } = self.method else { return [lr as f32, 1.0, 1.0] };
        let [first, second] = betas.map(|beta| 1.0 - beta.powi(step.min(i32::MAX as u32) as i32));
        [lr / first, 1.0 / second.sqrt(), 1.0 - lr * self.weight_decay].map(|rate| rate as f32)
    }

    /// Scales the gradients so that their joint norm is within the limit.
    pub fn clip(&self, gradients: &mut [Option<Value>]) {
        let squares = gradients.iter().flatten().filter(|_| self.clip_norm.is_some()).map(|&g| (g * g).total());
        if let (Some(limit), Some(sum)) = (self.clip_norm, squares.reduce(|a, b| a + b)) {
            let factor = (limit / (sum.sqrt() + 1e-6)).binary(Binary::Min, 1.0);
            gradients.iter_mut().flatten().for_each(|g| *g = *g * factor);
        }
    }

    /// Returns the new weight, and replaces `state` with the new state.
    pub fn step<'g>(
        &self,
        weight: Value<'g>,
        gradient: Value<'g>,
        state: &mut [Value<'g>],
        rates: Value<'g>,
    ) -> Value<'g> {
        let [size, correction, shrink] = [0, 1, 2].map(|at| rates.slice(0, at, 1, 1).reshape(&[]));
        let decoupled = matches!(self.method, Method::Adam { decoupled: true, .. });
        let (weight, g) = match self.weight_decay {
            0.0 => (weight, gradient),
            _ if decoupled => (weight * shrink, gradient),
            decay => (weight, gradient + weight * decay),
        };
        let direction = match (self.method, state) {
            (Method::Sgd { momentum, nesterov }, [buffer]) => {
                *buffer = *buffer * momentum + g;
                if nesterov { g + *buffer * momentum } else { *buffer }
            }
            (Method::Adam { betas, eps, .. }, [mean, square]) => {
                *mean = *mean * betas[0] + g * (1.0 - betas[0]);
                *square = *square * betas[1] + g * g * (1.0 - betas[1]);
                *mean / (square.sqrt() * correction + eps)
            }
            (Method::RmsProp { alpha, eps, momentum, centered }, [square, others @ ..]) => {
                *square = *square * alpha + g * g * (1.0 - alpha);
                let mut variance = *square;
                if let Some(mean) = others.first_mut().filter(|_| centered) {
                    *mean = *mean * alpha + g * (1.0 - alpha);
                    // Rounding can take a steady gradient's variance below zero.
                    variance = (variance - *mean * *mean).relu();
                }
                let mut direction = g / (variance.sqrt() + eps);
                if let Some(buffer) = others.last_mut().filter(|_| momentum != 0.0) {
                    *buffer = *buffer * momentum + direction;
                    direction = *buffer;
                }
                direction
            }
            _ => g,
        };
        weight - direction * size
    }
}
