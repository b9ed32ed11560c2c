"""Checks ONNX files and runs them in onnxruntime, for export.mjs. Reads one request on each line, and answers on one."""

import base64
import json
import sys

import numpy as np
import onnx
import onnxruntime

onnxruntime.set_default_logger_severity(4)


def decoded(tensor, declared):
    values = np.frombuffer(base64.b64decode(tensor["bytes"]), np.int32 if tensor["integer"] else np.float32)
    return values.reshape(tensor["shape"]).astype(np.int64 if "int64" in declared else np.float32)


def encoded(array):
    integer = array.dtype != np.float32
    words = array.astype(np.int32 if integer else np.float32).tobytes()
    return {"bytes": base64.b64encode(words).decode(), "shape": array.shape, "integer": integer}


def answer(path, inputs):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feeds = {port.name: decoded(inputs[port.name], port.type) for port in session.get_inputs()}
    return {port.name: encoded(array) for port, array in zip(session.get_outputs(), session.run(None, feeds))}


for line in sys.stdin:
    try:
        reply = {"outputs": answer(**json.loads(line))}
    except Exception as error:
        reply = {"error": str(error)}
    print(json.dumps(reply), flush=True)
