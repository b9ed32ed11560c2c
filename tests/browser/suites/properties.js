// Seeded abuse of the whole interface. Every call must give a result or an RlxError, and the instance must go on
// working. `rounds` in the query multiplies the number of calls, and `seed` changes them.
import { assert, assertEqual } from "../support/assert.js";
import { loadExpected } from "../support/expected.js";
import { f32, filled, i32, runner, using } from "../support/graphs.js";
import { convNet, convNetBatch } from "../support/networks.js";
import { chooser, floats, integers, sizeOf } from "../support/seeded.js";
import { json, tinyBert } from "../support/tiny-bert.js";

const NUMBERS = [0, 1, 1, 2, 2, 3, -1, -1, -2, 5, 0.5, -7, 2 ** 31, -(2 ** 31), 2 ** 32 + 1, 1e300, NaN, Infinity];
const ODDITIES = [
  ...[undefined, null, true, "", "1", "f32", "tanh", 1n, Symbol("odd"), {}, [], [[]], [null], ["1"], () => {}],
  ...[Object.create(null), new Float32Array(2), new Uint8Array(9), new DataView(new ArrayBuffer(4))],
  ...[{ data: [1] }, { shape: [1] }, { data: "1", shape: [1] }, { data: [1], shape: [-1] }, { data: [1], shape: 1 }],
  ...[
    { data: [1, 2], shape: [3] },
    { data: ["a"], shape: [1] },
    { data: [1n], shape: [] },
    { data: [], shape: [0.5] },
  ],
];
const SHAPES = [
  ...[[], [0], [1], [3], [2, 3], [3, 3], [3, 0]],
  ...[
    [2, 3, 4],
    [1, 2, 5],
    [2, 2, 2],
    [2, 2, 3, 3],
    [1, 2, 4, 5],
    [2, 0, 1, 1],
  ],
];

/** Each argument by its kind: v value, V list of values, n number, N list of numbers, P pairs, t text, or options. */
const CONV = { bias: "v", stride: "n", padding: "N", dilation: "n", groups: "n", outputPadding: "n" };
const POOL = { stride: "N", padding: "n", ceilMode: "b", countIncludePad: "b" };
const VALUE_METHODS = [
  ["add sub mul div pow maximum minimum eq ne lt le gt ge matmul crossEntropy binaryCrossEntropy mse", "v"],
  ["isNan neg abs sign floor ceil round exp log sqrt rsqrt square sin cos erf detach relu sigmoid tanh silu softplus"],
  ["leakyRelu elu softmax logSoftmax argmax argmin flatten squeeze unsqueeze", "n"],
  ["sum mean max min logsumexp", "N", "b"],
  ["reshape permute expand flip", "N"],
  ["clamp transpose", "n", "n"],
  ["cast gelu", "t"],
  ["slice", "n", "n", "n", "n"],
  ["pad", "P", "n"],
  ["take", "v", "n"],
  ["conv1d conv2d convTranspose1d convTranspose2d", "v", CONV],
  ["maxPool2d avgPool2d", "n", POOL],
  ["layerNorm rmsNorm", { weight: "v", bias: "v", eps: "n" }],
  ["attention", "v", "v", { mask: "v", causal: "b", scale: "n" }],
];
const GRAPH_METHODS = [
  ["constant arange", "n"],
  ["full", "N", "n", "t"],
  ["uniform normal", "N"],
  ["concat stack", "V", "n"],
  ["where", "v", "v", "v"],
  ["grad", "v", "V"],
  ["assign", "v", "v"],
];
const LAYERS = [
  ["param", "t", "N", "t"],
  ["linear", "t", "v", "n", { bias: "b" }],
  ["conv2d convTranspose2d", "t", "v", "n", "n", { ...CONV, bias: "b" }],
  ["batchNorm layerNorm", "t", "v", { eps: "n", momentum: "n" }],
  ["embedding", "t", "v", "n", "n"],
  ["dropout", "v", "n"],
];

