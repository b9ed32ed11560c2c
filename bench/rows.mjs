// The rows of the benchmark table and their targets. A case is one page load: the query of page/index.html.
import { CONTEXT, LANGUAGE_MODELS } from "./page/language.js";
import { CONVOLUTIONS, LSTM, MODELS, OPS, UPSAMPLINGS } from "./page/workloads.js";

/** The commit whose build the peer "released" is. */
export const RELEASED = "a86dede";

export const DEFAULTS = {
  peer: "rlx",
  backend: "wasm",
  workload: "",
  threads: 1,
  variant: "",
  precision: "f32",
  burst: 1,
  once: false,
};

/** The same string for a case and for a result that it posted. */
export function queryOf(item) {
  const differing = Object.keys(DEFAULTS).filter(
    (key) => key === "peer" || (item[key] ?? DEFAULTS[key]) !== DEFAULTS[key],
  );
  return differing.map((key) => `${key}=${item[key]}`).join("&");
}

/**
 * `target` is the least allowed ratio of the fastest rival's time to ours. Rivals inherit what they do not name.
 * It may also be a ratio for each peer, by name. `work` may hold `flops` or `tokens`; `memoryTarget`, the most of the rival's memory that we may take; and `minCosine`, which
 * checks our answer against our own in f32 instead of the rivals'. With `ownAnswer`, the rivals' answers may differ.
 */
function race(id, ours, rivals, target, work = {}) {
  const cases = rivals.map((rival) => ({ ...ours, variant: "", ...rival }));
  return { id, cases: [{ peer: "rlx", ...ours }, ...cases.map((c) => ({ peer: "rlx", ...c }))], target, ...work };
}

/** `judge` gets the cases' results and returns [what was found, the target, whether it is met]. */
const limit = (id, cases, judge, work = {}) => ({
  id,
  cases: cases.map((c) => ({ peer: "rlx", ...c })),
  judge,
  ...work,
});

const BACKENDS = { cpu: "wasm", webgpu: "webgpu", webgl: "webgl" };
const modes = (peer, ...variants) => variants.map((variant) => ({ peer, variant }));
const ORT = modes("ort", "");
const OP_PEERS = [...modes("tfjs", ""), ...modes("jax", "", "eager"), ...ORT];

function trainingPeers(backend, slug) {
  if (backend !== "cpu") return [...modes("tfjs", "", "fused"), ...modes("jax", "")];
  if (slug === "mnist-mlp") return [...modes("tfjs", "", "fused"), ...modes("jax", "", "sync")];
  // TensorFlow.js's wasm backend cannot train a convolution, which leaves its plain JavaScript one.
  return [{ peer: "tfjs", backend: "cpu" }, ...modes("jax", "", "eager")];
}

/** Output pixels of each layer. A step is the forward pass and two gradients, less the first layer's input gradient. */
const PIXELS = {
  "mnist-mlp": [1, 1],
  "mnist-cnn": [676, 121, 1],
  "cifar-cnn": [1024, 256, 64, 1],
  resnet: [1024, 1024, 1024, 256, 256, 256, 1],
};
const product = (shape) => shape.reduce((a, b) => a * b, 1);
const stepFlops = (slug, batch) =>
  batch * MODELS[slug].weights.reduce((sum, shape, i) => sum + 2 * product(shape) * PIXELS[slug][i] * (i ? 3 : 2), 0);

function train(backend, slug, batch, target) {
  const ours = { backend: BACKENDS[backend], workload: `train:${slug}:${batch}`, burst: backend === "cpu" ? 1 : 20 };
  const work = { flops: stepFlops(slug, batch) };
  const rivals = trainingPeers(backend, slug);
  // jax-js can be faster when its loss is read after every step.
  if (backend === "webgpu") rivals.push({ peer: "jax", burst: 1 });
  return race(`${backend}/train/${slug}/${batch}`, ours, rivals, target, work);
}

function lstm(backend, length, target) {
  const { batch, features, hidden } = LSTM;
  const ours = { backend: BACKENDS[backend], workload: `lstm:${length}` };
  const flops = 2 * batch * length * 4 * hidden * (2 * features + 3 * hidden);
  const rivals = modes("tfjs", "", "cell");
  if (backend === "cpu") rivals.push({ peer: "tfjs", backend: "cpu" });
  return race(`${backend}/train/lstm/${batch}x${length}`, ours, rivals, target, { flops });
}

