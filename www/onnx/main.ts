import type { Backend } from "rlx";
import { NAMES, chosenBackends, seriesLabel, showBackendChoices } from "../shared/backends.js";
import { connect } from "../shared/connection.js";
import { byId, element, onSubmit, resultRow } from "../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../shared/files.js";
import { job, showStatus, start } from "../shared/job.js";
import { offerRecovery, withdraw } from "../shared/notices.js";
import { count, difference, duration, figure, megabytes } from "../shared/numbers.js";
import { Refusal, isAbort, isDeviceLost, messageOf } from "../shared/remote.js";
import type { Api, Description, Shapes, Source } from "./worker.js";

interface Run {
  shapes: Shapes;
  rows: Map<Backend, HTMLElement>;
}

let source: Source | undefined;
const worker = connect<Api>("onnx", (): unknown => source && worker.use(source));
const table = byId<HTMLTableElement>("results");
/** A run takes the place of the last only once it has something to show. */
let onShow: Run | undefined;
/** For each input, each axis's fixed size or the field that sets it. Axes with one name share a field. */
let axes = new Map<string, (number | HTMLInputElement)[]>();

/** A first guess, from the axis's place: batch first, and images as channels, height and width. */
function usualSize(axis: number, rank: number): number {
  if (axis === 0) return 1;
  if (rank === 4) return axis === 1 ? 3 : 224;
  return 32;
}

function showSizeFields(inputs: Description["inputs"]): void {
  const fields = new Map<string, HTMLInputElement>();
  axes = new Map(
    inputs.map(({ name, shape }) => [
      name,
      shape.map((size, axis) => {
        if (typeof size === "number") return size;
        const label = size && size !== "?" ? size : `${name}, axis ${axis}`;
        const value = String(usualSize(axis, shape.length));
        if (!fields.has(label))
          fields.set(label, element("input", { type: "number", min: "1", required: true, value }));
        return fields.get(label)!;
      }),
    ]),
  );
  const labels = [...fields].map(([label, input]) => element("label", { className: "field" }, label, input));
  byId("sizes").replaceChildren(...labels);
  byId("sizes").hidden = !fields.size;
}

function readShapes(): Shapes {
  const sizeOf = (axis: number | HTMLInputElement) => (typeof axis === "number" ? axis : axis.valueAsNumber);
  return Object.fromEntries([...axes].map(([name, shape]) => [name, shape.map(sizeOf)]));
}

function showModel(title: string, { inputs, outputs, operators }: Description): void {
  byId("name").textContent = title;
  for (const [id, tensors] of Object.entries({ inputs, outputs })) {
    byId(id).replaceChildren(
      ...tensors.map(({ name, shape, dtype }) => {
        const type = element("code", {}, `${dtype} [${shape.join(", ")}]`);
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
  onShow = undefined;
  withdraw("offer");
  table.hidden = true;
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

function showRun(run: Run): void {
  if (onShow !== run) withdraw("offer");
  onShow = run;
  const inputs = Object.entries(run.shapes).map(([name, shape]) => `${name} [${shape.join(", ")}]`);
  byId("about").textContent = inputs.length ? `With ${inputs.join(", ")}.` : "";
  table.tBodies[0].replaceChildren(...run.rows.values());
  table.hidden = false;
}

async function measure(backend: Backend, shapes: Shapes): Promise<HTMLElement> {
  const timing = await worker.time(backend, shapes);
  const times = [timing.loadMs, timing.firstMs, timing.ms].map(duration);
  return resultRow(table, seriesLabel(backend), [...times, figure(timing.largest), difference(timing.difference)]);
}

async function measureEach(backends: Backend[], run: Run): Promise<void> {
  const problems: string[] = [];
  for (const [done, backend] of backends.entries()) {
    showStatus(`Running on ${NAMES[backend]}…`, done / backends.length);
    try {
      run.rows.set(backend, await measure(backend, run.shapes));
      showRun(run);
    } catch (error) {
      if (isAbort(error)) throw error;
      problems.push(`${NAMES[backend]}: ${messageOf(error)}`);
      run.rows.set(backend, resultRow(table, seriesLabel(backend), [], messageOf(error)));
      if (!onShow || onShow === run || isDeviceLost(error)) showRun(run);
      const again = () => job(() => measureEach([backend], run));
      if (isDeviceLost(error)) offerRecovery("The other results are kept.", `Run on ${NAMES[backend]} again`, again);
    }
  }
  if (onShow !== run) throw new Error(problems.join("\n"));
  showStatus("Finished.", 1);
}

onSubmit("form", () => job(() => measureEach(chosenBackends(), { shapes: readShapes(), rows: new Map() })));
byId("choose").onclick = () => pickFiles({}, open);
acceptDrops(byId("drop"), open);

await start(async () => {
  showBackendChoices(await worker.listBackends());
  showStatus("Choose a model to begin.");
});
