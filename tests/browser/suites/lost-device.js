// A GPU that goes away or reports an error. Needs `seen`, the page's devices and contexts, from watch-devices.mjs.
import { assert, assertEqual, assertFails, assertNear } from "../support/assert.js";
import { f32, filled, runner, sleep, using } from "../support/graphs.js";
import { lose } from "../support/lose-device.js";
import { convNet, convNetBatch, trainSteps } from "../support/networks.js";
import { patched } from "../support/patched.js";

const ADAM = { loss: "crossEntropy", optimizer: "adam", lr: 0.01 };
const GPU_FAULT = ["device-lost", "limit", "unsupported", "unavailable"];

export default function (test, { Rlx, rlx, backend }) {
  const assertRecovers = async () => {
    await sleep(50);
    const fresh = await Rlx.init();
    assert(fresh.isAvailable(backend), `no new device: ${fresh.backendInfo(backend).reason}`);
    assertEqual((await runner(fresh, { backend })({ x: f32([1, 2]) }, ({ x }) => ({ y: x.neg() }))).y.data, [-1, -2]);
    return fresh;
  };

  test("a loss in the middle of fit rejects, and a new model resumes from the checkpoint", async () => {
    const [model, { x, y }] = [convNet(rlx, { backend }), convNetBatch(0)];
    const trainer = model.trainer(ADAM);
    await trainSteps(trainer, 0, 3);
    const checkpoint = await trainer.save();
    const next = await trainSteps(trainer, 3, 6);
    const losses = [];
    const onProgress = ({ loss }) => (losses.push(loss), lose(backend));
    await assertFails(() => trainer.fit({ x, y }, { epochs: 1e6, onProgress }), "device-lost");
    assert(
      losses.every((loss) => loss > 0),
      `losses ${losses}`,
    );
    const later = [() => model.predict(x), () => model.save(), () => trainer.step(x, y), () => trainer.loss()];
    for (const call of later) await assertFails(call, "device-lost");

    const fresh = await assertRecovers();
    await assertFails(() => model.predict(x), "device-lost");
    model.dispose();
    await using(convNet(fresh, { backend }), async (resumed) => {
      const trainer = resumed.trainer(ADAM);
      await trainer.load(checkpoint);
      assertNear(await trainSteps(trainer, 3, 6), next, 1e-5, "losses");
    });
    assertEqual(fresh.memory()[backend], 0);
  });

  test("pending reads reject, and give no zeros", async () => {
    await using((await Rlx.init()).session({ backend }), async (session) => {
      const v = session.variable(filled([64, 64], 1));
      const pending = [v.read(), session.compile(() => ({ y: v.matmul(v) })).run()];
      lose(backend);
      await Promise.all(pending.map((call) => assertFails(() => call, "device-lost")));
      await assertFails(() => session.finish(), "device-lost");
    });
    await assertRecovers();
  });

  test("a vision model's call rejects, and the CPU goes on", async () => {
    await using((await Rlx.init()).vision("mnist-mlp"), async (model) => {
      const [{ x }, params] = [model.syntheticBatch(), model.initParams()];
      const forward = () => model[backend === "webgl" ? "forwardWebgl" : "forwardWebgpu"](x, params);
      const logits = await forward();
      lose(backend);
      await assertFails(forward, ["device-lost", "unavailable"]);
      assertNear(model.forwardCpu(x, params), logits, 1e-4);
    });
    await assertRecovers();
  });

  test("an allocation that fails is an error, not a result", async () => {
    const run = runner(await Rlx.init(), { backend });
    const inputs = { x: filled([300, 300], 1) };
    const body = () => assertFails(() => run(inputs, ({ x }) => ({ y: x.exp().sum(0) })), GPU_FAULT);
    if (backend === "webgpu") {
      // Mapping and storage cannot go together, so the buffer is invalid, as one is when memory has run out.
      const spoil = (create) =>
        function (descriptor) {
          const invalid = descriptor.usage & GPUBufferUsage.STORAGE && descriptor.size > 1e5;
          return create.call(this, {
            ...descriptor,
            usage: descriptor.usage | (invalid ? GPUBufferUsage.MAP_READ : 0),
          });
        };
      await patched(GPUDevice.prototype, "createBuffer", spoil, body);
    } else {
      const spoil = (allocate) =>
        function (target, levels, format, width, height) {
          return allocate.call(this, target, levels, format, width * height > 1e4 ? -1 : width, height);
        };
      await patched(WebGL2RenderingContext.prototype, "texStorage2D", spoil, body);
    }
    await assertRecovers();
  });
}
