// Reading and patching wasm files.

const [CUSTOM, IMPORTS, EXPORTS, START, ELEMENTS, CODE, DATA, FUNCTION_NAMES] = [0, 2, 7, 8, 9, 10, 11, 1];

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
  return shorten(shorten([wasm, glue], IMPORTS, IMPORT), EXPORTS, EXPORT);
}

/** By id, or by name for a custom one. */
export function sectionsOf(wasm) {
  const [file, sections] = [reader(wasm, 8), new Map()];
  while (file.position() < wasm.length) {
    const [id, bytes] = [file.number(), file.part()];
    const custom = reader(bytes);
    if (id === CUSTOM) sections.set(String(custom.part()), bytes.subarray(custom.position()));
    else sections.set(id, bytes);
  }
  return sections;
}

function countImportedFunctions(section) {
  const kinds = section.list(() => {
    const [, , kind] = [section.part(), section.part(), section.number()];
    // A function has its type. A memory has its flags and two limits.
    for (let fields = kind === 0 ? 1 : 3; fields > 0; fields--) section.number();
    return kind;
  });
  return kinds.filter((kind) => kind === 0).length;
}

/** Each function's index, and its name and body. The name is "" if it has none, and the body is empty for an import. */
export function functionsOf(wasm) {
  const sections = sectionsOf(wasm);
  const list = sections.has("name") ? reader(reader(sections.get("name")).sections().get(FUNCTION_NAMES)) : undefined;
  const names = new Map(list?.list(() => [list.number(), String(list.part())]));
  const code = reader(sections.get(CODE));
  const imported = Array(countImportedFunctions(reader(sections.get(IMPORTS)))).fill(Buffer.alloc(0));
  return [...imported, ...code.list(() => code.part())].map((body, index) => ({
    index,
    name: names.get(index) ?? "",
    body,
  }));
}

/** Each exported function's name, as an export, and its index. */
export function exportedFunctions(wasm) {
  const section = reader(sectionsOf(wasm).get(EXPORTS));
  const all = section.list(() => ({ name: String(section.part()), kind: section.number(), index: section.number() }));
  return all.filter(({ kind }) => kind === 0);
}

/** A list of the function that runs as the module starts, if it has one. */
export function startOf(wasm) {
  const section = sectionsOf(wasm).get(START);
  return section ? [{ index: reader(section).number() }] : [];
}

/** Each filled slot of the function table, and its function's index. */
export function tableOf(wasm) {
  const section = reader(sectionsOf(wasm).get(ELEMENTS));
  const segments = section.list(() => {
    const namesItsTable = section.number() === 2;
    if (namesItsTable) section.number();
    // The first slot is an instruction, a number and an end.
    const [, first] = [section.number(), section.number(), section.number()];
    if (namesItsTable) section.number();
    return section.list((_, at) => ({ slot: first + at, index: section.number() }));
  });
  return segments.flat();
}

/** A module without the custom sections whose names match. */
export function withoutSections(wasm, names) {
  const [file, kept] = [reader(wasm, 8), [wasm.subarray(0, 8)]];
  while (file.position() < wasm.length) {
    const [start, id, bytes] = [file.position(), file.number(), file.part()];
    if (id !== CUSTOM || !names.test(reader(bytes).part())) kept.push(wasm.subarray(start, file.position()));
  }
  return Buffer.concat(kept);
}

/** A module that had no data, and now writes these runs of bytes to memory as it starts. */
export function withData(wasm, runs) {
  const [I32_CONST, END] = [0x41, 0x0b];
  // An address is signed, so it is padded to five bytes, in the last of which the sign is 0.
  const padded = (value) => [0, 1, 2, 3].map((at) => ((value >>> (7 * at)) & 127) | 128).concat(value >>> 28);
  const segments = runs.flatMap(({ address, bytes }) => [
    Buffer.from([0, I32_CONST, ...padded(address), END]),
    sized(bytes),
  ]);
  return Buffer.concat([
    wasm,
    Buffer.from([DATA]),
    sized(Buffer.concat([Buffer.from(leb128(runs.length)), ...segments])),
  ]);
}

/** A module with these function names, as [index, name] in the order of the indices, and no other custom section. */
export function withNames(wasm, names) {
  const entries = names.flatMap(([index, name]) => [Buffer.from(leb128(index)), sized(Buffer.from(name))]);
  const list = sized(Buffer.concat([Buffer.from(leb128(names.length)), ...entries]));
  const sections = reader(wasm, 8).sections();
  sections.delete(CUSTOM);
  sections.set(CUSTOM, Buffer.concat([sized(Buffer.from("name")), Buffer.from([FUNCTION_NAMES]), list]));
  return Buffer.concat([
    wasm.subarray(0, 8),
    ...[...sections].flatMap(([id, bytes]) => [Buffer.from([id]), sized(bytes)]),
  ]);
}
