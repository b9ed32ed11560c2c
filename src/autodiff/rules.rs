//! The gradient of each primitive, with PyTorch's choices at ties and kinks.

use std::f64::consts::FRAC_2_SQRT_PI;

use crate::ir::{Binary, Combine, Prim, Reducer, Span, Unary, Value, invert};

/// Given the gradient `g` of `y`, its contribution to the gradient of `y`'s input number `index`.
pub(super) fn input_gradient<'g>(y: Value<'g>, index: usize, g: Value<'g>) -> Option<Value<'g>> {
    let x = y.input(index);
    let shape = x.shape();
    let (first, last) = (y.input(0), y.input(y.node().inputs.len() - 1));
    let weight_of = |window, groups| Prim::ConvWeight { window, groups, chunk: None };
    Some(match (y.node().prim.clone(), index) {
        (Prim::Unary(f), _) => unary(f, x, y, g)?,
        (Prim::Binary(f), _) => binary(f, index, first, last, y, g)?,
        (Prim::Select, 1) => first.select(g, 0.0),
        (Prim::Select, 2) => first.select(g.filled(0.0), g),

        (Prim::Reshape | Prim::Strided(_), _) => g.reshape(&shape),
        (Prim::Expand, _) => g.reduce_to(Reducer::Sum, &shape),
        (Prim::Permute(axes), _) => g.permute(&invert(&axes)),
        (Prim::Slice { axis, start, step }, _) => {
            let back = y.size(axis).saturating_sub(1) * step.unsigned_abs();
            let (g, start) = if step < 0 { (g.flip(axis), start - back) } else { (g, start) };
            g.place(axis, Span { start, step: step.unsigned_abs() }, shape[axis], 0.0)
        }
        (Prim::Place { axis, spans, .. }, _) => {
            g.slice(axis, spans[index].start, shape[axis], spans[index].step as isize)
        }

        (Prim::Reduce(Reducer::Sum), _) => g.expand(&shape),
        (Prim::Reduce(_), _) => {
            let ties = x.eq(y).float();
            ties * (g / ties.reduce_to(Reducer::Sum, &y.shape()))
        }
        (Prim::Matmul { .. }, 0) => g.matmul(last.t()),
        (Prim::Matmul { .. }, _) => first.t().matmul(g),
        (Prim::Conv { window, groups, .. }, 0) => g.apply(Prim::ConvInput { window, groups }, &[last], &shape),
        (Prim::Conv { window, groups, .. }, _) => first.apply(weight_of(window, groups), &[g], &shape),
        (Prim::ConvInput { window, groups }, 0) => g.apply(Prim::Conv { window, groups, chunk: None }, &[last], &shape),
        (Prim::ConvInput { window, groups }, _) => g.apply(weight_of(window, groups), &[first], &shape),
        (Prim::ConvWeight { window, groups, .. }, 0) => last.apply(Prim::ConvInput { window, groups }, &[g], &shape),
        (Prim::ConvWeight { window, groups, .. }, _) => {
            first.apply(Prim::Conv { window, groups, chunk: None }, &[g], &shape)
        }
        (Prim::PoolPick(window), 1) => first.apply(Prim::PoolSpread(window), &[g], &shape),
        (Prim::PoolSpread(window), 1) => first.apply(Prim::PoolPick(window), &[g], &shape),
        (Prim::Gather { axis }, 0) => g.scatter(axis, last, shape[axis], Combine::Add),
        (Prim::Scatter { axis, combine: Combine::Add }, 0) => g.gather(axis, last),
        _ => return None,
    })
}

fn unary<'g>(f: Unary, x: Value<'g>, y: Value<'g>, g: Value<'g>) -> Option<Value<'g>> {
    Some(match f {
        Unary::Neg => -g,
        Unary::Abs => g * x.unary(Unary::Sign),
        Unary::Exp => g * y,
        Unary::Expm1 => g * x.exp(),
        Unary::Log => g / x,
        Unary::Log1p => g / (x + 1.0),
        Unary::Sqrt => g / (y * 2.0),
        Unary::Sin => g * x.unary(Unary::Cos),
        Unary::Cos => -g * x.unary(Unary::Sin),
        Unary::Atan => g / (x * x + 1.0),
        Unary::Erf => g * (-(x * x)).exp() * FRAC_2_SQRT_PI,
        Unary::Tanh => g * (1.0 - y * y),
        Unary::Sigmoid => g * y * (1.0 - y),
        // Reading y and not x lets the forward pass keep only its result.
        Unary::Relu => y.le(0.0).select(g.filled(0.0), g),
        Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Round | Unary::IsNan | Unary::SortKey | Unary::Cast => {
            return None;
        }
    })
}

fn binary<'g>(f: Binary, index: usize, a: Value<'g>, b: Value<'g>, y: Value<'g>, g: Value<'g>) -> Option<Value<'g>> {
    let (this, other) = if index == 0 { (a, b) } else { (b, a) };
    let zero = g.filled(0.0);
    Some(match (f, index) {
        (Binary::Add, _) | (Binary::Sub | Binary::Rem, 0) => g,
        (Binary::Sub, _) => -g,
        (Binary::Mul, _) => g * other,
        (Binary::Div, 0) => g / b,
        (Binary::Div, _) => -(g * y / b),
        (Binary::Rem, _) => -g * ((a - y) / b).unary(Unary::Round),
        (Binary::Pow, 0) => b.eq(0.0).select(zero, g * b * a.binary(Binary::Pow, b - 1.0)),
        (Binary::Pow, _) => (a.eq(0.0) * zero.le(b)).select(zero, g * y * a.log()),
        (Binary::Max, _) => this.lt(other).select(zero, this.eq(other).select(g * 0.5, g)),
        (Binary::Min, _) => this.gt(other).select(zero, this.eq(other).select(g * 0.5, g)),
        _ => return None,
    })
}
