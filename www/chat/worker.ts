// Holds the model and runs it, away from the page's thread.
import type { Backend, LanguageModel, Message } from "rlx";
import { type Placement, common, counting, downloadOptions, engine } from "../shared/engine.js";
import { type Progress, expose, isDeviceLost, messageOf } from "../shared/remote.js";
import { zip } from "../shared/zip.js";
import { type Question, answer } from "./answering.js";
import type { Report } from "./exchange.js";
import { baseOf, filesOf, readPicked } from "./teaching/adapter-file.js";
import { type OnText, compare } from "./teaching/comparing.js";
import { type Handle, releaseAdapter, useAdapter } from "./teaching/in-use.js";
import { type Lesson, type Snapshot, findMisfits, teach } from "./teaching/training.js";

export interface Choice extends Placement {
  /** The same for the same weights, on any backend. */
  id: string;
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
  releaseAdapter();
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

function withModel<T>(work: (model: LanguageModel, signal: AbortSignal) => Promise<T>): Promise<T> {
  return haltable(async (signal) => {
    try {
      return await work(loaded!.model, signal);
    } catch (error) {
      // A GPU that runs out of memory loses the model too.
      if (isDeviceLost(error) || /contents are lost/.test(messageOf(error))) unload();
      throw error;
    }
  });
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

  answer: (
    question: Question,
    adapter: Handle | undefined,
    progress: Progress,
    onReport: (report: Report) => unknown,
  ) =>
    withModel(async (model, signal) => {
      const reading = counting(progress, "Reading tokens");
      await useAdapter(model, adapter);
      return answer(model, question, {
        signal,
        onReading: (done, total) => reading({ done, total }),
        onReport: (report) => void onReport(report),
      });
    }),

  async readExamples(file: Blob) {
    // The encodings' tables are a large download, which a chat need not wait for.
    const { readExamples } = await import("./examples/read.js");
    return readExamples(new Uint8Array(await file.arrayBuffer()));
  },

  findMisfits: (conversations: Message[][]) => withModel((model) => findMisfits(model, conversations)),

  teach: (
    lesson: Lesson,
    onLoss: (step: number, steps: number, loss: number) => unknown,
    onSnapshot: (snapshot: Snapshot) => unknown,
  ) =>
    withModel((model, signal) => {
      releaseAdapter();
      return teach(model, lesson, { signal, onLoss, onSnapshot });
    }),

  compare: (prompt: Message[], adapter: Handle, onText: OnText) =>
    withModel((model, signal) => compare(model, prompt, adapter, signal, onText)),

  /** Checks the user's files against the model. Gives them as a zip, and the model that they say they are for. */
  openAdapter: (picked: File[], modelName: string) =>
    withModel(async (model) => {
      try {
        const files = await readPicked(picked);
        using adapter = await model.loadAdapter(files);
        return { file: zip(await filesOf(adapter, modelName)), base: baseOf(files) };
      } catch (cause) {
        if (isDeviceLost(cause)) throw cause;
        throw new Error(`That adapter was not opened for ${modelName}: ${messageOf(cause)}`, { cause });
      }
    }),

  /** Stops the work under way, and resolves once it has stopped. */
  async halt(): Promise<void> {
    running?.controller.abort();
    // Its own caller hears how it ended.
    await running?.work.catch(() => {});
  },
};

export type Api = typeof api;
expose(api);
