// What the q8 and q4 encodings promise of a weight's values, and small random models to hold them to it.
import { assert, assertEqual } from "./assert.js";
import { mapValues } from "./graphs.js";
import { buildFile } from "./safetensors.js";
import { sizeOf, weight } from "./seeded.js";
import { json } from "./tiny-bert.js";

export const BLOCK = 32;
/** The most that a quantised weight may take, as a share of its size in f32. */
export const SHARES = { q8: 0.3, q4: 0.18 };
/** How far a scale may be moved by keeping 11 significant bits of it. */
const SCALE_ERROR = 2 ** -10;

export const largestOf = (values) => values.reduce((most, x) => Math.max(most, Math.abs(x)), 0);

export function blocksOf(row) {
  return Array.from({ length: Math.ceil(row.length / BLOCK) }, (_, at) => row.slice(at * BLOCK, (at + 1) * BLOCK));
}

/**
 * A row for each output, with a convolution's inputs ordered by height, width and channel. The outputs are the first
 * axis, or with `isMatrix` the second.
 */
export function rowsOf({ data, shape }, isMatrix = false) {
  const [outputs, channels] = isMatrix ? shape.toReversed() : shape;
  const taps = sizeOf(shape.slice(2));
  const address = (output, input) =>
    isMatrix
      ? input * outputs + output
      : (output * channels + (input % channels)) * taps + Math.floor(input / channels);
  return Array.from({ length: outputs }, (_, output) =>
    new Float64Array(channels * taps).map((_, input) => data[address(output, input)]),
  );
}

function isOnGrid(block, step, lowest, highest) {
  const isCode = (code) => Math.abs(code - Math.round(code)) < 1e-3 && code > lowest - 0.5 && code < highest + 0.5;
  return block.every((x) => isCode(x / step));
}

/** What is wrong with a decoded block that is not all zeros, if anything. */
const FAULTS = {
  q8(decoded, original) {
    if (!isOnGrid(decoded, largestOf(decoded) / 127, -127, 127)) return "it is not codes times one scale";
    const step = (largestOf(original) / 127) * (1 + SCALE_ERROR);
    if (!decoded.every((x, at) => Math.abs(x - original[at]) <= step / 2)) return "a value is over half a step off";
  },
  // The scale may be searched for, and codes stop at 7, so a single value may be off by more than half a step.
  q4(decoded, original) {
    const steps = [1, 2, 3, 4, 5, 6, 7, 8].flatMap((code) => [code, -code]).map((code) => largestOf(decoded) / code);
    if (!steps.some((step) => isOnGrid(decoded, step, -8, 7))) return "it is not codes times one scale";
    const largest = largestOf(original);
    const scale = original.find((x) => Math.abs(x) === largest) / -8;
    const distance = (block) => Math.hypot(...block.map((x, at) => x - original[at]));
    const rounded = original.map((x) => Math.min(Math.round(x / scale), 7) * scale);
    const allowed = distance(rounded) + SCALE_ERROR * Math.hypot(...rounded);
    if (!(distance(decoded) <= allowed)) return "it is further off than the plain scale would leave it";
  },
};

export function assertEncodes(decoded, original, encoding, { isMatrix, label = "the weight" } = {}) {
  assertEqual(decoded.shape, original.shape, `the shape of ${label}`);
  const [found, given] = [decoded, original].map((tensor) => rowsOf(tensor, isMatrix).map(blocksOf));
  for (const [row, blocks] of found.entries()) {
    for (const [at, block] of blocks.entries()) {
      const source = given[row][at];
      const fault = largestOf(source) === 0 ? largestOf(block) !== 0 && "it is not 0" : FAULTS[encoding](block, source);
      if (fault) assert(false, `${encoding}, ${label}, row ${row}, block ${at}: ${fault}: ${block} for ${source}`);
    }
  }
}

function modelOf(config, shapes) {
  const tensors = mapValues(shapes, (shape, name) => weight("quantised", name, shape));
  return { tensors, files: { "config.json": json(config), "model.safetensors": buildFile(tensors) } };
}

/** With one layer. */
export function randomBert({ words, width, inner, heads }) {
  const layer = (name, ...shape) => ({ [`${name}.weight`]: shape, [`${name}.bias`]: [shape[0]] });
  const encoder = (name, ...shape) => layer(`encoder.layer.0.${name}`, ...shape);
  const config = {
    model_type: "bert",
    vocab_size: words,
    hidden_size: width,
    num_hidden_layers: 1,
    num_attention_heads: heads,
    intermediate_size: inner,
    max_position_embeddings: 20,
    type_vocab_size: 2,
    hidden_act: "gelu",
    layer_norm_eps: 1e-12,
  };
  return modelOf(config, {
    "embeddings.word_embeddings.weight": [words, width],
    "embeddings.position_embeddings.weight": [20, width],
    "embeddings.token_type_embeddings.weight": [2, width],
    ...layer("embeddings.LayerNorm", width),
    ...encoder("attention.self.query", width, width),
    ...encoder("attention.self.key", width, width),
    ...encoder("attention.self.value", width, width),
    ...encoder("attention.output.dense", width, width),
    ...encoder("attention.output.LayerNorm", width),
    ...encoder("intermediate.dense", inner, width),
    ...encoder("output.dense", width, inner),
    ...encoder("output.LayerNorm", width),
  });
}

/** For pictures of 32 by 32, and 10 classes. */
export function randomResNet18() {
  const shapes = { "fc.weight": [10, 512], "fc.bias": [10] };
  const add = (conv, norm, outputs, inputs, kernel) => {
    shapes[`${conv}.weight`] = [outputs, inputs, kernel, kernel];
    for (const part of ["weight", "bias", "running_mean", "running_var"]) shapes[`${norm}.${part}`] = [outputs];
  };
  add("conv1", "bn1", 64, 3, 7);
  for (const [stage, width] of [64, 128, 256, 512].entries()) {
    for (const block of [0, 1]) {
      const [name, widens] = [`layer${stage + 1}.${block}`, stage > 0 && block === 0];
      add(`${name}.conv1`, `${name}.bn1`, width, widens ? width / 2 : width, 3);
      add(`${name}.conv2`, `${name}.bn2`, width, width, 3);
      if (widens) add(`${name}.downsample.0`, `${name}.downsample.1`, width, width / 2, 1);
    }
  }
  return modelOf({ architecture: "resnet18", num_classes: 10, input_size: [3, 32, 32] }, shapes);
}
