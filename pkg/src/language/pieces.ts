// Turns a job that pushes pieces of text into something that `for await` can read.

/** It ends early, by throwing, once `left` is aborted. */
export type Writer = (write: (piece: string) => void, left: AbortSignal) => Promise<unknown>;

/**
 * The job starts at the first read, and never waits for the reader. So a reader that is slow, that has gone, or that
 * calls the model inside its loop cannot keep the model from other calls. `check` runs before each piece, and may throw.
 */
export async function* piecesOf(job: Writer, check: () => void): AsyncGenerator<string, void> {
  const left = new AbortController();
  const waiting: string[] = [];
  let isOver = false;
  let wake = () => {};
  const end = () => {
    isOver = true;
    wake();
  };
  const running = job((piece) => {
    waiting.push(piece);
    wake();
  }, left.signal);
  running.then(end, end);
  try {
    while (waiting.length > 0 || !isOver) {
      if (waiting.length === 0) await new Promise<void>((resolve) => (wake = resolve));
      for (const piece of waiting.splice(0)) {
        check();
        yield piece;
      }
    }
    await running;
  } finally {
    left.abort();
  }
}
