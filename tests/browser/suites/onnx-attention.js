// Which spellings of attention the importer fuses. Each is compared with the same graph whose probabilities are also
// an output, which keeps the plain steps. The operators' own cases check those against onnxruntime.
import { assert, assertEqual, assertFails } from "../support/assert.js";
import { assertAllMatch, assertMatches } from "../support/expected.js";
import { f32, i32, mapValues, parseExplanation, using } from "../support/graphs.js";
import { gradientsOfStep } from "../support/networks.js";
import { BOOL, INT32, onnxFile } from "../support/onnx-writer.js";
import { loadCases } from "../support/onnx.js";
import { floats, integers } from "../support/seeded.js";

const LOWEST = -3.4028234663852886e38;
const [FLOAT, FLOAT16] = [1, 10];

const scalar = (value) => f32([value], []);
const CONSTANTS = {
  ...mapValues({ zero: 0, half: 0.5, three: 3, mild: -2, hidden: -1e4, lowest: LOWEST, never: -Infinity }, scalar),
  last: i32([-1]),
};

/** Query 2 sees no key. */
const keep = integers("keep", [2, 1, 7, 9], 0, 2);
keep.data.fill(0, 18, 27);
const OPERANDS = {
  q: floats("q", [2, 3, 7, 5], -2, 2),
  kt: floats("kt", [2, 3, 5, 9], -2, 2),
  v: floats("v", [2, 3, 9, 5]),
  bias: floats("bias", [2, 1, 1, 9], -2, 2),
  keep,
};
const hiding = (fill) => ({ data: Float32Array.from(keep.data, (bit) => (bit ? 0 : fill)), shape: keep.shape });

/** A chain of steps, in which "_" is the result of the step before. A step's result may be named as in `s = Add`. */
const SCORES = "MatMul q kt";
const REST = "p = Softmax _; MatMul _ v";
const GUARDED = "p = Softmax _; IsNaN p; Where _ zero p; MatMul _ v";
const FUSED = {
  "no scale and no mask": [`${SCORES}; ${REST}`],
  "BERT's Div and Add": [`${SCORES}; Div _ three; Add _ bias; ${REST}`],
  "operands in the other order": [`${SCORES}; Mul half _; Add bias _; ${REST}`],
  "scaled queries and keys": [`a = Mul half q; b = Div kt three; MatMul a b; Add _ bias; ${REST}`],
  "a scale that comes from the shape": [
    `Shape q; Gather _ last; Cast _ to=${FLOAT}; r = Sqrt _; Div q r; MatMul _ kt; ${REST}`,
  ],
  "queries times a tensor": [`Mul q q; MatMul _ kt; ${REST}`],
  "copies on the way": [
    `${SCORES}; Cast _ to=${FLOAT16}; p = Softmax _ axis=3; Cast _ to=${FLOAT}; Dropout _; Identity _; MatMul _ v`,
  ],
  "rows of the lowest f32": [`${SCORES}; Add _ bias; ${REST}`, { bias: hiding(LOWEST) }],
  "rows of -Infinity, and IsNaN": [`${SCORES}; Add _ bias; ${GUARDED}`, { bias: hiding(-Infinity) }],
  "Where with -Infinity, and IsNaN": [`${SCORES}; Where keep _ never; ${GUARDED}`],
  "Where with a finite fill": [`${SCORES}; Where keep _ hidden; ${REST}`],
  "masked_fill's Where": [`${SCORES}; Where keep lowest _; ${REST}`],
  "Where with one condition": [`${SCORES}; Where keep _ lowest; ${REST}`, { keep: i32([0], []) }],
  "GPT-2's Where and Add": [`${SCORES}; Div _ three; Where keep _ lowest; Add _ bias; ${REST}`],
  "two Adds": [`${SCORES}; Add _ bias; Add _ bias; ${REST}`],
  "broadcast batches": [`${SCORES}; ${REST}`, { kt: floats("kt", [5, 9]), v: floats("v", [3, 9, 4]) }],
  "the last axis in opset 11": [`${SCORES}; p = Softmax _ axis=3; MatMul _ v`, {}, 11],
};
const PLAIN = {
  "another axis": [`${SCORES}; p = Softmax _ axis=2; MatMul _ v`],
  "opset 11's default axes": [`${SCORES}; ${REST}`, {}, 11],
  "a scale for each key": [`${SCORES}; Mul _ bias; ${REST}`],
  "a scale that is an input": [`${SCORES}; Mul _ bias; ${REST}`, { bias: scalar(0.5) }],
  "a scale after the mask": [`${SCORES}; Add _ bias; Mul _ half; ${REST}`],
  "a constant over the scores": [`${SCORES}; Div three _; ${REST}`],
  "scores added to themselves": [`${SCORES}; Add _ _; ${REST}`],
  "a mask that is larger than the scores": [`${SCORES}; Add _ bias; ${REST}`, { bias: floats("b", [2, 1, 1, 1, 9]) }],
  "a fill that hides nothing": [`${SCORES}; Where keep _ mild; ${REST}`],
  "a fill that is a tensor": [`${SCORES}; Where keep _ bias; ${REST}`],
  "a fill of -10000 among other masks": [`${SCORES}; Where keep _ hidden; Add _ bias; ${REST}`],
  "NaN replaced by another number": [`${SCORES}; p = Softmax _; IsNaN p; Where _ half p; MatMul _ v`],
  "a cast to integers": [`${SCORES}; Cast _ to=${INT32}; Cast _ to=${FLOAT}; ${REST}`],
  "scores with another reader": [`s = ${SCORES}; p = Softmax s; y = MatMul p v; ReduceMax s; Add y _`],
  "values that are the scores": [`s = ${SCORES}; p = Softmax s; MatMul p s`, { q: floats("q", [2, 3, 9, 5]) }],
  "one query as a vector": [`${SCORES}; ${REST}`, { q: floats("q", [5]), kt: floats("kt", [5, 9]) }],
  "values as a vector": [`${SCORES}; ${REST}`, { v: floats("v", [9]) }],
};

