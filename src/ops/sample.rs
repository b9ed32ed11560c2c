//! Reading a picture at computed places: PyTorch's `grid_sample`.

use super::elementwise::clamp;
use super::resize::Interpolation;
use crate::error::{Result, ensure};
use crate::ir::{DType, Unary, Value, check_shape};

/// What lies outside a picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridPadding {
    /// Zeros.
    Zeros,
    /// The nearest pixel of its edge.
    Border,
}

/// Along one axis, the pixels that each place reads, with the taps on the first axis.
struct Neighbours<'g> {
    /// Moved inside the picture, so that they can always be fetched.
    pixel: Value<'g>,
    is_inside: Value<'g>,
    weight: Value<'g>,
}

impl<'g> Neighbours<'g> {
    /// `place` is [1, places], in pixels.
    fn of(place: Value<'g>, size: usize, mode: Interpolation) -> Self {
        let (pixel, weight) = if mode == Interpolation::Nearest {
            (place.unary(Unary::Round), place.filled(1.0))
        } else {
            let (left, is_right) = (place.unary(Unary::Floor), place.graph.iota(&[2, 1]));
            (left + is_right, is_right.select(place - left, left + 1.0 - place))
        };
        let is_inside = pixel.gt(-1.0) * pixel.lt(size as f64);
        Self { pixel: pixel.cast(DType::I32).clamp_index(size), is_inside, weight }
    }
}

/// `x` is [n, c, h, w], and `grid` is [n, rows, columns, 2]: x and then y, from -1 to 1.
pub(crate) fn grid_sample<'g>(
    [x, grid]: [Value<'g>; 2],
    mode: Interpolation,
    padding: GridPadding,
    align_corners: bool,
) -> Result<Value<'g>> {
    ensure!(mode != Interpolation::Bicubic, Argument, "the mode must be nearest or bilinear, not bicubic");
    let agree = x.rank() == 4 && grid.rank() == 4 && grid.size(0) == x.size(0) && grid.size(3) == 2;
    ensure!(
        agree,
        Shape,
        "input {:?} must be [n, channels, height, width], and grid {:?} [n, rows, columns, 2]",
        x.shape(),
        grid.shape()
    );
    let [batch, channels, height, width] = [0, 1, 2, 3].map(|axis| x.size(axis));
    ensure!(height > 0 && width > 0, Shape, "input {:?} has no pixels", x.shape());
    let (rows, columns) = (grid.size(1), grid.size(2));
    let places = batch * rows * columns;
    check_shape(&[4, places, channels])?;

    let neighbours = |coordinate: usize, size: usize| {
        let unit = grid.float().narrow(3, coordinate, 1).reshape(&[1, places]) + 1.0;
        let last = size as f64 - 1.0;
        let place = if align_corners { unit * 0.5 * last } else { (unit * size as f64 - 1.0) * 0.5 };
        let place = if padding == GridPadding::Border { clamp(place, 0.0, last)? } else { place };
        Result::Ok(Neighbours::of(place, size, mode))
    };
    let (across, down) = (neighbours(0, width)?, neighbours(1, height)?);
    // Each tap down goes with each tap across: [taps, taps, places].
    let taps = down.pixel.size(0);
    let vertical = |part: Value<'g>| part.reshape(&[taps, 1, places]);
    let picture = x.graph.iota(&[batch, 1]).expand(&[batch, rows * columns]).reshape(&[places]);
    let pixel = (picture * height as f64 + vertical(down.pixel)) * width as f64 + across.pixel;
    let by_pixel = x.float().permute(&[0, 2, 3, 1]).reshape(&[batch * height * width, channels]);
    let fetched = by_pixel.gather(0, pixel.reshape(&[pixel.count()])).reshape(&[taps * taps, places, channels]);

    let for_each_channel = |part: Value<'g>| part.reshape(&[taps * taps, places, 1]);
    let is_inside = for_each_channel(vertical(down.is_inside) * across.is_inside);
    let weight = for_each_channel(vertical(down.weight) * across.weight);
    let sums = is_inside.select(fetched * is_inside.select(weight, 0.0), 0.0).sum(&[0]);
    Ok(sums.reshape(&[batch, rows, columns, channels]).permute(&[0, 3, 1, 2]))
}
