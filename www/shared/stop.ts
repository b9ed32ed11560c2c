// The running job's signal. Whatever a job waits for goes through `unlessStopped`, so Stop never has to wait for it.

let controller: AbortController | undefined;
let askToFinish: (() => void) | undefined;

export async function stoppable(work: () => Promise<unknown>): Promise<void> {
  controller = new AbortController();
  try {
    await work();
  } finally {
    controller = undefined;
  }
}

export function stop(): void {
  const gently = askToFinish;
  askToFinish = undefined;
  if (gently) gently();
  else controller?.abort();
}

/** For work whose result is worth a wait. The first Stop only calls `ask`, and a second one stops the job. */
export async function finishingOnStop<T>(work: () => Promise<T>, ask: () => void): Promise<T> {
  askToFinish = ask;
  try {
    return await work();
  } finally {
    askToFinish = undefined;
  }
}

/** What `begin` gives, or an AbortError as soon as the running job is stopped. A stopped job begins nothing. */
export async function unlessStopped<T>(begin: () => Promise<T>): Promise<T> {
  if (!controller) return begin();
  const { signal } = controller;
  signal.throwIfAborted();
  const settled = new AbortController();
  try {
    return await new Promise<T>((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason), { signal: settled.signal });
      begin().then(resolve, reject);
    });
  } finally {
    settled.abort();
  }
}
