// The text of an answer, built a token at a time. It hands on only what no later token can change.
import type { Encoder } from "../tokenizer/encoder.js";

/** What a decoder writes for bytes that are not a character, or not yet. */
const REPLACEMENT = "\ufffd";
/** A character has at most four bytes, so no token's text depends on more tokens than this before it. */
const CONTEXT_TOKENS = 4;

const settled = (text: string) => (text.endsWith(REPLACEMENT) ? text.slice(0, -1) : text);
const isPrinted = (encoder: Encoder, id: number) => !encoder.isSpecial(id) && Boolean(encoder.tokenOf(id));

/** Decodes each token together with the few before it, which costs the same however long the text is. */
class Decoder {
  #recent: number[];

  constructor(
    private readonly encoder: Encoder,
    before: number[],
  ) {
    // SentencePiece drops the space that starts a text. One whole token in front keeps a continuation's.
    const anchor = before.findLast((id) => isPrinted(encoder, id) && !encoder.join([id]).includes(REPLACEMENT));
    this.#recent = anchor === undefined ? [] : [anchor];
  }

  add(id: number): string {
    if (!isPrinted(this.encoder, id)) return "";
    const known = settled(this.encoder.join(this.#recent));
    const longer = [...this.#recent, id];
    this.#recent = longer.slice(-CONTEXT_TOKENS);
    return settled(this.encoder.join(longer)).slice(known.length);
  }

  /** What was held back in case a later token completed it. */
  rest(): string {
    return this.encoder.join(this.#recent).endsWith(REPLACEMENT) ? REPLACEMENT : "";
  }
}

/** Where the end of `text` may be the start of `stop`. The text's length if it cannot. */
function startOfPartial(text: string, stop: string): number {
  let start = Math.max(text.length - stop.length, 0);
  while (!stop.startsWith(text.slice(start))) start += 1;
  return start;
}

export class Answer {
  text = "";
  /** Whether a stop string has come. */
  isStopped = false;
  readonly #decoder: Decoder;
  /** The end of the text, while it may be the start of a stop string. */
  #held = "";

  /** `before` are the tokens of the text that this continues. */
  constructor(
    private readonly encoder: Encoder,
    before: number[],
    private readonly stop: string[],
    private readonly onText?: (piece: string) => void,
  ) {
    this.#decoder = new Decoder(encoder, before);
  }

  add(id: number): void {
    // A special token has no text, but a caller may name it as a stop string.
    if (this.encoder.isSpecial(id) && this.stop.includes(this.encoder.tokenOf(id)!)) {
      this.finish();
      this.isStopped = true;
    } else {
      this.#take(this.#decoder.add(id));
    }
  }

  /** Hands on what was held back. */
  finish(): void {
    if (!this.isStopped) this.#take(this.#decoder.rest());
    if (!this.isStopped) this.#emit(this.#held);
  }

  #take(piece: string): void {
    const text = this.#held + piece;
    const found = this.stop.map((stop) => text.indexOf(stop)).filter((at) => at >= 0);
    this.isStopped = found.length > 0;
    const starts = this.isStopped ? found : this.stop.map((stop) => startOfPartial(text, stop));
    const end = starts.reduce((least, start) => Math.min(least, start), text.length);
    this.#held = text.slice(end);
    this.#emit(text.slice(0, end));
  }

  #emit(piece: string): void {
    this.text += piece;
    if (piece) this.onText?.(piece);
  }
}
