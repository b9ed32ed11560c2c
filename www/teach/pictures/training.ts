// Fine-tunes ResNet-18. The new last layer always learns first and alone, so that the layers under it, if they learn
// at all, start from a classifier that works.
import type { ImageModel, Model, Tensor } from "rlx";
import { type Placement, downloadOptions, engine } from "../../shared/engine.js";
import { product } from "../../shared/numbers.js";
import type { Progress } from "../../shared/remote.js";
import { ADAM, FIRST_EPOCHS, type Run, fitEpochs } from "../epochs.js";

export type Scope = "head" | "stage" | "all";
export interface Lesson {
  classes: string[];
  examples: { blob: Blob; label: number }[];
  scope: Scope;
  epochs: number;
}

const MODEL = "timm/resnet18.a1_in1k";
const FEATURES = 512;
const BATCH = 8;

/** Batch norms stay frozen: the statistics of a few pictures would replace ImageNet's, and misdescribe new ones. */
const isBatchNorm = (name: string) => /(^|\.)(bn\d|downsample\.1)\./.test(name);
const SCOPES: Record<Scope, { lr: number; trainable?: (name: string) => boolean }> = {
  head: { lr: 3e-3 },
  stage: { lr: 1e-4, trainable: (name) => /^(layer4|fc)\./.test(name) && !isBatchNorm(name) },
  all: { lr: 1e-5, trainable: (name) => !isBatchNorm(name) },
};

export async function loadResNet(classes: number, placement: Placement, progress: Progress): Promise<ImageModel> {
  await progress("Loading the model…", 0);
  return (await engine()).loadResNet(MODEL, { ...downloadOptions(placement, progress), classes });
}

export class Training {
  constructor(
    private readonly lesson: Lesson,
    private readonly run: Run,
  ) {}

  /** Gives the trained weights as a safetensors file. */
  async finish(metadata: Record<string, string>): Promise<Uint8Array> {
    const { classes, scope } = this.lesson;
    const head = this.run.checkpoint ? {} : await this.#trainHead();
    using model = await loadResNet(classes.length, this.run.placement, this.run.progress);
    model.setWeights(head);
    if (scope !== "head") await this.#fit(model, await this.#gather((blobs) => model.preprocess(blobs)));
    return await model.save({ metadata });
  }

  get #labels(): Tensor {
    const { examples } = this.lesson;
    return { data: Int32Array.from(examples, ({ label }) => label), shape: [examples.length] };
  }

  /** Applies `convert` to the pictures a batch at a time, and joins the results. */
  async #gather(convert: (blobs: Blob[]) => Promise<Tensor>): Promise<Tensor> {
    const { examples } = this.lesson;
    let all: Tensor | undefined;
    for (let start = 0; start < examples.length; start += BATCH) {
      await this.run.progress(`Looking at picture ${start + 1} of ${examples.length}…`, start / examples.length);
      const { data, shape } = await convert(examples.slice(start, start + BATCH).map(({ blob }) => blob));
      const each = shape.slice(1);
      all ??= { data: new Float32Array(examples.length * product(each)), shape: [examples.length, ...each] };
      all.data.set(data, start * product(each));
    }
    return all!;
  }

  /**
   * While only the last layer learns, the rest gives the same features in every epoch, so they are computed once.
   * A last layer that is the identity matrix makes the model put them out.
   */
  async #features(): Promise<Tensor> {
    using body = await loadResNet(FEATURES, this.run.placement, this.run.progress);
    const identity = Float32Array.from({ length: FEATURES ** 2 }, (_, i) => Number(i % (FEATURES + 1) === 0));
    body.setWeights({
      "fc.weight": { data: identity, shape: [FEATURES, FEATURES] },
      "fc.bias": { data: new Float32Array(FEATURES), shape: [FEATURES] },
    });
    return await this.#gather(async (blobs) => body.predict(await body.preprocess(blobs)));
  }

  /** Gives the last layer's weights. */
  async #trainHead(): Promise<Record<string, Tensor>> {
    const { classes, scope } = this.lesson;
    const x = await this.#features();
    const rlx = await engine();
    using head = rlx.model((input, nn) => nn.linear("fc", input, classes.length), {
      input: [FEATURES],
      backend: "cpu",
    });
    if (scope === "head") {
      await this.#fit(head, x);
    } else {
      const trainer = head.trainer({ ...ADAM, ...SCOPES.head });
      await trainer.fit({ x, y: this.#labels }, { epochs: FIRST_EPOCHS, batchSize: BATCH });
    }
    return await head.weights();
  }

  #fit(model: Model, x: Tensor): Promise<void> {
    const { examples, epochs, scope } = this.lesson;
    return fitEpochs(model.trainer({ ...ADAM, ...SCOPES[scope] }), this.run, {
      epochs,
      stepsPerEpoch: Math.ceil(examples.length / BATCH),
      backend: model.backend,
      data: { x, y: this.#labels },
      batchSize: BATCH,
    });
  }
}
