// Makes one graph of the drafts at several sizes. They must have the same nodes, and each constant that differs among
// them is replaced by nodes that compute it from the inputs' shapes.
import { sameShape, sizeOf } from "../tensor.js";
import { range } from "./axes.js";
import type { Builder, Constant, Element, Wire } from "./builder.js";
import type { Draft, Sizes } from "./draft.js";
import { type Formula, computed, fit } from "./formula.js";

export interface Sample extends Draft {
  sizes: Sizes;
}

/** One constant, as one sample has it. */
type Version = Constant & { sizes: Sizes };

/** Adds the nodes that stand in for a constant. `sizes` has a list of one number for each open axis. */
type Recipe = (b: Builder, sizes: Wire[]) => Wire;

/** Past this many elements, a constant is data and not a list of sizes. */
const LONGEST_LIST = 16;

export function sameData(a: ArrayLike<number>, b: ArrayLike<number>): boolean {
  if (a === b) return true;
  if (a.length !== b.length) return false;
  for (let at = 0; at < a.length; at++) if (a[at] !== b[at] && !Object.is(a[at], b[at])) return false;
  return true;
}

/** The first operation at which two drafts part ways, other than by their constants. */
export function difference(a: Draft, b: Draft): string | undefined {
  const [ours, theirs] = [a.builder.nodes, b.builder.nodes];
  const text = (value: unknown) => JSON.stringify(value, (key, field) => (key === "operation" ? undefined : field));
  const at = range(Math.max(ours.length, theirs.length)).find((at) => text(ours[at]) !== text(theirs[at]));
  if (at !== undefined) return ((theirs.length > ours.length ? theirs : ours)[at] ?? ours[at]).operation;
  const storeOf = ({ builder }: Draft, name: string) => builder.weights.get(name)!.owner.store;
  if ([...a.builder.weights.keys()].some((name) => storeOf(a, name) !== storeOf(b, name))) return "call";
  const changed = Object.keys(a.outputs).find((name) => {
    const [own, other] = [a.outputs[name], b.outputs[name]];
    return own.shape.length !== other.shape.length || own.type !== other.type;
  });
  return changed === undefined ? undefined : `the output "${changed}"`;
}

function formulaOf(versions: Version[], valueOf: (version: Version) => number, type: Element): Formula | undefined {
  return fit(
    versions.map((version) => ({ sizes: version.sizes, value: valueOf(version) })),
    type,
  );
}

function listOf(b: Builder, formulas: Formula[], type: Element, sizes: Wire[]): Wire {
  if (formulas.every(isFixed)) {
    const values = formulas.map(({ terms }) => terms[0].factor);
    return b.constant(values, [values.length], type);
  }
  const items = formulas.map((formula) => computed(b, formula, type, sizes));
  return items.length === 1 ? items[0] : b.add("Concat", items, { axis: 0 });
}

const isFixed = ({ terms }: Formula) => terms.every(({ powers }) => !powers.some(Boolean));
const fixedAt = (factor: number): Formula => ({ terms: [{ factor, powers: [] }], divisor: 1 });

/** A Reshape has short forms: 0 copies the size that the input has there, and -1 takes what is left. */
function shortened(versions: Version[], formulas: (Formula | undefined)[]): (Formula | undefined)[] {
  const isCopied = (at: number) => versions.every(({ data, reshaped }) => reshaped![at] === data[at]);
  const short = formulas.map((formula, at) => (!(formula && isFixed(formula)) && isCopied(at) ? fixedAt(0) : formula));
  const rest = short.includes(undefined) ? short.indexOf(undefined) : short.findIndex((formula) => !isFixed(formula!));
  return rest < 0 ? short : short.with(rest, fixedAt(-1));
}

/** For a few numbers that change, such as a shape or a count. */
function listRecipe(versions: Version[]): Recipe | undefined {
  const [{ data, shape, type, reshaped }] = versions;
  if (data.length > LONGEST_LIST) return undefined;
  const own = range(data.length).map((at) => formulaOf(versions, (version) => version.data[at], type));
  const formulas = reshaped ? shortened(versions, own) : own;
  if (formulas.includes(undefined)) return undefined;
  return (b, sizes) => {
    const list = listOf(b, formulas as Formula[], type, sizes);
    return shape.length === 1 ? list : b.reshape(list, shape);
  };
}

