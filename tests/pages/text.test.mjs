// The Search page's reading of text files, without a browser.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { ROOT } from "../../scripts/shell.mjs";

const [{ text: code }] = buildSync({
  entryPoints: [join(ROOT, "www/search/text.ts")],
  format: "esm",
  write: false,
}).outputFiles;
const { decodeText, splitPassages } = await import(`data:text/javascript,${encodeURIComponent(code)}`);

const PASSAGES = ["The café’s pie costs €5.", "Zoë bought two."];
const TEXT = `${PASSAGES.join("\n\n")}\n`;
const utf16 = (text) => Buffer.from(text, "utf16le");
const windows = (text) => Buffer.from(text.replace("’", "\x92").replace("€", "\x80"), "latin1");

const SAVED_AS = {
  "UTF-8": Buffer.from(TEXT),
  "UTF-8 with a byte order mark": Buffer.from(`\uFEFF${TEXT}`),
  "UTF-16LE": utf16(`\uFEFF${TEXT}`),
  "UTF-16BE": utf16(`\uFEFF${TEXT}`).swap16(),
  "UTF-16LE without a mark": utf16(TEXT),
  "UTF-16BE without a mark": utf16(TEXT).swap16(),
  "UTF-32": Buffer.from(Uint32Array.from(`\uFEFF${TEXT}`, (letter) => letter.codePointAt(0)).buffer),
  "Windows-1252": windows(TEXT),
  "Windows-1252 added to UTF-8": Buffer.concat([Buffer.from(`${PASSAGES[0]}\n`), windows(PASSAGES[1])]),
  CRLF: Buffer.from(TEXT.replaceAll("\n", "\r\n")),
  CR: Buffer.from(TEXT.replaceAll("\n", "\r")),
  "empty lines and trailing spaces": Buffer.from(`\n\n${TEXT.replaceAll("\n", " \t\n\n")}---\n`),
  "decomposed accents": Buffer.from(TEXT.normalize("NFD")),
  "terminal colours": Buffer.from(`\x1b[1;31m${TEXT}\x1b[0m`),
};
for (const [name, bytes] of Object.entries(SAVED_AS)) {
  test(`reads ${name}`, () => assert.deepEqual(splitPassages(decodeText(bytes)), PASSAGES));
}

test("refuses what is not plain text", () => {
  assert.throws(() => decodeText(Uint8Array.from({ length: 999 }, (_, i) => i * 37)), /not plain text/);
  assert.throws(() => decodeText(Buffer.from("%PDF-1.7\n")), /save it as plain text/);
});

test("joins a wrapped paragraph, and keeps a list's lines apart", () => {
  const wrapped = ["This paragraph was wrapped by an editor somewhere near the", "sixtieth column."];
  const list = ["Buy a present for the neighbours before the end of the week", "Call the dentist"];
  assert.deepEqual(splitPassages(`${wrapped.join("\n")}\n\n${list.join("\n")}`), [wrapped.join(" "), ...list]);
});

test("cuts long text at sentences, and loses none of it", () => {
  const long = "One more sentence goes here. ".repeat(100).trim();
  const passages = splitPassages(long);
  assert.ok(passages.every((text) => text.length <= 600 && text.endsWith(".")));
  assert.equal(passages.join(" "), long);
  const unbroken = `a${"𠀋".repeat(700)}`;
  assert.ok(splitPassages(unbroken).every((text) => text.isWellFormed()));
  assert.equal(splitPassages(unbroken).join(""), unbroken);
});