/** With AdamW, against PyTorch on the same card. */
function trainReal(model, size, target) {
  const ours = { backend: "webgpu", workload: `real:${model}:${size}`, burst: 10 };
  const rivals = [{ peer: "torch", backend: "cuda" }];
  return race(`webgpu/train/${model}/${size}`, ours, rivals, target, { memoryTarget: 1.1 });
}

function inferenceFlops(model, size) {
  const [batch, length] = size.split("x").map(Number);
  const encoder = (layers, width, tokens) => batch * tokens * layers * (2 * 12 * width ** 2 + 4 * tokens * width);
  if (model === "minilm") return encoder(6, 384, length);
  if (model === "distilbert") return encoder(6, 768, length);
  if (model === "vit") return encoder(12, 768, 197);
  return batch * { resnet18: 3.63e9, mobilenet: 0.6e9 }[model];
}

const ortModes = (backend) => (backend === "webgpu" ? modes("ort", "", "capture") : ORT);

function infer(group, model, size, target, { variant, rivals = [] } = {}) {
  const backend = BACKENDS[group.split("/")[0]];
  const ours = { backend, workload: `infer:${model}:${size}`, variant };
  const work = { flops: inferenceFlops(model, size) };
  return race(`${group}/${model}/${size}`, ours, [...rivals, ...ortModes(backend)], target, work);
}

/** Against the int8 file that transformers.js runs, which rounds in another way. */
function quantisedMinilm(group, size, target, variant) {
  const ours = { workload: `infer:minilm:${size}`, precision: "q8", variant };
  return race(`${group}/minilm-q8/${size}`, ours, ORT, target, { minCosine: 0.999 });
}

/** Files as people have them, each with its case in tests/hub/onnx_reference.py. */
function realFiles(backend) {
  const file = (name, source, target, work) =>
    race(`${backend}/file/${name}`, { backend: BACKENDS[backend], workload: `file:${source}` }, ORT, target, work);
  const sentences = [{ backend: BACKENDS[backend], workload: "sentence:piper" }];
  return [
    // One flipped rounding changes all that follow, so no two runtimes agree. onnxruntime's own cosine is 0.98.
    file("minilm-int8", "minilm_q", backend === "cpu" ? 1.3 : 1, { minCosine: 0.975 }),
    file("piper", "piper", 1),
    file("ssdlite", "ssdlite-torchscript", 1),
    file("deeplab", "deeplab-torchscript", 1),
    limit(`${backend}/file/piper-new-length`, sentences, ({ ms }) => [
      "more than a known length",
      "< 300 ms",
      ms < 300,
    ]),
  ];
}

/** The cosines allow for the rounding of 32 products in a row. */
const ENCODINGS = {
  f16: { memoryTarget: 0.55, minCosine: 0.9999 },
  q8: { memoryTarget: 0.3, minCosine: 0.995 },
  q4: { memoryTarget: 0.18, minCosine: 0.8 },
};

function oneRow(backend) {
  const f32 = { backend: BACKENDS[backend], workload: `chain:${backend === "cpu" ? 4 : 16}` };
  const weights = ({ memory }) => [`${Math.round(memory.device / 1e6)} MB`, "", true];
  const encoded = Object.entries(ENCODINGS).map(([precision, work]) =>
    race(`${backend}/one-row/${precision}`, { ...f32, precision }, [{ precision: "f32" }], 1, work),
  );
  return [limit(`${backend}/one-row/f32`, [f32], weights), ...encoded];
}

function againstReleased(backend, slug, batch, target) {
  const {
    cases: [ours],
    flops,
  } = train(backend, slug, batch);
  return race(`${backend}/released/${slug}/${batch}`, ours, [{ peer: "released" }], target, { flops });
}

const MATMUL = { flops: 2 * 1024 ** 3 };
const OP_TARGETS = { matmul: 1.4, logsumexp: 3, "add-transposed": 2, exp: 2, take: 2 };

function peersOf(name) {
  if (name in CONVOLUTIONS || name in UPSAMPLINGS) return ORT;
  // Outside jit, jax-js answers a transpose with a view, and moves nothing until the result is read.
  return OP_PEERS.filter(({ variant }) => variant !== "eager" || name !== "reshape-transposed");
}

const operation = (name) =>
  race(
    `cpu/op/${name}`,
    { workload: `op:${name}` },
    peersOf(name),
    OP_TARGETS[name] ?? 1,
    name === "matmul" ? MATMUL : {},
  );

