// A model on its way to a device. Weights stream in a piece at a time, so that JavaScript never holds a large tensor.
import { numberOf } from "../core/backends.js";
import { Lifetime } from "../core/lifetime.js";
import { core } from "../core/load.js";
import { Pacer } from "../core/pace.js";
import type { LanguageHandle, SessionHandle } from "../generated/relaxed.js";
import { withRoom } from "../graph/plan.js";
import type { Body } from "../hub/body.js";
import type { Placed } from "../hub/weights.js";
import type { Backend } from "../types.js";
import { Engine } from "./engine.js";

/** An upload waits in staging memory until the GPU has taken it. */
const MOST_PENDING_BYTES = 64 << 20;

export class Loading {
  readonly #life = new Lifetime("model");
  readonly #pacer = new Pacer();
  readonly #session: SessionHandle;
  #handle!: LanguageHandle;
  #pendingBytes = 0;

  /** A `contextLength` of 0 leaves it to the model. */
  constructor(
    private readonly backend: Backend,
    private readonly contextLength: number,
    private readonly signal?: AbortSignal,
  ) {
    this.#session = this.#life.own(new core.SessionHandle(numberOf(backend), 0));
  }

  /** Comes first. The core refuses an architecture that it lacks, and a model that cannot fit. */
  describe(make: (session: SessionHandle, contextLength: number) => LanguageHandle): void {
    this.#handle = this.#life.own(withRoom(() => make(this.#session, this.contextLength)));
  }

  /** Takes one file's tensors, from a body that has not passed the first of them. */
  async read(body: Body, tensors: Placed[]): Promise<void> {
    body.expectSize(tensors.at(-1)?.end ?? 0);
    this.#handle.expect(tensors.flatMap(({ names, dtype, shape }) => names.map((name) => ({ name, dtype, shape }))));
    // A GPU says only now that it is out of memory.
    await this.#session.finish();
    for (const tensor of tensors) await this.#readTensor(body, tensor);
  }

  async #readTensor(body: Body, { names, begin, end }: Placed): Promise<void> {
    const what = `the tensor "${names[0]}"`;
    const needed = names.filter((name) => this.#handle.piece_bytes(name) > 0);
    await body.skipTo(needed.length > 0 ? begin : end, what);
    // A tensor that fills several weights is the exception, and is read whole.
    const whole = needed.length > 1 ? await body.read(end - begin, what) : undefined;
    for (const name of needed) {
      const step = this.#handle.piece_bytes(name);
      for (let offset = 0; offset < end - begin; offset += step) {
        const length = Math.min(step, end - begin - offset);
        this.#handle.load(name, offset, whole?.subarray(offset, offset + length) ?? (await body.read(length, what)));
        await this.#pace(length);
      }
    }
  }

  async #pace(bytes: number): Promise<void> {
    this.#pendingBytes += bytes;
    if (this.#pendingBytes >= MOST_PENDING_BYTES) {
      this.#pendingBytes = 0;
      await this.#session.finish();
    }
    await this.#pacer.pause();
  }

  /** Fails if a tensor is missing. The engine takes over all that was made. */
  async finish(): Promise<Engine> {
    await this.#handle.finish_loading();
    this.signal?.throwIfAborted();
    return new Engine(this.#life, this.backend, this.#session, this.#handle);
  }

  dispose(): void {
    this.#life.dispose();
  }
}
