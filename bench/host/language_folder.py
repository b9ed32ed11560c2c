"""language.py's Llama as transformers saves it, in f32, and a PEFT adapter for it."""

import json
from pathlib import Path

import numpy as np
from formats import safetensors, write
from language import END, EPSILON, Matrix, Shape, vocabulary, weights_of

# SmolLM2's own.
CONTEXT = 8192
RANK = 8
NORMS = {"attn_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm"}
LINEARS = {
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


def values_of(weight: Matrix | np.ndarray) -> np.ndarray:
    if not isinstance(weight, Matrix):
        return weight
    codes = weight.codes.view(np.int8)
    if codes[0].size < weight.shape[1]:
        codes = np.concatenate([codes & 15, codes >> 4 & 15], -1) - 8
    return (codes * weight.scales.astype("<f4")).reshape(weight.shape)


def modules_of(shape: Shape, parts: dict[str, str]) -> dict[str, str]:
    """transformers' name for each GGUF name."""
    layers = range(shape.layers)
    return {f"blk.{i}.{part}": f"model.layers.{i}.{module}" for i in layers for part, module in parts.items()}


def tokenizer_of(shape: Shape) -> dict:
    settings = vocabulary(shape.words)
    ids = {token: at for at, token in enumerate(settings["tokenizer.ggml.tokens"])}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False}
    return {
        "added_tokens": [],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "post_processor": None,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": ids, "merges": settings["tokenizer.ggml.merges"]},
    }


def as_folder(shape: Shape, folder: Path) -> bytes:
    """Writes the other files, and gives model.safetensors."""
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.width,
        "intermediate_size": shape.inner,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "vocab_size": shape.words,
        "max_position_embeddings": CONTEXT,
        "rope_theta": shape.rope_base,
        "rms_norm_eps": EPSILON,
        "tie_word_embeddings": True,
        "bos_token_id": END,
        "eos_token_id": END,
    }
    for name, contents in {"config": config, "tokenizer": tokenizer_of(shape), "tokenizer_config": {}}.items():
        write(folder / f"{name}.json", json.dumps(contents).encode())
    names = modules_of(shape, NORMS | LINEARS) | {"token_embd": "model.embed_tokens", "output_norm": "model.norm"}
    weights = weights_of(shape)
    return safetensors({f"{module}.weight": values_of(weights[f"{name}.weight"]) for name, module in names.items()})


def as_adapter(shape: Shape, folder: Path) -> bytes:
    """Writes adapter_config.json, and gives adapter_model.safetensors. B is not zero, so that answers change."""
    targets = [module.split(".")[1] for module in LINEARS.values()]
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": RANK, "lora_alpha": RANK, "target_modules": targets}
    write(folder / "adapter_config.json", json.dumps(config).encode())
    random, weights, tensors = np.random.default_rng(1), weights_of(shape), {}
    for name, module in modules_of(shape, LINEARS).items():
        rows, columns = weights[f"{name}.weight"].shape
        for part, size, bound in [("A", (RANK, columns), columns**-0.5), ("B", (rows, RANK), 0.1)]:
            tensors[f"base_model.model.{module}.lora_{part}.weight"] = random.uniform(-bound, bound, size).astype("<f4")
    return safetensors(tensors)
