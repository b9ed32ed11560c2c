import type { Backend, KernelTime, ProfileRow, VisionSlug } from "rlx";
import { NAMES, chosenBackends, showBackendChoices, showBackendMenu } from "../shared/backends.js";
import { connect } from "../shared/connection.js";
import { bar, byId, element, onSubmit, valueOf } from "../shared/dom.js";
import { job, showStatus, start } from "../shared/job.js";
import { DEVICE_LOST, offerRecovery, showError, withdraw } from "../shared/notices.js";
import { count, duration, figure } from "../shared/numbers.js";
import { isAbort, isDeviceLost, messageOf } from "../shared/remote.js";
import { type Operation, operations, rate } from "./operations.js";
import type { Api, Timing } from "./worker.js";

interface Run {
  shrink: number;
  backends: Backend[];
  /** For each operation, each backend's timing or the reason that there is none. */
  outcomes: Map<Backend, Timing | string>[];
}

const worker = connect<Api>("operations");
/** A run takes the place of the last only once it has something to show. */
let onShow: Run | undefined;

function kernelBars(profile: KernelTime[], backend: Backend): HTMLElement[] {
  const sorted = profile.toSorted((a, b) => b.ms - a.ms);
  return sorted.map(({ kernel, ms }) => bar(kernel, ms / sorted[0].ms, duration(ms), backend));
}

const named = ({ layer, phase, kernel, ms }: ProfileRow): KernelTime => ({
  kernel: `${layer ? `${layer}, ` : ""}${phase}: ${kernel}`,
  ms,
});

function operationView(operation: Operation, results: Map<Backend, Timing | string>): HTMLElement {
  const timed = [...results].filter((entry): entry is [Backend, Timing] => typeof entry[1] !== "string");
  const least = Math.min(...timed.map(([, { ms }]) => ms));
  const bars = timed.map(([backend, { ms }]) => {
    const { value, unit } = rate(operation, ms);
    return bar(NAMES[backend], least / ms, `${figure(value)} ${unit} · ${duration(ms)}`, backend);
  });
  const problems = [...results].map(
    ([backend, result]) =>
      typeof result === "string" && element("p", { className: "bad" }, `${NAMES[backend]}: ${result}`),
  );
  const kernels = timed.flatMap(([backend, { profile }]) =>
    kernelBars(
      profile.map(({ kernel, ms }) => ({ kernel: `${NAMES[backend]} ${kernel}`, ms })),
      backend,
    ),
  );
  const shapes = operation.inputs.map((shape) => `(${shape.join(", ")})`).join(" and ");
  const profile = element("div", { className: "bars kernels" }, ...kernels);
  return element(
    "div",
    { className: "operation" },
    element("div", {}, element("h2", {}, operation.title), element("p", { className: "muted" }, shapes)),
    element(
      "div",
      { className: "stack" },
      results.size
        ? element("div", { className: "bars" }, ...bars)
        : element("p", { className: "muted" }, "Not run yet"),
      ...problems,
      timed.length > 0 && element("details", {}, element("summary", {}, "Kernels"), profile),
    ),
  );
}

function newRun(backends: Backend[]): Run {
  const shrink = Number(valueOf("size"));
  return { shrink, backends, outcomes: operations(shrink).map(() => new Map()) };
}

function showOperations({ shrink, outcomes }: Run): void {
  const views = operations(shrink).map((operation, i) => operationView(operation, outcomes[i]));
  byId("operations").replaceChildren(...views);
}

function showRun(run: Run, stopped = false): void {
  if (onShow !== run) {
    onShow = run;
    withdraw("offer");
    showOperations(run);
  }
  const { shrink, backends, outcomes } = run;
  const names = new Intl.ListFormat("en").format(backends.map((backend) => NAMES[backend]));
  const done = outcomes.reduce((sum, { size }) => sum + size, 0);
  const timings = `${stopped ? "stopped after " : ""}${done} of ${outcomes.length * backends.length} timings`;
  byId("about").textContent = `${shrink === 1 ? "Full" : "Small"} size, on ${names}: ${timings}.`;
  byId("about").hidden = false;
}

async function timeRemaining(run: Run): Promise<void> {
  const { shrink, backends, outcomes } = run;
  const cases = operations(shrink).flatMap((operation, index) =>
    backends.map((backend) => ({ operation, index, backend })),
  );
  for (const [done, { operation, index, backend }] of cases.entries()) {
    if (outcomes[index].has(backend)) continue;
    showStatus(`${operation.title} on ${NAMES[backend]}…`, done / cases.length);
    const outcome = await worker.time(index, shrink, backend).catch((error: unknown) => {
      if (isAbort(error) && onShow === run) showRun(run, true);
      if (isAbort(error) || isDeviceLost(error)) throw error;
      return messageOf(error);
    });
    outcomes[index].set(backend, outcome);
    showRun(run);
    byId("operations").children[index].replaceWith(operationView(operation, outcomes[index]));
  }
  showStatus("Finished.", 1);
}

/** Begins a run, or goes on with one after a lost device. */
function measure(run?: Run): Promise<void> {
  const recover = () => {
    showRun(run!);
    offerRecovery("The timings so far are kept.", "Continue", () => measure(run));
  };
  return job(() => timeRemaining((run ??= newRun(chosenBackends()))), recover);
}

async function profileStep(): Promise<void> {
  const slug = valueOf("model") as VisionSlug;
  const backend = valueOf("backend") as Backend;
  const batch = Number(valueOf("batch"));
  const subject = `${slug} with a batch of ${batch}, on ${NAMES[backend]}`;
  showStatus("Profiling…");
  byId("profiling").textContent = `Profiling ${subject}…`;
  try {
    const kernels = await worker.profileStep(slug, backend, batch);
    const total = kernels.reduce((sum, { ms }) => sum + ms, 0);
    byId("total").textContent = `${count(kernels.length, "kernel")}, ${duration(total)} in all, for ${subject}.`;
    byId("kernels").replaceChildren(...kernelBars(kernels.map(named), backend));
    showStatus("Ready.");
  } finally {
    byId("profiling").textContent = "";
  }
}

function profile(): Promise<void> {
  const again = { label: "Profile again", run: profile };
  return job(profileStep, () => showError(`${DEVICE_LOST} Nothing was lost with it.`, again));
}

onSubmit("form", measure);
onSubmit("profiler", profile);
byId("size").onchange = () => onShow || showOperations(newRun([]));
if (matchMedia("(pointer: coarse)").matches) byId<HTMLSelectElement>("size").value = "32";
showOperations(newRun([]));

await start(async () => {
  const statuses = await worker.listBackends();
  const models = await worker.listModels();
  showBackendChoices(statuses);
  showBackendMenu(statuses);
  byId("model").append(...models.map(({ slug, title }) => element("option", { value: slug }, title)));
  showStatus("Ready.");
});
