// How long a teaching will still take, from the pace of its steps so far.
import { count } from "../../shared/numbers.js";

function roughly(seconds: number): string {
  if (seconds <= 10) return `${Math.max(1, Math.ceil(seconds))} s`;
  if (seconds <= 90) return `${5 * Math.round(seconds / 5)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 120 ? `${minutes} min` : count(Math.round(minutes / 60), "hour");
}

/** `now` is in milliseconds. The first step includes reading the examples and compiling, so it is not counted. */
export function timeLeft(): (step: number, steps: number, now: number) => string {
  let first: { step: number; time: number } | undefined;
  return (step, steps, now) => {
    first ??= { step, time: now };
    if (step === first.step) return "working out the time left";
    const perStep = (now - first.time) / (step - first.step);
    return `about ${roughly((perStep * (steps - step)) / 1000)} left`;
  };
}
