"""Just enough of GGUF to write the benchmark's language models with numpy alone."""

import struct

F32, Q4_0, Q8_0 = 0, 2, 8
ALIGNMENT = 32
ARRAY, STRING, SIGNED = 9, 8, 5
SCALARS = {int: (4, "<I"), float: (6, "<f"), bool: (7, "<?")}


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def typed(value) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", STRING) + string(value)
    if not isinstance(value, list):
        kind, layout = SCALARS[type(value)]
        return struct.pack("<I", kind) + struct.pack(layout, value)
    if isinstance(value[0], str):
        return struct.pack("<IIQ", ARRAY, STRING, len(value)) + b"".join(map(string, value))
    return struct.pack(f"<IIQ{len(value)}i", ARRAY, SIGNED, len(value), *value)


def gguf(metadata: dict, tensors: dict) -> bytes:
    """A tensor is (type, shape, an array of its bytes)."""
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    header += b"".join(string(key) + typed(value) for key, value in metadata.items())
    data, offset = [], 0
    for name, (kind, shape, array) in tensors.items():
        header += string(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *reversed(shape), kind, offset)
        padding = -array.nbytes % ALIGNMENT
        data += [array.data, bytes(padding)]
        offset += array.nbytes + padding
    return b"".join([header, bytes(-len(header) % ALIGNMENT), *data])
