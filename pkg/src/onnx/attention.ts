// Finds softmax(q · kᵀ · scale + mask) · v as exporters spell it, so that it is traced as Rlx's fused `attention`.
// The steps are matched when the model is loaded. Shapes and folded constants are known only in a trace, which
// therefore has the last word, and takes the plain steps wherever `attention` would mean something else.
import type { Graph } from "../graph/graph.js";
import type { Value } from "../graph/value.js";
import { sizeOf } from "../tensor.js";
import type { Call, Operand, Step } from "./call.js";
import { Known, range } from "./known.js";
import type { Matcher } from "./patterns.js";

/** A score of this or less gets no weight beside an ordinary one. Older exports hide keys with exactly this. */
const HIDDEN = -1e4;
/** Adding an ordinary score to this or less does not change it. */
const ABSORBING = -1e30;

/** A step on the way from the first product to the softmax, and which of its inputs the scores are. */
interface Link {
  step: Step;
  at: number;
}

interface Spelling {
  /** Of the queries and the transposed keys. */
  product: Step;
  /** The steps that made the product's two operands, where those are a Mul or a Div. */
  scalings: (Step | undefined)[];
  links: Link[];
  softmax: Step;
  value: string;
}

/** For each operator between the product and the softmax, the inputs that may be the scores. */
const SCORES_AT: Record<string, number[] | undefined> = { Mul: [0, 1], Div: [0], Add: [0, 1], Where: [1, 2] };
const MOST_LINKS = 8;

const isScaling = (step?: Step) => step?.op === "Mul" || step?.op === "Div";

/** Whether a step gives its first input unchanged. Every float type is computed in f32. */
function isCopy(step: Step, match: Matcher): boolean {
  if (step.op === "Dropout") return !step.inputs[2] || match.scalar(step.inputs[2]) === 0;
  return step.op === "Identity" || (step.op === "Cast" && !step.types[0].integer);
}

/** The product that some scores come from, and the steps since. */
function scoresOf(name: string, match: Matcher, depth = MOST_LINKS): Pick<Spelling, "product" | "links"> | undefined {
  const step = match.producer(name);
  if (!step || step.types[0].integer) return undefined;
  if (step.op === "MatMul") return { product: step, links: [] };
  if (depth === 0) return undefined;
  for (const at of isCopy(step, match) ? [0] : (SCORES_AT[step.op] ?? [])) {
    const found = scoresOf(step.inputs[at], match, depth - 1);
    if (found) return { product: found.product, links: [...found.links, { step, at }] };
  }
}

/** The softmax that some probabilities come from, and then the steps since. */
function probabilitiesOf(name: string, match: Matcher, depth = MOST_LINKS): Step[] | undefined {
  const step = match.producer(name);
  if (!step || depth === 0) return undefined;
  if (step.op === "Softmax") return [step];
  // Where(IsNaN(p), 0, p) is how PyTorch gives zeros to a query whose keys are all hidden.
  const isNan = step.op === "Where" ? match.from(step.inputs[0], "IsNaN") : undefined;
  const isGuard = isNan && isNan.inputs[0] === step.inputs[2] && match.single(step.inputs[1]) === 0;
  if (!isGuard && !isCopy(step, match)) return undefined;
  const before = probabilitiesOf(step.inputs[isGuard ? 2 : 0], match, depth - 1);
  return before && [...before, ...(isGuard ? [isNan] : []), step];
}

/** Whether a tensor is a stored one, at most transposed. Its product is a layer, which has layouts and encodings. */
function isStored(name: string, match: Matcher): boolean {
  let step = match.producer(name);
  while (step && (step.op === "Transpose" || isCopy(step, match))) {
    name = step.inputs[0];
    step = match.producer(name);
  }
  return match.ends.stored.has(name);
}

/** The value of a known operand with one element, which adds no axis to a tensor of `rank`. Otherwise NaN. */
function numberOf(operand: Operand, rank: number): number {
  return operand instanceof Known && operand.data.length === 1 && operand.shape.length <= rank ? operand.data[0] : NaN;
}

/** What a Mul or a Div multiplies by, if its other operand is `number`. */
const factorOf = ({ op }: Step, number: number) => (op === "Div" ? 1 / number : number);

/** The shape that some broadcast to, if they do. */
function common(...shapes: number[][]): number[] | undefined {
  const rank = Math.max(...shapes.map((shape) => shape.length));
  const whole = range(rank, -rank).map((axis) => Math.max(...shapes.map((shape) => shape.at(axis) ?? 1)));
  return shapes.every((shape) => fits(shape, whole)) ? whole : undefined;
}

function fits(shape: number[], whole: number[]): boolean {
  const extra = whole.length - shape.length;
  return extra >= 0 && shape.every((size, axis) => size === 1 || size === whole[extra + axis]);
}

/** The shape of the scores, if the operands are matrices that MatMul takes. It has no grouped heads. */
function shapeOfScores(query: number[], keys: number[], value: number[]): number[] | undefined {
  if ([query, keys, value].some((shape) => shape.length < 2 || sizeOf(shape) === 0)) return undefined;
  if (query.at(-1) !== keys.at(-2) || keys.at(-1) !== value.at(-2)) return undefined;
  const batch = common(query.slice(0, -2), keys.slice(0, -2));
  return batch && common(batch, value.slice(0, -2)) && [...batch, query.at(-2)!, keys.at(-1)!];
}

