// The rows that become ONNX operators. The others are in ../compositions.
import type { Calls } from "../../generated/relaxed.js";
import type { AttributesOf, Row } from "../../graph/trace.js";
import type { Builder, Wire } from "../builder.js";
import type { Owner } from "../weights.js";
import { ELEMENTWISE } from "./elementwise.js";
import { LAYERS } from "./layers.js";
import { MOVEMENT } from "./movement.js";
import { REDUCTIONS } from "./reductions.js";
import { RESIZING } from "./resizing.js";
import { WINDOWS } from "./windows.js";

export interface Operand extends Wire {
  shape: number[];
  /** Whether it is an input or a constant, whose indices Rlx checks where it clamps computed ones. */
  isGiven: boolean;
}

export interface Context {
  /** The shape and the type of each of the row's results, and of the first. */
  results: Pick<Operand, "shape" | "type">[];
  result: Pick<Operand, "shape" | "type">;
  owner: Owner;
}

/**
 * Adds a row's nodes. What it gives is cast to the results' types. A size may go into a constant, which becomes a
 * formula if it varies; one that goes into an attribute, or decides which nodes there are, pins its axis.
 */
export type Translation<Name extends Row> = (
  b: Builder,
  inputs: Calls<Operand>[Name]["inputs"],
  attributes: AttributesOf<Name>,
  context: Context,
) => Wire | Wire[];

export type Translations = { [Name in Row]?: Translation<Name> };

export const TRANSLATIONS: Translations = {
  ...ELEMENTWISE,
  ...LAYERS,
  ...MOVEMENT,
  ...REDUCTIONS,
  ...RESIZING,
  ...WINDOWS,
};
