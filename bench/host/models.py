"""Makes the benchmark's models with random weights of the real shapes: models.py [FOLDER [NAME...]]

MiniLM, DistilBERT, ViT and ResNet-18 are written twice with equal values, as safetensors and as ONNX.
Needs numpy alone.
"""

import json
import sys
from pathlib import Path

from builder import Builder
from encoders import distilbert, minilm, vit
from formats import FLOAT, safetensors, write
from language import QWEN, SMOLLM2, as_gguf, as_onnx
from language_folder import as_adapter, as_folder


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
    "distilbert": (distilbert, "distilbert.onnx"),
    "vit": (vit, "vit.onnx"),
    "resnet18": (resnet18, "resnet18.onnx"),
    "mobilenet": (mobilenet, "mobilenet.onnx"),
    "smollm2": (lambda _folder: as_gguf(SMOLLM2), "smollm2.gguf"),
    "smollm2-onnx": (lambda _folder: as_onnx(SMOLLM2, packed_head=False), "smollm2.onnx"),
    "smollm2-onnx-packed": (lambda _folder: as_onnx(SMOLLM2, packed_head=True), "smollm2-packed.onnx"),
    "smollm2-folder": (lambda folder: as_folder(SMOLLM2, folder / "smollm2"), "smollm2/model.safetensors"),
    "smollm2-adapter": (
        lambda folder: as_adapter(SMOLLM2, folder / "smollm2-adapter"),
        "smollm2-adapter/adapter_model.safetensors",
    ),
    "qwen-1.5b": (lambda _folder: as_gguf(QWEN), "qwen-1.5b.gguf"),
}

if __name__ == "__main__":
    out = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "models"
    for wanted in sys.argv[2:] or MODELS:
        make, file = MODELS[wanted]
        if not (out / file).exists():
            write(out / file, make(out))
