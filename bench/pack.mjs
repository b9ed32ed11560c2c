// Writes the benchmark as a tarball for a machine that has only Python and a browser: node bench/pack.mjs OUT.tar.gz
// See README.md. It packs pkg/dist as it stands, so build first.
import { cpSync, mkdirSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { ROOT, fail, run } from "../scripts/shell.mjs";
import { ROWS, queryOf } from "./rows.mjs";
import { buildSite } from "./site.mjs";

const out = resolve(process.argv[2] ?? fail("usage: node bench/pack.mjs OUT.tar.gz"));
const site = await buildSite(mkdtempSync(join(tmpdir(), "rlx-bench-")));
cpSync(join(ROOT, "pkg/dist"), join(site, "rlx"), { recursive: true });
cpSync(join(ROOT, "bench/host"), site, { recursive: true });
const rows = ROWS.map(({ id, slow = false, cases }) => ({ id, slow, queries: cases.map(queryOf) }));
writeFileSync(join(site, "rows.json"), JSON.stringify(rows, null, 1));
mkdirSync(dirname(out), { recursive: true });
run("tar", ["-czf", out, "--exclude", "__pycache__", "-C", site, "."]);
rmSync(site, { recursive: true });
console.error(`${out}: ${(statSync(out).size / 2 ** 20).toFixed(1)} MiB`);
