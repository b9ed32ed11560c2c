// In the worker: teaches an adapter, and hands it over as files. The adapter that the chat uses is never touched.
import { type Adapter, type Files, type LanguageModel, type Message, RlxError } from "rlx";
import { lengthOf } from "../examples/example.js";
import { filesOf, unpack } from "./adapter-file.js";
import { ADAPTER, OPTIMIZER, batchSizeFor, epochsFor, schedule } from "./recipe.js";

export interface Lesson {
  conversations: Message[][];
  modelName: string;
  /** By default, the recipe's. */
  epochs?: number;
  /** The adapter to go on from. */
  from?: Blob;
  /** How many of this lesson's steps that adapter has had. */
  firstStep: number;
}

/** The adapter after `step` of the lesson's `steps`. */
export interface Snapshot {
  /** Not a Blob, which the browser may be slow to free. */
  files: Files;
  step: number;
  steps: number;
}

/** An example that this model cannot learn. */
export interface Misfit {
  index: number;
  cause: string;
}

export interface Listener {
  /** Ends the teaching after the step under way, with what it has learnt. */
  signal: AbortSignal;
  onLoss(step: number, steps: number, loss: number): void;
  onSnapshot(snapshot: Snapshot): void;
}

/** How much work a lost device or an ended worker may cost. */
const SNAPSHOT_EVERY_MS = 3000;
/** What a chat template adds, roughly: a system message, and marks around each turn. */
const TEMPLATE_TOKENS = 24;
const TOKENS_AROUND_TURN = 5;
/** The example of the most tokens is taken to be among this many of the most characters. */
const MEASURED_EXAMPLES = 32;

function mostTokens({ tokenizer }: LanguageModel, conversations: Message[][]): number {
  const longest = conversations.toSorted((a, b) => lengthOf(b) - lengthOf(a)).slice(0, MEASURED_EXAMPLES);
  const tokensOf = (messages: Message[]) =>
    messages.reduce((sum, { content }) => sum + tokenizer.encode(content).length + TOKENS_AROUND_TURN, TEMPLATE_TOKENS);
  return Math.max(...longest.map(tokensOf));
}

/** Why the library refuses one of these, if it does. */
async function refusalOf(model: LanguageModel, conversations: Message[][]): Promise<string | undefined> {
  try {
    for await (const batch of model.batches(conversations, { batchSize: 1 })(1)) if (batch) break;
    return undefined;
  } catch (error) {
    if (error instanceof RlxError && /has no chat template/.test(error.message)) {
      throw new Error("This model has no chat template, so it cannot learn conversations. Pick one made for chat.", {
        cause: error,
      });
    }
    const [, cause] = (error instanceof RlxError && /^example \d+: (.*)/s.exec(error.message)) || [];
    if (cause === undefined) throw error;
    // The page has no such option.
    return cause.replace(/, or let maxLength.*/, "");
  }
}

/** All of them, where the library stops at the first. */
export async function findMisfits(model: LanguageModel, conversations: Message[][]): Promise<Misfit[]> {
  if ((await refusalOf(model, conversations)) === undefined) return [];
  const misfits: Misfit[] = [];
  for (const [index, messages] of conversations.entries()) {
    const cause = await refusalOf(model, [messages]);
    if (cause !== undefined) misfits.push({ index, cause });
  }
  return misfits;
}

/** Gives the steps made, and those planned. */
async function fit(model: LanguageModel, adapter: Adapter, lesson: Lesson, listener: Listener) {
  const { conversations, firstStep, modelName } = lesson;
  const batchSize = batchSizeFor(mostTokens(model, conversations), model.backend);
  const stepsPerEpoch = Math.ceil(conversations.length / batchSize);
  const steps = stepsPerEpoch * (lesson.epochs ?? epochsFor(stepsPerEpoch));
  const batches = model.batches(conversations, { batchSize, shuffle: true });
  let step = firstStep;

  // Running out of batches ends `fit` in good order, with the last loss reported and the weights checked.
  async function* untilStopped() {
    let snapshotAt = performance.now();
    for (let epoch = 1; ; epoch++) {
      for await (const batch of batches(epoch)) {
        yield batch;
        if (++step >= steps || listener.signal.aborted) return;
        if (performance.now() - snapshotAt < SNAPSHOT_EVERY_MS) continue;
        listener.onSnapshot({ files: await filesOf(adapter, modelName), step, steps });
        snapshotAt = performance.now();
        if (listener.signal.aborted) return;
      }
    }
  }

  using trainer = adapter.trainer({ ...OPTIMIZER, lr: schedule(steps, firstStep) });
  await trainer.fit(untilStopped, { onProgress: ({ step, loss }) => listener.onLoss(firstStep + step, steps, loss) });
  return { step, steps };
}

export async function teach(model: LanguageModel, lesson: Lesson, listener: Listener): Promise<Snapshot> {
  using adapter = lesson.from ? await model.loadAdapter(await unpack(lesson.from)) : model.addAdapter(ADAPTER);
  listener.signal.throwIfAborted();
  const progress = await fit(model, adapter, lesson, listener);
  return { ...progress, files: await filesOf(adapter, lesson.modelName) };
}
