//! Checks what the CPU's unsafe kernels take on trust: that every address stays inside its buffer, and that no kernel
//! overwrites what it has yet to read. A failure is a fault of the compiler, and becomes an error and not a stray write.
//!
//! Addresses that come from data, such as a gather's indices, are clamped by the kernels themselves.

use std::ops::Deref;

use super::attention::{Axes, QUERY, STATISTICS, VALUE, WIDEST};
use super::{
    AttentionPass, AttentionStage, Gemm, Instr, Kernel, Kind, Matrix, PooledGradient, Program, Role, Slot, Source,
    Stencil, Walk,
};
use crate::error::{Result, error};
use crate::ir::{View, count};

/// A program that has passed the checks. Backends link no other.
pub(crate) struct Verified(Program);

impl Deref for Verified {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.0
    }
}

/// The error names the rule that is broken.
type Check = std::result::Result<(), &'static str>;

fn require(holds: bool, rule: &'static str) -> Check {
    if holds { Ok(()) } else { Err(rule) }
}

impl Program {
    pub fn verify(self) -> Result<Verified> {
        for (at, kernel) in self.kernels.iter().enumerate() {
            Verifier { kernel, slots: &self.buffers }
                .check()
                .map_err(|rule| error!(Unsupported, "a fault in Rlx's compiler: in kernel {at}, {rule}"))?;
        }
        Ok(Verified(self))
    }
}

/// The lowest and the highest address that something reaches.
#[derive(Clone, Copy)]
struct Reach(i64, i64);

impl Reach {
    fn of(view: &View) -> Self {
        let start = Self(view.offset as i64, view.offset as i64);
        view.dims.iter().fold(start, |reach, dim| reach.then(dim.size, dim.stride))
    }

    /// With one more dimension.
    fn then(self, size: usize, stride: isize) -> Self {
        let distance = (size as i64 - 1).saturating_mul(stride as i64);
        Self(self.0.saturating_add(distance.min(0)), self.1.saturating_add(distance.max(0)))
    }
}

fn view_count(view: &View) -> usize {
    view.dims.iter().fold(1, |count, dim| count.saturating_mul(dim.size))
}

fn walk_count(walks: &[Walk]) -> usize {
    walks.iter().fold(1, |count, walk| count.saturating_mul(walk.size))
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    slots: &'a [Slot],
}

