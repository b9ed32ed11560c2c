// Finding and reading ONNX files, and what is said of those that cannot be used.
import { assert, assertEqual, assertFails } from "../support/assert.js";
import { assertRuns, loadCases } from "../support/onnx.js";
import { chooser, floats } from "../support/seeded.js";

const MUTATIONS = 400;

export default async function (test, { rlx, RlxError, backend }) {
  const cases = await loadCases("onnx-models.json.gz");
  const { dense, external } = cases;
  const load = (source, options) => rlx.loadOnnx(source, { backend, ...options });
  async function assertLoads(item, source, options) {
    const model = await load(source, options);
    await assertRuns(model, item).finally(() => model.dispose());
  }

  test("describes a model", async () => {
    const model = await load(dense.model);
    assertEqual(model.inputs, [{ name: "x", shape: ["batch", 16], dtype: "f32", elementType: "float32" }]);
    assertEqual([model.outputs.map(({ name }) => name), model.operators], [["y", "h"], { Gemm: 1, Mul: 1 }]);
    model.dispose();
  });

  test("takes bytes, blobs, files and records", async () => {
    const unaligned = Uint8Array.of(0, ...dense.model).subarray(1);
    for (const source of [
      unaligned,
      dense.model.buffer,
      new Blob([dense.model]),
      [new File([dense.model], "a.onnx")],
    ]) {
      await assertLoads(dense, source);
    }
    const url = URL.createObjectURL(new Blob([dense.model]));
    await assertLoads(dense, url);
    URL.revokeObjectURL(url);
    await assertFails(() => load(url), "network", "blob:");
    const other = cases.unsupported.model;
    await assertLoads(dense, { "onnx/model.onnx": dense.model, "model.onnx": other });
    await assertLoads(dense, { "model.onnx": dense.model, "other.onnx": other });
    await assertLoads(dense, { "model.onnx": other, "mine.bin": dense.model }, { file: "mine.bin" });
    await assertFails(() => load({ "a.onnx": other, "b.onnx": other }), "argument", "onnx/model.onnx", "a.onnx");
    for (const source of [null, 3, "no such thing"]) await assertFails(() => load(source), "argument", "source");
  });

  test("takes a URL of the file or of its folder, with external data beside it", async () => {
    const [folder, seen] = ["/tests/pages/fixtures/", new Set()];
    const options = { cache: false, onProgress: ({ file }) => seen.add(file) };
    const sources = [[`${folder}small.onnx?v=1`], [new URL(`${folder}small.onnx`, location)], [folder, "small.onnx"]];
    for (const [source, file] of sources) {
      const model = await load(source, { ...options, file });
      assertEqual((await model.run({ image: floats("x", [2, 3, 8, 8]) })).scores.shape, [2, 4]);
      model.dispose();
    }
    assertEqual([...seen], ["small.onnx", "small.onnx.data"]);
    await assertFails(() => load(`${folder}absent.onnx`, options), "network", "absent.onnx", "404");
  });

  test("finds external data relative to the model, and says what is wrong with it", async () => {
    const data = external.files["data/weights.bin"];
    await assertLoads(external, { "onnx/model.onnx": external.model, "onnx/data/weights.bin": data });
    await assertFails(() => load(external.model), "argument", "external data", "data/weights.bin");
    const short = { "model.onnx": external.model, "data/weights.bin": data.subarray(0, 100) };
    await assertFails(() => load(short), "format", "weights.bin", "cut off", '"w"');
    const outside = { "a/model.onnx": cases["external, outside the folder"].model, "weights.bin": data };
    await assertFails(() => load(outside), "format", "../weights.bin", "inside the model's folder");
  });

  test("lists everything that is unsupported in one error, each with a node", async () => {
    const lines = [
      /operator Det: node "first det" and 1 more/,
      /operator com.example.FusedConv: node "fused"/,
      /Resize with coordinate_transformation_mode "tf_crop_and_resize": node "zoom"/,
      /Relu with the attribute slope: node "rectifier"/,
      /MaxPool with the output Indices: node "pool"/,
      /ConvTranspose with a window of 3 axes: node "volume"/,
      /Cast to the element type string: node "words"/,
      /Dropout with training_mode true: node "drop"/,
    ];
    await assertFails(() => load(cases.unsupported.model), "unsupported", ...lines);
    await assertFails(() => load(cases["old opset"].model), "unsupported", "Tile before opset 6", 'gives "y"');
  });

  test("names the node at fault in a graph that cannot run", async () => {
    await assertFails(() => load(cases.dangling.model), "format", '"sum"', '"ghost"');
    await assertFails(() => load(cases.misshapen.model), "shape", 'MatMul, node "product"', "[5, 2]");
    await assertFails(() => load(cases["wide integer"].model), "limit", String(2 ** 40), "i32");
  });

  test("checks the inputs of a run", async () => {
    const model = await load(cases["transformer, dynamo"].model);
    const x = { data: BigInt64Array.of(1n, 2n, 3n, 4n), shape: [2, 2] };
    assertEqual((await model.run({ x })).y.shape, [2, 16]);
    await assertFails(() => model.run({}), "argument", '"x" is missing');
    await assertFails(() => model.run({ x, ids: x }), "argument", 'no input "ids"');
    await assertFails(() => model.run({ x: { ...x, shape: [4] } }), "shape", "[4]", "[batch, length]");
    await assertFails(() => model.run({ x: { ...x, data: [1, 2, 3, 4.5] } }), "argument", "whole number");
    await assertFails(() => model.run({ x: { ...x, data: [1, 2, 3, 11] } }), "argument", "11");
    model.dispose();
  });

  test("says what came in place of a model", async () => {
    const text = (content) => new TextEncoder().encode(content);
    await assertFails(() => load(text("<!DOCTYPE html><title>Sign in</title>")), "format", "HTML");
    await assertFails(() => load(text("version https://git-lfs.github.com/spec/v1")), "format", "LFS");
    await assertFails(() => load(text('{"error": "not found"}')), "format", "not an ONNX model", "not found");
    await assertFails(() => load(new Uint8Array()), "format", "empty");
  });

  test("a file that is cut off anywhere says so", async () => {
    const { model } = cases.settings;
    for (let length = 1; length < model.length; length++) {
      await assertFails(() => load(model.subarray(0, length)), "format", "cut off");
    }
  });

  for (const name of ["cnn, torchscript", "transformer, torchscript", "unet, dynamo", "f16 in int32_data"]) {
    test(`damage to ${name} gives a result or an RlxError, and leaks nothing`, async () => {
      const [{ model: sound, inputs }, { below, pick }] = [cases[name], chooser(name)];
      const [before, outcomes] = [rlx.memory()[backend], {}];
      for (let round = 0; round < MUTATIONS; round++) {
        const [bytes, at] = [sound.slice(), below(sound.length)];
        bytes[at] = pick([0, 1, 127, 255, bytes[at] + 1, bytes[at] - 1, below(256)]);
        let [model, outcome] = [undefined, "ran"];
        try {
          await (model = await load(bytes)).run(inputs);
        } catch (error) {
          assert(error instanceof RlxError, `byte ${at} set to ${bytes[at]} gave ${error.stack}`);
          outcome = error.code;
        }
        model?.dispose();
        outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
      }
      assert(outcomes.ran > 0 && outcomes.format > 0, `the outcomes were ${JSON.stringify(outcomes)}`);
      assertEqual(rlx.memory()[backend], before, "bytes held");
      return outcomes;
    });
  }
}
