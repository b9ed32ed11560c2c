// Sampled frequencies against the probabilities that transformers samples from. The model's logits are the same at
// every step, so that each token of an answer is one more draw. Seeds are fixed, so no run fails by chance.
import { assert, assertDiffers, assertEqual } from "../../support/assert.js";
import { fetchBytes, fetchFile } from "../../support/expected.js";
import { filled, using } from "../../support/graphs.js";
import { buildFile } from "../../support/safetensors.js";
import { fewerOnSoftware } from "../../support/selection.js";
import { json } from "../../support/tiny-bert.js";

/** One case for each option. */
const ON_SOFTWARE = [/^(temperature 0.6|topK 5|topP 0.9|minP|repetitionPenalty|every option|a seed)/];
const WIDTH = 8;
const ANSWER_LENGTH = 100;
/** A vocabulary of real size has the fixture's tokens this far apart, and ones that cannot be drawn in between. */
const WIDE = 217;
const OUT_OF_REACH = -80;

/** Every token embeds as ones, the layer adds nothing, and the head's first column holds the logits. */
async function constantModel(logits, spacing) {
  const words = logits.length * spacing;
  const head = filled([words, WIDTH], 0);
  for (let id = 0; id < words; id++) head.data[id * WIDTH] = id % spacing ? OUT_OF_REACH : logits[id / spacing];
  const matrices = [..."qkvo"].map((x) => `self_attn.${x}`).concat("mlp.gate", "mlp.up", "mlp.down");
  const norms = ["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"];
  const weights = Object.fromEntries([
    ["lm_head.weight", head],
    ["model.embed_tokens.weight", filled([words, WIDTH], 1)],
    ...matrices.map((name) => [`model.layers.0.${name}_proj.weight`, filled([WIDTH, WIDTH], 0)]),
    ...norms.map((name) => [`model.${name}.weight`, filled([WIDTH], 1)]),
  ]);
  const config = {
    ...(await (await fetchFile("language/llama/config.json")).json()),
    ...{ hidden_size: WIDTH, intermediate_size: WIDTH, num_attention_heads: 1, num_key_value_heads: 1 },
    ...{ num_hidden_layers: 1, max_position_embeddings: 128, vocab_size: words, tie_word_embeddings: false },
  };
  return {
    "config.json": json(config),
    "model.safetensors": buildFile(weights),
    "tokenizer.json": await fetchBytes("language/llama/tokenizer.json"),
  };
}

/** The likeliest tokens alone, and the rest in groups that are each expected often enough to compare. */
function binsOf(probabilities, drawn) {
  const counts = new Int32Array(probabilities.length);
  for (const token of drawn) counts[token] += 1;
  const least = Math.max(10, drawn.length / 40);
  const bins = [];
  for (const token of [...probabilities.keys()].sort((a, b) => probabilities[b] - probabilities[a])) {
    if (probabilities[token] < 1e-20) break;
    if (!bins.length || bins.at(-1).expected >= least) bins.push({ expected: 0, found: 0 });
    bins.at(-1).expected += probabilities[token] * drawn.length;
    bins.at(-1).found += counts[token];
  }
  if (bins.at(-1).expected < 5) {
    const last = bins.pop();
    for (const key of ["expected", "found"]) bins.at(-1)[key] += last[key];
  }
  return bins;
}

/** Pearson's test, at a level that a right sampler fails for one seed in 30,000. Gives its score in deviations. */
function assertDrawnFrom(drawn, probabilities) {
  const stray = drawn.find((token) => !(probabilities[token] >= 1e-20));
  assert(stray === undefined, `token ${stray} was drawn, which the options rule out`);
  const bins = binsOf(probabilities, drawn);
  const chiSquare = bins.reduce((sum, { expected, found }) => sum + (found - expected) ** 2 / expected, 0);
  // Wilson and Hilferty's approximation: the cube root is nearly normal.
  const variance = 2 / (9 * (bins.length - 1));
  const score = (Math.cbrt(chiSquare / (bins.length - 1)) - 1 + variance) / Math.sqrt(variance);
  assert(score < 4, `drawn/expected: ${bins.map(({ expected, found }) => `${found}/${expected.toFixed(0)}`)}`);
  return Number(score.toFixed(1));
}

export default async function (everyTest, context) {
  const { rlx, backend, query } = context;
  const test = fewerOnSoftware(everyTest, context, ON_SOFTWARE);
  const { prompt, cases } = await (await fetchFile("language/sampling.json")).json();
  const { tensors } = rlx.readSafetensors(await fetchBytes("language/sampling.safetensors"));
  const isSlow = backend !== "cpu" && rlx.backendInfo(backend).software && !query.has("all");

  async function withModel(spacing, body) {
    const files = await constantModel(tensors.logits.data, spacing);
    return using(await rlx.loadLanguageModel(files, { backend, precision: "f32" }), body);
  }

  function testFrequencies(name, options, spacing, count) {
    // A penalty changes the probabilities after each token, so there an answer gives one draw.
    const maxTokens = options.repetitionPenalty ? 1 : ANSWER_LENGTH;
    const ids = prompt.map((id) => id * spacing);
    return withModel(spacing, async (model) => {
      const drawn = [];
      for (let seed = 0; drawn.length < count; seed++) {
        drawn.push(...(await model.generate(ids, { ...options, maxTokens, seed })).tokens);
      }
      return assertDrawnFrom(
        drawn.map((id) => id / spacing),
        tensors[name].data,
      );
    });
  }

  for (const [name, options] of Object.entries(cases)) {
    test(name, () => testFrequencies(name, options, 1, isSlow ? 200 : 5000));
  }
  for (const name of ["temperature 1", "topK 300", "topP 0.9, with topK 0", "every option"]) {
    test(`among 152,117 tokens: ${name}`, () => testFrequencies(name, cases[name], WIDE, 200));
  }

  test("a seed repeats, and no seed does not", () =>
    withModel(1, async (model) => {
      const draw = async (seed) => (await model.generate(prompt, { temperature: 1, maxTokens: 24, seed })).tokens;
      const first = await draw(7);
      assertDiffers(await draw(8), first, "another seed");
      assertEqual(await draw(7), first, "the same seed");
      assertDiffers(await draw(), await draw(), "no seed");
    }));

  test("each option, at its extreme, leaves the best token alone", () =>
    withModel(1, async (model) => {
      const { data } = tensors.logits;
      const best = Array(8).fill(data.indexOf(Math.max(...data)));
      for (const options of [{ temperature: 0 }, { temperature: 1e-6 }, { topK: 1 }, { topP: 1e-6 }, { minP: 1 }]) {
        const { tokens } = await model.generate(prompt, { temperature: 1, topK: 0, maxTokens: 8, ...options });
        assertEqual(tokens, best, JSON.stringify(options));
      }
    }));
}
