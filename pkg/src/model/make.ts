// Makes the network of a user's function, or of an architecture that is written in Rust.
import * as check from "../check.js";
import { chooseBackend } from "../core/backends.js";
import { RlxError } from "../errors.js";
import type { ArchitectureHandle, DeclarationsHandle } from "../generated/relaxed.js";
import { type StorageOf, Store, withDeclarations } from "../graph/store.js";
import type { Value } from "../graph/value.js";
import type { LoadOptions, Options, Some } from "../types.js";
import { type Design, type Survey, isMisfit, survey } from "./design.js";
import { type Layers, layersOf } from "./layers.js";
import { Network } from "./network.js";
import { type InputOptions, Signature } from "./signature.js";

/** A forward function as the user writes it. */
export type Written = (inputs: Some<Value>, nn: Layers) => Some<Value>;

/** A function must be traced to find its weights. Its named axes get the first of these sizes that it takes. */
const TRIAL_SIZES = [32, 16, 8, 4, 2, 1, 60, 64, 224, 256, 512, 840, 4096, 16000];

function placed(
  design: Design,
  options: Options,
  found: Survey,
  declarations: DeclarationsHandle,
  storage?: StorageOf,
) {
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

/** Of every loader. */
export const LOAD_OPTIONS = "backend seed precision policy hubUrl revision token cache signal onProgress";

const PRECISIONS = ["f32", "f16", "q8", "q4"] as const;

/** How weights that will come from a file are stored. A fresh one is there to be trained. */
export function loadedStorage(
  { precision = "f32", policy }: LoadOptions,
  isFresh = (_name: string) => false,
): StorageOf {
  const usual = check.oneOf(precision, "precision", PRECISIONS);
  if (policy !== undefined) check.callback(policy, "policy");
  return (name) => {
    const isLoaded = !isFresh(name);
    const chosen = policy?.(name);
    if (chosen === undefined) return { precision: isLoaded ? usual : "f32", isChosen: false, isLoaded };
    return { precision: check.oneOf(chosen, `the policy for "${name}"`, PRECISIONS), isChosen: true, isLoaded };
  };
}

function designOf(architecture: ArchitectureHandle, signature: Signature): Design {
  return {
    signature,
    forward: (trace, inputs) =>
      trace.value(architecture.forward(trace.handle, trace.nodes(Object.values(inputs), "the inputs"))),
  };
}

/** Every input of an architecture has the shape of its example. */
export function surveyArchitecture(
  architecture: ArchitectureHandle,
  signature: Signature,
  declarations: DeclarationsHandle,
): Survey {
  const examples = signature.ports.map(() => [...architecture.example()]);
  return survey(designOf(architecture, signature), { examples, batch: 1 }, declarations);
}

/** The network takes the architecture over. With `pretrained`, its weights wait for a file. */
export function networkOfArchitecture(
  architecture: ArchitectureHandle,
  signature: Signature,
  options: LoadOptions,
  pretrained = false,
): Network {
  try {
    if (!pretrained) check.fields(options, "model", "backend seed");
    const storage = pretrained ? loadedStorage(options, (name) => architecture.is_fresh(name)) : undefined;
    const network = withDeclarations((declarations) => {
      const found = surveyArchitecture(architecture, signature, declarations);
      return placed(designOf(architecture, signature), options, found, declarations, storage);
    });
    network.life.own(architecture);
    return network;
  } catch (error) {
    architecture.free();
    throw error;
  }
}
