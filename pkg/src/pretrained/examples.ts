// Labelled texts, as batches for a trainer.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Sequence } from "../tokenizer/encoder.js";
import type { Word } from "../tokenizer/words.js";
import type { Batch, Batches } from "../training/options.js";
import type { Entity, Tensor, TextExample } from "../types.js";
import { IGNORED, inBatches, inputsOf, padded, trainingLength } from "./batches.js";
import { windowsOf } from "./entities.js";
import { problemOf } from "./scores.js";
import type { Texts } from "./texts.js";

interface Row {
  sequence: Sequence;
  target: number[];
}

/** How one kind of head reads its examples. */
interface Form {
  rowsOf(example: TextExample, title: string): Row[];
  targetsOf(targets: number[][], length: number): Tensor;
}

function numbering(labels: string[]): (label: unknown, title: string) => number {
  const numbers = new Map<unknown, number>(labels.map((label, at) => [label, at]));
  return (label, title) => {
    if (numbers.has(label)) return numbers.get(label)!;
    const known = labels.slice(0, 20).map(check.show).join(", ") + (labels.length > 20 ? " and others" : "");
    throw new RlxError("argument", `${title} has the label ${check.show(label)}, but the model's labels are ${known}`);
  };
}

function wholeTexts(texts: Texts, limit: number): Form {
  const { labels } = texts.loaded;
  const numberOf = numbering(labels);
  const problem = problemOf(texts.loaded);
  const isMultiLabel = problem === "multi_label_classification";
  const isClass = !isMultiLabel && problem !== "regression" && labels.length > 1;
  function targetOf(label: unknown, title: string): number[] {
    if (isClass) return [numberOf(label, title)];
    const given = [label].flat();
    if (isMultiLabel) {
      const present = given.map((each) => numberOf(each, title));
      return labels.map((_, at) => Number(present.includes(at)));
    }
    const fits = given.length === labels.length && given.every(Number.isFinite);
    check.expect(fits, `the label of ${title}`, labels.length > 1 ? `${labels.length} numbers` : "a number", label);
    return given as number[];
  }
  return {
    rowsOf: ({ text, label }, title) => [
      { sequence: texts.encode(text, `the text of ${title}`, { limit }), target: targetOf(label, title) },
    ],
    targetsOf: (targets) =>
      isClass
        ? { data: Int32Array.from(targets.flat()), shape: [targets.length] }
        : { data: Float32Array.from(targets.flat()), shape: [targets.length, labels.length] },
  };
}

type Span = Omit<Entity, "score">;

/** In the order of the text. */
function checkedSpans(entities: Span[], text: string, title: string): Span[] {
  const spans = check.list(entities, `the entities of ${title}, for a head that scores each token,`);
  let reached = 0;
  for (const span of spans.sort((a, b) => a?.start - b?.start)) {
    const { start, end } = check.record(span, `each entity of ${title}`);
    if (!([start, end].every(Number.isInteger) && reached <= start && start < end && end <= text.length)) {
      const rule = "each must be inside the text, and apart from the others";
      throw new RlxError("argument", `${title} has an entity from ${start} to ${end}: ${rule}`);
    }
    reached = end;
  }
  return spans;
}

/** Each word's label goes on its first token, which is the one that `entities` reads. */
function tokens(texts: Texts, limit: number): Form {
  const { labels } = texts.loaded;
  const numberOf = numbering(labels);
  function rowsOf({ text: given, entities }: TextExample, title: string): Row[] {
    const text = check.text(given, `the text of ${title}`);
    const windows = windowsOf(texts.encoder, text, limit);
    const words = windows.flatMap((window) => window.words);
    const labelled = new Map<Word, number>();
    let next = 0;
    for (const { start, end, label } of checkedSpans(entities!, text, title)) {
      while (words[next]?.end <= start) next += 1;
      // A word has one label, so an entity must start one, give or take punctuation.
      const startsWord = words[next]?.start < end && !/[\p{L}\p{N}]/u.test(text.slice(words[next].start, start));
      if (!startsWord) {
        const entity = check.show(text.slice(start, end));
        throw new RlxError("argument", `${title} has the entity ${entity}, which starts no word for this tokenizer`);
      }
      for (let tag = "B"; words[next]?.start < end; next += 1, tag = "I") {
        const spelling = [`${tag}-${label}`, `I-${label}`].find((each) => labels.includes(each));
        labelled.set(words[next], numberOf(spelling ?? label, title));
      }
    }
    return windows.map(({ sequence, words: own }) => {
      const target = sequence.ids.map(() => IGNORED);
      for (const word of own) target[word.token] = labelled.get(word) ?? numberOf("O", title);
      return { sequence, target };
    });
  }
  return { rowsOf, targetsOf: (targets, length) => padded(targets, length, IGNORED) };
}

/** Every epoch has batches of the same shapes, so only the first compiles any. */
export function batchesOf(
  texts: Texts,
  examples: TextExample[],
  options: { batchSize?: number; shuffle?: boolean; maxLength?: number },
): Batches {
  const { batchSize = 32, shuffle = true, maxLength } = check.only(options, "batchSize shuffle maxLength");
  check.whole(batchSize, "batchSize", 1);
  check.flag(shuffle, "shuffle");
  const { loaded } = texts;
  const limit = texts.limitOf(maxLength);
  const form = (loaded.architecture.task === "tokens" ? tokens : wholeTexts)(texts, limit);
  const rows = check
    .list(examples, "the examples")
    .flatMap((example, at) => form.rowsOf(check.record(example, `example ${at}`), `example ${at}`));
  if (rows.length === 0) throw new RlxError("argument", "there must be at least one example with a text");
  const lengthOf = ({ sequence }: Row) => trainingLength(sequence.ids.length, limit);

  return function* (epoch = 1): Generator<Batch> {
    const { seed } = loaded.network.store;
    for (const own of inBatches(rows, batchSize, lengthOf, shuffle ? { seed, epoch } : undefined)) {
      const length = lengthOf(own.at(-1)!);
      yield {
        x: inputsOf(
          loaded,
          own.map(({ sequence }) => sequence),
          length,
        ),
        y: form.targetsOf(
          own.map(({ target }) => target),
          length,
        ),
      };
    }
  };
}
