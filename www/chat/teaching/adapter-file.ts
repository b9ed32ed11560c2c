// In the worker: PEFT's two files, from an adapter, a zip or the user.
import { type Adapter, type Files, RlxError } from "rlx";
import { megabytes } from "../../shared/numbers.js";
import { LARGEST, unzip } from "../../shared/zip.js";

const CONFIG = "adapter_config.json";
const WEIGHTS = "adapter_model.safetensors";

const configOf = (files: Files): Record<string, unknown> => JSON.parse(new TextDecoder().decode(files[CONFIG]));

/** An exported adapter's weights are all f32. */
function isAllFinite(safetensors: Uint8Array): boolean {
  const view = new DataView(safetensors.buffer, safetensors.byteOffset, safetensors.byteLength);
  for (let at = 8 + view.getUint32(0, true); at < view.byteLength; at += 4) {
    if (!Number.isFinite(view.getFloat32(at, true))) return false;
  }
  return true;
}

/** The model that the files say they are for. */
export function baseOf(files: Files): string | undefined {
  const base = configOf(files).base_model_name_or_path;
  return typeof base === "string" && base ? base : undefined;
}

/** They name their model, so that they are not opened for another one unawares. */
export async function filesOf(adapter: Adapter, modelName: string): Promise<Files> {
  const files = await adapter.exportFiles();
  if (!isAllFinite(files[WEIGHTS])) throw new RlxError("diverged", "its weights hold NaN or infinity");
  const config = { ...configOf(files), base_model_name_or_path: modelName };
  return { ...files, [CONFIG]: new TextEncoder().encode(JSON.stringify(config, null, 2)) };
}

export async function unpack(file: Blob): Promise<Files> {
  const files = await unzip(file, CONFIG, "an adapter");
  if (!files[WEIGHTS]) throw new Error(`it has no ${WEIGHTS}`);
  return { [CONFIG]: files[CONFIG], [WEIGHTS]: files[WEIGHTS] };
}

/** From a zip, or from the two files themselves. */
export async function readPicked(picked: File[]): Promise<Files> {
  const isLoose = picked.some(({ name }) => /\.(json|safetensors)$/i.test(name));
  if (!isLoose && picked.length === 1) return unpack(picked[0]);
  const read = async (name: string) => {
    const file = picked.find((file) => file.name === name);
    if (!file) throw new Error(`choose one zip, or both ${CONFIG} and ${WEIGHTS}`);
    if (file.size > LARGEST) throw new Error(`${name} is larger than ${megabytes(LARGEST)}`);
    return new Uint8Array(await file.arrayBuffer());
  };
  return { [CONFIG]: await read(CONFIG), [WEIGHTS]: await read(WEIGHTS) };
}
