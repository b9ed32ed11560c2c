// How a language model's calls begin, end and overlap. On a GPU, it needs `seen` from watch-devices.mjs.
import { assert, assertDiffers, assertEqual, assertFails, failureOf } from "../../support/assert.js";
import { sleep, using } from "../../support/graphs.js";
import { CASES } from "../../support/language-answers.js";
import { LLAMA, collect } from "../../support/language-files.js";
import { lose } from "../../support/lose-device.js";
import { scriptedModel } from "../../support/scripted-model.js";

const { prompt: LONG, chat } = CASES.llama;
const ENDLESS = scriptedModel(["tick ", "tock "], { loops: true, context: 4096 });

export default async function (test, { rlx, backend }) {
  const load = (files, options) => rlx.loadLanguageModel(files, { backend, precision: "f32", ...options });
  const model = await load(LLAMA);
  const few = { maxTokens: 6 };
  const prompts = [LONG.slice(0, 3), LONG.slice(3, 8)];
  const expected = [await model.generate(prompts[0], few), await model.generate(prompts[1], few)];

  test("a next turn computes only its new tokens, and answers as a fresh call does", async () => {
    const reports = [];
    const first = await model.generate(chat.ids, few);
    const next = [...chat.ids, ...first.tokens, 40, 41];
    const second = await model.generate(next, { ...few, onProgress: (progress) => reports.push(progress) });
    assert(reports[0].promptDone >= next.length - 3, `only ${reports[0].promptDone} of ${next.length} were kept`);
    assertEqual(reports.at(-1), { promptTokens: next.length, promptDone: next.length, newTokens: 6 });
    await model.logits([9]);
    assertEqual(await model.generate(next, few), second);
  });

  test("overlapping calls take turns, in order, with the arguments that they were given", async () => {
    const [order, changing] = [[], [...prompts[1]]];
    const noting = (name) => ({ ...few, onProgress: () => order.at(-1) !== name && order.push(name) });
    const calls = [
      model.generate(chat.messages, { ...noting("messages"), maxTokens: 1 }),
      model.generate(prompts[0], noting("first")),
      assertFails(() => model.generate([9999]), "argument", "9999"),
      model.logits(prompts[1]),
      model.generate(changing, noting("second")),
    ];
    changing.fill(3);
    const [, first, , logits, second] = await Promise.all(calls);
    assertEqual([first, second, order], [...expected, ["messages", "first", "second"]]);
    assertEqual(logits, await model.logits(prompts[1]));
  });

  test("a stream that is slow, abandoned or calls the model blocks nothing", async () => {
    model.stream(prompts[0]);
    const abandoned = model.stream(prompts[0], few)[Symbol.asyncIterator]();
    await abandoned.next();
    let text = "";
    for await (const piece of model.stream(prompts[0], few)) {
      if (!text) assertEqual(await model.generate(prompts[1], few), expected[1]);
      text += piece;
    }
    assertEqual(text, expected[0].text);
  });

  test("an abort ends a call in the prompt, in the answer or in the queue", async () => {
    for (const isDue of [({ promptDone }) => promptDone > 3, ({ newTokens }) => newTokens === 2]) {
      const [running, queued] = [new AbortController(), new AbortController()];
      const reports = [];
      const onProgress = (progress) => {
        reports.push(progress);
        if (isDue(progress)) running.abort("running");
      };
      const prompt = isDue({ promptDone: 4 }) ? LONG : prompts[1];
      const first = failureOf(() => model.generate(prompt, { signal: running.signal, onProgress }));
      const second = failureOf(() => model.generate(prompts[1], { signal: queued.signal }));
      const third = model.generate(prompts[0], few);
      queued.abort("queued");
      assertEqual(await Promise.race([first, second]), "queued");
      assertEqual([await first, await third], ["running", expected[0]]);
      assertEqual(reports.filter(isDue).length, 1, "reports since the abort");
      if (prompt === LONG) assert(reports.at(-1).promptDone < LONG.length, "the whole prompt was read");
    }
    assertEqual(await failureOf(() => collect(model.stream("a", { signal: AbortSignal.abort("before") }))), "before");
  });

  test("leaving the loop stops it, and so does disposing", async () => {
    const before = rlx.memory()[backend];
    const endless = await load(ENDLESS);
    let count = 0;
    const onProgress = ({ newTokens }) => (count = newTokens);
    for await (const piece of endless.stream("?", { onProgress })) if (piece === "tock ") break;
    assertEqual((await endless.generate("?", { maxTokens: 2 })).text, "tick tock ");
    assert(count < 20, `${count} tokens were made`);

    const disposing = async () => {
      for await (const piece of endless.stream("?")) if (piece === "tock ") endless.dispose();
    };
    const calls = [disposing, () => endless.generate("?"), () => endless.logits([3])];
    await Promise.all(calls.map((call) => assertFails(call, "disposed")));
    for (const call of calls) await assertFails(call, "disposed");
    assertEqual(rlx.memory()[backend], before);
  });

  test("a full context ends an answer, and refuses a prompt", async () =>
    using(await load(ENDLESS, { contextLength: 12 }), async (small) => {
      const lengths = [];
      for (const prompt of ["1234567", "12345678901", "123456789012"]) {
        const { tokens, reason } = await small.generate(prompt, { maxTokens: 100 });
        lengths.push([tokens.length, reason]);
      }
      assertEqual(lengths.flat(), [5, "length", 1, "length", 0, "length"]);
      const huge = "word ".repeat(2e7);
      for (const prompt of ["1234567890123", Array(13).fill(5), huge, [{ role: "user", content: huge }]]) {
        await assertFails(() => small.generate(prompt), "limit", "context of 12");
      }
      await assertFails(() => small.logits(Array(13).fill(5)), "limit", "13 tokens");
    }));

  test("a seed repeats, and calls with none differ", async () => {
    const sample = async (seed) => (await model.generate(prompts[0], { temperature: 20, maxTokens: 8, seed })).tokens;
    const seeded = await sample(-7);
    assertEqual(await sample(-7), seeded);
    assertDiffers(await sample(2 ** 32 - 7), seeded, "seeds that differ past 32 bits");
    assertDiffers(await sample(), await sample(), "calls with no seed");
  });

  test("bad arguments are refused by name", async () => {
    const bad = {
      maxTokens: [-1, 1.5],
      temperature: [-1, NaN, "1"],
      topK: [0.5],
      topP: [1.1],
      minP: [-0.1],
      repetitionPenalty: [0],
      stop: ["end", [""]],
      seed: [0.5],
      signal: [true],
      onProgress: [1],
      max_tokens: [5],
    };
    for (const [name, values] of Object.entries(bad)) {
      for (const value of values) await assertFails(() => model.generate("a", { [name]: value }), "argument", name);
    }
    for (const [prompt, word] of [
      ["", "empty"],
      [[], "empty"],
      [undefined, "prompt"],
      [[3, -1], "-1"],
      [[288], "288"],
      [["Hello"], "role, content"],
      [[{ role: "user" }], "content"],
    ]) {
      await assertFails(() => collect(model.stream(prompt)), "argument", word);
    }
    await assertFails(() => model.logits("cat"), "argument", "array");
    assertEqual(await model.generate(prompts[0], few), expected[0]);
  });

  if (backend === "cpu") {
    test("logits past the limit of a tensor are refused", async () =>
      using(await load(scriptedModel(["a"], { context: 4096, spareRows: 66_000 })), async (wide) => {
        await assertFails(() => wide.logits(Array(4096).fill(5)), "limit", "logits", `${rlx.limits.tensorBytes}`);
      }));

    test("the event loop turns during an answer", async () =>
      using(await load(ENDLESS), async (endless) => {
        const onProgress = () => {
          for (const until = performance.now() + 1; performance.now() < until;);
        };
        const signal = AbortSignal.timeout(30);
        assertEqual((await failureOf(() => endless.generate("?", { signal, onProgress }))).name, "TimeoutError");
      }));
    return;
  }

  test("a lost device fails the running call and the later ones", async () => {
    const onProgress = ({ newTokens }) => newTokens === 2 && lose(backend);
    await assertFails(() => model.generate(prompts[0], { onProgress }), "device-lost");
    await assertFails(() => collect(model.stream(prompts[0])), "device-lost");
    await assertFails(() => model.logits(prompts[0]), "device-lost");
    model.dispose();
    // Time for a step that was queued ahead to fail unheard, which the runner would report.
    await sleep(50);
    assertEqual(rlx.memory()[backend], 0);
  });
}
