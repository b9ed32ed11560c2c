// Reading and patching wasm files.

/** Reads a wasm file's LEB128 numbers and length-prefixed parts in order. */
export function reader(bytes, at = 0) {
  const number = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      if (bytes[at++] < 128) return value;
    }
  };
  const part = (length = number()) => bytes.subarray(at, (at += length));
  const list = (item) => Array.from({ length: number() }, item);
  const sections = () => {
    const all = new Map();
    while (at < bytes.length) all.set(number(), part());
    return all;
  };
  return { number, part, list, sections, position: () => at };
}

export function leb128(value) {
  return value < 128 ? [value] : [(value & 127) | 128, ...leb128(value >>> 7)];
}

const IMPORT = /(?<=^ +)__wb\w+(?=:)/gm;
const EXPORT = /(?<=\bwasm\.)(\w+handle_\w+|wasm_bindgen_\w+)/g;
export const sized = (bytes) => Buffer.concat([Buffer.from(leb128(bytes.length)), bytes]);

/** Gives numbers to the names that `pattern` finds in the glue, there and in one section of the wasm. */
function shorten([wasm, glue], sectionId, pattern) {
  const file = reader(wasm, 8);
  while (file.number() !== sectionId) file.part();
  const [start, section, end] = [file.position(), file.part(), file.position()];
  const short = new Map([...new Set(glue.match(pattern))].map((name, at) => [name, `_${at}`]));
  let patched = section.toString("latin1");
  for (const [name, renamed] of short) {
    const [from, to] = [name, renamed].map((text) => sized(Buffer.from(text)).toString("latin1"));
    patched = patched.replace(from, () => to);
  }
  return [
    Buffer.concat([wasm.subarray(0, start), sized(Buffer.from(patched, "latin1")), wasm.subarray(end)]),
    glue.replace(pattern, (name) => short.get(name)),
  ];
}

/** wasm-bindgen's names for imports and methods are long, and in both files. Numbers save 11 KB gzipped. */
export function shortenNames(wasm, glue) {
  const [IMPORTS, EXPORTS] = [2, 7];
  return shorten(shorten([wasm, glue], IMPORTS, IMPORT), EXPORTS, EXPORT);
}
