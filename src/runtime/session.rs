//! A session: one device, and what its plans share.

use std::cell::RefCell;
use std::rc::Rc;

use super::hoisted::HoistedIndex;
use super::scratch::Scratch;
use super::{Variable, devices, lease};
use crate::backend::{Backend, Buffer, Device, bytes_in_use};
use crate::error::{ErrorKind, Result, ensure};
use crate::ir::DType;
use crate::memory;
use crate::nn::Rng;
use crate::program::{Kernel, Program, Role, Slot};

pub(crate) struct Session {
    pub device: Device,
    pub backend: Rc<dyn Backend>,
    pub seed: u64,
    /// A counter that each run which draws random numbers advances.
    random: RefCell<Option<Rc<Variable>>>,
    pub(super) scratch: Rc<Scratch>,
    pub(super) hoisted: HoistedIndex,
}

impl Session {
    pub fn new(device: Device, seed: u64) -> Result<Rc<Self>> {
        let explain = |cause: crate::Error| match cause.kind() {
            ErrorKind::Unavailable => cause.within(&format!("the {device} backend is unavailable")),
            _ => cause,
        };
        memory::on_shortage(|| lease::take_back(Device::Cpu, &|_| true));
        let backend = devices::get(device).map_err(explain)?;
        Ok(Rc::new(Self {
            device,
            backend,
            seed,
            random: RefCell::default(),
            scratch: Rc::default(),
            hoisted: HoistedIndex::default(),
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

    /// Refuses at once what cannot fit. Finding that out by allocating would be slow, and wasm memory never shrinks.
    pub(super) fn check_room(&self, words: u64, what: &str) -> Result<()> {
        let Some(capacity) = self.backend.capacity() else { return Ok(()) };
        let (bytes, device) = (4 * words, self.device);
        let free = || capacity.saturating_sub(bytes_in_use(device));
        let fits = memory::with_retry(|| (bytes <= free()).then_some(())).is_some();
        ensure!(fits, Limit, "{device}: out of memory: {what} would take {bytes} bytes, and {} are left", free());
        Ok(())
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
