// Files from safetensors' save_model, which stores one of each set of tied weights and names the others in its metadata.
import { assertEqual, assertFails } from "../support/assert.js";
import { loadExpected } from "../support/expected.js";
import { f32, i32, using } from "../support/graphs.js";
import { buildFile } from "../support/safetensors.js";
import { tinyBert } from "../support/tiny-bert.js";

const TABLE = f32([1, 2, 3, 4, 5, 6], [3, 2]);
const FILE = buildFile({ "head.weight": TABLE }, { metadata: { "wte.weight": "head.weight", format: "pt" } });

export default async function (test, { rlx, backend }) {
  const modelOf = (table, head) => {
    const forward = (ids, nn) => nn.linear(head, nn.embedding(table, ids, 3, 2), 3, { bias: false });
    return rlx.model(forward, { input: [], dtype: "i32", backend });
  };
  const assertLoads = (model, options) =>
    using(model, async () => {
      await model.load(FILE, options);
      assertEqual((await model.predict(i32([0]))).data, [5, 11, 17]);
    });

  test("a model may use either name, or both", async () => {
    for (const strict of [true, false]) {
      for (const names of [
        ["wte", "wte"],
        ["head", "head"],
        ["wte", "head"],
      ])
        await assertLoads(modelOf(...names), { strict });
    }
  });

  test("both names are renamed", () => assertLoads(modelOf("my.wte", "my.wte"), { rename: (name) => `my.${name}` }));

  test("a weight that the file has under no name is still missing", () =>
    using(modelOf("wte", "other"), (model) => assertFails(() => model.load(FILE), "format", "other.weight")));

  const { files, tensors, inputIds } = tinyBert((await loadExpected("bert")).tiny.info);
  test("a pretrained model's tied weight", async () => {
    const name = Object.keys(tensors).find((name) => name.includes("word_embeddings"));
    const { [name]: table, ...others } = tensors;
    const tied = buildFile({ ...others, "decoder.weight": table }, { metadata: { [name]: "decoder.weight" } });
    const hiddenOf = async (source) =>
      using(await rlx.loadBert(source, { backend }), (bert) => bert.forward({ inputIds }));
    assertEqual(await hiddenOf({ ...files, "model.safetensors": tied }), await hiddenOf(files));
  });
}
