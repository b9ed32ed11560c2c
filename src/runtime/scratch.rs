//! The buffers for intermediate results. Runs never overlap on a device, so a session's plans all share them.
//!
//! A buffer that a new plan outgrows is replaced, in the older plans too. So however many shapes a program sees, it
//! needs about the memory of the largest.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashSet;

use super::{Session, lease};
use crate::backend::Buffer;
use crate::error::Result;
use crate::program::FreeList;

/// Outgrowing a buffer of fewer words than this is not worth linking other plans again.
const SMALL: usize = 1024;
/// A buffer serves a need of down to this fraction of it, so that a small plan does not keep a huge one alive.
const MOST_WASTE: usize = 64;
/// A buffer counts as outgrown by a need of up to this many times its size.
const MOST_GROWTH: usize = 8;

/// The plans own the buffers, so each goes with the last plan that uses it.
#[derive(Default)]
pub(super) struct Scratch(RefCell<FreeList<Weak<dyn Buffer>>>);

impl Scratch {
    /// A different buffer for each of `lens`, of at least that many words.
    pub fn lend(&self, session: &Session, lens: &[usize]) -> Result<Vec<Rc<dyn Buffer>>> {
        self.0.borrow_mut().retain(|buffer| buffer.strong_count() > 0);
        let mut unlent = self.0.borrow().clone();
        let mut wanted = FreeList::default();
        lens.iter().enumerate().for_each(|(at, &len)| wanted.put(len, at));

        // The largest choose first, so that a small need does not take what only a large one could use.
        let (mut lent, mut missing) = (vec![None; lens.len()], Vec::new());
        while let Some(at) = wanted.take_largest() {
            let len = lens[at];
            lent[at] =
                unlent.take(len, &|size| size >= len && size / MOST_WASTE <= len).and_then(|buffer| buffer.upgrade());
            if lent[at].is_none() {
                missing.push(at);
            }
        }

        let (mut outgrown, mut roomy_lens) = (FxHashSet::default(), lens.to_vec());
        for &at in missing.iter().filter(|&&at| lens[at] >= SMALL) {
            if let Some(buffer) = unlent.take(lens[at], &|size| (lens[at] / MOST_GROWTH..lens[at]).contains(&size)) {
                outgrown.insert(buffer.as_ptr().addr());
                // What has grown once is likely to grow again, so it gets an eighth more.
                roomy_lens[at] += lens[at] / 8;
            }
        }
        if !outgrown.is_empty() {
            lease::take_back(session.device, &|buffer| outgrown.contains(&Rc::as_ptr(buffer).addr()));
        }

        session.check_room(missing.iter().map(|&at| lens[at] as u64).sum(), "the intermediate results")?;
        for at in missing {
            let buffer = self.allocate(session, roomy_lens[at]).or_else(|_| self.allocate(session, lens[at]))?;
            lent[at] = Some(buffer);
        }
        Ok(lent.into_iter().flatten().collect())
    }

    fn allocate(&self, session: &Session, len: usize) -> Result<Rc<dyn Buffer>> {
        let buffer = session.backend.alloc(len)?;
        // Tests would otherwise be fooled by zeros where a kernel forgot to write.
        if cfg!(debug_assertions) {
            buffer.write(0, &vec![f32::NAN.to_bits(); len]);
        }
        self.0.borrow_mut().put(len, Rc::downgrade(&buffer));
        Ok(buffer)
    }
}
