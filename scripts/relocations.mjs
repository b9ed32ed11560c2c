// Finds the constants, such as messages and shaders, and the slots of the table that a module does not need at first.
// The linker's relocations say exactly what each function and each constant refers to.
// The format is that of https://github.com/WebAssembly/tool-conventions/blob/main/Linking.md.
import { exportedFunctions, functionsOf, reader, sectionsOf, startOf } from "./binary.mjs";

const [CODE, DATA] = [10, 11];
const [SEGMENT_NAMES, SYMBOLS] = [5, 8];
const [FUNCTION, CONSTANT, SECTION] = [0, 1, 3];
const [UNDEFINED, HAS_NAME] = [0x10, 0x40];
const [SLOT_IN_CODE, SLOT_IN_DATA, ADDRESS_IN_DATA, TYPE_INDEX] = [1, 2, 5, 6];
const WITH_ADDEND = [3, 4, 5, 8, 9, 11, 14, 15, 16, 17, 21, 22, 23, 25];

function readSymbols(table) {
  return table.list(() => {
    const [kind, flags] = [table.number(), table.number()];
    if (kind === CONSTANT) {
      table.part();
      return flags & UNDEFINED ? {} : { kind, segment: table.number(), offset: table.number(), size: table.number() };
    }
    const index = table.number();
    if (kind !== SECTION && (!(flags & UNDEFINED) || flags & HAS_NAME)) table.part();
    return { kind, index };
  });
}

/** Each has the place in `wasm` that holds a reference, and the symbol that it refers to. */
function readRelocations(list, section, symbols) {
  list.number();
  const all = list.list(() => {
    const [type, offset, index] = [list.number(), list.number(), list.number()];
    const addend = WITH_ADDEND.includes(type) ? list.number() : 0;
    return { type, addend, place: section.byteOffset + offset, symbol: symbols[index] };
  });
  return all.filter(({ type }) => type !== TYPE_INDEX).sort((a, b) => a.place - b.place);
}

function readSegments(section) {
  return section.list(() => {
    // An active segment's address is an instruction, a number and an end.
    if (section.number() === 0) [0, 1, 2].forEach(section.number);
    return section.part();
  });
}

/** The relocations that lie in these bytes. */
function* within(relocations, bytes) {
  let [low, high] = [0, relocations.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (relocations[middle].place < bytes.byteOffset) low = middle + 1;
    else high = middle;
  }
  while (relocations[low]?.place < bytes.byteOffset + bytes.length) yield relocations[low++];
}

/** The slots of the table that these relocations name. */
function slotsOf(wasm, relocations) {
  const slotOf = ({ type, place }) =>
    type === SLOT_IN_CODE ? reader(wasm, place - wasm.byteOffset).number() : wasm.readUInt32LE(place - wasm.byteOffset);
  return new Set(relocations.filter(({ type }) => type === SLOT_IN_CODE || type === SLOT_IN_DATA).map(slotOf));
}

/**
 * What no export of `wasm` reaches, if the exports and the functions for which `isLater` holds are not followed: the slots
 * of its table, and its read-only bytes, as runs with their addresses in memory.
 */
export function unreached(wasm, isLater) {
  const sections = sectionsOf(wasm);
  const linking = reader(sections.get("linking"), 1).sections();
  const symbols = readSymbols(reader(linking.get(SYMBOLS)));
  const [inCode, inData] = [
    ["reloc.CODE", CODE],
    ["reloc.DATA", DATA],
  ].map(([name, id]) => readRelocations(reader(sections.get(name)), sections.get(id), symbols));
  const [functions, segments] = [functionsOf(wasm), readSegments(reader(sections.get(DATA)))];
  const names = reader(linking.get(SEGMENT_NAMES));
  const readOnly = names.list(() => [String(names.part()), names.number(), names.number()][0]).indexOf(".rodata");
  const bytesOf = ({ segment, offset, size }) => segments[segment]?.subarray(offset, offset + size) ?? Buffer.alloc(0);

  const roots = [...exportedFunctions(wasm).filter((each) => !isLater(each)), ...startOf(wasm)];
  const [reached, followed] = [new Set(roots.map(({ index }) => functions[index])), []];
  for (const each of reached) {
    for (const relocation of each.body ? within(inCode, each.body) : within(inData, bytesOf(each))) {
      const { symbol } = relocation;
      followed.push(relocation);
      if (symbol.kind === CONSTANT) reached.add(symbol);
      if (symbol.kind === FUNCTION && !isLater(functions[symbol.index])) reached.add(functions[symbol.index]);
    }
  }

  // Equal constants may share their bytes.
  const goes = new Uint8Array(segments[readOnly].length);
  const own = symbols.filter(({ segment }) => segment === readOnly);
  for (const { offset, size } of own) goes.fill(1, offset, offset + size);
  for (const { offset, size } of own.filter((symbol) => reached.has(symbol))) goes.fill(0, offset, offset + size);

  // With shared memory a segment does not state its address, but any pointer into it shows it.
  const isPlain = ({ type, addend, symbol }) => type === ADDRESS_IN_DATA && addend === 0 && symbol.segment === readOnly;
  const pointer = inData.find(isPlain);
  const base = wasm.readUInt32LE(pointer.place - wasm.byteOffset) - pointer.symbol.offset;
  const constants = [...goes.join("").matchAll(/1+/g)].map(({ index, 0: run }) => ({
    address: base + index,
    bytes: segments[readOnly].subarray(index, index + run.length),
  }));
  const slots = slotsOf(wasm, [...inCode, ...inData]);
  for (const slot of slotsOf(wasm, followed)) slots.delete(slot);
  return { constants, slots };
}