function generator(key) {
  const { below, pick } = chooser(key);
  const list = (make) => Array.from({ length: below(5) }, make);
  const number = () => (below(4) ? below(4) : pick(NUMBERS));
  const odd = () => pick(below(3) ? ODDITIES : NUMBERS);
  const tensor = () => (below(4) ? floats(key, pick(SHAPES)) : integers(key, pick(SHAPES), -1, 4));

  function argument(kind, values) {
    if (below(12) === 0) return odd();
    if (typeof kind === "object") {
      const entries = Object.entries(kind).filter(() => below(3) === 0);
      return Object.fromEntries(entries.map(([name, inner]) => [name, argument(inner, values)]));
    }
    const makers = {
      v: () => pick(values),
      V: () => list(() => pick(values)),
      n: number,
      N: () => list(number),
      P: () => list(() => [number(), number()]),
      b: () => below(2) === 0,
      t: () => pick(["f32", "i32", "tanh", "none", "zeros", "ones"]),
    };
    return makers[kind]();
  }

  /** One random method of `target`. `note` is told the call first, so that a failure can name it. */
  function call(target, methods, values, note) {
    const [names, ...kinds] = pick(methods);
    const [name, args] = [pick(names.split(" ")), kinds.map((kind) => argument(kind, values))];
    note(`${describe(target)}.${name}(${args.map(describe).join(", ")})`);
    return target[name](...args);
  }

  /** A copy of sound arguments with one thing wrong somewhere inside. */
  function spoil(value) {
    const keys = value?.constructor === Object || Array.isArray(value) ? Object.keys(value) : [];
    if (keys.length === 0 || below(4) === 0) return below(6) ? odd() : tensor();
    const name = pick(keys);
    return Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [name]: spoil(value[name]) });
  }

  function damage(file) {
    const headerEnd = Math.min(file.length, 8 + new DataView(file.buffer, file.byteOffset).getUint32(0, true));
    if (below(8) === 0) return file.slice(0, below(file.length));
    const copy = file.slice();
    for (let edits = 1 + below(3); edits > 0; edits--) {
      copy[below(headerEnd)] = below(2) ? pick([...'0123456789-e.,"[]{}\\']).charCodeAt(0) : below(256);
    }
    return copy;
  }
  return { below, pick, tensor, call, spoil, damage };
}

function describe(x) {
  if (Array.isArray(x)) return `[${x.map(describe).join(", ")}]`;
  if (ArrayBuffer.isView(x) || typeof x === "function") return x.constructor.name;
  if (typeof x !== "object" || !x) return typeof x === "string" ? `"${x}"` : String(x);
  if (x.dtype) return `${x.dtype}[${x.shape}]`;
  return `{${Object.keys(x)
    .slice(0, 9)
    .map((key) => `${key}: ${describe(x[key])}`)
    .join(", ")}}`.slice(0, 200);
}

