// Embeds passages and ranks them, away from the page's thread.
import type { Bert } from "rlx";
import { NAMES } from "../shared/backends.js";
import { type Placement, beginJob, common, downloadOptions, engine } from "../shared/engine.js";
import { count } from "../shared/numbers.js";
import { type Progress, expose, isDeviceLost } from "../shared/remote.js";

export interface Passage {
  text: string;
  source: string;
}

const MODEL = "sentence-transformers/all-MiniLM-L6-v2";
/** Passages to a call. Between calls a query can be answered, and a stop or a lost device loses no more than this. */
const PIECE = 16;

let loaded: { bert: Bert; asked: Placement["backend"] } | undefined;
let passages: Passage[] = [];
/** By text, and in ordinary memory, so that they outlive the model and its device. */
const vectors = new Map<string, Float32Array>();

function unload(): void {
  loaded?.bert.dispose();
  loaded = undefined;
}

async function embed(bert: Bert, texts: string[]): Promise<Float32Array[]> {
  try {
    const { data } = await bert.embed(texts, { normalize: true });
    return texts.map((_, i) => data.slice(i * bert.hiddenSize, (i + 1) * bert.hiddenSize) as Float32Array);
  } catch (error) {
    if (isDeviceLost(error) && loaded?.bert === bert) unload();
    throw error;
  }
}

function dot(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

const api = {
  ...common,

  /** Makes these the passages to search, embedding the ones that are new. */
  async index(all: Passage[], placement: Placement, progress: Progress): Promise<void> {
    const signal = beginJob();
    passages = all;
    const texts = new Set(all.map(({ text }) => text));
    for (const text of vectors.keys()) if (!texts.has(text)) vectors.delete(text);
    if (!all.length) return progress("Add some text to begin.", 0);

    if (loaded?.asked !== placement.backend) {
      unload();
      await progress("Loading the model…", 0);
      const bert = await (await engine()).loadBert(MODEL, { ...downloadOptions(placement, progress), signal });
      loaded = { bert, asked: placement.backend };
    }
    const { bert } = loaded;
    // Texts of a similar length share a batch with the least padding.
    const waiting = [...texts].filter((text) => !vectors.has(text)).sort((a, b) => a.length - b.length);
    for (let start = 0; start < waiting.length; start += PIECE) {
      await progress(`Reading passage ${start + 1} of ${waiting.length}…`, start / waiting.length);
      signal.throwIfAborted();
      const piece = waiting.slice(start, start + PIECE);
      (await embed(bert, piece)).forEach((vector, i) => vectors.set(piece[i], vector));
    }
    await progress(`${count(all.length, "passage")} ready, on ${NAMES[bert.backend]}.`, 1);
  },

  /** The best passages among those read so far, with their cosines, and how many those are. */
  async search(query: string, limit: number): Promise<{ hits: (Passage & { score: number })[]; searched: number }> {
    if (!loaded) return { hits: [], searched: 0 };
    const [wanted] = await embed(loaded.bert, [query]);
    const scored = passages.flatMap((passage) => {
      const vector = vectors.get(passage.text);
      return vector ? [{ ...passage, score: dot(vector, wanted) }] : [];
    });
    return { hits: scored.sort((a, b) => b.score - a.score).slice(0, limit), searched: scored.length };
  },
};

export type Api = typeof api;
expose(api);
