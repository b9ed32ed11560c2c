export type ErrorCode =
  | "argument"
  | "shape"
  | "format"
  | "unsupported"
  | "unavailable"
  | "limit"
  | "network"
  | "device-lost"
  | "diverged"
  | "disposed";

/** Every failure is one of these. The message names the operation, shapes, tensor, file or limit at fault. */
export class RlxError extends Error {
  override name = "RlxError";
  code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }
}
