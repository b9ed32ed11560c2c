"""Runs the rows whose id holds one of the filters, Rlx and its peers in turn, and prints each result as JSON."""

import argparse
import functools
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

SITE = Path(__file__).resolve().parent
# A peer's mode that took this many times its best mode's time is not run again.
HOPELESS = 1.5

Json = dict[str, Any]


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", default=[""])
    parser.add_argument("--browser", help="a command that takes SITE and PAGE, and prints what the page POSTs")
    parser.add_argument("--list", action="store_true", help="print the rows' ids instead")
    parser.add_argument("--repeat", type=int, default=3, help="rounds of each row")
    parser.add_argument("--budget", type=int, default=2000, help="milliseconds of sampling for each case")
    parser.add_argument("--limit", type=int, default=60, help="seconds that a peer's first call may take")
    parser.add_argument("--ours", action="store_true", help="leave the peers out")
    parser.add_argument("--skip", action="append", default=[], help="leave out cases whose query holds this text")
    parser.add_argument("--profile", action="store_true", help="have Rlx post its time per kernel too")
    parser.add_argument("--out", type=Path, help="append the results to this file, and print only their times")
    args = parser.parse_args()
    if not args.browser and not args.list:
        parser.error("--browser is needed")
    return args


@functools.cache
def machine() -> str:
    """A browser hides the card's model, so the driver is asked for it."""
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = f"{found[1] if found else platform.processor()}, {os.cpu_count()} cores"
    if not shutil.which("nvidia-smi"):
        return processor
    query = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    return f"{done.stdout.strip()} with {processor}" if done.returncode == 0 else processor


def run_case(case: Json, args: argparse.Namespace) -> Json | None:
    """None means that the peer is not on this machine."""
    query = f"{case['query']}&budget={args.budget}&limit={args.limit}"
    if args.profile and case["peer"] == "rlx":
        query += "&profile=1"
    if case["peer"] == "torch":
        command = [sys.executable, str(SITE / "torch_peer.py"), query]
    else:
        command = [*shlex.split(args.browser), str(SITE), f"index.html?{query}"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    result = None if done.returncode == 0 else {"error": "no result"}
    for line in done.stdout.splitlines():
        if line.startswith('{"peer"'):
            result = json.loads(line)
        else:
            print(line, file=sys.stderr)
    return result and {"peer": case["peer"], **dict(parse_qsl(case["query"])), **result}


def worth_repeating(case: Json, cases: list[Json], times: dict[str, float]) -> bool:
    if case["query"] not in times:
        return False
    best = min(times[each["query"]] for each in cases if each["peer"] == case["peer"] and each["query"] in times)
    return case["peer"] == "rlx" or times[case["query"]] < HOPELESS * best


def record(result: Json, query: str, out: Path | None) -> None:
    line = json.dumps(result, separators=(",", ":"))
    if out is None:
        print(line, flush=True)
        return
    with out.open("a") as file:
        print(line, file=file)
    megabytes = f", {result['memory']['device'] / 1e6:.0f} MB" if "memory" in result else ""
    print(f"{query}: " + (result.get("error") or f"{result['ms']:.3f} ms{megabytes}"), flush=True)


def wanted_cases(row: Json, args: argparse.Namespace) -> list[Json]:
    cases = [case for case in row["cases"] if case["peer"] in ("rlx", "ceiling") or not args.ours]
    return [case for case in cases if not any(text in case["query"] for text in args.skip)]


def run_row(row: Json, args: argparse.Namespace) -> None:
    cases = wanted_cases(row, args)
    times: dict[str, float] = {}
    for repeat in range(1 if row["slow"] else args.repeat):
        for case in cases:
            if repeat and not worth_repeating(case, cases, times):
                continue
            result = run_case(case, args)
            if result is None:
                continue
            record({**result, "row": row["id"], "machine": machine()}, case["query"], args.out)
            if "error" not in result:
                times[case["query"]] = min(result["ms"], times.get(case["query"], result["ms"]))


def main() -> None:
    args = options()
    rows = [
        row
        for row in json.loads((SITE / "rows.json").read_text())
        if any(text in row["id"] and (not row["slow"] or "soak" in text) for text in args.filters)
    ]
    if not rows:
        sys.exit("no row matches: see --list")
    if args.list:
        print("\n".join(row["id"] for row in rows))
        return
    needed = sorted({model for row in rows for case in wanted_cases(row, args) for model in case["models"]})
    if needed:
        subprocess.run([sys.executable, str(SITE / "models.py"), str(SITE / "models"), *needed], check=True)
    for row in rows:
        run_row(row, args)


if __name__ == "__main__":
    main()
