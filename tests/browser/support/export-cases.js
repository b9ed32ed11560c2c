// The models that exportOnnx is tried on: by Rlx's own importer in suites/export.js, and by onnxruntime in
// tests/hub/export.mjs. Each case makes a model, and gives batches on which the file must agree with it.
import { assertMatches, fetchFile } from "./expected.js";
import { f32, i32, mapValues, using } from "./graphs.js";
import { convNet, everyLayer } from "./networks.js";
import { loadCases } from "./onnx.js";
import { floats, integers, weight } from "./seeded.js";
import { architectures, batchOf, casesOf, filesOf, inputsOf } from "./tiny-hub.js";

/** None of these batch sizes but 1 is among those that an export traces. */
const BATCHES = [1, 9];
const evaluate = (source, names) => new Function(...Object.keys(names), `return ${source};`)(...Object.values(names));

/** Fresh norms and biases are ones and zeros, behind which a mistake could hide. */
export async function withSeededWeights(model) {
  const all = Object.entries(await model.weights()).filter(([, { data }]) => data instanceof Float32Array);
  model.setWeights(Object.fromEntries(all.map(([name, { shape }]) => [name, weight("export", name, shape)])));
  return model;
}

/** Fails unless `run`, given a batch by name, gives the model's own results. */
export async function assertAgrees(model, batch, run) {
  const own = await model.predict(batch);
  const given = Object.entries(batch.data ? { x: batch } : batch).filter(([, tensor]) => tensor);
  const results = await run(Object.fromEntries(given));
  for (const [name, tensor] of Object.entries(own.data ? { output: own } : own)) {
    const largest = tensor.data.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0);
    assertMatches(results[name], { ...tensor, largest }, name, { floor: 1e-2 });
  }
}

/** Each row of tests/fixtures/operations.txt, on the first example of a batch. */
export async function operationCases() {
  const lines = (await (await fetchFile("operations.txt")).text()).split("\n");
  const rows = lines.map((line) => line.trim().replace(/\s+/g, " ")).filter((row) => row && !row.startsWith("#"));
  return rows.map((row) => {
    const [expression, source] = row.split("|");
    const make = (rlx, options) => {
      let index = 0;
      const key = () => `${row}/${index++}`;
      const tensors = evaluate(`[${source}]`, {
        rand: (...shape) => floats(key(), shape, -2, 2),
        span: (low, high, ...shape) => floats(key(), shape, low, high),
        ints: (low, high, ...shape) => integers(key(), shape, low, high),
        whole: (low, high, ...shape) => f32(integers(key(), shape, low, high).data, shape),
        f32: (...values) => f32(values),
        i32: (...values) => i32(values),
      });
      const given = Object.fromEntries(
        (tensors.length > 0 ? tensors : [f32([0])]).map((own, at) => ["abcde"[at], own]),
      );
      const inputs = mapValues(given, ({ data, shape }) => ({
        shape,
        dtype: data instanceof Int32Array ? "i32" : "f32",
      }));
      const forward = (all, { g }) =>
        evaluate(expression, { ...mapValues(all, (x) => x.slice(0, 0, 1).squeeze(0)), g });
      const batch = mapValues(given, ({ data, shape }) => ({ data, shape: [1, ...shape] }));
      return { model: rlx.model(forward, { inputs, ...options }), batches: [batch] };
    };
    return { name: row, make };
  });
}

/** A function of one input, whose named axes are tried at two sizes. */
function ofInput(name, input, forward, { sizes, operators } = {}) {
  const shapeOf = (batch) => [
    batch,
    ...input.map((axis) => sizes?.[axis] ?? (typeof axis === "string" ? 15 - batch : axis)),
  ];
  const make = async (rlx, options) => ({
    model: await withSeededWeights(rlx.model(forward, { input, ...options })),
    batches: BATCHES.map((batch) => floats(name, shapeOf(batch), -2, 2)),
  });
  return { name, sizes, operators, make };
}

const positions = (length) => ({ data: Float32Array.from({ length }, (_, at) => 3 + at / 2), shape: [length, 1] });

