//! A session: one device, and what its plans share.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use super::plan::Prepared;
use super::{Variable, devices};
use crate::backend::{Backend, Buffer, Device};
use crate::error::{ErrorKind, Result, ensure};
use crate::ir::DType;
use crate::nn::Rng;
use crate::program::{FreeList, Kernel, Program, Role, Slot};

pub(crate) struct Session {
    pub device: Device,
    pub backend: Rc<dyn Backend>,
    pub seed: u64,
    /// A counter that each run which draws random numbers advances.
    random: RefCell<Option<Rc<Variable>>>,
    /// The scratch buffers of live plans. Runs never overlap on a device, so any plan may use any.
    scratch: RefCell<FreeList<Weak<dyn Buffer>>>,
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
        let state = Variable::new(&self.backend, &[], DType::I32)?;
        state.write(0, &[Rng::new(self.seed, "random").bits() as u32])?;
        Ok(self.random.borrow_mut().insert(state).clone())
    }

    /// Fails unless `backend` is this session's device, and works.
    pub fn check_device(&self, backend: &Rc<dyn Backend>) -> Result<()> {
        backend.status()?;
        self.backend.status()?;
        ensure!(Rc::ptr_eq(backend, &self.backend), Argument, "it is not on the {} backend", self.device);
        Ok(())
    }

    /// What gives one plan its scratch buffers: each of at least the length asked for, and none twice.
    pub(super) fn scratch_lender(&self) -> impl FnMut(usize) -> Result<Rc<dyn Buffer>> {
        self.scratch.borrow_mut().retain(|buffer| buffer.strong_count() > 0);
        let mut unlent = self.scratch.borrow().clone();
        move |len| {
            let shared = unlent.take(len, &|size| size >= len && size / 64 <= len);
            if let Some(buffer) = shared.and_then(|buffer| buffer.upgrade()) {
                return Ok(buffer);
            }
            let buffer = self.backend.alloc(len)?;
            // Tests would otherwise be fooled by zeros where a kernel forgot to write.
            if cfg!(debug_assertions) {
                buffer.write(0, &vec![f32::NAN.to_bits(); len]);
            }
            self.scratch.borrow_mut().put(len, Rc::downgrade(&buffer));
            Ok(buffer)
        }
    }

    /// Queues a copy of `len` words, which never leave the device.
    pub(super) fn copy(&self, from: &Rc<dyn Buffer>, to: &Rc<dyn Buffer>, len: usize) -> Result<()> {
        if len > 0 {
            let buffers = vec![Slot::plain(Role::Scratch, len); 2];
            let program = Program { buffers, kernels: vec![Kernel::copy(0, 1, len)], outputs: Vec::new() };
            self.backend.link(&program.verify()?, &[from.clone(), to.clone()])?.run();
        }
        Ok(())
    }
}
