// Small random language models from safetensors, against transformers: in each precision, and as their cache is reused.
import { assert, assertEqual } from "../../support/assert.js";
import { CASES, NOISE, inputNoiseOf, languageAnswers } from "../../support/language-answers.js";
import { patched, withShaders } from "../../support/patched.js";
import { fewerOnSoftware } from "../../support/selection.js";

/** The gguf suite has matrices in f16 and q8 there. */
const ON_SOFTWARE = [/in f32$/, /^llama in q4/, /^llama, (with|whose|smaller)/];
const F32 = { precision: "f32" };

export default function (everyTest, context) {
  const { rlx, backend } = context;
  const test = fewerOnSoftware(everyTest, context, ON_SOFTWARE);
  const { assertAnswers, withModel } = languageAnswers(context);
  const inputNoise = inputNoiseOf(context);
  const greedy = async (model, prompt, maxTokens, options) =>
    (await model.generate(prompt, { maxTokens, temperature: 0, ...options })).tokens;

  // f16 and q4 hold these models' weights exactly.
  const noises = { f32: 0, f16: 0, q8: inputNoise + NOISE.q8Weights, q4: inputNoise };
  for (const [name, { folder }] of Object.entries(CASES).filter(([, each]) => each.folder)) {
    for (const [precision, noise] of Object.entries(noises)) {
      test(`${name} in ${precision}`, () =>
        withModel(`${folder}/`, { precision }, (model) => assertAnswers(model, name, noise)));
    }
  }

  const { prompt, greedy: expected, penalised, chat } = CASES.llama;

  test("llama, with a repetition penalty", () =>
    withModel("llama/", F32, async (model) => {
      const { repetitionPenalty } = penalised;
      // Twice, since the first call's tokens must not be held against the second.
      for (const call of ["first", "second"]) {
        assertEqual(await greedy(model, penalised.prompt, 64, { repetitionPenalty }), penalised.greedy, call);
      }
    }));

  test("llama, given messages or their ids", () =>
    withModel("llama/", F32, async (model) => {
      assertEqual(await greedy(model, chat.messages, 16), await greedy(model, chat.ids, 16));
    }));

  test("llama, with whatever the last call left in its cache", () =>
    withModel("llama/", F32, async (model) => {
      const from = (step) => greedy(model, [...prompt, ...expected.slice(0, step)], 8);
      const assertFrom = async (step, label) => assertEqual(await from(step), expected.slice(step, step + 8), label);
      await assertFrom(0, "a fresh model");
      await assertFrom(8, "the last prompt and its answer");
      await assertFrom(53, "those, and a block more");
      await assertFrom(53, "the same prompt again");
      await assertFrom(3, "a part of the last prompt");
      await greedy(model, [...prompt.slice(0, 550), ...penalised.prompt], 8);
      await assertFrom(20, "after a prompt that branched off");
      await model.logits(penalised.prompt);
      await assertFrom(20, "after the logits of other tokens");
    }));

  test("llama, cut to a context that its prompt and answer just fill", () =>
    withModel("llama/", { ...F32, contextLength: prompt.length + 10 }, async (model) => {
      const { tokens, reason } = await model.generate(prompt, { temperature: 0 });
      assertEqual([tokens, reason], [expected.slice(0, 10), "length"]);
    }));

  test("llama, whose tokens neither allocate nor compile", () =>
    withModel("llama/", { precision: "q4" }, async (model) => {
      const memory = () => ({ device: rlx.memory()[backend], wasm: rlx.heapBytes() });
      const generate = (maxTokens) => model.generate(penalised.prompt, { maxTokens, temperature: 0.3, seed: 1 });
      await generate(24);
      const before = memory();
      const made = [];
      const noted = (what) => (made.push(what), what);
      const noting = (create) =>
        function (descriptor) {
          // Tokens come back through small buffers of their own.
          if (!(descriptor.usage & GPUBufferUsage.MAP_READ)) noted(`a buffer of ${descriptor.size} bytes`);
          return create.call(this, descriptor);
        };
      const watched = () => withShaders(backend, noted, () => generate(200));
      const { tokens } = await patched(GPUDevice.prototype, "createBuffer", noting, watched);
      assert(tokens.length >= 72, `the answer ended after ${tokens.length} tokens, too soon to tell`);
      assertEqual(made, [], "shaders and buffers made");
      assertEqual(memory(), before, "memory");
    }));

  test("llama, smaller in each lower precision, and q8 by default", async () => {
    const before = rlx.memory()[backend];
    const bytes = {};
    for (const precision of ["f32", "f16", "q8", "q4", undefined]) {
      const size = () => rlx.memory()[backend] - before;
      bytes[precision ?? "usual"] = await withModel("llama/", { precision, contextLength: 16 }, size);
    }
    const { f32, f16, q8, q4, usual } = bytes;
    assert(f32 > f16 && f16 > q8 && q8 > q4 && usual === q8, JSON.stringify(bytes));
    assertEqual(rlx.memory()[backend], before, "memory after disposing");
    return bytes;
  });
}
