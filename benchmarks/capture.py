"""What recording costs, and what it costs to move about in a recording.

    python -m benchmarks capture [--steps N] [FOLDER...]

A folder is a case as in tests/data/corpus; the default is bert_tiny. `benchmarks ui` has the time
of a key press, and the TUI's memory, on captures of the same sizes.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.models import CORPUS, IREE_CPU, Model
from benchmarks.processes import measure, tool
from irscope.capture.listing import list_code
from irscope.capture.records import Program
from irscope.capture.step_recorder import StepRecorder
from irscope.capture.writer import CaptureWriter
from irscope.console import Console
from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.vm import vmfb
from irscope.vm.debug_info import DebugInfo
from irscope.vm.hal.device import open_device
from irscope.vm.machine import Machine

SHORT = 5000
JUMPS = 300
CALLS = 25

LOOP = """
func.func @main(%x: tensor<4xi32>, %rounds: i32) -> tensor<4xi32> {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %turns = arith.constant 150 : i32
  %r = scf.for %round = %zero to %rounds step %one iter_args(%t = %x) -> tensor<4xi32> : i32 {
    %hash = scf.for %i = %zero to %turns step %one iter_args(%h = %round) -> i32 : i32 {
      %mixed = arith.xori %h, %i : i32
      %next = arith.muli %mixed, %turns : i32
      scf.yield %next : i32
    }
    %splat = tensor.splat %hash : tensor<4xi32>
    %sum = arith.addi %t, %splat : tensor<4xi32>
    scf.yield %sum : tensor<4xi32>
  }
  return %r : tensor<4xi32>
}
"""


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def record_loop(source: Path, rounds: int, output: Path) -> int:
    with Session(source, Options(inputs=("4xi32=1", str(rounds))), output=output) as session:
        assert session.run_to_end().reason == "finished"
        return session.capture.step_count


def moving(folder: Path, steps: int) -> None:
    (source := folder / "loop.mlir").write_text(LOOP)
    paths = [folder / "short.irscope", folder / "long.irscope"]
    each_round = record_loop(source, 2, paths[0]) - record_loop(source, 1, paths[0])
    counts = [record_loop(source, -(-n // each_round), p) for n, p in zip((SHORT, steps), paths)]
    sizes = [f"{path.stat().st_size / 1e6:.1f} MB" for path in paths]
    print(f"{'':34}{counts[0]:>8,} steps{counts[1]:>12,} steps")
    print(f"{'size':34}{sizes[0]:>14}{sizes[1]:>18}")
    times: dict[str, tuple[list[float], list[float]]] = {}

    def note(row: str, side: int, work: Callable[[], object]) -> None:
        times.setdefault(row, ([], []))[side].append(timed(work))

    for side, path in [*enumerate(paths)] * 10:
        note("open", side, lambda path=path: Session(path).close())
    with Session(paths[0]) as short, Session(paths[1]) as long:
        consoles, chance = [Console(short), Console(long)], random.Random(0)
        for side, console in [*enumerate(consoles)] * JUMPS:
            goto = f"goto {chance.randrange(1, counts[side] - 1)}"
            for line in (goto, "step", "reverse-step", "info registers"):
                row = "goto a random step" if line == goto else line
                note(row, side, lambda line=line, console=console: console.execute(line))
    for row, (near, far) in times.items():
        a, b = median(near), median(far)
        print(f"{row:34}{a * 1e3:11.2f} ms{b * 1e3:15.2f} ms{b / a:7.2f}x")


def calling(folder: Path, model: Model) -> None:
    """A recording holds one call, so each is the first of its machine, on both sides."""
    measure(tool("irscope"), "compile", model.source, "-o", folder / "model.vmfb")
    module = vmfb.read(folder / "model.vmfb")
    info, name = DebugInfo.of(module), model.case["function"]
    code = list(list_code(module, info))
    inputs = [np.load(model.folder / file) for file in model.case["inputs"]]

    def time_call(machine: Machine, finish: Callable[[], None]) -> float:
        with machine:
            machine.initialize()
            finish()  # The initializer's rows are no part of the call.
            start = time.perf_counter()
            results = machine.call(name, inputs)
            finish()
            seconds = time.perf_counter() - start
        model.compare(results)
        return seconds

    def recorded(path: Path) -> float:
        writer = CaptureWriter.create(path, Program("model", "module"))
        writer.put_many([row for function in code for _, row in function])
        recorder = StepRecorder(writer, code, info, ["cpu"])
        # The engine has its bytecode decoded by now. Here both sides decode, as part of the call.
        machine = Machine(module, [open_device("cpu", None)], observer=recorder)
        recorder.machine = machine
        seconds = time_call(machine, writer.flush)
        writer.close()
        return seconds

    def plain() -> float:
        return time_call(Machine(module, [open_device("cpu", None)]), lambda: None)

    pairs = [(recorded(folder / f"{model.folder.name}{n}.irscope"), plain()) for n in range(CALLS)]
    ours, peer = map(median, zip(*pairs))
    row = f"{model.folder.name}, a call"
    print(
        f"{row:34}{ours * 1e3:8.1f} ms recorded{peer * 1e3:8.1f} ms unrecorded{ours / peer:7.2f}x"
    )


def snapshots(folder: Path, model: Model) -> None:
    capture, log = folder / "snapshots.irscope", folder / "dump.log"
    ours = measure(
        tool("irscope"), "record", model.source, *model.call, "--no-cache", "-o", capture
    )
    dump = (*IREE_CPU, "--mlir-print-ir-after-all", "-o", folder / "iree.vmfb")
    peer = measure(tool("iree-compile"), model.source, *dump, to=log)
    figures = {
        "s": (ours.seconds, peer.seconds),
        "MB": (capture.stat().st_size / 1e6, log.stat().st_size / 1e6),
    }
    for unit, (a, b) in figures.items():
        row = f"{model.folder.name}, every snapshot"
        print(f"{row:34}{a:8.1f} {unit:2} recorded{b:8.1f} {unit:2} IREE's log{a / b:7.3f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[CORPUS / "bert_tiny"])
    parser.add_argument("--steps", type=int, default=5_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        moving(Path(name), options.steps)
        print()
        for folder in options.folders:
            calling(Path(name), Model(folder))
        # IREE's log of a full-size model would hold its weights hundreds of times.
        snapshots(Path(name), Model(CORPUS / "bert_tiny"))


if __name__ == "__main__":
    main()
