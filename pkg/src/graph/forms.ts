// PyTorch's positional forms of calls that take a list or options here. The types do not offer them, but JavaScript
// lets them through, and they would otherwise mean something else.
import * as check from "../check.js";
import { type Form, warnOnce } from "../ignored.js";

/** `flip(0, 1)` as `flip([0, 1])`. */
const list: Form = (given) => (given.length > 1 && given.every((item) => typeof item === "number") ? [given] : given);

const isValue = (given: unknown) =>
  typeof given === "object" && given !== null && "dtype" in given && "matmul" in given;

/** The arguments from position `first` on as options, when the one there is an optional Value. null is Python's None. */
function options(first: number, order: string): Form {
  const names = order.split(" ");
  return (given) => {
    const rest = given.slice(first);
    if (!isValue(rest[0]) && !(rest.length > 1 && (rest[0] ?? undefined) === undefined)) return given;
    const named = Object.fromEntries(names.map((name, at) => [name, rest[at] ?? undefined]));
    return [...given.slice(0, first), named, ...rest.slice(names.length)];
  };
}

const convolution = options(1, "bias stride padding dilation groups");
const transposed = options(1, "bias stride padding outputPadding groups dilation");

/** `normalize(2, axis)` as `normalize(axis)`. */
const normalize: Form = (given) => {
  if (given[1] === undefined) return given;
  check.expect(given[0] === 2, "normalize: the p of (p, axis)", "2", given[0]);
  return given.slice(1);
};

/** `mse(y, "sum")` as `mse(y, { reduction: "sum" })`. */
const reduction: Form = ([targets, second, ...rest]) => [
  targets,
  typeof second === "string" ? { reduction: second } : second,
  ...rest,
];

/** For a call whose later arguments are all numbers. It goes on without them if they are something else. */
export const numbersAfter =
  (first: number, call: string): Form =>
  (given) => {
    if (given.slice(first).every((item) => item === undefined || typeof item === "number")) return given;
    warnOnce(`${call} takes only numbers there, and ignores the rest`);
    return given.slice(0, first);
  };

export const FORMS = {
  softplus: numbersAfter(0, "softplus(beta, threshold)"),
  crossEntropy: options(1, "weight"),
  mse: reduction,
  binaryCrossEntropy: reduction,
  reshape: list,
  permute: list,
  expand: list,
  flip: list,
  tile: list,
  normalize,
  conv1d: convolution,
  conv2d: convolution,
  convTranspose1d: transposed,
  convTranspose2d: transposed,
  layerNorm: options(0, "weight bias eps"),
  rmsNorm: options(0, "weight eps"),
  attention: options(2, "mask dropout causal scale"),
};
