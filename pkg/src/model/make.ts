// Makes the network of a user's function, or of a vision model that is written in Rust.
import * as check from "../check.js";
import { chooseBackend } from "../core/backends.js";
import { RlxError } from "../errors.js";
import type { ArchitectureHandle, DeclarationsHandle } from "../generated/relaxed.js";
import { type StorageOf, Store, withDeclarations } from "../graph/store.js";
import type { Value } from "../graph/value.js";
import type { Options, Some } from "../types.js";
import type { VisionSlug } from "../vision.js";
import { type Design, type Survey, isMisfit, survey } from "./design.js";
import { type Layers, layersOf } from "./layers.js";
import { Network } from "./network.js";
import { type InputOptions, Signature } from "./signature.js";

/** A forward function as the user writes it. */
export type Written = (inputs: Some<Value>, nn: Layers) => Some<Value>;

/** A function must be traced to find its weights. Its named axes get the first of these sizes that it takes. */
export const TRIAL_SIZES = [32, 16, 8, 4, 2, 1, 60, 64, 224, 256, 512, 840, 4096, 16000];

/** Chooses the backend, and allocates the declared weights there. */
export function placed(
  design: Design,
  options: Options,
  found: Survey,
  declarations: DeclarationsHandle,
  storage?: StorageOf,
): Network {
  const isAuto = (options.backend ?? "auto") === "auto";
  const backend = isAuto && found.called.length > 0 ? found.called[0].backend : chooseBackend(options, found.work);
  const store = new Store("model", { backend, seed: options.seed }, declarations, storage);
  return store.life.setUp(() => {
    for (const called of found.called) store.checkBackend(called, "the model that is called");
    return new Network(store, design, found.work);
  });
}

export function networkOfFunction(written: Written, options: Options & InputOptions): Network {
  const signature = Signature.of(check.record(options, "the options"));
  check.fields(options, "model", `backend seed input dtype inputs${signature.axes.length > 0 ? " sizes" : ""}`);
  const design: Design = {
    signature,
    forward: (trace, inputs, training) => written(signature.isBare ? inputs.x : inputs, layersOf(trace, training)),
  };
  const { sizes = {} } = signature.axes.length > 0 ? options : {};
  for (const [axis, size] of Object.entries(check.record(sizes, "sizes"))) {
    check.oneOf(axis, "each axis of sizes", signature.axes);
    check.whole(size, `the size of "${axis}"`, 1);
  }
  const guessed = signature.axes.filter((axis) => !Object.hasOwn(sizes, axis));
  const refusals: unknown[] = [];
  for (const guess of guessed.length > 0 ? TRIAL_SIZES : [0]) {
    const network = withDeclarations((declarations) => {
      const trial = {
        examples: signature.examples((axis) => (guessed.includes(axis) ? guess : sizes[axis])),
        batch: 2,
      };
      let surveys: Survey[];
      try {
        // A function may use some weights in one mode only.
        surveys = [true, false].map((training) => survey(design, { ...trial, training }, declarations));
      } catch (error) {
        refusals.push(error);
        return undefined;
      }
      return placed(design, options, { ...surveys[1], called: surveys.flatMap(({ called }) => called) }, declarations);
    });
    if (network) return network;
  }
  const [cause] = refusals;
  if (guessed.length === 0 || !isMisfit(cause)) throw cause;
  const advice = `"${guessed[0]}" was tried at ${TRIAL_SIZES[0]} and other sizes; the option sizes can name one that works`;
  throw new RlxError(cause.code, `${cause.message} (${advice})`, { cause });
}

/** Only a design with a `slug` can be exported. */
function designOf(architecture: ArchitectureHandle, slug?: VisionSlug): Design {
  return {
    signature: Signature.bare([...architecture.example()]),
    forward(trace, { x }) {
      const logits = trace.value(architecture.forward(trace.handle, trace.node(x, "x")));
      trace.recorder?.native(trace, logits, { slug: slug!, x });
      return logits;
    },
  };
}

export function surveyArchitecture(architecture: ArchitectureHandle, declarations: DeclarationsHandle): Survey {
  return survey(designOf(architecture), { examples: [[...architecture.example()]], batch: 1 }, declarations);
}

/** The network takes the architecture over. */
export function networkOfArchitecture(architecture: ArchitectureHandle, slug: VisionSlug, options: Options): Network {
  try {
    check.fields(options, "model", "backend seed");
    const network = withDeclarations((declarations) =>
      placed(designOf(architecture, slug), options, surveyArchitecture(architecture, declarations), declarations),
    );
    network.life.own(architecture);
    return network;
  } catch (error) {
    architecture.free();
    throw error;
  }
}
