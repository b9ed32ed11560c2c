// Where a tokenizer puts its special tokens, round one text or a pair.
import { type Step, stepsOf, unsupported } from "./definition.js";

/** Special tokens, or the first text or the second; and the token type of either. */
export type Slot = { type: number } & ({ ids: number[] } | { text: 0 | 1 });

export interface Templates {
  single: Slot[];
  pair: Slot[];
}

type Item = Partial<Record<"SpecialToken" | "Sequence", { id: string; type_id: number }>>;

function stated({ single, pair, special_tokens }: Step): Templates {
  const special = special_tokens as Record<string, { ids: number[] }>;
  const slotOf = ({ SpecialToken: token, Sequence: text }: Item): Slot =>
    token
      ? { ids: special[token.id].ids, type: token.type_id }
      : { text: text!.id === "A" ? 0 : 1, type: text!.type_id };
  return { single: (single as Item[]).map(slotOf), pair: (pair as Item[]).map(slotOf) };
}

export function templatesOf(processor: Step | null | undefined): Templates {
  const first: Slot = { text: 0, type: 0 };
  // A ByteLevel step changes offsets only.
  const [step, another] = stepsOf(processor, "processors").filter(({ type }) => type !== "ByteLevel");
  if (!step) return { single: [first], pair: [first, { text: 1, type: 1 }] };
  if (another) throw unsupported("sequence of post-processors");
  if (step.type === "TemplateProcessing") return stated(step);
  if (step.type !== "BertProcessing" && step.type !== "RobertaProcessing") throw unsupported(`${step.type}`);

  const [cls, sep] = [step.cls, step.sep].map((token) => ({ ids: [(token as [string, number])[1]], type: 0 }));
  const single = [cls, first, sep];
  const second: Slot[] =
    step.type === "BertProcessing"
      ? [
          { text: 1, type: 1 },
          { ...sep, type: 1 },
        ]
      : [sep, { text: 1, type: 0 }, sep];
  return { single, pair: [...single, ...second] };
}
