// Every operator that can be imported. docs/onnx.md lists the same.
import type { Operator } from "../call.js";
import { ACTIVATIONS } from "./activations.js";
import { ATTENTION } from "./attention.js";
import { BITWISE } from "./bitwise.js";
import { CONTROL } from "./control.js";
import { ELEMENTWISE } from "./elementwise.js";
import { FOURIER } from "./fourier.js";
import { FUSED_ATTENTION } from "./fused-attention.js";
import { FUSED } from "./fused.js";
import { AFFINE_GRID, GRID_SAMPLE } from "./grid-sample.js";
import { INDEXING } from "./indexing.js";
import { LAYERS } from "./layers.js";
import { MOVEMENT } from "./movement.js";
import { QUANTISED } from "./quantised.js";
import { RANDOM } from "./random.js";
import { RECURRENT } from "./recurrent.js";
import { REDUCTIONS } from "./reductions.js";
import { RESIZES } from "./resize.js";
import { ROI_ALIGN } from "./roi-align.js";
import { SELECTION } from "./selection.js";
import { SEQUENCES } from "./sequences.js";
import { SHAPES } from "./shapes.js";
import { TRIGONOMETRY } from "./trigonometry.js";
import { WINDOWS } from "./windows.js";

/** Never traced: its value joins the initialisers when the model is loaded. */
const CONSTANT: Omit<Operator, "build"> = {
  inputs: [0, 0],
  attributes: { value: "tensor", value_float: "float", value_floats: "floats", value_int: "int", value_ints: "ints" },
};

export const OPERATORS = new Map(
  Object.entries({
    ...ELEMENTWISE,
    ...BITWISE,
    ...TRIGONOMETRY,
    ...ACTIVATIONS,
    ...SHAPES,
    ...RANDOM,
    ...MOVEMENT,
    ...INDEXING,
    ...REDUCTIONS,
    ...LAYERS,
    ...WINDOWS,
    ...RECURRENT,
    ...ATTENTION,
    ...FUSED,
    ...FUSED_ATTENTION,
    ...RESIZES,
    ...FOURIER,
    ...CONTROL,
    ...SELECTION,
    ...SEQUENCES,
    ...QUANTISED,
    AffineGrid: AFFINE_GRID,
    GridSample: GRID_SAMPLE,
    RoiAlign: ROI_ALIGN,
  }),
);

export const declarationOf = (op: string): Omit<Operator, "build"> | undefined =>
  op === "Constant" ? CONSTANT : OPERATORS.get(op);
