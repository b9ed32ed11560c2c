//! Models whose weights are passed in on every call. Each keeps its plans, and nothing else, between calls.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{Declarations, Plan, Session, Trace};
use crate::autodiff::grad;
use crate::backend::{Device, Host, Pending};
use crate::error::{Result, ensure};
use crate::ir::{DType, Value, count};
use crate::models::{Architecture, vision::Vision};
use crate::nn::{Layers, ParamSpec, Rng, Weights};
use crate::ops::linalg;
use crate::ops::loss::{CrossEntropy, Reduction};

/// One plan, rebuilt when its key changes or its device has been replaced.
#[derive(Default)]
struct Cached(RefCell<Option<([usize; 3], Rc<Plan>)>>);

impl Cached {
    /// Runs the plan on named f32 inputs, and reads its one output.
    fn run(
        &self,
        device: Device,
        key: [usize; 3],
        inputs: &[(&str, &[f32])],
        build: &dyn Fn(&Trace) -> Result<Value>,
    ) -> Result<Pending<Host>> {
        let known =
            self.0.borrow().clone().filter(|(known, plan)| *known == key && plan.session.backend.status().is_ok());
        let plan = match known {
            Some((_, plan)) => plan,
            None => {
                let trace = Trace::new(&Session::new(device, 0)?);
                let plan = Rc::new(trace.compile(&[build(&trace)?.id], false)?);
                self.0.replace(Some((key, plan.clone())));
                plan
            }
        };
        for (at, &(name, values)) in inputs.iter().enumerate() {
            let needed = count(&plan.inputs[at].shape);
            ensure!(values.len() == needed, Shape, "{name} must have {needed} values, but has {}", values.len());
            plan.write(at, 0, bytemuck::cast_slice(values))?;
        }
        plan.run()?;
        Ok(plan.read(0, true))
    }
}

/// A vision model over one flat array of parameters, one example at a time.
pub(crate) struct FlatModel {
    pub vision: Vision,
    pub specs: Vec<ParamSpec>,
    /// For each device, the forward pass and the training step.
    plans: [[Cached; 2]; 3],
}

/// Hands out consecutive pieces of a flat tensor.
struct Pieces<'g> {
    flat: Value<'g>,
    used: Cell<usize>,
    given: RefCell<Vec<Value<'g>>>,
}

impl Weights for Pieces<'_> {
    fn get(&self, spec: ParamSpec) -> Result<Value<'_>> {
        let len = count(&spec.shape);
        let piece = self.flat.slice(0, self.used.replace(self.used.get() + len), len, 1);
        self.given.borrow_mut().push(piece);
        Ok(piece.reshape(&spec.shape))
    }

    fn update(&self, _: &str, _: Value) -> Result<()> {
        Ok(())
    }

    fn is_frozen(&self, _: &str) -> bool {
        false
    }

    fn random_key(&self) -> Result<Value<'_>> {
        Ok(self.flat.graph.full(&[], 0.0, DType::I32))
    }
}

impl FlatModel {
    pub fn new(slug: &str) -> Result<Self> {
        let vision = Vision::named(slug)?;
        Ok(Self { specs: Declarations::of(&vision)?, vision, plans: Default::default() })
    }

    /// The same values as `Store::new` gives for this seed.
    pub fn initial_params(&self, seed: u64) -> Vec<f32> {
        let values = |spec: &ParamSpec| {
            let (init, mut rng) = (spec.init, Rng::new(seed, &spec.name));
            (0..count(&spec.shape)).map(move |_| init.sample(&mut rng))
        };
        self.specs.iter().flat_map(values).collect()
    }

    /// The logits, and each parameter as a flat piece.
    fn logits<'g>(&self, trace: &'g Trace) -> Result<(Value<'g>, Vec<Value<'g>>)> {
        let x = trace.input(&[&[1], self.vision.input].concat(), DType::F32)?;
        let flat = trace.input(&[self.specs.iter().map(|spec| count(&spec.shape)).sum()], DType::F32)?;
        let pieces = Pieces { flat, used: Cell::new(0), given: RefCell::default() };
        let logits = self.vision.forward(Layers { weights: &pieces, training: false }, &[x])?.id;
        Ok((trace.graph.value(logits), pieces.given.take()))
    }

    pub fn forward(&self, device: Device, x: &[f32], params: &[f32]) -> Result<Pending<Host>> {
        self.plans[device as usize][0]
            .run(device, [0; 3], &[("x", x), ("params", params)], &|trace| Ok(self.logits(trace)?.0))
    }

    /// One step of SGD. The result is the new parameters, and then the loss.
    pub fn train_step(&self, device: Device, x: &[f32], params: &[f32], label: f32, lr: f32) -> Result<Pending<Host>> {
        let inputs = [("x", x), ("params", params), ("label", &[label]), ("lr", &[lr])];
        self.plans[device as usize][1].run(device, [0; 3], &inputs, &|trace| {
            let (logits, pieces) = self.logits(trace)?;
            let (label, lr) = (trace.input(&[1], DType::F32)?, trace.input(&[], DType::F32)?);
            let loss =
                CrossEntropy { ignore_index: None, ..CrossEntropy::default() }.loss(logits, label, Reduction::Mean)?;
            let stepped = pieces.iter().zip(grad(loss, &pieces)?).map(|(&piece, gradient)| piece - gradient * lr);
            Ok(Value::concat(&stepped.chain([loss.reshape(&[1])]).collect::<Vec<_>>(), 0))
        })
    }
}

/// `relu(x·w1 + b1)·w2 + b2` for one row.
#[derive(Default)]
pub(crate) struct Mlp([Cached; 3]);

impl Mlp {
    /// `sizes` are the inputs, hidden units and outputs, and `tensors` are x, w1, b1, w2 and b2.
    pub fn forward(&self, device: Device, sizes: [usize; 3], tensors: [&[f32]; 5]) -> Result<Pending<Host>> {
        let named: Vec<_> = ["x", "w1", "b1", "w2", "b2"].into_iter().zip(tensors).collect();
        self.0[device as usize].run(device, sizes, &named, &|trace| {
            let input = |shape: &[usize]| trace.input(shape, DType::F32);
            let dense =
                |x, sizes: &[usize]| Ok::<_, crate::Error>(linalg::matmul(x, input(sizes)?)? + input(&sizes[1..])?);
            dense(dense(input(&sizes[..1])?, &sizes[..2])?.relu(), &sizes[1..])
        })
    }
}
