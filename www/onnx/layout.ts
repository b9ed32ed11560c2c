// Where a tensor that may be a picture has its channels, its rows and its columns.

export interface Layout {
  /** The axis of each. A tensor of one plane has none for the channels. */
  channels?: number;
  rows: number;
  columns: number;
}

const USUAL_CHANNELS = [1, 3, 4];
export const CHANNELS = /^(c|(num_)?channels?)$/i;

/** For a shape of three or four axes, of which a fourth is the batch. */
export function layoutOf(shape: (number | string)[]): Required<Layout> {
  const first = shape.length - 3;
  const isChannels = (size: number | string) =>
    typeof size === "number" ? USUAL_CHANNELS.includes(size) : CHANNELS.test(size);
  const isLast = isChannels(shape[first + 2]) && shape[first + 1] !== shape[first + 2];
  return isLast
    ? { rows: first, columns: first + 1, channels: first + 2 }
    : { channels: first, rows: first + 1, columns: first + 2 };
}

/** Gives a function from a channel, a row and a column of the first picture to its place among the elements. */
export function addressing(shape: number[], { channels, rows, columns }: Layout) {
  const strideOf = (axis?: number) => (axis === undefined ? 0 : shape.slice(axis + 1).reduce((a, b) => a * b, 1));
  const strides = [channels, rows, columns].map(strideOf);
  return (channel: number, row: number, column: number) =>
    channel * strides[0] + row * strides[1] + column * strides[2];
}

/** Whether an input could take a grey or a colour picture. With three axes, only fixed channels tell it from a sequence. */
export function takesPicture(shape: (number | string)[]): boolean {
  if (shape.length !== 3 && shape.length !== 4) return false;
  const channels = shape[layoutOf(shape).channels];
  return channels === 3 || (shape.length === 4 && (channels === 1 || typeof channels === "string"));
}
