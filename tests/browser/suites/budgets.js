// Kernels and scratch bytes per model, so that a lost fusion or a lost buffer reuse fails without a clock. Each
// budget in tests/fixtures/budgets.json is up to a tenth above what was measured; lower it when the compiler improves.
import { assert } from "../support/assert.js";
import { fetchFile } from "../support/expected.js";
import { filled, parseExplanation, using } from "../support/graphs.js";
import { RESNET18 } from "../support/resnet18.js";

const [HEADS, LENGTH] = [8, 2048];

/** All of a program's buffers, so that a constant or a hoisted result counts as well as scratch. */
function bytesOfBuffers(explanation) {
  const sizes = [...explanation.matchAll(/^\s*b\d+ .*?(\d+) bytes/gm)].map(([, bytes]) => Number(bytes));
  assert(sizes.length > 0, "the explanation lists no buffer");
  return sizes.reduce((a, b) => a + b);
}

export default async function (test, { rlx, backend }) {
  const budgets = await (await fetchFile("budgets.json")).json();
  const budget = (name, make, explain) =>
    test(name, async () => {
      const { kernels, scratch } = parseExplanation(await using(await make(), explain));
      const [mostKernels, mostScratch] = budgets[name]?.[backend] ?? [0, 0];
      const message = `${kernels} kernels and ${scratch} bytes, against ${mostKernels} and ${mostScratch}`;
      assert(kernels <= mostKernels && scratch <= mostScratch, message);
      return [kernels, scratch];
    });
  const stepOf = (model, slug, batch) => {
    const trainer = model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: 1e-3 });
    return trainer.explain(filled([batch, ...rlx.modelInfo(slug).inputDims], 0), filled([batch], 0));
  };

  for (const slug of rlx.listVisionModels()) {
    const make = () => rlx.model(slug, { backend });
    budget(`${slug}, predicting 64`, make, (model) => model.explain(filled([64, ...rlx.modelInfo(slug).inputDims], 0)));
    budget(`${slug}, an Adam step on 64`, make, (model) => stepOf(model, slug, 64));
    test(`${slug}: ten times the batch takes at most eleven times the scratch`, () =>
      using(make(), (model) => {
        const [small, large] = [32, 320].map((batch) => parseExplanation(stepOf(model, slug, batch)).scratch);
        assert(large <= 11 * small, `${large} bytes against ${small}`);
      }));
  }

  // Queries, keys and values are [1, HEADS, length, 32]. Each of these explains its program for a length.
  const operands = (length) => ({ qkv: filled([3, 1, HEADS, length, 32], 0), keep: filled([1, 1, 1, length], 1) });
  const attend = ({ qkv, keep }, options) => {
    const [q, k, v] = qkv.chunk(3, 0).map((part) => part.squeeze(0));
    return q.attention(k, v, { mask: keep.cast("i32"), ...options });
  };
  const inSession = (trace) => [
    () => rlx.session({ backend }),
    (session, length) => session.compile(trace).explain(operands(length)),
  ];
  const layer = (x, nn) => nn.multiheadAttention("attention", x, HEADS, { causal: true, dropout: 0.1 });
  const ATTENTION = {
    "attention, forward": inSession((inputs) => ({ y: attend(inputs) })),
    "attention, causal and backward": inSession((inputs, g) => ({
      slope: g.grad(attend(inputs, { causal: true }).square().sum(), [inputs.qkv])[0],
    })),
    "multiheadAttention with dropout, an Adam step": [
      () => rlx.model(layer, { input: ["length", HEADS * 32], backend }),
      (model, length) => {
        const x = filled([1, length, HEADS * 32], 0);
        return model.trainer({ loss: "mse", optimizer: "adam", lr: 1e-3 }).explain(x, x);
      },
    ],
  };
  for (const [name, [make, explain]] of Object.entries(ATTENTION)) {
    budget(`${name} at ${LENGTH}`, make, (owner) => explain(owner, LENGTH));
    test(`${name}: memory is linear in the length`, () =>
      using(make(), async (owner) => {
        const [short, long] = [LENGTH, 4 * LENGTH].map((length) => bytesOfBuffers(explain(owner, length)));
        const scores = 4 * HEADS * (4 * LENGTH) ** 2;
        assert(long <= 4.4 * short, `four times the length takes ${long} bytes against ${short}`);
        assert(long <= scores / 4, `${long} bytes, where one copy of the scores would take ${scores}`);
        return [short, long];
      }));
  }

  const options = { backend, cache: false };
  const miniLm = "/models/sentence-transformers/all-MiniLM-L6-v2/";
  budget(
    "MiniLM, 1×128",
    () => rlx.loadBert(miniLm, options),
    (bert) => bert.explain({ inputIds: filled([1, 128], 0) }),
  );
  budget(
    "MiniLM with a head, an Adam step on 16×32",
    () => rlx.loadTextModel(miniLm, { ...options, labels: ["no", "yes"] }),
    (model) =>
      model
        .trainer({ loss: "crossEntropy", optimizer: "adam", lr: 1e-4 })
        .explain(filled([16, 32], 0), filled([16], 0)),
  );
  budget(
    "ResNet-18",
    () => rlx.loadResNet(RESNET18, options),
    (model) => model.explain(filled([1, 3, 224, 224], 0)),
  );
}
