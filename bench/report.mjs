// Turns posted results into the table: node bench/report.mjs results.jsonl...
import { readFileSync } from "node:fs";
import { ROWS, queryOf } from "./rows.mjs";

export const PEERS = { tfjs: "TF.js", jax: "jax-js", ort: "onnxruntime-web", torch: "PyTorch", rlx: "Rlx, to compare" };
const TOLERANCE = 2e-3;
const SOFTWARE = /swiftshader|llvmpipe/i;

export const figure = (x) => Number(x.toPrecision(3)).toLocaleString("en-US", { maximumFractionDigits: 4 });

/** Other work on the machine only ever adds time, so the least of the repeated medians is the best estimate. */
export function fastest(results) {
  const timed = results.filter((result) => !result.error).sort((a, b) => a.ms - b.ms);
  return timed[0] ?? results.find((result) => result.overMs) ?? results[0];
}

function agree(ours, theirs) {
  // They read the losses of different steps. The same peer also runs with our burst.
  if (ours.burst !== theirs.burst) return true;
  const scale = Math.max(...theirs.checks.map(Math.abs));
  // JSON carries NaN as null.
  const close = (a, b) => a !== null && b !== null && Math.abs(a - b) <= TOLERANCE * scale;
  return ours.checks.slice(0, theirs.checks.length).every((value, i) => close(value, theirs.checks[i]));
}

function timeCell(result) {
  if (!result) return "";
  if (result.error) return result.overMs ? `> ${figure(result.overMs)}` : "failed";
  return figure(result.ms) + (result.variant && result.peer !== "rlx" ? ` (${result.variant})` : "");
}

/** [ratio or finding, target, verdict] */
function outcome(row, ours, rivals) {
  if (ours.error) return ["", "", "**failed**"];
  if (row.judge) {
    if (rivals.length < row.cases.length - 1 || rivals.some((result) => result.error)) return ["", "", "incomplete"];
    const [found, target, met] = row.judge(ours, ...rivals);
    return [found, target, met ? "met" : "**missed**"];
  }
  const target = `${row.target}×`;
  const best = fastest(rivals);
  if (!best || (best.error && !best.overMs)) return ["", target, "no rival ran"];
  const ratio = (best.error ? best.overMs : best.ms) / ours.ms;
  const differing = new Set(
    rivals.filter((rival) => !rival.error && !agree(ours, rival)).map((rival) => PEERS[rival.peer]),
  );
  const memory = row.memoryTarget && ours.memory.device / best.memory.device;
  const verdict = differing.size
    ? `**answer differs from ${[...differing].join(", ")}**`
    : ratio >= row.target && !(memory > row.memoryTarget)
      ? "met"
      : "**missed**";
  if (memory)
    return [`${figure(ratio)}×, in ${figure(memory)}× the memory`, `${target}, ≤ ${row.memoryTarget}×`, verdict];
  return [`${best.error ? "> " : ""}${figure(ratio)}×`, target, verdict];
}

function rateCell(row, ours, ceilings) {
  if (!row.flops || ours.error) return "";
  const rate = row.flops / ours.ms / 1e6;
  const ceiling = ceilings[ours.backend];
  return figure(rate) + (ceiling ? ` (${Math.round((100 * rate) / ceiling)}%)` : "");
}

function profileText(result) {
  const total = result.profile.reduce((sum, { ms }) => sum + ms, 0);
  const lines = result.profile.map(({ kernel, ms }) => `${ms.toFixed(3).padStart(9)}  ${kernel}`);
  return ["", `${queryOf(result)}: ${lines.length} kernels, ${figure(total)} ms`, "```", ...lines, "```"];
}

/** The fastest result of each of a row's cases. One taken for another row was not timed in turn with these. */
export function resultsOf(row, results) {
  const own = results.filter((result) => (result.row ?? row.id) === row.id);
  return row.cases.map((item) => fastest(own.filter((result) => queryOf(result) === queryOf(item))));
}

/** GFLOP/s by backend. */
function ceilingsOf(results) {
  const measured = results.filter(({ peer, error }) => peer === "ceiling" && !error).sort((a, b) => b.ms - a.ms);
  return Object.fromEntries(measured.map(({ backend, flops, ms }) => [backend, flops / ms / 1e6]));
}

/** `sound` is false when Rlx failed or an answer differed. A missed target leaves it true. */
export function report(results, { rows = ROWS } = {}) {
  const ceilings = ceilingsOf(results);
  const header = ["work", "Rlx, ms", ...Object.values(PEERS), "ratio", "target", "result", "GFLOP/s (of ceiling)"];
  const table = [header, header.map(() => "---")];
  for (const row of rows) {
    const [ours, ...others] = resultsOf(row, results);
    if (!ours || ours.peer === "ceiling") continue;
    const rivals = others.filter(Boolean);
    const times = Object.keys(PEERS).map((peer) => timeCell(fastest(rivals.filter((rival) => rival.peer === peer))));
    table.push([row.id, timeCell(ours), ...times, ...outcome(row, ours, rivals), rateCell(row, ours, ceilings)]);
  }
  const adapters = new Set(results.map(({ gpu }) => gpu).filter(Boolean));
  const errors = new Set(results.filter((r) => r.error && !r.overMs).map((r) => `- \`${queryOf(r)}\`: ${r.error}`));
  const text = [
    ...table.map((cells) => `| ${cells.join(" | ")} |`),
    "",
    ...[...adapters].map(
      (name) => `- Adapter: ${name}${SOFTWARE.test(name) ? " (software: not a GPU's timings)" : ""}`,
    ),
    ...Object.entries(ceilings).map(([backend, rate]) => `- Ceiling of ${backend}: ${figure(rate)} GFLOP/s`),
    ...errors,
    ...results.filter((result) => result.profile).flatMap(profileText),
  ].join("\n");
  return { text, sound: !/\*\*(failed|answer differs)/.test(text) };
}

/** Log lines may lie between the results. */
export function readResults(files) {
  const lines = (files.length ? files : [0]).flatMap((file) => readFileSync(file, "utf8").split("\n"));
  return lines.filter((line) => line.startsWith('{"peer"')).map((line) => JSON.parse(line));
}

if (process.argv[1] === import.meta.filename) {
  const { text, sound } = report(readResults(process.argv.slice(2)));
  console.log(text);
  process.exitCode = sound ? 0 : 1;
}
