// A profile's rows say what they belong to.
import { assert, assertEqual } from "../support/assert.js";
import { filled, i32, using } from "../support/graphs.js";

function forward(x, nn) {
  const features = nn.conv2d("stem.conv", x, 4, 3).relu().maxPool2d(2).flatten(1);
  return nn.linear("head", features, 3);
}

export default function (test, { rlx, backend }) {
  const [x, y] = [filled([2, 4, 8, 8], 1), i32([0, 2])];
  const labelsOf = (rows, kind = /./) =>
    rows.filter(({ kernel }) => kind.test(kernel)).map(({ layer, phase }) => `${layer} ${phase}`);

  test("a training step's rows name their layer and phase", () =>
    using(rlx.model(forward, { input: [4, 8, 8], backend }), async (model) => {
      const rows = await model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: 0.1, clipNorm: 1 }).profile(x, y);
      // The CPU takes so narrow a convolution's gradient straight from the pool's, in one kernel.
      const stemBackward = Array(backend === "cpu" ? 1 : 2).fill("stem.conv backward");
      assertEqual(labelsOf(rows, /^(conv|gemm|pool|unpool)/).sort(), [
        ...["head backward", "head backward", "head forward"],
        ...[...stemBackward, "stem.conv forward", "stem.conv forward"],
      ]);
      for (const label of ["loss forward", "head update", "stem.conv update", " update"]) {
        assert(labelsOf(rows).includes(label), `no row is "${label}": ${labelsOf(rows)}`);
      }
      assertEqual([...new Set(labelsOf(await model.profile(x)))], ["stem.conv forward", "head forward"]);
    }));

  test("an update that is fused with its gradient shows in the phase", () =>
    using(rlx.model(forward, { input: [4, 8, 8], backend }), async (model) => {
      const rows = await model.trainer({ loss: "crossEntropy", optimizer: "sgd", lr: 0.1 }).profile(x, y);
      for (const label of ["head backward", "head backward+update", "stem.conv backward+update"]) {
        assert(labelsOf(rows).includes(label), `no row is "${label}": ${labelsOf(rows)}`);
      }
    }));

  test("a norm's statistics count with the norm, and a built-in model's layers have their names", async () => {
    const normed = (x, nn) => nn.linear("fc", nn.layerNorm("norm", x), 3);
    const layersOf = (model, input) =>
      using(model, async () => [...new Set((await model.profile(input)).map(({ layer }) => layer))]);
    assertEqual(await layersOf(rlx.model(normed, { input: [16], backend }), filled([2, 16], 1)), ["norm", "fc"]);
    const builtIn = await layersOf(rlx.model("mnist-cnn", { backend }), filled([2, 1, 28, 28], 1));
    assertEqual(builtIn, ["conv1", "conv2", "fc"]);
  });

  test("a session's rows have a phase, and the layers of a model that it calls", () =>
    using(rlx.model(forward, { input: [4, 8, 8], backend }), (model) =>
      using(rlx.session({ backend }), async (session) => {
        const program = session.compile(({ x }, g) => ({ slope: g.grad(model.call(x.exp()).square().sum(), [x])[0] }));
        const labels = labelsOf(await program.profile({ x }));
        assertEqual(labels[0].split(" ")[1], "forward");
        assert(labels.includes("head backward") && labels.includes("stem.conv backward"), `${labels}`);
      }),
    ));
}
