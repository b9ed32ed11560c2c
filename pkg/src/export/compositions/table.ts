// The operations and layers that ONNX has no operator for, each written with others that it has.
import type { AttributesOf, InputsOf, Row, Trace } from "../../graph/trace.js";
import type { Value } from "../../graph/value.js";
import { ARITHMETIC } from "./arithmetic.js";
import { ATTENTION } from "./attention.js";
import { LAYERS } from "./layers.js";
import { LOSSES } from "./losses.js";

/** It must add the same rows whatever the sizes are, since a file serves them all. */
export type Composition<Name extends Row> = (
  trace: Trace,
  inputs: InputsOf<Name>,
  attributes: AttributesOf<Name>,
) => Value;
export type Compositions = { [Name in Row]?: Composition<Name> };

export const COMPOSITIONS: Compositions = { ...ARITHMETIC, ...ATTENTION, ...LAYERS, ...LOSSES };
