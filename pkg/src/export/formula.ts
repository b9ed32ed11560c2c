// Finds how a number follows from the sizes of the open axes, given its value at many of them.
import { range } from "./axes.js";
import type { Builder, Element, Wire } from "./builder.js";
import type { Sizes } from "./draft.js";

/** A factor, times each axis's size to a power. */
interface Term {
  factor: number;
  powers: number[];
}

/** The sum of the terms, over the divisor. For an integer, every number in it is whole, and it is rounded down. */
export interface Formula {
  terms: Term[];
  divisor: number;
  /** Added after the rounding, since ONNX would round a negative quotient up. */
  offset?: number;
}

export interface Point {
  sizes: Sizes;
  value: number;
}

/** More than an f32's rounding, and far less than the step between neighbouring sizes. */
const TOLERANCE = 1e-6;
const LARGEST_DIVISOR = 1024;
/** The largest stride whose every remainder is among the sizes that are tried. */
const LARGEST_STRIDE = 8;
/** The most axes in one product. */
const LONGEST_PRODUCT = 3;

const productOf = (powers: number[], sizes: Sizes) => powers.reduce((all, power, at) => all * sizes[at] ** power, 1);

/** The powers of each term that is tried, simplest first. The first is a constant. */
function candidates(axes: number, type: Element): number[][] {
  const none = range(axes).fill(0);
  const products = [none];
  for (const powers of products) {
    if (powers.filter(Boolean).length === LONGEST_PRODUCT) break;
    for (let axis = powers.findLastIndex(Boolean) + 1; axis < axes; axis++) products.push(powers.with(axis, 1));
  }
  const squares = products.flatMap((powers) => range(axes).flatMap((at) => (powers[at] ? [powers.with(at, 2)] : [])));
  const raised = (power: number) => products.slice(1).map((powers) => powers.map((own) => own * power));
  return [...products, ...squares, ...(type === "float" ? [-1, 0.5, -0.5].flatMap(raised) : [])];
}

/** The factors that these one or two terms would need, from the first point and the one that tells the most beside it. */
function factorsOf(terms: number[][], points: Point[]): number[] {
  const rows = points.map(({ sizes, value }) => [...terms.map((powers) => productOf(powers, sizes)), value]);
  if (terms.length === 1) return [rows[0][1] / rows[0][0]];
  const [a, b, value] = rows[0];
  const determinant = (row: number[]) => a * row[1] - b * row[0];
  const other = rows.reduce((best, row) => (Math.abs(determinant(row)) > Math.abs(determinant(best)) ? row : best));
  return [value * other[1] - b * other[2], a * other[2] - value * other[0]].map((top) => top / determinant(other));
}

function formulaWith(terms: number[][], points: Point[], type: Element): Formula | undefined {
  const factors = factorsOf(terms, points);
  const sumAt = (own: number[], sizes: Sizes) =>
    terms.reduce((sum, powers, at) => sum + own[at] * productOf(powers, sizes), 0);
  const formulaOf = (own: number[], divisor: number) => ({
    terms: terms.map((powers, at) => ({ powers, factor: own[at] })),
    divisor,
  });
  const allowed = (value: number) => (type === "float" ? TOLERANCE * Math.abs(value) : TOLERANCE);
  if (!points.every(({ sizes, value }) => Math.abs(sumAt(factors, sizes) - value) <= allowed(value))) return undefined;

  // A fraction is best for a float too: 21 / 7 is 3, but 21 times the f32 nearest to 1 / 7 is not.
  for (let divisor = 1; divisor <= LARGEST_DIVISOR; divisor++) {
    const whole = factors.map((factor) => Math.round(factor * divisor));
    if (whole.some((factor, at) => Math.abs(factor - factors[at] * divisor) > allowed(factor))) continue;
    const isExact = ({ sizes, value }: Point) => Math.fround(sumAt(whole, sizes) / divisor) === Math.fround(value);
    if (points.every(isExact)) return formulaOf(whole, divisor);
  }
  return type === "float" ? formulaOf(factors, 1) : undefined;
}

/** What a stride leaves of one axis. The points must have every remainder, or they would not show where it steps up. */
function stridedFormula(points: Point[], axis: number): Formula | undefined {
  const none = points[0].sizes.map(() => 0);
  for (let divisor = 2; divisor <= LARGEST_STRIDE; divisor++) {
    if (new Set(points.map(({ sizes }) => sizes[axis] % divisor)).size < divisor) continue;
    for (const added of range(divisor)) {
      const offsets = points.map(({ sizes, value }) => value - Math.floor((sizes[axis] + added) / divisor));
      if (new Set(offsets).size > 1) continue;
      const terms = [
        { factor: 1, powers: none.with(axis, 1) },
        { factor: added, powers: none },
      ];
      return { terms, divisor, offset: offsets[0] };
    }
  }
  return undefined;
}

/** A formula of one or two terms that holds at every point, if there is one. */
export function fit(points: Point[], type: Element): Formula | undefined {
  const [{ sizes, value }] = points;
  const all = candidates(sizes.length, type);
  if (points.every((point) => Object.is(point.value, value))) {
    return { terms: [{ factor: value, powers: all[0] }], divisor: 1 };
  }
  const pairs = all.flatMap((powers, at) => all.slice(at + 1).map((other) => [powers, other]));
  for (const terms of [...all.map((powers) => [powers]), ...pairs]) {
    const formula = formulaWith(terms, points, type);
    if (formula) return formula;
  }
  return type === "float" ? undefined : sizes.map((_, axis) => stridedFormula(points, axis)).find(Boolean);
}

/** Adds the nodes that compute it, as a list of one number. `sizes` are such lists too. */
export function computed(b: Builder, { terms, divisor, offset }: Formula, type: Element, sizes: Wire[]): Wire {
  const number = (value: number) => b.constant([value], [1], type);
  const raised = (size: Wire, power: number) => {
    if (power === 1) return size;
    return power === 2 ? b.add("Mul", [size, size]) : b.add("Pow", [size, number(power)]);
  };
  const termOf = ({ factor, powers }: Term) => {
    const parts = powers.flatMap((power, axis) => (power ? [raised(b.cast(sizes[axis], type), power)] : []));
    if (factor !== 1 || parts.length === 0) parts.push(number(factor));
    return parts.reduce((product, part) => b.add("Mul", [product, part]));
  };
  const sum = terms.map(termOf).reduce((total, term) => b.add("Add", [total, term]));
  const quotient = divisor === 1 ? sum : b.add("Div", [sum, number(divisor)]);
  return offset ? b.add("Add", [quotient, number(offset)]) : quotient;
}
