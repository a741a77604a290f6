"""What looking at values costs: a call beside a plain one, and `check` beside `check --quick`.

    python -m benchmarks values [--iree] [FOLDER...]

A folder is a case as in tests/data/corpus; the default is bert_tiny.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from multiprocessing import Pipe
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.models import CORPUS, Model
from benchmarks.processes import Cost, measure, tool
from irscope.capture.listing import list_code
from irscope.capture.reader import Capture
from irscope.capture.records import DispatchValues, Program
from irscope.capture.writer import CaptureWriter
from irscope.debugger.engine.control import Control
from irscope.debugger.engine.pausing import PausingRecorder
from irscope.debugger.stop_conditions import RunUntil
from irscope.triage.dispatches.operands import OwnLayouts
from irscope.triage.inspection.statistics import Summariser
from irscope.vm import vmfb
from irscope.vm.debug_info import DebugInfo
from irscope.vm.hal.device import open_device
from irscope.vm.machine import Machine

CALLS = 15
CHECKS = 3


def row(title: str, ours: float, plain: float, unit: str) -> None:
    figures = f"{ours:9.2f} {unit:2} with --values{plain:9.2f} {unit:2} plain"
    print(f"{title:34}{figures}{ours / plain:7.2f}x")


def calling(folder: Path, model: Model) -> None:
    """A recorded call with statistics, against one with no recording at all."""
    measure(tool("irscope"), "compile", model.source, "-o", folder / "model.vmfb")
    module = vmfb.read(folder / "model.vmfb")
    info, name = DebugInfo.of(module), model.case["function"]
    code = list(list_code(module, info))
    inputs = [np.load(model.folder / file) for file in model.case["inputs"]]

    def time_call(machine: Machine, finish: Callable[[], None]) -> float:
        start = time.perf_counter()
        results = machine.call(name, inputs)
        finish()
        seconds = time.perf_counter() - start
        model.compare(results)
        return seconds

    def inspected(path: Path) -> float:
        writer = CaptureWriter.create(path, Program("model", "module"))
        writer.put_many([row for function in code for _, row in function])
        control = Control(Pipe()[0], writer, RunUntil())
        recorder = PausingRecorder(control, code, info, ["cpu"], (), 1 << 62, None)
        with Machine(module, [open_device("cpu", None)], observer=recorder) as machine:
            recorder.machine = machine
            recorder.watcher = summariser = Summariser(OwnLayouts(info), writer.put)
            summariser.machine = machine
            machine.initialize()
            seconds = time_call(machine, writer.flush)
        writer.close()
        return seconds

    def plain() -> float:
        with Machine(module, [open_device("cpu", None)]) as machine:
            machine.call(name, inputs)
            return time_call(machine, lambda: None)

    pairs = [(inspected(folder / f"{model.folder.name}{n}.irscope"), plain()) for n in range(CALLS)]
    ours, peer = map(median, zip(*pairs))
    row(f"{model.folder.name}, a call", ours * 1e3, peer * 1e3, "ms")


def recording(folder: Path, model: Model) -> None:
    """The whole command, from the module that `calling` compiled."""
    paths = [folder / "values.irscope", folder / "plain.irscope"]
    command = (tool("irscope"), "record", folder / "model.vmfb", *model.call)
    ours, peer = measure(*command, "--values", "-o", paths[0]), measure(*command, "-o", paths[1])
    name = model.folder.name
    row(f"{name}, irscope record", ours.seconds, peer.seconds, "s")
    row(f"{name}, the capture", paths[0].stat().st_size / 1e6, paths[1].stat().st_size / 1e6, "MB")
    with Capture.open(paths[0]) as capture:
        tensors = [t for each in capture.select(DispatchValues) for t in each.inputs + each.outputs]
    print(f"    of {len(tensors)} tensors, with {sum(t.elements for t in tensors):,} elements")


def checking(folder: Path, model: Model, compilers: list[str]) -> None:
    """The whole command, in turns with `--quick`, and each time from an empty cache."""

    def check(compiler: str, *flags: str) -> Cost:
        with tempfile.TemporaryDirectory(dir=folder) as cache:
            words = "check", model.source, *model.call, f"--compiler={compiler}", *flags
            return measure(tool("irscope"), *words, environment={"XDG_CACHE_HOME": cache})

    for compiler in compilers:
        pairs = [(check(compiler), check(compiler, "--quick")) for _ in range(CHECKS)]
        full, quick = (median(cost.seconds for cost in side) for side in zip(*pairs))
        title = f"{model.folder.name}, check with {compiler}"
        print(f"{title:34}{full:9.2f} s  in full      {quick:9.2f} s  quick{full / quick:7.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[CORPUS / "bert_tiny"])
    parser.add_argument("--iree", action="store_true", help="also time check --compiler iree")
    arguments = parser.parse_args()
    compilers = ["irscope", "iree"] if arguments.iree else ["irscope"]
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as name:
            calling(Path(name), Model(folder))
            recording(Path(name), Model(folder))
            checking(Path(name), Model(folder), compilers)


if __name__ == "__main__":
    main()
