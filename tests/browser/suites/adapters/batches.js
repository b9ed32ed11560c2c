// A language model's `batches`: which tokens are learnt, how examples are grouped, and what is refused.
import { ADAMW, F32 } from "../../support/adapters.js";
import { assert, assertDiffers, assertEqual, assertFails, assertNear } from "../../support/assert.js";
import { fetchFile } from "../../support/expected.js";
import { using } from "../../support/graphs.js";
import { LLAMA, collect } from "../../support/language-files.js";
import { json } from "../../support/scripted-model.js";
import { parsed } from "../../support/tiny-hub.js";

const STYLES = await (await fetchFile("conversations.json")).json();
const { conversations } = STYLES.ChatML;
const TEXTS = Array.from({ length: 11 }, (_, at) => `${at} ${"cat ".repeat(at)}`);

const edited = (name, change) => ({ [name]: json({ ...parsed(LLAMA[name]), ...change }) });

function filesOf({ template, added, end }) {
  const { added_tokens } = parsed(LLAMA["tokenizer.json"]);
  return {
    ...LLAMA,
    ...edited("config.json", { eos_token_id: end.id }),
    ...edited("tokenizer.json", { added_tokens: [...added_tokens, ...added] }),
    ...edited("tokenizer_config.json", { chat_template: template, eos_token: end.content }),
  };
}

const rowsOf = ({ data, shape: [count, length] }) =>
  Array.from({ length: count }, (_, row) => [...data.subarray(row * length, (row + 1) * length)]);

/** `{ ids, labels }` of each example of an epoch, with their padding. */
const examplesOf = (batches) =>
  batches.flatMap(({ x, y }) => rowsOf(x).map((ids, row) => ({ ids, labels: rowsOf(y)[row] })));

/** What follows the last learnt token changes no loss, so it may be left out. A first label is never used. */
function assertExample({ ids, labels }, expected, label) {
  const end = expected.labels.findLastIndex((id) => id >= 0) + 1;
  assertEqual(ids.slice(0, end), expected.ids.slice(0, end), `${label}: ids`);
  assertEqual(labels.slice(1), [...expected.labels.slice(1, end), ...Array(ids.length - end).fill(-100)], label);
}

