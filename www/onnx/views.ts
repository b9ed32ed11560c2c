// The ways to show one output: as values, as its best classes, as a picture, as a map of classes, or as sound.
import type { Tensor } from "rlx";
import { bar, element, smallButton } from "../shared/dom.js";
import { count, figure, percent, product } from "../shared/numbers.js";
import { type Layout, addressing, layoutOf } from "./layout.js";

export interface Output extends Tensor {
  name: string;
  /** Of its finite values. */
  least: number;
  most: number;
}

export interface View {
  title: string;
  /** Whether it can show this output at all, and whether it should at first. */
  fits(output: Output): boolean;
  suits(output: Output): boolean;
  show(output: Output): Node[];
}

const SHOWN_VALUES = 200;
const SHOWN_CLASSES = 5;
const SHOWN_EXAMPLES = 4;
/** A browser's canvas may be no larger. */
const LONGEST_SIDE = 8192;
const SHORTEST_SOUND = 2000;
const USUAL_RATE = 22050;

const note = (text: string) => element("p", { className: "muted" }, text);
const isFloat = ({ data }: Tensor) => data instanceof Float32Array;
const written = (tensor: Tensor, value: number) => String(isFloat(tensor) ? Number(value.toPrecision(5)) : value);
/** The sizes after the batch's that are not 1. */
const exampleSizes = ({ shape }: Tensor) => shape.slice(shape.length > 1 ? 1 : 0).filter((size) => size !== 1);
const isVectors = (output: Output) => isFloat(output) && output.data.length > 0 && exampleSizes(output).length === 1;

const values: View = {
  title: "Values",
  fits: () => true,
  suits: () => true,
  show(output) {
    const { data, shape } = output;
    const width = shape.at(-1) || 1;
    const items = Array.from(data.subarray(0, SHOWN_VALUES), (value, at) => {
      const gap = at === 0 ? "" : width > 1 && at % width === 0 ? "\n" : ", ";
      return gap + written(output, value);
    });
    const text = element("pre", { tabIndex: 0 }, items.join("") || "(no elements)");
    return data.length > SHOWN_VALUES
      ? [text, note(`The first ${SHOWN_VALUES} of ${count(data.length, "value")}.`)]
      : [text];
  },
};

function bestClasses(scores: Tensor["data"]): HTMLElement {
  const best = [...scores.keys()].sort((a, b) => scores[b] - scores[a]).slice(0, SHOWN_CLASSES);
  const list = Array.from(scores);
  const areShares = list.every((score) => score >= 0) && Math.abs(list.reduce((a, b) => a + b) - 1) < 1e-3;
  const weightOf = (score: number) => (areShares ? score : Math.exp(score - scores[best[0]]));
  const total = list.reduce((sum, score) => sum + weightOf(score), 0);
  const bars = best.map((at) => {
    const share = weightOf(scores[at]) / total;
    return bar(`Class ${at}`, share, percent(share, 1) + (areShares ? "" : ` (${figure(scores[at])})`));
  });
  return element("div", { className: "bars" }, ...bars);
}

const classes: View = {
  title: "Best classes",
  fits: (output) => isVectors(output) && output.data.every((score) => score < Infinity),
  // A classifier's second axis is its classes. A detector's scores are one for each box.
  suits: ({ name, shape }) => shape[1] > 1 && !/embed|hidden|feature|pool|box|detect/i.test(name),
  show(output) {
    const [width] = exampleSizes(output);
    const examples = output.data.length / width;
    const parts = Array.from({ length: Math.min(examples, SHOWN_EXAMPLES) }, (_, at) => [
      ...(examples > 1 ? [note(`Example ${at + 1} of ${examples}`)] : []),
      bestClasses(output.data.subarray(at * width, (at + 1) * width)),
    ]);
    return [...parts.flat(), note("Classes count from 0. Scores that do not add up to 1 go through a softmax.")];
  },
};

/** Three axes are a batch of planes, unless one of them has a colour picture's channels. */
function planesOf({ shape }: Tensor): (Layout & { depth: number; height: number; width: number }) | undefined {
  if (shape.length < 2 || shape.length > 4 || product(shape) === 0) return undefined;
  const hasChannels = shape.length === 4 || (shape.length === 3 && shape[layoutOf(shape).channels] === 3);
  const layout: Layout = hasChannels ? layoutOf(shape) : { rows: shape.length - 2, columns: shape.length - 1 };
  const [height, width] = [shape[layout.rows], shape[layout.columns]];
  if (Math.min(height, width) < 2 || Math.max(height, width) > LONGEST_SIDE) return undefined;
  return { ...layout, depth: layout.channels === undefined ? 1 : shape[layout.channels], height, width };
}

/** `colourOf` gets a function from a channel to its value at one pixel. */
function painted(output: Output, colourOf: (level: (channel: number) => number) => number[]): HTMLCanvasElement {
  const planes = planesOf(output)!;
  const { height, width } = planes;
  const address = addressing(output.shape, planes);
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let at = 0; at < width * height; at++) {
    const level = (channel: number) => output.data[address(channel, Math.floor(at / width), at % width)];
    image.data.set(colourOf(level), 4 * at);
  }
  const canvas = element("canvas", { width, height, className: "picture", role: "img", "aria-label": output.name });
  canvas.getContext("2d")!.putImageData(image, 0, 0);
  return canvas;
}

