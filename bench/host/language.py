"""Language models with random Q4_0 weights, as GGUF and, with equal values, as ONNX."""

from dataclasses import dataclass

import numpy as np
from formats import FLOAT, INT64, OnnxGraph
from gguf_writer import F32, Q4_0, Q8_0, gguf

BLOCK = 32
CONTEXT = 4096
EPSILON = 1e-5
END = 256
# The bytes and the end token. Their embeddings are small, so an answer is always whole words and never ends.
NEVER_CHOSEN = END + 1


@dataclass
class Shape:
    architecture: str
    layers: int
    width: int
    inner: int
    heads: int
    kv_heads: int
    words: int
    rope_base: float

    @property
    def head(self) -> int:
        return self.width // self.heads


SMOLLM2 = Shape("llama", 30, 576, 1536, 9, 3, 49152, 1e5)
QWEN = Shape("qwen2", 28, 1536, 8960, 12, 2, 151936, 1e6)


@dataclass
class Matrix:
    """`codes` are [rows, blocks, bytes of a block], as GGUF packs them. `scales` are f16, [rows, blocks, 1]."""

    kind: int
    scales: np.ndarray
    codes: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[0], self.codes.shape[1] * BLOCK


def weights_of(shape: Shape) -> dict:
    """By GGUF's names. As in llama.cpp's own Q4_0 files, the tied embedding has more bits."""
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int, spread: float, kind: int = Q4_0) -> Matrix:
        size, code_spread = (BLOCK // 2, 4.6) if kind == Q4_0 else (BLOCK, 74)
        blocks = (rows, columns // BLOCK)
        codes = np.frombuffer(random.bytes(blocks[0] * blocks[1] * size), np.uint8).reshape(*blocks, size)
        scales = random.choice([-1.2, -0.8, 0.8, 1.2], (*blocks, 1)) * spread / code_spread
        # Q8_0's codes stop at -127.
        return Matrix(kind, scales.astype("<f2"), codes if kind == Q4_0 else np.where(codes == 128, 0, codes))

    width, kv_width = shape.width, shape.kv_heads * shape.head
    weights = {"token_embd.weight": matrix(shape.words, width, 0.08, Q8_0)}
    weights["token_embd.weight"].scales[:NEVER_CHOSEN] /= 4
    products = {
        "attn_q": (width, width),
        "attn_k": (kv_width, width),
        "attn_v": (kv_width, width),
        "attn_output": (width, width),
        "ffn_gate": (shape.inner, width),
        "ffn_up": (shape.inner, width),
        "ffn_down": (width, shape.inner),
    }
    for layer in range(shape.layers):
        for name in ("attn_norm", "ffn_norm"):
            weights[f"blk.{layer}.{name}.weight"] = np.ones(width, "<f4")
        for name, (rows, columns) in products.items():
            weights[f"blk.{layer}.{name}.weight"] = matrix(rows, columns, columns**-0.5)
            if shape.architecture == "qwen2" and name in ("attn_q", "attn_k", "attn_v"):
                weights[f"blk.{layer}.{name}.bias"] = random.normal(0, 0.1, rows).astype("<f4")
    return weights | {"output_norm.weight": np.ones(width, "<f4")}


def vocabulary(words: int) -> dict:
    """A byte's id is its value, and a later token reads " w" and its id, so that text and ids convert at sight."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    stand_ins = iter(range(256, 512))
    letters = [chr(byte if byte in printable else next(stand_ins)) for byte in range(256)]
    space = letters[ord(" ")]
    tokens = [*letters, "<|endoftext|>", *(f"{space}w{at}" for at in range(NEVER_CHOSEN, words - 1)), f"{space}w"]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if at == END else 1 for at in range(words)],
        "tokenizer.ggml.merges": [f"{space} w"],
        "tokenizer.ggml.bos_token_id": END,
        "tokenizer.ggml.eos_token_id": END,
        "tokenizer.ggml.add_bos_token": False,
    }


def as_gguf(shape: Shape) -> bytes:
    settings = {
        "block_count": shape.layers,
        "context_length": CONTEXT,
        "embedding_length": shape.width,
        "feed_forward_length": shape.inner,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.layer_norm_rms_epsilon": EPSILON,
        "rope.freq_base": shape.rope_base,
    }
    metadata = {"general.architecture": shape.architecture}
    metadata |= {f"{shape.architecture}.{key}": value for key, value in settings.items()}
    tensors = {}
    for name, weight in weights_of(shape).items():
        if isinstance(weight, Matrix):
            tensors[name] = weight.kind, weight.shape, np.concatenate([weight.scales.view(np.uint8), weight.codes], -1)
        else:
            tensors[name] = F32, weight.shape, weight
    return gguf(metadata | vocabulary(shape.words), tensors)


def as_onnx(shape: Shape, packed_head: bool) -> bytes:
    """A Llama in the operators of the exports that transformers.js runs. It gives the last position's logits.

    Those exports keep the tied head in f32. `packed_head` gives it 8 bits, and allows products to round their inputs.
    """
    op, weights = OnnxGraph(), weights_of(shape)

    def product(x: str, name: str, rotated: bool = False) -> str:
        weight = weights[f"{name}.weight"]
        rows, columns = weight.shape
        if weight.kind == Q4_0:  # In ONNX, neighbours share a byte.
            codes = np.concatenate([weight.codes & 15, weight.codes >> 4], -1)
            bits, codes = 4, codes[..., ::2] | codes[..., 1::2] << 4
        else:
            bits, codes = 8, weight.codes ^ 128
        # GGUF rotates neighbouring rows, and the exports rotate halves.
        order = np.arange(rows).reshape(-1, shape.head // 2, 2).swapaxes(1, 2).ravel() if rotated else slice(None)
        sizes = {"K": columns, "N": rows, "bits": bits, "block_size": BLOCK, "accuracy_level": 4 if packed_head else 0}
        return op("com.microsoft.MatMulNBits", x, codes[order], weight.scales[order].ravel(), **sizes)

    def add_and_norm(x: str, y: str, name: str) -> tuple[str, str]:
        outputs = [f"{name}.normed", "", "", f"{name}.sum"]
        gain = weights[f"{name}.weight"]
        op("com.microsoft.SkipSimplifiedLayerNormalization", x, y, gain, epsilon=EPSILON, output=outputs)
        return outputs[0], outputs[3]

    table = weights["token_embd.weight"]
    embeddings = op.constant((table.codes.view(np.int8) * table.scales.astype(np.float32)).reshape(table.shape))
    angles = np.outer(np.arange(CONTEXT), shape.rope_base ** -(np.arange(0, shape.head, 2) / shape.head))
    rotation = [op.constant(np.cos(angles)), op.constant(np.sin(angles))]
    last = op("Cast", op("Sub", op("ReduceSum", "attention_mask", [1], keepdims=0), 1), to=6)
    total = op("Cast", op("Gather", op("Shape", "attention_mask"), 1), to=6)
    inputs = [("input_ids", INT64, [1, "length"]), ("attention_mask", INT64, [1, "total"])]
    outputs = [("logits", FLOAT, [1, 1, shape.words])]

    x = op("Gather", embeddings, "input_ids")
    normed = op("SimplifiedLayerNormalization", x, weights["blk.0.attn_norm.weight"], epsilon=EPSILON, axis=-1)
    for layer in range(shape.layers):
        block = f"blk.{layer}"
        past, present = ([f"{when}.{layer}.{part}" for part in ("key", "value")] for when in ("past", "present"))
        inputs += [(name, FLOAT, [1, shape.kv_heads, "past", shape.head]) for name in past]
        outputs += [(name, FLOAT, [1, shape.kv_heads, "total", shape.head]) for name in present]
        qkv = [product(normed, f"{block}.attn_{part}", rotated=part != "v") for part in "qkv"]
        heads = {"num_heads": shape.heads, "kv_num_heads": shape.kv_heads, "do_rotary": 1}
        mixed = f"{block}.mixed"
        op("com.microsoft.GroupQueryAttention", *qkv, *past, last, total, *rotation, **heads, output=[mixed, *present])
        normed, x = add_and_norm(x, product(mixed, f"{block}.attn_output"), f"{block}.ffn_norm")
        gate = product(normed, f"{block}.ffn_gate")
        hidden = op("Mul", op("Mul", gate, op("Sigmoid", gate)), product(normed, f"{block}.ffn_up"))
        next_norm = f"blk.{layer + 1}.attn_norm" if layer + 1 < shape.layers else "output_norm"
        normed, x = add_and_norm(x, product(hidden, f"{block}.ffn_down"), next_norm)
    final = op("Slice", normed, [-1], [CONTEXT], [1])
    logits = product(final, "token_embd") if packed_head else op("MatMul", final, op("Transpose", embeddings))
    op("Identity", logits, output="logits")
    return op.encode(inputs, *outputs)
