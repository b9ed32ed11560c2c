import type { Backend } from "rlx";
import { NAMES, chosenBackends, seriesLabel, showBackendChoices } from "../shared/backends.js";
import { connect } from "../shared/connection.js";
import { byId, element, onSubmit, resultRow } from "../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../shared/files.js";
import { job, showStatus, start } from "../shared/job.js";
import { offerRecovery, withdraw } from "../shared/notices.js";
import { count, difference, duration, figure, megabytes } from "../shared/numbers.js";
import { Refusal, isAbort, isDeviceLost, messageOf } from "../shared/remote.js";
import { acceptInputFiles, readGiven, showInputs } from "./given.js";
import { showOutputs } from "./outputs.js";
import { readShapes, showSizeFields } from "./sizes.js";
import type { Api, Description, Request, Source, Timing } from "./worker.js";

interface Run {
  source: Source;
  request: Request;
  backends: Backend[];
  rows: Map<Backend, HTMLElement>;
  /** Why a backend's row has no figures. */
  problems: Map<Backend, string>;
  stopped: boolean;
  /** Whether the outputs on show are this run's. They come from the first backend that finishes. */
  hasOutputs: boolean;
}

let source: Source | undefined;
const worker = connect<Api>("onnx", (): unknown => source && worker.use(source));
const table = byId<HTMLTableElement>("results");
/** A run takes the place of the last only once it has something to show. */
let onShow: Run | undefined;
let runs = 0;

const listed = (backends: Backend[]) => new Intl.ListFormat("en").format(backends.map((backend) => NAMES[backend]));

function showModel(title: string, { inputs, outputs, operators }: Description): void {
  byId("name").textContent = title;
  for (const [id, tensors] of Object.entries({ inputs, outputs })) {
    byId(id).replaceChildren(
      ...tensors.map(({ name, shape, elementType }) => {
        const type = element("code", {}, `${elementType} [${shape.join(", ")}]`);
        return element("tr", {}, element("th", { scope: "row" }, name), element("td", {}, type));
      }),
    );
  }
  const uses = Object.entries(operators).sort(([, a], [, b]) => b - a);
  const nodes = uses.reduce((sum, [, times]) => sum + times, 0);
  byId("nodes").textContent = `${count(uses.length, "operator")} in ${count(nodes, "node")}`;
  byId("operators").replaceChildren(
    ...uses.map(([name, times]) => element("li", {}, name, element("span", { className: "muted" }, ` ×${times}`))),
  );
  showSizeFields(inputs);
  showInputs(inputs);
  withdraw("offer");
  if (onShow) showRun(onShow);
  byId("model").hidden = false;
}

const open = (picked: Picked[]) =>
  job(async () => {
    const models = picked.length === 1 ? picked : picked.filter(({ file }) => /\.onnx$/i.test(file.name));
    if (models.length !== 1) throw new Refusal(`Choose one .onnx file at a time. These files hold ${models.length}.`);
    const path = ({ file, folders }: Picked) => [...folders, file.name].join("/");
    const { name } = models[0].file;
    showStatus(`Reading ${name}…`);
    const next = { files: Object.fromEntries(picked.map((item) => [path(item), item.file])), file: path(models[0]) };
    const description = await worker.open(next);
    source = next;
    showModel(`${name}, ${megabytes(picked.reduce((sum, { file }) => sum + file.size, 0))}`, description);
    showStatus(`Loaded ${name}.`);
  });

/** Each input's shape, and its file if it has one. */
function inputsOf({ shapes, given }: Request): string {
  const fileOf = (name: string) => (Object.hasOwn(given, name) ? ` from ${given[name].fileName}` : "");
  const inputs = Object.entries(shapes).map(([name, shape]) => `${name} [${shape.join(", ")}]${fileOf(name)}`);
  return inputs.length > 0 ? `, with ${inputs.join(", ")}` : "";
}

/** What the results belong to. */
function captionOf(run: Run): string {
  const file = run.source === source ? run.source.file : `${run.source.file} (opened earlier)`;
  const unfinished = run.backends.filter((backend) => !run.rows.has(backend));
  const stopped = run.stopped && unfinished.length > 0 ? ` Stopped before ${listed(unfinished)} finished.` : "";
  return `${file}${inputsOf(run.request)}.${stopped}`;
}

function showRun(run: Run): void {
  if (onShow !== run) withdraw("offer");
  onShow = run;
  byId("about").textContent = captionOf(run);
  table.tBodies[0].replaceChildren(...run.rows.values());
  table.hidden = false;
  byId("answers-card").hidden = !run.hasOutputs;
}

function rowOf(backend: Backend, timing: Timing): HTMLElement {
  const times = [timing.loadMs, timing.firstMs, timing.ms].map(duration);
  return resultRow(table, seriesLabel(backend), [...times, figure(timing.largest), difference(timing.difference)]);
}

function showProblem(run: Run, backend: Backend, error: unknown): void {
  run.problems.set(backend, messageOf(error));
  run.rows.set(backend, resultRow(table, seriesLabel(backend), [], messageOf(error)));
  if (!onShow || onShow === run || isDeviceLost(error)) showRun(run);
  const again = () => job(() => measureEach([backend], run));
  if (isDeviceLost(error)) offerRecovery("The other results are kept.", `Run on ${NAMES[backend]} again`, again);
}

async function measureEach(backends: Backend[], run: Run): Promise<void> {
  for (const [done, backend] of backends.entries()) {
    showStatus(`Running on ${NAMES[backend]}…`, done / backends.length);
    try {
      const timing = await worker.time(backend, run.request);
      run.rows.set(backend, rowOf(backend, timing));
      if (!run.hasOutputs)
        showOutputs(timing.outputs, `${run.source.file} on ${NAMES[backend]}${inputsOf(run.request)}.`);
      run.hasOutputs = true;
      run.problems.delete(backend);
      showRun(run);
    } catch (error) {
      if (isAbort(error)) {
        run.stopped = true;
        if (onShow === run) showRun(run);
        throw error;
      }
      showProblem(run, backend, error);
    }
  }
  if (onShow !== run)
    throw new Error([...run.problems].map(([backend, text]) => `${NAMES[backend]}: ${text}`).join("\n"));
  if (run.problems.size > 0) showStatus(`The run failed on ${listed([...run.problems.keys()])}.`);
  else showStatus("Finished.", 1);
}

function runModel(): Promise<void> {
  const backends = chosenBackends();
  const run: Run = {
    source: source!,
    request: { run: ++runs, shapes: readShapes(), ...readGiven() },
    backends,
    rows: new Map(),
    problems: new Map(),
    stopped: false,
    hasOutputs: false,
  };
  return measureEach(backends, run);
}

onSubmit("form", () => job(runModel));
byId("choose").onclick = () => pickFiles({}, open);
acceptDrops(byId("drop"), open);
acceptInputFiles(worker.readJson);

await start(async () => {
  showBackendChoices(await worker.listBackends());
  showStatus("Choose a model to begin.");
});
