"""Makes the benchmark's models with random weights of the real shapes: models.py [FOLDER [NAME...]]

MiniLM and ResNet-18 are written twice with equal values, as safetensors and as ONNX. Needs numpy alone.
"""

import json
import sys
from pathlib import Path

import numpy as np
from formats import FLOAT, INT64, OnnxGraph, safetensors, write

IMAGE_INPUT = [("input", FLOAT, [1, 3, 224, 224])]
IMAGE_OUTPUT = ("logits", FLOAT, [1, 1000])


class Builder:
    """Draws weights under PyTorch's names, and adds the nodes that use them to an ONNX graph."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.weights = {}
        self.op = OnnxGraph()

    def draw(self, name: str, shape: tuple, std: float, mean: float = 0.0) -> np.ndarray:
        self.weights[name] = self.random.standard_normal(shape, dtype=np.float32) * np.float32(std) + np.float32(mean)
        return self.weights[name]

    def linear(self, name: str, x: str, inputs: int, outputs: int) -> str:
        weight = self.draw(f"{name}.weight", (outputs, inputs), inputs**-0.5)
        return self.op("Add", self.op("MatMul", x, weight.T), self.draw(f"{name}.bias", (outputs,), 0.02))

    def layer_norm(self, name: str, x: str, width: int, output: str = "") -> str:
        scale, bias = self.draw(f"{name}.weight", (width,), 0.05, 1), self.draw(f"{name}.bias", (width,), 0.02)
        return self.op("LayerNormalization", x, scale, bias, axis=-1, epsilon=1e-12, output=output)

    def conv_norm(self, conv: str, norm: str, x: str, inputs: int, outputs: int, size: int, stride=1, groups=1) -> str:
        """Batch norm is folded into the ONNX convolution, as PyTorch's exporter does."""
        weight = self.draw(f"{conv}.weight", (outputs, inputs // groups, size, size), (groups / inputs) ** 0.5 / size)
        gain, bias, mean, variance = (
            self.draw(f"{norm}.{part}", (outputs,), 0.05, centre)
            for part, centre in [("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)]
        )
        scale = gain / np.sqrt(variance + 1e-5)
        shape = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4, "group": groups}
        return self.op("Conv", x, weight * scale[:, None, None, None], bias - mean * scale, **shape)

    def classify(self, x: str, width: int) -> bytes:
        features = self.op("Flatten", self.op("GlobalAveragePool", x))
        weight, bias = self.draw("fc.weight", (1000, width), width**-0.5), self.draw("fc.bias", (1000,), 0.02)
        self.op("Gemm", features, weight, bias, transB=1, output="logits")
        return self.op.encode(IMAGE_INPUT, IMAGE_OUTPUT)


def bert_layer(b: Builder, name: str, x: str, mask: str, width: int, heads: int, inner: int) -> str:
    op = b.op

    def project(part: str, order: list) -> str:
        y = b.linear(f"{name}.attention.self.{part}", x, width, width)
        return op("Transpose", op("Reshape", y, [0, 0, heads, width // heads]), perm=order)

    scores = op("MatMul", project("query", [0, 2, 1, 3]), project("key", [0, 2, 3, 1]))
    weights = op("Softmax", op("Add", op("Div", scores, (width / heads) ** 0.5), mask), axis=3)
    mixed = op("Transpose", op("MatMul", weights, project("value", [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    attended = b.linear(f"{name}.attention.output.dense", op("Reshape", mixed, [0, 0, width]), width, width)
    x = b.layer_norm(f"{name}.attention.output.LayerNorm", op("Add", attended, x), width)
    y = b.linear(f"{name}.intermediate.dense", x, width, inner)
    gelu = op("Mul", op("Mul", y, op("Add", op("Erf", op("Div", y, 2**0.5)), 1.0)), 0.5)
    return op("Add", b.linear(f"{name}.output.dense", gelu, inner, width), x)


def minilm(folder: Path) -> bytes:
    layers, width, heads, inner, words, positions = 6, 384, 12, 1536, 30522, 512
    b = Builder()
    op = b.op

    def table(name: str, rows: int) -> np.ndarray:
        return b.draw(f"embeddings.{name}_embeddings.weight", (rows, width), 0.05)

    length = op("Gather", op("Shape", "input_ids"), [1])
    places = op("Slice", np.arange(positions)[None], [0], length, [1])
    x = op("Gather", table("word", words), "input_ids")
    x = op("Add", x, op("Gather", table("token_type", 2), "token_type_ids"))
    x = b.layer_norm("embeddings.LayerNorm", op("Add", x, op("Gather", table("position", positions), places)), width)
    keep = op("Cast", op("Unsqueeze", op("Unsqueeze", "attention_mask", [1]), [2]), to=FLOAT)
    mask = op("Mul", op("Sub", 1.0, keep), -10000.0)
    for i in range(layers):
        name = f"encoder.layer.{i}"
        x = bert_layer(b, name, x, mask, width, heads, inner)
        x = b.layer_norm(f"{name}.output.LayerNorm", x, width, "last_hidden_state" if i == layers - 1 else "")

    config = {
        "architectures": ["BertModel"], "model_type": "bert", "hidden_act": "gelu", "layer_norm_eps": 1e-12,
        "num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": heads, "intermediate_size": inner,
        "vocab_size": words, "max_position_embeddings": positions, "type_vocab_size": 2, "pad_token_id": 0,
    }
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{i}" for i in range(5, words))]
    write(folder / "minilm/config.json", json.dumps(config).encode())
    write(folder / "minilm/vocab.txt", "\n".join(vocabulary).encode())
    write(folder / "minilm/model.safetensors", safetensors(b.weights))
    inputs = [(name, INT64, ["batch", "length"]) for name in ["input_ids", "attention_mask", "token_type_ids"]]
    return op.encode(inputs, ("last_hidden_state", FLOAT, ["batch", "length", width]))


def resnet18(folder: Path) -> bytes:
    b = Builder()
    x = b.op("Relu", b.conv_norm("conv1", "bn1", "input", 3, 64, 7, stride=2))
    x = b.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    width = 64
    for stage, outputs in enumerate([64, 128, 256, 512], start=1):
        for block in range(2):
            name, stride = f"layer{stage}.{block}", outputs // width
            y = b.op("Relu", b.conv_norm(f"{name}.conv1", f"{name}.bn1", x, width, outputs, 3, stride))
            y = b.conv_norm(f"{name}.conv2", f"{name}.bn2", y, outputs, outputs, 3)
            if stride > 1:
                x = b.conv_norm(f"{name}.downsample.0", f"{name}.downsample.1", x, width, outputs, 1, stride)
            x, width = b.op("Relu", b.op("Add", y, x)), outputs
    model = b.classify(x, width)
    preprocessing = {
        "input_size": [3, 224, 224], "interpolation": "bicubic", "crop_pct": 0.95, "crop_mode": "center",
        "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225],
    }
    config = {"architecture": "resnet18", "num_classes": 1000, "num_features": 512, "pretrained_cfg": preprocessing}
    write(folder / "resnet18/config.json", json.dumps(config).encode())
    write(folder / "resnet18/model.safetensors", safetensors(b.weights))
    return model


def mobilenet(_folder: Path) -> bytes:
    """MobileNetV2 at width 1."""
    b = Builder()

    def conv(x: str, *shape: int, relu6: bool = True) -> str:
        y = b.conv_norm("conv", "norm", x, *shape)
        return b.op("Clip", y, 0.0, 6.0) if relu6 else y

    x, width = conv("input", 3, 32, 3, 2), 32
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for expansion, outputs, blocks, stride in stages:
        for block in range(blocks):
            inner = width * expansion
            y = conv(x, width, inner, 1) if expansion > 1 else x
            y = conv(conv(y, inner, inner, 3, 1 if block else stride, inner), inner, outputs, 1, relu6=False)
            x, width = b.op("Add", x, y) if block else y, outputs
    return b.classify(conv(x, width, 1280, 1), 1280)


def deep(nodes: int) -> bytes:
    """Convolutions, batch norms and activations, in turn, on four channels."""
    b = Builder()
    x = "input"
    for _ in range(nodes // 3):
        x = b.op("Conv", x, b.draw("conv", (4, 4, 3, 3), 0.3), pads=[1] * 4)
        x = b.op("Tanh", b.op("BatchNormalization", x, *(b.draw("norm", (4,), 0.05, mean) for mean in (1, 0, 0, 1))))
    return b.op.encode([("input", FLOAT, [1, 4, 4, 4])], (x, FLOAT, [1, 4, 4, 4]))


def chain(pairs: int) -> bytes:
    """Products of one row, from 1,024 values to 4,096 and back, each with weights of its own."""
    b = Builder()
    x = "input"
    for inputs, outputs in [(1024, 4096), (4096, 1024)] * pairs:
        x = b.op("MatMul", x, b.draw("weight", (inputs, outputs), inputs**-0.5))
    return b.op.encode([("input", FLOAT, [1, 1024])], (x, FLOAT, [1, 1024]))


def gpt(length: int) -> bytes:
    """The weights of page/real.js's GPT, as safetensors."""
    layers, width, words = 6, 384, 8192
    b = Builder()

    def linear(name: str, inputs: int, outputs: int) -> None:
        b.draw(f"{name}.weight", (outputs, inputs), inputs**-0.5)
        b.draw(f"{name}.bias", (outputs,), 0.02)

    def norm(name: str) -> None:
        b.draw(f"{name}.weight", (width,), 0.05, 1)
        b.draw(f"{name}.bias", (width,), 0.02)

    b.draw("words.weight", (words, width), 1)
    b.draw("places", (length, width), 0.1)
    for i in range(layers):
        for part in ["query", "key", "value", "out"]:
            linear(f"blocks.{i}.{part}", width, width)
        linear(f"blocks.{i}.up", width, 4 * width)
        linear(f"blocks.{i}.down", 4 * width, width)
        norm(f"blocks.{i}.first_norm")
        norm(f"blocks.{i}.second_norm")
    norm("last_norm")
    linear("head", width, words)
    return safetensors(b.weights)


MODELS = {
    "chain-4": (lambda _folder: chain(4), "chain-4.onnx"),
    "chain-16": (lambda _folder: chain(16), "chain-16.onnx"),
    "gpt-256": (lambda _folder: gpt(256), "gpt-256.safetensors"),
    "gpt-2048": (lambda _folder: gpt(2048), "gpt-2048.safetensors"),
    "deep-2000": (lambda _folder: deep(2000), "deep-2000.onnx"),
    "deep-20000": (lambda _folder: deep(20000), "deep-20000.onnx"),
    "minilm": (minilm, "minilm-onnx/model.onnx"),
    "resnet18": (resnet18, "resnet18.onnx"),
    "mobilenet": (mobilenet, "mobilenet.onnx"),
}

if __name__ == "__main__":
    out = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "models"
    for wanted in sys.argv[2:] or MODELS:
        make, file = MODELS[wanted]
        if not (out / file).exists():
            write(out / file, make(out))
