// Running out of memory, in a wasm memory that ends at 256 MiB, as a phone's may.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { setFlagsFromString } from "node:v8";
import { DIST } from "../browser/harness.mjs";

const MIB = 2 ** 20;
setFlagsFromString(`--wasm-max-mem-pages=${(256 * MIB) / 65536}`);
const { default: Rlx } = await import(pathToFileURL(join(DIST, "rlx.js")));
const rlx = await Rlx.init();

const LIMIT = { name: "RlxError", code: "limit" };
const ones = (...shape) => ({ data: new Float32Array(shape.reduce((a, b) => a * b, 1)).fill(1), shape });
const weighing = (elements) => rlx.model((x, nn) => x.add(nn.param("p", [elements]).slice(0, 0, 1)), { input: [1] });

/** Takes all the memory that it can, in models. */
function hoard() {
  const models = [];
  for (let elements = 16 * MIB; elements >= 1024; elements /= 2) {
    assert.throws(() => {
      for (;;) models.push(weighing(elements));
    }, LIMIT);
  }
  return models;
}

// First, because wasm memory never shrinks.
test("weights that can never fit are refused before any is made", () => {
  const forward = (x, nn) => Array.from({ length: 24 }).reduce((y, _, at) => nn.linear(`fc${at}`, y, 8192), x);
  assert.throws(() => rlx.model(forward, { input: [8192] }), { ...LIMIT, message: /the weights/ });
  assert.ok(rlx.heapBytes() < 16 * MIB, `wasm memory is ${rlx.heapBytes()} bytes`);
});

test("cached programs give up their memory, and run again afterwards", async () => {
  const sessions = Array.from({ length: 8 }, () => rlx.session());
  // Each needs 64 MiB.
  const programs = sessions.map((session, at) => session.compile(({ x }) => ({ y: x.add(at) })));
  const x = ones(8 * MIB);
  for (const at of [...programs.keys(), 0, 1]) assert.equal((await programs[at].run({ x })).y.data.at(-1), 1 + at);
  // 200 MiB, which leaves room for no program.
  for (const model of Array.from({ length: 100 }, () => weighing(MIB / 2))) model.dispose();
  assert.equal((await programs[1].run({ x })).y.data[0], 2);
  for (const session of sessions) session.dispose();
});

test("tables, headers and copies of weights say limit too", async () => {
  const session = rlx.session();
  const model = rlx.model((x, nn) => nn.linear("fc", x, 2048), { input: [2048] });
  const file = rlx.writeSafetensors({}, Object.fromEntries(Array.from({ length: 100000 }, (_, at) => [at, ""])));
  const reserved = weighing(MIB);
  const models = hoard();
  reserved.dispose();
  const run = (change) => session.compile(({ x }) => ({ y: change(x) })).run({ x: ones(1, 1, 1, 3) });
  await assert.rejects(model.save(), LIMIT);
  await assert.rejects(
    run((x) => x.interpolate([1, 1e6], { mode: "bicubic" })),
    LIMIT,
  );
  await assert.rejects(
    run((x) => x.tile([1, 1, 1, 1e6]).avgPool2d([1, 3], { stride: 1 })),
    LIMIT,
  );
  assert.throws(() => rlx.readSafetensors(file), LIMIT);
  for (const resource of [session, ...models]) resource.dispose();
  assert.ok((await model.save()).length > 16 * MIB);
  model.dispose();
});

test("tracing, differentiating and compiling say limit with any amount of memory left, and Rlx goes on", async () => {
  const session = rlx.session();
  const deep = ({ x }, g) => {
    let y = x;
    for (let i = 0; i < 1500; i++) y = y.softmax().mul(x);
    return { slope: g.grad(y.sum(), [x])[0] };
  };
  const refusals = [];
  let result;
  for (let spare = 1; !result; spare = Math.ceil(spare * 1.3)) {
    const reserved = Array.from({ length: spare }, () => weighing(MIB / 4));
    const models = hoard();
    for (const model of reserved) model.dispose();
    const program = session.compile(deep);
    result = await program.run({ x: ones(2) }).catch((error) => void refusals.push(error));
    for (const resource of [program, ...models]) resource.dispose();
  }
  assert.ok(refusals.length > 5, `only ${refusals.length} attempts failed`);
  for (const { name, code, stack } of refusals) assert.deepEqual({ name, code }, LIMIT, stack);
  assert.ok(result.slope.data.every(Number.isFinite));
});
