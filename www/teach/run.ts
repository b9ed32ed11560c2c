// The page's side of a training: its live chart, and going on after a lost device.
import { job } from "../shared/job.js";
import { offerRecovery, withdraw } from "../shared/notices.js";
import { Refusal } from "../shared/remote.js";
import { worker } from "./connection.js";
import type { Checkpoint, OnLoss } from "./epochs.js";
import type { Panel } from "./panel.js";
import type { Classifier, Curve, Example, FilledClass, Store } from "./store.js";

/** Trains on the examples and settings as they were when it was made. `curves` gives what has been charted. */
export type Course<C> = (from: Checkpoint | undefined, onLoss: OnLoss, curves: () => Curve[]) => Promise<C>;

/** Refuses, saying what to change, when there is nothing to learn from. Names with one `keyOf` count as the same. */
export function classesToLearn<E extends Example>(store: Store<E>, keyOf = (name: string) => name): FilledClass<E>[] {
  const all = store.allClasses().map((item) => ({ ...item, name: item.name.trim() }));
  const keys = all.map(({ name }) => keyOf(name));
  if (all.length < 2) throw new Refusal("A classifier needs at least two classes.");
  all.forEach(({ name, examples }, i) => {
    if (!name) throw new Refusal("Give every class a name.");
    if (keys.indexOf(keys[i]) < i) throw new Refusal(`Two classes are named “${name}”. Rename one.`);
    if (!examples.length) throw new Refusal(`“${name}” has no ${store.noun}s. Add some, or delete the class.`);
  });
  return all;
}

/** `plan` may refuse. */
export function teach<C extends Classifier>(panel: Panel<C>, noun: string, plan: () => Course<C>): Promise<void> {
  let course: Course<C> | undefined;
  /** The training loss and the held-out loss, by step. */
  const losses = [new Map<number, number>(), new Map<number, number>()];
  const curves = () => losses.map((curve) => [...curve].sort(([a], [b]) => a - b));

  async function train(from: Checkpoint | undefined): Promise<void> {
    course ??= plan();
    withdraw("offer");
    let isCharted = false;
    const onLoss: OnLoss = (step, steps, loss, isHeldOut = false) => {
      if (!isCharted) {
        panel.chart.reset(steps);
        losses.forEach((curve, series) => curve.forEach((earlier, at) => panel.chart.add(series, at, earlier)));
        isCharted = true;
      }
      const series = isHeldOut ? 1 : 0;
      losses[series].set(step, loss);
      panel.chart.add(series, step, loss);
    };
    try {
      await panel.keep(await course(from, onLoss, curves), "Trained");
    } finally {
      // An unfinished run leaves the earlier classifier in use, so the chart goes back to that one's.
      panel.showLosses();
    }
  }

  async function offerToResume(): Promise<void> {
    const checkpoint = await worker.lastCheckpoint();
    const epoch = checkpoint?.epoch;
    const kept = epoch ? `The last checkpoint is from the end of epoch ${epoch}.` : `Your ${noun}s are kept.`;
    offerRecovery(kept, epoch ? `Continue from epoch ${epoch}` : "Try again", () => begin(checkpoint));
  }

  const begin = (from?: Checkpoint) => job(() => train(from), offerToResume);
  return begin();
}
