// Writes the benchmark as a tarball for a machine that has only Python and a browser: node bench/pack.mjs OUT.tar.gz
// See README.md. It packs pkg/dist as it stands, so build first. OUT.tar.xz is smaller.
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { ROOT, fail, run } from "../scripts/shell.mjs";
import { modelsOf } from "./models.mjs";
import { ROWS, queryOf } from "./rows.mjs";
import { buildSite } from "./site.mjs";

const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { dist: { type: "string", default: join(ROOT, "pkg/dist") }, released: { type: "string" } },
});
const out = resolve(positionals[0] ?? fail("usage: node bench/pack.mjs [--dist DIR] [--released DIR] OUT.tar.gz"));
const builds = Object.entries({ rlx: options.dist, released: options.released }).filter(([, folder]) => folder);
for (const [, folder] of builds) if (!existsSync(join(folder, "rlx.js"))) fail(`${folder} holds no build of Rlx`);

const site = await buildSite(mkdtempSync(join(tmpdir(), "rlx-bench-")));
for (const [name, folder] of builds) cpSync(folder, join(site, name), { recursive: true, dereference: true });
cpSync(join(ROOT, "bench/host"), site, { recursive: true });
const rows = ROWS.map(({ id, slow = false, cases }) => ({
  id,
  slow,
  cases: cases
    .filter(({ peer }) => peer !== "released" || options.released)
    .map((item) => ({ peer: item.peer, query: queryOf(item), models: modelsOf([item]) })),
}));
writeFileSync(join(site, "rows.json"), JSON.stringify(rows, null, 1));
mkdirSync(dirname(out), { recursive: true });
run("tar", ["-caf", out, "--exclude", "__pycache__", "-C", site, "."]);
rmSync(site, { recursive: true });
console.error(`${out}: ${(statSync(out).size / 2 ** 20).toFixed(1)} MiB`);
