"""Just enough of safetensors and of ONNX's protobuf encoding to write the benchmark's models with numpy alone."""

import json
import struct
from pathlib import Path

import numpy as np

FLOAT, UINT8, INT64 = 1, 2, 7
OPSET = 17


def write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(data)
    partial.replace(path)


def safetensors(tensors: dict) -> bytes:
    header, offset = {}, 0
    for name, tensor in tensors.items():
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [offset, offset + tensor.nbytes]}
        offset += tensor.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([struct.pack("<Q", len(text)), text, *(tensor.tobytes() for tensor in tensors.values())])


def read_safetensors(data: bytes) -> dict[str, np.ndarray]:
    """Reads what `safetensors` wrote."""
    start = 8 + struct.unpack_from("<Q", data)[0]
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        begin, end = entry["data_offsets"]
        tensors[name] = np.frombuffer(data[start + begin : start + end], "<f4").reshape(entry["shape"])
    return tensors


def varint(n: int) -> bytes:
    n %= 1 << 64
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)


def field(number: int, value) -> bytes:
    if isinstance(value, list):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    body = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(body)) + body


def value_info(name: str, element: int, shape: list) -> bytes:
    dims = [field(1 if isinstance(size, int) else 2, size) for size in shape]
    return field(1, name) + field(2, field(1, field(1, element) + field(2, field(1, dims))))


class OnnxGraph:
    """`graph("Add", x, 1.0)` adds a node and returns its output's name. Inputs that are not names become constants."""

    def __init__(self) -> None:
        self.nodes, self.constants, self.opsets = [], [], {"": OPSET}

    def constant(self, value) -> str:
        array = np.asarray(value)
        element, dtype = {"f": (FLOAT, "<f4"), "u": (UINT8, "u1"), "i": (INT64, "<i8")}[array.dtype.kind]
        name = f"c{len(self.constants)}"
        data = array.astype(dtype).tobytes()
        self.constants.append(field(1, list(array.shape)) + field(2, element) + field(8, name) + field(9, data))
        return name

    def __call__(self, op: str, *inputs, output: str | list[str] = "", **attributes) -> str:
        """`op` may start with its domain, as "com.microsoft.MatMulNBits" does."""
        domain, _, op = op.rpartition(".")
        self.opsets.setdefault(domain, 1)
        output = output or f"v{len(self.nodes)}"
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        encoded = []
        for name, value in attributes.items():
            number, kind = {float: (2, 1), int: (3, 2), list: (8, 7)}[type(value)]
            encoded.append(field(1, name) + field(number, value) + field(20, kind))
        node = field(1, names) + field(2, output) + field(3, f"n{len(self.nodes)}") + field(4, op)
        self.nodes.append(node + field(5, encoded) + field(7, domain))
        return output

    def encode(self, inputs: list, *outputs: tuple) -> bytes:
        """An input or output is (name, element type, shape)."""
        graph = field(1, self.nodes) + field(2, "benchmark") + field(5, self.constants)
        graph += field(11, [value_info(*item) for item in inputs])
        graph += field(12, [value_info(*item) for item in outputs])
        opsets = [field(1, domain) + field(2, version) for domain, version in self.opsets.items()]
        return field(1, 8) + field(7, graph) + field(8, opsets)