export default async function (test, { rlx, backend, RlxError, query }) {
  const run = runner(rlx, { backend });
  const { files, config, inputIds } = tinyBert((await loadExpected("bert")).tiny.info);
  const loadBert = (replaced) => rlx.loadBert({ ...files, ...replaced }, { backend });

  /** Runs `attempt` many times. A GPU gets fewer: it shares the checks, and compiles a shader for most results. */
  function property(name, count, attempt) {
    test(name, async () => {
      const rounds = Math.ceil(count * Number(query.get("rounds") ?? 1) * (backend === "cpu" ? 1 : 0.05));
      const [faults, before] = [new Map(), rlx.memory()];
      let results = 0;
      for (let round = 0; round < rounds; round++) {
        const calls = [];
        try {
          await attempt(generator(`${name}/${query.get("seed")}/${round}`), (call) => calls.push(call));
          results += 1;
        } catch (error) {
          if (!(error instanceof RlxError)) faults.set(String(error), `${calls.join("; ")} → ${error}`);
        }
      }
      assert(faults.size === 0, `${faults.size} kinds of fault:\n${[...faults.values()].slice(0, 8).join("\n")}`);
      assert(results > 0 || backend !== "cpu", "every call was refused, so nothing past the checks was tried");
      assertEqual((await run({ x: f32([1, 2]) }, ({ x }) => ({ y: x.neg() }))).y.data, [-1, -2]);
      assertEqual(rlx.memory(), before, "memory");
      return `${results} results of ${rounds}`;
    });
  }

  property("operations", 6000, async ({ below, tensor, call }, note) => {
    let shape;
    const { y } = await run({ a: tensor(), b: tensor(), c: tensor() }, (inputs, g) => {
      const values = Object.values(inputs);
      const [target, methods] = below(6) ? [inputs.a, VALUE_METHODS] : [g, GRAPH_METHODS];
      const [y] = [call(target, methods, values, note)].flat();
      // A huge result is within the limits, and only slow.
      if (!y || sizeOf(y.shape) > 1e5) return ((shape = inputs.a.shape), { y: inputs.a });
      shape = y.shape;
      const variables = values.filter(({ dtype }) => dtype === "f32");
      return { y, ...(y.dtype === "f32" && Object.fromEntries(g.grad(y.sum(), variables).entries())) };
    });
    assertEqual([y.shape, y.data.length], [shape, sizeOf(shape)], "the result's shape");
  });

  property("layers", 1000, ({ pick, below }, note) => {
    const [input, key] = [pick(SHAPES), `layer/${below(1e9)}`];
    // The function is traced several times, and must make the same call each time.
    const forward = (x, nn) => generator(key).call(nn, LAYERS, [x], note);
    return using(rlx.model(forward, { input, backend }), async (model) => {
      const x = filled([2, ...input], 1);
      await model.predict(x);
      await model.trainer({ loss: (output) => output.sum(), optimizer: "adam", lr: 0.1 }).step(x, x);
    });
  });

  property("arguments", 2500, ({ pick, spoil }, note) =>
    using(convNet(rlx, { backend }), (model) =>
      using(rlx.session({ backend }), async (session) => {
        const { x, y } = convNetBatch(0);
        const options = { loss: "crossEntropy", optimizer: "adamw", lr: 0.1, betas: [0.9, 0.9], eps: 1e-8 };
        Object.assign(options, { weightDecay: 0, clipNorm: 1, trainable: () => true });
        const sgd = { loss: (output) => output.sum(), optimizer: "sgd", lr: 0.1, momentum: 0.9, nesterov: true };
        const trainer = model.trainer(options);
        const program = session.compile(({ x }) => ({ x }));
        const vision =
          (name) =>
          (...args) =>
            using(rlx.vision("mnist-cnn"), (vision) => vision[name](...args));
        const bert =
          (name) =>
          async (...args) =>
            using(await loadBert(), (bert) => bert[name](...args));
        const [pixels, params] = [new Float32Array(784), new Float32Array(5258)];
        const [action, ...args] = pick([
          [(o) => rlx.session(o), { backend, seed: 1 }],
          [(f, o) => rlx.model(f, o), (x) => x, { input: [2], dtype: "f32", backend, seed: 1 }],
          [(slug, o) => rlx.model(slug, o), "mnist-cnn", { backend }],
          [(name) => [rlx.isAvailable(name), rlx.backendInfo(name)], backend],
          [(slug) => rlx.modelInfo(slug), "resnet"],
          [(file) => rlx.readSafetensors(file), files["model.safetensors"]],
          [(t, m) => rlx.writeSafetensors(t, m), { x }, { a: "b" }],
          [(s, o) => rlx.loadBert(s, o), files, { backend, precision: "f16", policy: () => "f32", signal: undefined }],
          [(t) => session.variable(t).read(), x],
          [(t) => session.variable(x).write(t), x],
          [(f) => session.compile(f).run(), () => ({})],
          [(result) => session.compile(() => result).run(), {}],
          [(i) => program.run(i), { x }],
          [(i) => program.explain(i), { x }],
          [(x) => model.predict(x), x],
          [(w) => model.setWeights(w), { "fc.bias": f32([1, 2, 3]) }],
          [(o) => model.save(o), { metadata: { a: "b" } }],
          [(file) => model.load(file), files["model.safetensors"]],
          [(o) => model.trainer(o).step(x, y), options],
          [(o) => model.trainer(o).step(x, y), sgd],
          [(x, y) => trainer.step(x, y), x, y],
          [(lr) => ((trainer.lr = lr), trainer.loss()), 0.1],
          [(d, o) => trainer.fit(d, o), { x, y }, { batchSize: 4, shuffle: true, validation: { x, y } }],
          [(o) => trainer.fit({ x, y }, o), { onProgress() {}, signal: undefined }],
          [(d) => trainer.evaluate(d), { x, y }],
          [(file) => trainer.load(file), files["model.safetensors"]],
          [vision("trainStepCpu"), pixels, 1, params, 0.1],
          [vision("forwardCpu"), pixels, params],
          [vision("initParams"), 1],
          [vision("syntheticBatch"), 1],
          [bert("forward"), { inputIds, attentionMask: inputIds, tokenTypeIds: undefined, positionIds: undefined }],
          [bert("embed"), ["cat"], { pooling: "cls", normalize: true }],
          [bert("recompile"), 1, 4],
        ]);
        const index = pick([...args.keys()]);
        args[index] = spoil(args[index]);
        note(`(${action})(${args.map(describe).join(", ")})`);
        (await action(...args))?.dispose?.();
      }),
    ),
  );

  property("damaged files", 1500, ({ pick, damage }, note) =>
    using(convNet(rlx, { backend }), async (model) => {
      const trainer = model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: 0.1 });
      const [read, make] = pick([
        [(file) => rlx.readSafetensors(file), () => rlx.writeSafetensors({ a: f32([1, 2]), b: i32([3], []) })],
        [(file) => model.load(file), () => model.save()],
        [(file) => trainer.load(file), () => trainer.save()],
        [async (file) => (await loadBert({ "model.safetensors": file })).dispose(), () => files["model.safetensors"]],
      ]);
      note(String(read));
      await read(damage(await make()));
    }),
  );

  property("damaged configs", 600, async ({ pick, spoil }, note) => {
    const [load, name, sound] = pick([
      ["loadBert", "config.json", config],
      ["loadBert", "modules.json", [{ type: "Pooling", path: "1_Pooling" }]],
      ["loadBert", "1_Pooling/config.json", { pooling_mode: ["mean"] }],
      ["loadBert", "sentence_bert_config.json", { max_seq_length: 8, do_lower_case: true }],
      ["loadBert", "tokenizer_config.json", { model_max_length: 8, unk_token: { content: "[UNK]" } }],
      ["loadResNet", "config.json", { architecture: "resnet18", num_classes: 2, input_size: [3, 8, 8] }],
    ]);
    const text = JSON.stringify(spoil(sound), (_, value) => (typeof value === "bigint" ? 1 : value));
    note(`${name}: ${text}`);
    const source = { ...files, [name]: json(JSON.parse(text ?? "null")) };
    await using(await rlx[load](source, { backend }), (bert) => bert.embed("the cat sat on a b c d e f"));
  });
}
