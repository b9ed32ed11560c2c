// Deep Q-learning with a replay buffer, and a second network that is called inside the loss to value what comes next.
import Rlx, { type Backend, type Layers, type Named, type Value } from "rlx";

/** States and actions are numbered from 0, and every episode starts in state 0. */
export interface Game {
  states: number;
  actions: number;
  play(state: number, action: number): { next: number; reward: number; done: boolean };
}

type Move = Record<"state" | "action" | "next" | "reward" | "discount", number>;

/** Gives the best action in each state. */
export async function trainDqn(game: Game, options: { backend?: Backend; steps?: number; random?: () => number } = {}) {
  const { backend, steps = 2000, random = Math.random } = options;
  const below = (limit: number) => Math.floor(random() * limit);
  const values = (state: Value, nn: Layers) =>
    nn.linear("out", nn.linear("hidden", state.oneHot(game.states), 32).relu(), game.actions);

  const rlx = await Rlx.init();
  using online = rlx.model(values, { input: [], dtype: "i32", backend, seed: 1 });
  using lagging = rlx.model(values, { input: [], dtype: "i32", backend: online.backend });
  const trainer = online.trainer({
    loss(q, { action, next, reward, discount }: Named<Value>) {
      const taken = q.gather(1, action.cast("i32").unsqueeze(1)).squeeze(1);
      return taken.huber(lagging.call(next.cast("i32")).max(1).mul(discount).add(reward));
    },
    optimizer: "adam",
    lr: 0.01,
  });
  const bestAction = async (state: number) => {
    const { data } = await online.predict({ data: [state], shape: [1] });
    return data.indexOf(Math.max(...data));
  };

  const replay: Move[] = [];
  let state = 0;
  for (let step = 0; step < steps; step++) {
    if (step % 20 === 0) lagging.setWeights(await online.weights());
    const action = random() < step / steps ? await bestAction(state) : below(game.actions);
    const { next, reward, done } = game.play(state, action);
    replay.push({ state, action, next, reward, discount: done ? 0 : 0.8 });
    state = done ? 0 : next;

    const moves = Array.from({ length: 32 }, () => replay[below(replay.length)]);
    const column = (key: keyof Move) => ({ data: moves.map((move) => move[key]), shape: [moves.length] });
    const y = {
      action: column("action"),
      next: column("next"),
      reward: column("reward"),
      discount: column("discount"),
    };
    await trainer.step(column("state"), y);
  }
  return await Promise.all(Array.from({ length: game.states }, (_, state) => bestAction(state)));
}
