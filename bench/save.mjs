// Keeps a run's results in bench/results, in place of those of the same rows: node bench/save.mjs results.jsonl...
// A saved line is one row: its machine, and every round of each of its cases.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { fail } from "../scripts/shell.mjs";
import { SAVED, faultOf, isSoftware, readResults, resultsOf, roundsOf } from "./results.mjs";
import { DEFAULTS, ROWS, onCpu } from "./rows.mjs";

const SHARED = ["row", "machine", "browser", "budget"];
const DROPPED = [...SHARED, "profile", "firstMs", "setupMs"];

const compact = (result) =>
  Object.fromEntries(
    Object.entries(result).filter(
      ([key, value]) => !DROPPED.includes(key) && (key === "peer" || value !== DEFAULTS[key]),
    ),
  );
const rounded = (_, value) => (typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(6) : value);

function objection(row, rounds) {
  const [ours, ...rivals] = resultsOf(row, rounds);
  if (!ours) return "Rlx did not run";
  if (rounds.some(({ gpu }) => isSoftware(gpu))) return "it ran on a software GPU";
  if (!ours.machine || rounds.some(({ machine }) => machine !== ours.machine)) return "it must come from one machine";
  if (row.judge && rivals.some((rival) => !rival || rival.error)) return "it is incomplete";
  if (rivals.length && !rivals.some(Boolean)) return "no rival ran";
  return faultOf(row, ours, rivals);
}

function lineOf(rounds) {
  const shared = Object.fromEntries(SHARED.map((key) => [key, rounds.find((result) => key in result)?.[key]]));
  return JSON.stringify({ ...shared, results: rounds.map(compact) }, rounded);
}

const files = process.argv.slice(2);
if (!files.length) fail("usage: node bench/save.mjs results.jsonl...");
const results = readResults(files).filter(({ row }) => row);
if (!results.length) fail("these files hold no results of bench/run.mjs or host/run.py");

for (const [kind, file] of Object.entries(SAVED)) {
  const before = existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
  const lines = new Map(before.map((line) => [JSON.parse(line).row, line]));
  const rows = ROWS.filter((row) => onCpu(row) === (kind === "cpu"));
  let replaced = 0;
  for (const row of rows) {
    const rounds = row.cases.flatMap((item) => roundsOf(row, item, results));
    if (!rounds.length) continue;
    const reason = objection(row, rounds);
    if (reason) {
      console.error(`${row.id} is not saved: ${reason}`);
      process.exitCode = 1;
      continue;
    }
    lines.set(row.id, lineOf(rounds));
    replaced++;
  }
  if (!replaced) continue;
  const kept = rows.filter(({ id }) => lines.has(id));
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, kept.map(({ id }) => `${lines.get(id)}\n`).join(""));
  console.error(`${file}: ${replaced} saved, and ${kept.length} of its ${rows.length} rows have results`);
}
