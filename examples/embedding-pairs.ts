// Tunes an embedding model on pairs of a question and its answer. A batch's other answers are the wrong ones, so no
// pair needs a label. The loss is sentence-transformers' MultipleNegativesRankingLoss.
import Rlx, { type Backend, type Batch, type Files, type Source } from "rlx";

export type Pair = [question: string, answer: string];

/** Cosines lie between -1 and 1, which is too narrow a range for logits. */
const SCALE = 20;

export interface Settings {
  backend?: Backend;
  epochs?: number;
  /** A larger batch has more wrong answers to tell apart, and so teaches more. */
  batchSize?: number;
  lr?: number;
}

/** Gives the tuned model's files. No two pairs should share an answer, which would count as wrong for each other. */
export async function tuneOnPairs(source: Source, pairs: Pair[], settings: Settings = {}): Promise<Files> {
  const { backend, epochs = 3, batchSize = 16, lr = 2e-5 } = settings;
  const rlx = await Rlx.init();
  using model = await rlx.loadTextModel(source, { backend });

  // Each batch is its questions and then their answers, so that one pass embeds both.
  function* batches(): Generator<Batch> {
    const shuffled = pairs.map((pair) => ({ pair, key: Math.random() })).sort((a, b) => a.key - b.key);
    for (let first = 0; first + 1 < shuffled.length; first += batchSize) {
      const own = shuffled.slice(first, first + batchSize).map(({ pair }) => pair);
      yield { x: model.preprocess([...own.map(([question]) => question), ...own.map(([, answer]) => answer)]) };
    }
  }

  const trainer = model.trainer({
    optimizer: "adamw",
    lr,
    loss(hidden, _, g, { attentionMask }) {
      const [questions, answers] = model.pool(hidden, attentionMask, { normalize: true }).chunk(2);
      const cosines = questions.matmul(answers.transpose(0, 1));
      // Each question's own answer is on the diagonal.
      return cosines.mul(SCALE).crossEntropy(g.arange(questions.shape[0]));
    },
  });
  await trainer.fit(batches, { epochs });
  return await model.exportFiles();
}
