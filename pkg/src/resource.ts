/// <reference lib="esnext.disposable" preserve="true" />
// Where `using` is compiled away, the compiler's helper looks for this symbol.
(Symbol as { dispose?: symbol }).dispose ??= Symbol.for("Symbol.dispose");

/**
 * `dispose`, `using` and garbage collection all free device memory, and disposing twice is harmless. A Trainer,
 * Program, Variable or pending call keeps its owner from being collected. Disposing an owner disposes them.
 */
export class Resource {
  readonly #held: { dispose(): void };

  /** @internal */
  constructor(held: { dispose(): void }) {
    this.#held = held;
  }

  dispose(): void {
    this.#held.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }
}
