import { RlxError } from "../errors.js";

/** The error for something that a file cannot hold. */
export const refusal = (what: string): RlxError =>
  new RlxError("unsupported", `exportOnnx: ${what} cannot be written as ONNX`);
