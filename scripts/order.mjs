// Orders a module's functions so that each follows those that it most resembles. gzip looks back only 32 KB, so this
// saves about 3% of the download.
import { functionsOf, withNames } from "./binary.mjs";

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
/** The module with names that wasm-opt's --reorder-functions-by-name sorts into that order. */
export function withOrderedNames(wasm) {
  const bodies = functionsOf(wasm).map(({ body }) => body);
  const imported = bodies.findIndex(({ length }) => length > 0);
  const names = Array.from({ length: imported }, (_, at) => `a${String(at).padStart(6, "0")}`);
  similarityOrder(bodies.slice(imported)).forEach(
    (at, rank) => (names[imported + at] = `b${String(rank).padStart(6, "0")}`),
  );
  return withNames(wasm, [...names.entries()]);
}
