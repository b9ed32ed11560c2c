// Turns messages into the text that a chat model was trained on. Jinja is fetched when messages are first used.
import type { Template } from "@huggingface/jinja";
import { fetched } from "../core/fetched.js";
import { RlxError } from "../errors.js";
import { messageOf } from "../hub/body.js";
import type { Named } from "../types.js";
import type { Message } from "./types.js";

export class ChatTemplate {
  #parsed?: Template;

  constructor(private readonly source: string) {}

  /** The text ends where the assistant's answer starts. `roles` has the special tokens, such as `bos_token`. */
  async render(messages: Message[], roles: Named<string>): Promise<string> {
    const { Template } = await fetched(import("./jinja.js"));
    try {
      this.#parsed ??= new Template(this.source);
    } catch (cause) {
      throw new RlxError("unsupported", `the model's chat template cannot be read: ${messageOf(cause)}`, { cause });
    }
    try {
      return this.#parsed.render({ ...roles, messages, tools: null, documents: null, add_generation_prompt: true });
    } catch (cause) {
      throw new RlxError("argument", `the model's chat template refuses the messages: ${messageOf(cause)}`, { cause });
    }
  }
}
