// Holds the model and runs it, away from the page's thread.
import type { Backend, LanguageModel } from "rlx";
import { type Placement, common, counting, downloadOptions, engine } from "../shared/engine.js";
import { type Progress, expose, isDeviceLost } from "../shared/remote.js";
import { type Question, answer } from "./answering.js";
import type { Report } from "./exchange.js";

export interface Choice extends Placement {
  name: string;
  /** A hub id, or the parts of a GGUF file. */
  source: string | File[];
  file?: string;
}

const FILE_HINT = "name it with the option file";

let loaded: { model: LanguageModel; key: string } | undefined;
let running: { controller: AbortController; work: Promise<unknown> } | undefined;

function keyOf({ source, file, backend }: Choice): string {
  const where = typeof source === "string" ? source : source.map((part) => [part.name, part.size, part.lastModified]);
  return JSON.stringify([where, file, backend]);
}

function unload(): void {
  loaded?.model.dispose();
  loaded = undefined;
}

/** The page has a field where the library has an option. */
function inPageTerms(error: unknown): never {
  if (error instanceof Error && error.message.endsWith(FILE_HINT)) {
    error.message = error.message.replace(FILE_HINT, 'type its name under "GGUF file in it"');
  }
  throw error;
}

function haltable<T>(begin: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const work = begin(controller.signal);
  running = { controller, work };
  return work;
}

const api = {
  ...common,

  /** Does nothing if that model is loaded already. */
  load: (choice: Choice, progress: Progress): Promise<{ backend: Backend; contextLength: number }> =>
    haltable(async (signal) => {
      const key = keyOf(choice);
      if (loaded?.key !== key) {
        // Two models may not fit at once.
        unload();
        await progress("Loading the model…", 0);
        const options = { ...downloadOptions(choice, progress), file: choice.file, signal };
        loaded = { model: await (await engine()).loadLanguageModel(choice.source, options).catch(inPageTerms), key };
      }
      return { backend: loaded.model.backend, contextLength: loaded.model.contextLength };
    }),

  answer: (question: Question, progress: Progress, onReport: (report: Report) => unknown): Promise<Report> =>
    haltable(async (signal) => {
      const reading = counting(progress, "Reading tokens");
      try {
        return await answer(loaded!.model, question, {
          signal,
          onReading: (done, total) => reading({ done, total }),
          onReport: (report) => void onReport(report),
        });
      } catch (error) {
        if (isDeviceLost(error)) unload();
        throw error;
      }
    }),

  /** Stops a load or an answer, and resolves once it has stopped. */
  async halt(): Promise<void> {
    running?.controller.abort();
    // Its own caller hears how it ended.
    await running?.work.catch(() => {});
  },
};

export type Api = typeof api;
expose(api);
