// Pools whose windows are too large to search again for each element, against plain loops.
import { assertEqual, assertNear } from "../support/assert.js";
import { runner } from "../support/graphs.js";
import { floats, integers } from "../support/seeded.js";

/** [shape, kernel, stride, padding] */
const CASES = [
  [
    [1, 1, 600, 600],
    [300, 300],
    [300, 300],
    [0, 0],
  ],
  [
    [2, 4, 13, 11],
    [5, 5],
    [1, 1],
    [2, 2],
  ],
  [
    [2, 3, 20, 23],
    [7, 9],
    [2, 3],
    [3, 1],
  ],
  [
    [1, 8, 2, 90],
    [1, 40],
    [1, 7],
    [0, 20],
  ],
];

/** The pool, and the gradient of its sum weighted by `weights`. */
function reference(isMax, { data, shape }, [, kernel, stride, padding], [, , rows, columns], weights) {
  const [height, width] = shape.slice(2);
  const [y, gradient] = [new Float64Array(weights.length), new Float64Array(data.length)];
  for (let at = 0; at < y.length; at++) {
    const [plane, row, column] = [Math.floor(at / rows / columns), Math.floor(at / columns) % rows, at % columns];
    const [top, left] = [row * stride[0] - padding[0], column * stride[1] - padding[1]];
    const taps = [];
    for (let down = Math.max(top, 0); down < Math.min(top + kernel[0], height); down++) {
      for (let across = Math.max(left, 0); across < Math.min(left + kernel[1], width); across++) {
        taps.push((plane * height + down) * width + across);
      }
    }
    const counted = isMax ? [taps.reduce((best, tap) => (data[tap] > data[best] ? tap : best))] : taps;
    const share = isMax ? 1 : 1 / (kernel[0] * kernel[1]);
    for (const tap of counted) {
      y[at] += share * data[tap];
      gradient[tap] += share * weights[at];
    }
  }
  return { y, gradient };
}

export default function (test, { rlx, backend }) {
  const run = runner(rlx, { backend });
  for (const item of CASES) {
    const [shape, kernel, stride, padding] = item;
    for (const pool of ["maxPool2d", "avgPool2d"]) {
      test(`${pool} ${JSON.stringify(item)}`, async () => {
        // Few distinct values, so that most maxima are tied.
        const x = { data: Float32Array.from(integers("x", shape, -20, 20).data), shape };
        const { y, gradient } = await run({ x }, ({ x }, g) => {
          const y = x[pool](kernel, { stride, padding });
          return { y, gradient: g.grad(y.mul(g.constant(floats("weights", y.shape))).sum(), [x])[0] };
        });
        const expected = reference(pool === "maxPool2d", x, item, y.shape, floats("weights", y.shape).data);
        assertEqual(gradient.shape, shape);
        assertNear(y.data, expected.y, 1e-5, "the pool");
        assertNear(gradient.data, expected.gradient, 1e-5, "the gradient");
      });
    }
  }
}
