//! Chooses each kernel's WGSL template and launch size.

use super::attention::attention;
use super::cached::slices;
use crate::backend::shader::{Fields, Lanes, Writer, cached};
use crate::error::Result;
use crate::ir::{Blocks, Stage};
use crate::program::{Gemm, Kernel, Kind, Slot};

const PRELUDE: &str = template!("wgsl/prelude.wgsl");
const BUFFER: &str = template!("wgsl/buffer.wgsl");
const MAP: &str = template!("wgsl/map.wgsl");
const REDUCE: &str = template!("wgsl/reduce.wgsl");
const GEMM: &str = template!("wgsl/gemm.wgsl");
const DIRECT: &str = template!("wgsl/gemm-direct.wgsl");
const ROW: &str = template!("wgsl/gemm-row.wgsl");
const EMIT: &str = template!("wgsl/emit.wgsl");

const MAP_THREADS: usize = 128;
const ROW_THREADS: usize = 256;
const DIRECT_THREADS: usize = 64;
/// A product this shallow would fill workgroup memory only once.
const DIRECT_DEPTH: usize = 16;

pub(super) struct Shader {
    pub text: String,
    pub uniforms: Vec<i32>,
    /// The program's buffers, from binding 1 on.
    pub bindings: Vec<usize>,
    pub workgroups: usize,
}

/// A workgroup's rows and columns, a thread's, and the depth of a step. Each fits the default limits, and has a
/// thread for every 4 x 4 block of a step's operands.
#[derive(Clone, Copy)]
pub(crate) struct Tile {
    size: [usize; 2],
    thread: [usize; 2],
    depth: usize,
    /// Relative time for each product. Larger tiles reuse each operand more.
    cost: f64,
}

/// Small tiles leave room for several workgroups on each core, which hide each other's waits.
pub(crate) const TILES: [Tile; 5] = [
    Tile { size: [128, 64], thread: [8, 4], depth: 16, cost: 0.94 },
    Tile { size: [64, 64], thread: [8, 4], depth: 16, cost: 1.0 },
    Tile { size: [128, 32], thread: [4, 4], depth: 16, cost: 1.25 },
    Tile { size: [32, 32], thread: [4, 4], depth: 16, cost: 1.5 },
    Tile { size: [128, 16], thread: [4, 4], depth: 8, cost: 1.8 },
];

#[cfg(test)]
thread_local! {
    /// Lets a test try each tile on products too small to choose it.
    pub(crate) static FORCED_TILE: std::cell::Cell<Option<Tile>> = const { std::cell::Cell::new(None) };
}

impl Tile {
    fn groups(&self, gemm: &Gemm) -> usize {
        gemm.splits() * gemm.batch * gemm.m.div_ceil(self.size[0]) * gemm.n.div_ceil(self.size[1])
    }

    /// The cheapest, counting the padding, and a last wave of workgroups that leaves the device partly idle.
    fn choose(gemm: &Gemm) -> Self {
        #[cfg(test)]
        if let Some(forced) = FORCED_TILE.get() {
            return forced;
        }
        let time = |tile: &Self| (tile.groups(gemm) + 128) as f64 * (tile.size[0] * tile.size[1]) as f64 * tile.cost;
        TILES.into_iter().reduce(|best, tile| if time(&tile) < time(&best) { tile } else { best }).unwrap_or(TILES[0])
    }
}

/// A browser's `software` adapter takes half a millisecond to compile each word of workgroup memory, so it gets few.
pub(super) fn shader(kernel: &Kernel, slots: &[Slot], software: bool) -> Result<Shader> {
    let mut writer = Writer::new(slots, false);
    let lanes = match &kernel.kind {
        Kind::Columns { .. } => Lanes::Across,
        Kind::Rows { len } if len % 4 != 0 => Lanes::One,
        Kind::Gemm(gemm) if gemm.n % 4 != 0 => Lanes::One,
        Kind::Attention(_) => Lanes::One,
        _ => Lanes::Along,
    };
    let (main, workgroups) = match &kernel.kind {
        Kind::Rows { .. } | Kind::Columns { .. } => {
            reduce(&mut writer, kernel, lanes, if software { 16 } else { 256 })?
        }
        Kind::Gemm(gemm) => product(&mut writer, kernel, gemm, lanes, software)?,
        Kind::Attention(pass) => attention(&mut writer, kernel, pass, software)?,
        Kind::AttentionStage(head) if head.stage == Stage::Slices => slices(&mut writer, kernel, head, software)?,
        _ => {
            let index = match kernel.kind {
                Kind::Append { size, inner } => cached::first_appended(&mut writer, kernel, size, inner) + " + i",
                _ => "i".into(),
            };
            let (has_head, expression) = (writer.head(kernel)?, writer.expression(kernel, lanes));
            let mut fields = writer.sizes(&[("count", kernel.count)]);
            fields.set("body", writer.stores(&expression, false, &index)).flag("has_head", has_head);
            (fields.number("threads", MAP_THREADS).render(MAP)?, kernel.count.div_ceil(4 * MAP_THREADS))
        }
    };

    let mut buffers = String::new();
    for at in 0..writer.bindings.len() {
        let store = kernel.stores.iter().find(|store| store.buffer == writer.bindings[at]);
        let scalar = store.is_some_and(|store| lanes == Lanes::One || (store.per_row && lanes == Lanes::Along));
        let mut fields = Fields::default();
        fields.number("binding", at + 1).flag("stores", store.is_some()).flag("scalar_stores", scalar);
        fields.set("access", if store.is_some() { "read_write" } else { "read" }.into());
        buffers += &writer.declare(at, BUFFER, &mut fields)?;
    }
    let text = writer.prelude(PRELUDE)? + &buffers + &writer.library(&main)? + &main;
    Ok(Shader { text, uniforms: writer.uniforms, bindings: writer.bindings, workgroups })
}

