"""What bounds checks cost: a call beside one that is compiled with `--skip-pass check-bounds`.

    python -m benchmarks bounds [--device NAME] [--calls N] [--all-forms] [FOLDER...]

A folder is a case as in tests/data/corpus; the default is bert_tiny. Both builds are called in
turn in one process, and each is given its median.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.models import CORPUS, Model
from benchmarks.processes import measure, tool
from irscope.vm import vmfb
from irscope.vm.hal.device import open_device
from irscope.vm.machine import Machine

BUILDS = {"checked": (), "unchecked": ("--skip-pass", "check-bounds")}


def report(model: Model, device: str, calls: int) -> None:
    inputs = [np.load(model.folder / name) for name in model.case["inputs"]]
    times: dict[str, list[float]] = {build: [] for build in BUILDS}
    with ExitStack() as stack:
        folder, machines = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for build, flags in BUILDS.items():
            path = folder / f"{build}.vmfb"
            options = "--device", device, *flags
            measure(tool("irscope"), "compile", model.source, *options, "-o", path)
            machines[build] = stack.enter_context(Machine(vmfb.read(path), [open_device(device)]))
            model.compare(machines[build].call(model.case["function"], inputs))
        for _ in range(calls):
            for build, machine in machines.items():
                start = time.perf_counter()
                machine.call(model.case["function"], inputs)
                times[build].append((time.perf_counter() - start) * 1000)
    checked, unchecked = (median(times[build]) for build in BUILDS)
    title = f"{model.folder.name} ({model.source.name})"
    figures = f"{checked:9.2f} ms checked{unchecked:9.2f} ms unchecked"
    print(f"{title:34}{figures}{checked / unchecked:8.3f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[CORPUS / "bert_tiny"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--all-forms", action="store_true", help="torch, onnx and stablehlo too")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        for form in Model(folder).case["files"] if arguments.all_forms else [None]:
            report(Model(folder, form), arguments.device, arguments.calls)


if __name__ == "__main__":
    main()
