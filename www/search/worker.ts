// Reads files, embeds texts and reranks hits, away from the page's thread.
import type { Backend, TextModel } from "rlx";
import { type Placement, common, downloadOptions, engine } from "../shared/engine.js";
import { type Progress, expose, isDeviceLost } from "../shared/remote.js";

const MODEL = "Xenova/all-MiniLM-L6-v2";
/** In 8 bits, which is a quarter of the download. */
const MODEL_FILE = "onnx/model_quantized.onnx";
const RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2";

let loaded: { model: TextModel; asked: Placement["backend"] } | undefined;
/** It is only there while `loaded` is, and was asked for the same backend. */
let reranker: TextModel | undefined;

function unloadReranker(): void {
  reranker?.dispose();
  reranker = undefined;
}

function unload(): void {
  unloadReranker();
  loaded?.model.dispose();
  loaded = undefined;
}

const api = {
  ...common,

  async readText(file: Blob): Promise<string> {
    // The detector's tables are a large download, which pasted text need not wait for.
    const { decodeText } = await import("../shared/decode.js");
    return decodeText(new Uint8Array(await file.arrayBuffer()));
  },

  isLoaded: () => loaded !== undefined,

  /** Gives the backend that the model is on. */
  async load(placement: Placement, progress: Progress): Promise<Backend> {
    if (loaded?.asked !== placement.backend) {
      unload();
      await progress("Loading the model…", 0);
      const options = { file: MODEL_FILE, ...downloadOptions(placement, progress) };
      loaded = { model: await (await engine()).loadTextModel(MODEL, options), asked: placement.backend };
    }
    return loaded.model.backend;
  },

  /** A vector of length 1 for each text. */
  async embed(texts: string[]): Promise<Float32Array[]> {
    const { model } = loaded!;
    try {
      const { data, shape } = await model.embed(texts, { normalize: true });
      return texts.map((_, i) => data.slice(i * shape[1], (i + 1) * shape[1]) as Float32Array);
    } catch (error) {
      if (isDeviceLost(error) && loaded?.model === model) unload();
      throw error;
    }
  },

  async loadReranker(placement: Placement, progress: Progress): Promise<void> {
    if (reranker) return;
    await progress("Loading the reranker…", 0);
    reranker = await (await engine()).loadTextModel(RERANKER, downloadOptions(placement, progress));
  },

  unloadReranker,

  /** A raw score for each passage, or undefined if the reranker is not loaded, or is unloaded meanwhile. */
  async rerank(query: string, passages: string[]): Promise<number[] | undefined> {
    const model = reranker;
    try {
      return await model?.rank(query, passages);
    } catch (error) {
      if (model !== reranker) return undefined;
      if (isDeviceLost(error)) unload();
      throw error;
    }
  },
};

export type Api = typeof api;
expose(api);
