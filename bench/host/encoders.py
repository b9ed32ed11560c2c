"""Transformer encoders with random weights. Each writes a hub's files, and gives the graph as an exporter spells it."""

import json
from pathlib import Path

import numpy as np
from builder import IMAGE_INPUT, IMAGE_OUTPUT, Builder
from formats import FLOAT, INT64, safetensors, write

WORDS, POSITIONS, HEADS = 30522, 512, 12
# An attention's query, key, value and output; and an MLP's two layers.
BERT = [*(f"attention.self.{part}" for part in ("query", "key", "value")), "attention.output.dense"]
VIT = [name.replace("self", "attention") for name in BERT]
MLP = ["intermediate.dense", "output.dense"]


def attention(b: Builder, layer: str, parts: list[str], x: str, width: int, mask: str = "") -> str:
    op = b.op
    query, key, value, output = (f"{layer}.{part}" for part in parts)

    def project(name: str, order: list) -> str:
        by_head = op("Reshape", b.linear(name, x, width, width), [0, 0, HEADS, width // HEADS])
        return op("Transpose", by_head, perm=order)

    scores = op("MatMul", project(query, [0, 2, 1, 3]), project(key, [0, 2, 3, 1]))
    scores = op("Div", scores, (width / HEADS) ** 0.5)
    weights = op("Softmax", op("Add", scores, mask) if mask else scores, axis=3)
    mixed = op("Transpose", op("MatMul", weights, project(value, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return b.linear(output, op("Reshape", mixed, [0, 0, width]), width, width)


def mlp(b: Builder, layer: str, parts: list[str], x: str, width: int) -> str:
    op = b.op
    y = b.linear(f"{layer}.{parts[0]}", x, width, 4 * width)
    gelu = op("Mul", op("Mul", y, op("Add", op("Erf", op("Div", y, 2**0.5)), 1.0)), 0.5)
    return b.linear(f"{layer}.{parts[1]}", gelu, 4 * width, width)


def embeddings(b: Builder, width: int, has_types: bool) -> tuple[str, str]:
    """The first layer's input, and the mask that is added to the attention's scores."""
    op = b.op

    def table(name: str, rows: int) -> np.ndarray:
        return b.draw(f"embeddings.{name}_embeddings.weight", (rows, width), 0.05)

    length = op("Gather", op("Shape", "input_ids"), [1])
    places = op("Slice", np.arange(POSITIONS)[None], [0], length, [1])
    x = op("Gather", table("word", WORDS), "input_ids")
    if has_types:
        x = op("Add", x, op("Gather", table("token_type", 2), "token_type_ids"))
    x = b.layer_norm("embeddings.LayerNorm", op("Add", x, op("Gather", table("position", POSITIONS), places)), width)
    keep = op("Cast", op("Unsqueeze", op("Unsqueeze", "attention_mask", [1]), [2]), to=FLOAT)
    return x, op("Mul", op("Sub", 1.0, keep), -10000.0)


def token_inputs(*names: str) -> list:
    return [(name, INT64, ["batch", "length"]) for name in names]


def write_files(folder: Path, config: dict, b: Builder) -> None:
    write(folder / "config.json", json.dumps(config).encode())
    write(folder / "model.safetensors", safetensors(b.weights))


def minilm(folder: Path) -> bytes:
    layers, width = 6, 384
    b = Builder()
    x, mask = embeddings(b, width, has_types=True)
    for i in range(layers):
        name, output = f"encoder.layer.{i}", "last_hidden_state" if i == layers - 1 else ""
        x = b.op("Add", attention(b, name, BERT, x, width, mask), x)
        x = b.layer_norm(f"{name}.attention.output.LayerNorm", x, width)
        x = b.layer_norm(f"{name}.output.LayerNorm", b.op("Add", mlp(b, name, MLP, x, width), x), width, output)

    sizes = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": 4 * width}
    write_files(folder / "minilm", {"model_type": "bert", "vocab_size": WORDS, **sizes}, b)
    inputs = token_inputs("input_ids", "attention_mask", "token_type_ids")
    return b.op.encode(inputs, ("last_hidden_state", FLOAT, ["batch", "length", width]))


def distilbert(folder: Path) -> bytes:
    """With a head for four labels. onnxruntime-web cannot capture a graph whose output is as small as two."""
    width = 768
    b = Builder()
    x, mask = embeddings(b, width, has_types=False)
    for i in range(6):
        name, parts = f"transformer.layer.{i}", [f"attention.{part}_lin" for part in ("q", "k", "v", "out")]
        x = b.layer_norm(f"{name}.sa_layer_norm", b.op("Add", attention(b, name, parts, x, width, mask), x), width)
        x = b.op("Add", mlp(b, name, ["ffn.lin1", "ffn.lin2"], x, width), x)
        x = b.layer_norm(f"{name}.output_layer_norm", x, width)
    first = b.op("Relu", b.linear("pre_classifier", b.op("Gather", x, 0, axis=1), width, width))
    b.op("Identity", b.linear("classifier", first, width, 4), output="logits")

    config = {"model_type": "distilbert", "architectures": ["DistilBertForSequenceClassification"], "num_labels": 4}
    write_files(folder / "distilbert", config, b)
    return b.op.encode(token_inputs("input_ids", "attention_mask"), ("logits", FLOAT, ["batch", 4]))


def vit(folder: Path) -> bytes:
    """ViT-B/16, with a head for 1,000 labels."""
    width, patch, projection = 768, 16, "embeddings.patch_embeddings.projection"
    b = Builder()
    op = b.op
    weight = b.draw(f"{projection}.weight", (width, 3, patch, patch), 0.03)
    bias = b.draw(f"{projection}.bias", (width,), 0.02)
    patches = op("Conv", "input", weight, bias, kernel_shape=[patch] * 2, strides=[patch] * 2)
    tokens = op("Transpose", op("Reshape", patches, [0, 0, -1]), perm=[0, 2, 1])
    x = op("Concat", b.draw("embeddings.cls_token", (1, 1, width), 0.05), tokens, axis=1)
    x = op("Add", x, b.draw("embeddings.position_embeddings", (1, 197, width), 0.05))
    for i in range(12):
        name = f"encoder.layer.{i}"
        x = op("Add", attention(b, name, VIT, b.layer_norm(f"{name}.layernorm_before", x, width), width), x)
        x = op("Add", mlp(b, name, MLP, b.layer_norm(f"{name}.layernorm_after", x, width), width), x)
    first = op("Gather", b.layer_norm("layernorm", x, width), 0, axis=1)
    op("Identity", b.linear("classifier", first, width, 1000), output="logits")

    config = {"model_type": "vit", "architectures": ["ViTForImageClassification"], "num_labels": 1000}
    write_files(folder / "vit", config, b)
    return op.encode(IMAGE_INPUT, IMAGE_OUTPUT)
