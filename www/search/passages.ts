// From a text file's bytes to passages.

/** Characters. Well inside the 256 tokens that the model reads, for English. */
const LONGEST_PASSAGE = 600;
/** A line this long that stops in mid-sentence was probably wrapped by an editor. */
const WRAPPED_LINE = 45;

const startsWith = (bytes: Uint8Array, ...start: number[]) => start.every((byte, i) => bytes[i] === byte);

function decodeUtf32(bytes: Uint8Array, littleEndian: boolean): string {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  return Array.from({ length: bytes.length >> 2 }, (_, i) => {
    const point = view.getUint32(4 * i, littleEndian);
    return String.fromCodePoint(point > 0x10ffff ? 0xfffd : point);
  }).join("");
}

/** Without a byte order mark, UTF-16 shows by the zero half of its spaces, digits and Latin letters. */
function utf16Order(bytes: Uint8Array): string | undefined {
  if (startsWith(bytes, 0xff, 0xfe)) return "utf-16le";
  if (startsWith(bytes, 0xfe, 0xff)) return "utf-16be";
  const head = bytes.subarray(0, 4096);
  const zeros = [0, 0];
  head.forEach((byte, i) => (zeros[i % 2] += Number(byte === 0)));
  const [fewer, more] = [Math.min(...zeros), Math.max(...zeros)];
  if (more < head.length / 20 || fewer > more / 4) return undefined;
  return zeros[1] > zeros[0] ? "utf-16le" : "utf-16be";
}

/** Line by line, since a file that two programs have written to may hold both. */
function decodeUtf8OrWindows(bytes: Uint8Array): string {
  const [utf8, windows] = [new TextDecoder("utf-8", { fatal: true }), new TextDecoder("windows-1252")];
  const lines = [];
  for (let start = 0; start < bytes.length;) {
    const end = bytes.indexOf(0x0a, start) + 1 || bytes.length;
    const line = bytes.subarray(start, end);
    try {
      lines.push(utf8.decode(line));
    } catch {
      // Streaming keeps Node off a shortcut that reads this encoding as Latin-1.
      lines.push(windows.decode(line, { stream: true }));
    }
    start = end;
  }
  return lines.join("");
}

function decode(bytes: Uint8Array): string {
  if (startsWith(bytes, 0xff, 0xfe, 0, 0)) return decodeUtf32(bytes, true);
  if (startsWith(bytes, 0, 0, 0xfe, 0xff)) return decodeUtf32(bytes, false);
  const order = utf16Order(bytes);
  return order ? new TextDecoder(order).decode(bytes) : decodeUtf8OrWindows(bytes);
}

/** Throws, with the reason, for what is not plain text. */
export function decodeText(bytes: Uint8Array): string {
  const text = decode(bytes);
  if (/^(%PDF-|\{\\rtf)/.test(text)) throw new Error("it is a formatted document; save it as plain text first");
  const head = text.slice(0, 4096).replace(/\0+$/, "");
  const odd = head.match(/(?![\t\n\v\f\r])[\p{Cc}\uFFFD]/gu)?.length ?? 0;
  if (odd > 1 + head.length / 50) throw new Error("it is not plain text");
  return text;
}

/** A block is one wrapped paragraph, or else a list with a passage on each line. */
function paragraphsOf(block: string): string[] {
  const lines = block
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
  const isItem = (line: string) => /^([-*•]|\d+[.)])\s/.test(line);
  const unfinished = (line: string) => line.length >= WRAPPED_LINE && !/[.!?…。！？]["'”’)]*$/.test(line);
  // A list's lines start afresh, where a wrapped sentence mostly goes on in lower case.
  const wraps = lines.filter((line, i) => i > 0 && unfinished(lines[i - 1]) && /^\p{Ll}/u.test(line)).length;
  if (3 * wraps < lines.length - 1) return lines;
  return lines
    .map((line) => (isItem(line) ? `\n${line}` : line))
    .join(" ")
    .split("\n")
    .map((text) => text.trim());
}

/** Cuts at the last end of a sentence that fits, failing that at a space, failing that anywhere. */
function* pieces(paragraph: string): Generator<string> {
  for (let start = 0; start < paragraph.length;) {
    const window = paragraph.slice(start, start + LONGEST_PASSAGE);
    const fits = start + window.length === paragraph.length;
    const cut = /^.{100,}(?:[.!?…]["'”’)]* |[。！？])/s.exec(window) ?? /^.{100,} /s.exec(window);
    const piece = fits ? window : (cut?.[0] ?? window.replace(/[\uD800-\uDBFF]$/, ""));
    yield piece.trim();
    start += piece.length;
  }
}

export function splitPassages(text: string): string[] {
  return (
    text
      .normalize("NFC")
      // eslint-disable-next-line no-control-regex -- a terminal's colour codes, in a saved log
      .replace(/\x1b\[[\d;]*[A-Za-z]/g, "")
      // \r\r\n is what writing CRLF text through a Windows text stream leaves.
      .replace(/\r{0,2}\n|[\r\v\u0085\u2028]/g, "\n")
      .replace(/[\f\u2029]/g, "\n\n")
      .replace(/(?![\t\n])[\p{Cc}\uFEFF\u200B\u00AD]/gu, "")
      .replace(/[^\S\n]+/g, " ")
      .split(/\n ?\n/)
      .flatMap(paragraphsOf)
      .flatMap((paragraph) => [...pieces(paragraph)])
      .filter((passage) => /[\p{L}\p{N}]/u.test(passage))
  );
}
