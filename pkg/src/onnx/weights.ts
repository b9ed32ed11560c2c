// Decides which of a file's tensors are weights on the device, how each is laid out, and which of them train.
// A file does not say, so only a tensor's uses can tell.
import type { Usage } from "../generated/relaxed.js";
import { sizeOf } from "../tensor.js";
import type { Step } from "./call.js";
import { type Element, isCode } from "./elements.js";

/** A constant with more elements than this stays on the device, so that each plan does not hold a copy. */
export const SMALL_WEIGHT = 1 << 12;

export interface Weight {
  shape: number[];
  /** Decides its layout on the device. */
  usage: Usage;
  trained: boolean;
  /** For one that the file has quantised: as whole numbers, or as blocks with their scales. */
  form?: "codes" | "blocks";
}

/** A tensor that the file holds. */
export interface Candidate {
  name: string;
  shape: number[];
  type: Element;
  origin: "initialiser" | "constant" | "blocks";
}

interface Use {
  step: Step;
  at: number;
  transposed: boolean;
}

/** Without its domain. */
const bare = ({ op }: Step) => op.slice(op.lastIndexOf(".") + 1);

/** Where each tensor is read, seen through the operators that leave a weight's values as they are. */
function usesOf(steps: Step[]): Map<string, Use[]> {
  const uses = new Map<string, Use[]>();
  for (const step of steps.toReversed()) {
    const op = bare(step);
    const flips = op === "Transpose" && String(step.attributes.get("perm") ?? [1, 0]) === "1,0";
    const passes = flips || op === "Identity" || op === "DequantizeLinear" || (op === "Cast" && !step.types[0].integer);
    const onward = (passes && uses.get(step.outputs[0])) || [];
    step.inputs.slice(0, step.body?.inputs.length).forEach((name, at) => {
      if (!uses.has(name)) uses.set(name, []);
      const own = uses.get(name)!;
      if (at > 0 || onward.length === 0) own.push({ step, at, transposed: false });
      else for (const use of onward) own.push({ ...use, transposed: use.transposed !== flips });
    });
  }
  return uses;
}

const each = <T>(names: string, value: T) => names.split(" ").map((name) => [name, value] as const);

/** For each operator that multiplies by a weight, which input that is. */
const WEIGHT_AT = new Map([
  ...each("MatMul Gemm FusedMatMul FusedGemm MatMulInteger MatMulIntegerToFloat DynamicQuantizeMatMul MatMulNBits", 1),
  ...each("Conv ConvTranspose FusedConv ConvInteger", 1),
  ...each("QLinearMatMul QLinearConv QGemm", 3),
]);

function usageOf({ step, at, transposed }: Use, rank: number): Usage {
  const [op, { attributes }] = [bare(step), step];
  if ((op === "Gather" || op === "GatherBlockQuantized") && at === 0 && rank === 2) {
    const axis = attributes.get("axis") ?? attributes.get("gather_axis") ?? 0;
    return (axis === 0 || axis === -2) !== transposed ? "table" : "plain";
  }
  if (op === "EmbedLayerNormalization" && rank === 2) return "table";
  if (at !== (step.op === "com.microsoft.Attention" ? 1 : WEIGHT_AT.get(op))) return "plain";
  if (op.includes("Conv")) {
    if (rank < 3 || rank > 4) return "plain";
    return op !== "ConvTranspose" && (attributes.get("group") ?? 1) === 1 ? "conv" : "groupedConv";
  }
  if (rank !== 2) return "plain";
  return transposed !== (op === "MatMulNBits" || Boolean(attributes.get("transB"))) ? "linear" : "matrix";
}

/** A table that is also a layer's weight, as in a tied language model, has the same rows for both. */
function sharedUsage(uses: Use[], rank: number): Usage {
  const usages = new Set(uses.map((use) => usageOf(use, rank)));
  if (usages.size === 2 && usages.has("table") && usages.has("linear")) return "table";
  return usages.size === 1 ? [...usages][0] : "plain";
}

