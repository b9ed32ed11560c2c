//! A tensor that stays on the device between runs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::backend::{Backend, Buffer, Host, Pending, ready};
use crate::error::{Result, ensure, error};
use crate::ir::{DType, Encoding, Graph, Prim, Value, check_shape, count};

pub(crate) struct Variable {
    pub id: u32,
    pub shape: Vec<usize>,
    pub dtype: DType,
    pub encoding: Encoding,
    pub(super) backend: Rc<dyn Backend>,
    /// Gone once disposed.
    buffer: RefCell<Option<Rc<dyn Buffer>>>,
    /// Grows whenever the contents may have changed.
    pub(super) version: Cell<u64>,
}

impl Variable {
    /// Filled with zeros.
    pub fn new(backend: &Rc<dyn Backend>, shape: &[usize], dtype: DType) -> Result<Rc<Self>> {
        Self::encoded(backend, shape, dtype, Encoding::Plain)
    }

    pub fn encoded(backend: &Rc<dyn Backend>, shape: &[usize], dtype: DType, encoding: Encoding) -> Result<Rc<Self>> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        check_shape(shape)?;
        Ok(Rc::new(Self {
            buffer: RefCell::new(Some(backend.alloc(encoding.words(count(shape)))?)),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            shape: shape.to_vec(),
            dtype,
            encoding,
            backend: backend.clone(),
            version: Cell::new(0),
        }))
    }

    pub fn leaf<'g>(&self, graph: &'g Graph) -> Value<'g> {
        graph.add(Prim::Variable { id: self.id, encoding: self.encoding }, &[], &self.shape, self.dtype)
    }

    pub fn words(&self) -> usize {
        self.encoding.words(count(&self.shape))
    }

    pub fn is_disposed(&self) -> bool {
        self.buffer.borrow().is_none()
    }

    /// The memory goes once the plans that use it have gone too.
    pub fn dispose(&self) {
        self.buffer.take();
    }

    pub(super) fn buffer(&self) -> Result<Rc<dyn Buffer>> {
        self.buffer
            .borrow()
            .clone()
            .ok_or_else(|| error!(Disposed, "a variable of shape {:?} has been disposed", self.shape))
    }

    pub(super) fn touch(&self) {
        self.version.update(|version| version + 1);
    }

    /// `offset` is a multiple of 4.
    pub fn write(&self, offset: usize, words: &[u32]) -> Result<()> {
        self.backend.status()?;
        ensure!(
            offset + words.len() <= self.words(),
            Shape,
            "too many values for a variable of shape {:?}",
            self.shape
        );
        self.buffer()?.write(offset, words);
        self.touch();
        Ok(())
    }

    pub fn read(&self, now: bool) -> Pending<Host> {
        self.backend
            .status()
            .and_then(|()| self.buffer())
            .map_or_else(|cause| ready(Err(cause)), |buffer| buffer.read(self.words(), now))
    }
}
