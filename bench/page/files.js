// Real ONNX files, each with its inputs. tests/hub/onnx_reference.py makes them.

const FOLDER = "models/onnx-cases/";

function tensorsOf(list = []) {
  const entries = list.map(({ name, dtype, shape, base64 }) => {
    const { buffer } = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
    return [name, { data: new (dtype === "f32" ? Float32Array : Int32Array)(buffer), shape }];
  });
  return Object.fromEntries(entries);
}

/** `unquantised` is the first output of the same model in f32, if the file is quantised. */
export async function openCase(name) {
  const response = await fetch(`${FOLDER}${name}.json`);
  if (!response.ok) throw new Error(`${response.url} answered ${response.status}`);
  const { file, inputs, noise, again } = await response.json();
  return {
    url: new URL(FOLDER + file, location.href).href,
    inputs: tensorsOf(inputs),
    unquantised: noise === "rounding" ? Object.values(tensorsOf(again))[0].data : undefined,
  };
}

/** Piper's inputs for a sentence of `length` ids, which repeats the phonemes of the case's own. */
export function sentenceOf({ input: { data }, scales }, length) {
  const [start, phonemes, end] = [data[0], data.subarray(1, -2), data.at(-1)];
  const ids = Int32Array.of(
    start,
    ...Array.from({ length: length - 2 }, (_, at) => phonemes[at % phonemes.length]),
    end,
  );
  return {
    input: { data: ids, shape: [1, length] },
    input_lengths: { data: Int32Array.of(length), shape: [1] },
    scales,
  };
}
