"""The models and batches of page/real.js and page/rlx-language.js in PyTorch, with the same weights and data."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from formats import read_safetensors
from torch import Tensor, nn
from torch.nn import functional as F

LAYERS, WIDTH, HEADS, WORDS = 6, 384, 6, 8192


def xorshift(count: int, seed: int) -> Tensor:
    """page/workloads.js's generator, in f64."""
    state = (seed + 1) * 0x9E3779B1 & 0xFFFFFFFF
    values = []
    for _ in range(count):
        state ^= state << 13 & 0xFFFFFFFF
        state ^= state >> 17
        state ^= state << 5 & 0xFFFFFFFF
        values.append(state)
    return torch.tensor(values).to(torch.int32).double() / 2**31


def uniform(shape: tuple[int, ...], seed: int) -> Tensor:
    return xorshift(math.prod(shape), seed).float().reshape(shape)


def integers(shape: tuple[int, ...], seed: int, limit: int) -> Tensor:
    return (xorshift(math.prod(shape), seed).abs() * limit).long().reshape(shape)


class GptBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.first_norm(x)
        projections = (self.query, self.key, self.value)
        q, k, v = (project(normed).unflatten(2, (HEADS, -1)).transpose(1, 2) for project in projections)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        x = x + self.down(F.gelu(self.up(self.second_norm(x))))
        return x


class Gpt(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.places = nn.Parameter(torch.zeros(length, WIDTH))
        self.blocks = nn.Sequential(*(GptBlock() for _ in range(LAYERS)))
        self.last_norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.head(self.last_norm(self.blocks(self.words(tokens) + self.places)))
        return logits


class ResNetBlock(nn.Module):
    """Its activations work in place, as torchvision's and timm's do."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(ResNetBlock(inputs, outputs), ResNetBlock(outputs, outputs))
            for inputs, outputs in [(64, 64), (64, 128), (128, 256), (256, 512)]
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        logits: Tensor = self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))
        return logits


def loaded(model: nn.Module, file: Path) -> nn.Module:
    model.load_state_dict({name: torch.tensor(array) for name, array in read_safetensors(file.read_bytes()).items()})
    return model


def model_and_batch(name: str, size: str, folder: Path) -> tuple[nn.Module, Tensor, Tensor]:
    """`size` is BATCHxLENGTH for the GPT, else the number of images. `folder` is where models.py wrote."""
    shape = tuple(int(part) for part in size.split("x"))
    if name == "gpt":
        model = loaded(Gpt(shape[1]), folder / f"gpt-{shape[1]}.safetensors")
        return model, integers(shape, 1, WORDS), integers(shape, 2, WORDS)
    if name == "resnet18":
        model = loaded(ResNet18(), folder / "resnet18/model.safetensors")
        return model, uniform((*shape, 3, 224, 224), 1), integers(shape, 2, 1000)
    raise ValueError(f"there is no model named {name}")


def real_loss(name: str, size: str, folder: Path, device: str) -> tuple[nn.Module, Callable[[], Tensor]]:
    """The model, and a function that uploads the batch and gives its loss."""
    model, x, labels = model_and_batch(name, size, folder)
    return model, lambda: F.cross_entropy(model(x.to(device)).flatten(0, -2), labels.to(device).flatten())


def adapted_loss(name: str, size: str, folder: Path, device: str) -> tuple[nn.Module, Callable[[], Tensor]]:
    """The same for a language model with its adapter, in the defaults of transformers and PEFT."""
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(folder / name, dtype=torch.float32)
    model = PeftModel.from_pretrained(base, folder / f"{name}-adapter", is_trainable=True).train()
    ids = integers(tuple(int(part) for part in size.split("x")), 1, base.config.vocab_size)
    return model, lambda: model(input_ids=ids.to(device), labels=ids.to(device)).loss