/** Graphs in which the batch's size, or another open one, is a number. */
export const SIZE_CASES = [
  ofInput("a reshape of the batch", [4, 6], (x) =>
    x
      .reshape([x.shape[0] * 2, 3, 4])
      .sum(0)
      .add(x.flatten().max()),
  ),
  ofInput("two open axes in one", ["time", 4], (x) => x.flatten(0, 1).tanh().reshape([x.shape[0], 2, -1, 2])),
  ofInput("a count as a factor", ["time", 2], (x) =>
    x
      .sum([0, 1])
      .div(x.shape[0])
      .mul(x.shape[1] ** -0.5),
  ),
  ofInput("a length less one", ["time"], (x) => x.slice(1, 1).sub(x.slice(1, 0, x.shape[1] - 1))),
  {
    name: "a seventh of a length of 21 is exactly 3",
    make: (rlx, options) => ({
      model: rlx.model((x) => x.lt(x.shape[1] / 7), { input: ["time"], ...options }),
      batches: [f32(Array(21).fill(3), [1, 21])],
    }),
  },
  ofInput("the length that a stride leaves", [2, "time"], (x, nn) => {
    const y = nn.conv1d("second", nn.conv1d("first", x, 2, 3, { stride: 2, padding: 1 }), 2, 2, { stride: 2 });
    return y.add(nn.param("positions", [40], { std: 1 }).slice(0, 0, y.shape[2]));
  }),
  ofInput("padding to a fixed length", ["time"], (x) =>
    x.pad([
      [0, 0],
      [0, 10 - x.shape[1]],
    ]),
  ),
  ofInput("statistics over the batch", ["time", 3], (x) => ({
    spread: x.variance([0, 1]),
    best: x.argmax(),
    sorted: x.sort(0).values,
    rolled: x.roll(5, 0).roll(-3, 1),
    sums: x.cumsum(0).flip(0),
  })),
  ofInput("the batch with itself", [5], (x, { g }) => {
    const [batch] = x.shape;
    const likeness = x.normalize().matmul(x.normalize().transpose(0, 1));
    return { likeness: likeness.tril(), loss: likeness.crossEntropy(g.arange(batch)), ones: g.full([batch, 2], 1) };
  }),
  ofInput("constants that grow", ["time", 2], (x, { g }) => {
    const ones = { data: new Float32Array(x.shape[0]).fill(1), shape: [x.shape[0], 1, 1] };
    return x.add(g.constant(ones)).mul(g.constant(positions(x.shape[1])));
  }),
  ofInput("pictures of any size", [2, "height", "width"], (x, nn) => {
    const y = nn.conv2d("conv", x, 4, 3, { stride: 2, padding: 1 }).maxPool2d(2, { padding: 1 });
    return {
      flat: y.flatten(2),
      pooled: y.adaptiveAvgPool2d(1),
      large: x.interpolate([2 * x.shape[2], 2 * x.shape[3]]),
    };
  }),
  ofInput("an axis that sizes fixes", ["time", 2], (x, { g }) => g.stack(x.split(1, 1).reverse(), 1), {
    sizes: { time: 5 },
  }),
  ofInput("a gradient that no output needs", [3], (x, { g }) => (g.grad(x.sum(), [x]), x.exp())),
];

function recurrent(kind, settings) {
  const inputs = { x: { shape: ["time", 3] }, lengths: { shape: [], dtype: "i32" }, first: { shape: [4, 5] } };
  const forward = ({ x, lengths, first }, nn) => {
    const hidden = first.transpose(0, 1);
    const states = kind === "lstm" ? { hidden, cell: hidden.neg() } : { hidden };
    return nn[kind]("rnn", x, 5, settings && { ...settings, lengths, ...states });
  };
  const batchFor = (batch) => ({
    x: floats("x", [batch, 15 - batch, 3]),
    lengths: integers("lengths", [batch], 1, 16 - batch),
    first: floats("first", [batch, 4, 5]),
  });
  return {
    name: settings ? `${kind}, deep and bidirectional, with lengths and states` : kind,
    operators: [kind.toUpperCase()],
    make: async (rlx, options) => ({
      model: await withSeededWeights(rlx.model(forward, { inputs, ...options })),
      batches: BATCHES.map(batchFor),
    }),
  };
}

