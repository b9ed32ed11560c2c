// Imports the pages' TypeScript into Node, for the tests that need no browser.
import { join } from "node:path";
import { buildSync } from "esbuild";
import { ROOT } from "../../scripts/shell.mjs";

/** All that the modules at `paths`, within www/, export. */
export function importFromPages(...paths) {
  const [{ text: code }] = buildSync({
    stdin: { contents: paths.map((path) => `export * from "./${path}";`).join(""), resolveDir: join(ROOT, "www") },
    bundle: true,
    format: "esm",
    write: false,
  }).outputFiles;
  return import(`data:text/javascript;base64,${Buffer.from(code).toString("base64")}`);
}
