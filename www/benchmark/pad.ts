// The drawing pad: strokes in, a digit laid out as MNIST's out.
import { element } from "../shared/dom.js";
import { PIXELS, SIDE } from "./data.js";

/** MNIST fits each digit in a box of this side, and puts its centre of mass in the middle of the frame. */
const BOX = 20;
const PEN = 22;
const ARROWS: Record<string, [number, number] | undefined> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

const blank = (side: number) =>
  element("canvas", { width: side, height: side }).getContext("2d", { willReadFrequently: true })!;

export function digitCanvas(pixels: Uint8Array): HTMLCanvasElement {
  const context = blank(SIDE);
  const image = context.createImageData(SIDE, SIDE);
  pixels.forEach((grey, i) => image.data.set([grey, grey, grey, 255], 4 * i));
  context.putImageData(image, 0, 0);
  return context.canvas;
}

/** Undefined when nothing is drawn. */
function toDigit(ink: CanvasRenderingContext2D): Uint8Array | undefined {
  const { width } = ink.canvas;
  const { data } = ink.getImageData(0, 0, width, width);
  let [left, right, top, bottom, mass, sumX, sumY] = [width, 0, width, 0, 0, 0, 0];
  for (let i = 0; i < width * width; i++) {
    const [x, y, weight] = [i % width, Math.floor(i / width), (data[4 * i] * data[4 * i + 3]) / 255];
    if (weight < 16) continue;
    [left, right, top, bottom] = [Math.min(left, x), Math.max(right, x), Math.min(top, y), Math.max(bottom, y)];
    [mass, sumX, sumY] = [mass + weight, sumX + x * weight, sumY + y * weight];
  }
  if (!mass) return undefined;
  const scale = BOX / (Math.max(right - left, bottom - top) + 1);
  const small = blank(SIDE);
  small.fillRect(0, 0, SIDE, SIDE);
  small.imageSmoothingQuality = "high";
  const [x, y] = [sumX, sumY].map((sum) => SIDE / 2 - (sum / mass) * scale);
  small.drawImage(ink.canvas, x, y, width * scale, width * scale);
  const grey = small.getImageData(0, 0, SIDE, SIDE).data;
  return Uint8Array.from({ length: PIXELS }, (_, i) => grey[4 * i]);
}

export class Pad {
  /** Apart from the visible canvas, which also shows the keyboard's pen. */
  readonly #ink: CanvasRenderingContext2D;
  readonly #canvas: HTMLCanvasElement;
  readonly #onChange: (digit: Uint8Array | undefined) => void;
  #at: [number, number];
  #down = false;

  constructor(canvas: HTMLCanvasElement, onChange: (digit: Uint8Array | undefined) => void) {
    this.#canvas = canvas;
    this.#onChange = onChange;
    this.#at = [canvas.width / 2, canvas.width / 5];
    this.#ink = Object.assign(blank(canvas.width), { strokeStyle: "#fff", lineWidth: PEN, lineCap: "round" });
    const point = ({ offsetX, offsetY }: PointerEvent) =>
      [offsetX, offsetY].map((offset) => (offset * canvas.width) / canvas.clientWidth) as [number, number];
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      [this.#at, this.#down] = [point(event), true];
      this.#moveTo(this.#at);
    };
    canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && this.#moveTo(point(event));
    canvas.onpointerup =
      canvas.onpointercancel =
      canvas.onblur =
        () => {
          this.#down = false;
          this.#paint();
        };
    canvas.onfocus = () => this.#paint();
    canvas.onkeydown = (event) => this.#onKey(event);
  }

  /** Clears the pad, and puts a digit on it if one is given. */
  show(pixels?: Uint8Array): void {
    const { width } = this.#canvas;
    this.#ink.clearRect(0, 0, width, width);
    if (pixels) this.#ink.drawImage(digitCanvas(pixels), 0, 0, width, width);
    this.#paint();
    this.#onChange(pixels);
  }

  #onKey(event: KeyboardEvent): void {
    const arrow = ARROWS[event.key];
    if (!arrow && event.key !== " ") return;
    event.preventDefault();
    if (!arrow) this.#down = !this.#down;
    const moved = this.#at.map((at, axis) => at + PEN * (arrow?.[axis] ?? 0));
    this.#moveTo(moved.map((at) => Math.max(0, Math.min(this.#canvas.width, at))) as [number, number]);
  }

  #moveTo(to: [number, number]): void {
    if (this.#down) {
      this.#ink.beginPath();
      this.#ink.moveTo(...this.#at);
      // A line of no length draws nothing, and a tap should leave a dot.
      this.#ink.lineTo(to[0] + 0.01, to[1]);
      this.#ink.stroke();
      this.#onChange(toDigit(this.#ink));
    }
    this.#at = to;
    this.#paint();
  }

  #paint(): void {
    const view = Object.assign(this.#canvas.getContext("2d")!, { strokeStyle: "#8ba4ff", lineWidth: 3 });
    view.clearRect(0, 0, this.#canvas.width, this.#canvas.height);
    view.drawImage(this.#ink.canvas, 0, 0);
    if (!this.#canvas.matches(":focus-visible")) return;
    view.beginPath();
    view.arc(...this.#at, PEN / 2, 0, 2 * Math.PI);
    view.stroke();
  }
}