/** The inputs of a layer that are its weights and biases. */
const PARAMETERS = new Map([
  ...each("Conv ConvTranspose Gemm FusedConv FusedGemm", [1, 2]),
  ...each("MatMul FusedMatMul", [1]),
  ...each("RNN GRU LSTM", [1, 2, 3, 7]),
]);
/** And these, but a file that keeps its weights in initialisers has constants here for a norm that has none. */
const GAINS = new Map([
  ...each("BatchNormalization LayerNormalization GroupNormalization RMSNormalization PRelu", [1, 2]),
  ...each("Gather", [0]),
]);
const RESHAPES = new Set("Cast Identity Reshape Flatten Squeeze Unsqueeze Transpose Expand Slice".split(" "));
const isVector = (shape: number[]) => sizeOf(shape) === Math.max(...shape);
/** The names that exporters make up. An optimiser keeps them when it turns Constant nodes into initialisers. */
const MADE_UP_NAME = /^val_[\d_]+$|(^|\/)Constant(_\d+)?_output_0$/;

class Roles {
  readonly uses: Map<string, Use[]>;
  readonly #producers = new Map<string, Step>();
  /** The constants that shift and scale the graph's inputs. */
  readonly #normalisers = new Set<string>();
  /** The constants that turn positions into angles, as in rotary embeddings. */
  readonly #frequencies = new Set<string>();
  /** Whether the file keeps its layers' weights in Constant nodes alone. */
  readonly #isAllConstants: boolean;

  constructor(
    steps: Step[],
    inputs: string[],
    private readonly stored: Map<string, Candidate>,
    private readonly types: Map<string, Element>,
  ) {
    this.uses = usesOf(steps);
    for (const step of steps) for (const name of step.outputs) this.#producers.set(name, step);
    this.#findNormalisers(steps, inputs);
    for (const { op, inputs: names } of steps) if (op === "Sin" || op === "Cos") this.#findFrequencies(names[0]);
    const layers = [...stored.values()].filter(({ name }) => this.#isParameter(name));
    this.#isAllConstants = layers.length > 0 && layers.every(({ origin }) => origin === "constant");
  }

  /** The stored tensor that `name` is, perhaps in another shape. */
  #source(name: string): Candidate | undefined {
    for (let step; (step = this.#producers.get(name)) && RESHAPES.has(step.op);) [name] = step.inputs;
    return this.stored.get(name);
  }

  /** What is subtracted from an input or divides it, before any layer; and a factor straight after such a subtraction. */
  #findNormalisers(steps: Step[], inputs: string[]): void {
    const raw = new Set(inputs);
    const centred = new Set<string>();
    for (const { op, inputs: names, outputs } of steps) {
      const at = op === "Mul" || op === "Add" ? names.findIndex((name) => raw.has(name)) : 0;
      if (!raw.has(names[at])) continue;
      const other = ["Add", "Sub", "Mul", "Div"].includes(op) ? this.#source(names[1 - at]) : undefined;
      const normalises = other && (op === "Sub" || op === "Div" || (op === "Mul" && centred.has(names[at])));
      if (normalises) this.#normalisers.add(other.name);
      if (normalises && op === "Sub") centred.add(outputs[0]);
      if (normalises || other?.shape.length === 0 || RESHAPES.has(op) || op === "Resize") raw.add(outputs[0]);
    }
  }

  /** Notes the stored vector, if `angles` are its product with integers. */
  #findFrequencies(angles: string): void {
    let product = this.#producers.get(angles);
    while (product && (RESHAPES.has(product.op) || product.op === "Concat"))
      product = this.#producers.get(product.inputs[0]);
    if (!product || !["Mul", "MatMul", "FusedMatMul", "Einsum"].includes(bare(product))) return;
    if (!product.inputs.some((name) => this.#isWhole(name))) return;
    for (const tensor of product.inputs.map((name) => this.#source(name))) {
      if (tensor && isVector(tensor.shape)) this.#frequencies.add(tensor.name);
    }
  }

  /** Whether a tensor is integers, perhaps cast and in another shape. */
  #isWhole(name: string): boolean {
    for (let step; !this.types.get(name)?.integer; [name] = step.inputs) {
      step = this.#producers.get(name);
      if (!step || !RESHAPES.has(step.op)) return false;
    }
    return true;
  }

  /** Whether an initialiser is a number of the model's code, or the ones or zeros in a spelled-out group norm. */
  #isLiteral({ name, shape }: Candidate): boolean {
    if (!MADE_UP_NAME.test(name) || this.#isParameter(name)) return false;
    const isSlope = this.#some(name, ({ step }) => step.op === "PRelu");
    return sizeOf(shape) === 1
      ? !isSlope
      : this.#some(name, ({ step, at }) => step.op === "InstanceNormalization" && at > 0);
  }

  #some(name: string, test: (use: Use) => boolean | undefined): boolean {
    return this.uses.get(name)?.some(test) ?? false;
  }

  #isParameter(name: string): boolean {
    return this.#some(name, ({ step, at }) => PARAMETERS.get(bare(step))?.includes(at));
  }

