// The Teach page's reading of tables, and its holding out of texts, without a browser.
import assert from "node:assert/strict";
import { test } from "node:test";
import { importFromPages } from "./modules.mjs";

const { readTable, examplesIn, split, mark } = await importFromPages(
  "teach/tables/read.ts",
  "teach/tables/examples.ts",
  "teach/texts/exam.ts",
);

function read(contents) {
  const table = readTable(Buffer.from(contents));
  const { examples, problems } = examplesIn(table, table.layout);
  return {
    pairs: examples.map(({ text, label }) => [text, label]),
    problems: problems.map(({ line, reason }) => `${line} ${reason}`),
    doubt: table.doubt,
  };
}
const clean = (pairs) => ({ pairs, problems: [], doubt: undefined });

const PAIRS = [
  ["The café’s pie costs €5, sadly", "price"],
  ['They said "soon"; it never came', "delay"],
  ["Far too dear\nfor what it is", "price"],
  ["Three weeks and still waiting", "delay"],
];
const HEADED = [["text", "label"], ...PAIRS];
const quoted = (cell) => `"${cell.replaceAll('"', '""')}"`;
const table = (rows, delimiter = ",") =>
  rows
    .map((cells) => cells.map((cell) => (/["\n]/.test(cell) || cell.includes(delimiter[0]) ? quoted(cell) : cell)))
    .map((cells) => `${cells.join(delimiter)}\n`)
    .join("");
const withExtras = PAIRS.map(([text, label], i) => [`${i + 1}`, `2024-03-0${1 + (i >> 1)}`, text, label]);
const CSV = table(HEADED);

const SAVED_AS = {
  commas: CSV,
  semicolons: table(HEADED, ";"),
  tabs: table(HEADED, "\t"),
  bars: table(HEADED, "|"),
  "a space after each comma": table(
    HEADED.map((cells) => cells.toReversed()),
    ", ",
  ),
  "a sep= line": `sep=^\n${table(HEADED, "^")}`,
  "a byte order mark": `\uFEFF${CSV}`,
  "Excel's Unicode text": Buffer.from(`\uFEFF${table(HEADED, "\t").replaceAll("\n", "\r\n")}`, "utf16le"),
  "Windows-1252": Buffer.from(CSV.replace("’", "\x92").replace("€", "\x80"), "latin1"),
  CRLF: CSV.replaceAll("\n", "\r\n"),
  CR: CSV.replaceAll("\n", "\r"),
  "no last line end": CSV.trimEnd(),
  "empty rows": table([[""], ...HEADED.flatMap((cells) => [cells, ["", ""], [" "]])]),
  "empty columns": table(HEADED.map((cells) => ["", ...cells, "", ""])),
  "titles above the header": `Complaints\nExported on,1 March\n,\n${CSV}`,
  "no header": table(PAIRS),
  "no header, and semicolons": table(PAIRS, ";"),
  "no header, and the labels first": table(PAIRS.map((cells) => cells.toReversed())),
  "no header, and extra columns": table(withExtras),
  "a header in capitals": table([[" TEXT ", "Label"], ...PAIRS]),
  "other headings": table([["Review_Text", "Category"], ...PAIRS]),
  "one known heading": table([["What they wrote", "label"], ...PAIRS]),
  "the labels first": table(HEADED.map((cells) => cells.toReversed())),
  "extra columns": table([["id", "date", "text", "label"], ...withExtras]),
  "a repeated header": table([...HEADED.slice(0, 3), HEADED[0], ...HEADED.slice(3)]),
};
for (const [name, contents] of Object.entries(SAVED_AS)) {
  test(`reads a table with ${name}`, () => assert.deepEqual(read(contents), clean(PAIRS)));
}

test("a stray quote in a TSV stays in its text, and takes no other row with it", () => {
  const pairs = [
    ['"Never again', "bad"],
    ["A fine little place", "good"],
    ['The pizza is a full 12"', "good"],
    ['"Fresh" is not the word', "bad"],
    ['"Left open to the end', "bad"],
  ];
  for (const rows of [pairs, pairs.map((cells) => cells.toReversed())]) {
    assert.deepEqual(read(rows.map((cells) => cells.join("\t")).join("\n")), clean(pairs));
  }
});

test("labels that differ by case, spaces or a number's form are one", () => {
  const labelsOf = (labels) => read(table([HEADED[0], ...labels.map((label, i) => [`Text ${i}`, label])])).pairs;
  const labels = (...given) => labelsOf(given).map(([, label]) => label);
  assert.deepEqual(labels("not  SPAM", "Not spam", " Not spam ", "not spam."), Array(4).fill("Not spam"));
  assert.deepEqual(labels("0", "1.0", "1,00", "-1", "1.5", "2.000e+00"), ["0", "1", "1", "-1", "1.5", "2"]);
  assert.deepEqual(
    read("Satz;Note\nGanz wunderbar gemacht;1\nDas war leider nichts;0\nGerne bald wieder;1\n").pairs.map(String),
    ["Ganz wunderbar gemacht,1", "Das war leider nichts,0", "Gerne bald wieder,1"],
  );
});

test("bad rows are reported by their lines in the file, and the others are read", () => {
  const bad = `\nNo label here,\n,price\nLate, and cold,delay\nA formula,#N/A\nLong,${"x".repeat(81)}\n"Open,price\nLast,delay`;
  assert.deepEqual(read(`sep=,\r\n${CSV}${bad}`), {
    pairs: [...PAIRS, ['"Open', "price"], ["Last", "delay"]],
    problems: [
      "9 has no label: “No label here”.",
      "10 has no text.",
      "11 has 3 cells, not 2. Put its text in double quotes, and double any inside it.",
      "12 has #N/A in place of a label.",
      `13 has a label of over 80 characters: “${"x".repeat(60)}…”.`,
    ],
    doubt: undefined,
  });
});

test("says what it is not sure of", () => {
  const unknown = read(table([["Satz", "Thema"], ...PAIRS]));
  assert.match(unknown.doubt, /^Line 1 may be a header or an example/);
  assert.deepEqual(unknown.pairs, PAIRS);
  assert.match(read("I loved every minute\tn/a\nA dull film indeed\t0\nNot for me at all\t0\n").doubt, /^Line 1 may/);
  const withThird = (headings, cell) => table([headings, ...PAIRS.map((cells, i) => [...cells, cell(i)])]);
  assert.match(read(withThird(["text", "topic", "sentiment"], (i) => `${i % 2}`)).doubt, /holds the labels/);
  assert.match(read(withThird(["review", "label", "title"], (i) => `Title ${i}`)).doubt, /holds the texts/);
  assert.match(read(table(PAIRS.map((cells, i) => [...cells, i < 2 ? "north" : "south"]))).doubt, /holds the labels/);
  assert.match(read("id,label\n1,a\n2,b\n").doubt, /holds the texts/);
});

test("refuses what is not a table, with the reason", () => {
  assert.throws(() => read("\n,,\n"), /it is empty/);
  assert.throws(() => read("One line\nAnother line\n"), /only one column/);
  assert.throws(() => read('[{"text": "a", "label": "b"}]'), /it is JSON/);
  assert.throws(() => read(Uint8Array.from({ length: 999 }, (_, i) => i * 37)), /not plain text/);
});

test("reads 20,000 rows, even with a stray quote in each, and refuses more", () => {
  const rows = (n) => Array.from({ length: n }, (_, i) => `"Text number ${i}\tclass ${i % 3}`).join("\n");
  const { pairs } = read(rows(20_000));
  assert.deepEqual([pairs.length, pairs.at(-1)], [20_000, ['"Text number 19999', "class 1"]]);
  assert.throws(() => read(rows(30_000)), /more than 20,000 rows/);
});

test("holds out a share of each class, and never a text that is learned", () => {
  const texts = (name, n) => Array.from({ length: n }, (_, i) => `${name} ${i}`);
  const copies = texts("A ", 50);
  const classes = [[...texts("a", 50), ...copies], [...texts("b", 10), "a 7"], texts("c", 3), texts("d", 2)];
  const sizes = (cases) => classes.map((_, i) => cases.filter(({ label }) => label === i).length);
  const { training, heldOut } = split(classes, 0.2);
  assert.deepEqual(sizes(training), [40, 8, 2, 2]);
  assert.deepEqual(sizes(heldOut), [10, 2, 1, 0]);
  assert.equal(new Set([...training, ...heldOut].map(({ text }) => text)).size, 65);
  assert.deepEqual(split([texts("a", 50).reverse()], 0.2).heldOut, heldOut.slice(0, 10));
  assert.deepEqual(split(classes, 0).heldOut, []);
});

test("marks the held-out texts, with the surest mistake first", () => {
  const heldOut = [..."xyz"].map((text, i) => ({ text, label: i >> 1 }));
  const chances = [0.8, 0.4, 0.9].map((chance) => [chance, 1 - chance]);
  assert.deepEqual(mark(2, 7, heldOut, chances), {
    learned: 7,
    marks: [
      { asked: 2, right: 1 },
      { asked: 1, right: 0 },
    ],
    mistakes: [
      { text: "z", label: 1, guess: 0, chance: 0.9 },
      { text: "y", label: 0, guess: 1, chance: 0.6 },
    ],
  });
});
