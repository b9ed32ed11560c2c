//! A kernel is a straight-line expression, evaluated at each flat index of its space. Every load carries its own
//! view from that index to an address, so operands need no common shape. A kernel may also have a *head*, such as a
//! matrix product, whose result the expression then finishes.

use super::{AttentionPass, AttentionStage, Gemm};
use crate::ir::{Binary, Combine, DType, Origin, Phase, Reducer, Span, Unary, View, Window, count};

#[derive(Clone)]
pub(crate) struct Source {
    pub buffer: usize,
    pub view: View,
}

/// Operands are the positions of earlier steps.
#[derive(Clone)]
pub(crate) enum Instr {
    Load(Source),
    Const(u32),
    /// The address itself, as an i32.
    Index(View),
    /// The head's result at this index.
    Head,
    Unary(Unary, usize),
    Binary(Binary, [usize; 2]),
    Select([usize; 3]),
    /// Over the whole row that this index is in.
    Reduce(Reducer, usize),
}

#[derive(Clone)]
pub(crate) struct Step {
    pub instr: Instr,
    pub dtype: DType,
}

/// Writes a step densely: once for each index, or once for each row.
#[derive(Clone)]
pub(crate) struct Store {
    pub buffer: usize,
    pub step: usize,
    pub per_row: bool,
}

/// A window over a dense channels-last `image`, at `positions` (height, width) places.
#[derive(Clone, Copy)]
pub(crate) struct Stencil {
    pub window: Window,
    pub image: [usize; 4],
    pub positions: [usize; 2],
}

/// `Prim::PooledGradient`. The pool's image is the convolution's result, and every window of both lies inside its image.
#[derive(Clone, Copy)]
pub(crate) struct PooledGradient {
    pub convolution: Stencil,
    pub pool: Stencil,
    pub to_image: bool,
}

impl PooledGradient {
    /// The elements of all the filters, with each line of their taps rounded up to whole vectors.
    pub fn filters(&self) -> usize {
        let Stencil { window, image, .. } = self.convolution;
        count(&[self.pool.image[3], window.kernel[0], (window.kernel[1] * image[3]).next_multiple_of(4)])
    }

    /// The results for one image.
    pub fn slab(&self) -> usize {
        if self.to_image { count(&self.convolution.image[1..]) } else { self.filters() }
    }

    /// Within one image: where a pixel of the convolution's result is, and where its patch starts.
    pub fn addresses(&self, y: usize, x: usize) -> [usize; 2] {
        let address = |[.., width, channels]: [usize; 4], [down, across]: [usize; 2]| {
            y.wrapping_mul(down).wrapping_mul(width).wrapping_add(x.wrapping_mul(across)).wrapping_mul(channels)
        };
        [address(self.pool.image, [1, 1]), address(self.convolution.image, self.convolution.window.stride)]
    }
}

/// `Prim::Scatter`: from [outer, picks, inner] and `picks` dense indices to [outer, size, inner].
#[derive(Clone, Copy)]
pub(crate) struct Scatter {
    pub size: usize,
    pub picks: usize,
    pub inner: usize,
    pub combine: Combine,
    pub dtype: DType,
}

/// `Prim::Merge`: from dense keys [rows, `keys`] and a dense order [rows, `length`] to [rows, `merged_length`].
#[derive(Clone, Copy)]
pub(crate) struct Merge {
    pub keys: usize,
    pub length: usize,
    pub merged_length: usize,
    pub run: usize,
    pub kept: usize,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Map,
    /// The space is rows of `len`, with any number of reductions along them. Every view splits at `len`.
    Rows {
        len: usize,
    },
    /// Like `Rows`, but neighbouring rows are neighbours in memory. It has one reduction, and stores only per row.
    Columns {
        len: usize,
    },
    Gemm(Box<Gemm>),
    Attention(Box<AttentionPass>),
    /// On the GPUs only.
    AttentionStage(Box<AttentionStage>),
    /// A map whose one store goes to some rows of a variable [size, inner]. Its operand holds the first one's number.
    Append {
        size: usize,
        inner: usize,
    },
    /// Operands, all dense here and in the pools: the image, and weights [kh, kw, c].
    Depthwise(Stencil),
    /// `Prim::PoolPick`.
    Pool(Stencil),
    /// `Prim::PoolSpread`.
    Unpool(Stencil),
    /// On the CPU only.
    PooledGradient(Box<PooledGradient>),
    /// From [outer, size, inner] and `picks` dense indices to [outer, picks, inner].
    Gather {
        size: usize,
        picks: usize,
        inner: usize,
    },
    Scatter(Scatter),
    Merge(Merge),
    /// To [outer, size, inner], from one operand [outer, length, inner] for each (span, length).
    Place {
        size: usize,
        inner: usize,
        pieces: Vec<(Span, usize)>,
        fill: u32,
    },
}

