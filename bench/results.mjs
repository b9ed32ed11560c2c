// Reads results, and works out what they say about a row.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { queryOf } from "./rows.mjs";

export const PEERS = {
  tfjs: "TF.js",
  jax: "jax-js",
  ort: "onnxruntime-web",
  wllama: "wllama",
  torch: "PyTorch",
  released: "Rlx, released",
  rlx: "Rlx, to compare",
};
export const SAVED = Object.fromEntries(
  ["cpu", "gpu"].map((kind) => [kind, join(import.meta.dirname, "results", `${kind}.jsonl`)]),
);
const TOLERANCE = 2e-3;

export const figure = (x) => Number(x.toPrecision(3)).toLocaleString("en-US", { maximumFractionDigits: 4 });
export const isSoftware = (gpu = "") => /swiftshader|llvmpipe/i.test(gpu);

/** A line is a posted result, or a saved row with its results. Log lines may lie between them. */
export function readResults(files) {
  const lines = files.flatMap((file) => readFileSync(file, "utf8").split("\n"));
  return lines
    .filter((line) => /^\{"(peer|row)"/.test(line))
    .map((line) => JSON.parse(line))
    .flatMap(({ results, ...shared }) => results?.map((result) => ({ ...shared, ...result })) ?? shared);
}

export const readSaved = () => readResults(Object.values(SAVED).filter(existsSync));

/** A time, or the lower bound of a case that was cut off. A case that failed has neither. */
export const timeOf = (result) => result?.overMs ?? (result?.error ? undefined : result?.ms);

/** Other work on the machine only ever adds time, so the least of the repeated medians is the best estimate. */
export function fastest(results) {
  const timed = results.filter((result) => timeOf(result) !== undefined);
  return timed.sort((a, b) => timeOf(a) - timeOf(b))[0] ?? results.find(Boolean);
}

/** Every round of a case. One taken for another row was not timed in turn with this row's. */
export const roundsOf = (row, item, results) =>
  results.filter((result) => (result.row ?? row.id) === row.id && queryOf(result) === queryOf(item));

/** The fastest result of each of a row's cases. A case that ran to its end in some round is not a lower bound. */
export function resultsOf(row, results) {
  return row.cases.map((item) => {
    const rounds = roundsOf(row, item, results);
    return fastest(rounds.filter((result) => !result.error)) ?? fastest(rounds);
  });
}

export function timeText(result) {
  if (timeOf(result) === undefined) return "failed";
  return `${result.overMs ? "> " : ""}${figure(timeOf(result))}`;
}

export function ratioText(ours, rival) {
  if (timeOf(rival) === undefined) return "";
  return `${rival.overMs ? "> " : ""}${figure(timeOf(rival) / ours.ms)}×`;
}

function agree(ours, theirs) {
  if (ours.likely) return theirs.checks.every((token, i) => ours.likely[i].includes(token));
  // They read the losses of different steps. The same peer also runs with our burst.
  if ((ours.burst ?? 1) !== (theirs.burst ?? 1)) return true;
  const scale = Math.max(...theirs.checks.map(Math.abs));
  // JSON carries NaN as null.
  const close = (a, b) => a !== null && b !== null && Math.abs(a - b) <= TOLERANCE * scale;
  return ours.checks.slice(0, theirs.checks.length).every((value, i) => close(value, theirs.checks[i]));
}

/** What is wrong with Rlx's result, if anything. */
export function faultOf(row, ours, rivals) {
  if (ours.error) return "failed";
  if (ours.likely && !agree(ours, ours)) return "its tokens differ from its logits";
  if (row.ownAnswer) return undefined;
  if (row.minCosine) return ours.cosine >= row.minCosine ? undefined : `cosine to f32 is under ${row.minCosine}`;
  // Rlx's other cases in a judged row are other work.
  const comparable = rivals.filter((rival) => rival && !rival.error && !(row.judge && rival.peer === "rlx"));
  const differing = comparable.filter((rival) => !agree(ours, rival));
  if (differing.length)
    return `answer differs from ${[...new Set(differing.map(({ peer }) => PEERS[peer]))].join(", ")}`;
}

/** GFLOP/s by backend. */
export function ceilingsOf(results) {
  const measured = results.filter(({ peer, error }) => peer === "ceiling" && !error).sort((a, b) => b.ms - a.ms);
  return Object.fromEntries(measured.map(({ backend = "wasm", flops, ms }) => [backend, flops / ms / 1e6]));
}

export function tokenRate(row, result) {
  if (timeOf(result) === undefined) return "failed";
  return `${result.overMs ? "< " : ""}${figure((1000 * row.tokens) / timeOf(result))}`;
}

/** GFLOP/s, and its share of the ceiling where that was measured on the same machine. */
export function rateText(row, ours, results) {
  if (!row.flops || ours.error) return "";
  const rate = row.flops / ours.ms / 1e6;
  const ceiling = ceilingsOf(results.filter(({ machine }) => machine === ours.machine))[ours.backend ?? "wasm"];
  return figure(rate) + (ceiling ? ` (${Math.round((100 * rate) / ceiling)}%)` : "");
}
