// `npm run build`: compiles the crate four ways and bundles the SDK, into pkg/dist.
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { DIST, librarySteps } from "./library.mjs";
import { fail, runSteps } from "./shell.mjs";
import { BACKENDS, BUILDS } from "./wasm.mjs";

const USAGE = `npm run build -- [options]
  --no-webgpu, --no-webgl  leave a backend out
  --out DIR                write there instead of pkg/dist
  --only relaxed[,simd]    compile these builds only; the others keep their earlier output.
                           RLX_ONLY says the same to the build that npm runs as it installs.
  --no-opt                 skip wasm-opt
  --no-types               skip the type declarations
  --js                     compile no Rust; bundle the SDK with the earlier output`;

function readOptions() {
  const switches = ["no-webgpu", "no-webgl", "no-opt", "no-types", "js", "help"].map((name) => [
    name,
    { type: "boolean" },
  ]);
  try {
    return parseArgs({
      options: { ...Object.fromEntries(switches), out: { type: "string" }, only: { type: "string" } },
    }).values;
  } catch (error) {
    return fail(`${error.message}\n${USAGE}`);
  }
}

const options = readOptions();
if (options.help) {
  console.log(USAGE);
  process.exit();
}
const backends = BACKENDS.filter((backend) => !options[`no-${backend}`]);
const names = options.js ? [] : ((options.only ?? process.env.RLX_ONLY)?.split(",") ?? Object.keys(BUILDS));
for (const name of names) if (!(name in BUILDS)) fail(`--only takes ${Object.keys(BUILDS).join(", ")}, not "${name}"`);

const out = options.out ? resolve(process.env.INIT_CWD ?? ".", options.out) : DIST;
await runSteps(librarySteps({ names, backends, optimise: !options["no-opt"], types: !options["no-types"], out }));
console.error(`rlx: built ${out}`);
