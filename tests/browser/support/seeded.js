// The seeded generator of tests/fixtures/make/common.py, so that inputs and weights need not be stored.

/** FNV-1a. */
function seedOf(text) {
  let seed = 0x811c9dc5;
  for (const byte of new TextEncoder().encode(text)) seed = Math.imul(seed ^ byte, 0x01000193);
  return seed;
}

/** A function from a position to a number in [0, 1). */
export function uniform(key) {
  const seed = seedOf(key);
  return (index) => {
    let x = (Math.imul(index, 0x9e3779b9) + seed) | 0;
    x = Math.imul(x ^ (x >>> 16), 0x7feb352d);
    x = Math.imul(x ^ (x >>> 15), 0x846ca68b);
    return ((x ^ (x >>> 16)) >>> 9) / 2 ** 23;
  };
}

export const sizeOf = (shape) => shape.reduce((size, length) => size * length, 1);

export function floats(key, shape, low = -1, high = 1) {
  const at = uniform(key);
  return { data: new Float32Array(sizeOf(shape)).map((_, i) => low + (high - low) * at(i)), shape };
}

export function integers(key, shape, low, high) {
  const at = uniform(key);
  return { data: new Int32Array(sizeOf(shape)).map((_, i) => Math.floor(low + (high - low) * at(i))), shape };
}

/** A plausible weight under one of torch.nn's names. */
export function weight(key, name, shape) {
  if (shape.length > 1) {
    const bound = Math.sqrt(3 / sizeOf(shape.slice(1)));
    return floats(`${key}/${name}`, shape, -bound, bound);
  }
  if (/(weight|running_var)$/.test(name)) return floats(`${key}/${name}`, shape, 0.75, 1.25);
  return floats(`${key}/${name}`, shape, -0.125, 0.125);
}

/** Choices for property tests. */
export function chooser(key) {
  const at = uniform(key);
  let index = 0;
  const below = (limit) => Math.floor(at(index++) * limit);
  return { below, pick: (items) => items[below(items.length)] };
}
