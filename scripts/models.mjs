// Downloads pretrained models' files from the Hugging Face hub, once, into the user's cache folder.
import { createWriteStream, existsSync, mkdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { CACHE } from "./shell.mjs";

const HUB = process.env.HF_ENDPOINT ?? "https://huggingface.co";

/** Returns the model's folder. */
export async function downloadModel(id, files) {
  const folder = join(CACHE, "models", id);
  for (const name of files) {
    const file = join(folder, name);
    if (existsSync(file)) continue;
    const url = `${HUB}/${id}/resolve/main/${name}`;
    const response = await fetch(url);
    if (!response.ok) throw new Error(`${url} answered ${response.status}`);
    mkdirSync(dirname(file), { recursive: true });
    await pipeline(response.body, createWriteStream(`${file}.${process.pid}`));
    renameSync(`${file}.${process.pid}`, file);
  }
  return folder;
}

/** A model's settings, vocabulary and safetensors weights, whichever of those it has. */
export async function downloadRepository(id) {
  const response = await fetch(`${HUB}/api/models/${id}`);
  if (!response.ok) throw new Error(`${response.url} answered ${response.status}`);
  const names = (await response.json()).siblings.map(({ rfilename }) => rfilename);
  return downloadModel(
    id,
    names.filter((name) => /^(\d+_\w+\/)?[\w.]+\.(json|txt|safetensors)$/.test(name)),
  );
}
