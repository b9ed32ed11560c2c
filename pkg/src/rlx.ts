// The entry point. Importing it does nothing until `Rlx.init`, so it is safe during server rendering.
import type { Adapter } from "./adapters/adapter.js";
import * as check from "./check.js";
import { BACKENDS, backendInfo, preferredBackend } from "./core/backends.js";
import { fetched } from "./core/fetched.js";
import { type Loaded, core, limits, load } from "./core/load.js";
import { RlxError } from "./errors.js";
import { Session } from "./graph/session.js";
import type { Value } from "./graph/value.js";
import { warnOnce, watchArguments } from "./ignored.js";
import { toImage } from "./images/to-image.js";
import type { LanguageModel } from "./language/model.js";
import type { LanguageModelOptions } from "./language/types.js";
import type { Layers } from "./model/layers.js";
import { type Written, networkOfArchitecture, networkOfFunction } from "./model/make.js";
import { Model } from "./model/model.js";
import type { OnnxModel, OnnxPort, OnnxRunOptions } from "./onnx/model.js";
import type { Bert } from "./pretrained/bert.js";
import type { ImageModel } from "./pretrained/image-model.js";
import type { TextModel } from "./pretrained/text-model.js";
import { readSafetensors, writeSafetensors } from "./safetensors.js";
import type { Tokenizer } from "./tokenizer/tokenizer.js";
import type {
  Backend,
  BackendInfo,
  Build,
  DType,
  ImageOptions,
  InitOptions,
  InputSpec,
  Limits,
  LoadOptions,
  Metadata,
  Named,
  Options,
  Some,
  Source,
  Tensor,
  TensorLike,
  TextModelOptions,
} from "./types.js";
import {
  type VisionInfo,
  VisionModel,
  type VisionSlug,
  type WasmExports,
  visionArchitecture,
  visionInfo,
  visionSlugs,
  wasmExports,
} from "./vision.js";

export type * from "./adapters/types.js";
export type { ErrorCode } from "./errors.js";
export type { Reduction } from "./graph/attributes.js";
export { Graph } from "./graph/graph.js";
export { Program } from "./graph/session.js";
export { Value } from "./graph/value.js";
export { Variable } from "./graph/variable.js";
export type * from "./language/types.js";
export type { Recurrent } from "./model/layers.js";
export type { BertInputs } from "./pretrained/bert.js";
export type { Batch, Batches, Dataset, FitOptions, Metrics, Progress, TrainOptions } from "./training/options.js";
export { Trainer } from "./training/trainer.js";
export type * from "./types.js";
export type { StepResult } from "./vision.js";
export type {
  Adapter,
  Bert,
  ImageModel,
  LanguageModel,
  Layers,
  OnnxModel,
  OnnxPort,
  OnnxRunOptions,
  TextModel,
  Tokenizer,
  VisionInfo,
  VisionSlug,
};
export { Model, Rlx, RlxError, Session, VisionModel };

/** One Value, or several by name. */
type Outputs<Output> = Value | (object & { [Name in keyof Output]: Value });

interface ModelOptions extends Options {
  /** For named axes, sizes that the forward function takes. It is traced at them once, to find the weights. */
  sizes?: Named<number>;
}

/** The options that started the wasm, which later calls of `init` share. */
let first: InitOptions | undefined;

export default class Rlx {
  /** The threads really in use. */
  readonly threads: number;
  readonly build: Build;
  readonly limits: Limits = limits;
  readonly wasm: WasmExports = wasmExports();
  readonly #memory: WebAssembly.Memory;

  /** @internal */
  constructor({ threads, build, memory }: Loaded) {
    this.threads = threads;
    this.build = build;
    this.#memory = memory;
  }

  /**
   * Works in a page, a worker and Node. Never fails for want of a GPU. A later call shares the first one's wasm
   * and threads, and acquires a GPU device that is missing or was lost.
   */
  static async init(options: InitOptions = {}): Promise<Rlx> {
    const {
      webgpu = true,
      threads = 1,
      wasmUrl = "",
      relaxedSimd = true,
    } = check.fields(options, "init", "webgpu threads wasmUrl relaxedSimd");
    check.flag(webgpu, "webgpu");
    check.flag(relaxedSimd, "relaxedSimd");
    check.whole(threads, "threads", 1);
    if (!(wasmUrl instanceof URL)) check.text(wasmUrl, "wasmUrl");
    const rlx = new Rlx(await load(options));
    first ??= { ...options };
    for (const name of ["threads", "wasmUrl", "relaxedSimd"] as const) {
      const isInForce =
        String(options[name]) === String(first[name] ?? { threads: rlx.threads, wasmUrl: "", relaxedSimd: true }[name]);
      if (options[name] !== undefined && !isInForce) warnOnce(`init: "${name}" is ignored, as Rlx has started already`);
    }
    core.reopen_webgl();
    if (webgpu) await rlx.wasm.init_webgpu?.();
    return rlx;
  }

  get webgpuReady(): boolean {
    return this.isAvailable("webgpu");
  }

  isAvailable(backend: Backend): boolean {
    return backendInfo(backend).available;
  }

  /** The adapter that a backend runs on, or why it is missing. */
  backendInfo(backend: Backend): BackendInfo {
    return backendInfo(backend);
  }

