"""Hold the emulator's verdicts against NVIDIA's tools, on a machine with a CUDA GPU.

    python -m tools.judge_emulator barriers   # compute-sanitizer's racecheck, without each barrier
    python -m tools.judge_emulator banks      # Nsight Compute's bank conflicts, for three paddings

With --no-gpu, only the emulator's side is made.
"""

import argparse
import csv
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from irscope.compiler.kernels.emit.gpu import matrix_units
from irscope.emulator import Emulator, Kernel, Observer, made_up_launch
from irscope.emulator.costs import bank_use
from irscope.targets import find_target
from irscope.vm.hal.device import open_device
from irscope.vm.machine import Machine
from tests.emulator.barriers import PROGRAMS, barrier_count, compiled, hazards_of

PADDINGS = (0, 8, 16)
"""The elements at the end of each row of a tile of the f16 matmul."""
METRIC = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"


def build(name, target, barrier=None, padding=None):
    if padding is None:
        return compiled(name, target, barrier)
    with mock.patch.object(matrix_units, "_PADDING", padding):
        return compiled(name, target, barrier)


def run(options):
    device = open_device("cuda")
    module, _ = build(
        options.program, find_target(options.target), options.barrier, options.padding
    )
    with Machine(module, [device]) as machine:
        machine.call(None, PROGRAMS[options.program][1])


def under(tool, name, target, *flags):
    own = [sys.executable, "-m", __spec__.name, "run", f"--program={name}", f"--target={target}"]
    done = subprocess.run([*tool, *own, *flags], capture_output=True, text=True)
    return done.stdout + done.stderr


def judge_barrier(name, target, barrier, has_gpu):
    kinds = hazards_of(build(name, find_target(target), barrier)[1])
    ours = ", ".join(sorted(kinds)) or "none"
    theirs = "-"
    if has_gpu:
        flags = [] if barrier is None else [f"--barrier={barrier}"]
        output = under(["compute-sanitizer", "--tool=racecheck"], name, target, *flags)
        summary = re.search(r"RACECHECK SUMMARY: .*", output)
        theirs = summary[0] if summary and "Traceback" not in output else output[-300:]
    return f"{name:12} {target:6} without {barrier!s:5} {ours:14} {theirs}"


def judge_barriers(options):
    jobs = [
        (name, target, barrier, not options.no_gpu)
        for name, target in [*((name, "sm_80") for name in PROGRAMS), ("matmul f16", "sm_90")]
        for barrier in (None, *range(barrier_count(compiled(name, find_target(target))[1])))
    ]
    with ProcessPoolExecutor() as pool:
        print("\n".join(pool.map(judge_barrier, *zip(*jobs))))


class Conflicts(Observer):
    def __init__(self, kernel):
        self.kernel, self.count = kernel, 0

    def accessed(self, access):
        if use := bank_use(access, self.kernel):
            self.count += use.conflicts


def judge_banks(options):
    for padding in PADDINGS:
        (ir,) = build("matmul f16", find_target("sm_80"), padding=padding)[1]
        kernel, conflicts = Kernel(ir), Conflicts(ir)
        launch = made_up_launch(kernel)
        Emulator(kernel, launch, observer=conflicts).run()
        x, y, z = launch.grid
        print(f"padding {padding:2}: estimated {conflicts.count * x * y * z}")
        if not options.no_gpu:
            tool = ["ncu", "--csv", "--clock-control=none", f"--metrics={METRIC}"]
            output = under(tool, "matmul f16", "sm_80", f"--padding={padding}")
            rows = [row for row in csv.reader(output.splitlines()) if ir.name in row]
            print("\n".join(f"  {row[-3]} {row[-1]}" for row in rows) or output[-300:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = {"barriers": judge_barriers, "banks": judge_banks, "run": run}
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--no-gpu", action="store_true")
    parser.add_argument("--target")
    parser.add_argument("--program", choices=PROGRAMS)
    parser.add_argument("--barrier", type=int)
    parser.add_argument("--padding", type=int)
    options = parser.parse_args()
    jobs[options.job](options)


if __name__ == "__main__":
    main()
