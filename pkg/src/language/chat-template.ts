// Turns messages into the text that a chat model was trained on. Jinja is fetched when messages are first used.
import type { Template } from "@huggingface/jinja";
import { fetched } from "../core/fetched.js";
import { RlxError } from "../errors.js";
import { messageOf } from "../hub/body.js";
import type { Named } from "../types.js";
import { strftime } from "./strftime.js";
import type { Message } from "./types.js";

/** The library's own `strftime_now` names months in the user's language, and only a template can replace it. */
const PREAMBLE = "{% set strftime_now = rlx_strftime_now %}\n";
const GLOBALS = {
  tools: null,
  documents: null,
  rlx_strftime_now: (format: string) => strftime(new Date(), format),
};

export class ChatTemplate {
  #parsed?: Template;

  constructor(private readonly source: string) {}

  /** `roles` has the special tokens, such as `bos_token`. A text that `asks` ends where the assistant's answer starts. */
  async render(messages: Message[], roles: Named<string>, asks = true): Promise<string> {
    const { Template } = await fetched(import("./jinja.js"));
    try {
      // Python's Jinja reads any line ending as "\n", and a template that was saved on Windows has others.
      this.#parsed ??= new Template(PREAMBLE + this.source.replace(/\r\n?/g, "\n"));
    } catch (cause) {
      throw new RlxError("unsupported", `the model's chat template cannot be read: ${messageOf(cause)}`, { cause });
    }
    try {
      return this.#parsed.render({ ...roles, ...GLOBALS, messages, add_generation_prompt: asks });
    } catch (cause) {
      throw new RlxError("argument", `the model's chat template refuses the messages: ${messageOf(cause)}`, { cause });
    }
  }
}
