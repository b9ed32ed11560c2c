// Orders a module's functions so that each follows those that it most resembles. gzip looks back only 32 KB, so this
// saves about 3% of the download.
import { reader, leb128, sized } from "./binary.mjs";

const [CUSTOM, IMPORTS, CODE, FUNCTION_NAMES] = [0, 2, 10, 1];
/** Functions are compared by their runs of this many bytes. */
const RUN = 6;
/** The bytes before a function that count as its neighbours. */
const WINDOW = 24_000;

function runsOf(body) {
  const starts = Array.from({ length: Math.max(body.length - RUN + 1, 0) }, (_, at) => at);
  return [...new Set(starts.map((at) => body.toString("latin1", at, at + RUN)))];
}

/** Positions in `bodies`. The next is always the one with the largest share of its runs in the window. */
function similarityOrder(bodies) {
  const runs = bodies.map(runsOf);
  const owners = new Map(runs.flat().map((run) => [run, []]));
  runs.forEach((own, at) => own.forEach((run) => owners.get(run).push(at)));

  const inWindow = new Map();
  const scores = new Float64Array(bodies.length);
  function count(at, change) {
    for (const run of runs[at]) {
      const before = inWindow.get(run) ?? 0;
      inWindow.set(run, before + change);
      if (before > 0 && before + change > 0) continue;
      // A rare run says more than a common one.
      const sharers = owners.get(run);
      for (const sharer of sharers) scores[sharer] += change / sharers.length;
    }
  }

  const share = (at) => scores[at] / (runs[at].length + 40);
  const left = new Set(bodies.keys());
  const order = [];
  let [oldest, bytes] = [0, 0];
  while (left.size > 0) {
    const next = [...left].reduce((best, at) => (share(at) > share(best) ? at : best));
    left.delete(next);
    order.push(next);
    count(next, 1);
    bytes += bodies[next].length;
    while (bytes > WINDOW && order[oldest] !== next) {
      bytes -= bodies[order[oldest]].length;
      count(order[oldest++], -1);
    }
  }
  return order;
}

/** An older Node cannot compile relaxed SIMD to tell. The one other import there can be is a shared memory. */
function countImportedFunctions(section) {
  const kinds = section.list(() => {
    const [, , kind] = [section.part(), section.part(), section.number()];
    // A function has its type. A memory has its flags and two limits.
    for (let fields = kind === 0 ? 1 : 3; fields > 0; fields--) section.number();
    return kind;
  });
  return kinds.filter((kind) => kind === 0).length;
}

/** A module that has no names, with names that wasm-opt's --reorder-functions-by-name sorts into that order. */
export function withOrderedNames(wasm) {
  const sections = reader(wasm, 8).sections();
  const imported = countImportedFunctions(reader(sections.get(IMPORTS)));
  const code = reader(sections.get(CODE));
  const order = similarityOrder(code.list(() => code.part()));
  const names = Array.from({ length: imported }, (_, at) => `a${String(at).padStart(6, "0")}`);
  order.forEach((at, rank) => (names[imported + at] = `b${String(rank).padStart(6, "0")}`));

  const entries = names.flatMap((name, at) => [Buffer.from(leb128(at)), sized(Buffer.from(name))]);
  const list = sized(Buffer.concat([Buffer.from(leb128(names.length)), ...entries]));
  const section = Buffer.concat([sized(Buffer.from("name")), Buffer.from([FUNCTION_NAMES]), list]);
  return Buffer.concat([wasm, Buffer.from([CUSTOM]), sized(section)]);
}
