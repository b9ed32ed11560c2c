// The files of tests/fixtures/language in memory, and ways to change them.
import { fetchBytes } from "./expected.js";
import { patched } from "./patched.js";
import { utf8 } from "./safetensors.js";

const FOLDER = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"];

async function filesAt(folder, names) {
  const read = async (name) => [name, await fetchBytes(`language/${folder}/${name}`)];
  return Object.fromEntries(await Promise.all(names.map(read)));
}

export const LLAMA = await filesAt("llama", FOLDER);
export const GGUF = await fetchBytes("language/gguf/qwen2.gguf");
export const PARTS = await filesAt(
  "gguf",
  [1, 2, 3].map((part) => `llama-linear-0000${part}-of-00003.gguf`),
);

/** A copy, with the first `from` overwritten by a text of the same length. */
export function replaced(bytes, from, to) {
  const wanted = utf8(from);
  const at = bytes.findIndex((_, start) => wanted.every((byte, offset) => bytes[start + offset] === byte));
  const copy = bytes.slice();
  copy.set(utf8(to), at);
  return copy;
}

/** A GGUF file with metadata and no tensors. A list of scores is f32, any other list of numbers i32, and a number u32. */
export function ggufOf(metadata) {
  const text = (value) => [BigUint64Array.of(BigInt(utf8(value).length)), utf8(value)];
  const encodings = {
    string: [8, text],
    boolean: [7, (value) => [Uint8Array.of(value)]],
    number: [4, (value) => [Uint32Array.of(value)]],
  };
  const entries = Object.entries(metadata).flatMap(([key, value]) => {
    if (!Array.isArray(value)) {
      const [type, write] = encodings[typeof value];
      return [...text(key), Uint32Array.of(type), ...write(value)];
    }
    const numbers = key.endsWith("scores") ? [6, [Float32Array.from(value)]] : [5, [Int32Array.from(value)]];
    const [type, items] = typeof value[0] === "string" ? [8, value.flatMap(text)] : numbers;
    return [...text(key), Uint32Array.of(9, type), BigUint64Array.of(BigInt(value.length)), ...items];
  });
  return new Blob(["GGUF", Uint32Array.of(3), BigUint64Array.of(0n, BigInt(Object.keys(metadata).length)), ...entries]);
}

export async function warningsOf(action) {
  const warnings = [];
  await patched(console, "warn", () => (message) => warnings.push(message), action);
  return warnings.join("\n");
}

export async function collect(stream) {
  const pieces = [];
  for await (const piece of stream) pieces.push(piece);
  return pieces;
}
