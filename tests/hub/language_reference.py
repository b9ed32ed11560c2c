"""What transformers answers for language models. Reads a request and prints its answer as reference.py does."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

sys.path.append(str(Path(__file__).parent.parent / "fixtures/make"))


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def greedy(model, ids, steps):
    inputs = torch.tensor([ids])
    found = model.generate(inputs, attention_mask=torch.ones_like(inputs), max_new_tokens=steps, do_sample=False)
    return found[0, len(ids) :].tolist()


def answers(folder, prompt, steps):
    """`prompt` is a text or messages."""
    model, tokenizer = load(folder), AutoTokenizer.from_pretrained(folder)
    is_text = isinstance(prompt, str)
    ids = (
        tokenizer(prompt) if is_text else tokenizer.apply_chat_template(prompt, add_generation_prompt=True)
    ).input_ids
    tokens = greedy(model, ids, steps)
    logits = model(torch.tensor([ids])).logits.flatten().tolist()
    return {"ids": ids, "logits": logits, "tokens": tokens, "text": tokenizer.decode(tokens, skip_special_tokens=True)}


def convert(folder, out):
    """SmolLM2 as a GGUF in F16. Only this needs the gguf package."""
    from language_gguf import write_gguf

    files = {name: (Path(folder) / name).read_text() for name in ("tokenizer.json", "tokenizer_config.json")}
    files["tokenizer_config.json"] = json.loads(files["tokenizer_config.json"])
    write_gguf(Path(out), load(folder), files, {"rest": "F16"}, splitting="smollm")


def large_table(folder):
    """One random layer under a table as large as Qwen3-1.7B's, with answers for tokens from all over it."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 256, "num_hidden_layers": 1}
    config = LlamaConfig(**sizes, num_attention_heads=2, head_dim=64, tie_word_embeddings=True, eos_token_id=None)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    # With mixed signs in the last norm, a tied head does not just repeat the last token.
    model.model.norm.weight.copy_(torch.randn(config.hidden_size).sign())
    model.save_pretrained(folder)
    model, ids = load(folder), [0, 151935, 65536, 131073]
    tensors = {"prompt": torch.tensor(ids).int(), "greedy": torch.tensor(greedy(model, ids, 4)).int()}
    save_file(tensors | {"logits": model(torch.tensor([ids])).logits[0]}, Path(folder) / "answers.safetensors")


request = json.load(sys.stdin)
with torch.no_grad():
    print("\n" + json.dumps(globals()[request.pop("task")](**request)))
