// Loads what examples/cnn.rs saved, which native.test.mjs serves along with the logits that it printed.
import { assertEqual, assertNear } from "../support/assert.js";
import { f32, i32, using } from "../support/graphs.js";

function network(x, nn) {
  x = nn.batchNorm("norm", nn.conv2d("conv", x, 4, 3, { padding: 1 }));
  return nn.linear("fc", x.relu().maxPool2d(2).flatten(1), 2);
}

function bars() {
  const labels = Array.from({ length: 16 }, (_, picture) => Math.floor(picture / 8));
  const pixels = labels.flatMap((label, picture) =>
    Array.from({ length: 64 }, (_, pixel) => Number(picture % 8 === (label ? Math.floor(pixel / 8) : pixel % 8))),
  );
  return { x: f32(pixels, [16, 1, 8, 8]), y: i32(labels) };
}

export default function (test, { rlx, backend }) {
  test("a network that Rust trained gives Rust's logits, and is right on every picture", () =>
    using(rlx.model(network, { input: [1, 8, 8], backend }), async (model) => {
      const file = new Uint8Array(await (await fetch("/native/bars.safetensors")).arrayBuffer());
      await model.load(file);
      assertNear((await model.predict(bars().x)).data, await (await fetch("/native/logits.json")).json(), 1e-4);
      const { accuracy } = await model.trainer({ loss: "crossEntropy", optimizer: "sgd", lr: 0 }).evaluate(bars());
      assertEqual(accuracy, 1, "accuracy");
      assertEqual(await model.save(), file, "the file, saved again");
    }));
}
