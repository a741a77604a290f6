"""Counts how often `profile --against` sees a change where there is none, and misses a real one.

Usage: python -m benchmarks two_builds [MODEL.mlir [OPTION...]]. The options are irscope's, such as
--parameters and --input. It is worth running on a busy machine too.
"""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.processes import measure

CASE = Path(__file__).parent.parent / "tests/data/corpus/bert_tiny"
DEFAULT = [f"{CASE}/torch.mlir", f"--input=@{CASE}/in_0.npy", f"--input=@{CASE}/in_1.npy"]
RUNS = 10
BAD_TILE = "4,4"
MIN_LAUNCH_MS = 0.005


def profile(*words: str) -> dict[str, Any]:
    printed = measure(sys.executable, "-m", "irscope", "profile", *words, "--json").output
    document: dict[str, Any] = json.loads(printed)
    return document


def against_itself(model: list[str]) -> int:
    """Return in how many runs a change was reported."""
    alarms = 0
    for _ in range(RUNS):
        found = profile(*model, "--against=", "--no-passes")
        names = [each["names"] for each in found["changes"]]
        alarms += bool(names or found["total_differs"] or found["memory"]["tensors"])
        totals = f"{found['total_ms']:8.3f} ms against {found['other_total_ms']:8.3f} ms"
        print(f"itself    {totals}  differs: {found['total_differs']}, {names}", flush=True)
    return alarms


def against_a_bad_tile(model: list[str]) -> int:
    """Return in how many runs the kernel, a matmul of little weight, was not the first change."""
    matmuls = [each for each in profile(*model)["kernels"] if "matmul" in each["name"]]
    timeable = [each for each in matmuls if each["total_ms"] / each["launches"] > MIN_LAUNCH_MS]
    kernel = (timeable[-1] if timeable else matmuls[0])["name"]
    misses = 0
    for _ in range(RUNS):
        found = profile(*model, f"--against=--tile '{kernel}={BAD_TILE}'")
        first = next(iter(found["changes"]), None)
        misses += first is None or first["other_names"] != [kernel]
        if first:
            times = f"{first['total_ms']:8.3f} ms against {first['other_total_ms']:8.3f} ms"
            more, cause = len(found["changes"]) - 1, found["cause"]["pass"]
            print(f"bad tile  {times}  {first['other_names']}, after {cause}; {more} more")
    return misses


def main() -> int:
    model = sys.argv[1:] or DEFAULT
    alarms, misses = against_itself(model), against_a_bad_tile(model)
    print(f"of {RUNS} runs each, {alarms} report a change that is none, and {misses} miss the tile")
    return int(bool(alarms or misses))


if __name__ == "__main__":
    sys.exit(main())
