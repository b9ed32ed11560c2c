"""What PEFT answers. Reads a request and prints its answer as reference.py does."""

import json
import sys

import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import load_file

NAMES = {"inputIds": "input_ids", "attentionMask": "attention_mask", "tokenTypeIds": "token_type_ids"}


def load(folder):
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
    return kind.from_pretrained(folder, dtype=torch.float32)


def tensor(item):
    return torch.tensor(item["data"]).reshape(item["shape"])


def inputs_of(model, x):
    if "shape" in x:
        return {model.main_input_name: tensor(x)}
    return {NAMES[name]: tensor(item) for name, item in x.items()}


def chat_batch(tokenizer, conversations):
    """An answer runs from the end of the generation prompt through the next end token."""

    def ids_of(messages, **options):
        return tokenizer.apply_chat_template(messages, **options).input_ids

    rows = [ids_of(messages) for messages in conversations]
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    labels = torch.full_like(ids, -100)
    for row, messages in enumerate(conversations):
        for at in (at for at, message in enumerate(messages) if message["role"] == "assistant"):
            start = len(ids_of(messages[:at], add_generation_prompt=True))
            end = rows[row].index(tokenizer.eos_token_id, start) + 1
            labels[row, start:end] = ids[row, start:end]
    return {"input_ids": ids, "labels": labels}


def train(model, batches, lr):
    """In evaluation mode, as Rlx runs the base."""
    optimizer, losses = torch.optim.AdamW([each for each in model.eval().parameters() if each.requires_grad], lr), []
    for batch in batches:
        optimizer.zero_grad()
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@torch.no_grad()
def logits_of(model, x):
    return model.eval()(**inputs_of(model, x)).logits.flatten().tolist()


def chat_losses(folder, adapter, batches, lr):
    """A batch is a list of conversations."""
    model = PeftModel.from_pretrained(load(folder), adapter, is_trainable=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return train(model, [chat_batch(tokenizer, batch) for batch in batches], lr)


def answers(cases):
    """For each adapter, its logits and the keys that are missing from its file or unexpected there."""

    def answer(folder, adapter, x):
        model = PeftModel.from_pretrained(load(folder), adapter)
        keys = set(get_peft_model_state_dict(model)) ^ set(load_file(f"{adapter}/adapter_model.safetensors"))
        return {"logits": logits_of(model, x), "misfits": sorted(keys)}

    return [answer(**case) for case in cases]


def make(folder, out, settings, x, y, steps, lr):
    """Trains a new adapter on one batch and saves it. Gives its logits."""
    torch.manual_seed(0)
    model = get_peft_model(load(folder), LoraConfig(**settings))
    train(model, [inputs_of(model, x) | {"labels": tensor(y)}] * steps, lr)
    model.save_pretrained(out)
    return logits_of(model, x)


request = json.load(sys.stdin)
print("\n" + json.dumps(globals()[request.pop("task")](**request)))
