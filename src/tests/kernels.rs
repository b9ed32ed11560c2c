//! Seeded graphs that are aimed at one family of kernels, at sizes which the random ones seldom reach.

use super::generator::Case;
use crate::ir::{Encoding, Precision, Prim};
use crate::ops::attention::to_cache;
use crate::{ConvOptions, DType, Op, Result, Shape};

impl Case {
    /// A convolution and a matrix product that are large enough to fill some tiles, and to leave others ragged.
    #[cfg(all(gpu, not(target_arch = "wasm32")))]
    pub fn of_products(seed: u64) -> Result<Self> {
        let mut case = Self::empty(seed);
        let (channels, features) = case.choose(&[(8, 132), (5, 67)]);
        let image = case.leaf(&[2, channels, 9, 8])?;
        let filters = case.scaled_leaf(&[features, channels, 3, 3], 9 * channels)?;
        let convolved =
            case.graph.conv2d(image, filters, None, ConvOptions { padding: [1, 1], ..Default::default() })?;
        let rows = case.graph.flatten(convolved, 2)?;
        let weight = case.scaled_leaf(&[72, features], 72)?;
        let product = case.graph.matmul(rows, weight)?;
        case.finish(&[convolved, product], true)?;
        Ok(case)
    }

    /// An attention and its gradients, at lengths that cross the edges of tiles and of blocks.
    pub fn of_attention(seed: u64) -> Result<Self> {
        let mut case = Self::empty(seed);
        let ([queries, keys], [width, values]) = (case.pair(&[1, 7, 33, 67, 131]), case.pair(&[1, 5, 8, 32, 36, 68]));
        let (batch, shared, group) = case.choose(&[(1, 1, 1), (2, 1, 1), (1, 2, 2), (1, 1, 3)]);
        let by_position = case.leaf(&[batch, queries, shared * group, width])?;
        let mut operands = vec![
            case.graph.transpose(by_position, 1, 2)?,
            case.leaf(&[batch, shared, keys, width])?,
            case.leaf(&[batch, shared, keys, values])?,
        ];
        let spread = [batch, shared * group, queries, keys].map(|size| case.choose(&[1, size]));
        match seed % 3 {
            0 => operands.push(case.leaf(&spread)?),
            1 => {
                let kept: Vec<i32> = (0..spread.iter().product()).map(|_| case.below(3) as i32).collect();
                operands.push(case.graph.constant(&spread, &kept)?);
            }
            _ => {}
        }
        let (causal, scale) = (case.below(2) == 0, case.choose(&[None, Some(1.5)]));
        let attended = case.graph.add_node(Op::Attention { causal, scale }, &operands)?;
        case.finish(&[attended], true)?;
        Ok(case)
    }

    /// New keys and values go into a cache at some position, and their queries attend to it. The rest of the cache is
    /// huge, so that reading any of it shows.
    pub fn of_cache(seed: u64) -> Result<Self> {
        let mut case = Self::empty(seed);
        let queries = [1, 5, 1, 37, 1, 70][seed as usize % 6];
        let (width, (shared, group)) = (case.choose(&[4, 12, 32, 68, 128]), case.choose(&[(1, 1), (2, 2), (1, 3)]));
        let (earlier, room) = (case.choose(&[0, 3, 32, 131, 700]), case.choose(&[0, 1, 50]));
        let (capacity, row) = (earlier + queries + room, 2 * shared * width);
        let cache = case.graph.param("cache", Shape::new(&[capacity, row], DType::F32))?;
        let stored =
            (0..capacity * row).map(|at| if at < earlier * row { case.below(200) as f32 / 100.0 - 1.0 } else { 3e38 });
        let stored = stored.collect();
        case.params.push(("cache".into(), stored));
        case.updated.push("cache".into());
        let (query, new) = (case.leaf(&[1, queries, shared * group, width])?, case.leaf(&[queries, row])?);
        let position = case.graph.constant(&[], &[earlier as i32])?;

        let graph = &case.graph;
        let position = graph.node(position)?;
        let filled = graph.node(cache)?.apply(Prim::Append, &[graph.node(new)?.tanh(), position], &[capacity, row]);
        let half = |at| filled.reshape(&[capacity, 2, shared, width]).narrow(1, at, 1).permute(&[1, 2, 0, 3]);
        let attended = to_cache([graph.node(query)?.transpose(1, 2), half(0), half(1)], position, 0.7);
        let outputs = [attended, filled.narrow(0, 0, earlier + queries) * 2.0].map(|value| graph.wrap(value));
        let filled = graph.wrap(filled);
        case.graph.assign(cache, filled)?;
        case.graph.set_outputs(&outputs)?;
        Ok(case)
    }

    /// A product with a weight in each encoding, of one row or of many. Each block of 32 inputs lies on 128 even levels,
    /// which the CPU's integer kernels keep exactly.
    pub fn of_encoded_product(seed: u64) -> Result<Self> {
        let mut case = Self::empty(seed);
        let precision = [Precision::Q8, Precision::Q4, Precision::F16, Precision::F32][seed as usize % 4];
        let rows = [1, 53, 3, 1, 4, 6, 2][seed as usize / 4 % 7];
        let (depth, columns) = (case.choose(&[2, 32, 45, 100, 419, 800]), case.choose(&[2, 8, 13, 36, 203]));
        let mut data = Vec::new();
        for at in (0..rows * depth).map(|at| at % depth) {
            let level = [0, 127, case.below(128)][(at % 32).min(2)] as f32;
            data.push((level - 40.0) / if at / 32 == 2 { 64.0 } else { 1024.0 });
        }
        let x = case.graph.input("x", Shape::new(&[rows, depth], DType::F32))?;
        case.inputs.push(("x".into(), data));
        case.leaves.push((x, None));
        let encoding = Encoding::new(precision, depth);
        let weight = if matches!(encoding, Encoding::Blocks(_)) || case.below(2) == 0 {
            let stored = case.frozen_leaf(&[columns, depth], encoding)?;
            case.graph.transpose(stored, 0, 1)?
        } else {
            case.frozen_leaf(&[depth, columns], encoding)?
        };
        let product = case.graph.matmul(x, weight)?;
        case.finish(&[product], true)?;
        Ok(case)
    }

    /// A narrow convolution, perhaps a relu, and a max pool, whose gradients have kernels of their own.
    pub fn of_pooled_convolution(seed: u64) -> Result<Self> {
        let mut case = Self::empty(seed);
        let ([channels, outputs], [height, width]) = (case.pair(&[1, 2, 3, 4, 9, 18]), case.pair(&[8, 9, 12, 17]));
        let (image, [rows, columns]) = (case.leaf(&[2, channels, height, width])?, case.pair(&[1, 2, 3, 4]));
        let filters = case.scaled_leaf(&[outputs, channels, rows, columns], rows * columns * channels)?;
        let options = ConvOptions { stride: case.pair(&[1, 1, 2]), padding: case.pair(&[0, 1]), ..Default::default() };
        let bias = case.leaf(&[outputs])?;
        let convolved = case.graph.conv2d(image, filters, Some(bias), options)?;
        let activated = if seed.is_multiple_of(3) { convolved } else { case.graph.relu(convolved)? };
        let (kernel, stride, ceil_mode) = (case.pair(&[2, 2, 3]), case.pair(&[2, 2, 3]), seed % 5 == 4);
        let pooled = case.graph.add_node(Op::MaxPool2d { kernel, stride, padding: [0; 2], ceil_mode }, &[activated])?;
        case.finish(&[pooled], true)?;
        Ok(case)
    }
}
