// Labelled texts, as batches for a trainer.
import * as check from "../check.js";
import { RlxError } from "../errors.js";
import type { Sequence } from "../tokenizer/encoder.js";
import type { Batch, Batches } from "../training/options.js";
import { permutation } from "../training/sources.js";
import type { Tensor, TextExample } from "../types.js";
import { inputsOf, padded, trainingLength } from "./batches.js";
import { windowsOf } from "./entities.js";
import { problemOf } from "./scores.js";
import type { Texts } from "./texts.js";

/** The label that a cross-entropy leaves out. */
const IGNORED = -100;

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
  const isMultiLabel = problemOf(texts.loaded) === "multi_label_classification";
  const isClass = !isMultiLabel && labels.length > 1;
  function targetOf(label: unknown, title: string): number[] {
    if (isClass) return [numberOf(label, title)];
    if (!isMultiLabel) {
      check.expect(Number.isFinite(label), `the label of ${title}, for a head with one score,`, "a number", label);
      return [label as number];
    }
    const present = [label].flat().map((each) => numberOf(each, title));
    return labels.map((_, at) => Number(present.includes(at)));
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

/** Each word's label goes on its first token, which is the one that `entities` reads. */
function tokens(texts: Texts, limit: number): Form {
  const { labels } = texts.loaded;
  const numberOf = numbering(labels);
  function rowsOf({ text: given, entities }: TextExample, title: string): Row[] {
    const text = check.text(given, `the text of ${title}`);
    const spans = check.list(entities!, `the entities of ${title}, for a head that scores each token,`);
    spans.sort((a, b) => a?.start - b?.start);
    let reached = 0;
    for (const span of spans) {
      const { start, end } = check.record(span, `each entity of ${title}`);
      const fits = [start, end].every(Number.isInteger) && reached <= start && start < end && end <= text.length;
      if (!fits)
        throw new RlxError(
          "argument",
          `${title} has an entity from ${start} to ${end}: each must be inside the text, and apart from the others`,
        );
      reached = end;
    }

    let [next, begun] = [0, -1];
    function labelOf(word: { start: number; end: number }): number {
      while (spans[next]?.end <= word.start) next += 1;
      if (!(spans[next]?.start < word.end)) return numberOf("O", title);
      const { label } = spans[next];
      const spellings = [begun === next ? `I-${label}` : `B-${label}`, `I-${label}`];
      begun = next;
      return numberOf(spellings.find((spelling) => labels.includes(spelling)) ?? label, title);
    }
    return windowsOf(texts.encoder, text, limit).map(({ sequence, words }) => {
      const target = sequence.ids.map(() => IGNORED);
      for (const word of words) target[word.token] = labelOf(word);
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
    const orderOf = (count: number, step: number) =>
      shuffle ? [...permutation(count, loaded.network.store.seed, step)] : [...Array(count).keys()];
    const sorted = orderOf(rows.length, 2 * epoch).map((at) => rows[at]);
    sorted.sort((a, b) => lengthOf(a) - lengthOf(b));
    for (const number of orderOf(Math.ceil(rows.length / batchSize), 2 * epoch + 1)) {
      const own = sorted.slice(number * batchSize, (number + 1) * batchSize);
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
