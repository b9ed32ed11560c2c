import type { Backend } from "rlx";
import { NAMES, chosenBackends, seriesLabel, showBackendChoices } from "../shared/backends.js";
import { byId, element, resultRow } from "../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../shared/files.js";
import { count, difference, duration, figure, megabytes } from "../shared/numbers.js";
import { clearErrors, connect, job, offerRecovery, onSubmit, showStatus } from "../shared/page.js";
import { isDeviceLost, messageOf } from "../shared/remote.js";
import type { Api, Description, Shapes } from "./worker.js";

const worker = connect<Api>("onnx");
const table = byId<HTMLTableElement>("results");
const rows = new Map<Backend, HTMLElement>();
/** For each input, each axis's fixed size or the field that sets it. Axes with one name share a field. */
let axes = new Map<string, (number | HTMLInputElement)[]>();
let stopped = false;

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
  table.hidden = true;
  byId("model").hidden = false;
}

const open = (picked: Picked[]) =>
  job(async () => {
    clearErrors();
    const models = picked.length === 1 ? picked : picked.filter(({ file }) => /\.onnx$/i.test(file.name));
    if (models.length !== 1) throw new Error(`Choose one .onnx file at a time. These files hold ${models.length}.`);
    const path = ({ file, folders }: Picked) => [...folders, file.name].join("/");
    const { name } = models[0].file;
    showStatus(`Reading ${name}…`);
    const description = await worker.open(
      Object.fromEntries(picked.map((item) => [path(item), item.file])),
      path(models[0]),
    );
    showModel(`${name}, ${megabytes(picked.reduce((sum, { file }) => sum + file.size, 0))}`, description);
    showStatus(`Loaded ${name}.`);
  });

async function measure(backend: Backend, shapes: Shapes): Promise<HTMLElement> {
  try {
    const timing = await worker.time(backend, shapes);
    const times = [timing.loadMs, timing.firstMs, timing.ms].map(duration);
    return resultRow(table, seriesLabel(backend), [...times, figure(timing.largest), difference(timing.difference)]);
  } catch (error) {
    const again = () => job(() => measureEach([backend], shapes));
    if (isDeviceLost(error)) offerRecovery("The other results are kept.", `Run on ${NAMES[backend]} again`, again);
    return resultRow(table, seriesLabel(backend), [], messageOf(error));
  }
}

async function measureEach(backends: Backend[], shapes: Shapes): Promise<void> {
  stopped = false;
  for (const [done, backend] of backends.entries()) {
    if (stopped) return showStatus("Stopped.");
    showStatus(`Running on ${NAMES[backend]}…`, done / backends.length);
    rows.set(backend, await measure(backend, shapes));
    table.tBodies[0].replaceChildren(...rows.values());
    table.hidden = false;
  }
  showStatus("Finished.", 1);
}

onSubmit("form", () =>
  job(() => {
    rows.clear();
    table.hidden = true;
    return measureEach(chosenBackends(), readShapes());
  }),
);
byId("stop").onclick = () => (stopped = true);
byId("choose").onclick = () => pickFiles({}, open);
acceptDrops(byId("drop"), open);

await job(async () => {
  showBackendChoices(await worker.listBackends());
  showStatus("Choose a model to begin.");
});
