// A text model whose forward function is a repository's ONNX file. The graph says what the model computes, so its
// `model_type` need not be one that Rlx knows; config.json gives only the labels and the limit on the length.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import { Graph } from "../graph/graph.js";
import type { Task } from "../generated/relaxed.js";
import type { Trace } from "../graph/trace.js";
import type { Value } from "../graph/value.js";
import type { Repository } from "../hub/repository.js";
import { type Design, forward, survey } from "../model/design.js";
import { Network } from "../model/network.js";
import { Signature, quoted } from "../model/signature.js";
import { loadFrom } from "../onnx/load.js";
import { OnnxModel, type OnnxPort } from "../onnx/model.js";
import type { LoadOptions, Named } from "../types.js";
import { Architecture, type Config } from "./architecture.js";
import { addArchitectures } from "./code.js";
import type { Loaded } from "./load.js";
import { TEXT_PORTS } from "./texts.js";

/** What transformers' exports call each of `TEXT_PORTS`. Rlx's own have the ports' names. */
const INPUT_NAMES = ["input_ids", "attention_mask", "token_type_ids"];
/** In the order in which they are preferred to the first output. */
const OUTPUT_NAMES = ["logits", "last_hidden_state", "token_embeddings"];
/** Their positions count on from the padding token's id, so they read fewer tokens than they have positions. */
const PAST_PADDING = /^((xlm-)?roberta(-.*)?|camembert|mpnet|longformer|data2vec-text|esm|luke)$/;
const USUAL_POSITIONS = 512;
const MOST_POSITIONS = 1 << 24;
const TRIAL_LENGTH = 8;

/** The file's graph, with a text model's inputs. */
interface Body {
  design: Design;
  /** For each of the graph's inputs, its place among `TEXT_PORTS`. */
  ports: number[];
  /** The length that the file fixes, if it does. */
  fixedLength?: number;
}

function portsOf(inputs: OnnxPort[], file: string): number[] {
  const ports = inputs.map(({ name }) =>
    TEXT_PORTS.findIndex((port, at) => [port.name, INPUT_NAMES[at]].includes(name)),
  );
  if (ports.includes(0) && ports.includes(1) && !ports.includes(-1)) return ports;
  const wanted = '"input_ids", "attention_mask" and perhaps "token_type_ids"';
  const names = quoted(inputs.map(({ name }) => name));
  throw new RlxError(
    "unsupported",
    `${file} takes ${names}, but a text model takes ${wanted}: loadOnnx runs any graph`,
  );
}

/** A file that fixes the length gets masked padding up to it, and its result is cut back. */
function run({ design, ports, fixedLength }: Body, trace: Trace, given: Named<Value>): Value {
  const { inputIds } = given;
  const length = inputIds.shape[1];
  const inputs = ports.map((port, at) => {
    const input = given[TEXT_PORTS[port].name] ?? new Graph(trace).full(inputIds.shape, 0, "i32");
    const widths: [number, number][] = [
      [0, 0],
      [0, (fixedLength ?? length) - length],
    ];
    return [design.signature.ports[at].name, fixedLength ? input.pad(widths) : input];
  });
  const output = forward(design, trace, Object.fromEntries(inputs), false) as Value;
  return fixedLength && output.shape.length === 3 ? output.slice(1, 0, length) : output;
}

/** From the output's name and shape, and the class that config.json states. */
function taskOf(config: Config, output: string, shape: number[], file: string): Task {
  const stated = String(config.architectures?.[0] ?? "");
  const isHidden = OUTPUT_NAMES.slice(1).includes(output);
  const isHead = stated.endsWith("Classification") ? !isHidden : output === "logits" && !/LM|PreTraining/.test(stated);
  if (shape.length === 3 && (isHead || output !== "logits")) return isHead ? "tokens" : "hidden";
  if (shape.length === 2 && isHead) return "whole";
  const fault = `"${output}" of ${file} is neither the tokens' hidden states nor a classifier's logits`;
  throw new RlxError("unsupported", `${fault}: loadOnnx runs any graph`);
}

