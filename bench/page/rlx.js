// Rlx, through its public interface alone. Backends: wasm (its "cpu"), webgl, webgpu.
// variant=simd128 forces the build that Safari gets; variant=onnx imports the model instead of using the built-in one.
// variant=sampled decodes with every sampling option, and variant=adapter with an adapter.
// peer=released loads another build of Rlx.
import { openCase, sentenceOf } from "./files.js";
import { GROWTH, cosineHead } from "./growth.js";
import { log, run } from "./measure.js";
import { ADAMW, REAL } from "./real.js";
import { decodeStep, languageChecks, openAdapter, openLanguageModel, prefillStep, useAdapter } from "./rlx-language.js";
import {
  CONVOLUTIONS,
  LEARNING_RATE,
  LSTM,
  ONNX_FILES,
  UPSAMPLINGS,
  inferenceInputs,
  lstmData,
  opInputs,
  takeIndices,
  trainingData,
  uniform,
} from "./workloads.js";

const SGD = { loss: "crossEntropy", optimizer: "sgd", lr: LEARNING_RATE };

let rlx;
let options;
/** Set by each workload: one run's time per kernel. */
let profileOnce;
/** Set by a workload that is not in f32: the cosine of its output to the output in f32. */
let cosineToF32;
let languageModel;
const facts = {};
// Held to the end, so that the memory figure does not depend on the garbage collector.
const alive = [];

const memory = () => ({ device: rlx.memory()[options.backend], heap: rlx.heapBytes() });

function trainerFor(slug, batch) {
  const { layers, x, labels } = trainingData(slug, batch);
  const tensors = layers.flatMap(({ w, b }) => [w, b]);
  const model = rlx.model(slug, options);
  model.setWeights(Object.fromEntries(rlx.modelInfo(slug).paramNames.map((name, i) => [name, tensors[i]])));
  return stepsOf(model, x, labels);
}

/** Gives a function that takes some steps on this batch, and reads the last one's loss. */
function stepsOf(model, x, labels, settings = SGD) {
  const trainer = model.trainer(settings);
  alive.push(trainer);
  profileOnce = () => trainer.profile(x, labels);
  return async (steps) => {
    for (let i = 0; i < steps; i++) await trainer.step(x, labels);
    return [await trainer.loss()];
  };
}

/** Adam magnifies rounding over whole bursts, so the answer is the losses of the first three steps. */
async function checkedBursts(train, burst) {
  facts.checks = [...(await train(1)), ...(await train(1)), ...(await train(1))];
  return () => train(burst);
}

/** The least time of each kernel over a few runs. */
async function steadyProfile() {
  const runs = [];
  for (let i = 0; i < 5; i++) runs.push(await profileOnce());
  return runs[0].map(({ kernel }, i) => ({ kernel, ms: Number(Math.min(...runs.map((r) => r[i].ms)).toFixed(4)) }));
}

function cosine(a, b) {
  const dot = (x, y) => x.reduce((sum, value, i) => sum + value * y[i], 0);
  return dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));
}

/** `open(options)` loads a model, and resolves to functions that run it and profile it. */
async function inferenceStep(open, precision) {
  const { step, profile } = await open({ ...options, cache: false, precision });
  profileOnce = profile;
  if (precision !== "f32") {
    cosineToF32 = async () => cosine(await step(), await (await open({ ...options, cache: false })).step());
  }
  return step;
}

async function openOnnx(file, inputs, load) {
  const model = await rlx.loadOnnx(new URL(file, location.href), load);
  alive.push(model);
  return {
    step: async () => (await model.run(inputs))[model.outputs[0].name].data,
    profile: () => model.profile(inputs),
  };
}

async function openBuiltIn(name, inputs, load) {
  const folder = new URL(`models/${name}/`, location.href);
  const loader = { minilm: "loadBert", distilbert: "loadTextModel", resnet18: "loadResNet", vit: "loadImageModel" }[
    name
  ];
  const model = await rlx[loader](folder, load);
  const x = inputs.input ?? { inputIds: inputs.input_ids, attentionMask: inputs.attention_mask };
  const method = name === "minilm" ? "forward" : "predict";
  return { step: async () => (await model[method](x)).data, profile: () => model.profile(x) };
}

async function loadLanguageModel(name) {
  const { model, ...loading } = await openLanguageModel(rlx, options, name);
  Object.assign(facts, loading);
  languageModel = model;
  return model;
}

