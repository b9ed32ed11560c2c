//! Buffers that wait to be reused, found by size. A long sequence has thousands, so nothing here looks at them all.

/// Each size with its buffers, smallest first. No size is left without one.
#[derive(Clone)]
pub(crate) struct FreeList<T>(Vec<(usize, Vec<T>)>);

impl<T> Default for FreeList<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> FreeList<T> {
    /// The position of the first size of at least `len`.
    fn first_fit(&self, len: usize) -> usize {
        self.0.partition_point(|&(size, _)| size < len)
    }

    pub fn put(&mut self, size: usize, buffer: T) {
        let at = self.first_fit(size);
        match self.0.get_mut(at).filter(|(found, _)| *found == size) {
            Some((_, buffers)) => buffers.push(buffer),
            None => self.0.insert(at, (size, vec![buffer])),
        }
    }

    /// The smallest buffer of at least `len`, or else the largest one below it, if its size `suits`. Of equal ones it
    /// is the latest, which is the likeliest to be in a cache.
    pub fn take(&mut self, len: usize, suits: &dyn Fn(usize) -> bool) -> Option<T> {
        let first_large = self.first_fit(len);
        let mut nearest = [Some(first_large), first_large.checked_sub(1)].into_iter().flatten();
        let at = nearest.find(|&at| self.0.get(at).is_some_and(|&(size, _)| suits(size)))?;
        let buffer = self.0[at].1.pop();
        if self.0[at].1.is_empty() {
            self.0.remove(at);
        }
        buffer
    }

    pub fn take_largest(&mut self) -> Option<T> {
        self.take(usize::MAX, &|_| true)
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.0.retain_mut(|(_, buffers)| {
            buffers.retain(&keep);
            !buffers.is_empty()
        });
    }
}
