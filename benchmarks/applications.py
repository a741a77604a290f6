"""What `irscope record` costs a program that makes a language model generate 200 tokens.

    python -m benchmarks applications [STEM] [--calls N] [--rounds N]

STEM.mlir, STEM.irpa and STEM_ids.npy are as tools/export/stateful_llm.py writes them. The whole
process is timed, with and without the journal in turn, and the replay that follows is not.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.models import IREE_CPU
from benchmarks.processes import measure, tool
from irscope.driver.applications.launching import run_journalled

PROGRAM = """
import json, sys, time
import iree.runtime as runtime
import numpy as np

module, stem, calls, report = sys.argv[1:]
config, index = runtime.Config("local-task"), runtime.ParameterIndex()
index.load(f"{stem}.irpa")
weights = runtime.create_io_parameters_module(config.vm_instance, index.create_provider("model"))
code = runtime.VmModule.mmap(config.vm_instance, module)
model = runtime.load_vm_modules(weights, code, config=config)[-1]
prompt = np.load(f"{stem}_ids.npy")
tokens = [int(model.prefill(prompt).to_host().argmax())]
for position in range(prompt.size, prompt.size + int(calls) - 1):
    logits = model.decode(np.int64([tokens[-1:]]), np.int64([position]))
    tokens.append(int(logits.to_host().argmax()))
with open(report, "w") as file:
    json.dump([time.thread_time(), tokens], file)
"""


class Timing(NamedTuple):
    seconds: float
    thread_seconds: float
    """The CPU time of the program's own thread, in which all of the journal's work is done."""
    tokens: list[int]


def timed(module: Path, stem: str, calls: int, *, is_recorded: bool) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        command = [sys.executable, "-c", PROGRAM, str(module), stem, str(calls), str(report)]
        start = time.perf_counter()
        status = run_journalled(command, Path(folder)) if is_recorded else subprocess.call(command)
        seconds = time.perf_counter() - start
        events = "".join(path.read_text() for path in Path(folder).glob("*.events"))
        assert status == 0 and events.count('"returned"') == (calls if is_recorded else 0)
        return Timing(seconds, *json.loads(report.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stem", nargs="?")
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    if given.stem is None:
        print("skipped: it needs a model of tools/export/stateful_llm.py")
        return
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder) / "model.vmfb"
        measure(tool("iree-compile"), f"{given.stem}.mlir", *IREE_CPU, "-o", module)
        rounds = [
            [timed(module, given.stem, given.calls, is_recorded=each) for each in (False, True)]
            for _ in range(given.rounds)
        ]
    assert all(timing.tokens == rounds[0][0].tokens for pair in rounds for timing in pair)
    plain, recorded = (min(each.seconds for each in side) for side in zip(*rounds))
    before, after = (min(each.thread_seconds for each in side) for side in zip(*rounds))
    print(f"plain {plain:.2f} s, recorded {recorded:.2f} s: {recorded / plain - 1:+.1%}")
    added = after - before
    print(f"the journal's CPU time: {added:.2f} s, or {added / plain:.1%} of the plain run")


if __name__ == "__main__":
    main()
