// Compiled against the shipped declarations, and never run.
import Rlx, { RlxError } from "rlx";
import type { Backend, Bert, ImageModel, Layers, Model, OnnxModel, Tensor, Trainer, Value } from "rlx";
import type { Batch, Batches, Dataset, Graph, InputSpec, Named, Recurrent, Reduction, Some } from "rlx";
import type { Generated, GenerateOptions, LanguageModel, Message } from "rlx";
import type { FitOptions, Metrics, TensorLike, TrainOptions, Variable } from "rlx";

const rlx: Rlx = await Rlx.init({ webgpu: false, threads: 1 });
const backend: Backend = rlx.preferredBackend();
// A new name among the builds would break a table or a switch that covers them all.
export const buildName: string = { simd: "SIMD", relaxed: "relaxed SIMD", threads: "threads" }[rlx.build];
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

// One input, one output and one target need no narrowing.
const data: Dataset = { x, y: x };
export const sizes: number[] = [data.x.shape[0], data.y.shape[0]];
export const logits: Tensor = await model.predict(x);
export const features: Tensor = await resnet.predict(x);
export const imported: Tensor = await onnx.asModel().predict(x);
export const builtIn: Tensor = await rlx.model("mnist-cnn").predict(x);
export const hidden: Tensor = await bert.forward({ inputIds: x });
const distance = (output: Value, target: Value, g: Graph): Value => output.sub(target).abs().mean().add(g.constant(1));
const settings: TrainOptions = { loss: distance, optimizer: "sgd", lr: 0.1 };
const fitting: FitOptions = { epochs: 2, validation: data };
export const history: Metrics[] = await model.trainer(settings).fit(data, fitting);
model.trainer({ loss: (output, target) => output.sub(target).square().mean(), optimizer: "adam", lr: 0.1 });
trainer.lr *= 0.5;

// Named inputs and outputs.
const inputs: Named<InputSpec> = { tokens: { shape: ["length"], dtype: "i32" }, lengths: { shape: [], dtype: "i32" } };
const tagger = rlx.model(
  ({ tokens, lengths }, nn) => {
    const options: Recurrent = { layers: 2, bidirectional: true, lengths };
    const { output, cell } = nn.lstm("lstm", nn.embedding("embed", tokens, 100, 8), 16, options);
    return { tags: nn.linear("tags", nn.multiheadAttention("mix", output, 2, { causal: true }), 5), cell };
  },
  { inputs, backend },
);
export const tags: Tensor = (await tagger.predict({ tokens: x, lengths: x })).tags;
export const halves: Tensor = (await rlx.model((x) => ({ half: x.div(2) }), { input: ["time", 3] }).predict(x)).half;
export const sum: Tensor = await rlx.model(({ a, b }) => a.add(b), { inputs }).predict({ a: x, b: x });

const reduction: Reduction = "none";
const tagging = tagger.trainer({
  loss: (output, target: Named<Value>, _g, { lengths }) =>
    output.tags.crossEntropy(target.tags, { ignoreIndex: 0, reduction }).sum(1).div(lengths).mean(),
  optimizer: "rmsprop",
  centered: true,
  lr: (step) => 0.01 * 0.99 ** step,
  accumulate: 4,
});
export const rate: number = tagging.lr;
const tokens: Some<TensorLike> = { tokens: x, lengths: x };
const batch: Batch = { x: tokens, y: { tags: x } };
const batches: Batches = async function* (epoch) {
  for (let i = 0; i < epoch; i++) yield batch;
};
await tagging.step(tokens);
await tagging.evaluate(() => [batch]);
await tagging.fit(batches, { validation: batches, patience: 2, onEpoch: async ({ epoch }) => void epoch.toFixed() });
await tagging.fit({ x: tokens }, { validationSplit: 0.1 });
await tagger.load(await tagger.save(), { strict: false, rename: (name) => name.toLowerCase() });

tagger.trainer(settings);
export const asModel: Model = bert;
interface Pair {
  low: Value;
  high: Value;
}
const order = ({ a, b }: { a: Value; b: Value }): Pair => ({ low: a.minimum(b), high: a.maximum(b) });
const ordering = rlx.model(order, { inputs: { a: { shape: ["n"] }, b: { shape: ["n"] } }, sizes: { n: 3 } });
export const low: Tensor = (await ordering.predict({ a: x, b: x })).low;
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export const untyped: Tensor = await rlx.model((x: any): any => x, { input: [1] }).predict(x);

// Models inside other traces, and results that stay on the device.
const inside = session.compile(({ ids, images }, g) => ({
  tags: tagger.call({ tokens: ids, lengths: ids }, { training: true }).tags.topk(2).indices,
  logits: model.call(images.interpolate([28, 28], { mode: "bicubic", antialias: true })).clamp(null, 1),
  pooled: g.einsum("bld->bd", [bert.call({ inputIds: ids })]),
}));
const kept: Variable = inside.keep({ ids: x, images: weight }).logits;
await trainer.step(kept, x);
await trainer.fit(() => [{ x: kept, y: x }]);
await inside.run({ ids: kept, images: await model.predict(kept) });
bert.trainer({ loss: (states, target) => states.mean(1).huber(target), optimizer: "adamw", lr: 1e-5 });

const { data: rgba, width } = rlx.toImage(x);
await rlx.fromImages([new ImageData(rgba, width)], { size: [8, 8], fit: "contain" });

// @ts-expect-error Several outputs are not one tensor.
export const notOne: Tensor = await tagger.predict(tokens);
// @ts-expect-error One output has no names.
export const notNamed = (await model.predict(x)).tags;
// @ts-expect-error Batches come from a function, so that each epoch has its own.
await trainer.fit([batch]);
// @ts-expect-error There is no such backend.
rlx.session({ backend: "cuda" });
// @ts-expect-error A trainer needs a learning rate.
model.trainer({ loss: "mse", optimizer: "sgd" });

const reader = await rlx.loadTextModel("owner/name", { labels: ["no", "yes"] });
export const bestLabel: string = (await reader.classify(["one", ["a", "pair"]]))[0][0].label;
export const pairIds: number[] = reader.tokenizer.encode("one", { pair: "two", maxLength: 8 });
await reader
  .trainer({ loss: "crossEntropy", optimizer: "adamw", lr: 1e-4, trainable: reader.lastLayers(1) })
  .fit(reader.batches([{ text: "one", label: "yes" }]));
export const viewer: ImageModel = await rlx.loadImageModel(await reader.exportFiles(), { labels: ["no", "yes"] });

const writer: LanguageModel = await rlx.loadLanguageModel(new Blob(), { contextLength: 512 });
const conversation: Message[] = [{ role: "user", content: "Hello" }];
const sampling: GenerateOptions = { temperature: 0.7, stop: ["\n"], onProgress: ({ newTokens }) => newTokens + 1 };
export const written: Generated = await writer.generate(conversation, sampling);
for await (const piece of writer.stream(writer.tokenizer.encode("Once"))) piece.trim();
