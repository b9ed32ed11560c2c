// Arguments that an operation refuses as it is traced, and how many parts a split gives.
import { assertEqual, assertFails } from "../support/assert.js";
import { filled, i32, runner } from "../support/graphs.js";

/** For a number that is wrong only beside a shape, such as an axis. */
const MISFIT = ["shape", "argument"];

/** Each is a use of the inputs below, the error's code, and words of its message. */
const REFUSED = [
  [({ x, ids }) => x.gather(2, ids), MISFIT, "gather", "2"],
  [({ x, ids }) => x.gather(1, ids.flatten()), "shape", "gather", "[3, 4]"],
  [({ x, ids }) => x.gather(1, ids.tile([2, 1])), "shape", "gather", "[3, 4]"],
  [({ x }) => x.gather(1, [0, 1]), "argument", "gather"],
  [({ x, ids }) => x.scatter(1, ids, x.slice(1, 0, 1)), "shape", "scatter", "[3, 1]"],
  [({ x, ids }) => x.scatterAdd(1, ids, x.flatten()), "shape", "scatterAdd", "[12]"],
  [({ ids }) => ids.oneHot(-2), MISFIT, "oneHot"],
  [({ x }) => x.cumsum(), "argument", "cumsum", "axis"],
  [({ x }) => x.cumsum(-3), MISFIT, "cumsum", "-3"],
  [({ x }) => x.sort(0, "yes").values, "argument", "descending"],
  [({ x }) => x.topk(5).values, MISFIT, "topk", "5"],
  [({ x }) => x.topk(1.5).values, "argument", "topk", "1.5"],
  [({ x }) => x.split([1, 2], 1)[0], MISFIT, "split", "4"],
  [({ x }) => x.split(0)[0], MISFIT, "split"],
  [({ x }) => x.chunk(0)[0], MISFIT, "chunk"],
  [({ x }) => x.tile([-1, 2]), MISFIT, "tile"],
  [({ x }) => x.tile([1e5, 1e5]), "limit"],
  [({ x }) => x.roll(0.5, 0), "argument", "roll"],
  [({ x }) => x.flatten().tril(), "shape", "tril", "[12]"],
  [({ x }) => x.flatten(1, 0), MISFIT, "flatten"],
  [({ x }) => x.flatten().pad([[12, 0]], "reflect"), MISFIT, "pad", "reflect"],
  [({ x }) => x.flatten().pad([[1, 1]], "mirror"), "argument", "mirror", "reflect"],
  [({ x }) => x.variance(0, false, "1"), "argument", "correction"],
  [({ x }) => x.prod([0, 0]), MISFIT, "prod"],
  [({ x }) => x.flatten().normalize(), MISFIT, "normalize"],
  [({ x }) => x.floorDiv(x.transpose(0, 1)), "shape", "floorDiv", "[4, 3]"],
  [({ x }) => x.clamp(null), "argument", "clamp"],
  [({ x }) => x.slice(0, 0, 0).argmax(), MISFIT, "argmax"],
  [({ x }) => x.interpolate([2, 2]), "shape", "interpolate", "[3, 4]"],
  [({ image }) => image.interpolate([0, 2]), MISFIT, "interpolate"],
  [({ image }) => image.interpolate([2, 2], { mode: "area" }), "argument", "area", "bicubic"],
  [({ image }) => image.interpolate([2, 2], { alignCorners: true }), "argument", "alignCorners", "nearest"],
  [({ image }) => image.interpolate([2, 2], { antialias: true }), "argument", "antialias", "nearest"],
  [({ image }) => image.gridSample(image), "shape", "gridSample", "[2, 2, 4, 4]"],
  [({ image }, g) => image.gridSample(g.full([3, 4, 4, 2], 0)), "shape", "gridSample", "[3, 4, 4, 2]"],
  [({ image }, g) => image.gridSample(g.full([2, 4, 4, 2], 0), { padding: "wrap" }), "argument", "wrap", "border"],
  [({ image }) => image.adaptiveAvgPool2d(-1), MISFIT, "adaptiveAvgPool2d"],
  [({ image }) => image.conv2d(image, { padding: "same", stride: 2 }), "argument", "same", "stride"],
  [({ image }) => image.convTranspose2d(image, { padding: "same" }), "argument", "same"],
  [
    ({ image }) => image.tile([1, 3, 1, 1]).attention(image.tile([1, 2, 1, 1]), image.tile([1, 2, 1, 1])),
    "shape",
    "attention",
  ],
  [({ x }) => x.crossEntropy(x.transpose(0, 1)), "shape", "crossEntropy", "[4, 3]"],
  [({ x }) => x.crossEntropy(x, { weight: x.sum(1) }), "shape", "weight", "[3]"],
  [({ x }) => x.crossEntropy(x, { labelSmoothing: 1.5 }), "argument", "labelSmoothing"],
  [({ x }) => x.binaryCrossEntropy(x, { posWeight: x.sum(1) }), "shape", "[3]"],
  [({ x }) => x.mse(x, { reduction: "average" }), "argument", "average", "mean"],
  [({ x }) => x.l1(x.sum(1, true)), "shape", "l1", "[3, 1]"],
  [({ x }) => x.huber(x, { delta: 0 }), "argument", "delta"],
  [({ x }, g) => g.einsum("ij,jk->ik", [x, x]), "shape", "einsum", "j"],
  [({ x }, g) => g.einsum("ij,jk->ik", [x]), MISFIT, "einsum"],
  [({ x }, g) => g.einsum("ijk->i", [x]), MISFIT, "einsum", "ijk"],
  [({ x }, g) => g.einsum("ii", [x]), "shape", "einsum"],
  [({ x }, g) => g.einsum("ij->iz", [x]), "argument", "einsum", "z"],
  [({ x }, g) => g.einsum("ij->ii", [x]), "argument", "einsum"],
  [({ x }, g) => g.einsum("i1->i", [x]), "argument", "einsum"],
  [({ x }, g) => g.einsum("...i...->i", [x]), "argument", "einsum"],
];

export default function (test, { rlx, backend }) {
  const run = runner(rlx, { backend });
  const inputs = { x: filled([3, 4], 1), ids: i32([0, 1, 2, 0, 1, 2], [3, 2]), image: filled([2, 2, 4, 4], 1) };

  for (const [use, ...expected] of REFUSED) {
    test(`refused: ${String(use).replace(/^.*?=>\s*/s, "")}`, async () => {
      await assertFails(() => run(inputs, (values, g) => ({ y: use(values, g) })), ...expected);
    });
  }

  test("split and chunk give PyTorch's parts, which may be fewer than were asked for", async () => {
    const sizes = async (length, cut) => {
      const parts = await run({ x: filled([length], 0) }, ({ x }) => ({ ...cut(x) }));
      return Object.values(parts).map(({ shape }) => shape[0]);
    };
    assertEqual(await sizes(7, (x) => x.split(3)), [3, 3, 1]);
    assertEqual(await sizes(7, (x) => x.split(9)), [7]);
    assertEqual(await sizes(0, (x) => x.split(2)), [0]);
    assertEqual(await sizes(6, (x) => x.chunk(4)), [2, 2, 2]);
    assertEqual(await sizes(2, (x) => x.chunk(5)), [1, 1]);
  });
}
