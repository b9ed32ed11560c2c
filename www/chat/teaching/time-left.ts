// How long a teaching will still take, from the pace of its steps so far.
import { count } from "../../shared/numbers.js";

function roughly(seconds: number): string {
  if (seconds <= 10) return `${Math.max(1, Math.ceil(seconds))} s`;
  if (seconds <= 90) return `${5 * Math.round(seconds / 5)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 120 ? `${minutes} min` : count(Math.round(minutes / 60), "hour");
}

/** Times are in milliseconds. The first report includes compiling, so it sets the pace only until there is a second. */
export function timeLeft(firstStep: number, startedAt: number): (step: number, steps: number, now: number) => string {
  let since = { step: firstStep, time: startedAt };
  return (step, steps, now) => {
    const perStep = (now - since.time) / (step - since.step);
    if (since.step === firstStep) since = { step, time: now };
    return `about ${roughly((perStep * (steps - step)) / 1000)} left`;
  };
}
