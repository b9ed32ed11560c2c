// The Search page's reading of text files, without a browser.
import assert from "node:assert/strict";
import { test } from "node:test";
import { importFromPages } from "./modules.mjs";

const { decodeText, splitPassages } = await importFromPages("shared/decode.ts", "search/passages.ts");
const textsOf = (text) => splitPassages(text).map((passage) => passage.text);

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
  "UTF-32 without a mark": Buffer.from(Uint32Array.from(TEXT, (letter) => letter.codePointAt(0)).buffer),
  CRLF: Buffer.from(TEXT.replaceAll("\n", "\r\n")),
  CR: Buffer.from(TEXT.replaceAll("\n", "\r")),
  "empty lines and trailing spaces": Buffer.from(`\n\n${TEXT.replaceAll("\n", " \t\n\n")}---\n`),
  "decomposed accents": Buffer.from(TEXT.normalize("NFD")),
  "terminal colours": Buffer.from(`\x1b[1;31m${TEXT}\x1b[0m`),
};
for (const [name, bytes] of Object.entries(SAVED_AS)) {
  test(`reads ${name}`, () => assert.deepEqual(textsOf(decodeText(bytes)), PASSAGES));
}

test("reads short files, late accents, and text that starts like a binary file", () => {
  const late = `${"Plain words. ".repeat(30_000)}Zoë`;
  for (const text of ["Zoë", "Mañana será otro día", "It costs £5, naïvely", late]) {
    assert.ok(decodeText(windows(text)) === text && decodeText(Buffer.from(text)) === text, text.slice(-20));
  }
  assert.equal(decodeText(Buffer.from("BMW’s cars")), "BMW’s cars");
});

test("refuses what is not plain text", () => {
  assert.throws(() => decodeText(Uint8Array.from({ length: 999 }, (_, i) => i * 37)), /not plain text/);
  assert.throws(() => decodeText(Buffer.from("%PDF-1.7\n")), /save it as plain text/);
});

test("joins a wrapped paragraph, and keeps a list's lines apart", () => {
  const wrapped = ["This paragraph was wrapped by an editor somewhere near the", "sixtieth column."];
  const list = ["Buy a present for the neighbours before the end of the week", "Call the dentist"];
  assert.deepEqual(textsOf(`${wrapped.join("\n")}\n\n${list.join("\n")}`), [wrapped.join(" "), ...list]);
});

const PROSE = [
  "In the spring of that year the King received the ambassadors of France and Spain, who had come to London to ask for " +
    "peace. He kept them waiting for nine days. When at last they were let in, Lord Burghley read them a list of demands.",
  "They left the next morning for Dover, and the war went on for another eleven years, as everyone had said it would.",
];
const wrap = (text, columns) => text.replace(new RegExp(`(.{1,${columns}})(?: |$)`, "g"), "$1\n").trim();

test("joins paragraphs that are wrapped at any width from 30 columns", () => {
  for (let columns = 30; columns <= 120; columns++) {
    assert.deepEqual(textsOf(PROSE.map((text) => wrap(text, columns)).join("\n\n")), PROSE, `${columns} columns`);
  }
});

test("joins lines that break before a capital or a number", () => {
  for (const text of [
    "The King received the ambassadors of\nFrance and Spain",
    "The treaty was signed in the presence of King\nPhilip and his whole court.",
    "b) It is released under the terms that are in section\n7. No others apply.",
  ]) {
    assert.deepEqual(textsOf(text), [text.replace("\n", " ")]);
  }
});

test("a short line that ends a sentence ends a wrapped paragraph", () => {
  assert.deepEqual(textsOf(PROSE.map((text) => wrap(text, 65)).join("\n")), PROSE);
});

test("keeps one item a line apart", () => {
  for (const list of [
    ["Fruit", "apples", "pears", "plums."],
    ["buy more coffee for the office", "call the dentist about Monday", "renew the parking permit online"],
    ["Buy more coffee for the office", "Call the dentist about Monday", "Renew the parking permit online"],
    ["The first train leaves at six in the morning.", "The last train comes back just after midnight."],
    [
      "How do I reset the password of my account?",
      "Where is the nearest branch of the bank",
      "Can I pay by card?",
      "Why?",
    ],
    ["- Buy more coffee for the office and", "- call the dentist about Monday."],
  ]) {
    assert.deepEqual(textsOf(list.join("\n")), list);
  }
  assert.deepEqual(textsOf("1. An item that is\n   wrapped\n2. Another"), ["1. An item that is wrapped", "2. Another"]);
});

test("a Markdown heading goes with each passage under it, and is never one itself", () => {
  const markdown =
    "Intro.\n# Garden\n\n## Roses ##\nPrune in March.\n\nFeed in May.\n\nTools\n-----\n```sh\n# no heading\n```\n## To do";
  assert.deepEqual(splitPassages(markdown), [
    { heading: "", text: "Intro." },
    { heading: "Garden › Roses", text: "Prune in March." },
    { heading: "Garden › Roses", text: "Feed in May." },
    { heading: "Tools", text: "# no heading" },
  ]);
  assert.deepEqual(textsOf("# Nothing else"), ["Nothing else"]);
});

test("cuts long text at sentences, and loses none of it", () => {
  const long = "One more sentence goes here. ".repeat(100).trim();
  const passages = textsOf(long);
  assert.ok(passages.every((text) => text.length <= 600 && text.endsWith(".")));
  assert.equal(passages.join(" "), long);
  const unbroken = `a${"𠀋".repeat(700)}`;
  assert.ok(textsOf(unbroken).every((text) => text.isWellFormed()));
  assert.equal(textsOf(unbroken).join(""), unbroken);
});