const picture: View = {
  title: "Picture",
  fits: (output) => [1, 3, 4].includes(planesOf(output)?.depth ?? 0),
  suits(output) {
    const { depth, height, width } = planesOf(output)!;
    const isNamedSo = /image|picture|mask|depth|alpha|matte/i.test(output.name);
    return Math.min(height, width) >= 8 && (output.shape.length === 4 || depth === 3 || isNamedSo);
  },
  show(output) {
    const { least, most } = output;
    const { depth } = planesOf(output)!;
    // A picture that overshoots its range a little still has that range.
    const top = [1, 255].find((usual) => least >= -0.25 * usual && most <= 1.25 * usual && most > 0.1 * usual);
    const [black, white] = top ? [0, top] : [least, most];
    const byteOf = (level: number) => (255 * (level - black)) / (white - black || 1);
    const channels = depth === 1 ? [0, 0, 0] : [0, 1, 2, 3].slice(0, depth);
    const canvas = painted(output, (level) => channels.map((channel) => byteOf(level(channel))));
    return [canvas, note(`The first picture, with ${figure(black)} as black and ${figure(white)} as white.`)];
  },
};

/** Neighbouring classes are far apart in hue, and class 0, which is usually the background, is dark. */
function colourOfClass(index: number): number[] {
  return [0, 2, 4].map((phase) => (index === 0 ? 32 : 150 + 100 * Math.cos(2.4 * index + (phase * Math.PI) / 3)));
}

const classMap: View = {
  title: "Class of each pixel",
  fits: (output) => (planesOf(output)?.depth ?? 0) > 1,
  suits: (output) =>
    Math.min(planesOf(output)!.height, planesOf(output)!.width) >= 16 && planesOf(output)!.depth <= 256,
  show(output) {
    const { depth, height, width } = planesOf(output)!;
    const pixels = new Map<number, number>();
    const canvas = painted(output, (level) => {
      let best = 0;
      for (let channel = 1; channel < depth; channel++) if (level(channel) > level(best)) best = channel;
      pixels.set(best, (pixels.get(best) ?? 0) + 1);
      return colourOfClass(best);
    });
    const commonest = [...pixels].sort(([, a], [, b]) => b - a).slice(0, 8);
    const key = commonest.map(([index, times]) => {
      const swatch = element("span", { className: "swatch" });
      swatch.style.background = `rgb(${colourOfClass(index).join(" ")})`;
      return element("li", {}, swatch, `Class ${index}: ${percent(times / (height * width))}`);
    });
    return [canvas, element("ul", { className: "plain chips" }, ...key)];
  },
};

let audio: AudioContext | undefined;

export function stopSound(): void {
  void audio?.close();
  audio = undefined;
}

function play(samples: Float32Array<ArrayBuffer>, sampleRate: number): void {
  stopSound();
  audio = new AudioContext();
  const buffer = new AudioBuffer({ length: samples.length, sampleRate });
  buffer.copyToChannel(samples, 0);
  const source = new AudioBufferSourceNode(audio, { buffer });
  source.connect(audio.destination);
  source.start();
}

function waveform(samples: Float32Array): HTMLCanvasElement {
  const [width, height] = [900, 120];
  const canvas = element("canvas", { width, height, className: "wave", role: "img", "aria-label": "The waveform" });
  const context = canvas.getContext("2d")!;
  context.fillStyle = getComputedStyle(document.body).getPropertyValue("--accent");
  for (let x = 0; x < width; x++) {
    const part = samples.subarray((x * samples.length) / width, ((x + 1) * samples.length) / width);
    const reach = Math.max(part.reduce((most, level) => Math.max(most, Math.abs(level)), 0) * height, 1);
    context.fillRect(x, (height - reach) / 2, 1, reach);
  }
  return canvas;
}

const sound: View = {
  title: "Sound",
  fits: (output) => isVectors(output) && exampleSizes(output)[0] >= SHORTEST_SOUND,
  suits: ({ name, least, most }) => /audio|wav|speech/i.test(name) || (least < 0 && least >= -1 && most <= 1),
  show(output) {
    const peak = Math.max(-output.least, output.most, 1);
    const samples = Float32Array.from(output.data.subarray(0, exampleSizes(output)[0]), (level) => level / peak || 0);
    const rate = element("input", {
      type: "number",
      min: "8000",
      max: "96000",
      required: true,
      value: `${USUAL_RATE}`,
    });
    const start = smallButton("Play", () => rate.reportValidity() && play(samples, rate.valueAsNumber));
    const field = element("label", { className: "field" }, "Samples a second", rate);
    return [
      waveform(samples),
      element("div", { className: "row player" }, field, start, smallButton("Silence", stopSound)),
    ];
  },
};

/** An output starts in the first that suits it. */
export const VIEWS = [sound, classes, picture, classMap, values];