export const LAYER_CASES = [
  {
    name: "a ConvNet",
    operators: ["Conv", "BatchNormalization", "Relu", "MaxPool", "Gemm"],
    make: (rlx, options) => ({
      model: convNet(rlx, { dropout: 0.5, ...options }),
      batches: BATCHES.map((batch) => floats("x", [batch, 2, 8, 8])),
    }),
  },
  {
    name: "the older layers",
    operators: ["Gather", "LayerNormalization", "ConvTranspose", "Gelu"],
    make: async (rlx, options) => ({
      model: await withSeededWeights(everyLayer(rlx, options)),
      batches: BATCHES.map((batch) => integers("ids", [batch, 16], 0, 11)),
    }),
  },
  ofInput("conv1d and the other norms", [4, "time"], (x, nn) => {
    const y = nn.groupNorm("group", nn.conv1d("conv", x, 6, 4, { padding: "same", groups: 2 }), 3);
    return nn.rmsNorm("rms", y.transpose(1, 2));
  }),
  ofInput(
    "multiheadAttention",
    ["time", 6],
    (x, nn) => {
      // The first key is hidden in some examples, and with it all that their first query sees.
      const mask = x.sum(2).gt(-1);
      const own = nn.multiheadAttention("own", x, 2, { mask, causal: true, dropout: 0.1 });
      return nn.multiheadAttention("cross", own, 3, { memory: x.slice(2, 0, 4) });
    },
    { operators: ["Softmax"] },
  ),
  ...["lstm", "gru"].flatMap((kind) => [
    recurrent(kind),
    recurrent(kind, { layers: 2, bidirectional: true, dropout: 0.2 }),
  ]),
  {
    name: "a model that calls another, whose weights have its own names",
    async make(rlx, options) {
      const inner = rlx.model((x, nn) => nn.linear("fc", x, 3), { input: [3], seed: 1, ...options });
      const forward = (x, nn) => inner.call(nn.linear("fc", inner.call(x), 3).tanh());
      const model = rlx.model(forward, { input: [3], seed: 2, ...options });
      return { model, others: [inner], batches: BATCHES.map((batch) => floats("x", [batch, 3])) };
    },
  },
  ...["mnist-cnn", "mnist-mlp", "cifar-cnn", "resnet"].map((slug) => ({
    name: slug,
    make: async (rlx, options) => ({
      model: await withSeededWeights(rlx.model(slug, options)),
      batches: BATCHES.map((batch) => floats("x", [batch, ...rlx.modelInfo(slug).inputDims])),
    }),
  })),
];

const firstOf = ({ data, shape }) => ({ data: data.slice(0, data.length / shape[0]), shape: shape.with(0, 1) });

function hubCase(name, { info }, { settings, prepare } = {}) {
  const { config } = info;
  const isText = Boolean(config.vocab_size);
  const x = inputsOf(config, 0);
  // An architecture with token types has that input even where its config has only one.
  const typed = (batch) => {
    const zeros =
      /^(xlm-)?roberta$/.test(config.model_type) &&
      i32(
        batch.inputIds.data.map(() => 0),
        batch.inputIds.shape,
      );
    return zeros ? { ...batch, tokenTypeIds: zeros } : batch;
  };
  const batches = isText
    ? [typed(x), typed(mapValues(inputsOf(config, 1, 41), (own) => own && firstOf(own)))]
    : [floats("pictures", x.shape.with(0, 9)), firstOf(x)];
  return {
    name,
    sizes: isText ? undefined : { height: x.shape[2], width: x.shape[3] },
    operators: isText || config.patch_size ? ["LayerNormalization", "Softmax"] : ["Conv", "BatchNormalization"],
    async make(rlx, options) {
      const model = await rlx[isText ? "loadTextModel" : "loadImageModel"](filesOf(info), { ...options, ...settings });
      await prepare?.(model, config);
      if (!settings) return { model, batches };
      // Integer products round their inputs, which the file's float ones do not: it is the same weights in f32.
      const inFloats = await rlx.loadTextModel(await model.exportFiles(), options);
      return { model, batches, reference: inFloats, others: [inFloats] };
    },
  };
}

async function adapt(model, config) {
  const trainer = model
    .addAdapter({ rank: 2, targets: config.depths ? ["convolution"] : undefined })
    .trainer({ optimizer: "adam", lr: 0.02 });
  for (const step of [0, 1, 2]) await trainer.step(...batchOf(config, step));
}

const classifierOf = (type) =>
  Object.values(architectures).find(({ info, tensors }) => info.config.model_type === type && tensors.losses);