function nodesOf(chain) {
  let previous;
  return chain.split("; ").map((step, at) => {
    const [, name = `t${at}`, op, rest] = /^(?:(\w+) = )?(\w+) (.*)$/.exec(step);
    const words = rest.split(" ").map((word) => (word === "_" ? [previous] : word.split("=")));
    const inputs = words.filter((word) => word.length === 1).flat();
    const attributes = words.filter((word) => word.length === 2).map(([key, value]) => [key, JSON.parse(value)]);
    return [op, inputs, (previous = name), Object.fromEntries(attributes)];
  });
}

/** The file, and the inputs that it reads. Its first output is `out`. */
function graphOf([chain, changes, opset], moreOutputs = [], weights = {}) {
  const nodes = nodesOf(`${chain}; out = Identity _`);
  const read = (tensors) =>
    Object.fromEntries(Object.entries(tensors).filter(([name]) => nodes.some((node) => node[1].includes(name))));
  const given = read({ ...OPERANDS, ...changes });
  for (const name of Object.keys(weights)) delete given[name];
  const inputs = Object.entries(given).map(([name, { data, shape }]) => ({
    name,
    type: data instanceof Int32Array ? BOOL : FLOAT,
    shape: shape.map((_, axis) => `${name}${axis}`),
  }));
  const initializers = read({ ...CONSTANTS, ...weights });
  return { file: onnxFile({ inputs, nodes, outputs: ["out", ...moreOutputs], initializers, opset }), given };
}

const fusedKernels = (explanation) => parseExplanation(explanation).kinds.filter((kind) => kind === "attention").length;

