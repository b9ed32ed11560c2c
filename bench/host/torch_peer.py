"""Times one case in eager PyTorch, in true f32, and prints its result as a page would: torch_peer.py QUERY [MODELS]

QUERY is a page's, such as "peer=torch&backend=cuda&workload=real:gpt:16x256&burst=10".
Where PyTorch or its device is missing, it prints no result.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qsl

try:
    import torch
except ImportError:
    print("PyTorch is not installed, so it is left out", file=sys.stderr)
    sys.exit()
from torch_models import model_and_batch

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
    _, name, size = workload.split(":")
    model, x, labels = model_and_batch(name, size, models)
    optimizer = torch.optim.AdamW(model.to(device).parameters(), lr=1e-4, weight_decay=0.01)

    def train(steps: int) -> float:
        for _ in range(steps):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(x.to(device)).flatten(0, -2), labels.to(device).flatten())
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        return loss.item()

    facts: dict[str, object] = {"version": torch.__version__, "checks": [train(1) for _ in range(3)]}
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
    result: dict[str, object] = {"peer": "torch", "backend": device, "workload": workload, "burst": burst}
    try:
        result.update(run(workload, device, burst, float(query.get("budget", 2000)), models))
    except (OSError, RuntimeError, ValueError) as error:
        result["error"] = str(error)[:400]
    print(json.dumps(result, separators=(",", ":")))


if __name__ == "__main__":
    main()