export const HUB_CASES = [
  ...Object.entries(architectures).map(([name, found]) => hubCase(name, found)),
  hubCase("fine-tuned", classifierOf("bert"), {
    prepare: (model, config) =>
      model.trainer({ loss: "crossEntropy", optimizer: "sgd", lr: 0.5 }).step(...batchOf(config, 0)),
  }),
  ...["distilbert", "vit", "resnet"].map((type) =>
    hubCase(`${type} with an adapter`, classifierOf(type), { prepare: adapt }),
  ),
  ...["f16", "q8", "q4"].map((precision) =>
    hubCase(`stored as ${precision}`, classifierOf("bert"), { settings: { precision } }),
  ),
  {
    name: "loadBert",
    async make(rlx, options) {
      const { info } = classifierOf("bert");
      return { model: await rlx.loadBert(filesOf(info), options), batches: [inputsOf(info.config, 0)] };
    },
  },
  ...casesOf("embed").map(([name, { info }]) => ({
    name: `pooling: ${name}`,
    async make(rlx, options) {
      const text = await rlx.loadTextModel(filesOf(info), options);
      const tokens = { shape: ["length"], dtype: "i32" };
      const batch = text.preprocess(["one", "a much longer text than the first", "and a third"]);
      const forward = (inputs) => text.pool(text.call(inputs), inputs.attentionMask);
      const model = rlx.model(forward, { inputs: mapValues(batch, () => tokens), ...options });
      return { model, others: [text], batches: [batch, mapValues(batch, firstOf)] };
    },
  })),
];

/** This many examples, which repeat those of a tensor. */
function repeated({ data, shape }, count) {
  const length = (data.length / shape[0]) * count;
  return { data: data.constructor.from({ length }, (_, at) => data[at % data.length]), shape: shape.with(0, count) };
}

/** `open` gives the OnnxModel. It takes one step of training on `inputs`, towards smaller outputs. */
export function importCase(name, open, inputs, more) {
  const make = async (rlx, options) => {
    const imported = await open(rlx, options);
    const model = imported.asModel({ outputs: [imported.outputs[0].name] });
    const batches = BATCHES.map((count) => mapValues(inputs, (tensor) => repeated(tensor, count)));
    const [only, ...rest] = Object.keys(inputs);
    const loss = (outputs) => Object.values(outputs)[0].square().mean();
    await model.trainer({ loss, optimizer: "adam", lr: 1e-4 }).step(rest.length > 0 ? batches[0] : batches[0][only]);
    // A graph with one input takes it bare, and its file names it.
    const reference = rest.length > 0 ? model : { predict: (batch) => model.predict(batch[only]) };
    return { model, batches, reference, others: [imported] };
  };
  return { name: `a fine-tuned import: ${name}`, make, ...more };
}

/** Networks from both of PyTorch's exporters, and Rlx's own files of the layers that the importer breaks up. */
export async function importCases() {
  const files = await loadCases("onnx-models.json.gz");
  const fromPyTorch = Object.values(files).filter(({ name }) =>
    /^(cnn|transformer|unet), (torchscript|dynamo)$/.test(name),
  );
  const padded = (x, nn) =>
    nn.conv1d(
      "conv",
      x.pad(
        [
          [0, 0],
          [0, 0],
          [2, 1],
        ],
        "reflect",
      ),
      2,
      3,
    );
  const openPadded = async (rlx, options) =>
    rlx.loadOnnx(await using(rlx.model(padded, { input: [2, "time"] }), (model) => model.exportOnnx()), options);
  const own = LAYER_CASES.filter(({ name }) => /^(a ConvNet|lstm|gru)$/.test(name)).map(({ name, make, operators }) => {
    const open = async (rlx, options) => {
      const bytes = await using((await make(rlx, options)).model, (model) => model.exportOnnx());
      return rlx.loadOnnx(bytes, options);
    };
    const inputs =
      name === "a ConvNet"
        ? { x: floats("x", [9, 2, 8, 8]) }
        : { x: floats("x", [9, 6, 3]), lengths: integers("lengths", [9], 1, 7), first: floats("first", [9, 4, 5]) };
    return importCase(name, open, inputs, { operators, sizes: inputs.lengths && { time: 6 } });
  });
  return [
    ...fromPyTorch.map(({ name, model, inputs }) =>
      importCase(name, (rlx, options) => rlx.loadOnnx(model, options), inputs),
    ),
    ...own,
    importCase("a reflected border", openPadded, { x: floats("x", [9, 2, 11]) }, { operators: ["Pad"] }),
  ];
}
