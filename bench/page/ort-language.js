// onnxruntime-web's language workloads, in the loop that transformers.js runs: the cache stays on the device and grows
// by a token each step, and the logits are read back.
import { LANGUAGE_MODELS, answerLength, freshPrompt, nextTokens, promptOf } from "./language.js";

const argmax = (values) => values.reduce((best, x, at) => (x > values[best] ? at : best), 0);

/** variant=packed has an 8-bit head, and may round the inputs of its products. */
export async function openDecoder(ort, name, { backend, variant }) {
  const { layers, kvHeads, head } = LANGUAGE_MODELS[name];
  const slots = Array.from({ length: layers }, (_, layer) => [`${layer}.key`, `${layer}.value`]).flat();
  const onDevice = Object.fromEntries(slots.map((slot) => [`present.${slot}`, "gpu-buffer"]));
  const session = await ort.InferenceSession.create(`models/${name}${variant && `-${variant}`}.onnx`, {
    executionProviders: [backend],
    ...(backend === "webgpu" && { preferredOutputLocation: onDevice }),
  });
  const nothing = new ort.Tensor("float32", [], [1, kvHeads, 0, head]);
  const int64 = (values) => new ort.Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);
  const release = ({ cache }) => cache.forEach((tensor) => tensor.dispose());

  /** Resolves to the next token, and the cache with `ids` added. */
  async function forward(ids, cache = slots.map(() => nothing)) {
    const outputs = await session.run({
      input_ids: int64(ids),
      attention_mask: int64(Array(cache[0].dims[2] + ids.length).fill(1)),
      ...Object.fromEntries(slots.map((slot, at) => [`past.${slot}`, cache[at]])),
    });
    return { token: argmax(outputs.logits.data), cache: slots.map((slot) => outputs[`present.${slot}`]) };
  }

  async function next(prompt) {
    const state = await forward(prompt);
    release(state);
    return state.token;
  }

  return {
    checks: () => nextTokens(next),

    prefillStep: (length) => async () => [await next(freshPrompt(length))],

    async decodeStep(length) {
      const [prompted, count] = [await forward(promptOf(length)), answerLength(backend)];
      return async (computed) => {
        const start = performance.now();
        let state = prompted;
        for (let step = 0; step < count; step++) {
          const earlier = state;
          state = await forward([earlier.token], earlier.cache);
          if (earlier !== prompted) release(earlier);
        }
        computed((performance.now() - start) / count);
        release(state);
        return [state.token];
      };
    },
  };
}
