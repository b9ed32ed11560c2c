// The generated blocks of docs/performance.md. They give times and ratios, and never a target.
import {
  PEERS,
  ceilingsOf,
  fastest,
  figure,
  rateText,
  ratioText,
  resultsOf,
  roundsOf,
  timeText,
  tokenRate,
} from "./results.mjs";
import { RELEASED, ROWS, cacheBytes } from "./rows.mjs";
import { BACKEND_TITLES, TITLES } from "./titles.mjs";

const BROWSER_PEERS = ["tfjs", "jax", "ort"];
const BACKENDS = Object.keys(BACKEND_TITLES);

const inMegabytes = (bytes) => Math.round(bytes / 1e6).toLocaleString("en-US");
const megabytes = ({ memory }) => inMegabytes(memory.device);
const timeRatio = (a, b) => `${figure(a.ms / b.ms)}×`;
const memoryRatio = (a, b) => `${figure(a.memory.device / b.memory.device)}×`;

function table(header, lines) {
  if (!lines.length) return "";
  const line = (cells) => `|${cells.map((cell) => (cell ? ` ${cell} ` : " ")).join("|")}|`;
  return [line(header), `|---|${"--:|".repeat(header.length - 1)}`, ...lines.map(line)].join("\n");
}

/** The rows of one table that have results. */
function entriesOf(name, results) {
  return BACKENDS.flatMap((backend) =>
    Object.entries(TITLES[name]).flatMap(([key, title]) => {
      const row = ROWS.find(({ id }) => id === `${backend}/${key}`);
      const [ours, ...rivals] = row ? resultsOf(row, results) : [];
      return ours ? [{ row, key, backend, title, label: `${BACKEND_TITLES[backend]}, ${title}`, ours, rivals }] : [];
    }),
  );
}

/** A table with a column for each backend. `lines` are [title, key, what a cell says of that row's results]. */
function byBackend(heading, entries, lines) {
  const backends = BACKENDS.filter((backend) => entries.some((entry) => entry.backend === backend));
  const cells = lines.map(([title, key, cell]) => {
    const found = backends.map((backend) => entries.find((entry) => entry.backend === backend && entry.key === key));
    return [title, ...found.map((entry) => (entry ? cell(entry.ours, ...entry.rivals) : ""))];
  });
  const header = [heading, ...backends.map((backend) => BACKEND_TITLES[backend])];
  return table(
    header,
    cells.filter((line) => line.slice(1).some(Boolean)),
  );
}

function peers(entries, results) {
  const lines = entries.map(({ row, label, ours, rivals }) => {
    const best = BROWSER_PEERS.map((peer) => fastest(rivals.filter((rival) => rival?.peer === peer)));
    const absent = (peer) => (row.cases.some((item) => item.peer === peer) ? "not run" : "");
    const times = best.map((result, i) => (result ? timeText(result) : absent(BROWSER_PEERS[i])));
    return [label, timeText(ours), ...times, ratioText(ours, fastest(best)), rateText(row, ours, results)];
  });
  return table(["work", "Rlx", ...BROWSER_PEERS.map((peer) => PEERS[peer]), "ratio", "GFLOP/s (of ceiling)"], lines);
}

function language(entries) {
  const rivalNames = ["wllama", "ort"];
  const lines = entries.map(({ row, label, ours, rivals }) => {
    const cells = rivalNames.flatMap((peer) => {
      const best = fastest(rivals.filter((rival) => rival?.peer === peer));
      return best ? [tokenRate(row, best), ratioText(ours, best)] : ["", ""];
    });
    return [label, tokenRate(row, ours), ...cells];
  });
  return table(["SmolLM2-135M, tokens/s", "Rlx", ...rivalNames.flatMap((peer) => [PEERS[peer], "ratio"])], lines);
}

function decoding(entries) {
  const lines = entries.map(({ row, label, ours, rivals: [plain] }) => {
    return [label, tokenRate(row, ours), tokenRate(row, plain), ratioText(ours, plain)];
  });
  return table(["Rlx's decoding", "tokens/s", "greedy, on one thread, from position 128", "ratio"], lines);
}

function large(entries) {
  const lines = entries.map(({ row, label, ours }) => {
    const sizes = [ours.fileBytes, cacheBytes(ours), ours.memory.device, ours.memory.heap];
    return [label, tokenRate(row, ours), figure(ours.loadMs / 1000), ...sizes.map(inMegabytes)];
  });
  return table(["1.5 B weights", "tokens/s", "load, s", "file, MB", "cache", "`memory()`", "peak wasm memory"], lines);
}

function adapters(entries) {
  const lines = entries.map(({ row, backend, label, ours, rivals: [torch] }) => {
    const memory = inMegabytes(ours.memory[backend === "cpu" ? "heap" : "device"]);
    const theirs = [tokenRate(row, torch), ratioText(ours, torch)];
    return [label, timeText(ours), tokenRate(row, ours), ...theirs, memory, torch.memory ? megabytes(torch) : ""];
  });
  const libraries = new Set(entries.map(({ rivals: [torch] }) => torch.libraries).filter(Boolean));
  return `## Training an adapter

A step with AdamW on SmolLM2-135M's shapes, with rank 8 on every linear layer and every token learnt. PEFT has an f32 base,
and runs eagerly without TF32: with CUDA on the same card, or natively on one thread beside the CPU row.
The versions are ${[...libraries].join(", or ")}.
Rlx's memory is the peak of wasm memory on the CPU, and \`memory()\` on a GPU. The command is \`npm run bench -- adapter\`.

${table(["work", "step, ms", "tokens/s", "PEFT, tokens/s", "ratio", "Rlx, MB", "PEFT, MB"], lines)}`;
}

