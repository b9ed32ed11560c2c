// `npm start`: builds the library and the site, and serves the site with the headers that threads need.
import { join } from "node:path";
import { librarySteps } from "./library.mjs";
import { serve } from "./serve.mjs";
import { ROOT, fail, run, runSteps } from "./shell.mjs";

await runSteps([
  ...librarySteps({ types: false }),
  ["building the pages", () => run(process.execPath, ["scripts/site.mjs"])],
]);
const port = Number(process.env.PORT ?? 8080);
const { url } = await serve({ mounts: { "/": join(ROOT, "www/dist") }, isolate: true, port }).catch((error) =>
  fail(`cannot listen on port ${port} (${error.code}): set PORT to another`),
);
console.log(`Rlx is at ${url}`);
