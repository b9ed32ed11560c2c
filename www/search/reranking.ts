// Puts the best hits in a second model's order. That model reads the query and a passage together, which is too slow
// for every passage.
import { byId } from "../shared/dom.js";
import { placement } from "../shared/hub.js";
import { showStatus } from "../shared/job.js";
import { showError } from "../shared/notices.js";
import { duration } from "../shared/numbers.js";
import { isAbort, isDeviceLost, messageOf } from "../shared/remote.js";
import { worker } from "./connection.js";
import { withHeading } from "./passages.js";
import type { Hit } from "./vectors.js";

const RERANKED_HITS = 20;
/** Passages to a call. A new query waits for no more than this. */
const PIECE = 4;
/** While the user is still typing, nothing is reranked. */
const PAUSE_MS = 150;

/** Below this the reranker sees no connection at all, and the differences between its scores are noise. */
const NO_MATCH = -10;

const box = byId<HTMLInputElement>("rerank");

export const isRerankingOn = () => box.checked;

/**
 * Loads or unloads the reranker, as the box says. If the download fails or is stopped the box is unticked, so that the
 * search goes on without it and the next key does not begin it again.
 */
export async function prepareReranker(retry: () => unknown): Promise<void> {
  if (!box.checked) return worker.unloadReranker();
  try {
    await worker.loadReranker(placement(), showStatus);
  } catch (error) {
    if (isDeviceLost(error)) throw error;
    box.checked = false;
    if (isAbort(error)) throw error;
    const run = () => {
      box.checked = true;
      retry();
    };
    showError(`Reranking is off, since its model did not load: ${messageOf(error)}`, { label: "Try again", run });
  }
}

/** The first of `hits`, best first, and a report. Undefined once they are not wanted, or if no reranker is loaded. */
export async function rerank(query: string, hits: Hit[], isWanted: () => boolean) {
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  const began = performance.now();
  const best = hits.slice(0, RERANKED_HITS);
  const scores: number[] = [];
  while (scores.length < best.length && isWanted()) {
    const piece = best.slice(scores.length, scores.length + PIECE).map(({ passage }) => withHeading(passage));
    const answer = await worker.rerank(query, piece);
    if (!answer) return undefined;
    scores.push(...answer);
  }
  if (!isWanted()) return undefined;
  const scored = best.map((hit, i) => ({ ...hit, reranked: { score: scores[i], formerPlace: i + 1 } }));
  const caution =
    Math.max(...scores) < NO_MATCH ? " The reranker finds no answer here, so its order means little." : "";
  const report = `Reranked the best ${best.length} in ${duration(performance.now() - began)}.${caution}`;
  return { hits: scored.sort((a, b) => b.reranked.score - a.reranked.score), report };
}
