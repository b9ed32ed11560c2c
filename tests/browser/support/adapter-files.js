// Seeded adapters and batches, as in tests/fixtures/make/adapters.py. This runs in a page and in Node.
import { mapValues } from "./graphs.js";
import { buildFile, utf8 } from "./safetensors.js";
import { integers, weight } from "./seeded.js";

const [END, WORDS] = [2, 283];

function seeded(shape, name) {
  const { data } = weight("adapter", name, shape);
  return { data: name.includes("lora_B") ? data.map((x) => x / 4) : data, shape };
}

export const adapterWeights = ({ shapes }) => mapValues(shapes, seeded);

/** From a case's `info`. `settings` change its config, and `change` its tensors. */
export const adapterFiles = (info, settings, change = (tensors) => tensors) => ({
  "adapter_config.json": utf8(JSON.stringify({ ...info.config, ...settings })),
  "adapter_model.safetensors": buildFile(change(adapterWeights(info)), { metadata: { format: "pt" } }),
});

/** Three texts, padded on the right. Each has a first part that is not learnt, and some later tokens too. */
export function languageBatch(step) {
  const [shape, starts, ends] = [
    [3, 16],
    [0, 4, 1 + step],
    [16, 13 - step, 6],
  ];
  const isText = (at) => at % 16 < ends[at >> 4];
  const leftOut = integers(`left out/${step}`, shape, 0, 6).data;
  const isLearnt = (at) => isText(at) && at % 16 >= starts[at >> 4] && leftOut[at] > 0;
  const ids = integers(`ids/${step}`, shape, 3, WORDS).data.map((id, at) => (isText(at) ? id : END));
  return { x: { data: ids, shape }, y: { data: ids.map((id, at) => (isLearnt(at) ? id : -100)), shape } };
}