export default function (test, { rlx, backend }) {
  const withFiles = async (files, body, options) =>
    using(await rlx.loadLanguageModel(files, { backend, ...F32, ...options }), body);
  const testModel = (name, body, options) => test(name, () => withFiles(filesOf(STYLES.ChatML), body, options));
  const epochOf = (model, examples, options, epoch = 1) => collect(model.batches(examples, options)(epoch));
  const inOrder = async (model, examples, options) =>
    examplesOf(await epochOf(model, examples, { shuffle: false, ...options }));
  const whole = (ids) => ({ ids, labels: ids });

  for (const [style, settings] of Object.entries(STYLES)) {
    for (const [name, expected] of Object.entries(settings.conversations)) {
      test(`only the assistant's tokens are learnt: ${style}, ${name}`, () =>
        withFiles(filesOf(settings), async (model) => {
          assertExample((await inOrder(model, [expected.messages]))[0], expected, "labels");
        }));
    }
  }

  // Each is a template, a conversation, and the text of its learnt tokens. The answers' words occur elsewhere too.
  const turns = (...contents) => contents.map((content, at) => ({ role: at % 2 ? "assistant" : "user", content }));
  const each = (body) => `{% for m in messages %}${body}{% endfor %}`;
  const PLACES = {
    "a system message that moves to the last question": [
      each(
        "{% if m.role == 'user' %}[I] {% if loop.revindex <= 2 %}{{ messages[0].content }} {% endif %}{{ m.content }}[/I]" +
          "{% elif m.role == 'assistant' %} {{ m.content | trim }}{{ eos_token }}{% endif %}",
      ),
      [{ role: "system", content: "Say yes" }, ...turns("yes or no", " yes ", "no or yes", "no")],
      " yes<|im_end|> no<|im_end|>",
    ],
    "a prompt that begins a thought which the whole text lacks": [
      `${each("{{ m.role }}:{{ m.content }}{{ eos_token }}")}{% if add_generation_prompt %}assistant:<think>{% endif %}`,
      turns("t", "<table>", "k", ""),
      "<table><|im_end|><|im_end|>",
    ],
    "tool calls, and two turns in a row": [
      each("{{ m.role }}:{{ m.content }}{% if m.call %}({{ m.call }}){% endif %}{{ eos_token }}") +
        "{% if add_generation_prompt %}assistant:{% endif %}",
      [...turns("a", "a"), { role: "assistant", content: "", call: "f" }],
      "a<|im_end|>(f)<|im_end|>",
    ],
  };
  for (const [name, [template, messages, learnt]] of Object.entries(PLACES)) {
    test(`answers are found by their place: ${name}`, () =>
      withFiles(filesOf({ ...STYLES.ChatML, template }), async (model) => {
        const [{ labels }] = await inOrder(model, [messages]);
        assertEqual(model.tokenizer.decode(labels.filter((id) => id >= 0)), learnt);
      }));
  }

  testModel("an abort ends the reading of examples", async (model) => {
    const controller = new AbortController();
    // The last would be refused, if the reading came to it.
    const batches = model.batches([TEXTS[1], ""]);
    const fitting = model.addAdapter().trainer(ADAMW).fit(batches, { signal: controller.signal });
    controller.abort("enough");
    assertEqual(await fitting.catch((reason) => reason), "enough");
  });

  testModel("strings are learnt whole, beside conversations, four to a batch and in order", async (model) => {
    const chat = conversations["one turn"];
    const batches = await epochOf(model, [...TEXTS, chat.messages, TEXTS[3]], { shuffle: false });
    assertEqual(
      batches.map(({ x }) => x.shape[0]),
      [4, 4, 4, 1],
    );
    const encoded = TEXTS.map((text) => whole(model.tokenizer.encode(text)));
    const expected = [...encoded, chat, encoded[3]];
    examplesOf(batches).forEach((example, at) => assertExample(example, expected[at], `example ${at}`));
  });

  testModel("each epoch has every example once, in another order", async (model) => {
    const batches = model.batches(TEXTS, { batchSize: 2 });
    const learnt = (examples) => examples.map(({ labels }) => String(labels.filter((id) => id >= 0)));
    const [first, second] = [
      learnt(examplesOf(await collect(batches(1)))),
      learnt(examplesOf(await collect(batches(2)))),
    ];
    assertDiffers(first, second, "the orders");
    const all = learnt(await inOrder(model, TEXTS)).sort();
    assertEqual([first.sort(), second.sort()], [all, all]);
  });

  // On the CPU, padding costs more than compiling another shape does.
  for (const [backend, most] of Object.entries({ cpu: 32, webgpu: 16, webgl: 16 })) {
    const body = async (model) => {
      const texts = Array.from({ length: 250 }, (_, at) => "7".repeat(at + 2));
      const lengths = (await inOrder(model, texts, { batchSize: 1 })).map(({ ids }) => ids.length);
      const fits = (length, at) => length >= at + 2 && length <= Math.max(64, 2 * (at + 2));
      assert(lengths.every(fits), `the lengths are ${lengths}`);
      assert(new Set(lengths).size <= most, `${new Set(lengths).size} lengths`);
    };
    testModel(`250 lengths are padded up to at most ${most} on ${backend}`, body, { backend });
  }

  testModel("maxLength cuts", async (model) => {
    const chat = conversations["three turns"];
    const maxLength = chat.labels.findIndex((id) => id >= 0) + 3;
    const cut = ({ ids, labels }) => ({ ids: ids.slice(0, maxLength), labels: labels.slice(0, maxLength) });
    const text = "7".repeat(5000);
    const examples = await inOrder(model, [chat.messages, text], { maxLength });
    assertExample(examples[0], cut(chat), "the conversation");
    assertExample(examples[1], cut(whole(model.tokenizer.encode(text))), "the text");
  });

  testModel(
    "an example may just fill an odd context, and a longer one is refused",
    async (model) => {
      const [{ x, y }] = await epochOf(model, ["7".repeat(37)]);
      assertEqual(x.shape, [1, 37]);
      await model.addAdapter().trainer(ADAMW).step(x, y);
      await assertFails(() => epochOf(model, ["a cat", "7".repeat(38)]), "limit", /^example 1: /, "37");
    },
    { contextLength: 37 },
  );

  const BAD = {
    "a number": 7,
    "a message with no content": [{ role: "user" }],
    "a conversation with no answer": [{ role: "user", content: "Hello" }],
    "no messages": [],
    "an empty text": "",
  };
  for (const [name, example] of Object.entries(BAD)) {
    testModel(`an error gives the example's index: ${name}`, async (model) => {
      await assertFails(() => epochOf(model, ["a cat", "a dog", example, "a rug"]), "argument", /^example 2: /);
    });
  }

  testModel("bad options are refused", async (model) => {
    for (const options of [{ batchSize: 0 }, { maxLength: 0 }, { shuffle: "no" }, { size: 2 }]) {
      await assertFails(() => epochOf(model, TEXTS, options), "argument", Object.keys(options)[0]);
    }
    for (const examples of ["a cat", []]) await assertFails(() => epochOf(model, examples), "argument", "example");
  });

  testModel("the loss of conversations is that of their answers' logits, whatever the padding", async (model) => {
    const chats = Object.values(conversations);
    const surprises = [];
    for (const { ids, labels } of chats) {
      const { data, shape } = await model.logits(ids);
      labels.forEach((label, at) => {
        if (label < 0) return;
        const row = data.subarray((at - 1) * shape[1], at * shape[1]);
        surprises.push(Math.log(row.reduce((sum, x) => sum + Math.exp(x), 0)) - row[label]);
      });
    }
    const { loss } = await model
      .addAdapter()
      .trainer(ADAMW)
      .evaluate(model.batches(chats.map(({ messages }) => messages)));
    assertNear(loss, surprises.reduce((a, b) => a + b) / surprises.length, 1e-4);
  });

  testModel("fit on conversations teaches their answers, and where they end", async (model) => {
    const answers = { "Who sat?": "The cat.", "On what?": "A mat" };
    const asking = (content) => [{ role: "user", content }];
    const chats = Object.entries(answers).map(([question, content]) => [
      ...asking(question),
      { role: "assistant", content },
    ]);
    const trainer = model.addAdapter({ targets: "all-linear", seed: 1 }).trainer({ optimizer: "adam", lr: 0.01 });
    await trainer.fit(model.batches(chats), { epochs: 60 });
    for (const [question, answer] of Object.entries(answers)) {
      const { text, reason } = await model.generate(asking(question), { maxTokens: 20 });
      assertEqual([text, reason], [answer, "end"]);
    }
  });
}
