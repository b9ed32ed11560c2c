"""What transformers answers. Reads a request as JSON from standard input, and prints a last line of JSON."""

import base64
import json
import sys

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps
from sentence_transformers import SentenceTransformer
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer, pipeline


def load(folder, **settings):
    """As the class that config.json names, and with the keys that did not fit."""
    kind = getattr(transformers, AutoConfig.from_pretrained(folder).architectures[0])
    model, report = kind.from_pretrained(folder, output_loading_info=True, **settings)
    return model.eval(), sorted(
        map(str, [*report["missing_keys"], *report["unexpected_keys"], *report["mismatched_keys"]])
    )


def body_or_head(folder):
    model, misfits = load(folder)
    return (model if "Classification" in type(model).__name__ else AutoModel.from_pretrained(folder)), misfits


def tensor(item):
    return torch.tensor(item["data"]).reshape(item["shape"])


def inputs_of(x):
    names = {"inputIds": "input_ids", "attentionMask": "attention_mask", "tokenTypeIds": "token_type_ids"}
    return {names[name]: tensor(item) for name, item in x.items()}


def tokens(folder, texts, limit):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    parts = [[text] if isinstance(text, str) else text for text in texts]
    ids = [tokenizer(*each)["input_ids"] for each in parts]
    cut = [tokenizer(*each, truncation=True, max_length=limit)["input_ids"] for each in parts]
    return {"ids": ids, "cut": cut, "decoded": [tokenizer.decode(each) for each in ids]}


@torch.no_grad()
def outputs(folder, texts):
    """Each text is run alone, so that no padding is involved."""
    (model, misfits), tokenizer = body_or_head(folder), AutoTokenizer.from_pretrained(folder)
    each = [tokenizer(*([text] if isinstance(text, str) else text), return_tensors="pt") for text in texts]
    return {"outputs": [model(**inputs)[0].flatten().tolist() for inputs in each], "misfits": misfits}


def classify(folder, texts):
    return pipeline("text-classification", folder, top_k=None)(texts)


def entities(folder, texts):
    found = pipeline("ner", folder, aggregation_strategy="first")(texts)
    return [[[e["entity_group"], e["start"], e["end"], float(e["score"])] for e in each] for each in found]


def embed(folder, texts):
    return SentenceTransformer(folder, device="cpu").encode(texts).flatten().tolist()


@torch.no_grad()
def pictures(folder, paths):
    """Node has no decoder, so the pixels go back too."""
    photos = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths]
    model, misfits = body_or_head(folder)
    output = model(**AutoImageProcessor.from_pretrained(folder, backend="pil")(photos, return_tensors="pt"))
    pixels = [[*photo.size, base64.b64encode(photo.convert("RGBA").tobytes()).decode()] for photo in photos]
    pooled = output.pooler_output.flatten().tolist() if "pooler_output" in output else None
    return {"pixels": pixels, "output": output[0].flatten().tolist(), "pooled": pooled, "misfits": misfits}


def tune(folder, batches, held_out, lr, dropout):
    torch.manual_seed(0)
    model, misfits = load(folder)
    model.train(dropout)
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr), []
    for batch in batches:
        optimizer.zero_grad()
        loss = model(**inputs_of(batch["x"]), labels=tensor(batch["y"])).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    with torch.no_grad():
        right = [model.eval()(**inputs_of(batch["x"])).logits.argmax(-1) == tensor(batch["y"]) for batch in held_out]
    return {"losses": losses, "accuracy": float(np.concatenate(right).mean()) if right else None, "misfits": misfits}


request = json.load(sys.stdin)
print("\n" + json.dumps(globals()[request.pop("task")](**request)))
