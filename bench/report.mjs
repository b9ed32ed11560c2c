// Turns results into the console's table, with each row's target: node bench/report.mjs results.jsonl...
import {
  PEERS,
  ceilingsOf,
  fastest,
  faultOf,
  figure,
  isSoftware,
  rateText,
  ratioText,
  readResults,
  resultsOf,
  timeOf,
  timeText,
  tokenRate,
} from "./results.mjs";
import { ROWS, queryOf } from "./rows.mjs";

function timeCell(result) {
  if (!result) return "";
  return timeText(result) + (result.variant && result.peer !== "rlx" && !result.error ? ` (${result.variant})` : "");
}

/** For a row with a target for each peer. */
function outcomeByPeer(row, ours, rivals) {
  const races = Object.entries(row.target).map(([peer, target]) => {
    const best = fastest(rivals.filter((rival) => rival.peer === peer));
    return { name: PEERS[peer], target, best, ratio: timeOf(best) / ours.ms };
  });
  const ran = races.filter(({ ratio }) => ratio);
  const verdict = ran.length < races.length ? "not every rival ran" : "met";
  return [
    ran.map(({ name, best }) => `${ratioText(ours, best)} ${name}`).join(", "),
    races.map(({ target }) => `${target}×`).join(", "),
    ran.some(({ ratio, target }) => ratio < target) ? "**missed**" : verdict,
  ];
}

/** [ratio or finding, target, verdict] */
function outcome(row, ours, rivals) {
  if (ours.error) return ["", "", ""];
  if (row.judge) {
    if (rivals.length < row.cases.length - 1 || rivals.some((result) => result.error)) return ["", "", "incomplete"];
    const [found, target, met] = row.judge(ours, ...rivals);
    return [found, target, met ? "met" : "**missed**"];
  }
  if (typeof row.target === "object") return outcomeByPeer(row, ours, rivals);
  const best = fastest(rivals);
  const found = [ratioText(ours, best), row.minCosine && `cosine ${ours.cosine?.toFixed(5)}`];
  const target = `${row.target}×${row.memoryTarget ? `, memory ≤ ${row.memoryTarget}×` : ""}`;
  let met = timeOf(best) / ours.ms >= row.target;
  if (row.memoryTarget) {
    const share = ours.memory.device / best?.memory?.device;
    found.push(`${figure(ours.memory.device / 1e6)} MB`, share && `${figure(share)}× the memory`);
    met &&= share <= row.memoryTarget;
  }
  const shortfall = best?.overMs ? "cut off too soon to tell" : "**missed**";
  const verdict = met ? "met" : shortfall;
  return [found.filter(Boolean).join(", "), target, timeOf(best) === undefined ? "no rival ran" : verdict];
}

function profileText(result) {
  const total = result.profile.reduce((sum, { ms }) => sum + ms, 0);
  const lines = result.profile.map(({ kernel, ms }) => `${ms.toFixed(3).padStart(9)}  ${kernel}`);
  return ["", `${queryOf(result)}: ${lines.length} kernels, ${figure(total)} ms`, "```", ...lines, "```"];
}

/** `sound` is false when Rlx failed or its answer was wrong. A missed target leaves it true. */
export function report(results, { rows = ROWS } = {}) {
  const header = ["work", "Rlx, ms", ...Object.values(PEERS), "ratio", "target", "result", "GFLOP/s (of ceiling)"];
  const table = [header, header.map(() => "---")];
  let sound = true;
  for (const row of rows) {
    const [ours, ...others] = resultsOf(row, results);
    if (!ours || ours.peer === "ceiling") continue;
    const rivals = others.filter(Boolean);
    const times = Object.keys(PEERS).map((peer) => timeCell(fastest(rivals.filter((rival) => rival.peer === peer))));
    const [found, target, verdict] = outcome(row, ours, rivals);
    const fault = faultOf(row, ours, rivals);
    if (fault) sound = false;
    const result = fault ? `**${fault}**` : verdict;
    const rate = row.tokens && !ours.error ? `${tokenRate(row, ours)} tokens/s` : rateText(row, ours, results);
    table.push([row.id, timeCell(ours), ...times, found, target, result, rate]);
  }
  const distinct = (key) => [...new Set(results.map((result) => result[key]).filter(Boolean))];
  const errors = new Set(results.filter((r) => r.error && !r.overMs).map((r) => `- \`${queryOf(r)}\`: ${r.error}`));
  const text = [
    ...table.map((cells) => `| ${cells.join(" | ")} |`),
    "",
    ...distinct("machine").map((name) => `- Machine: ${name}`),
    ...distinct("gpu").map((name) => `- Adapter: ${name}${isSoftware(name) ? " (software: not a GPU's timings)" : ""}`),
    ...Object.entries(ceilingsOf(results)).map(([backend, rate]) => `- Ceiling of ${backend}: ${figure(rate)} GFLOP/s`),
    ...errors,
    ...results.filter((result) => result.profile).flatMap(profileText),
  ].join("\n");
  return { text, sound };
}

if (process.argv[1] === import.meta.filename) {
  const files = process.argv.slice(2);
  const { text, sound } = report(readResults(files.length ? files : [0]));
  console.log(text);
  process.exitCode = sound ? 0 : 1;
}
