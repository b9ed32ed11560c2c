//! The parts of a gemm shader that both backends share: how its operands are read, and its sizes.

use super::{Fields, Writer};
use crate::error::Result;
use crate::ir::Encoding;
use crate::program::{Gemm, Kernel, Matrix, Walk};

const MATRIX: &str = template!("common/matrix.wgsl");

/// Whether four indices from a multiple of four, along `walks`, are always one aligned vector.
fn has_vectors(matrix: &Matrix, walks: &[Walk], others: &[Walk]) -> bool {
    let strides = walks[..walks.len() - 1].iter().chain(others).map(|walk| walk.delta[0]);
    let batch = matrix.batch.dims.iter().map(|dim| dim.stride).chain([matrix.batch.offset]);
    Walk::run(walks).is_multiple_of(4) && strides.chain(batch).all(|stride| stride % 4 == 0)
}

impl Writer<'_> {
    /// Defines `a_block` and `b_block`, and says along which axis each is read.
    pub fn matrices(&mut self, kernel: &Kernel, gemm: &Gemm) -> Result<Fields> {
        let mut fields = Fields::default();
        for (at, (name, matrix, extent)) in [("a", &gemm.a, gemm.m), ("b", &gemm.b, gemm.n)].into_iter().enumerate() {
            self.matrix(name, matrix, kernel.operands[at].buffer, extent)?;
            fields.flag(&format!("{name}_along_outer"), matrix.lies_along_outer());
            fields.set(&format!("{name}_step"), self.delta(matrix.depth[matrix.depth.len() - 1]));
        }
        Ok(fields)
    }

    /// The sizes of a product that is cut into tiles of `tile` rows and columns.
    pub fn tiling(&mut self, gemm: &Gemm, tile: [usize; 2]) -> Fields {
        self.sizes(&[
            ("m", gemm.m),
            ("n", gemm.n),
            ("k", gemm.k),
            ("chunk", gemm.chunk),
            ("batch", gemm.batch),
            ("tiles_down", gemm.m.div_ceil(tile[0])),
            ("tiles_across", gemm.n.div_ceil(tile[1])),
            ("row_pitch", gemm.row_pitch),
            ("batch_pitch", gemm.batch_pitch),
            ("split_pitch", gemm.batch * gemm.m * gemm.n),
        ])
    }

    fn matrix(&mut self, name: &str, matrix: &Matrix, buffer: usize, extent: usize) -> Result<()> {
        let along_depth = has_vectors(matrix, &matrix.depth, &matrix.outer);
        let along_outer = has_vectors(matrix, &matrix.outer, &matrix.depth);
        let (bounds, innermost) = (matrix.bounds, matrix.depth[matrix.depth.len() - 1]);
        let (origin, size) = bounds.map_or(([0; 2], [1; 2]), |bounds| (bounds.origin, bounds.size));
        let encoding = self.slots[buffer].encoding;
        let is_tiles = matches!(encoding, Encoding::Blocks(blocks) if matrix.is_tiles_of(blocks));
        let is_transposed = matches!(encoding, Encoding::Blocks(blocks) if matrix.is_transpose_of(blocks));
        let last =
            if is_tiles || is_transposed || (along_outer && !along_depth) { (extent - 1) & !3 } else { extent - 1 };
        let mut fields =
            self.sizes(&[("last", last), ("height", size[0]), ("width", size[1]), ("row_len", innermost.size)]);
        fields.set("origin_y", self.signed(origin[0])).set("origin_x", self.signed(origin[1]));
        fields.set("name", name.into()).set("batch", self.address(&matrix.batch, "batch"));
        fields.set("outer", self.position(&matrix.outer)).set("depth", self.position(&matrix.depth));
        let reader = match along_depth || along_outer {
            true if encoding.is_plain() => "_vector",
            true => "_4",
            false => "_1",
        };
        fields.set("buffer", self.bind(buffer)).set("read", self.bind(buffer) + reader);
        fields.flag("plain_vectors", reader == "_vector").flag("tiles", is_tiles);
        fields.flag("transposed_tiles", is_transposed);
        fields.set("depth_step", self.delta(innermost)).flag("steady", innermost.size % 4 == 0);
        fields.flag("bounded", bounds.is_some()).flag("along_depth", along_depth).flag("along_outer", along_outer);
        self.functions += &fields.render(MATRIX)?;
        Ok(())
    }

    /// Zeros are written out, so that the shader compiler drops their arithmetic.
    fn delta(&mut self, walk: Walk) -> String {
        format!("vec3i({})", walk.delta.map(|step| if step == 0 { "0".into() } else { self.signed(step) }).join(", "))
    }

    /// The position of index `i`. Each digit comes from the quotient that the one inside it left.
    fn position(&mut self, walks: &[Walk]) -> String {
        let (mut rest, mut terms) = ("i".to_string(), Vec::new());
        for &walk in walks[1..].iter().rev() {
            let size = self.size(walk.size);
            let above = format!("quotient({rest}, {size})");
            terms.push(format!("({rest} - {above} * {size}) * {}", self.delta(walk)));
            rest = above;
        }
        terms.push(format!("{rest} * {}", self.delta(walks[0])));
        terms.join(" + ")
    }
}
