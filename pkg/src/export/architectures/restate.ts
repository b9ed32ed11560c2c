// A forward function in Rust adds primitives, from which no Conv or LayerNormalization can be told. So for an export its
// layers are called again from here, with the settings that the core describes.
import type { Attached } from "../../adapters/base.js";
import type { PretrainedHandle, Task } from "../../generated/relaxed.js";
import type { Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import { type Layers, layersOf } from "../../model/layers.js";
import type { VisionSlug } from "../../vision.js";
import { resNet, visionModel } from "./convolutional.js";
import { type Description, activate } from "./description.js";
import { type Pooled, sentence } from "./sentence.js";
import { encodePictures, encodeText } from "./transformer.js";

/** A call of a forward function in Rust: a benchmark model's, a hub model's, or the pooling of a hub model's tokens. */
export type Native =
  | { slug: VisionSlug; x: Value }
  | { handle: PretrainedHandle; inputs: Value[]; task: Task; adapter?: Attached }
  | { handle: PretrainedHandle; pooled: Pooled };

type Body = Description["model"]["body"];

function hiddenOf(nn: Layers, body: Body, inputs: Value[], firstOnly: boolean): Value {
  if (body.kind === "resnet") return resNet(nn, body, inputs[0]);
  return body.kind === "text"
    ? encodeText(nn, body, inputs, firstOnly)
    : encodePictures(nn, body, inputs[0], firstOnly);
}

/** What a head for whole texts or pictures reads. */
function featuresOf(nn: Layers, body: Body, inputs: Value[]): Value {
  const givesMeanPatch = body.kind === "vit" && body.givesMeanPatch;
  const hidden = hiddenOf(nn, body, inputs, !givesMeanPatch);
  if (body.kind === "resnet") return hidden.adaptiveAvgPool2d(1).flatten(1);
  if (!givesMeanPatch) return hidden.flatten(1);
  return nn.g.concat([hidden.slice(1, 0, 1).flatten(1), hidden.slice(1, 1).mean(1)], 1);
}

function outputOf(nn: Layers, { body, head }: Description["model"], inputs: Value[], task: Task): Value {
  const x = task === "hidden" || task === "tokens" ? hiddenOf(nn, body, inputs, false) : featuresOf(nn, body, inputs);
  if (task === "hidden" || task === "features") return x;
  const { dense, output, labels } = head;
  return nn.linear(output, dense ? activate(dense.activation, nn.linear(dense.name, x, x.shape[1])) : x, labels);
}

export function restate(trace: Trace, native: Native): Value {
  if ("slug" in native) return visionModel(trace, native.slug, native.x);
  const nn = layersOf(trace, false);
  const description: Description = JSON.parse(native.handle.description());
  if ("pooled" in native) return sentence(nn, description.sentence, native.pooled);
  return outputOf(nn, description.model, native.inputs, native.task);
}