  /** A running statistic, a table of angles or the like, or a scale of quantised tensors. */
  #isStatistic({ step, at }: Use, rank: number): boolean {
    const op = bare(step);
    if (op === "BatchNormalization") return at >= 3;
    if (op === "STFT" || op === "OneHot" || op === "RotaryEmbedding") return at > 0;
    if (op === "GroupQueryAttention") return at === 7 || at === 8;
    if (op === "Mul") return this.#producers.get(step.inputs[1 - at])?.op === "DynamicQuantizeLinear";
    if (op === "DynamicQuantizeMatMul" || op === "MatMulIntegerToFloat") return at === 2 || at === 3;
    if (op === "DynamicQuantizeLSTM") return at >= 8;
    if (op.endsWith("uantizeLinear")) return at > 0;
    return rank <= 1 && (op.startsWith("QLinear") || op === "QGemm");
  }

  /** Whether the value of a Constant node is a layer's weight, and not a mask, a grid or the like. */
  #isWeight({ name, shape }: Candidate): boolean {
    if (this.#isParameter(name)) return true;
    return this.#some(name, ({ step, at }) => {
      if (this.#isAllConstants && GAINS.get(bare(step))?.includes(at)) return true;
      if (this.#isAllConstants && step.op === "Reshape" && at === 0)
        return this.#isWeight({ ...this.stored.get(name)!, name: step.outputs[0] });
      if (!isVector(shape) || (step.op !== "Add" && step.op !== "Mul")) return false;
      const layer = this.#producers.get(step.inputs[1 - at]);
      const isBias =
        step.op === "Add" && PARAMETERS.has(layer?.op ?? "") && this.#source(layer!.inputs[1])?.origin === "constant";
      return isBias || (this.#isAllConstants && sizeOf(shape) > 1);
    });
  }

  trains(tensor: Candidate): boolean {
    const { name, shape, origin } = tensor;
    if (this.#normalisers.has(name) || this.#frequencies.has(name)) return false;
    if (this.#some(name, (use) => this.#isStatistic(use, shape.length))) return false;
    return origin === "initialiser" ? !this.#isLiteral(tensor) : this.#isWeight(tensor);
  }
}

/** Whether whole numbers that are held as f32 will do. */
const takesCodes = ({ step, at }: Use) => at === 0 || WEIGHT_AT.get(bare(step)) === at || !step.types[0].integer;

/** `steps` include those of Loops' bodies, and `ends` are the graph's inputs and outputs. */
export function chooseWeights(
  steps: Step[],
  candidates: Candidate[],
  ends: { inputs: string[]; outputs: string[] },
  types: Map<string, Element>,
): Map<string, Weight> {
  const roles = new Roles(steps, ends.inputs, new Map(candidates.map((tensor) => [tensor.name, tensor])), types);
  const weights = new Map<string, Weight>();
  for (const tensor of candidates) {
    const { name, shape, type, origin } = tensor;
    const uses = roles.uses.get(name) ?? [];
    if (uses.length === 0 && !ends.outputs.includes(name)) continue;
    const weight = { shape, usage: sharedUsage(uses, shape.length), trained: false };
    const isLarge = sizeOf(shape) > SMALL_WEIGHT;
    if (origin === "blocks") weights.set(name, { ...weight, form: "blocks" });
    else if (type.integer) {
      if (isLarge && isCode(type) && type.bytes <= 1 && uses.every(takesCodes))
        weights.set(name, { ...weight, form: "codes" });
    } else if (shape.length > 0 && sizeOf(shape) > 0) {
      const trained = roles.trains(tensor);
      if (trained || isLarge || origin === "initialiser") weights.set(name, { ...weight, trained });
    }
  }
  return weights;
}