/** A version as its first element along each of `axes`, and the step by which it rises along each. */
function rampOf({ data, shape }: Version, axes: number[]): { seed: number[]; steps: number[] } | undefined {
  const strides = axes.map((axis) => sizeOf(shape.slice(axis + 1)));
  const rise = (stride: number) => (Object.is(data[stride], data[0]) ? 0 : data[stride] - data[0]);
  const steps = axes.map((axis, at) => (shape[axis] > 1 ? rise(strides[at]) : 0));
  const seed: number[] = [];
  for (let index = 0; index < data.length; index++) {
    let first = index;
    let risen = 0;
    for (let at = 0; at < axes.length; at++) {
      const position = Math.floor(index / strides[at]) % shape[axes[at]];
      first -= position * strides[at];
      risen += position * steps[at];
    }
    if (first === index) seed.push(data[index]);
    else if (data[index] !== data[first] + risen && !(risen === 0 && Object.is(data[index], data[first])))
      return undefined;
  }
  return { seed, steps };
}

/** For a tensor that grows with an axis, and along it repeats or counts up: a row of ones, or positions. */
function rampRecipe(versions: Version[]): Recipe | undefined {
  const [{ shape, type }] = versions;
  const growing = range(shape.length).filter((axis) => versions.some((other) => other.shape[axis] !== shape[axis]));
  const ramps = new Map(versions.map((version) => [version, rampOf(version, growing)]));
  const seed = ramps.get(versions[0])?.seed;
  const seedShape = shape.map((size, axis) => (growing.includes(axis) ? 1 : size));
  if (seed?.length !== sizeOf(seedShape)) return undefined;
  if (![...ramps.values()].every((ramp) => ramp && sameData(ramp.seed, seed))) return undefined;
  const lengths = shape.map((_, axis) => formulaOf(versions, (version) => version.shape[axis], "int64"));
  const steps = growing.map((axis, at) => {
    const telling = versions.filter((version) => version.shape[axis] > 1);
    return telling.length > 0 ? formulaOf(telling, (version) => ramps.get(version)!.steps[at], type) : undefined;
  });
  if ([...lengths, ...steps].includes(undefined)) return undefined;

  return (b, sizes) => {
    let sum = b.constant(seed, seedShape, type);
    growing.forEach((axis, at) => {
      if (steps[at]!.terms.every(({ factor }) => factor === 0)) return;
      const length = b.reshape(computed(b, lengths[axis]!, "int64", sizes), []);
      const positions = b.add("Range", [b.scalar(0, "int64"), length, b.scalar(1, "int64")]);
      const placed = b.add("Reshape", [positions, b.integers(shape.map((_, own) => (own === axis ? -1 : 1)))]);
      sum = b.add("Add", [sum, b.add("Mul", [b.cast(placed, type), computed(b, steps[at]!, type, sizes)])]);
    });
    return b.add("Expand", [sum, listOf(b, lengths as Formula[], "int64", sizes)]);
  };
}

/** A recipe for each constant that differs among the samples, or else the operation of one that follows no rule. */
export function recipesOf(samples: Sample[]): Map<string, Recipe> | string {
  const recipes = new Map<string, Recipe>();
  /** A deep model has the same few lists again and again. */
  const byValues = new Map<string, Recipe | undefined>();
  for (const [name, { shape, data, type, operation }] of samples[0].builder.constants) {
    const versions = samples.map(({ builder, sizes }) => ({ ...builder.constants.get(name)!, sizes }));
    if (versions.some((other) => other.shape.length !== shape.length || other.type !== type)) return operation;
    const keepsShape = versions.every((other) => sameShape(other.shape, shape));
    if (keepsShape && versions.every((other) => sameData(other.data, data))) continue;
    const isList = keepsShape && data.length <= LONGEST_LIST;
    const key = isList ? `${type} ${shape};${versions.map((own) => `${Array.from(own.data)} ${own.reshaped}`)}` : name;
    if (!byValues.has(key)) byValues.set(key, keepsShape ? listRecipe(versions) : rampRecipe(versions));
    if (!byValues.get(key)) return operation;
    recipes.set(name, byValues.get(key)!);
  }
  return recipes;
}

/** Rewrites a draft for every size. `sources` has an input and its axis for each open axis. */
export function generalise({ builder, outputs }: Draft, recipes: Map<string, Recipe>, sources: [Wire, number][]): void {
  const body = builder.nodes.splice(0);
  const sizes = sources.map(([input, axis]) => builder.add("Shape", [input], { start: axis, end: axis + 1 }, "int64"));
  const made = new Map([...new Set(recipes.values())].map((recipe) => [recipe, recipe(builder, sizes).name]));
  for (const node of body) {
    builder.nodes.push({ ...node, inputs: node.inputs.map((name) => made.get(recipes.get(name)!) ?? name) });
  }
  builder.keepOnly(Object.keys(outputs));
}
