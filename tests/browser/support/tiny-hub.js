// The files of the small repositories that tests/fixtures/make/tiny_hub.py describes.
import { loadExpected } from "./expected.js";
import { mapValues } from "./graphs.js";
import { buildFile, utf8 } from "./safetensors.js";
import { weight } from "./seeded.js";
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
