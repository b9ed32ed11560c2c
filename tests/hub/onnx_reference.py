"""Real ONNX files, with onnxruntime's answers: `python onnx_reference.py FOLDER [NAME...]`.

Each case is NAME.json in the folder, which names its .onnx file and holds inputs and outputs as the conformance
cases do. A name that ends in "-small" is small enough for a software GPU. A case that is there already is kept.
cases.json lists the names. tests/browser/suites/onnx-real.js and the benchmark read the folder.
"""

import base64
import json
import shutil
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

FOLDER = Path(sys.argv[1])
HUB_FILES = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_q": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def answers(file, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(FOLDER / file, options)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs)))


def tensors(arrays):
    def tensor(name, array):
        dtype, layout = ("f32", "<f4") if array.dtype.kind == "f" else ("i32", "<i4")
        data = base64.b64encode(array.astype(layout).tobytes()).decode()
        return {"name": name, "dtype": dtype, "shape": array.shape, "base64": data}

    return [tensor(name, array) for name, array in arrays.items()]


def case(file, inputs):
    return {"file": file, "inputs": tensors(inputs), "outputs": tensors(answers(file, inputs))}


def downloaded(name):
    file = f"{name}.onnx"
    if not (FOLDER / file).exists():
        shutil.copy(hf_hub_download(*HUB_FILES[name]), FOLDER / file)
    return file


def minilm(small):
    """One activation that rounds the other way changes all the roundings after it, even between onnxruntime's own
    settings. So the measure of the noise is the answer of the same model in f32."""
    sentence = [1996, 11350, 2001, 3147, 1010, 2021, 1996, 7852, 2081, 2039, 2005, 2009, 1012]
    ids = np.int64([[101, *(sentence if small else 9 * sentence), 102, *[0] * (0 if small else 9)]])
    inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
    again = answers(downloaded("minilm"), inputs)
    return case(downloaded("minilm_q"), inputs) | {"noise": "rounding", "again": tensors(again)}


def piper(small):
    """Piper takes a blank after each phoneme. The scales are the noise, the pace and the noise of the durations."""
    hello, world = [20, 59, 24, 120, 27, 100], [3, 35, 120, 62, 122, 24, 17, 10]
    phonemes = [1, *(hello[:2] if small else 2 * (hello + world))]
    ids = np.int64([[*(id for phoneme in phonemes for id in (phoneme, 0)), 2]])
    inputs = {"input": ids, "input_lengths": np.int64([ids.size]), "scales": np.float32([0, 1, 0])}
    # The vocoder magnifies rounding: onnxruntime and Rlx are each about 1e-4 of the peak from the answer in f64.
    return case(downloaded("piper"), inputs) | {"tolerance": 3e-4}


def kokoro_inputs(small):
    hello, world = [50, 83, 54, 156, 57, 135], [16, 65, 156, 87, 158, 54, 46, 4]
    ids = np.int64([[0, *(hello[:2] if small else hello + world), 0]])
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    return {"input_ids": ids, "style": style, "speed": np.float32([4 if small else 1])}


def pin_kokoro(runs):
    """Writes a Kokoro that takes the spectrum of its source as an input, and gives the source's pitch as an output.
    Returns the file, and the source and the spectrum that the original computes for the inputs of each run."""
    source, spectrum = (f"/decoder/decoder/generator/{node}_output_0" for node in ["Reshape_3", "Concat_3"])
    file, model = "kokoro_pinned.onnx", onnx.load(FOLDER / downloaded("kokoro"))
    exposed = ["/encoder/F0_proj/Conv_output_0", source, spectrum]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, exposed))
    onnx.save(model, FOLDER / file)
    inner = [answers(file, inputs) for inputs in runs]

    del model.graph.output[-2:]
    model.graph.input.append(onnx.helper.make_tensor_value_info("spectrum", onnx.TensorProto.FLOAT, [1, 22, "frames"]))
    for node in model.graph.node:
        node.input[:] = ["spectrum" if name == spectrum else name for name in node.input]
    onnx.save(model, FOLDER / file)
    return file, [outputs[source] for outputs in inner], [outputs[spectrum] for outputs in inner]


def spectrum_by_torch(source):
    signal = torch.tensor(source).reshape(1, -1)
    bins = torch.stft(signal, 20, 5, window=torch.hann_window(20), center=False, return_complex=True)
    phases = bins.angle()
    # Where the last bin is negative, PyTorch's phase is π and the file's is -π.
    phases[:, -1] = -phases[:, -1].abs()
    return torch.cat([bins.abs(), phases], 1).numpy()


def kokoro(small):
    """The voice reads the phases of that spectrum, many of which are rounding noise. The measure of the noise is
    onnxruntime's answers when the spectrum comes from PyTorch's STFT, and from a style whose last bits differ."""
    inputs = kokoro_inputs(small)
    runs = [inputs | {"style": inputs["style"] * np.float32(1 + 2e-7 * run)} for run in range(8 if small else 1)]
    pinned, sources, _ = pin_kokoro(runs)
    again = {
        f"run {run}": answers(pinned, inputs | {"spectrum": spectrum_by_torch(source)})["waveform"]
        for run, source in enumerate(sources)
    }
    return case(downloaded("kokoro"), inputs) | {"noise": "phase", "again": tensors(again)}


def kokoro_pinned(small):
    """With onnxruntime's own spectrum, no noise is left."""
    inputs = kokoro_inputs(small)
    file, _, [spectrum] = pin_kokoro([inputs])
    return case(file, inputs | {"spectrum": spectrum})


