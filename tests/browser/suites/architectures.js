// A small random model of each architecture against transformers and timm: its outputs, and twenty steps of training.
import { assert, assertDiffers, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { assertMatches } from "../support/expected.js";
import { i32, using } from "../support/graphs.js";
import { fewerOnSoftware } from "../support/selection.js";
import { architectures, batchOf, filesOf, inputsOf, parsed } from "../support/tiny-hub.js";

const SGD = { loss: "crossEntropy", optimizer: "sgd", lr: 0.02, momentum: 0.9 };

export default function (everyTest, context) {
  const { rlx, backend } = context;
  // Each architecture runs everywhere, and its variants have a comma.
  const test = fewerOnSoftware(everyTest, context, [/^[^,]*$/]);
  const load = (config, files, options) =>
    rlx[config.vocab_size ? "loadTextModel" : "loadImageModel"](files, { backend, ...options });

  for (const [name, { info, tensors }] of Object.entries(architectures)) {
    const { config } = info;
    test(name, async () =>
      using(await load(config, filesOf(info)), async (model) => {
        const x = inputsOf(config, 0);
        const figures = { error: assertMatches(await model.predict(x), tensors.output, "output") };
        if (tensors.long) assertMatches(await model.predict(inputsOf(config, 0, 120)), tensors.long, "a long text");
        if (!tensors.losses) return figures;
        const trainer = model.trainer(SGD);
        const losses = [];
        for (let step = 0; step < 20; step++) {
          await trainer.step(...batchOf(config, step % 4));
          losses.push(await trainer.loss());
        }
        assertNear(losses, tensors.losses.data, 1e-3, "losses");
        return { ...figures, losses: Math.max(...losses.map((loss, at) => Math.abs(loss - tensors.losses.data[at]))) };
      }),
    );

    test(`${name}, exported and loaded again`, async () =>
      using(await load(config, filesOf(info)), async (model) => {
        if (tensors.losses) await model.trainer(SGD).step(...batchOf(config, 0));
        const files = await model.exportFiles();
        const x = inputsOf(config, 0);
        await using(await load(config, files), async (again) => {
          assertEqual([await again.predict(x), again.labels], [await model.predict(x), model.labels]);
        });
        if (config.architecture || name.includes("masked")) return;
        // These are the keys that from_pretrained expects.
        const stored = Object.keys(rlx.readSafetensors(files["model.safetensors"]).tensors);
        assertEqual(stored.filter((key) => !key.endsWith("_tracked")).sort(), Object.keys(info.shapes).sort());
        assertEqual(parsed(files["config.json"]).architectures, config.architectures);
      }));
  }

  const RATES = {
    bert: ["hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"],
    distilbert: ["dropout", "attention_dropout", "seq_classif_dropout"],
    roberta: ["classifier_dropout"],
    vit: ["hidden_dropout_prob", "attention_probs_dropout_prob"],
    dinov2: ["drop_path_rate"],
  };
  for (const [name, rates] of Object.entries(RATES)) {
    test(`${name}, with each dropout of its config`, async () => {
      const { info, tensors } = architectures[name];
      for (const rate of rates) {
        await using(await load(info.config, filesOf(info, { [rate]: 0.5 })), async (model) => {
          assertMatches(await model.predict(inputsOf(info.config, 0)), tensors.output, `output with ${rate}`);
          const trainer = model.trainer(SGD);
          await trainer.step(...batchOf(info.config, 0));
          const change = Math.abs((await trainer.loss()) - tensors.losses.data[0]);
          assert(change > 1e-4, `${rate} changed the loss by ${change}`);
        });
      }
    });
  }

  const ENDS = {
    bert: [/^(bert\.pooler|classifier)\./, /\.layer\.1\./],
    distilbert: [/classifier\./, /\.layer\.1\./],
    mpnet: [/^classifier\./, /\.layer\.1\./],
    vit: [/^classifier\./, /\.layer\.1\.|^vit\.layernorm/],
    resnet: [/^classifier\./, /\.stages\.1\./],
  };
  for (const [name, [head, lastLayer]] of Object.entries(ENDS)) {
    test(`${name}, with only its end trainable`, async () => {
      const { info } = architectures[name];
      await using(await load(info.config, filesOf(info)), async (model) => {
        for (const count of [0, 1]) {
          const before = await model.weights();
          const trainer = model.trainer({ ...SGD, weightDecay: 0.1, trainable: model.lastLayers(count) });
          await trainer.step(...batchOf(info.config, 0));
          for (const [key, tensor] of Object.entries(await model.weights())) {
            const isTrained = head.test(key) || (count > 0 && lastLayer.test(key));
            (isTrained ? assertDiffers : assertEqual)(tensor, before[key], key);
          }
        }
        await assertFails(() => model.lastLayers(3), "argument", "at most 2");
      });
    });
  }

  test("a fresh head, over frozen weights in f16", async () => {
    const { info } = architectures["dinov2, with no head"];
    const options = { labels: ["a", "b", "c"], precision: "f16" };
    await using(await load(info.config, filesOf(info), options), async (model) => {
      const trainer = model.trainer({ ...SGD, trainable: model.lastLayers(0) });
      const [x, y] = [inputsOf(info.config, 0), i32([0, 1, 2])];
      const history = await trainer.fit({ x, y }, { epochs: 60 });
      assertNear(history[0].loss, Math.log(3), 0.2, "the first loss");
      assertEqual(history.at(-1).accuracy, 1);
    });
  });
}
