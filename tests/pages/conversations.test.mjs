// The Chat page's reading of example files, and its sums for a teaching, without a browser.
import assert from "node:assert/strict";
import { test } from "node:test";
import { importFromPages } from "./modules.mjs";

const { readExamples, idOfFiles, timeLeft, batchSizeFor, epochsFor, schedule } = await importFromPages(
  "chat/examples/read.ts",
  "chat/identity.ts",
  "chat/teaching/time-left.ts",
  "chat/teaching/recipe.ts",
);

const PAIRS = [
  ["What does the café’s pie cost?", "€5, [sadly]"],
  ['Say "soon", {please}', "Soon\\\nor never"],
  ["Three", "3"],
];
const message = (role, content) => ({ role, content });
const turn = ([question, answer]) => [message("user", question), message("assistant", answer)];
const RECORDS = PAIRS.map((pair) => ({ messages: turn(pair) }));
const lines = (records, indent) => records.map((record) => JSON.stringify(record, null, indent)).join("\n");
const shaped = (shape) => lines(PAIRS.map(([question, answer]) => shape(question, answer)));
const CLEAN = lines(RECORDS);

const read = (contents) => readExamples(Buffer.from(contents));
const messagesIn = (contents) => read(contents).conversations.map(({ messages }) => messages);
const problemsIn = (contents) => read(contents).problems.map(({ line, cause }) => `${line}: ${cause}`);

const VARIANTS = {
  "a clean file": CLEAN,
  "a byte order mark, CRLF and blank lines": `\uFEFF\r\n${CLEAN.replaceAll("\n", "\r\n \r\n")}\r\n`,
  "files joined with their byte order marks": CLEAN.replaceAll("\n", "\n\uFEFF"),
  "UTF-16": Buffer.from(`\uFEFF${CLEAN}`, "utf16le"),
  "Windows-1252": Buffer.from(CLEAN.replace("’", "\x92").replace("€", "\x80"), "latin1"),
  "commas after the lines": CLEAN.replaceAll("\n", ",\n"),
  "capitals in keys and roles": CLEAN.replace(/"(messages|role|content|user|assistant)"/g, (word) =>
    word.toUpperCase(),
  ),
  "bare lists": lines(PAIRS.map(turn)),
  "bare lists with commas after them": lines(PAIRS.map(turn)).replaceAll("\n", ",\n"),
  "prompt and completion": shaped((prompt, answer) => ({ id: 1, prompt, completion: ` ${answer}`, messages: null })),
  "a number for an answer": shaped((Question, answer) => ({ Question, Answer: Number(answer) || answer })),
  "prompt and completion as messages": shaped((q, a) => ({ prompt: [turn([q, a])[0]], completion: [turn([q, a])[1]] })),
  Alpaca: shaped((instruction, output) => ({ instruction, input: "", output })),
  ShareGPT: shaped((question, answer) => ({
    conversations: [
      { from: "human", value: question },
      { from: "gpt", value: answer },
    ],
  })),
  "content in parts": shaped((question, answer) => turn([[{ type: "text", text: question }], answer])),
  "a last message with no answer": lines(PAIRS.map((pair) => [...turn(pair), message("user", "Thanks")])),
  "one array": JSON.stringify(RECORDS),
  "one indented array": JSON.stringify(RECORDS, null, 2),
  "one array of bare lists": JSON.stringify(PAIRS.map(turn), null, 2),
  "one array with an item on each line": `[${CLEAN.replaceAll("\n", ",\n")}]`,
  "one array of bare lists, one on each line": `[${lines(PAIRS.map(turn)).replaceAll("\n", ",\n")}]`,
  "a wrapped array": JSON.stringify({ data: RECORDS }, null, 2),
  "indented objects": lines(RECORDS, 2),
  "indented bare lists": lines(PAIRS.map(turn), 2),
};
for (const [name, contents] of Object.entries(VARIANTS)) {
  test(`reads ${name}`, () => {
    assert.deepEqual([messagesIn(contents), problemsIn(contents)], [PAIRS.map(turn), []]);
  });
}

test("keeps system messages, several turns and attached text, and reads a file of one conversation", () => {
  const long = [message("system", "Be brief."), ...PAIRS.flatMap(turn)];
  for (const value of [long, { messages: long }, { system: "Be brief.", messages: long.slice(1) }]) {
    for (const indent of [0, 2]) assert.deepEqual(messagesIn(lines([value], indent)), [long]);
  }
  const alpaca = lines([{ instruction: "Translate.", input: "Hund", output: "Dog" }]);
  assert.deepEqual(messagesIn(alpaca), [turn(["Translate.\n\nHund", "Dog"])]);
});

