// What WebGL must do for browsers and devices unlike the one at hand.
import { assert, assertEqual } from "../support/assert.js";
import { f32, filled, runner, using } from "../support/graphs.js";
import { patched, withShaders } from "../support/patched.js";

export default function (test, { rlx, backend }) {
  const run = runner(rlx, { backend });

  test("every fragment shader calls isnan, without which ANGLE on Metal drops NaN and infinity", async () => {
    const texts = [];
    const note = (text) => (texts.push(text), text);
    await withShaders(backend, note, () => run({ x: filled([8, 8], 1) }, ({ x }) => ({ y: x.matmul(x).softmax() })));
    const fragments = texts.filter((text) => !text.includes("gl_VertexID"));
    assert(fragments.length >= 4, `only ${fragments.length} shaders were compiled`);
    for (const text of fragments) assert(/int fragment\(.*isnan\([^]*void main[^]*fragment\(/.test(text), text);
  });

  test("no timer is waited for, as a hidden tab holds them back", async () => {
    let timers = 0;
    const counted = (set) => (callback, ms) => (timers++, set(callback, ms));
    /** Each fence takes 30 ms, so that even a fast GPU is waited for. */
    const firstAsked = new WeakMap();
    const slowed = (ask) =>
      function (sync, name) {
        if (!firstAsked.has(sync)) firstAsked.set(sync, performance.now());
        return performance.now() - firstAsked.get(sync) < 30 ? this.UNSIGNALED : ask.call(this, sync, name);
      };
    const train = () =>
      using(
        rlx.model((x, nn) => nn.linear("fc", x, 1), { input: [1], backend }),
        async (model) => {
          const data = { x: f32([1, 2, 3, 4], [4, 1]), y: filled([4, 1], 0) };
          await model.trainer({ loss: "mse", optimizer: "sgd", lr: 0.01 }).fit(data, { batchSize: 1 });
        },
      );
    const { prototype } = WebGL2RenderingContext;
    await patched(prototype, "getSyncParameter", slowed, () => patched(globalThis, "setTimeout", counted, train));
    assertEqual(timers, 0, "timers");
  });
}
