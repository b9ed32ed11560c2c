// `npm start`: builds the library and the site, and serves the site with the headers that threads need.
import { join } from "node:path";
import { serve } from "./serve.mjs";
import { ROOT, fail, run } from "./shell.mjs";

run(process.execPath, ["scripts/build.mjs"]);
run(process.execPath, ["scripts/site.mjs"]);
const port = Number(process.env.PORT ?? 8080);
const { url } = await serve({ mounts: { "/": join(ROOT, "www/dist") }, isolate: true, port }).catch((error) =>
  fail(`cannot listen on port ${port} (${error.code}): set PORT to another`),
);
console.log(`Rlx is at ${url}`);
