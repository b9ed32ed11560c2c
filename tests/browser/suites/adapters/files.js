// New adapters, and PEFT's files in both directions.
import { adapterFiles, adapterWeights } from "../../support/adapter-files.js";
import { ADAMW, ADAPTERS, F32, assertAdapted, baseOf, filesOf, lossesOf } from "../../support/adapters.js";
import { assert, assertDiffers, assertEqual } from "../../support/assert.js";
import { assertMatches } from "../../support/expected.js";
import { mapValues } from "../../support/graphs.js";
import { CASES, languageAnswers } from "../../support/language-answers.js";
import { parsed } from "../../support/tiny-hub.js";

const shapesOf = (tensors) => mapValues(tensors, ({ shape }) => shape);
const { prompt } = ADAPTERS.llama.info;

/** How to store f32 values in each type, and the values that it then holds. */
const HALVES = {
  F16: [(data) => Float16Array.from(data), (stored) => Float32Array.from(stored)],
  BF16: [
    (data) => Uint16Array.from(new Uint32Array(data.buffer), (bits) => bits >>> 16),
    (stored) => new Float32Array(Uint32Array.from(stored, (bits) => bits << 16).buffer),
  ],
};

export default function (test, context) {
  const { rlx } = context;
  const { withModel } = languageAnswers(context);
  const tensorsOf = (files) => rlx.readSafetensors(files["adapter_model.safetensors"]).tensors;

  const NEW = {
    "llama, with PEFT's defaults": undefined,
    "gpt2, with PEFT's defaults": undefined,
    "gpt2, with c_proj alone": { rank: 4, alpha: 6, targets: ["c_proj"] },
    "llama, with exclusions": { rank: 4, alpha: 6, targets: ["q_proj", "layers.1.mlp.up_proj"] },
    ...Object.fromEntries(
      ["llama3", "qwen2", "qwen3", "gpt2"].map((name) => [name, { rank: 4, alpha: 6, targets: "all-linear" }]),
    ),
  };
  for (const [name, options] of Object.entries(NEW)) {
    test(`addAdapter makes PEFT's layers: ${name}`, () =>
      withModel(`${baseOf(name)}/`, F32, async (model) => {
        const [{ info }, base] = [ADAPTERS[name], await model.logits(prompt)];
        const adapter = model.addAdapter(options);
        assert(model.adapter === adapter, "a new adapter is not the one in use");
        assertEqual(shapesOf(await adapter.weights()), info.shapes, "shapes");
        assertMatches(await model.logits(prompt), base, "the first logits");
        const config = parsed((await adapter.exportFiles())["adapter_config.json"]);
        for (const key of ["peft_type", "task_type", "r", "lora_alpha", "lora_dropout", "bias", "fan_in_fan_out"]) {
          assertEqual(config[key], info.config[key], key);
        }
        adapter.setWeights(adapterWeights(info));
        await assertAdapted(model, name);
      }));
  }

  test("B starts at zero, and A as in PEFT, from the seed", () =>
    withModel("llama/", F32, async (model) => {
      const weightsFrom = (seed) => model.addAdapter({ targets: "all-linear", seed }).weights();
      const weights = await weightsFrom(1);
      for (const [name, { data, shape }] of Object.entries(weights)) {
        const reach = [-Math.min(...data), Math.max(...data)].map((x) => x * Math.sqrt(shape[1]));
        const fits = reach.every((x) => (name.includes("lora_B") ? x === 0 : x > 0.9 && x <= 1));
        assert(fits, `${name} reaches ${reach} of PEFT's bound`);
      }
      const firsts = Object.entries(weights).flatMap(([name, { data }]) => (name.includes("lora_A") ? data[0] : []));
      assertEqual(new Set(firsts).size, firsts.length, "layers that start differently");
      assertEqual(await weightsFrom(1), weights);
      assertDiffers(await weightsFrom(2), weights, "two seeds");
    }));

  for (const name of Object.keys(ADAPTERS).filter((name) => CASES[baseOf(name)]?.folder)) {
    test(`a loaded adapter is exported as it came: ${name}`, () =>
      withModel(`${baseOf(name)}/`, F32, async (model) => {
        const files = await (await model.loadAdapter(filesOf(name))).exportFiles();
        assertEqual(Object.keys(files).sort(), ["adapter_config.json", "adapter_model.safetensors"]);
        assertEqual(tensorsOf(files), tensorsOf(filesOf(name)));
        await model.loadAdapter(files);
        await assertAdapted(model, name);
      }));
  }

  for (const name of ["llama3", "gpt2"]) {
    test(`an adapter trained on a GGUF gives the same logits on the folder: ${name}`, async () => {
      const [files, expected] = await withModel(CASES[name].gguf, {}, async (model) => {
        const adapter = await model.loadAdapter(filesOf(name));
        assertEqual(await adapter.weights(), adapterWeights(ADAPTERS[name].info), "the weights");
        await lossesOf(adapter.trainer(ADAMW), { to: 4 });
        return [await adapter.exportFiles(), await model.logits(prompt)];
      });
      await withModel(`${name}/`, F32, async (model) => {
        await model.loadAdapter(files);
        assertMatches(await model.logits(prompt), expected, "logits");
      });
    });
  }

  for (const [dtype, [narrow, widen]] of Object.entries(HALVES)) {
    test(`tensors in ${dtype}`, () =>
      withModel("llama/", F32, async (model) => {
        const weights = adapterWeights(ADAPTERS.llama.info);
        const stored = mapValues(weights, ({ data, shape }) => ({ dtype, shape, data: narrow(data) }));
        const adapter = await model.loadAdapter(filesOf("llama", {}, () => stored));
        assertEqual(
          await adapter.weights(),
          mapValues(stored, ({ data, shape }) => ({ data: widen(data), shape })),
        );
      }));
  }

  test("settings that change nothing are passed over", () =>
    withModel("llama/", F32, async (model) => {
      const unknown = { new_flag: false, new_config: null, new_list: [], new_table: {} };
      for (const settings of [unknown, { init_lora_weights: "gaussian" }, { target_modules: "all-linear" }]) {
        await model.loadAdapter(filesOf("llama", settings));
        await assertAdapted(model, "llama");
      }
    }));

  test("a config of few settings takes PEFT's defaults", () =>
    withModel("llama/", F32, async (model) => {
      const name = "llama, with PEFT's defaults";
      const config = { peft_type: "LORA", target_modules: ["q_proj", "v_proj"] };
      await model.loadAdapter(adapterFiles({ ...ADAPTERS[name].info, config }));
      await assertAdapted(model, name);
    }));
}
