// A BERT of a few kilobytes with random weights, to stand in for a model from the hub. It knows WORDS, and since it
// gives each a vector of its own, a classifier on top of it can learn which words go with which class.

const WORDS = "red green blue pink one two three four bread yeast tap water night the a and".split(" ");
const VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ...WORDS];
const WIDTH = 16;
const POSITIONS = 64;

function shapes(layers, outputs) {
  const linear = (name, rows = WIDTH) => ({ [`${name}.weight`]: [rows, WIDTH], [`${name}.bias`]: [rows] });
  const norm = (name) => ({ [`${name}.LayerNorm.weight`]: [WIDTH], [`${name}.LayerNorm.bias`]: [WIDTH] });
  const body = outputs ? "bert." : "";
  const all = {
    [`${body}embeddings.word_embeddings.weight`]: [VOCABULARY.length, WIDTH],
    [`${body}embeddings.position_embeddings.weight`]: [POSITIONS, WIDTH],
    [`${body}embeddings.token_type_embeddings.weight`]: [2, WIDTH],
    ...norm(`${body}embeddings`),
    ...linear(`${body}pooler.dense`),
    ...(outputs && linear("classifier", outputs)),
  };
  const attention = ["self.query", "self.key", "self.value", "output.dense"].map((part) => `attention.${part}`);
  for (let i = 0; i < layers; i++) {
    const layer = `${body}encoder.layer.${i}`;
    for (const part of [...attention, "intermediate.dense", "output.dense"])
      Object.assign(all, linear(`${layer}.${part}`));
    Object.assign(all, norm(`${layer}.attention.output`), norm(`${layer}.output`));
  }
  return all;
}

function safetensors(shapesByName) {
  let seed = 1;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2 ** 30 - 1;
  const header = {};
  const values = [];
  for (const [name, shape] of Object.entries(shapesByName)) {
    const start = values.length;
    const scale = /word_|classifier/.test(name) ? 1 : 0.2;
    for (let i = shape.reduce((a, b) => a * b); i > 0; i--) {
      values.push(name.endsWith("LayerNorm.weight") ? 1 : scale * random());
    }
    header[name] = { dtype: "F32", shape, data_offsets: [4 * start, 4 * values.length] };
  }
  const json = Buffer.from(JSON.stringify(header));
  const length = BigUint64Array.of(BigInt(json.length));
  return Buffer.concat([Buffer.from(length.buffer), json, Buffer.from(Float32Array.from(values).buffer)]);
}

/** Its files. A reranker has a head with one output. */
export function smallBert({ layers = 3, isReranker = false } = {}) {
  const config = {
    architectures: [isReranker ? "BertForSequenceClassification" : "BertModel"],
    model_type: "bert",
    hidden_act: "gelu",
    hidden_size: WIDTH,
    intermediate_size: WIDTH,
    num_attention_heads: 2,
    num_hidden_layers: layers,
    max_position_embeddings: POSITIONS,
    type_vocab_size: 2,
    vocab_size: VOCABULARY.length,
    ...(isReranker && { id2label: { 0: "LABEL_0" } }),
  };
  return {
    "config.json": Buffer.from(JSON.stringify(config)),
    "model.safetensors": safetensors(shapes(layers, isReranker ? 1 : 0)),
    "tokenizer_config.json": Buffer.from(JSON.stringify({ do_lower_case: true, model_max_length: POSITIONS })),
    "vocab.txt": Buffer.from(`${VOCABULARY.join("\n")}\n`),
  };
}

/** Answers the page's requests for the model `id` with `files`. */
export function serveAs(page, id, files) {
  return page.context().route(`**/${id}/resolve/main/**`, (route) => {
    const body = files[route.request().url().split("/resolve/main/")[1]];
    return route.fulfill(body ? { body } : { status: 404 });
  });
}
