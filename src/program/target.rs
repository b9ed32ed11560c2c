//! What the compiler needs to know about a backend.

/// A sum of more than `limit` terms is cut into partial sums of about `chunk` terms.
#[derive(Clone, Copy)]
pub(crate) struct SplitRule {
    pub limit: usize,
    pub chunk: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Target {
    /// Buffers that one kernel may read and write, together. At least 8.
    pub max_buffers: usize,
    pub max_stores: usize,
    /// Whether a kernel can reduce a row and then write each of the row's elements.
    pub row_kernels: bool,
    pub rows: SplitRule,
    pub columns: SplitRule,
    /// A product with fewer than `gemm_tasks` tiles of `gemm_tile` is split along its depth, into `gemm_chunk` terms
    /// or more.
    pub gemm_tile: [usize; 2],
    pub gemm_tasks: usize,
    pub gemm_chunk: usize,
    /// The same for a product of `Gemm::FEW_ROWS`.
    pub few_rows_chunk: usize,
    /// Whether a gemm is much faster when it can read four aligned channels at once.
    pub reads_four_channels: bool,
    /// Whether a gemm is much faster when its right operand's columns are neighbours in memory.
    pub reads_along_columns: bool,
    /// A convolution of up to this many channels a group is much faster if its image has been padded beforehand.
    pub narrow: usize,
    /// With fewer channels than this on either side, a convolution before a max pool has a kernel for its gradients.
    pub pooled_channels: usize,
    /// Whether a kernel can add to places that it computes. Otherwise each result searches for its terms.
    pub scatters: bool,
    /// Whether it has kernels for attention.
    pub attends: bool,
    /// Into how many slices one query's attention cuts a cache. With 0, the backend has no kernels for slices.
    pub cache_slices: usize,
    /// The gemm reads its right operand in place if that is stored as panels of this many columns.
    pub panel: Option<usize>,
}