test("reports each bad line by its number and its cause, and reads the others", () => {
  const [user, assistant] = turn(PAIRS[0]);
  const bad = [
    ['{"prompt": "Hi", "completion": "Ho', /not valid JSON \(Unterminated string/],
    ["{'prompt': 'Hi', 'completion': 'Ho'}", /straight double quotes/],
    ["# a comment", /does not start with/],
    [{ text: "Hi" }, /it has "text", but needs "messages"/],
    [{ prompt: "Hi" }, /"prompt" but no answer/],
    [{ prompt: "Hi", completion: " " }, /"completion" is empty/],
    [{ prompt: "Hi", completion: { a: 1 } }, /"completion" is not text/],
    [{ messages: "Hi" }, /"messages" is not a list/],
    [user, /it is one message/],
    [[user], /no answer from the assistant/],
    [[assistant], /no message from the user/],
    [[user, message("robot", "Ho")], /message 2 has the role "robot"/],
    [[user, { role: "assistant" }], /message 2 has no "content"/],
    [[user, { ...assistant, tool_calls: [{}] }], /calls a tool/],
    [[user, { ...assistant, weight: 0 }], /weight of 0/],
    [[message("user", [{ type: "image_url" }]), assistant], /other than text/],
    [turn(["Hi", "o".repeat(50_000)]), /more than 50,000 characters/],
  ];
  const file = [CLEAN, "", ...bad.map(([line]) => (typeof line === "string" ? line : JSON.stringify(line))), CLEAN];
  const problems = problemsIn(file.join("\r\n"));
  assert.equal(problems.length, bad.length);
  bad.forEach(([, cause], i) => assert.match(problems[i], new RegExp(`^${i + 5}: .*${cause.source}`)));
  assert.deepEqual(
    read(file.join("\n")).conversations.map(({ line }) => line),
    [1, 2, 3, 22, 23, 24],
  );
});

test("a bad first line, or a bad item of an array, spoils only itself", () => {
  const spoilt = [
    [`{"messages": [\n${CLEAN}`, 1],
    [`[{"role": "user", "content": "Hi"},\n${lines(PAIRS.map(turn))}`, 1],
    [`// Examples\n${JSON.stringify(RECORDS, null, 2)}`, 1],
    [JSON.stringify([RECORDS[0], { prompt: "Hi" }, ...RECORDS.slice(1)], null, 2), 14],
    [`[\n${CLEAN.replaceAll("\n", ",\n")},\n{"prompt": "Hi" "completion": "Ho"},\n]`, 5],
    [`[\n${CLEAN.replaceAll("\n", ",\n")},\n{"prompt": "H`, 5],
  ];
  for (const [contents, line] of spoilt) {
    assert.deepEqual([messagesIn(contents), problemsIn(contents).map(parseFloat)], [PAIRS.map(turn), [line]], contents);
  }
});

test("refuses a file that is empty, is something else, or has too many records", () => {
  assert.throws(() => read(" \n"), /it is empty/);
  assert.throws(() => read("[]"), /its list is empty/);
  assert.throws(() => read("question,answer\nHi,Ho\n"), /not JSON Lines/);
  assert.throws(() => read(Buffer.from(Array.from({ length: 999 }, (_, i) => i % 7))), /not plain text/);
  assert.equal(read(`${JSON.stringify(RECORDS[2])}\n`.repeat(5000)).conversations.length, 5000);
  assert.throws(() => read("{}\n".repeat(5001)), /more than 5,000/);
});

test("a local model is known by its contents, whatever the names and order of its parts", async () => {
  const part = (value, name = "model.gguf") => new File([new Uint8Array(1e6).fill(value, 5e5)], name);
  assert.equal(await idOfFiles([part(1), part(2)]), await idOfFiles([part(2, "b.gguf"), part(1, "a.gguf")]));
  assert.notEqual(await idOfFiles([part(1)]), await idOfFiles([part(2)]));
});

test("the time left leaves out the first step", () => {
  const estimate = timeLeft();
  assert.deepEqual(
    [estimate(1, 31, 10_000), estimate(2, 31, 12_000), estimate(29, 31, 66_000)],
    ["working out the time left", "about 60 s left", "about 4 s left"],
  );
});

test("long examples get smaller batches, few get more epochs, and every step has a rate", () => {
  assert.ok(batchSizeFor(40, "cpu") > batchSizeFor(300, "cpu"));
  assert.equal(batchSizeFor(4000, "webgpu"), 1);
  assert.ok(epochsFor(1) > epochsFor(100));
  for (const steps of [1, 2, 500]) {
    for (let step = 0; step < steps; step++) assert.ok(schedule(steps, 0)(step) > 0);
  }
});
