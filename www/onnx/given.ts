// The files that the user has given for a model's inputs, and the list that shows them.
import type { OnnxPort, Tensor } from "rlx";
import { byId, element, smallButton, valueOf } from "../shared/dom.js";
import { type Picked, acceptDrops, pickFiles } from "../shared/files.js";
import { job, showStatus } from "../shared/job.js";
import { megabytes } from "../shared/numbers.js";
import { Refusal, isAbort, messageOf } from "../shared/remote.js";
import { takesPicture } from "./layout.js";
import type { PictureSettings } from "./picture.js";
import { pinSizes } from "./sizes.js";
import type { Given } from "./worker.js";

type JsonReader = (file: Blob, inputs: OnnxPort[], target?: string) => Promise<Record<string, Tensor>>;

const LARGEST_JSON = 200e6;
const PICTURE_NAME = /\.(a?png|jpe?g|gif|webp|avif|bmp|tiff?|hei[cf]|svg)$/i;
const THUMBNAIL_SIDE = 88;

let inputs: OnnxPort[] = [];
let given = new Map<string, Given & { thumbnail?: HTMLCanvasElement }>();
let readJson: JsonReader;

function thumbnailOf(bitmap: ImageBitmap): HTMLCanvasElement {
  const scale = THUMBNAIL_SIDE / Math.max(bitmap.width, bitmap.height);
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = element("canvas", { width, height, "aria-hidden": "true" });
  canvas.getContext("2d")!.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return canvas;
}

function pictureInput(target?: string): string {
  const wanted = inputs.filter(({ name }) => target === undefined || name === target);
  const fitting = wanted.filter(({ shape }) => takesPicture(shape));
  if (fitting.length === 1) return fitting[0].name;
  if (fitting.length > 1) throw new Error("several inputs take a picture, so choose it with the button of one");
  const shapes = wanted.map(({ name, shape }) => `"${name}" takes [${shape.join(", ")}]`).join(" and ");
  throw new Error(`a picture needs an input with 1 or 3 channels, a height and a width, but ${shapes}`);
}

async function read(file: File, target?: string): Promise<typeof given> {
  const bitmap = await createImageBitmap(file).catch(() => undefined);
  if (bitmap) {
    const thumbnail = thumbnailOf(bitmap);
    return new Map([[pictureInput(target), { fileName: file.name, picture: file, thumbnail }]]);
  }
  if (PICTURE_NAME.test(file.name)) throw new Error("this browser cannot read it as a picture");
  if (file.size > LARGEST_JSON) throw new Error(`it is over ${megabytes(LARGEST_JSON)}`);
  const tensors = Object.entries(await readJson(file, inputs, target));
  return new Map(tensors.map(([name, tensor]) => [name, { fileName: file.name, tensor }]));
}

/** Fails, and changes nothing, if the tensors disagree on a size. */
function use(next: typeof given): void {
  pinSizes(Object.fromEntries([...next].flatMap(([name, { tensor }]) => (tensor ? [[name, tensor.shape]] : []))));
  given = next;
  byId("given").replaceChildren(...inputs.map(itemOf));
  byId("picture-settings").hidden = ![...given.values()].some(({ picture }) => picture);
  byId("given-card").hidden = inputs.length === 0;
}

const add = (picked: Picked[], target?: string) =>
  job(async () => {
    for (const { file } of picked) {
      try {
        use(new Map([...given, ...(await read(file, target))]));
      } catch (error) {
        if (isAbort(error)) throw error;
        throw new Refusal(`${file.name} was not used: ${messageOf(error)}.`);
      }
      showStatus(`Read ${file.name}.`);
    }
  });

function itemOf({ name, dtype }: OnnxPort): HTMLElement {
  const own = given.get(name);
  const madeUp = dtype === "i32" ? "Made up: all 1" : "Made up: random, from 0 to 1";
  const source = own ? own.fileName + (own.tensor ? ` [${own.tensor.shape.join(", ")}]` : "") : madeUp;
  const choose = () => pickFiles({ single: true }, (picked) => add(picked, name));
  const remove = () => use(new Map([...given].filter(([key]) => key !== name)));
  return element(
    "li",
    { className: "row" },
    own?.thumbnail,
    element("span", {}, element("strong", {}, name), element("span", { className: "muted" }, source)),
    own && smallButton("Remove", remove, `Remove the file for ${name}`),
    smallButton("Choose a file", choose, `Choose a file for ${name}`),
  );
}

/** For a new model, whose inputs are all made up at first. */
export function showInputs(ports: OnnxPort[]): void {
  inputs = ports;
  use(new Map());
}

export function readGiven(): { given: Record<string, Given>; pictures: PictureSettings } {
  return {
    given: Object.fromEntries(
      [...given].map(([name, { fileName, picture, tensor }]) => [name, { fileName, picture, tensor }]),
    ),
    pictures: { fit: valueOf("fit"), scale: valueOf("scale") } as PictureSettings,
  };
}

export function acceptInputFiles(reader: JsonReader): void {
  readJson = reader;
  acceptDrops(byId("input-drop"), (picked) => add(picked));
}
