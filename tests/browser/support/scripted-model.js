// The files of a Llama that writes a given text, whatever it is asked. Its layer does nothing, and its head maps each
// token of the script to the next one. This runs in a page and in Node.
import { buildFile, utf8 } from "./safetensors.js";

const WIDTH = 32;
export const [START, END, SPECIAL] = [0, 1, 2];
const SPECIALS = ["<s>", "</s>", "<|special|>"];
const TEMPLATE =
  "{{ bos_token }}{% for m in messages %}{{ m.role }}:{{ m.content }}{{ eos_token }}{% endfor %}assistant:";

const BYTES = [...Array(256).keys()];
const isVisible = (byte) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
const HIDDEN = BYTES.filter((byte) => !isVisible(byte));

/** How each kind of tokenizer spells a piece, which is a text or a list of bytes. */
const KINDS = {
  bytes: {
    spell: (piece) =>
      Array.from(typeof piece === "string" ? utf8(piece) : piece, (byte) =>
        String.fromCharCode(isVisible(byte) ? byte : 256 + HIDDEN.indexOf(byte)),
      ).join(""),
    tokenizerClass: "GPT2Tokenizer",
  },
  sentencePiece: {
    spell: (piece) =>
      typeof piece === "string"
        ? piece.replaceAll(" ", "▁")
        : `<0x${piece[0].toString(16).toUpperCase().padStart(2, "0")}>`,
    tokenizerClass: "LlamaTokenizer",
  },
};

export const json = (value) => utf8(JSON.stringify(value));

function weightsOf(vocabulary, script, last) {
  const tensor = (shape, value) => ({ shape, data: new Float32Array(shape[0] * (shape[1] ?? 1)).fill(value) });
  const [table, head] = [tensor([vocabulary, WIDTH], 0), tensor([vocabulary, WIDTH], 0)];
  // A token's embedding is its place in the script, and every other token starts the script.
  for (let id = 0; id < vocabulary; id++) table.data[id * WIDTH + script.indexOf(id) + 1] = 1;
  [...script, last].forEach((id, place) => (head.data[id * WIDTH + place] = 16));
  const inLayer = (names, weight) => names.map((name) => [`model.layers.0.${name}.weight`, weight]);
  const matrices = [..."qkvo"].map((name) => `self_attn.${name}_proj`);
  return buildFile({
    "model.embed_tokens.weight": table,
    ...Object.fromEntries([
      ...inLayer([...matrices, "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"], tensor([WIDTH, WIDTH], 0)),
      ...inLayer(["input_layernorm", "post_attention_layernorm"], tensor([WIDTH], 1)),
    ]),
    "model.norm.weight": tensor([WIDTH], 1),
    "lm_head.weight": head,
  });
}

/**
 * Each of `pieces` is one token: a text, a list of bytes or an id. No two may be the same, and none may end a prompt.
 * After them comes the end token or, with `loops`, the first again. A prompt takes a token for each byte.
 */
export function scriptedModel(pieces, { kind = "bytes", loops = false, context = 128, spareRows = 0, settings } = {}) {
  const { spell, tokenizerClass } = KINDS[kind];
  const spelt = pieces.map((piece) => (typeof piece === "number" ? SPECIALS[piece] : spell(piece)));
  const tokens = [...new Set([...SPECIALS, ...BYTES.map((byte) => spell([byte])), ...spelt])];
  const script = spelt.map((token) => tokens.indexOf(token));
  return {
    "config.json": json({
      architectures: ["LlamaForCausalLM"],
      model_type: "llama",
      hidden_size: WIDTH,
      intermediate_size: WIDTH,
      num_attention_heads: 2,
      num_hidden_layers: 1,
      max_position_embeddings: context,
      tie_word_embeddings: false,
      vocab_size: tokens.length + spareRows,
      eos_token_id: END,
    }),
    "tokenizer.json": json({
      added_tokens: SPECIALS.map((content, id) => ({ id, content, special: true })),
      model: { type: "BPE", vocab: Object.fromEntries(tokens.map((token, id) => [token, id])), merges: [] },
    }),
    "tokenizer_config.json": json({
      tokenizer_class: tokenizerClass,
      bos_token: SPECIALS[START],
      eos_token: SPECIALS[END],
      chat_template: TEMPLATE,
      ...settings,
    }),
    "model.safetensors": weightsOf(tokens.length + spareRows, script, loops ? script[0] : END),
  };
}
