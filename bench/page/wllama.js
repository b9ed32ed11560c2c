// wllama, which is llama.cpp's browser build. Backends: wasm, webgpu. The times are its own, taken inside its worker.
import { Wllama } from "@wllama/wllama/esm/index.js";
import { CONTEXT, answerLength, freshPrompt, nextTokens, promptOf } from "./language.js";
import { run } from "./measure.js";

const wllama = new Wllama({ default: new URL("wllama.wasm", location.href).href }, { suppressNativeLog: true });

async function load(name, { backend, threads }) {
  const file = await (await fetch(`models/${name}.gguf`)).blob();
  const layers = backend === "webgpu" ? 999 : 0;
  await wllama.loadModel([file], { n_ctx: CONTEXT, n_parallel: 1, n_threads: threads, n_gpu_layers: layers });
}

const complete = (ids, count) =>
  wllama.createCompletion({ prompt: String.fromCharCode(...ids), max_tokens: count, temperature: 0 });

function expectCount(found, wanted) {
  if (found !== wanted) throw new Error(`wllama computed ${found} tokens, not ${wanted}`);
}

run({
  async init({ backend }) {
    wllama.setCompat(null);
    // Without it, wllama falls back to the CPU and says nothing.
    const lacksHalves = backend === "webgpu" && !(await navigator.gpu.requestAdapter()).features.has("shader-f16");
    if (lacksHalves) throw new Error("wllama needs shader-f16");
  },

  async finish() {
    const next = async (prompt) => Number((await complete(prompt, 1)).choices[0].text.replace(" w", ""));
    return { checks: await nextTokens(next) };
  },

  async prefill(name, length, config) {
    await load(name, config);
    return async (computed) => {
      const { timings } = await complete(freshPrompt(length), 1);
      expectCount(timings.prompt_n, Number(length));
      computed(timings.prompt_ms);
      return [];
    };
  },

  async decode(name, length, config) {
    await load(name, config);
    const count = answerLength(config.backend);
    await complete(promptOf(length), 1);
    return async (computed) => {
      const { timings } = await complete(promptOf(length), count);
      expectCount(timings.predicted_n, count);
      computed(timings.predicted_per_token_ms);
      return [];
    };
  },
});
