"""Compiles and runs models on the CPU, beside IREE and onnxruntime.

    python -m benchmarks models [--all-forms] [FOLDER...]

A folder is a case as in tests/data/corpus, which is the default; tools/export/full_size.py makes
MiniLM and ResNet-18. onnxruntime runs where it is installed and the folder has a model.onnx.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from benchmarks.processes import Cost, measure, tool

T = TypeVar("T")

CORPUS = Path(__file__).parent.parent / "tests/data/corpus"
IREE_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)
_EDITS = {
    b"arith.addf": b"arith.subf",
    b"aten.add.Tensor": b"aten.sub.Tensor",
    b'"onnx.Add"': b'"onnx.Sub"',
    b"stablehlo.add ": b"stablehlo.subtract ",
}
_MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}


class Model(Struct, dict=True):
    folder: Path
    form: str | None = None
    """By default `linalg`, or else the first that the case has."""

    def __post_init__(self) -> None:
        self.case: dict[str, Any] = json.loads((self.folder / "case.json").read_text())
        files = self.case["files"]
        self.source = self.folder / files.get(self.form or "linalg", next(iter(files.values())))
        inputs = (f"--input=@{self.folder / name}" for name in self.case["inputs"])
        self.call = (f"--function={self.case['function']}", *inputs)

    def check(self, runner: list[str], module: Path) -> None:
        paths = [module.with_name(name) for name in self.case["outputs"]]
        measure(*runner, f"--module={module}", *self.call, *(f"--output=@{x}" for x in paths))
        self.compare([np.load(path) for path in paths])

    def compare(self, results: list[Any]) -> None:
        for result, name in zip(results, self.case["outputs"]):
            wanted = np.load(self.folder / name).astype("f8")
            np.testing.assert_allclose(result, wanted, self.case["rtol"], self.case["atol"])

    def in_irscope(self, module: Path) -> float:
        printed = measure(tool("irscope"), "benchmark", module, *self.call, "--json").output
        return float(json.loads(printed)["median_ms"])

    def in_iree(self, module: Path) -> float:
        printed = measure(
            tool("iree-benchmark-module"),
            f"--module={module}",
            "--device=local-task",
            *self.call,
            "--benchmark_format=json",
            "--benchmark_min_time=0.2s",
            "--benchmark_repetitions=5",
        ).output
        rows = [row for row in json.loads(printed)["benchmarks"] if row["run_type"] == "iteration"]
        return float(median(row["real_time"] * _MILLISECONDS[row["time_unit"]] for row in rows))

    def in_onnxruntime(self) -> float:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = len(os.sched_getaffinity(0))
        session = onnxruntime.InferenceSession(self.folder / "model.onnx", settings)
        arrays = (np.load(self.folder / name) for name in self.case["inputs"])
        feed = {each.name: array for each, array in zip(session.get_inputs(), arrays)}
        self.compare(session.run(None, feed))
        times, deadline = [], time.perf_counter() + 1
        while (start := time.perf_counter()) < deadline:
            session.run(None, feed)
            times.append((time.perf_counter() - start) * 1000)
        return median(times)


def with_one_op_edited(source: Path, edited: Path, later: int) -> Path:
    """A sum of floats becomes a difference: the one that has so many `later` sums after it."""
    # Line by line, since later children would be charged for this process's memory.
    with source.open("rb") as lines:
        sums = [(number, name) for number, line in enumerate(lines) if (name := _sum_in(line))]
    if len(sums) <= later:
        sys.exit(f"{source} has too few sums to edit")
    chosen, name = sums[-1 - later]
    with source.open("rb") as lines, edited.open("wb") as file:
        for number, line in enumerate(lines):
            file.write(line.replace(name, _EDITS[name]) if number == chosen else line)
    return edited


def _sum_in(line: bytes) -> bytes | None:
    has_floats = b"f32" in line or b"f16" in line
    return next((name for name in _EDITS if has_floats and name in line), None)


def compiling(model: Model, scratch: Path, edited: Path) -> Iterator[tuple[str, Cost]]:
    """Each command begins with an empty cache."""
    works = {"empty cache": model.source, "unchanged": model.source, "one op edited": edited}
    for command, call in ("compile", ()), ("record", model.call):
        with tempfile.TemporaryDirectory() as folder:
            for work, source in works.items():
                is_kept = (command, work) == ("compile", "empty cache")
                output = scratch / ("irscope.vmfb" if is_kept else command)
                line = (tool("irscope"), command, source, *call, "-o", output)
                yield f"{command}, {work}", measure(*line, environment={"XDG_CACHE_HOME": folder})


def report(model: Model, scratch: Path, rounds: int) -> None:
    ours, theirs = scratch / "irscope.vmfb", scratch / "iree.vmfb"
    print(f"{model.folder.name} ({model.source.name})", flush=True)
    peers: list[Cost] = []
    costs: dict[str, list[Cost]] = {}
    for number in range(rounds):
        try:
            peers.append(measure(tool("iree-compile"), model.source, *IREE_CPU, "-o", theirs))
        except subprocess.CalledProcessError:
            print("  IREE does not compile it")
            return
        edited = with_one_op_edited(model.source, scratch / "edited.mlir", number)
        for work, cost in compiling(model, scratch, edited):
            costs.setdefault(work, []).append(cost)
    peer_seconds = median(peer.seconds for peer in peers)
    for work, each in costs.items():
        _row(work, median(cost.seconds for cost in each), peer_seconds, "s")
    peak = max(cost.megabytes for cost in costs["compile, empty cache"])
    _row("compile, memory", peak, max(peer.megabytes for peer in peers), "MiB")

    model.check([tool("irscope"), "run"], ours)
    for module in (ours, theirs):
        model.check([tool("iree-run-module"), "--device=local-task"], module)
    runs: dict[str, Callable[[], float]] = {
        "ours": lambda: model.in_irscope(ours),
        "theirs": lambda: model.in_iree(theirs),
        "ours in IREE": lambda: model.in_iree(ours),
    }
    if (model.folder / "model.onnx").exists() and find_spec("onnxruntime"):
        runs["onnxruntime"] = lambda: _in_child(model.in_onnxruntime)
    rounds_of_times = [[run() for run in runs.values()] for _ in range(rounds)]
    times = dict(zip(runs, map(median, zip(*rounds_of_times))))
    _row("call, irscope's VM", times["ours"], times["theirs"], "ms")
    _row("call, IREE's runtime", times["ours in IREE"], times["theirs"], "ms")
    if "onnxruntime" in times:
        _row("call, irscope's VM", times["ours"], times["onnxruntime"], "ms", "onnxruntime")


def _report_or_exit(model: Model, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            report(model, Path(scratch), rounds)
        except subprocess.CalledProcessError as error:
            sys.exit(f"{error}\n{error.stderr.decode()}")


def _in_child(work: Callable[[], T]) -> T:
    """Its threads and its memory end with it. Later children would be charged for that memory."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work).result()


def _row(work: str, ours: float, theirs: float, unit: str, peer: str = "IREE") -> None:
    figures = f"{ours:9.4g} {unit:3}  {peer:>11} {theirs:9.4g} {unit:3}"
    print(f"  {work:24}{figures}  {ours / theirs:5.2f} x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--rounds", type=int, default=3, help="of compiles and of calls")
    parser.add_argument("--all-forms", action="store_true", help="torch, onnx and stablehlo too")
    arguments = parser.parse_args()
    for folder in arguments.folders or sorted(path.parent for path in CORPUS.glob("*/case.json")):
        for form in Model(folder).case["files"] if arguments.all_forms else [None]:
            _in_child(partial(_report_or_exit, Model(folder, form), arguments.rounds))


if __name__ == "__main__":
    main()
