// Downloads MNIST, saying how far it is.
import { megabytes } from "../shared/numbers.js";
import { type Progress, messageOf } from "../shared/remote.js";
import type { Digits } from "./data.js";

export interface Mnist {
  train: Digits;
  test: Digits;
}

/** The four files together, as the site has them. */
const TOTAL_BYTES = 11.5e6;

async function fetchIdx(name: string, headerBytes: number, onBytes: (count: number) => void): Promise<Uint8Array> {
  const url = new URL(`mnist/${name}.bin`, import.meta.url);
  const counter = new TransformStream<Uint8Array<ArrayBuffer>, BufferSource>({
    transform(chunk, controller) {
      onBytes(chunk.length);
      controller.enqueue(chunk);
    },
  });
  try {
    const response = await fetch(url);
    if (!response.ok || !response.body) throw new Error(`status ${response.status}`);
    // gzip's checksum catches a cut-off or substituted file.
    const unpacked = response.body.pipeThrough(counter).pipeThrough(new DecompressionStream("gzip"));
    return new Uint8Array(await new Response(unpacked).arrayBuffer(), headerBytes);
  } catch (cause) {
    throw new Error(`The digits could not be loaded from ${url.href} (${messageOf(cause)}).`, { cause });
  }
}

export async function fetchMnist(progress: Progress): Promise<Mnist> {
  let loaded = 0;
  const onBytes = (count: number) => {
    loaded += count;
    const text = `Loading the digits: ${megabytes(loaded)} of ${megabytes(TOTAL_BYTES)}`;
    void progress(text, loaded / TOTAL_BYTES);
  };
  const fetchDigits = async (part: string): Promise<Digits> => ({
    pixels: await fetchIdx(`${part}-images-idx3`, 16, onBytes),
    labels: await fetchIdx(`${part}-labels-idx1`, 8, onBytes),
  });
  return { train: await fetchDigits("train"), test: await fetchDigits("t10k") };
}