run({
  async init({ peer, backend, threads, variant }) {
    const { default: Rlx } = await import(new URL(`${peer}/rlx.js`, location.href).href);
    rlx = await Rlx.init({ threads, webgpu: backend === "webgpu", relaxedSimd: variant !== "simd128" });
    if (rlx.threads !== threads) throw new Error(`asked for ${threads} threads and got ${rlx.threads}`);
    options = { backend: backend === "wasm" ? "cpu" : backend };
    return { build: rlx.build };
  },

  async finish({ profile }) {
    // The memory is read before the f32 model is loaded.
    facts.memory = memory();
    if (profile && profileOnce) facts.profile = await steadyProfile();
    if (cosineToF32) facts.cosine = await cosineToF32();
    return { ...facts, ...(languageModel && (await languageChecks(languageModel))) };
  },

  train(slug, batch, { burst }) {
    const train = trainerFor(slug, Number(batch));
    return () => train(burst);
  },

  async real(name, size, { burst }) {
    const { model, x, labels } = await REAL[name](rlx, options, size);
    return checkedBursts(stepsOf(model, x, labels, { ...ADAMW, loss: "crossEntropy" }), burst);
  },

  async adapter(name, size, { burst, precision }) {
    const { model, adapter, ids } = await openAdapter(rlx, { ...options, precision }, name, size);
    alive.push(model);
    return checkedBursts(stepsOf(adapter, ids, ids, ADAMW), burst);
  },

  lstm(length, _, { burst }) {
    const { weights, x, labels } = lstmData(Number(length));
    const forward = (x, nn) => nn.linear("head", nn.lstm("lstm", x, LSTM.hidden).hidden.squeeze(0), 10);
    const model = rlx.model(forward, { ...options, input: x.shape.slice(1) });
    // TensorFlow.js has one bias where PyTorch has two, so the second stays at zero.
    const second = "lstm.bias_hh_l0";
    model.setWeights({ ...weights, [second]: { data: new Float32Array(4 * LSTM.hidden), shape: [4 * LSTM.hidden] } });
    const train = stepsOf(model, x, labels, { ...SGD, trainable: (name) => name !== second });
    return () => train(burst);
  },

  soak(slug, steps) {
    const train = trainerFor(slug, 8);
    return async () => {
      let loss = await train(100);
      facts.early = memory();
      for (let done = 100; done < steps; done += 100) {
        loss = await train(100);
        if (done % 20000 === 0) await log(`soak: step ${done}, ${JSON.stringify(memory())}`);
      }
      return loss;
    };
  },

  /** Five nodes to a layer, among them a product and a reduction, so that they cannot fuse into one kernel. */
  compile(nodes) {
    const session = rlx.session(options);
    const weight = session.variable(uniform([16, 16], 1, 0.4));
    const inputs = { x: uniform([8, 16], 0) };
    const program = session.compile(({ x }) => {
      for (let made = 0; made < nodes; made += 5) {
        const y = x.matmul(weight).tanh().add(x);
        x = y.sub(y.max(-1, true));
      }
      return { x };
    });
    return async () => (await program.run(inputs)).x.data;
  },

  growth: (name, size) => () => GROWTH[name](rlx, options, Number(size)),

  cosine: (form) => cosineHead(rlx, options, form === "normalised"),

  infer(name, size, { variant, precision }) {
    const inputs = inferenceInputs(name, size);
    const open = (load) =>
      variant === "onnx" ? openOnnx(ONNX_FILES[name], inputs, load) : openBuiltIn(name, inputs, load);
    return inferenceStep(open, precision);
  },

  async file(name) {
    const { url, inputs, unquantised } = await openCase(name);
    const step = await inferenceStep((load) => openOnnx(url, inputs, load), "f32");
    if (unquantised) cosineToF32 = async () => cosine(await step(), unquantised);
    return step;
  },

  /** Each step speaks a sentence of a new length twice. Its time is how much longer the first run took. */
  async sentence(name) {
    const { url, inputs } = await openCase(name);
    const model = await rlx.loadOnnx(url, { ...options, cache: false });
    let length = 31;
    const speak = async () => {
      const start = performance.now();
      const { output } = await model.run(sentenceOf(inputs, length));
      return { data: output.data, ms: performance.now() - start };
    };
    await speak();
    return async (computed) => {
      length += 2;
      const [first, second] = [await speak(), await speak()];
      computed(first.ms - second.ms);
      return first.data;
    };
  },

  prefill: async (name, length) => prefillStep(await loadLanguageModel(name), length),

  async decode(name, length, config) {
    const model = await loadLanguageModel(name);
    if (config.variant === "adapter") await useAdapter(model, name);
    return decodeStep(model, length, config);
  },

  chain(pairs, _, { precision }) {
    const inputs = { input: uniform([1, 1024], 0) };
    return inferenceStep((load) => openOnnx(`models/chain-${pairs}.onnx`, inputs, load), precision);
  },

  op(name, _, { burst }) {
    const session = rlx.session(options);
    const [a, b] = opInputs(name).map((input) => session.variable(input));
    const indices = takeIndices().map((data) => session.variable({ data, shape: [data.length] }));
    const conv = ({ output, ...settings }) => [() => a.conv2d(b, settings), output];
    const upsample = (output) => [() => a.interpolate(output.slice(2), { mode: "bilinear" }), output];
    const [op, shape = a.shape] = {
      matmul: [() => a.matmul(b)],
      "matmul-4096": [() => a.matmul(b)],
      add: [() => a.add(b)],
      "add-transposed": [() => a.transpose(1, 2).add(b)],
      "add-vector": [() => a.add(b)],
      "add-column": [() => a.add(b)],
      negative: [() => a.neg()],
      exp: [() => a.exp()],
      logsumexp: [() => a.logsumexp(-1), [64, 10]],
      take: [(i) => a.take(indices[i]), [10, 500]],
      "reshape-transposed": [() => a.permute([1, 0, 2]).reshape([-1]), [256 * 256 * 128]],
      "conv-dilated": conv(CONVOLUTIONS["conv-dilated"]),
      "conv-grouped": conv(CONVOLUTIONS["conv-grouped"]),
      upsample: upsample(UPSAMPLINGS.upsample),
      "upsample-wide": upsample(UPSAMPLINGS["upsample-wide"]),
      topk: [() => a.topk(50).values, [50]],
      cumsum: [() => a.cumsum(0)],
    }[name];
    const count = name === "take" ? indices.length : 1;
    const outputs = Array.from({ length: count }, () => session.variable(uniform(shape, 0)));
    const program = session.compile((_, g) => {
      outputs.forEach((output, i) => g.assign(output, op(i)));
      return {};
    });
    profileOnce = () => program.profile({});
    return async (computed) => {
      await Promise.all(Array.from({ length: burst }, () => program.run()));
      await session.finish();
      computed();
      return (await Promise.all(outputs.map((output) => output.read())))[0].data;
    };
  },
});
