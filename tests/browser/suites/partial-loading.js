// `model.load` with `strict: false` and `rename`.
import { assertEqual, assertFails } from "../support/assert.js";
import { f32, filled, mapValues, using } from "../support/graphs.js";
import { smallNet } from "../support/networks.js";

const withoutPrefix = (name) => name.replace(/^module\./, "");

export default function (test, { rlx, backend }) {
  const withNet = (name, body) =>
    test(name, () => using(smallNet(rlx, { backend }), async (model) => body(model, await model.weights())));
  const file = (tensors) => rlx.writeSafetensors(tensors, { note: "kept" });
  const bias = f32([7]);

  withNet(
    "without strict, the file and the model may each have weights that the other lacks",
    async (model, before) => {
      const partial = file({ "fc.bias": bias, "head.weight": f32([1, 2]) });
      for (const options of [undefined, {}, { strict: true }]) {
        await assertFails(() => model.load(partial, options), "format");
      }
      assertEqual(await model.load(partial, { strict: false }), { note: "kept" });
      assertEqual(await model.weights(), { ...before, "fc.bias": bias });
    },
  );

  withNet("rename maps the file's names to the model's", async (model, before) => {
    const sevens = mapValues(before, ({ shape }) => filled(shape, 7));
    const prefixed = file(
      Object.fromEntries(Object.entries(sevens).map(([name, tensor]) => [`module.${name}`, tensor])),
    );
    await assertFails(() => model.load(prefixed), "format");
    await model.load(prefixed, { rename: withoutPrefix });
    assertEqual(await model.weights(), sevens);
    await model.load(file({ "module.fc.bias": f32([3]) }), { rename: withoutPrefix, strict: false });
    assertEqual(await model.weights(), { ...sevens, "fc.bias": f32([3]) });
  });

  withNet("rename leaves a checkpoint's optimizer alone", async (model, before) => {
    const checkpoint = await model.trainer({ loss: "mse", optimizer: "adam", lr: 1 }).save();
    const forward = (x, nn) => nn.linear("inner.fc", nn.batchNorm("inner.norm", x), 1);
    await using(rlx.model(forward, { input: [2], backend }), async (outer) => {
      await outer.load(checkpoint, { rename: (name) => `inner.${name}` });
      assertEqual((await outer.weights())["inner.fc.weight"], before["fc.weight"]);
    });
  });

  withNet("what is still refused changes nothing", async (model, before) => {
    const load = (tensors, options) => model.load(file(tensors), { strict: false, ...options });
    await assertFails(() => load({ "fc.bias": bias, "norm.bias": f32([1]) }), ["format", "shape"], "norm.bias", "[2]");
    await assertFails(() => load({ "module.fc.bias": bias }), "format");
    const twice = { "fc.bias": bias, "module.fc.bias": bias };
    await assertFails(() => load(twice, { rename: withoutPrefix }), "argument", "module.fc.bias");
    for (const rename of ["module.", () => 3]) {
      await assertFails(() => load({ "fc.bias": bias }, { rename }), "argument", "rename");
    }
    await assertFails(() => load({ "fc.bias": bias }, { strict: "no" }), "argument", "strict");
    assertEqual(await model.weights(), before);
  });
}
