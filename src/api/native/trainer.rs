//! Training a model, one step at a time.

use super::Model;
use super::model::{Plans, begin};
use crate::api::{Graph, Tensor, Value};
use crate::error::{Result, ensure};
use crate::ir::DType;
use crate::nn::{self, Method};
use crate::runtime::{self, Port};

/// One of torch.optim's optimizers, with its defaults.
#[derive(Clone, Copy)]
pub struct Optimizer {
    rule: nn::Optimizer,
    lr: f64,
}

impl Optimizer {
    fn new(method: Method, lr: f64) -> Self {
        Self { rule: nn::Optimizer { method, weight_decay: 0.0, clip_norm: None }, lr }
    }

    /// Gradient descent. A momentum of 0 keeps no state.
    pub fn sgd(lr: f64, momentum: f64) -> Self {
        Self::new(Method::Sgd { momentum, nesterov: false }, lr)
    }

    /// Adam.
    pub fn adam(lr: f64) -> Self {
        Self::new(Method::Adam { betas: [0.9, 0.999], eps: 1e-8, decoupled: false }, lr)
    }

    /// AdamW, whose weight decay is 0.01 unless it is changed.
    pub fn adamw(lr: f64) -> Self {
        Self::new(Method::Adam { betas: [0.9, 0.999], eps: 1e-8, decoupled: true }, lr).weight_decay(0.01)
    }

    /// RMSprop.
    pub fn rmsprop(lr: f64) -> Self {
        Self::new(Method::RmsProp { alpha: 0.99, eps: 1e-8, momentum: 0.0, centered: false }, lr)
    }

    /// With this weight decay.
    pub fn weight_decay(mut self, weight_decay: f64) -> Self {
        self.rule.weight_decay = weight_decay;
        self
    }

    /// With gradients scaled so that their joint norm is at most this.
    pub fn clip_norm(mut self, limit: f64) -> Self {
        self.rule.clip_norm = Some(limit);
        self
    }
}

fn check_amount(name: &str, amount: f64) -> Result<()> {
    ensure!(amount >= 0.0 && amount.is_finite(), Argument, "{name} must be a finite number, 0 or more, not {amount}");
    Ok(())
}

type Loss = dyn Fn(&mut Graph, &[Value], &[Value]) -> Result<Value>;

/// A loss and an optimizer for one [`Model`]. Weights, gradients and the optimizer's state stay on the device.
///
/// ```
/// use rlx::{DType, Device, Model, Optimizer, Shape, Tensor, Trainer};
///
/// let inputs = [("x", Shape::new(&[1], DType::F32))];
/// let model = Model::new(Device::Cpu, 0, &inputs, |nn, inputs| Ok(vec![nn.linear("line", inputs[0], 1)?]))?;
/// let mut trainer = Trainer::new(&model, Optimizer::sgd(0.1, 0.9), |g, outputs, targets| g.mse(outputs[0], targets[0]))?;
///
/// let x = Tensor::new(&[3, 1], &[-1.0, 0.0, 1.0])?;
/// let y = Tensor::new(&[3, 1], &[-1.0, 1.0, 3.0])?;
/// for _ in 0..200 {
///     trainer.step(&[("x", &x)], &[&y])?;
/// }
/// assert!(trainer.loss()? < 1e-6);
/// assert!((model.weights()?["line.weight"].as_f32()?[0] - 2.0).abs() < 1e-3);
/// # Ok::<(), rlx::Error>(())
/// ```
pub struct Trainer {
    model: Model,
    trainer: runtime::Trainer,
    loss: Box<Loss>,
    plans: Plans,
    lr: f64,
    steps: u32,
}

impl Trainer {
    /// `loss` gets the model's outputs and a step's targets, and gives a scalar. Every weight is trained.
    pub fn new(
        model: &Model,
        optimizer: Optimizer,
        loss: impl Fn(&mut Graph, &[Value], &[Value]) -> Result<Value> + 'static,
    ) -> Result<Self> {
        let Optimizer { rule, lr } = optimizer;
        check_amount("the learning rate", lr)?;
        check_amount("the weight decay", rule.weight_decay)?;
        if let Method::Sgd { momentum, .. } = rule.method {
            check_amount("the momentum", momentum)?;
        }
        ensure!(rule.clip_norm.is_none_or(|limit| limit > 0.0), Argument, "the limit on the norm must be above 0");
        let trainer = runtime::Trainer::new(&model.weights, rule, 1, &|_| true)?;
        Ok(Self { model: model.clone(), trainer, loss: Box::new(loss), plans: Plans::default(), lr, steps: 0 })
    }

    /// Changes the learning rate, which compiles nothing.
    pub fn set_lr(&mut self, lr: f64) -> Result<()> {
        check_amount("the learning rate", lr)?;
        self.lr = lr;
        Ok(())
    }

    /// One update from one batch. It reads nothing back, and a batch that is refused changes nothing.
    pub fn step(&mut self, inputs: &[(&str, &Tensor)], targets: &[&Tensor]) -> Result<()> {
        let tensors = [&self.model.checked(inputs)?, targets].concat();
        let plan = self.plans.prepared(&tensors, &|shapes| {
            let scope = self.trainer.scope();
            let (mut nn, values) = begin(&scope, shapes)?;
            let (inputs, targets) = values.split_at(inputs.len());
            let outputs = (self.model.forward)(&mut nn, inputs)?;
            let loss = (self.loss)(&mut nn, &outputs, targets)?;
            self.trainer.compile(&scope.trace, nn.traced(loss)?, None)
        })?;
        self.trainer.set_rate(self.lr, self.steps.saturating_add(1))?;
        plan.run()?;
        self.steps = self.steps.saturating_add(1);
        Ok(())
    }

    /// The latest step's loss, from before its update.
    pub fn loss(&self) -> Result<f32> {
        ensure!(self.steps > 0, Argument, "there is no loss yet: take a step first");
        let loss = Tensor::read(&Port { shape: Vec::new(), dtype: DType::F32 }, self.trainer.loss.read(true))?;
        Ok(loss.as_f32()?[0])
    }
}