function pytorch(entries) {
  const lines = entries.map(({ title, ours, rivals: [torch] }) => {
    const memory = torch.error ? ["", ""] : [megabytes(torch), memoryRatio(ours, torch)];
    return [title, timeText(ours), timeText(torch), ratioText(ours, torch), megabytes(ours), ...memory];
  });
  const version = entries.map(({ rivals: [torch] }) => torch.version).find(Boolean);
  return `## Training beside PyTorch

A step with AdamW, on WebGPU and in PyTorch ${version} on the same card: eager, with CUDA, in f32 without TF32.
The GPT has 6 layers of width 384. Rlx's memory is what \`memory()\` reports, and PyTorch's is its peak allocation.

${table(["work", "Rlx", "PyTorch", "ratio", "Rlx, MB", "PyTorch, MB", "Rlx's memory over PyTorch's"], lines)}`;
}

function encodings(entries) {
  const lines = entries.map(({ label, ours, rivals: [f32] }) => {
    const compared = f32?.memory ? [timeText(f32), ratioText(ours, f32), memoryRatio(ours, f32)] : ["", "", ""];
    return [label, timeText(ours), megabytes(ours), ...compared, ours.cosine?.toFixed(4) ?? ""];
  });
  return `## One-row products

One row passes through products of 1,024 to 4,096 to 1,024 values, 4 times on the CPU and 16 on a GPU, and is read back.
Each \`precision\` is timed in turn with f32. Nearly all of the memory is weights.

${table(["precision", "time", "MB", "time in f32", "ratio", "memory over f32's", "cosine to f32"], lines)}`;
}

const duel = ({ ours, rivals: [rival] }) => [timeText(ours), timeText(rival), ratioText(ours, rival)];

function released(entries) {
  const lines = entries.map((entry) => [entry.label, ...duel(entry)]);
  return `## Beside an earlier Rlx\n\n${table(["work", "Rlx", `commit ${RELEASED}`, "ratio"], lines)}`;
}

function threads(entries) {
  const lines = entries.map((entry) => [entry.title, ...duel(entry)]);
  return table(["CPU threads", "two", "one", "ratio"], lines);
}

function scaling(entries) {
  const [[batch, batchTitle], [soak, soakTitle]] = Object.entries(TITLES.scaling);
  const gained = ({ early, memory }) => memory.device - early.device + memory.heap - early.heap;
  return byBackend("", entries, [
    [`${batchTitle}: time`, batch, timeRatio],
    ["the same: memory", batch, memoryRatio],
    [soakTitle, soak, (ours) => `${gained(ours).toLocaleString("en-US")} B`],
  ]);
}

function long(entries) {
  const lines = Object.entries(TITLES.long).map(([key, title]) => [title, key, timeText]);
  return byBackend("long work, in ms", entries, lines);
}

function growth(entries) {
  const ratioOf = (key) => (key.startsWith("growth/lengths") ? memoryRatio : timeRatio);
  const lines = Object.entries(TITLES.growth).map(([key, title]) => [title, key, ratioOf(key)]);
  return byBackend("growth", entries, lines);
}

function span(values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  return least === most ? figure(least) : `${figure(least)} to ${figure(most)}`;
}

/** A line for each machine of each backend. All but the backend's main machine name their rows. */
function machines(results) {
  const entries = Object.keys(TITLES).flatMap((name) => entriesOf(name, results));
  const lines = BACKENDS.flatMap((backend) => {
    const own = entries.filter((entry) => entry.backend === backend);
    const placeOf = ({ ours }) => `${ours.machine}, in ${ours.browser}`;
    const groups = [...new Set(own.map(placeOf))].map((place) => own.filter((entry) => placeOf(entry) === place));
    return groups
      .sort((a, b) => b.length - a.length)
      .map((group, rank) => {
        const { machine, backend: device = "wasm" } = group[0].ours;
        const which = rank ? ` (${group.map(({ row }) => `\`${row.id}\``).join(", ")})` : "";
        const repeated = group.filter(({ row }) => !row.slow);
        const rounds = span(
          (repeated.length ? repeated : group).map(({ row }) => roundsOf(row, row.cases[0], results).length),
        );
        const seconds = span(group.map(({ ours }) => ours.budget / 1000));
        const ceiling = ceilingsOf(results.filter((result) => result.machine === machine))[device];
        return (
          `- **${BACKEND_TITLES[backend]} rows${which}:** ${placeOf(group[0])}.\n` +
          `  Each case has ${rounds} ${rounds === "1" ? "round" : "rounds"} of ${seconds} s.` +
          (ceiling ? ` The ceiling is ${figure(ceiling)} GFLOP/s.` : "")
        );
      });
  });
  return lines.join("\n");
}

/** The rows that no table would show. */
export const untitledRows = () =>
  ROWS.map(({ id }) => id).filter((id) => {
    const key = id.slice(id.indexOf("/") + 1);
    return key !== "ceiling" && !Object.values(TITLES).some((titles) => key in titles);
  });

/** Each block's text, by the name in its marker. A table with no results is empty. */
export function blocks(results) {
  const languageTables = { language, decoding, large, adapters };
  const tables = Object.entries({
    peers,
    ...languageTables,
    pytorch,
    encodings,
    released,
    scaling,
    threads,
    long,
    growth,
  });
  const texts = tables.map(([name, write]) => {
    const entries = entriesOf(name, results);
    return [name, entries.length ? write(entries, results) : ""];
  });
  return { machines: machines(results), ...Object.fromEntries(texts) };
}
