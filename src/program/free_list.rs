//! Buffers that wait to be reused, found by size. A long sequence has thousands, so nothing here looks at them all.

/// (size, buffer), smallest first.
#[derive(Clone)]
pub(crate) struct FreeList<T>(Vec<(usize, T)>);

impl<T> Default for FreeList<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> FreeList<T> {
    /// The position after the last buffer of at most `size`.
    fn end_of(&self, size: usize) -> usize {
        self.0.partition_point(|&(other, _)| other <= size)
    }

    pub fn put(&mut self, size: usize, buffer: T) {
        self.0.insert(self.end_of(size), (size, buffer));
    }

    /// The smallest buffer of at least `len`, or else the largest one below it, if its size `suits`. Of equal ones it
    /// is the latest, which is the likeliest to be in a cache.
    pub fn take(&mut self, len: usize, suits: &dyn Fn(usize) -> bool) -> Option<T> {
        let first_large = self.0.partition_point(|&(size, _)| size < len);
        let nearest = [Some(first_large), first_large.checked_sub(1)].into_iter().flatten();
        let size = nearest.filter_map(|at| self.0.get(at)).map(|&(size, _)| size).find(|&size| suits(size))?;
        Some(self.0.remove(self.end_of(size) - 1).1)
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.0.retain(|(_, buffer)| keep(buffer));
    }
}
