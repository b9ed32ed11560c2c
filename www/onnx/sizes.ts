// The fields for the sizes that a model leaves open.
import type { OnnxPort } from "rlx";
import { byId, element } from "../shared/dom.js";
import { CHANNELS, layoutOf } from "./layout.js";
import type { Shapes } from "./worker.js";

const IMAGE_SIDE = 224;
const SIDE = /^(h|w|height|width)$/i;
/** A language model's cache, which starts empty. */
const PAST = /^past_\w+$/i;

/** For each input, each axis's fixed size or the field that sets it. Axes with one name share a field. */
let axes = new Map<string, (number | HTMLInputElement)[]>();

/** A first guess, from the axis's name or else its place: the batch comes first, and four axes are images. */
function usualSize(shape: OnnxPort["shape"], axis: number): number {
  const name = String(shape[axis]);
  if (PAST.test(name)) return 0;
  if (CHANNELS.test(name)) return 3;
  if (SIDE.test(name)) return IMAGE_SIDE;
  if (axis === 0) return 1;
  if (shape.length === 4) return axis === layoutOf(shape).channels ? 3 : IMAGE_SIDE;
  return 32;
}

export function showSizeFields(inputs: OnnxPort[]): void {
  const fields = new Map<string, HTMLInputElement>();
  function fieldFor({ name, shape }: OnnxPort, axis: number): HTMLInputElement {
    const label = shape[axis] && shape[axis] !== "?" ? String(shape[axis]) : `${name}, axis ${axis}`;
    const value = String(usualSize(shape, axis));
    if (!fields.has(label)) fields.set(label, element("input", { type: "number", min: "0", required: true, value }));
    return fields.get(label)!;
  }
  const axesOf = (input: OnnxPort) =>
    input.shape.map((size, axis) => (typeof size === "number" ? size : fieldFor(input, axis)));
  axes = new Map(inputs.map((input) => [input.name, axesOf(input)]));
  const labels = [...fields].map(([label, input]) => element("label", { className: "field" }, label, input));
  byId("sizes").replaceChildren(...labels);
  byId("sizes").hidden = !fields.size;
}

/** Sets and locks the fields that the shapes of these inputs decide. Fails, and changes nothing, if two disagree. */
export function pinSizes(shapes: Shapes): void {
  const pinned = new Map<HTMLInputElement, { size: number; name: string }>();
  for (const [name, shape] of Object.entries(shapes)) {
    axes.get(name)!.forEach((field, axis) => {
      if (typeof field === "number") return;
      const first = pinned.get(field) ?? { size: shape[axis], name };
      pinned.set(field, first);
      if (first.size === shape[axis]) return;
      const label = field.parentElement!.textContent;
      throw new Error(`${label} is ${first.size} in "${first.name}", but ${shape[axis]} in "${name}"`);
    });
  }
  for (const field of byId("sizes").querySelectorAll("input")) {
    field.disabled = pinned.has(field);
    if (field.disabled) field.valueAsNumber = pinned.get(field)!.size;
  }
}

export function readShapes(): Shapes {
  const sizeOf = (axis: number | HTMLInputElement) => (typeof axis === "number" ? axis : axis.valueAsNumber);
  return Object.fromEntries([...axes].map(([name, shape]) => [name, shape.map(sizeOf)]));
}
