// What loadTextModel and loadImageModel refuse, and the heads that they give. Needs the mock hub.
import { assert, assertDiffers, assertEqual, assertFails } from "../support/assert.js";
import { using } from "../support/graphs.js";
import { publish, takeRequests } from "../support/mock-hub.js";
import { architectures, encoded, filesOf, parsed, tasks, weightsOf } from "../support/tiny-hub.js";

export default function (test, { rlx, backend }) {
  const usual = { backend, hubUrl: `${location.origin}/mock`, cache: false };
  const loadText = (source, options) => rlx.loadTextModel(source, { ...usual, ...options });
  const loadImage = (source, options) => rlx.loadImageModel(source, { ...usual, ...options });
  const of = (name, settings) => filesOf((architectures[name] ?? tasks[name]).info, settings);
  const dense = (files) => ({ ...of("embed: Dense"), ...encoded(files) });
  const processed = (processor) => ({ ...of("vit"), ...encoded({ "preprocessor_config.json": processor }) });
  const timm = (settings) => ({
    ...of("vit"),
    ...encoded({ "config.json": { architecture: "resnet18", ...settings } }),
  });

  for (const [word, load, files] of [
    ["deberta-v2", loadText, of("bert", { model_type: "deberta-v2" })],
    ["relative_key", loadText, of("bert", { position_embedding_type: "relative_key" })],
    ["is_decoder", loadText, of("roberta", { is_decoder: true })],
    ["pruned_heads", loadText, of("bert", { pruned_heads: { 0: [1] } })],
    ["quantization_config", loadText, of("distilbert", { quantization_config: { load_in_8bit: true } })],
    ["is_causal", loadText, of("bert", { is_causal: true })],
    ["mish", loadText, of("distilbert", { activation: "mish" })],
    ["loadImageModel", loadText, of("vit")],
    ["BertJapaneseTokenizer", loadText, of("bert", { tokenizer_class: "BertJapaneseTokenizer" })],
    ["SpladePooling", loadText, dense({ "modules.json": [{ type: "a.SpladePooling", path: "1" }] })],
    ["custom.Transformer", loadText, dense({ "modules.json": [{ type: "custom.Transformer", path: "" }] })],
    ["0_Transformer", loadText, dense({ "modules.json": [{ type: "Transformer", path: "0_Transformer" }] })],
    ["no Pooling", loadText, dense({ "modules.json": [{ type: "Dense", path: "2_Dense" }] })],
    [
      "method_output_name",
      loadText,
      dense({
        "sentence_bert_config.json": { modality_config: { text: { method_output_name: ["hidden_states", 1] } } },
      }),
    ],
    ["attention", loadText, dense({ "1_Pooling/config.json": { pooling_mode: "attention" } })],
    ["Softsign", loadText, dense({ "2_Dense/config.json": { activation_function: "torch.nn.Softsign" } })],
    ["use_residual", loadText, dense({ "2_Dense/config.json": { use_residual: true } })],
    ["query_length", loadText, dense({ "sentence_bert_config.json": { query_length: 32 } })],
    ["loadTextModel", loadImage, of("bert")],
    ["use_swiglu_ffn", loadImage, of("dinov2", { use_swiglu_ffn: true })],
    ["hidden_act", loadImage, of("resnet", { hidden_act: "gelu" })],
    ["SiglipImageProcessor", loadImage, processed({ image_processor_type: "SiglipImageProcessor" })],
    ["resample", loadImage, processed({ resample: 1 })],
    ["image_std", loadImage, processed({ image_std: 0 })],
    ["longest_edge", loadImage, processed({ size: { longest_edge: 16 } })],
    ["aa_layer", loadImage, timm({ model_args: { aa_layer: "blur" } })],
    ["border", loadImage, timm({ pretrained_cfg: { crop_mode: "border" } })],
  ]) {
    test(`${word} is refused before any weights are asked for`, async () => {
      const { id } = await publish(files);
      await assertFails(() => load(id), "unsupported", word);
      assertEqual(
        (await takeRequests()).filter(({ path }) => path.includes("safetensors")),
        [],
      );
    });
  }

  test("a setting of the wrong type is an error", async () => {
    const wrong = {
      layer_norm_eps: "small",
      hidden_act: ["relu"],
      num_hidden_layers: [2, 2],
      id2label: { 1: "a", 2: "b", 3: "c" },
    };
    for (const [key, value] of Object.entries(wrong)) {
      await assertFails(() => loadText(of("bert", { [key]: value })), "format", key);
    }
  });

  test("loadBert takes a number in quotes, and an empty file that it can do without", async () => {
    const embed = async (files) => using(await rlx.loadBert(files, usual), (bert) => bert.embed("the cat"));
    const expected = await embed(of("bert", { layer_norm_eps: 0.1 }));
    assertDiffers(await embed(of("bert")), expected, "layer_norm_eps");
    assertEqual(await embed(of("bert", { layer_norm_eps: "1e-1", hidden_dropout_prob: "0.1" })), expected);
    const empty = encoded({ "special_tokens_map.json": "", "added_tokens.json": "" });
    assertEqual(await embed({ ...of("bert", { layer_norm_eps: 0.1 }), ...empty }), expected);
  });

  test("a head that the weights lack is an error, and frees what was loaded", async () => {
    const before = rlx.memory()[backend];
    const files = of("bert, with no head", { architectures: ["BertForSequenceClassification"] });
    await assertFails(() => loadText(files), "format", "classifier.weight", "labels");
    const { "2_Dense/model.safetensors": _, ...lacking } = of("embed: Dense");
    await assertFails(() => loadText(lacking), "argument", "2_Dense/model.safetensors");
    assertEqual(rlx.memory()[backend], before);
  });

  test("labels gives a fresh last layer by the seed, over the file's pooler", async () => {
    const weights = async (options) => using(await loadText(of("bert"), options), (model) => model.weights());
    const labels = ["x", "y", "z"];
    const [own, first, second] = [await weights(), await weights({ labels }), await weights({ labels, seed: 1 })];
    assertEqual(await weights({ labels }), first);
    for (const other of [own, second])
      assertDiffers(first["classifier.weight"], other["classifier.weight"], "the head");
    for (const name of Object.keys(own)) if (!name.startsWith("classifier")) assertEqual(first[name], own[name], name);
    assertEqual(first["classifier.bias"].data, [0, 0, 0]);
    assert(Math.max(...first["classifier.weight"].data.map(Math.abs)) < 0.1, "initializer_range is obeyed");
  });

  test("an export has the class, the labels and the keys that transformers expects", async () => {
    const exported = async (loading) => {
      const files = await using(await loading, (model) => model.exportFiles());
      const names = Object.keys(rlx.readSafetensors(files["model.safetensors"]).tensors);
      return { config: parsed(files["config.json"]), names, files: Object.keys(files).sort() };
    };
    const masked = of("roberta, for masked words", { problem_type: "regression", num_labels: 1 });
    const tuned = await exported(loadText(masked, { labels: ["low", "middle", "high"] }));
    assertEqual(tuned.names.sort(), Object.keys(architectures.roberta.info.shapes).sort());
    assertEqual(tuned.files, ["config.json", "merges.txt", "model.safetensors", "vocab.json"]);
    const { architectures: classes, label2id, problem_type, num_labels } = tuned.config;
    assertEqual([classes, label2id], [["RobertaForSequenceClassification"], { low: 0, middle: 1, high: 2 }]);
    assertEqual([problem_type, num_labels], [undefined, undefined]);

    const bare = await exported(loadText(masked));
    assertEqual([bare.config.architectures, bare.names.includes("pooler.dense.weight")], [["RobertaModel"], true]);
    const pictures = await exported(loadImage(of("dinov2, with no head"), { labels: ["a", "b", "c"] }));
    assertEqual(pictures.names.sort(), Object.keys(architectures.dinov2.info.shapes).sort());
  });

  test("an export keeps the point of a whole float", async () => {
    const text = JSON.stringify(architectures.dinov2.info.config).replace("{", '{"layerscale_value": 1.0,');
    const model = await loadImage({ ...of("dinov2"), ...encoded({ "config.json": text }) });
    const written = new TextDecoder().decode((await using(model, () => model.exportFiles()))["config.json"]);
    assert(written.includes('"layerscale_value": 1.0,') && written.includes('"mlp_ratio": 2,'), written);
  });

  test("a model without a tokenizer or a processor still predicts", async () => {
    const { info } = architectures.bert;
    const files = { ...encoded({ "config.json": info.config }), "model.safetensors": weightsOf(info.shapes) };
    await using(await loadText(files), async (model) => {
      assertEqual((await model.predict({ inputIds: { data: [2, 3], shape: [1, 2] } })).shape, [1, 3]);
      await assertFails(() => model.classify(["cat"]), "unsupported", "tokenizer.json");
    });
    await using(await loadImage(of("vit")), async (model) => {
      await assertFails(() => model.embed([]), "unsupported", "preprocessor_config.json");
      await assertFails(() => model.predict({ data: new Float32Array(192), shape: [1, 3, 8, 8] }), "shape", "16");
    });
  });

  test("bad options are refused", async () => {
    for (const [options, word] of [
      [{ labels: [] }, "at least one"],
      [{ labels: ["a", "a"] }, "twice"],
      [{ labels: 2 }, "array"],
      [{ classes: 2 }, "classes"],
      [{ task: "entities" }, "labels"],
    ]) {
      await assertFails(() => loadText(of("bert"), options), "argument", word);
    }
    await assertFails(() => rlx.loadBert(of("mpnet"), usual), "unsupported", "loadTextModel");
    await assertFails(() => rlx.loadResNet(of("vit"), usual), "unsupported", "loadImageModel");
  });
}