/** A tensor that is added to the scores, or that keeps them where it is not 0 and puts `fill` elsewhere. */
interface Mask {
  tensor: Value;
  fill?: number;
}

/** Several masks as one that is added. That equals a Where only if its fill absorbs the score. */
function addedMask(masks: Mask[], g: Graph): Value {
  const zero = g.constant(0);
  return masks.reduce(
    (sum, { tensor, fill }) =>
      fill !== undefined ? g.where(tensor, sum, fill) : sum === zero ? tensor : sum.add(tensor),
    zero,
  );
}

function traceAttention(call: Call, { product, scalings, links, softmax, value }: Spelling): Value | undefined {
  const { g, tracing } = call;
  const find = (name: string) => call.inputs[call.step.inputs.indexOf(name)]!;
  const [queryShape, keysShape] = product.inputs.map((name) => find(name).shape);
  const shape = shapeOfScores(queryShape, keysShape, find(value).shape);
  const axis = softmax.attributes.get("axis") ?? (tracing.opset >= 13 ? -1 : 1);
  if (!shape || (axis !== -1 && axis !== shape.length - 1)) return undefined;

  let scale = 1;
  const [query, keys] = product.inputs.map((name, side) => {
    const step = scalings[side];
    for (const at of step ? SCORES_AT[step.op]! : []) {
      const [operand, other] = [find(step!.inputs[at]), find(step!.inputs[1 - at])];
      const factor = factorOf(step!, numberOf(other, operand.shape.length));
      if (!Number.isFinite(factor)) continue;
      scale *= factor;
      return tracing.value(operand);
    }
    return tracing.value(find(name));
  });

  const masks: Mask[] = [];
  for (const { step, at } of links) {
    if (isScaling(step)) {
      if (masks.length > 0) return undefined;
      scale *= factorOf(step, numberOf(find(step.inputs[1 - at]), shape.length));
    } else if (step.op === "Add") {
      masks.push({ tensor: tracing.value(find(step.inputs[1 - at])) });
    } else if (step.op === "Where") {
      const condition = tracing.value(find(step.inputs[0]));
      const fill = numberOf(find(step.inputs[3 - at]), shape.length);
      masks.push({ tensor: at === 1 ? condition : condition.eq(0), fill });
    }
  }
  const highestFill = masks.length > 1 ? ABSORBING : HIDDEN;
  const isUsable = ({ tensor, fill }: Mask) =>
    fits(tensor.shape, shape) && (fill === undefined ? tensor.dtype === "f32" : fill <= highestFill);
  if (!Number.isFinite(Math.fround(scale)) || !masks.every(isUsable)) return undefined;

  const attend = (queries: Value, mask?: Value) =>
    queries.attention(keys.transpose(-1, -2), tracing.value(find(value)), { mask, scale });
  if (masks.length === 0) return attend(query);
  const [{ tensor, fill }] = masks;
  if (masks.length > 1 || fill === undefined) return attend(query, addedMask(masks, g));
  const keep = tensor.cast("i32");
  if (fill === -Infinity) return attend(query, keep);
  // A row with nothing but a finite fill is uniform, as is that of a query of zeros that sees every key.
  const seesAny = keep.shape.length === 0 ? keep : keep.max(-1, true);
  return attend(g.where(seesAny, query, 0), g.where(seesAny, keep, seesAny.eq(0)));
}

/** Replaces the second product, along with every step since the first. */
export function attention(last: Step, match: Matcher): Step | undefined {
  if (last.op !== "MatMul") return undefined;
  const after = probabilitiesOf(last.inputs[0], match);
  const scores = after && scoresOf(after[0].inputs[0], match);
  if (!scores) return undefined;
  const { product, links } = scores;
  const value = last.inputs[1];
  if (isStored(product.inputs[1], match) || isStored(value, match)) return undefined;

  const inner = [product, ...links.map(({ step }) => step), ...after];
  const spelled = [...inner, last];
  const made = inner.flatMap(({ outputs }) => outputs.filter(Boolean));
  const read = spelled.flatMap(({ inputs }) => inputs.filter(Boolean));
  // Each is read by the next step alone, except that an IsNaN is a second reader. Otherwise the scores are needed.
  const joints = read.filter((name) => made.includes(name)).length;
  const guards = after.filter(({ op }) => op === "IsNaN").length;
  const readers = made.reduce((sum, name) => sum + match.readers(name), 0);
  if (readers !== joints || joints !== inner.length + guards) return undefined;

  const scalings = product.inputs
    .map((name) => match.producer(name))
    .map((step) => (isScaling(step) ? step : undefined));
  const scaled = scalings.flatMap((step) => step?.inputs ?? []);
  const inputs = [...new Set([...read.filter((name) => !made.includes(name)), ...scaled])];
  const spelling = { product, scalings, links, softmax: after[0], value };
  const operator = { build: (call: Call) => traceAttention(call, spelling) ?? [] };
  return { ...last, op: "Attention", operator, inputs, spelled };
}
