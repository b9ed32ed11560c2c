// Axes and pairs as the core reads them, for attributes that it has accepted already.

export const range = (length: number): number[] => Array.from({ length }, (_, at) => at);

export const axisOf = (axis: number, rank: number): number => (axis < 0 ? axis + rank : axis);

/** A bare number is a list of one. */
export const listOf = (given: readonly number[] | number): number[] =>
  typeof given === "number" ? [given] : [...given];

/** Of a reduction, where an empty list means all. A scalar has none. */
export function axesOf(given: readonly number[] | number, rank: number): number[] {
  const axes = listOf(given);
  return axes.length === 0 || rank === 0 ? range(rank) : axes.map((axis) => axisOf(axis, rank));
}

/** A height and a width, or with one axis the width alone. */
export function sidesOf(pair: readonly number[] | number, axes = 2): number[] {
  const list = listOf(pair);
  return [list[0], list.at(-1)!].slice(2 - axes);
}
