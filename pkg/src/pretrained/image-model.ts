import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { TracedFunction } from "../graph/function.js";
import type { Value } from "../graph/value.js";
import { type Repository, optional, withRepository } from "../hub/repository.js";
import { watchArguments } from "../ignored.js";
import { type Recipe, batchOf } from "../images/batch.js";
import { survey } from "../model/design.js";
import { LOAD_OPTIONS } from "../model/loading.js";
import { Signature } from "../model/signature.js";
import type { Backend, Files, JobOptions, LoadOptions, Named, Scored, Source, Tensor } from "../types.js";
import { AdaptableModel } from "./adapting.js";
import { type Architecture, type Wanted, checkLabels, withArchitecture } from "./architecture.js";
import { exportFiles } from "./export.js";
import { Job } from "./job.js";
import { lastLayers } from "./layers.js";
import { type Loaded, loadWeights } from "./load.js";
import { scored } from "./scores.js";
import { type TimmConfig, timmRecipe } from "./timm-recipe.js";
import { type ProcessorConfig, transformersRecipe } from "./transformers-recipe.js";

/** Pictures to a batch: enough to keep the device busy, and few enough to bound the memory. */
const BATCH_PICTURES: Record<Backend, number> = { cpu: 2, webgpu: 16, webgl: 4 };

/**
 * A pretrained model of pictures. It predicts, trains and saves as any other `Model` does, and gives its head's logits.
 * Without a head it gives the last hidden state, or from timm's files the pooled features.
 */
export class ImageModel extends AdaptableModel {
  /** In the order of the logits. Empty without a head. */
  readonly labels: string[];
  readonly #loaded: Loaded;
  /** Fails if the files do not say how to prepare pictures, or ask for what cannot be done. */
  readonly #recipe: () => Recipe;
  readonly #features: TracedFunction;

