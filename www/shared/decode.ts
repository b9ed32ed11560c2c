// From a text file's bytes to its text.
import iconv from "iconv-lite";
import { chardet } from "jschardet";

/** Given more legacy encodings to choose from, the detector takes a short Windows-1252 file for another. */
const ENCODINGS = ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252"];

/** Throws, with the reason, for what is not plain text. */
export function decodeText(bytes: Uint8Array): string {
  const { encoding } = chardet.detect(bytes, { includeEncodings: ENCODINGS, maxBytes: 2 ** 31, compatNames: false });
  // It names none for a file that starts like a binary one, as "BMW" starts like a bitmap.
  const text = iconv.decode(bytes, encoding ?? "utf-8");
  if (/^(%PDF-|\{\\rtf)/.test(text)) throw new Error("it is a formatted document; save it as plain text first");
  const head = text.slice(0, 4096).replace(/\0+$/, "");
  const odd = head.match(/(?![\t\n\v\f\r])[\p{Cc}\uFFFD]/gu)?.length ?? 0;
  if (odd > 1 + head.length / 50) throw new Error("it is not plain text");
  return text;
}
