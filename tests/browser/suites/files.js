// safetensors, and a model's `save` and `load`.
import { assert, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { fetchBytes } from "../support/expected.js";
import { f32, i32, using } from "../support/graphs.js";
import { convNet, convNetBatch, everyLayer, trainSteps } from "../support/networks.js";
import { buildFile, rawFile, utf8 } from "../support/safetensors.js";

const DTYPES = [
  ["F32", Float32Array.of(1, -2.5, 1e-30), Float32Array.of(1, -2.5, 1e-30)],
  ["F64", Float64Array.of(1, -2.5, Math.PI), Float32Array.of(1, -2.5, Math.PI)],
  ["BF16", Uint16Array.of(0x3f80, 0xc020, 0x4049), Float32Array.of(1, -2.5, 3.140625)],
  ["F16", Uint16Array.of(0x3c00, 0xc100, 1, 0x7bff, 0xfc00), Float32Array.of(1, -2.5, 2 ** -24, 65504, -Infinity)],
  ["I64", BigInt64Array.of(-1n, 16777217n), Int32Array.of(-1, 16777217)],
  ["I32", Int32Array.of(-1, 2147483647), Int32Array.of(-1, 2147483647)],
  ["U32", Uint32Array.of(0, 2147483647), Int32Array.of(0, 2147483647)],
  ["I16", Int16Array.of(-32768, 7), Int32Array.of(-32768, 7)],
  ["U16", Uint16Array.of(65535, 7), Int32Array.of(65535, 7)],
  ["I8", Int8Array.of(-128, 7), Int32Array.of(-128, 7)],
  ["U8", Uint8Array.of(255, 7), Int32Array.of(255, 7)],
  ["BOOL", Uint8Array.of(1, 0), Int32Array.of(1, 0)],
];

const entry = (begin, end, shape = [(end - begin) / 4]) => ({ dtype: "F32", shape, data_offsets: [begin, end] });
const zeros = (length) => new Uint8Array(length);
const DAMAGED = {
  "no bytes": zeros(0),
  "a cut-off header": rawFile({ a: entry(0, 4) }, zeros(4)).subarray(0, 20),
  "cut-off data": rawFile({ a: entry(0, 8) }, zeros(7)),
  "trailing bytes": rawFile({ a: entry(0, 4) }, zeros(5)),
  "a hole": rawFile({ a: entry(0, 4), b: entry(8, 12) }, zeros(12)),
  "an overlap": rawFile({ a: entry(0, 8), b: entry(4, 12) }, zeros(12)),
  "offsets that run backwards": rawFile({ a: entry(4, 0, [1]) }, zeros(4)),
  "a shape that disagrees with the offsets": rawFile({ a: entry(0, 8, [3]) }, zeros(8)),
  "a shape whose size overflows": rawFile({ a: entry(0, 0, [65536, 65536, 65536, 65536]) }),
  "a negative length": rawFile({ a: entry(0, 4, [-1, -1]) }, zeros(4)),
  "a header that is not JSON": rawFile("{ not json"),
  "a header that is a list": rawFile("[]"),
  "metadata that is not text": rawFile({ __metadata__: { a: 1 } }),
  "a web page": utf8("<!doctype html><title>Not found</title>"),
};

export default function (test, { rlx, backend }) {
  const withNet = (name, body) => test(name, () => using(convNet(rlx, { backend }), body));

  test("every dtype is read exactly, at every alignment", () => {
    for (let misalign = 0; misalign < 8; misalign++) {
      const stored = DTYPES.map(([dtype, data]) => [dtype, { dtype, data, shape: [data.length] }]);
      const { tensors } = rlx.readSafetensors(buildFile(Object.fromEntries(stored), { misalign }));
      for (const [dtype, , data] of DTYPES) {
        assertEqual(tensors[dtype], { data, shape: [data.length] }, dtype);
        assertEqual(tensors[dtype].data.constructor.name, data.constructor.name, dtype);
      }
    }
  });

  test("what is written is read back", () => {
    const tensors = { b: f32([1, 2, 3, 4], [2, 2]), 'é "\\': i32([16777217], []), empty: f32([], [0, 3]) };
    const metadata = { note: '猫 "\n' };
    const file = rlx.writeSafetensors(tensors, metadata);
    assertEqual(rlx.readSafetensors(file), { tensors, metadata });
    assertEqual(rlx.readSafetensors(file.slice().buffer), { tensors, metadata }, "from an ArrayBuffer");
    assertEqual(rlx.readSafetensors(Uint8Array.of(9, ...file).subarray(1)), { tensors, metadata }, "from a view");
    assertEqual(rlx.readSafetensors(rlx.writeSafetensors({})), { tensors: {}, metadata: {} });
  });

  test("a tensor may have any name", () => {
    const { tensors } = rlx.readSafetensors(rawFile(`{"__proto__":${JSON.stringify(entry(0, 4))}}`, zeros(4)));
    assertEqual(Object.keys(tensors), ["__proto__"]);
  });

  test("an integer too large for i32, and an unknown dtype, are refused by name", async () => {
    const codes = ["format", "unsupported", "argument"];
    const read = (dtype, data) => rlx.readSafetensors(buildFile({ odd: { dtype, data, shape: [1] } }));
    await assertFails(() => read("I64", BigInt64Array.of(2n ** 40n)), codes, "odd");
    await assertFails(() => read("F8_E4M3", zeros(1)), codes, "F8_E4M3");
  });

  withNet("damaged files are refused", async (model) => {
    for (const [name, file] of Object.entries(DAMAGED)) {
      for (const read of [() => rlx.readSafetensors(file), () => model.load(file)]) {
        await assertFails(read, ["format", "limit"]).catch((error) => assert(false, `${name}: ${error.message}`));
      }
    }
  });

  withNet("save and load carry the weights and metadata, and the same weights give the same bytes", async (model) => {
    await trainSteps(model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: 0.01 }), 0, 2);
    const options = { metadata: { classes: "cat,dog,eel" } };
    const file = await model.save(options);
    await using(convNet(rlx, { backend }), async (twin) => {
      const { x } = convNetBatch(5);
      await twin.predict(x);
      assertEqual((await twin.load(file)).classes, "cat,dog,eel");
      assertEqual(await twin.predict(x), await model.predict(x));
      assertEqual(await twin.save(options), file);
    });
  });

  test("a saved file has PyTorch's names, shapes and values", () =>
    using(everyLayer(rlx, { backend }), async (model) => {
      const file = await fetchBytes("every-layer.safetensors");
      await model.load(file);
      const isWeight = ([name]) => !name.endsWith("num_batches_tracked");
      const weightsOf = (bytes) => Object.entries(rlx.readSafetensors(bytes).tensors).filter(isWeight).sort();
      assertEqual(weightsOf(await model.save()), weightsOf(file));
    }));

  withNet("a mismatched file is refused by name, and changes nothing", async (model) => {
    const before = await model.weights();
    const other = Object.entries(before).map(([name, { data, shape }]) => [name, { data: data.map(() => 7), shape }]);
    const { "norm.bias": _, ...rest } = Object.fromEntries(other);
    const load = (tensors) => model.load(rlx.writeSafetensors(tensors));
    await assertFails(() => load(rest), ["format", "shape"], "norm.bias");
    await assertFails(() => load({ ...rest, "norm.bias": f32([1, 2]) }), ["format", "shape"], "norm.bias", "[6]");
    assertEqual(await model.weights(), before);
  });

  withNet("a checkpoint that does not fit is refused, and changes nothing", async (model) => {
    const options = { loss: "crossEntropy", optimizer: "adam", lr: 0.01 };
    const trainer = model.trainer(options);
    const [fresh, weightsOnly] = [await trainer.save(), await model.save()];
    await trainSteps(trainer, 0, 2);
    const before = await trainer.save();
    const ofSgd = await using(convNet(rlx, { backend }), (m) => m.trainer({ ...options, optimizer: "sgd" }).save());
    const ofOther = await using(rlx.model("mnist-cnn", { backend }), (m) => m.trainer(options).save());
    for (const file of [fresh.subarray(0, -1), weightsOnly, ofSgd, ofOther]) {
      await assertFails(() => trainer.load(file), ["format", "shape"]);
    }
    assertEqual(await trainer.save(), before);
  });

  test("a checkpoint of version 1 opens whole, and goes on as the run that saved it", () =>
    using(convNet(rlx, { backend, dropout: 0.3, seed: 1 }), (first) =>
      using(convNet(rlx, { backend, dropout: 0.3, seed: 2 }), async (second) => {
        const [unbroken, resumed] = [first, second].map((model) =>
          model.trainer({ loss: "crossEntropy", optimizer: "adamw", lr: model === first ? 0.01 : 1 }),
        );
        const file = await fetchBytes("checkpoint-v1.safetensors");
        await resumed.load(file);
        assertEqual(await resumed.save(), file);
        await trainSteps(unbroken, 0, 5);
        assertNear(await trainSteps(resumed, 5, 10), await trainSteps(unbroken, 5, 10), 1e-4, "losses");
      }),
    ));
}
