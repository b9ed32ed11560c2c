// For a browser with neither GPU interface.
import { assert, assertEqual, assertFails } from "../support/assert.js";
import { using } from "../support/graphs.js";

export default function (test, { rlx }) {
  test("a missing backend is refused, and says why", async () => {
    assertEqual([rlx.webgpuReady, rlx.preferredBackend()], [false, "cpu"]);
    for (const backend of ["webgpu", "webgl"]) {
      assert(!rlx.isAvailable(backend) && rlx.backendInfo(backend).reason, `no reason for ${backend}`);
      await assertFails(() => rlx.session({ backend }), "unavailable", new RegExp(backend, "i"));
      await assertFails(() => rlx.model("mnist-cnn", { backend }), "unavailable");
    }
  });

  test("a vision model works on the CPU alone", () =>
    using(rlx.vision("mnist-cnn"), async (model) => {
      const [{ x }, params] = [model.syntheticBatch(), model.initParams()];
      await assertFails(() => model.forwardWebgpu(x, params), "unavailable");
      await assertFails(() => model.forwardWebgl(x, params), "unavailable");
      assertEqual(model.forwardCpu(x, params).length, 10);
    }));
}
