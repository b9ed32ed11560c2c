//! Simplifies the gradients that come back through a max pool, of which only each window's maximum has any.

use super::convolution::padded;
use super::fuse::descend;
use crate::ir::{Binary, Prim, Reducer, Value, View, Window, count};
use crate::program::Target;

/// The operands of a `PoolSpread`.
struct Spread<'g> {
    node: Value<'g>,
    window: Window,
    /// What was pooled, and the gradient of the pool's result.
    x: Value<'g>,
    g: Value<'g>,
}

impl<'g> Spread<'g> {
    /// What `value` is, whatever views lie between. It may have been masked by the gradient of a relu before the pool.
    /// The mask then moves to the pool's result, which is smaller.
    fn behind(value: Value<'g>) -> Option<Self> {
        let follow = |value: Value<'g>, view: View| {
            let source = descend(value, view, &|_| true);
            (value.graph.value(source.buffer), source.view)
        };
        let whole = View::dense(value.count());
        let (found, view) = follow(value, whole.clone());
        let is_masked = found.node().prim == Prim::Select;
        let (node, of_spread) = if is_masked { follow(found.input(2), view.clone()) } else { (found, view.clone()) };
        let Prim::PoolSpread(window) = node.node().prim else { return None };
        (of_spread == whole && node.shape() == value.shape()).then_some(())?;
        let (x, g) = (node.input(0), node.input(1));
        if !is_masked {
            return Some(Self { node, window, x, g });
        }
        let condition = found.input(0);
        (condition.node().prim == Prim::Binary(Binary::Le) && found.input(1).filled_with() == Some(0.0))
            .then_some(())?;
        let ((compared, its_view), (pooled, own_view)) = (follow(condition.input(0), view), follow(x, whole));
        (compared.id == pooled.id && its_view == own_view).then_some(())?;
        let maxima = x.apply(Prim::PoolPick(window), &[x], &g.shape());
        Some(Self { node, window, x, g: maxima.le(condition.input(1).filled_with()?).select(g.filled(0.0), g) })
    }

    /// Whether every window lies inside the image.
    fn is_inside(&self) -> bool {
        let fits = |axis: usize| self.window.last_pixel(axis, self.g.size(axis + 1)) < self.x.size(axis + 1) as isize;
        self.window.pad == [0; 2] && fits(0) && fits(1)
    }
}

/// Masks a gradient before it is spread, and sums one for a bias without spreading it.
pub(super) fn simplify(value: Value) -> Option<Value> {
    match &value.node().prim {
        Prim::Permute(axes) => Some(simplify(value.input(0))?.permute(axes)),
        Prim::Select if value.input(2).node().prim.is_spread() => {
            let Spread { node, g, .. } = Spread::behind(value)?;
            let mut inputs = node.inputs();
            inputs[1] = g;
            Some(value.graph.copy(node, &inputs))
        }
        Prim::Reduce(Reducer::Sum) if value.input(0).node().prim.is_spread() && value.shape()[1..3] == [1, 1] => {
            let spread = Spread::behind(value.input(0)).filter(Spread::is_inside)?;
            Some(spread.g.reduce_to(Reducer::Sum, &value.shape()))
        }
        _ => None,
    }
}

/// A convolution's gradient by its weight or its input, from the maxima alone. `shape` is that gradient's. With many
/// channels on both sides, the dense kernels are quicker.
pub(super) fn convolution_gradient<'g>(
    prim: &Prim,
    inputs: &[Value<'g>],
    shape: &[usize],
    target: &Target,
) -> Option<Value<'g>> {
    let (mut window, dy, other, to_image) = match *prim {
        Prim::ConvInput { window, groups: 1 } => (window, inputs[0], inputs[1], true),
        Prim::ConvWeight { window, groups: 1, .. } => (window, inputs[1], inputs[0], false),
        _ => return None,
    };
    let (channels, outputs) = (if to_image { shape[3] } else { shape[2] }, dy.size(3));
    let (run, before) = (window.kernel[1] * channels, window.pad.map(|pad| pad as usize));
    let is_modest = window.dilation == [1; 2] && (0..2).all(|axis| before[axis] < window.kernel[axis]);
    (channels.min(outputs) < target.pooled_channels && is_modest && (!to_image || run % 4 == 0)).then_some(())?;
    let spread = Spread::behind(dy).filter(|spread| spread.is_inside() && count(&spread.window.stride) >= 4)?;

    let image = padded(if to_image { dy.graph.full(shape, 0.0, dy.dtype()) } else { other }, &mut window, &dy.shape());
    let prim = Prim::PooledGradient { convolution: window, pool: spread.window, to_image };
    if to_image {
        let whole = other.permute(&[3, 0, 1, 2]).apply(prim, &[spread.x, spread.g], &image.shape());
        return Some(whole.narrow(1, before[0], shape[1]).narrow(2, before[1], shape[2]));
    }
    let each_image =
        image.apply(prim, &[spread.x, spread.g], &[dy.size(0), outputs, shape[0], run.next_multiple_of(4)]);
    let filters = each_image.narrow(3, 0, run).permute(&[0, 2, 3, 1]).sum(&[0]);
    Some(filters.reshape(shape))
}
