"""Times one case in eager PyTorch, in true f32, and prints its result as a page would: torch_peer.py QUERY [MODELS]

QUERY is a page's, such as "peer=torch&backend=cuda&workload=real:gpt:16x256&burst=10".
Where PyTorch, its device or an adapter's PEFT is missing, it prints no result.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import parse_qsl

try:
    import torch
except ImportError:
    print("PyTorch is not installed, so it is left out", file=sys.stderr)
    sys.exit()
from torch_models import adapted_loss, real_loss

MIN_SAMPLES = 5


def now_ms() -> float:
    return time.perf_counter() * 1000


def measure(train: Callable[[int], float], burst: int, budget_ms: float) -> dict[str, float]:
    """As page/measure.js: warms up for a third of the budget, then takes the median of the samples."""

    def sample() -> float:
        start = now_ms()
        train(burst)
        return (now_ms() - start) / burst

    first_ms = sample()
    warm_until = now_ms() + budget_ms / 3
    while now_ms() < warm_until:
        sample()
    samples: list[float] = []
    until = now_ms() + budget_ms
    while now_ms() < until + (4 * budget_ms if len(samples) < MIN_SAMPLES else 0):
        samples.append(sample())
    return {"ms": sorted(samples)[len(samples) // 2] if samples else first_ms, "samples": len(samples)}


def run(workload: str, device: str, burst: int, budget_ms: float, models: Path) -> dict[str, object]:
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.set_num_threads(1)
    kind, name, size = workload.split(":")
    model, loss_now = (adapted_loss if kind == "adapter" else real_loss)(name, size, models, device)
    learnt = [weight for weight in model.to(device).parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(learnt, lr=1e-4, weight_decay=0.01)

    def train(steps: int) -> float:
        for _ in range(steps):
            optimizer.zero_grad()
            loss = loss_now()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        return loss.item()

    facts: dict[str, object] = {"version": torch.__version__, "checks": [train(1) for _ in range(3)]}
    if kind == "adapter":
        facts["libraries"] = f"transformers {version('transformers')} and PEFT {version('peft')}"
    facts.update(measure(train, burst, budget_ms))
    if device == "cuda":
        facts.update(memory={"device": torch.cuda.max_memory_allocated()}, gpu=torch.cuda.get_device_name())
    return facts


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    query = dict(parse_qsl(sys.argv[1]))
    models = Path(sys.argv[2]) if len(sys.argv) > 2 else Path(__file__).parent / "models"
    device, workload, burst = query.get("backend", "cuda"), query["workload"], int(query.get("burst", 1))
    if device == "cuda" and not torch.cuda.is_available():
        print("PyTorch has no CUDA device, so it is left out", file=sys.stderr)
        return
    if workload.startswith("adapter:") and not find_spec("peft"):
        print("PEFT is not installed, so it is left out", file=sys.stderr)
        return
    result: dict[str, object] = {"peer": "torch", "backend": device, "workload": workload, "burst": burst}
    try:
        result.update(run(workload, device, burst, float(query.get("budget", 2000)), models))
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        result["error"] = str(error)[:400]
    print(json.dumps(result, separators=(",", ":")))


if __name__ == "__main__":
    main()