export default async function (test, { rlx, backend }) {
  const withModel = async (file, body) => using(await rlx.loadOnnx(file, { backend }), body);
  const run = ({ file, given }) =>
    withModel(file, async (model) => ({ ...(await model.run(given)), fused: fusedKernels(model.explain(given)) > 0 }));

  for (const [spellings, isFused] of [
    [FUSED, true],
    [PLAIN, false],
  ]) {
    for (const [name, spelling] of Object.entries(spellings)) {
      test(`${isFused ? "fused" : "plain"}: ${name}`, async () => {
        const [own, plain] = [await run(graphOf(spelling)), await run(graphOf(spelling, ["p"]))];
        assert(plain.out.data.every(Number.isFinite), "the plain steps are not finite");
        assertMatches(own.out, plain.out, "the output");
        assertEqual([own.fused, plain.fused], [isFused, false], "whether it is fused");
      });
    }
  }

  test("two layers with a softmax between them are not attention", async () => {
    const weights = { kt: floats("kt", [5, 9]), v: floats("v", [9, 5]) };
    assertEqual((await run(graphOf([`${SCORES}; ${REST}`], [], weights))).fused, false);
  });

  test("shapes that MatMul refuses are refused, though attention would group the heads", async () => {
    const grouped = { q: floats("q", [4, 7, 5]), kt: floats("kt", [2, 5, 9]), v: floats("v", [2, 9, 5]) };
    await assertFails(() => run(graphOf([`${SCORES}; ${REST}`, grouped])), "shape", "MatMul");
  });

  test("gradients are those of the plain steps, also in a row that a Where hides", async () => {
    const operands = "v = MatMul q w; kt = Transpose v perm=[0,2,1]; keep = Less limit zero";
    const chain = `${operands}; ${SCORES}; Where keep _ lowest; ${REST}`;
    const limit = floats("limit", [7, 7]);
    limit.data.fill(1, 14, 21);
    const [q, initializers] = [floats("q", [2, 7, 5]), { ...CONSTANTS, w: floats("w", [5, 5]), limit }];
    const step = (moreOutputs) => {
      const nodes = nodesOf(`${chain}; out = Identity _`);
      const inputs = [{ name: "q", shape: ["batch", 7, 5] }];
      const file = onnxFile({ inputs, nodes, outputs: ["out", ...moreOutputs], initializers });
      return withModel(file, async (model) => ({
        fused: fusedKernels(model.explain({ q })) > 0,
        ...(await gradientsOfStep(model.asModel(), (y) => y.square().sum(), q)),
      }));
    };
    const [own, plain] = [await step([]), await step(["p"])];
    assertAllMatch(own.gradients, plain.gradients);
    assertEqual([own.fused, plain.fused], [true, false], "whether it is fused");
  });

  for (const name of ["transformer, torchscript", "transformer, dynamo"]) {
    test(`PyTorch's export is fused: ${name}`, async () => {
      const { model: file, inputs } = (await loadCases("onnx-models.json.gz"))[name];
      await withModel(file, (model) => assertEqual(fusedKernels(model.explain(inputs)), model.operators.Softmax));
    });
  }

  test("Xenova's MiniLM is fused in each layer, and gives what the safetensors file gives", async () => {
    const options = { backend, cache: false };
    const [inputIds, tokenTypeIds] = [integers("ids", [2, 70], 1000, 2000), integers("types", [2, 70], 0, 2)];
    const attentionMask = integers("mask", [2, 70], 1, 2);
    attentionMask.data.fill(0, 100);
    const expected = await using(
      await rlx.loadBert("/models/sentence-transformers/all-MiniLM-L6-v2/", options),
      (bert) => bert.forward({ inputIds, attentionMask, tokenTypeIds }),
    );
    await using(await rlx.loadOnnx("/models/Xenova/all-MiniLM-L6-v2/", options), async (model) => {
      const inputs = { input_ids: inputIds, attention_mask: attentionMask, token_type_ids: tokenTypeIds };
      assertMatches((await model.run(inputs)).last_hidden_state, expected, "the hidden state");
      assertEqual(fusedKernels(model.explain(inputs)), 6, "fused kernels");
    });
  });
}
