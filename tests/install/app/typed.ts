// Compiled against the shipped declarations, and never run.
import Rlx, { RlxError } from "rlx";
import type { Backend, Bert, ImageModel, Layers, Model, OnnxModel, Tensor, Trainer, Value } from "rlx";

const rlx: Rlx = await Rlx.init({ webgpu: false, threads: 1 });
const backend: Backend = rlx.preferredBackend();
const forward = (x: Value, nn: Layers): Value => nn.linear("fc", nn.conv2d("conv", x, 8, 3).relu().flatten(1), 10);
const model: Model = rlx.model(forward, { input: [1, 28, 28], backend });
const trainer: Trainer = model.trainer({ loss: "crossEntropy", optimizer: "adam", lr: 1e-3 });
const x: Tensor = { data: new Float32Array(784), shape: [1, 1, 28, 28] };
await trainer.fit({ x, y: { data: [3], shape: [1] } }, { onProgress: ({ loss }) => loss.toFixed(2) });

const session = rlx.session();
const weight = session.variable(x);
const program = session.compile(({ input }, g) => ({ slope: g.grad(input.mul(weight).sum(), [weight])[0] }));
export const slope: Tensor = (await program.run({ input: x })).slope;
export const bert: Bert = await rlx.loadBert("owner/name", { precision: "f16" });
export const resnet: ImageModel = await rlx.loadResNet("owner/name", { classes: 2 });
export const onnx: OnnxModel = await rlx.loadOnnx(new Uint8Array());
export const isLost = (error: unknown): boolean => error instanceof RlxError && error.code === "device-lost";

// @ts-expect-error There is no such backend.
rlx.session({ backend: "cuda" });
// @ts-expect-error A trainer needs a learning rate.
model.trainer({ loss: "mse", optimizer: "sgd" });