function longestOf({ max_position_embeddings: stated, model_type: type, pad_token_id: padding }: Config): number {
  const positions = stated ?? USUAL_POSITIONS;
  const longest = Number(positions) - (PAST_PADDING.test(String(type)) ? Number(padding ?? 1) + 1 : 0);
  if (Number.isInteger(longest) && longest > 0) return Math.min(longest, MOST_POSITIONS);
  throw new RlxError("format", `config.json: max_position_embeddings ${check.show(stated)} leaves no room for a text`);
}

/** The core pools the hidden states, and for that is told of a BERT with the graph's sizes. */
class GraphArchitecture extends Architecture {
  constructor(
    config: Config,
    private readonly body: Body,
    { task, width }: { task: Task; width: number },
  ) {
    const head = { whole: "ForSequenceClassification", tokens: "ForTokenClassification" }[task as string] ?? "Model";
    const alike = {
      model_type: "bert",
      architectures: [`Bert${head}`],
      hidden_size: task === "hidden" ? width : 1,
      num_attention_heads: 1,
      num_labels: width,
      max_position_embeddings: body.fixedLength ?? longestOf(config),
    };
    super(config, JSON.stringify(alike));
    this.outline.inputs = body.ports.includes(2) ? 3 : 2;
  }

  override output(trace: Trace, inputs: Named<Value>, task = this.task): Value {
    const { longest } = this.outline;
    const length = inputs.inputIds.shape[1];
    if (task !== this.task) {
      throw new RlxError(
        "unsupported",
        "embed needs the hidden states, but the ONNX file gives only its head's logits",
      );
    }
    if (length < 1 || length > longest) {
      throw new RlxError("shape", `the length must be from 1 to this model's limit of ${longest}, not ${length}`);
    }
    return run(this.body, trace, inputs);
  }

  override checkLayersKnown(method: string): void {
    const advice = "load the repository's safetensors, by leaving out the option file";
    throw new RlxError(
      "unsupported",
      `${method} needs the model's layers, which an ONNX graph does not name: ${advice}`,
    );
  }
}

/** What it makes is in `onFailure`, for the caller to free if a later step fails. */
export async function loadOnnxText(
  repository: Repository,
  file: string,
  options: LoadOptions,
  onFailure: Set<{ dispose(): void }>,
): Promise<Loaded> {
  const [config] = await Promise.all([repository.json<Config>("config.json"), addArchitectures()]);
  const onnx = await loadFrom(repository, file, options);
  onFailure.add(onnx);
  const ports = portsOf(onnx.inputs, file);
  const output = OUTPUT_NAMES.find((name) => onnx.outputs.some((port) => port.name === name)) ?? onnx.outputs[0].name;
  const { store, design, work } = OnnxModel.networkOf(onnx, output);
  const [, length] = onnx.inputs[0].shape;
  const body = { design, ports, fixedLength: typeof length === "number" ? length : undefined };

  const signature = new Signature(TEXT_PORTS.slice(0, ports.includes(2) ? 3 : 2));
  const trial = { examples: signature.ports.map(() => [body.fixedLength ?? TRIAL_LENGTH]), batch: 1 };
  const [shape] = survey({ signature, forward: (trace, inputs) => run(body, trace, inputs) }, trial).outputs;
  const task = taskOf(config, output, shape, file);
  const width = shape.at(-1)!;
  const named = Object.keys(config.id2label ?? {}).length;
  if (task !== "hidden" && named > 0 && named !== width) {
    throw new RlxError("format", `config.json names ${named} labels, but ${file} gives ${width} scores`);
  }
  const architecture = new GraphArchitecture(config, body, { task, width });
  store.life.own(architecture.handle);
  const network = new Network(
    store,
    {
      signature,
      forward: (trace, inputs) => architecture.output(trace, inputs),
      keepsExamplesApart: design.keepsExamplesApart,
      exportedInputs: () => ({ ...design.exportedInputs!(), ports: signature.ports }),
      outputName: output,
    },
    work,
  );
  const labels = architecture.hasHead ? architecture.labels() : [];
  return { architecture, network, labels, files: new Map(), unused: {}, folders: [], hasPooler: false };
}
