//! A plan's hold on its buffers. It can be taken away between runs, and the plan then links again at its next use.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use crate::backend::{Buffer, Device, Executable};

/// A program that is bound to buffers.
pub(crate) struct Linked {
    pub(super) buffers: Vec<Rc<dyn Buffer>>,
    pub executable: Box<dyn Executable>,
}

pub(super) struct Lease {
    device: Device,
    linked: RefCell<Option<Rc<Linked>>>,
    /// Buffers that are still good, while the plan waits to link again. If they were freed, two plans that take turns
    /// could outgrow each other's buffers for ever.
    kept: RefCell<Vec<Rc<dyn Buffer>>>,
}

thread_local! {
    static LEASES: RefCell<Vec<Weak<Lease>>> = const { RefCell::new(Vec::new()) };
}

impl Lease {
    pub fn new(device: Device) -> Rc<Self> {
        let lease = Rc::new(Self { device, linked: RefCell::default(), kept: RefCell::default() });
        LEASES.with_borrow_mut(|leases| {
            leases.retain(|lease| lease.strong_count() > 0);
            leases.push(Rc::downgrade(&lease));
        });
        lease
    }

    /// The buffers are not taken away while the caller holds this.
    pub fn get(&self) -> Option<Rc<Linked>> {
        self.linked.borrow().clone()
    }

    pub fn set(&self, linked: Linked) -> Rc<Linked> {
        self.kept.take();
        self.linked.borrow_mut().insert(Rc::new(linked)).clone()
    }
}

/// Frees the `unwanted` buffers of every plan on a device that is not in use.
pub(super) fn take_back(device: Device, unwanted: &dyn Fn(&Rc<dyn Buffer>) -> bool) {
    LEASES.with_borrow(|leases| {
        for lease in leases.iter().filter_map(Weak::upgrade).filter(|lease| lease.device == device) {
            let must_go =
                |linked: &mut Rc<Linked>| Rc::strong_count(linked) == 1 && linked.buffers.iter().any(unwanted);
            let mut kept = lease.kept.borrow_mut();
            if let Some(linked) = lease.linked.borrow_mut().take_if(must_go).and_then(Rc::into_inner) {
                *kept = linked.buffers;
            }
            kept.retain(|buffer| !unwanted(buffer));
        }
    });
}
