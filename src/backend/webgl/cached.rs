//! Appends to a cache in place. The position is on the device, so a vertex shader confines the draw to the new rows.

use crate::backend::shader::{Fields, Writer, cached};
use crate::error::Result;
use crate::program::Kernel;

const APPEND: &str = template!("glsl/append.glsl");

/// Sets the fragment shader's `fields`, and gives the vertex shader. Nothing may be bound yet, so that the position is
/// `b0` in both. The cache's texture is `1 << shift` wide.
#[inline(never)]
pub(super) fn append(
    writer: &mut Writer,
    fields: &mut Fields,
    kernel: &Kernel,
    [size, inner]: [usize; 2],
    shift: usize,
) -> Result<String> {
    fields.set("first", cached::first_appended(writer, kernel, size, inner));
    let mut sizes = Fields::default();
    sizes.number("last", size - kernel.count / inner).number("inner", inner).number("count", kernel.count);
    sizes.number("shift", shift).number("height", (size * inner).div_ceil(4 << shift)).render(APPEND)
}
