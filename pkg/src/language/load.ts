// loadLanguageModel: checks the options, and picks the reader for the source's format.
import * as check from "../check.js";
import { chooseBackend } from "../core/backends.js";
import { RlxError } from "../errors.js";
import { locateGguf } from "../hub/gguf-names.js";
import type { Contents } from "../hub/local.js";
import { withRepository } from "../hub/repository.js";
import { LOAD_OPTIONS, PRECISIONS } from "../model/loading.js";
import { addArchitectures } from "../pretrained/code.js";
import type { Source } from "../types.js";
import { readFolder } from "./folder.js";
import { readGguf } from "./gguf.js";
import { Loading } from "./loading.js";
import { LanguageModel } from "./model.js";
import type { LanguageModelOptions } from "./types.js";

const OPTIONS = `${LOAD_OPTIONS.replace(" policy", "")} file contextLength`;
const SAFETENSORS = /^model\.safetensors(\.index\.json)?$/;
/** The core takes 32 bits. It refuses far less, and names the model's own limit. */
const LONGEST_CONTEXT = 2 ** 31 - 1;

export async function loadLanguageModel(
  source: Source | Contents,
  options: LanguageModelOptions = {},
): Promise<LanguageModel> {
  const { precision = "q8", contextLength, seed, signal } = check.only(options, OPTIONS);
  check.oneOf(precision, "precision", PRECISIONS);
  if (seed !== undefined) check.seed(seed);
  const length = contextLength === undefined ? 0 : check.whole(contextLength, "contextLength", 1);
  if (length > LONGEST_CONTEXT) throw new RlxError("limit", `no model has a contextLength of ${length}`);
  const backend = chooseBackend(options);
  const { folder, files } = await locateGguf(source, options, SAFETENSORS);
  if (files.length > 0 && options.precision !== undefined) {
    throw new RlxError("argument", "precision is for safetensors: a GGUF file keeps its own types");
  }
  return withRepository(folder, options, async (repository) => {
    await addArchitectures();
    const loading = new Loading(backend, length, signal);
    try {
      const { encoder, template, defaults } = await (files.length > 0
        ? readGguf(repository, files, loading)
        : readFolder(repository, precision, loading));
      // PEFT cannot load a GGUF file as an adapter's base.
      const hubId = files.length > 0 ? undefined : repository.hubId;
      return new LanguageModel(await loading.finish(), { encoder, template, defaults }, { seed, hubId });
    } catch (error) {
      loading.dispose();
      throw error;
    }
  });
}