  /** @internal */
  constructor(loaded: Loaded, recipe: () => Recipe) {
    const { network, architecture } = loaded;
    super(loaded);
    this.labels = [...loaded.labels];
    this.#loaded = loaded;
    this.#recipe = recipe;
    this.#features = new TracedFunction(network.store, network.life, {
      build: (trace, [inputs]) => architecture.output(trace, inputs as Named<Value>, "features"),
    });
  }

  /**
   * Resizes, crops and normalises as the model's files say: [images, 3, height, width]. Pictures are turned as
   * their EXIF data says, and what is transparent becomes white.
   */
  async preprocess(images: ImageBitmapSource[]): Promise<Tensor> {
    return batchOf(images, this.#recipe(), "preprocess");
  }

  /** Each picture's part of what `run` gives. */
  async #each(images: unknown[], method: string, job: Job, run: (x: Tensor) => Promise<unknown>) {
    const list = check.list(images, "the images") as ImageBitmapSource[];
    const [recipe, size] = [this.#recipe(), BATCH_PICTURES[this.backend]];
    this.#loaded.network.life.check();
    const rows: Tensor["data"][] = [];
    for (let first = 0; first < list.length; first += size) {
      const x = await batchOf(list.slice(first, first + size), recipe, method, first);
      await job.pause();
      const { data, shape } = (await job.run(() => run(x))) as Tensor;
      for (let at = 0; at < shape[0]; at++) rows.push(data.subarray(at * shape[1], (at + 1) * shape[1]));
      job.report(shape[0], list.length);
    }
    return rows;
  }

  /** For each picture, the `top` labels, best first; 5 by default. It takes what `preprocess` takes. */
  async classify(images: unknown[], options: { top?: number } & JobOptions = {}): Promise<Scored[][]> {
    const { top = 5 } = check.only(options, "top signal onProgress");
    const { architecture } = this.#loaded;
    if (top !== Infinity) check.whole(top, "top", 1);
    if (!architecture.hasHead) throw architecture.refusal("classify", "for pictures");
    const rows = await this.#each(images, "classify", new Job(this.#loaded, options), (x) => this.bind(x).run());
    return rows.map((logits) => scored(this.#loaded, logits).slice(0, top));
  }

  /** [images, features]: what the head reads. A transformer with no head gives its class token. */
  async embed(images: unknown[], options: JobOptions = {}): Promise<Tensor> {
    const { network } = this.#loaded;
    const run = (x: Tensor) => this.#features.bind([network.feeds(network.checkBatch(x))]).run();
    const rows = await this.#each(
      images,
      "embed",
      new Job(this.#loaded, check.only(options, "signal onProgress")),
      run,
    );
    const width = rows[0]?.length ?? featureWidth(this.#loaded);
    const data = new Float32Array(rows.length * width);
    rows.forEach((row, at) => data.set(row, at * width));
    return { data, shape: [rows.length, width] };
  }

  /** For a trainer's `trainable`: the head, and this many of the last layers, or of a ResNet's stages. */
  lastLayers(count: number): (name: string) => boolean {
    return lastLayers(this.#loaded, count);
  }

  /** Its own weights as they now are, in f32, as a folder's files. `from_pretrained` reads them, and so does `loadImageModel`. */
  exportFiles(): Promise<Files> {
    return exportFiles(this.#loaded);
  }
}

watchArguments<ImageModel, AdaptableModel>(ImageModel.prototype, { classify: 2, embed: 2 });

function featureWidth({ architecture, network }: Loaded): number {
  const { outputs } = survey(
    { ...network.design, forward: (trace, inputs) => architecture.output(trace, inputs, "features") },
    { examples: [architecture.outline.example], batch: 1 },
  );
  return outputs[0][1];
}

/** With `isStrict`, settings that cannot be obeyed are refused now, and not when a picture is first prepared. */
async function recipeOf(repository: Repository, architecture: Architecture, isStrict: boolean): Promise<() => Recipe> {
  const { config, outline, name } = architecture;
  if (!outline.class) {
    // Older timm files have these settings at the top level.
    const recipe = () => timmRecipe((config.pretrained_cfg ?? config) as TimmConfig);
    if (isStrict) recipe();
    return recipe;
  }
  const read = (stated: ProcessorConfig) => transformersRecipe(stated, name);
  const recipe = await optional(repository.json("preprocessor_config.json", read));
  return () => {
    if (recipe) return recipe;
    throw new RlxError("unsupported", "the files have no preprocessor_config.json: use fromImages and predict");
  };
}

/** For an ONNX file: pictures as `preprocess` makes them or, where that fails, of the size that the config states. */
function pictureInput({ outline }: Architecture, recipe: () => Recipe) {
  const [channels, height, width] = outline.example;
  const { ports } = Signature.bare([channels, "height", "width"]);
  try {
    return { ports, sizes: { height: recipe().height, width: recipe().width } };
  } catch (error) {
    if (error instanceof RlxError) return { ports, sizes: { height, width } };
    throw error;
  }
}

function load(source: Source, options: LoadOptions, wanted: Wanted | undefined, onlyResNet: boolean) {
  const accept = ({ outline, name }: Architecture) => {
    if (outline.inputs > 1) throw new RlxError("unsupported", `"${name}" is a text model: use loadTextModel`);
    if (onlyResNet && outline.width > 0)
      throw new RlxError("unsupported", `"${name}" is no ResNet: use loadImageModel`);
  };
  return withRepository(source, options, (repository) =>
    withArchitecture(repository, { wanted, accept }, async (architecture, onFailure) => {
      const recipe = await recipeOf(repository, architecture, !onlyResNet);
      const plan = { signature: Signature.bare(undefined), exportedInputs: () => pictureInput(architecture, recipe) };
      return new ImageModel(await loadWeights(repository, architecture, plan, options, onFailure), recipe);
    }),
  );
}

/** @internal */
export function loadImageModel(source: Source, options: LoadOptions & { labels?: string[] } = {}): Promise<ImageModel> {
  const { labels } = check.only(options, `${LOAD_OPTIONS} labels`);
  return load(source, options, labels === undefined ? labels : { task: "whole", labels: checkLabels(labels) }, false);
}

/** @internal */
export function loadResNet(source: Source, options: LoadOptions & { classes?: number } = {}): Promise<ImageModel> {
  const { classes } = check.fields(options, "loadResNet", `${LOAD_OPTIONS} classes`);
  const wanted: Wanted | undefined =
    classes === undefined ? classes : { task: "whole", labels: check.whole(classes, "classes", 1) };
  return load(source, options, wanted, true);
}