  /** The best available backend for large work; a software adapter ranks below "cpu". */
  preferredBackend(): Backend {
    return preferredBackend();
  }

  /** Bytes held by live sessions and models. */
  memory(): Record<Backend, number> {
    return Object.fromEntries(BACKENDS.map((name, at) => [name, core.bytes_in_use(at)])) as Record<Backend, number>;
  }

  /** The size of wasm memory. It never shrinks, so it is also the peak. */
  heapBytes(): number {
    return this.#memory.buffer.byteLength;
  }

  session(options: Options = {}): Session {
    return new Session(options);
  }

  /** `input` is one example's shape, without the batch axis. A string names an axis whose size may vary. */
  model<Output extends Outputs<Output> = Value>(
    forward: (x: Value, nn: Layers) => Output,
    options: ModelOptions & { input: InputSpec["shape"]; dtype?: DType },
  ): Model<Value, Output>;
  model<Name extends string, Output extends Outputs<Output> = Value>(
    forward: (inputs: Record<Name, Value>, nn: Layers) => Output,
    options: ModelOptions & { inputs: Record<Name, InputSpec> },
  ): Model<Record<Name, Value>, Output>;
  model(slug: VisionSlug, options?: Options): Model;
  model(design: VisionSlug | ((inputs: never, nn: Layers) => Some<Value>), options: Options = {}): unknown {
    if (typeof design === "function") return new Model(networkOfFunction(design as Written, options));
    return new Model(networkOfArchitecture(visionArchitecture(design), design, options));
  }

  async loadTokenizer(source: Source | Blob, options?: LoadOptions & { file?: string }): Promise<Tokenizer> {
    return (await fetched(import("./tokenizer/tokenizer.js"))).loadTokenizer(source, options);
  }

  /** BERT, DistilBERT, RoBERTa, XLM-RoBERTa or MPNet, with the head that the files hold, or with `file` an ONNX export. */
  async loadTextModel(source: Source, options?: TextModelOptions): Promise<TextModel> {
    return (await fetched(import("./pretrained/text-model.js"))).loadTextModel(source, options);
  }

  /** ViT, DINOv2 or a ResNet, with the head that the files hold. `labels` gives a fresh one. */
  async loadImageModel(source: Source, options?: LoadOptions & { labels?: string[] }): Promise<ImageModel> {
    return (await fetched(import("./pretrained/image-model.js"))).loadImageModel(source, options);
  }

  /** Llama, Qwen2, Qwen3 or GPT-2: a folder of safetensors, or a .gguf file by URL, path, contents or `file`. */
  async loadLanguageModel(
    source: Source | Uint8Array | ArrayBuffer | Blob,
    options?: LanguageModelOptions,
  ): Promise<LanguageModel> {
    return (await fetched(import("./language/load.js"))).loadLanguageModel(source, options);
  }

  async loadBert(source: Source, options?: LoadOptions): Promise<Bert> {
    return (await fetched(import("./pretrained/bert.js"))).loadBert(source, options);
  }

  /** With `classes`, the last layer (`fc`) is replaced by a fresh one of that width. */
  async loadResNet(source: Source, options?: LoadOptions & { classes?: number }): Promise<ImageModel> {
    return (await fetched(import("./pretrained/image-model.js"))).loadResNet(source, options);
  }

  /** A URL may name the .onnx file itself. Otherwise `file` picks it: by default onnx/model.onnx, then model.onnx. */
  async loadOnnx(
    source: Source | Uint8Array | ArrayBuffer | Blob,
    options?: LoadOptions & { file?: string },
  ): Promise<OnnxModel> {
    return (await fetched(import("./onnx/load.js"))).loadOnnx(source, options);
  }

  /** [images, 3, height, width] from 0 to 1, then normalised. Takes what an image model's `preprocess` takes. */
  async fromImages(images: unknown[], options: ImageOptions): Promise<Tensor> {
    return (await fetched(import("./images/batch.js"))).fromImages(images as ImageBitmapSource[], options);
  }

  /** [channels, height, width] from 0 to 1, with 1, 3 or 4 channels, as the fields of an ImageData. */
  toImage(tensor: TensorLike): { data: Uint8ClampedArray<ArrayBuffer>; width: number; height: number } {
    return toImage(tensor);
  }

  listVisionModels(): VisionSlug[] {
    return visionSlugs();
  }

  modelInfo(slug: VisionSlug): VisionInfo {
    return visionInfo(slug);
  }

  vision(slug: VisionSlug): VisionModel {
    return new VisionModel(slug);
  }

  /** F16, BF16 and F64 come back as f32, and integers as i32. */
  readSafetensors(bytes: Uint8Array | ArrayBuffer): { tensors: Record<string, Tensor>; metadata: Metadata } {
    return readSafetensors(bytes);
  }

  writeSafetensors(tensors: Record<string, TensorLike>, metadata?: Metadata): Uint8Array {
    return writeSafetensors(tensors, metadata);
  }
}

watchArguments(Rlx.prototype, {
  session: 1,
  model: 2,
  loadTokenizer: 2,
  loadTextModel: 2,
  loadImageModel: 2,
  loadLanguageModel: 2,
  loadBert: 2,
  loadResNet: 2,
  loadOnnx: 2,
  writeSafetensors: 2,
});
