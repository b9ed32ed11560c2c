// The parts of tokenizer.json that are looked at here.
import { RlxError } from "../errors.js";

/** A normalizer, a pre-tokenizer, a model, a post-processor or a decoder. */
export interface Step {
  type?: string;
  [setting: string]: unknown;
}

/** A token that is found in a text before the model sees it. */
export interface AddedToken {
  id: number;
  content: string;
  special?: boolean;
  /** Whether it is looked for after normalising, and not before. */
  normalized?: boolean;
  /** Whether it takes the white space on that side. */
  lstrip?: boolean;
  rstrip?: boolean;
  single_word?: boolean;
}

export interface Definition {
  added_tokens?: AddedToken[];
  normalizer?: Step | null;
  pre_tokenizer?: Step | null;
  model: Step & {
    vocab: Record<string, number> | [token: string, score: number][];
    /** Not in the format: a rank for each merge, where some are equal. Of equals, the leftmost is merged first. */
    ranks?: number[];
  };
  post_processor?: Step | null;
  decoder?: Step | null;
  truncation?: { direction?: string } | null;
}

/** With each Sequence replaced by its steps, which it lists under `list`. */
export function stepsOf(step: Step | null | undefined, list: string): Step[] {
  if (!step) return [];
  return step.type === "Sequence" ? (step[list] as Step[]).flatMap((inner) => stepsOf(inner, list)) : [step];
}

export function unsupported(what: string): RlxError {
  return new RlxError("unsupported", `the tokenizer's ${what} is not supported`);
}