#[derive(Clone)]
pub(crate) struct Kernel {
    pub kind: Kind,
    /// The size of the space.
    pub count: usize,
    /// What the head reads.
    pub operands: Vec<Source>,
    pub steps: Vec<Step>,
    pub stores: Vec<Store>,
    /// That of its head or its reduction, which is most of its work, or else that of its result.
    pub origin: Origin,
}

impl Instr {
    pub fn operands(&self) -> &[usize] {
        match self {
            Self::Unary(_, operand) | Self::Reduce(_, operand) => std::slice::from_ref(operand),
            Self::Binary(_, operands) => operands,
            Self::Select(operands) => operands,
            _ => &[],
        }
    }
}

impl Kernel {
    pub fn copy(from: usize, to: usize, count: usize) -> Self {
        let load = Instr::Load(Source { buffer: from, view: View::dense(count) });
        Self {
            kind: Kind::Map,
            count,
            operands: Vec::new(),
            steps: vec![Step { instr: load, dtype: DType::I32 }],
            stores: vec![Store { buffer: to, step: 0, per_row: false }],
            origin: Origin::general(Phase::Update),
        }
    }

    pub fn loads(&self) -> impl Iterator<Item = &Source> {
        self.steps.iter().filter_map(|step| if let Instr::Load(source) = &step.instr { Some(source) } else { None })
    }

    /// The distinct buffers that it reads.
    pub fn reads(&self) -> Vec<usize> {
        let mut buffers = Vec::new();
        for source in self.operands.iter().chain(self.loads()) {
            if !buffers.contains(&source.buffer) {
                buffers.push(source.buffer);
            }
        }
        buffers
    }

    pub fn rename_buffers(&mut self, rename: &dyn Fn(usize) -> usize) {
        self.operands.iter_mut().for_each(|source| source.buffer = rename(source.buffer));
        self.stores.iter_mut().for_each(|store| store.buffer = rename(store.buffer));
        for step in &mut self.steps {
            if let Instr::Load(source) = &mut step.instr {
                source.buffer = rename(source.buffer);
            }
        }
    }

    /// The length of a row; 1 without reductions.
    pub fn row_len(&self) -> usize {
        if let Kind::Rows { len } | Kind::Columns { len } = self.kind { len } else { 1 }
    }

    /// A view of this kernel as (row to address, position in the row to offset).
    pub fn split(&self, view: &View) -> (View, View) {
        view.split(self.row_len()).expect("fusion keeps views that split at the row length")
    }

    /// For each step, whether it has one value along a whole row.
    pub fn per_row(&self) -> Vec<bool> {
        let mut flags: Vec<bool> = Vec::new();
        for step in &self.steps {
            flags.push(match &step.instr {
                Instr::Load(Source { view, .. }) | Instr::Index(view) => self.split(view).1.is_constant(),
                Instr::Reduce(..) => true,
                other => other.operands().iter().all(|&operand| flags[operand]),
            });
        }
        flags
    }

    /// The steps that `roots` need, in order, not looking past a step that is `known`.
    pub fn needs(&self, roots: &[usize], known: &dyn Fn(usize) -> bool) -> Vec<usize> {
        let mut needed = vec![false; self.steps.len()];
        roots.iter().for_each(|&root| needed[root] = true);
        for at in (0..needed.len()).rev() {
            needed[at] &= !known(at);
            if needed[at] {
                self.steps[at].instr.operands().iter().for_each(|&operand| needed[operand] = true);
            }
        }
        (0..needed.len()).filter(|&at| needed[at]).collect()
    }

    /// Whether its head builds its result in the first store's buffer, before the expression runs.
    pub fn is_staged(&self) -> bool {
        matches!(self.kind, Kind::Unpool(_) | Kind::Scatter(_))
    }

    /// Whether `store` may share its buffer with the loads of buffer `old`: every element must be read before it is
    /// overwritten, and by the same thread.
    pub fn can_overwrite(&self, old: usize, store: &Store) -> bool {
        let mut loads = self.loads().filter(|source| source.buffer == old).peekable();
        if self.operands.iter().any(|source| source.buffer == old) {
            return false;
        }
        if loads.peek().is_none() {
            return true;
        }
        let len = if store.per_row { self.row_len() } else { 1 };
        let own_elements = View::dense(self.count / len).then(len, 0);
        !self.is_staged() && loads.all(|source| source.view == own_elements)
    }

    /// A rough count of arithmetic operations.
    pub fn work(&self) -> f64 {
        let head = match &self.kind {
            Kind::Gemm(gemm) => 2 * gemm.chunk,
            Kind::Attention(pass) => 4 * pass.other_len(),
            Kind::Depthwise(stencil) | Kind::Pool(stencil) => 2 * stencil.window.kernel[0] * stencil.window.kernel[1],
            Kind::Scatter(scatter) => scatter.picks / scatter.size + 16,
            Kind::PooledGradient(head) => count(&head.pool.positions).saturating_mul(head.filters()) / head.slab(),
            Kind::Merge(_) | Kind::AttentionStage(_) => 32,
            _ => 0,
        };
        self.count as f64 * (head + self.steps.len()) as f64
    }
}