def picture(size):
    """Smooth patches with some grain, so that one place differs from another."""
    patches = torch.nn.functional.interpolate(torch.rand(1, 3, 12, 12), size, mode="bicubic")
    return (patches + 0.05 * torch.randn_like(patches)).clamp(0, 1)


def calibrated(model, run, size):
    """Gives each batch norm the statistics of some pictures. With the initial ones, the signal dies out."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()
        run(torch.cat([picture(size) for _ in range(8)]))
    return model.eval()


class Picking(torch.nn.Module):
    """Gives some entries of a model's dictionary of outputs."""

    def __init__(self, model, *keys):
        super().__init__()
        self.model, self.keys = model, keys

    def forward(self, *inputs):
        outputs = self.model(*inputs)
        outputs = outputs[0] if isinstance(outputs, list) else outputs
        return tuple(outputs[key] for key in self.keys)


def swin(small):
    if small:
        model = torchvision.models.SwinTransformer([4, 4], 24, [2, 2], [2, 4], [7, 7], num_classes=10)
    else:
        model = torchvision.models.swin_t()
    return model, {"image": picture(64 if small else 224)}, ["logits"]


def ssdlite(small):
    detector = torchvision.models.detection.ssdlite320_mobilenet_v3_large
    classes = 4 if small else 91
    model = detector(weights_backbone=None, num_classes=classes, score_thresh=0.05, detections_per_img=40)
    calibrated(model, lambda x: model.head(list(model.backbone(2 * x - 1).values())), 320)
    image = picture(320)
    # As after training, most anchors are background, and the others are sure of themselves to different degrees.
    with torch.no_grad():
        logits = model.head(list(model.backbone(2 * image - 1).values()))["cls_logits"]
        for block in model.head.classification_head.module_list:
            block[1].weight *= 1.5 / logits.std()
            block[1].bias[::classes] = 6 if small else 8
        scores = model(image)[0]["scores"]
    assert len(scores) == 40 and (-scores.diff()).min() > 5e-5, f"the scores must be many and well apart: {scores}"
    outputs = ["boxes", "scores", "labels"]
    return Picking(model, *outputs), {"image": image}, outputs


def dinov2(small):
    """Its positions are for 518 px, so that at 224 px the graph resizes them."""
    if small:
        sizes = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 518}
        model = transformers.Dinov2Model(transformers.Dinov2Config(**sizes))
    else:
        model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    return Picking(model, "last_hidden_state"), {"image": picture(224)}, ["hidden"]


class Tagger(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.embedding = torch.nn.Embedding(1000, width)
        self.lstm = torch.nn.LSTM(width, width, num_layers=2, bidirectional=True, batch_first=True)
        self.head = torch.nn.Linear(2 * width, 9)

    def forward(self, ids):
        return self.head(self.lstm(self.embedding(ids))[0])


def bilstm(small):
    return Tagger(16 if small else 128), {"ids": torch.randint(1000, (2, 6 if small else 48))}, ["logits"]


def roberta(small):
    if small:
        sizes = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 96}
        model = transformers.RobertaModel(transformers.RobertaConfig(vocab_size=1000, **sizes))
    else:
        model = transformers.AutoModel.from_pretrained("FacebookAI/roberta-base")
    ids = torch.randint(3, 1000, (2, 10 if small else 32))
    ids[1, 7:] = model.config.pad_token_id
    mask = (ids != model.config.pad_token_id).long()
    return Picking(model, "last_hidden_state"), {"ids": ids, "mask": mask}, ["hidden"]


def deeplab(small):
    model = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    size = 64 if small else 256
    return Picking(calibrated(model, model, size), "out"), {"image": picture(size)}, ["classes"]


def suppress_by_class(boxes, scores, classes, threshold):
    """torchvision's `batched_nms` without its branches on the number of boxes, which torch.export cannot follow."""
    return torchvision.ops.nms(boxes + 400 * classes[:, None].float(), scores, threshold)


def exported(name, build, small, dynamo):
    torch.manual_seed(0)
    model, inputs, outputs = build(small)
    options = {"input_names": list(inputs), "output_names": outputs, "dynamo": dynamo, "external_data": False}
    if build is roberta and dynamo:
        options["dynamic_shapes"] = {"inputs": ({0: "batch", 1: "length"},) * 2}
    elif build in (roberta, bilstm) and not dynamo:
        options["dynamic_axes"] = {key: {0: "batch", 1: "length"} for key in inputs}
    suppress = suppress_by_class if dynamo else torchvision.ops.batched_nms
    with torch.no_grad(), mock.patch("torchvision.ops.boxes.batched_nms", suppress):
        torch.onnx.export(model.eval(), tuple(inputs.values()), FOLDER / f"{name}.onnx", **options)
    return case(f"{name}.onnx", {key: tensor.numpy() for key, tensor in inputs.items()})


def makers():
    """The function that makes each case, by name."""
    for suffix, small in [("", False), ("-small", True)]:
        for name, make in [("minilm_q", minilm), ("piper", piper), ("kokoro", kokoro), ("kokoro_pinned", kokoro_pinned)]:
            yield name + suffix, partial(make, small)
    for exporter in ["torchscript", "dynamo"]:
        for build in [ssdlite, deeplab, swin, dinov2, bilstm, roberta]:
            for suffix, small in [("", False), ("-small", True)]:
                name = f"{build.__name__}-{exporter}{suffix}"
                yield name, partial(exported, name, build, small, exporter == "dynamo")


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    cases = dict(makers())
    (FOLDER / "cases.json").write_text(json.dumps(list(cases)))
    for name in sys.argv[2:] or cases:
        if not (FOLDER / f"{name}.json").exists():
            (FOLDER / f"{name}.json").write_text(json.dumps(cases[name]()))
