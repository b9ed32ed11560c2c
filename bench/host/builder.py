"""Makes a model twice with equal values: as named weights, and as an ONNX graph."""

import numpy as np
from formats import FLOAT, OnnxGraph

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
