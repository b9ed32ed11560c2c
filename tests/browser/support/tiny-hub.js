// The files of the small repositories that tests/fixtures/make/tiny_hub.py describes.
import { loadExpected } from "./expected.js";
import { i32, mapValues } from "./graphs.js";
import { buildFile, utf8 } from "./safetensors.js";
import { floats, integers, weight } from "./seeded.js";
import { json } from "./tiny-bert.js";

export const architectures = await loadExpected("architectures");
export const tasks = await loadExpected("hub-tasks");
export const { vocabularies, texts: TEXTS, pairs: PAIRS, limit: LIMIT } = tasks.shared.info;

/** The fixture's cases whose names start with "KIND: ", by the rest of their names. */
export function casesOf(kind) {
  const all = Object.entries(tasks).filter(([name]) => name.startsWith(`${kind}: `));
  return all.map(([name, found]) => [name.slice(kind.length + 2), found]);
}

export const encoded = (files) => mapValues(files, (file) => (typeof file === "string" ? utf8(file) : json(file)));
export const parsed = (bytes) => JSON.parse(new TextDecoder().decode(bytes));
export const weightsOf = (shapes) => buildFile(mapValues(shapes, (shape, name) => weight("hub", name, shape)));

/** From a case's `info`. `settings` change its config. */
export function filesOf({ config, shapes, files, dense = {}, processor }, settings) {
  const texts = { ...vocabularies[config.model_type], ...files, "config.json": { ...config, ...settings } };
  if (processor) texts["preprocessor_config.json"] = processor;
  const modules = Object.entries(dense).map(([folder, own]) => [`${folder}/model.safetensors`, weightsOf(own)]);
  return { ...encoded(texts), ...Object.fromEntries(modules), "model.safetensors": weightsOf(shapes) };
}

export function inputsOf(config, step, length = 12) {
  if (config.architecture) return floats("pixels/0", [1, 3, 48, 48]);
  if (!config.vocab_size) return floats(`pixels/${step}`, [3, 3, 16, config.image_size === 16 ? 16 : 20]);
  const shape = [3, length];
  const mask = [length, 7, 2].flatMap((kept) => Array.from({ length }, (_, at) => Number(at < kept)));
  const ids = integers(`ids/${step}`, shape, 2, 300).data.map((id, at) => (mask[at] ? id : 1));
  const tokenTypeIds = config.model_type === "bert" ? integers("types", shape, 0, 2) : undefined;
  return { inputIds: i32(ids, shape), attentionMask: i32(mask, shape), tokenTypeIds };
}

export function batchOf(config, step) {
  const x = inputsOf(config, step);
  if (!config.architectures[0].includes("Token")) return [x, integers(`labels/${step}`, [3], 0, 3)];
  const { data, shape } = integers(`labels/${step}`, [3, 12], 0, 3);
  return [x, { data: data.map((label, at) => (x.attentionMask.data[at] ? label : -100)), shape }];
}