/** These have no rival. The limit is far below what comparing or adding every pair would take on a CPU. */
const LONG_OPS = ["topk", "cumsum"];
const longOperation = (backend, name) =>
  limit(`${backend}/op/${name}`, [{ backend: BACKENDS[backend], workload: `op:${name}` }], ({ ms }) => [
    `over ${OPS[name][0][0].toLocaleString("en-US")} values`,
    "< 20 ms",
    ms < 20,
  ]);

const twoThreads = (name, workload) => race(`cpu/threads/${name}`, { workload, threads: 2 }, [{ threads: 1 }], 1.7);

function firstStep(backend) {
  // On the CPU the peers need over a minute at batch 64.
  const batch = backend === "cpu" ? 1 : 64;
  const ours = { backend: BACKENDS[backend], workload: `train:resnet:${batch}`, once: true };
  return race(`${backend}/first-step/resnet/${batch}`, ours, trainingPeers(backend, "resnet"), 1.5);
}

function scaling(backend) {
  const burst = backend === "cpu" ? 1 : 20;
  const cases = [320, 32].map((batch) => ({ backend: BACKENDS[backend], workload: `train:cifar-cnn:${batch}`, burst }));
  return limit(`${backend}/scaling/cifar-cnn/320`, cases, (large, small) => {
    const [time, memory] = [large.ms / small.ms, large.memory.device / small.memory.device];
    return [
      `${time.toFixed(1)}× the time and ${memory.toFixed(1)}× the memory of batch 32`,
      "≤ 11×",
      time <= 11 && memory <= 11,
    ];
  });
}

const grown = (backend, name, size) => ({ backend: BACKENDS[backend], workload: `growth:${name}:${size}`, once: true });

/** Tracing and compiling included. */
function tenfold(backend, name, size) {
  const cases = [size, size / 10].map((each) => grown(backend, name, each));
  return limit(`${backend}/growth/${name}/${size}`, cases, (large, small) => {
    const ratio = large.ms / small.ms;
    return [`${ratio.toFixed(1)}× the time of a tenth of it`, "≤ 15×", ratio <= 15];
  });
}

function growingLengths(backend) {
  const cases = [41, 1].map((count) => grown(backend, "lengths", count));
  return limit(`${backend}/growth/lengths/41`, cases, (all, last) => {
    const [device, heap] = ["device", "heap"].map((kind) => all.memory[kind] / last.memory[kind]);
    const found = `${device.toFixed(2)}× the memory of the longest alone, and ${heap.toFixed(2)}× its wasm memory`;
    return [found, "≤ 1.5×", device <= 1.5];
  });
}

function weightWork(backend) {
  const cases = ["normalised", "ready"].map((form) => ({ backend: BACKENDS[backend], workload: `cosine:${form}` }));
  return limit(`${backend}/growth/weight-work`, cases, (normalised, ready) => {
    const ratio = normalised.ms / ready.ms;
    return [`${ratio.toFixed(2)}× the time with a weight that is ready`, "≤ 1.25×", ratio <= 1.25];
  });
}

const GROWING = { unrolled: 2000, residual: 2000, stack: 20000, onnx: 20000, pool: 3600000 };

function soak(backend) {
  const cases = [{ backend: BACKENDS[backend], workload: "soak:mnist-cnn:100000", once: true }];
  return limit(
    `${backend}/soak/mnist-cnn/100000`,
    cases,
    ({ early, memory, checks: [loss] }) => {
      const [device, heap] = [memory.device - early.device, memory.heap - early.heap];
      const flat = device <= 0 && heap <= 0 && Number.isFinite(loss);
      return [`after step 100: device +${device} B, wasm +${heap} B`, "flat", flat];
    },
    { slow: true },
  );
}

const WLLAMA = modes("wllama", "");
const LANGUAGE_PEERS = [...WLLAMA, ...modes("ort", "", "packed")];

/** `phase` is "prefill", whose time is a whole prompt's, or "decode", whose time is one token's after that prompt. */
const generating = (backend, phase, length, model = "smollm2") => ({
  backend: BACKENDS[backend],
  workload: `${phase}:${model}:${length}`,
});
const tokensOf = (phase, length) => ({ tokens: phase === "prefill" ? length : 1 });

function language(backend, phase, length, overWllama) {
  const [id, ours] = [`${backend}/language/${phase}/${length}`, generating(backend, phase, length)];
  return race(id, ours, LANGUAGE_PEERS, { wllama: overWllama, ort: 1 }, tokensOf(phase, length));
}

