// Texts and conversations, as batches for an adapter's trainer.
import * as check from "../check.js";
import { Pacer } from "../core/pace.js";
import { RlxError } from "../errors.js";
import { IGNORED, inBatches, padded, paddedLength, trainingLength } from "../pretrained/batches.js";
import { noVocabulary } from "../tokenizer/tokenizer.js";
import type { Batch, Batches } from "../training/options.js";
import { preparations } from "../training/sources.js";
import type { Engine } from "./engine.js";
import { answersIn } from "./learnt.js";
import { type CheckedPrompt, type Conventions, checkFit, checkPrompt, templateOf } from "./prompt.js";
import type { BatchOptions, Prompt } from "./types.js";

/** As in transformers: each label is its own id, or `IGNORED`. */
interface Row {
  ids: number[];
  labels: number[];
}

/** Of at most `limit` tokens. */
async function rowOf(example: CheckedPrompt, conventions: Conventions, limit: number): Promise<Row> {
  const whole = (ids: number[]) => ({ ids, labels: ids });
  if ("ids" in example) return whole(example.ids.slice(0, limit));
  const { encoder, defaults } = conventions;
  if (!encoder) throw noVocabulary();
  if ("text" in example) return whole(encoder.start(example.text, limit, true));
  const { messages } = example;
  if (!messages.some(({ role }) => role === "assistant")) {
    throw new RlxError("argument", 'it has no message with the role "assistant", and so nothing to learn');
  }
  const template = templateOf(conventions);
  const text = await template.render(messages, encoder.habits.roles, false);
  const ids = encoder.start(text, limit, false);
  const answers = await answersIn(messages, text, ids, { encoder, template, endTokens: defaults.endTokens });
  const labels = ids.map(() => IGNORED);
  for (const [start, end] of answers) for (let at = start; at < end; at++) labels[at] = ids[at];
  return { ids, labels };
}

function checkRow(row: Row, engine: Engine, maxLength?: number): Row {
  if (row.ids.length > engine.contextLength) {
    const advice = "shorten it, or let maxLength cut it";
    throw new RlxError("limit", `it has more tokens than the context of ${engine.contextLength} holds: ${advice}`);
  }
  // Nothing comes before the first token to predict it from.
  if (!row.labels.some((label, at) => at > 0 && label !== IGNORED)) {
    const cause = row.ids.length === maxLength ? ` within the maxLength of ${maxLength}` : ", besides its first";
    throw new RlxError("argument", `it has no token to learn${cause}`);
  }
  checkFit(row.ids, engine);
  return row;
}

/** Rethrows a refusal with the example's number. */
function blame(at: number, cause: unknown): never {
  if (!(cause instanceof RlxError)) throw cause;
  throw new RlxError(cause.code, `example ${at}: ${cause.message}`, { cause });
}

export function batchesOf(
  examples: readonly Prompt[],
  options: BatchOptions,
  { engine, conventions, seed }: { engine: Engine; conventions: Conventions; seed: number },
): Batches {
  const { batchSize = 4, shuffle = true, maxLength } = check.only(options, "batchSize shuffle maxLength");
  const { contextLength } = engine;
  check.whole(batchSize, "batchSize", 1);
  check.flag(shuffle, "shuffle");
  if (maxLength !== undefined) check.whole(maxLength, "maxLength", 2);
  const checked = check.list(examples, "the examples").map((example, at) => {
    try {
      return checkPrompt(example, "it");
    } catch (cause) {
      return blame(at, cause);
    }
  });
  if (checked.length === 0) throw new RlxError("argument", "there must be at least one example");

  // One token past the context is enough to show that an example is too long.
  const limit = Math.min(maxLength ?? Infinity, contextLength + 1);
  // On the CPU, a step takes longer than compiling one, so padding costs more than further shapes do.
  const rounded = engine.backend === "cpu" ? paddedLength : trainingLength;
  const lengthOf = ({ ids }: Row) => rounded(ids.length, Math.min(limit, contextLength));
  const rows: Row[] = [];
  async function read(signal?: AbortSignal): Promise<void> {
    const pacer = new Pacer();
    while (rows.length < checked.length) {
      const at = rows.length;
      const reading = rowOf(checked[at], conventions, limit).then((row) => checkRow(row, engine, maxLength));
      rows[at] = await reading.catch((cause) => blame(at, cause));
      await pacer.pause();
      signal?.throwIfAborted();
    }
  }
  async function* batches(epoch = 1): AsyncGenerator<Batch> {
    await read();
    for (const own of inBatches(rows, batchSize, shuffle ? lengthOf : () => 0, shuffle ? { seed, epoch } : undefined)) {
      const length = own.reduce((most, row) => Math.max(most, lengthOf(row)), 0);
      const column = (part: keyof Row) => own.map((row) => row[part]);
      yield { x: padded(column("ids"), length, 0), y: padded(column("labels"), length, IGNORED) };
    }
  }
  preparations.set(batches, read);
  return batches;
}