impl Verifier<'_> {
    fn check(&self) -> Check {
        let Kernel { count, stores, .. } = self.kernel;
        let len = self.kernel.row_len();
        require(*count > 0 && len > 0 && count.is_multiple_of(len) && !stores.is_empty(), "the space is unsound")?;
        self.expression()?;
        self.head()?;
        self.stores()
    }

    fn slot(&self, buffer: usize) -> std::result::Result<&Slot, &'static str> {
        self.slots.get(buffer).ok_or("a buffer does not exist")
    }

    fn within(&self, buffer: usize, Reach(low, high): Reach) -> Check {
        require(low >= 0 && high < self.slot(buffer)?.len as i64, "an address is outside its buffer")
    }

    /// A source that is read at flat indices up to `elements`.
    fn viewed(&self, source: &Source, elements: usize) -> Check {
        require(view_count(&source.view) == elements, "a view has the wrong size")?;
        self.within(source.buffer, Reach::of(&source.view))
    }

    /// A source that is read from its buffer's start, with no regard to its view or an encoding.
    fn raw(&self, source: &Source, elements: usize) -> Check {
        let is_raw = source.view.is_dense() && self.slot(source.buffer)?.encoding.is_plain();
        require(is_raw, "an operand is not dense and plain")?;
        self.viewed(source, elements)
    }

    fn expression(&self) -> Check {
        let kernel = self.kernel;
        let has_rows = matches!(kernel.kind, Kind::Rows { .. } | Kind::Columns { .. });
        let splits = |view: &View| require(!has_rows || view.split(kernel.row_len()).is_some(), "a view crosses rows");
        for (at, step) in kernel.steps.iter().enumerate() {
            require(step.instr.operands().iter().all(|&operand| operand < at), "a step uses a later one")?;
            match &step.instr {
                Instr::Load(source) => self.viewed(source, kernel.count).and_then(|()| splits(&source.view))?,
                Instr::Index(view) => splits(view)?,
                Instr::Head => require(!kernel.operands.is_empty(), "there is no head")?,
                Instr::Reduce(..) => require(has_rows, "a reduction has no rows")?,
                _ => {}
            }
        }
        Ok(())
    }

    fn stores(&self) -> Check {
        let kernel = self.kernel;
        for (at, store) in kernel.stores.iter().enumerate() {
            let slot = self.slot(store.buffer)?;
            let is_writable = matches!(slot.role, Role::Scratch | Role::Variable(_)) && slot.encoding.is_plain();
            require(is_writable && store.step < kernel.steps.len(), "a store is unsound")?;
            require(
                kernel.count / if store.per_row { kernel.row_len() } else { 1 } <= slot.len,
                "a store is too long",
            )?;
            let is_alone = kernel.stores[..at].iter().all(|earlier| earlier.buffer != store.buffer);
            require(is_alone && kernel.can_overwrite(store.buffer, store), "a store overwrites what is in use")?;
        }
        Ok(())
    }

    /// How many slabs of `slab` elements make up the space.
    fn slabs(&self, slab: usize) -> std::result::Result<usize, &'static str> {
        require(slab > 0 && self.kernel.count.is_multiple_of(slab), "the head does not fill the space")?;
        Ok(self.kernel.count / slab)
    }

    fn head(&self) -> Check {
        match (&self.kernel.kind, &self.kernel.operands[..]) {
            (Kind::Map | Kind::Rows { .. } | Kind::Columns { .. }, []) => Ok(()),
            (Kind::Gemm(gemm), [a, b]) => self.gemm(gemm, a.buffer, b.buffer),
            (Kind::PooledGradient(head), [first, pooled, gradient]) => self.pooled(head, [first, pooled, gradient]),
            (Kind::Attention(head), operands) => self.attention(head, operands),
            (Kind::AttentionStage(head), operands) => self.attention_stage(head, operands),
            (&Kind::Append { size, inner }, [position]) => {
                let [store] = &self.kernel.stores[..] else { return Err("a store is unsound") };
                let slot = self.slot(store.buffer)?;
                let is_in_place =
                    matches!(slot.role, Role::Variable(_)) && !self.kernel.reads().contains(&store.buffer);
                require(is_in_place && slot.len == count(&[size, inner]), "rows are not appended in place")?;
                require(inner % 4 == 0 && self.slabs(inner)? <= size, "the head does not fill the space")?;
                self.raw(position, 1)
            }
            (Kind::Depthwise(stencil) | Kind::Pool(stencil) | Kind::Unpool(stencil), [image, other]) => {
                self.windows(stencil, image, other)
            }
            (Kind::Unpool(stencil), [image, values, winners]) => {
                self.windows(stencil, image, values).and_then(|()| self.windows(stencil, image, winners))
            }
            (&Kind::Gather { size, picks, inner }, [values, indices]) => {
                self.viewed(values, count(&[self.slabs(count(&[picks, inner]))?, size, inner]))?;
                self.raw(indices, picks)
            }
            (Kind::Scatter(scatter), [values, indices @ ..]) if !indices.is_empty() => {
                let outer = self.slabs(count(&[scatter.size, scatter.inner]))?;
                self.viewed(values, count(&[outer, scatter.picks, scatter.inner]))?;
                indices.iter().try_for_each(|indices| self.raw(indices, scatter.picks))
            }
            (Kind::Merge(merge), [keys, order]) => {
                let pair = 2 * merge.run;
                require((1..=pair).contains(&merge.kept), "a merge keeps more than it has")?;
                let merged_length = merge.length / pair * merge.kept + merge.kept.min(merge.length % pair);
                require(merged_length == merge.merged_length, "a merge has the wrong length")?;
                let rows = self.slabs(merged_length)?;
                self.raw(keys, count(&[rows, merge.keys]))?;
                self.raw(order, count(&[rows, merge.length]))
            }
            (&Kind::Place { size, inner, ref pieces, .. }, operands) if operands.len() == pieces.len() => {
                let outer = self.slabs(count(&[size, inner]))?;
                pieces.iter().zip(operands).try_for_each(|(&(span, length), operand)| {
                    let last = span.start.saturating_add(length.saturating_sub(1).saturating_mul(span.step));
                    require(span.step > 0 && last < size, "a piece is outside its axis")?;
                    self.viewed(operand, count(&[outer, length, inner]))
                })
            }
            _ => Err("the head has the wrong operands"),
        }
    }

    /// The kernels skip the taps that fall outside the image, so only the sizes have to agree.
    fn windows(&self, stencil: &Stencil, image: &Source, other: &Source) -> Check {
        let Stencil { window, image: shape @ [batch, .., channels], positions } = *stencil;
        let (pixels, windows) = (count(&shape), count(&[batch, positions[0], positions[1], channels]));
        let (results, others) = match self.kernel.kind {
            Kind::Depthwise(_) => (windows, count(&[window.kernel[0], window.kernel[1], channels])),
            Kind::Pool(_) => (windows, pixels),
            _ => (pixels, windows),
        };
        require(results == self.kernel.count, "the head does not fill the space")?;
        self.raw(image, pixels)?;
        self.raw(other, others)
    }

    fn pooled(&self, head: &PooledGradient, [first, pooled, gradient]: [&Source; 3]) -> Check {
        let PooledGradient { convolution, pool, to_image } = *head;
        let is_inside = |Stencil { window, image, positions }: Stencil| {
            let reach = |axis: usize| {
                Reach(0, 0)
                    .then(positions[axis], window.stride[axis] as isize)
                    .then(window.kernel[axis], window.dilation[axis] as isize)
            };
            (0..2).all(|axis| window.pad[axis] == 0 && reach(axis).1 < image[axis + 1] as i64)
        };
        let [batch, height, width, outputs] = pool.image;
        let agree = convolution.positions == [height, width]
            && convolution.image[0] == batch
            && self.slabs(head.slab())? == batch;
        let has_whole_vectors = !to_image || (convolution.window.kernel[1] * convolution.image[3]).is_multiple_of(4);
        require(
            agree && has_whole_vectors && is_inside(convolution) && is_inside(pool),
            "the head does not fill the space",
        )?;
        self.raw(first, if to_image { head.filters() } else { count(&convolution.image) })?;
        self.raw(pooled, count(&pool.image))?;
        self.raw(gradient, count(&[batch, count(&pool.positions), outputs]))
    }

    fn attention(&self, head: &AttentionPass, operands: &[Source]) -> Check {
        let (settings, mask_at) = (head.settings, head.mask_operand());
        let is_complete = head.tensors.len() == mask_at.min(STATISTICS)
            && head.mask.is_some() == settings.masked
            && operands.len() == mask_at + usize::from(settings.masked) + usize::from(settings.has_scalar());
        require(is_complete && self.kernel.steps.len() == 1, "the head has the wrong operands")?;
        let ([batch, heads, queries, width], [_, shared, keys, values]) =
            (head.tensors[QUERY].shape, head.tensors[VALUE].shape);
        let saved = if head.is_forward() { 2 * head.query_rows() } else { 0 };
        let fills = heads.is_multiple_of(shared) && head.start_of(head.summed().len()) + saved == self.kernel.count;
        require(fills && width.max(values) <= WIDEST, "the head does not fill the space")?;

        let can_cache = head.is_forward() && settings.causal && !settings.drops() && queries <= keys;
        require(can_cache || !settings.cached, "a cache does not suit its attention")?;

        let shapes = [
            [batch, heads, queries, width],
            [batch, shared, keys, width],
            [batch, shared, keys, values],
            [batch, heads, queries, values],
        ];
        for (at, axes) in head.tensors.iter().enumerate() {
            require(axes.shape == shapes[at] && axes.has_aligned_rows(), "a matrix has the wrong size")?;
            self.spanned(axes, axes.shape, &operands[at])?;
        }
        if let Some((axes, _)) = &head.mask {
            self.spanned(axes, [batch, heads, queries, keys], &operands[mask_at])?;
        }
        if !head.is_forward() {
            self.raw(&operands[STATISTICS], 3 * head.query_rows())?;
        }
        if settings.has_scalar() { self.raw(&operands[operands.len() - 1], 1) } else { Ok(()) }
    }

    fn spanned(&self, axes: &Axes, shape: [usize; 4], source: &Source) -> Check {
        let start = Reach(axes.offset as i64, axes.offset as i64);
        require(self.slot(source.buffer)?.encoding.is_plain(), "an operand is not plain")?;
        self.within(source.buffer, (0..4).fold(start, |reach, at| reach.then(shape[at], axes.strides[at])))
    }

    fn attention_stage(&self, head: &AttentionStage, operands: &[Source]) -> Check {
        require(count(&head.shape) == self.kernel.count, "the head does not fill the space")?;
        head.tensors.iter().zip(operands).try_for_each(|(axes, source)| self.spanned(axes, axes.shape, source))
    }

    fn gemm(&self, gemm: &Gemm, a: usize, b: usize) -> Check {
        require(gemm.chunk > 0, "a product has no depth")?;
        // The batches follow one another, or lie side by side in each row, as a convolution's groups do.
        let pitches = [gemm.batch_pitch, gemm.row_pitch];
        let is_tiled = pitches == [gemm.m * gemm.n, gemm.n] || pitches == [gemm.n, gemm.batch * gemm.n];
        let results = count(&[gemm.splits(), gemm.batch, gemm.m, gemm.n]);
        require(is_tiled && results == self.kernel.count, "the head does not fill the space")?;

        let image = gemm.patches.map(|patches| patches.stencil.image);
        if let Some(shape) = image {
            self.within(a, Reach::of(&View::dense(count(&shape))))?;
        }
        self.matrix(&gemm.a, a, [gemm.batch, gemm.m, gemm.k], image)?;
        self.matrix(&gemm.b, b, [gemm.batch, gemm.n, gemm.k], None)
    }

    /// `image` is the shape of what a matrix with bounds is the patches of.
    fn matrix(&self, matrix: &Matrix, buffer: usize, sizes: [usize; 3], image: Option<[usize; 4]>) -> Check {
        let found = [view_count(&matrix.batch), walk_count(&matrix.outer), walk_count(&matrix.depth)];
        require(found == sizes && !matrix.outer.is_empty() && !matrix.depth.is_empty(), "a matrix has the wrong size")?;
        let walks = matrix.outer.iter().chain(&matrix.depth);
        let Some(bounds) = matrix.bounds else {
            let reach = walks.fold(Reach::of(&matrix.batch), |reach, walk| reach.then(walk.size, walk.delta[0]));
            return self.within(buffer, reach);
        };
        // Only pixels inside the bounds are read. So the part of each step that moves over the image is taken out, and
        // the whole image is put in its place.
        let [_, _, width, channels] = image.ok_or("a matrix has bounds but no image")?;
        let (line, pixel) = ((width * channels) as isize, channels as isize);
        let beyond_pixel = |[address, y, x]: [isize; 3]| {
            address.wrapping_sub(y.wrapping_mul(line)).wrapping_sub(x.wrapping_mul(pixel))
        };
        let offset = beyond_pixel([matrix.batch.offset, bounds.origin[0], bounds.origin[1]]);
        let start = Reach::of(&View { offset, dims: matrix.batch.dims.clone() });
        let reach = walks.fold(start, |reach, walk| reach.then(walk.size, beyond_pixel(walk.delta)));
        self.within(buffer, reach.then(bounds.size[0], line).then(bounds.size[1], pixel))
    }
}