/** Decoding with `changes`, against our own plain decoding. */
function decodingWith(backend, name, changes, target) {
  const plain = { variant: "", threads: 1, ...generating(backend, "decode", 128) };
  return race(`${backend}/language/${name}`, { ...plain, ...changes }, [plain], target, { tokens: 1 });
}

/** The keys and values of a whole context, in f32. */
export function cacheBytes({ workload }) {
  const { layers, kvHeads, head } = LANGUAGE_MODELS[workload.split(":")[1]];
  return 2 * layers * kvHeads * head * CONTEXT * 4;
}

function largeModel(backend, phase) {
  const judge = (ours) => {
    const share = (ours.memory.heap - (backend === "cpu" ? cacheBytes(ours) : 0)) / ours.fileBytes;
    const found = `loads in ${(ours.loadMs / 1000).toFixed(1)} s; wasm memory is ${share.toFixed(2)}× the file`;
    return [backend === "cpu" ? `${found}, plus the cache` : found, "≤ 1.3×", share <= 1.3];
  };
  const cases = [generating(backend, phase, 128, "qwen-1.5b")];
  return limit(`${backend}/language/large/${phase}`, cases, judge, tokensOf(phase, 128));
}

const LANGUAGE_ROWS = [
  language("cpu", "decode", 128, 4),
  language("cpu", "prefill", 128, 8),
  race("cpu/language/simd128", { ...generating("cpu", "decode", 128), variant: "simd128" }, WLLAMA, 2, { tokens: 1 }),
  decodingWith("cpu", "threads", { threads: 4 }, 2.5),
  language("webgpu", "decode", 128, 8),
  language("webgpu", "prefill", 2048, 5),
  decodingWith("webgpu", "position", generating("webgpu", "decode", 2048), 0.7),
  limit(
    "webgl/language/decode/128",
    [generating("webgl", "decode", 128)],
    ({ ms }) => ["", "≥ 60 tokens/s on an H200", 1000 / ms >= 60],
    { tokens: 1 },
  ),
  ...Object.keys(BACKENDS).map((backend) => decodingWith(backend, "sampled", { variant: "sampled" }, 0.8)),
  ...["cpu", "webgpu"].flatMap((backend) => [largeModel(backend, "decode"), largeModel(backend, "prefill")]),
];

/** PEFT trains the same adapter on an f32 base. In a row with a `judge` it only vouches for the losses. */
function adapterStep(backend, precision, size, judge) {
  const shared = { workload: `adapter:smollm2:${size}`, burst: backend === "webgpu" ? 5 : 1 };
  const cases = [
    { peer: "rlx", backend: BACKENDS[backend], precision, ...shared },
    { peer: "torch", backend: backend === "cpu" ? "cpu" : "cuda", ...shared },
  ];
  const goal = judge ? { judge } : { target: 1 };
  return { id: `${backend}/adapter/train/${precision}/${size}`, cases, ...goal, tokens: product(size.split("x")) };
}

const adapterDecoding = (backend) => ({
  ...decodingWith(backend, "adapter", { variant: "adapter" }, 0.7),
  id: `${backend}/adapter/decode`,
  ownAnswer: true,
});

const ADAPTER_ROWS = [
  adapterStep("cpu", "q8", "1x512", ({ memory: { heap } }) => [
    `${Math.round(heap / 1e6)} MB of wasm memory`,
    "≤ 700 MB",
    heap <= 700e6,
  ]),
  adapterStep("webgpu", "q8", "8x256"),
  adapterStep("webgpu", "f32", "8x256"),
  adapterStep("webgl", "q8", "8x256", ({ memory }) => [`${Math.round(memory.device / 1e6)} MB`, "", true]),
  ...Object.keys(BACKENDS).map(adapterDecoding),
];

const ceiling = (backend) =>
  limit(`${backend}/ceiling`, [{ peer: "ceiling", backend: BACKENDS[backend], workload: "ceiling" }]);

const BUILT_IN_OR_ORT = { variant: "onnx", rivals: [{ peer: "rlx" }] };

