//! A session: one device, and what its plans share.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use super::plan::Prepared;
use super::{Variable, devices};
use crate::backend::{Backend, Buffer, Device};
use crate::error::{ErrorKind, Result};
use crate::ir::DType;
use crate::nn::Rng;

pub(crate) struct Session {
    pub device: Device,
    pub backend: Rc<dyn Backend>,
    pub seed: u64,
    /// A counter that each run which draws random numbers advances.
    random: RefCell<Option<Rc<Variable>>>,
    /// The scratch buffers of live plans, with their lengths. Runs never overlap on a device, so any plan may use any.
    scratch: RefCell<Vec<(usize, Weak<dyn Buffer>)>>,
    pub(super) prepared: RefCell<Vec<Weak<Prepared>>>,
}

impl Session {
    pub fn new(device: Device, seed: u64) -> Result<Rc<Self>> {
        let explain = |cause: crate::Error| match cause.kind() {
            ErrorKind::Unavailable => cause.within(&format!("the {device} backend is unavailable")),
            _ => cause,
        };
        let backend = devices::get(device).map_err(explain)?;
        Ok(Rc::new(Self {
            device,
            backend,
            seed,
            random: RefCell::default(),
            scratch: RefCell::default(),
            prepared: RefCell::default(),
        }))
    }

    pub fn random_state(&self) -> Result<Rc<Variable>> {
        if let Some(state) = &*self.random.borrow() {
            return Ok(state.clone());
        }
        let state = Variable::new(&self.backend, &[], DType::I32, false)?;
        state.write(0, &[Rng::new(self.seed, "random").bits() as u32])?;
        Ok(self.random.borrow_mut().insert(state).clone())
    }

    /// A scratch buffer of at least `len` that is none of `taken`.
    pub(super) fn scratch(&self, len: usize, taken: &[Rc<dyn Buffer>]) -> Result<Rc<dyn Buffer>> {
        let mut pool = self.scratch.borrow_mut();
        pool.retain(|(_, buffer)| buffer.strong_count() > 0);
        let is_free =
            |buffer: &Weak<dyn Buffer>| taken.iter().all(|used| !std::ptr::addr_eq(Rc::as_ptr(used), buffer.as_ptr()));
        let fitting = pool.iter().filter(|(size, buffer)| *size >= len && *size / 64 <= len && is_free(buffer));
        if let Some(buffer) = fitting.min_by_key(|(size, _)| *size).and_then(|(_, buffer)| buffer.upgrade()) {
            return Ok(buffer);
        }
        let buffer = self.backend.alloc(len, false)?;
        // Tests would otherwise be fooled by zeros where a kernel forgot to write.
        if cfg!(debug_assertions) {
            buffer.write(0, &vec![f32::NAN.to_bits(); len]);
        }
        pool.push((len, Rc::downgrade(&buffer)));
        Ok(buffer)
    }
}
