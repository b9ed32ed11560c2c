//! A view maps a flat, row-major index to an address: one offset, and signed strides.
//!
//! A view has no shape of its own beyond what the mapping needs, so a reshape leaves it unchanged.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Dim {
    pub size: usize,
    pub stride: isize,
}

/// The dimensions are outermost first and canonical: none has size 1, and no two neighbours could be merged.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub offset: isize,
    pub dims: Vec<Dim>,
}

impl View {
    pub fn new(offset: isize, dims: &[Dim]) -> Self {
        let mut merged: Vec<Dim> = Vec::with_capacity(dims.len());
        for &dim in dims.iter().filter(|dim| dim.size != 1) {
            match merged.last_mut() {
                Some(last) if last.stride == dim.stride.wrapping_mul(dim.size as isize) => {
                    *last = Dim { size: last.size.saturating_mul(dim.size), stride: dim.stride };
                }
                _ => merged.push(dim),
            }
        }
        Self { offset, dims: merged }
    }

    pub fn dense(count: usize) -> Self {
        Self::new(0, &[Dim { size: count, stride: 1 }])
    }

    /// One dimension for each axis of a row-major tensor.
    pub fn axes(shape: &[usize]) -> Vec<Dim> {
        let mut dims: Vec<Dim> = shape.iter().map(|&size| Dim { size, stride: 1 }).collect();
        for axis in (1..dims.len()).rev() {
            dims[axis - 1].stride = dims[axis].stride.wrapping_mul(dims[axis].size as isize);
        }
        dims
    }

    pub fn is_dense(&self) -> bool {
        self.offset == 0 && matches!(self.dims[..], [] | [Dim { stride: 1, .. }])
    }

    pub fn broadcasts(&self) -> bool {
        self.dims.iter().any(|dim| dim.stride == 0)
    }

    pub fn is_constant(&self) -> bool {
        self.dims.iter().all(|dim| dim.stride == 0)
    }

    pub fn address(&self, mut index: usize) -> isize {
        let Some((outermost, rest)) = self.dims.split_first() else { return self.offset };
        let mut address = self.offset;
        for dim in rest.iter().rev() {
            address += (index % dim.size) as isize * dim.stride;
            index /= dim.size;
        }
        address + index as isize * outermost.stride
    }

    /// The view whose index is `outer * inner.count() + inner`.
    pub fn join(&self, inner: &Self) -> Self {
        Self::new(self.offset + inner.offset, &[&self.dims[..], &inner.dims[..]].concat())
    }

    /// This view with one more, innermost dimension.
    pub fn then(&self, size: usize, stride: isize) -> Self {
        self.join(&Self { offset: 0, dims: vec![Dim { size, stride }] })
    }

    /// The reverse of `join`, where the dimensions allow it. The outer part keeps the offset.
    pub fn split(&self, mut inner_count: usize) -> Option<(Self, Self)> {
        let (mut outer, mut inner) = (self.dims.clone(), Vec::new());
        while inner_count > 1 {
            let dim = outer.pop()?;
            let size = dim.size.min(inner_count);
            if !inner_count.is_multiple_of(size) || dim.size % size != 0 {
                return None;
            }
            if size < dim.size {
                outer.push(Dim { size: dim.size / size, stride: dim.stride * size as isize });
            }
            inner.insert(0, Dim { size, stride: dim.stride });
            inner_count /= size;
        }
        Some((Self::new(self.offset, &outer), Self::new(0, &inner)))
    }

    /// The view that gives `next.address(self.address(index))`, if strides can express it. They can when each of
    /// this view's dimensions steps through digits of `next`'s index without ever carrying into another digit.
    pub fn compose(&self, next: &Self) -> Option<Self> {
        let sizes: Vec<usize> = next.dims.iter().map(|dim| dim.size).collect();
        let digits = Self::axes(&sizes);
        let start = |digit: &Dim| self.offset / digit.stride % digit.size as isize;
        let mut ranges: Vec<(isize, isize)> = digits.iter().map(|digit| (start(digit), start(digit))).collect();
        let mut dims = Vec::new();
        for &Dim { mut size, mut stride } in self.dims.iter().rev() {
            while size > 1 && stride != 0 {
                let at = digits.iter().position(|digit| digit.stride <= stride.abs())?;
                let (step, base) = (stride / digits[at].stride, digits[at].size);
                let steps = size.min(base.div_ceil(step.unsigned_abs()));
                let wraps_evenly = steps > 1 && size % steps == 0 && base % step.unsigned_abs() == 0;
                if stride % digits[at].stride != 0 || (steps < size && !wraps_evenly) {
                    return None;
                }
                let reach = (steps as isize - 1) * step;
                *(if reach < 0 { &mut ranges[at].0 } else { &mut ranges[at].1 }) += reach;
                dims.push(Dim { size: steps, stride: step * next.dims[at].stride });
                size /= steps;
                stride = stride.wrapping_mul(steps as isize);
            }
            dims.push(Dim { size, stride: 0 });
        }
        dims.reverse();
        let fits = ranges.iter().zip(&digits).all(|(&(low, high), digit)| low >= 0 && high < digit.size as isize);
        fits.then(|| Self::new(next.address(self.offset as usize), &dims))
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_dense() {
            return Ok(());
        }
        write!(f, "[{}", self.offset)?;
        self.dims.iter().try_for_each(|dim| write!(f, " {}*{}", dim.size, dim.stride))?;
        f.write_str("]")
    }
}
