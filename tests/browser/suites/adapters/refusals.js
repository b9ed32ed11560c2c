// What addAdapter, loadAdapter and setWeights refuse. Each refusal names its cause, and changes nothing.
import { adapterWeights } from "../../support/adapter-files.js";
import { ADAPTERS, F32, assertAdapted, filesOf } from "../../support/adapters.js";
import { assert, assertEqual, assertFails } from "../../support/assert.js";
import { filled } from "../../support/graphs.js";
import { languageAnswers } from "../../support/language-answers.js";
import { utf8 } from "../../support/safetensors.js";

const CODES = ["argument", "format", "shape", "unsupported"];
const [CONFIG, TENSORS] = ["adapter_config.json", "adapter_model.safetensors"];
const nameOf = (module, part = "lora_A.weight") => `base_model.model.${module}.${part}`;
const LAST = "model.layers.1.self_attn.v_proj";
/** Not the adapter in use, so that a part of it would show. */
const OTHER = "llama, with PEFT's defaults";

const SETTINGS = [
  ["peft_type", "IA3"],
  ["use_dora", true],
  ["bias", "all"],
  ["bias", "lora_only"],
  ["lora_bias", true],
  ["target_parameters", ["mlp.experts.down_proj"]],
  ["trainable_token_indices", [0]],
  ["layer_replication", [[0, 2]]],
  ["alora_invocation_tokens", [5, 6]],
  ...["pissa", "pissa_niter_4", "olora", "corda", "loftq"].map((kind) => ["init_lora_weights", kind]),
  ["use_qalora", true],
  ["a_later_setting", true],
  ["a_later_config", { size: 2 }],
  ["modules_to_save", ["lm_head"]],
  ["lora_alpha", "8"],
  ["lora_dropout", 1.5],
  ["target_modules", "("],
];

const withTensor = (name, shape) => (tensors) => ({ ...tensors, [name]: filled(shape, 1) });
const without = (name) => (tensors) => Object.fromEntries(Object.entries(tensors).filter(([key]) => key !== name));
const targeting = (module, shapes) =>
  filesOf(OTHER, { target_modules: ["q_proj", "v_proj", module] }, (tensors) => ({ ...tensors, ...shapes }));

/** The files, and what the message must mention. */
const FILES = {
  "a missing tensor": [filesOf(OTHER, {}, without(nameOf(LAST))), LAST],
  "an extra tensor": [filesOf(OTHER, {}, withTensor(nameOf("model.layers.2.self_attn.v_proj"), [8, 64])), "layers.2"],
  "a tensor of DoRA's": [
    filesOf(OTHER, {}, withTensor(nameOf(LAST, "lora_magnitude_vector"), [32])),
    "lora_magnitude_vector",
  ],
  "a misshapen tensor": [filesOf(OTHER, {}, withTensor(nameOf(LAST, "lora_B.weight"), [8, 32])), LAST],
  "a rank that is not the tensors'": [filesOf(OTHER, { r: 4 }), "lora_"],
  "a rank of 0": [filesOf(OTHER, { r: 0 }), /\br\b|rank/],
  "an adapter on the embedding": [
    targeting("embed_tokens", {
      [nameOf("model.embed_tokens", "lora_embedding_A")]: filled([8, 288], 1),
      [nameOf("model.embed_tokens", "lora_embedding_B")]: filled([64, 8], 1),
    }),
    "embed_tokens",
  ],
  "an adapter on the head": [
    targeting("lm_head", {
      [nameOf("lm_head")]: filled([8, 64], 1),
      [nameOf("lm_head", "lora_B.weight")]: filled([288, 8], 1),
    }),
    "lm_head",
  ],
  "an adapter for a model of another width": [filesOf("qwen2"), "_proj"],
  "an adapter for another architecture": [filesOf("gpt2"), "target_modules"],
  "no config": [{ [TENSORS]: filesOf(OTHER)[TENSORS] }, CONFIG],
  "no tensors": [{ [CONFIG]: filesOf(OTHER)[CONFIG] }, TENSORS],
  "a config that is not JSON": [{ ...filesOf(OTHER), [CONFIG]: utf8("{") }, CONFIG],
  "tensors that are cut short": [{ ...filesOf(OTHER), [TENSORS]: filesOf(OTHER)[TENSORS].slice(0, -4) }, TENSORS],
};

const OPTIONS = [
  ...[0, 1.5, "8"].map((rank) => [{ rank }, "rank"]),
  [{ alpha: NaN }, "alpha"],
  ...[-0.1, 1.5].map((dropout) => [{ dropout }, "dropout"]),
  ...[[], 3].map((targets) => [{ targets }, "targets"]),
  ...["query", "proj", "embed_tokens", "lm_head"].map((target) => [{ targets: ["q_proj", target] }, target]),
  [{ r: 8 }, /\br\b/],
];

export default function (test, context) {
  const { rlx, backend } = context;
  const { withModel } = languageAnswers(context);
  const testRefusal = (name, action, word, codes = CODES) =>
    test(name, () =>
      withModel("llama/", F32, async (model) => {
        const adapter = await model.loadAdapter(filesOf("llama"));
        await assertAdapted(model, "llama");
        const memory = rlx.memory()[backend];
        await assertFails(() => action(model, adapter), codes, word);
        assert(model.adapter === adapter, "the adapter in use changed");
        assertEqual(rlx.memory()[backend], memory, "memory");
        await assertAdapted(model, "llama");
      }),
    );

  for (const [key, value] of SETTINGS) {
    const files = filesOf(OTHER, { [key]: value });
    const word = key === "modules_to_save" ? /modules_to_save|lm_head/ : key;
    testRefusal(`a config with ${key}: ${JSON.stringify(value)}`, (model) => model.loadAdapter(files), word);
  }

  for (const [name, [files, word]] of Object.entries(FILES)) {
    testRefusal(
      name,
      (model) => model.loadAdapter(files),
      word,
      name.startsWith("no ") ? [...CODES, "network"] : CODES,
    );
  }

  for (const [options, word] of OPTIONS) {
    testRefusal(`addAdapter(${JSON.stringify(options)})`, (model) => model.addAdapter(options), word);
  }

  const weights = {
    ...adapterWeights(ADAPTERS.llama.info),
    [nameOf("model.layers.0.mlp.up_proj")]: filled([4, 64], 1),
  };
  for (const [name, shape] of [
    [nameOf(LAST), [64, 4]],
    [`${LAST}.weight`, [32, 64]],
  ]) {
    testRefusal(`setWeights of ${name}`, (_, adapter) => adapter.setWeights(withTensor(name, shape)(weights)), name);
  }
}
