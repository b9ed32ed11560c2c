import type { Backend, VisionSlug } from "rlx";
import { NAMES, chosenBackends, showBackendChoices, showBackendMenu } from "../shared/backends.js";
import { bar, byId, element, valueOf } from "../shared/dom.js";
import { count, duration, figure } from "../shared/numbers.js";
import { connect, job, offerRecovery, onSubmit, showStatus } from "../shared/page.js";
import { isDeviceLost, messageOf } from "../shared/remote.js";
import { type Operation, operations, rate } from "./operations.js";
import type { Api, Profile, Timing } from "./worker.js";

const worker = connect<Api>("operations");
let shrink = 1;
/** For each operation, each backend's timing or the reason that there is none. */
let outcomes: Map<Backend, Timing | string>[] = [];
let stopped = false;

function kernelBars(profile: Profile, backend: Backend): HTMLElement[] {
  const sorted = profile.toSorted((a, b) => b.ms - a.ms);
  return sorted.map(({ kernel, ms }) => bar(kernel, ms / sorted[0].ms, duration(ms), backend));
}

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

function reset(): void {
  shrink = Number(valueOf("size"));
  outcomes = operations(shrink).map(() => new Map());
  byId("operations").replaceChildren(
    ...operations(shrink).map((operation, i) => operationView(operation, outcomes[i])),
  );
}

/** Measures whatever has no outcome yet, which is how a run goes on after a lost device. */
function measure(backends: () => Backend[]): Promise<void> {
  const recover = () => offerRecovery("The timings so far are kept.", "Continue", () => measure(backends));
  return job(async () => {
    const chosen = backends();
    const cases = operations(shrink).flatMap((operation, index) =>
      chosen.map((backend) => ({ operation, index, backend })),
    );
    stopped = false;
    for (const [done, { operation, index, backend }] of cases.entries()) {
      if (stopped) return showStatus("Stopped.");
      if (outcomes[index].has(backend)) continue;
      showStatus(`${operation.title} on ${NAMES[backend]}…`, done / cases.length);
      const outcome = await worker.time(index, shrink, backend).catch((error: unknown) => {
        if (isDeviceLost(error)) throw error;
        return messageOf(error);
      });
      byId("operations").children[index].replaceWith(operationView(operation, outcomes[index].set(backend, outcome)));
    }
    showStatus("Finished.", 1);
  }, recover);
}

function profile(): Promise<void> {
  return job(
    async () => {
      const backend = valueOf("backend") as Backend;
      byId("total").textContent = "Profiling…";
      byId("kernels").replaceChildren();
      try {
        const kernels = await worker.profileStep(valueOf("model") as VisionSlug, backend, Number(valueOf("batch")));
        const total = kernels.reduce((sum, { ms }) => sum + ms, 0);
        byId("total").textContent =
          `${count(kernels.length, "kernel")}, ${duration(total)} in all, on ${NAMES[backend]}.`;
        byId("kernels").replaceChildren(...kernelBars(kernels, backend));
      } catch (error) {
        byId("total").textContent = "";
        throw error;
      }
    },
    () => offerRecovery("Nothing was lost with it.", "Profile again", profile),
  );
}

onSubmit("form", () => {
  reset();
  return measure(chosenBackends);
});
onSubmit("profiler", profile);
byId("size").onchange = reset;
byId("stop").onclick = () => (stopped = true);
if (matchMedia("(pointer: coarse)").matches) byId<HTMLSelectElement>("size").value = "32";
reset();

await job(async () => {
  const statuses = await worker.listBackends();
  showBackendChoices(statuses);
  showBackendMenu(statuses);
  byId("model").append(
    ...(await worker.listModels()).map(({ slug, title }) => element("option", { value: slug }, title)),
  );
  showStatus("Ready.");
});
