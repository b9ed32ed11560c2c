// Writes docs/performance.md's tables and the README's chart from bench/results: node bench/docs.mjs [--check]
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { ROOT, fail } from "../scripts/shell.mjs";
import { chart } from "./chart.mjs";
import { readSaved } from "./results.mjs";
import { ROWS } from "./rows.mjs";
import { blocks, untitledRows } from "./tables.mjs";

const PAGE = "docs/performance.md";
const CHART = "docs/images/speed.svg";

const read = (file) => readFileSync(join(ROOT, file), "utf8");

function withBlock(page, [name, text]) {
  const [open, close] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
  const [start, end] = [page.indexOf(open), page.indexOf(close)];
  if (start < 0 || end < start) fail(`${PAGE} needs the markers ${open} and ${close}`);
  return `${page.slice(0, start)}${open}\n${text && `\n${text}\n\n`}${page.slice(end)}`;
}

const { values: options } = parseArgs({ options: { check: { type: "boolean" } } });
if (untitledRows().length) fail(`bench/titles.mjs has no title for ${untitledRows().join(", ")}`);
const results = readSaved();
if (!results.length) fail("bench/results is empty: see bench/README.md");
const missing = ROWS.filter(({ id }) => !results.some(({ row }) => row === id));
if (missing.length) console.error(`These rows have no results: ${missing.map(({ id }) => id).join(" ")}`);

const wanted = { [PAGE]: Object.entries(blocks(results)).reduce(withBlock, read(PAGE)), [CHART]: chart(results) };
const stale = Object.keys(wanted).filter((file) => read(file) !== wanted[file]);
if (options.check && stale.length) fail(`out of date: ${stale.join(", ")}. Run \`node bench/docs.mjs\``);
for (const file of stale) writeFileSync(join(ROOT, file), wanted[file]);