export const ROWS = [
  ...Object.keys(BACKENDS).map(ceiling),
  ...[1, 64].flatMap((batch) => [train("cpu", "cifar-cnn", batch, 30), train("cpu", "resnet", batch, 60)]),
  train("cpu", "mnist-cnn", 64, 20),
  train("cpu", "mnist-mlp", 1, 3),
  train("cpu", "mnist-mlp", 64, 1.5),
  lstm("cpu", 200, 3),
  infer("cpu/infer", "minilm", "1x128", 2),
  infer("cpu/infer", "minilm", "16x32", 2),
  quantisedMinilm("cpu/infer", "1x128", 1.3),
  quantisedMinilm("cpu/infer", "16x32", 1.3),
  quantisedMinilm("cpu/simd128", "1x128", 1, "simd128"),
  infer("cpu/infer", "distilbert", "1x128", 1.5),
  infer("cpu/infer", "distilbert", "16x32", 1.5),
  infer("cpu/infer", "vit", "1", 1.5),
  infer("cpu/infer", "resnet18", "1", 1.3),
  ...Object.keys(OPS)
    .filter((name) => name !== "matmul-4096" && !LONG_OPS.includes(name))
    .map(operation),
  ...LONG_OPS.map((name) => longOperation("cpu", name)),
  race("cpu/simd128/matmul", { workload: "op:matmul", variant: "simd128" }, OP_PEERS, 1, MATMUL),
  twoThreads("matmul", "op:matmul"),
  twoThreads("minilm/1x128", "infer:minilm:1x128"),
  twoThreads("cifar-cnn/64", "train:cifar-cnn:64"),
  // Within 10% of the built-in model.
  infer("cpu/onnx", "minilm", "1x128", 0.91, BUILT_IN_OR_ORT),
  infer("cpu/onnx", "resnet18", "1", 0.91, BUILT_IN_OR_ORT),
  infer("cpu/onnx", "mobilenet", "1", 1, { variant: "onnx" }),
  ...realFiles("cpu"),
  limit("cpu/compile/5000", [{ workload: "compile:5000", once: true }], ({ ms }) => [
    "traced, compiled and run",
    "< 1000 ms",
    ms < 1000,
  ]),
  limit("cpu/first-step/lstm/32x1000", [{ workload: "lstm:1000", once: true }], ({ ms }) => [
    "traced, compiled and run",
    "< 2000 ms",
    ms < 2000,
  ]),

  ...Object.keys(MODELS).map((slug) => train("webgpu", slug, 64, 3)),
  lstm("webgpu", 200, 3),
  trainReal("gpt", "16x256", 1.2),
  trainReal("gpt", "2x2048", 1),
  trainReal("resnet18", "32", 1.2),
  infer("webgpu/infer", "minilm", "1x128", 2),
  infer("webgpu/infer", "minilm", "32x128", 2),
  infer("webgpu/infer", "distilbert", "1x128", 1.5),
  infer("webgpu/infer", "distilbert", "32x128", 1.5),
  infer("webgpu/infer", "vit", "1", 1.5),
  infer("webgpu/infer", "resnet18", "1", 1.5),
  infer("webgpu/onnx", "minilm", "1x128", 0.91, BUILT_IN_OR_ORT),
  infer("webgpu/onnx", "resnet18", "1", 0.91, BUILT_IN_OR_ORT),
  ...realFiles("webgpu"),
  limit(
    "webgpu/op/matmul-4096",
    [{ backend: "webgpu", workload: "op:matmul-4096", burst: 20 }],
    ({ ms }) => {
      const teraflops = (2 * 4096 ** 3) / ms / 1e9;
      return [`${teraflops.toFixed(1)} TFLOP/s`, "≥ 25 on an H100", teraflops >= 25];
    },
    { flops: 2 * 4096 ** 3 },
  ),
  ...LONG_OPS.map((name) => longOperation("webgpu", name)),

  ...Object.keys(MODELS).map((slug) => train("webgl", slug, 64, slug === "mnist-mlp" ? 1.5 : 5)),

  ...LANGUAGE_ROWS,
  ...ADAPTER_ROWS,

  againstReleased("cpu", "mnist-cnn", 64, 1.7),
  againstReleased("webgl", "resnet", 64, 1.5),
  ...Object.keys(BACKENDS).flatMap(oneRow),
  ...Object.keys(BACKENDS).flatMap((backend) =>
    Object.entries(GROWING).map(([name, size]) => tenfold(backend, name, size)),
  ),
  ...[growingLengths, weightWork, firstStep, scaling, soak].flatMap((row) => Object.keys(BACKENDS).map(row)),
];

export const onCpu = ({ id }) => id.startsWith("cpu/");

/** The rows whose id holds one of the filters. A slow row runs only when a filter says "soak". */
export function selectRows(filters) {
  const chosen = (row, filter) => row.id.includes(filter) && (!row.slow || filter.includes("soak"));
  return ROWS.filter((row) => (filters.length ? filters : [""]).some((filter) => chosen(row, filter)));
}
