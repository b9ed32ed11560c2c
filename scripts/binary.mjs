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

const IMPORT = /^ +(__wb\w+):/gm;
export const sized = (bytes) => Buffer.concat([Buffer.from(leb128(bytes.length)), bytes]);

/** wasm-bindgen names each import with a hash, in both files. Numbers in their place save 10 KB gzipped. */
export function shortenImports(wasm, glue) {
  const [IMPORTS, file] = [2, reader(wasm, 8)];
  while (file.number() !== IMPORTS) file.part();
  const [start, section, end] = [file.position(), file.part(), file.position()];
  const short = new Map([...glue.matchAll(IMPORT)].map(([, name], at) => [name, `_${at}`]));
  let patched = section.toString("latin1");
  for (const [name, renamed] of short) {
    const [from, to] = [name, renamed].map((text) => sized(Buffer.from(text)).toString("latin1"));
    patched = patched.replace(from, to);
  }
  return [
    Buffer.concat([wasm.subarray(0, start), sized(Buffer.from(patched, "latin1")), wasm.subarray(end)]),
    glue.replace(IMPORT, (_, name) => `${short.get(name)}:`),
  ];
}
