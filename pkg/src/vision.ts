// The benchmark models, one example at a time, and the wasm exports that pages call by name.
import * as check from "./check.js";
import { numberOf } from "./core/backends.js";
import { Lifetime } from "./core/lifetime.js";
import { core } from "./core/load.js";
import type { ArchitectureHandle, VisionBench } from "./generated/relaxed.js";
import { withDeclarations } from "./graph/store.js";
import { surveyArchitecture } from "./model/make.js";
import { Resource } from "./resource.js";
import { sizeOf } from "./tensor.js";
import type { Backend } from "./types.js";

export type VisionSlug = "mnist-cnn" | "mnist-mlp" | "cifar-cnn" | "resnet";

export interface VisionInfo {
  slug: VisionSlug;
  title: string;
  inputDims: number[];
  inputLen: number;
  numClasses: number;
  paramNames: string[];
  paramSizes: number[];
  paramFlatLen: number;
  /** True for every model. */
  webglTrain: boolean;
}

/** `loss` is from before the update. `params` is a new array; the one passed in is left as it was. */
export interface StepResult {
  loss: number;
  params: Float32Array;
}

/** relu(x·w1 + b1)·w2 + b2 for one row; w1 is [inputs, hidden] and w2 is [hidden, outputs]. */
type Mlp<Result> = (
  x: Float32Array,
  inputs: number,
  hidden: number,
  outputs: number,
  w1: Float32Array,
  b1: Float32Array,
  w2: Float32Array,
  b2: Float32Array,
) => Result;

/** A GPU backend's exports are there only if it was built in. */
export interface WasmExports {
  init_webgpu(): Promise<boolean>;
  /** What VisionModel wraps. */
  VisionBench: new (slug: string) => unknown;
  mlp_forward: Mlp<Float32Array>;
  mlp_forward_webgl: Mlp<Float32Array>;
  mlp_forward_gpu: Mlp<Promise<Float32Array>>;
}

function floats(values: Float32Array, name: string): Float32Array {
  if (values instanceof Float32Array) return values;
  const numeric = Array.isArray(values)
    ? (values as unknown[]).every((value) => typeof value === "number")
    : (values as unknown) instanceof Float64Array;
  check.expect(numeric, name, "a Float32Array", values);
  return Float32Array.from(values);
}

/** @internal */
export function wasmExports(): WasmExports {
  const checked =
    <Result>(mlp: Mlp<Result>): Mlp<Result> =>
    (x, inputs, hidden, outputs, w1, b1, w2, b2) => {
      const sizes = [
        check.whole(inputs, "inputs"),
        check.whole(hidden, "hidden"),
        check.whole(outputs, "outputs"),
      ] as const;
      return mlp(floats(x, "x"), ...sizes, floats(w1, "w1"), floats(b1, "b1"), floats(w2, "w2"), floats(b2, "b2"));
    };
  const { init_webgpu, VisionBench, mlp_forward, mlp_forward_webgl, mlp_forward_gpu } =
    core as unknown as Partial<WasmExports>;
  return Object.freeze({
    VisionBench,
    mlp_forward: checked(mlp_forward!),
    ...(mlp_forward_webgl && { mlp_forward_webgl: checked(mlp_forward_webgl) }),
    ...(mlp_forward_gpu && {
      init_webgpu,
      mlp_forward_gpu: async (...all: Parameters<Mlp<unknown>>) => checked(mlp_forward_gpu)(...all),
    }),
  }) as WasmExports;
}

/** @internal */
export const visionSlugs = (): VisionSlug[] => core.vision_models().map(([slug]) => slug as VisionSlug);

/** @internal */
export const visionArchitecture = (slug: VisionSlug): ArchitectureHandle =>
  core.ArchitectureHandle.vision(check.oneOf(slug, "the model", visionSlugs()));

/** @internal */
export function visionInfo(slug: VisionSlug): VisionInfo {
  const architecture = visionArchitecture(slug);
  const inputDims = [...architecture.example()];
  const weights = withDeclarations((declarations) => {
    surveyArchitecture(architecture, declarations);
    return declarations.weights();
  });
  architecture.free();
  const paramSizes = weights.map(([, shape]) => sizeOf(shape));
  return {
    slug,
    title: new Map(core.vision_models()).get(slug)!,
    inputDims,
    inputLen: sizeOf(inputDims),
    numClasses: paramSizes.at(-1)!,
    paramNames: weights.map(([name]) => name),
    paramSizes,
    paramFlatLen: paramSizes.reduce((sum, size) => sum + size),
    webglTrain: true,
  };
}

const stepResult = (joined: Float32Array): StepResult => ({ loss: joined.at(-1)!, params: joined.slice(0, -1) });

/** Stateless: parameters go in and out as one flat array. The CPU and WebGL calls are synchronous. */
export class VisionModel extends Resource {
  readonly info: VisionInfo;
  readonly #life: Lifetime;
  readonly #handle: VisionBench;

  /** @internal */
  constructor(slug: VisionSlug) {
    const life = new Lifetime("vision model");
    super(life);
    this.info = visionInfo(slug);
    this.#life = life;
    this.#handle = life.own(new core.VisionBench(slug));
  }

  #arguments(
    backend: Backend,
    x: Float32Array,
    params: Float32Array,
    step?: [number, number],
  ): Parameters<VisionBench["run"]> {
    this.#life.check();
    if (step) {
      const [[label, lr], classes] = [step, this.info.numClasses];
      check.expect(
        Number.isInteger(label) && label >= 0 && label < classes,
        "label",
        `a whole number from 0 to ${classes - 1}`,
        label,
      );
      check.amount(lr, "lr");
    }
    return [numberOf(backend), floats(x, "x"), floats(params, "params"), Float32Array.from(step ?? [])];
  }

  initParams(seed?: number): Float32Array {
    this.#life.check();
    return this.#handle.init_params(check.seed(seed));
  }

  /** Values from 0 to 1, with a pattern that depends on the label. */
  syntheticBatch(seed?: number): { x: Float32Array; label: number } {
    this.#life.check();
    const joined = this.#handle.synthetic(check.seed(seed));
    return { x: joined.slice(0, -1), label: joined.at(-1)! };
  }

  forwardCpu(x: Float32Array, params: Float32Array): Float32Array {
    return this.#handle.run(...this.#arguments("cpu", x, params));
  }

  forwardWebgl(x: Float32Array, params: Float32Array): Float32Array {
    return this.#handle.run(...this.#arguments("webgl", x, params));
  }

  async forwardWebgpu(x: Float32Array, params: Float32Array): Promise<Float32Array> {
    return this.#handle.run_async(...this.#arguments("webgpu", x, params));
  }

  /** One plain SGD step on softmax cross-entropy; lr defaults to 0.01. */
  trainStepCpu(x: Float32Array, label: number, params: Float32Array, lr = 0.01): StepResult {
    return stepResult(this.#handle.run(...this.#arguments("cpu", x, params, [label, lr])));
  }

  trainStepWebgl(x: Float32Array, label: number, params: Float32Array, lr = 0.01): StepResult {
    return stepResult(this.#handle.run(...this.#arguments("webgl", x, params, [label, lr])));
  }

  async trainStepWebgpu(x: Float32Array, label: number, params: Float32Array, lr = 0.01): Promise<StepResult> {
    return stepResult(await this.#handle.run_async(...this.#arguments("webgpu", x, params, [label, lr])));
  }
}