fn reduce(writer: &mut Writer, kernel: &Kernel, lanes: Lanes, threads: usize) -> Result<(String, usize)> {
    let (len, columns) = (kernel.row_len(), lanes == Lanes::Across);
    let (rows, step) = (kernel.count / len, if lanes == Lanes::Along { 4 } else { 1 });
    // A thread takes about four steps. Columns keep eight teams side by side, so that their reads coalesce.
    let team = len.div_ceil(4 * step).next_power_of_two().min(if columns { threads / 8 } else { threads });
    let expression = writer.expression(kernel, lanes);
    let mut fields = writer.sizes(&[("len", len), ("rows", rows), ("team", team)]);
    fields.extend(writer.stages(&expression)).number("threads", threads).number("lanes", step);
    fields.flag("columns", columns).flag("fold_lanes", lanes == Lanes::Along);
    let element_stores = writer.stores(&expression, false, "index");
    fields.flag("stores_elements", !element_stores.is_empty()).set("element_stores", element_stores);
    let row_stores = writer.stores(&expression, true, "row");
    fields.flag("stores_rows", !row_stores.is_empty()).set("row_stores", row_stores);
    Ok((fields.render(REDUCE)?, rows.div_ceil(if columns { 4 } else { 1 } * (threads / team))))
}

fn product(writer: &mut Writer, kernel: &Kernel, gemm: &Gemm, lanes: Lanes, software: bool) -> Result<(String, usize)> {
    let direct = software || gemm.chunk <= DIRECT_DEPTH;
    let size = match gemm.b.lies_along_outer() {
        _ if direct => Some([4, 4]),
        _ if gemm.m > Gemm::FEW_ROWS => None,
        // Neighbouring threads read at least 64 neighbouring bytes.
        true => Some([Gemm::FEW_ROWS, if gemm.n >= 4096 { 32 } else { 16 }]),
        false => Some([Gemm::FEW_ROWS, 8]),
    };
    let tile = size.map_or_else(|| Tile::choose(gemm), |size| Tile { size, ..TILES[0] });
    let mut fields: Fields = writer.matrices(kernel, gemm)?;
    let expression = writer.expression(kernel, lanes);
    fields.extend(writer.tiling(gemm, tile.size)).set("groups", writer.size(tile.groups(gemm)));
    fields.set("body", writer.stores(&expression, false, "i")).flag("wide", lanes == Lanes::Along);
    // A uniform, or the driver would unroll the loop over a block's rows.
    let emit = fields.set("block_rows", writer.size(4)).render(EMIT)?;
    if direct {
        let main = fields.number("threads", DIRECT_THREADS).render(DIRECT)?;
        return Ok((emit + &main, tile.groups(gemm).div_ceil(DIRECT_THREADS)));
    }
    fields.number("row_blocks", tile.size[0] / 4).number("column_blocks", tile.size[1] / 4).number("depth", tile.depth);
    fields.number("thread_rows", tile.thread[0] / 4).number("thread_columns", tile.thread[1] / 4);
    if size.is_some() {
        let is_blocks =
            writer.is_quantised(kernel.operands[1].buffer) && (gemm.k | gemm.chunk).is_multiple_of(Blocks::LEN);
        let (fours, across) = (if is_blocks { 4 } else { 1 }, tile.size[1] / 4);
        // With many columns there are enough threads anyway, and fewer in a workgroup have less to add up.
        let most = if tile.groups(gemm) >= 2048 { ROW_THREADS / 4 } else { ROW_THREADS };
        let threads = (gemm.chunk.div_ceil(4 * fours) * across).next_power_of_two().clamp(32, most);
        let main = fields.number("threads", threads).number("fours", fours).number("rows", gemm.m).render(ROW)?;
        return Ok((emit + &main, tile.groups(gemm)));
    }
    let ([down, across], levels) = ([0, 1].map(|axis| tile.size[axis] / tile.thread[axis]), tile.depth / 4);
    fields.number("twist", if down.min(across) >= 8 { 8 / levels } else { 0 }).number("levels", levels);
    Ok((emit + &fields.render(GEMM)?, tile.groups(gemm)))
}
