// Circular and hyperbolic functions. The composed ones keep their precision near 0, and overflow no sooner than
// their results do.
import type { Graph } from "../../graph/graph.js";
import type { Value } from "../../graph/value.js";
import type { Operator } from "../call.js";
import { map } from "./elementwise.js";

/** From here on, x² ± 1 is x² in f32. */
const LARGE = 1 << 13;

const oneMinus = (x: Value) => x.neg().add(1);
/** Unlike `abs`, it has a slope of 1 at 0, so that a smooth function of it keeps its gradient there. */
const magnitude = (x: Value, g: Graph) => g.where(x.lt(0), x.neg(), x);

function asin(x: Value): Value {
  const cosine = oneMinus(x).sqrt().mul(x.add(1).sqrt());
  return x.div(cosine.add(1)).atan().mul(2);
}

function acos(x: Value, g: Graph): Value {
  const size = magnitude(x, g);
  const acute = oneMinus(size).sqrt().div(size.add(1).sqrt()).atan().mul(2);
  return g.where(x.lt(0), acute.neg().add(Math.PI), acute);
}

/** log(2x) where x is large. Neither form is given the other's arguments, or it could put NaN in the gradient. */
function logarithmicIfLarge(x: Value, g: Graph, otherwise: (x: Value) => Value): Value {
  const isLarge = x.gt(LARGE);
  return g.where(isLarge, g.where(isLarge, x, LARGE).log().add(Math.LN2), otherwise(g.where(isLarge, LARGE, x)));
}

function asinh(x: Value, g: Graph): Value {
  const moderate = (y: Value) => y.add(y.square().div(y.square().add(1).sqrt().add(1))).log1p();
  const size = logarithmicIfLarge(magnitude(x, g), g, moderate);
  return g.where(x.lt(0), size.neg(), size);
}

function acosh(x: Value, g: Graph): Value {
  return logarithmicIfLarge(x, g, (y) => y.sub(1).sqrt().mul(y.add(1).sqrt()).add(y.sub(1)).log1p());
}

const atanh = (x: Value) => x.log1p().sub(x.neg().log1p()).mul(0.5);

/** sinh(x / 2), from which sinh and cosh both follow. */
const sinhOfHalf = (x: Value) => x.mul(0.5).expm1().sub(x.mul(-0.5).expm1()).mul(0.5);
const sinh = (x: Value) => sinhOfHalf(x).mul(x.mul(0.5).exp().add(x.mul(-0.5).exp()));
const cosh = (x: Value) => sinhOfHalf(x).square().mul(2).add(1);

const unary = (onDevice: (x: Value, g: Graph) => Value, onHost: (x: number) => number) =>
  map(1, ([x], { g }) => onDevice(x, g), onHost);

export const TRIGONOMETRY: Record<string, Operator> = {
  Sin: unary((x) => x.sin(), Math.sin),
  Cos: unary((x) => x.cos(), Math.cos),
  Tan: unary((x) => x.tan(), Math.tan),
  Asin: unary(asin, Math.asin),
  Acos: unary(acos, Math.acos),
  Atan: unary((x) => x.atan(), Math.atan),
  Sinh: unary(sinh, Math.sinh),
  Cosh: unary(cosh, Math.cosh),
  Asinh: unary(asinh, Math.asinh),
  Acosh: unary(acosh, Math.acosh),
  Atanh: unary(atanh, Math.atanh),
};
