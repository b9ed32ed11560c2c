// Kernels and scratch bytes per model, so that a lost fusion or a lost buffer reuse fails without a clock. Each
// budget in tests/fixtures/budgets.json is up to a tenth above what was measured; lower it when the compiler improves.
import { assert } from "../support/assert.js";
import { fetchFile } from "../support/expected.js";
import { filled, parseExplanation, using } from "../support/graphs.js";
import { RESNET18 } from "../support/resnet18.js";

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

  const options = { backend, cache: false };
  const loadMiniLm = () => rlx.loadBert("/models/sentence-transformers/all-MiniLM-L6-v2/", options);
  budget("MiniLM, 1×128", loadMiniLm, (bert) => bert.explain({ inputIds: filled([1, 128], 0) }));
  budget(
    "ResNet-18",
    () => rlx.loadResNet(RESNET18, options),
    (model) => model.explain(filled([1, 3, 224, 224], 0)),
  );
}
