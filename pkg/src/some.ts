// One value, or several by name: the form of a model's inputs, its outputs and its targets.
import type { Named, Some } from "./types.js";

/** Tensors, Values and Variables all have a shape. Named ones may be called "shape" or "data", but are no arrays. */
export function isNamed<T>(some: Some<T>): some is Named<T> {
  if (typeof some !== "object" || !some || Symbol.iterator in some) return false;
  const { shape, data } = some as Named<unknown>;
  return !Array.isArray(shape) && !Array.isArray(data) && !ArrayBuffer.isView(data);
}

export function mapNamed<T, U>(named: Named<T>, change: (item: T, name: string) => U): Named<U> {
  return Object.fromEntries(Object.entries(named).map(([name, item]) => [name, change(item, name)]));
}

export function mapSome<T, U>(some: Some<T>, change: (item: T, name?: string) => U): Some<U> {
  return isNamed(some) ? mapNamed(some, change) : change(some);
}

export const itemsOf = <T>(some: Some<T>): T[] => (isNamed(some) ? Object.values(some) : [some]);

/** So that the order in which a caller wrote the names does not make a new plan. */
export function sorted<T>(named: Named<T>): Named<T> {
  return Object.fromEntries(Object.entries(named).sort(([a], [b]) => (a < b ? -1 : 1)));
}
