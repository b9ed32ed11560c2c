// The worker's model of the classifier in use. It is made from the classifier's file when it is first needed, and again
// after Stop, a lost device or a change of backend.
import type { Placement } from "../shared/engine.js";
import { type Progress, isDeviceLost } from "../shared/remote.js";

/** The page sends one with every question. */
export interface Handle {
  /** It changes when the file does. */
  serial: number;
  file: Blob;
  classes: string[];
}

export class Loaded<M extends { dispose(): void }> {
  #current: { model: M; serial: number; asked: Placement["backend"] } | undefined;

  constructor(private readonly restore: (handle: Handle, placement: Placement, progress: Progress) => Promise<M>) {}

  async use<T>(handle: Handle, placement: Placement, progress: Progress, work: (model: M) => Promise<T>): Promise<T> {
    if (this.#current?.serial !== handle.serial || this.#current.asked !== placement.backend) {
      this.unload();
      const model = await this.restore(handle, placement, progress);
      this.#current = { model, serial: handle.serial, asked: placement.backend };
    }
    try {
      return await work(this.#current.model);
    } catch (error) {
      if (isDeviceLost(error)) this.unload();
      throw error;
    }
  }

  unload(): void {
    this.#current?.model.dispose();
    this.#current = undefined;
  }
}
