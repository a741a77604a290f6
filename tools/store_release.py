"""Store what one release of irscope writes, for the tests of every later release to open.

    python tools/store_release.py PATH/TO/THAT/RELEASES/irscope NAME

It writes tests/data/releases/NAME.tar.xz. Never make an archive again once it is committed.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir
from pathlib import Path

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"
PORTABLE = "--target x86-64"
PHASES = ("input", "optimize", "flow", "stream", "kernels", "hal", "vm")
QUESTIONS = ("check", "passes", "report memory", "report fences", "report dispatches")

RECORDINGS = {
    "clean": f"mlp.mlir --input 2x4xf32=1 --values {PORTABLE}",
    "assertion": "shape_assert.mlir --input 4xf32=1 --input 3xf32=1",
    "negative_size": "negative_dim_alloc.mlir --input 3xf32=1",
    "too_large": "huge_allocation.mlir --target vulkan-baseline --device sim",
    "shared_memory": "attention_scores.mlir --target rdna2 --tile *=256,256,80",
    "stack": "layer_norm.mlir --tile *=8 --skip-pass bound-stack-allocations",
    "demotion": "slice_to_end.mlir --input 1x4xi64=1,2,3,4 --i64 truncate",
    "deadlock": "fence_never_signalled.mlir",
    "nan": "nan_hidden_by_clamp.mlir --values --input 2x4xf32=1,2,3,4,100,100,100,100",
    "bounds": "gather_out_of_bounds.mlir --input 4xf32=1 --input 2xi32=1,4 --sanitize",
    "uninitialised": "uninitialised_accumulator.mlir --input 8x8xf32=1 --sanitize",
    "two_devices": "two_devices.mlir --input 4xf32=1,2,3,4 --device cpu --device cpu",
    "pass_log": "oversized_tiles.iree-3.14.passes.log.xz",
    "demotion_log": "slice_to_end.iree-3.14.passes.log.xz",
    "trace_log": "huge_allocation.iree-3.4.trace.log",
    "failed_trace_log": "shape_assert.iree-3.4.trace.log --with-module shape_assert.iree-3.4.vmfb",
}
MODULES = {
    "mlp": ("mlp.mlir", "--input 2x4xf32=1"),
    "assertion": ("shape_assert.mlir", "--input 4xf32=1 --input 3xf32=1"),
    "negative_size": ("negative_dim_alloc.mlir", "--input 3xf32=1"),
}
ENDLESS = """
func.func @main(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%y = %x) -> tensor<4xf32> {
    %z = math.sin %y : tensor<4xf32>
    %e = tensor.extract %z[%c0] : tensor<4xf32>
    %w = tensor.splat %e : tensor<4xf32>
    scf.yield %w : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}
"""


class Release:
    def __init__(self, program: str) -> None:
        self._program = program
        self.answers: dict[str, object] = {}
        """The JSON that each command line printed."""

    def run(self, line: str) -> str:
        return subprocess.run([self._program, *line.split()], capture_output=True, text=True).stdout

    def ask(self, line: str) -> None:
        self.answers[line] = json.loads(self.run(f"{line} --json"))

    def ask_about(self, capture: str) -> None:
        for question in QUESTIONS:
            self.ask(f"{question} {capture}")

    def record_until_killed(self, output: str) -> None:
        """Kill both of its processes at once, so that neither can tidy up."""
        Path("endless.mlir").write_text(ENDLESS)
        line = f"record endless.mlir --input 4xf32=1 --input 1000000000 -o {output}"
        with subprocess.Popen([self._program, *line.split()]) as process:
            while not Path(f"{output}-pending").exists():
                time.sleep(0.005)
            time.sleep(0.05)
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
            for request in (signal.SIGSTOP, signal.SIGKILL):
                for pid in (process.pid, *map(int, children.split())):
                    os.kill(pid, request)

    def options(self) -> dict[str, list[str]]:
        commands = re.findall(r"^  (\w+)  ", self.run("--help").partition("Commands:")[2], re.M)
        flags = re.compile(r"^  (?:-\w, )?(--[\w-]+)", re.M)
        return {command: flags.findall(self.run(f"{command} --help")) for command in commands}


def store(release: Release) -> None:
    """Fill the folder `stored`, in a folder that holds the inputs."""
    Path("stored").mkdir()
    for name, line in RECORDINGS.items():
        release.run(f"record {line} -o stored/{name}.irscope")
        release.ask_about(f"stored/{name}.irscope")
    for name, (source, inputs) in MODULES.items():
        release.run(f"compile {source} {PORTABLE} -o stored/{name}.vmfb")
        release.ask(f"check stored/{name}.vmfb {inputs}")
    for phase in PHASES:
        for name, (source, _) in MODULES.items():
            output = f"stored/{name}.{phase}.mlir"
            release.run(f"compile {source} {PORTABLE} --compile-to {phase} -o {output}")

    release.record_until_killed("stored/killed.irscope")
    # Opening it mends it, so the files that the kill left are set aside meanwhile.
    shutil.copytree("stored", "untouched")
    release.ask_about("stored/killed.irscope")
    shutil.rmtree("stored")
    Path("untouched").rename("stored")

    Path("stored/answers.json").write_text(json.dumps(release.answers))
    Path("stored/options.json").write_text(json.dumps(release.options()))


def main(program: str, name: str) -> None:
    archive = DATA / f"releases/{name}.tar.xz"
    archive.parent.mkdir(exist_ok=True)
    release = Release(str(Path(program).absolute()))
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for folder in (ROOT / "samples", DATA / "faults", DATA / "logs"):
            shutil.copytree(folder, ".", dirs_exist_ok=True)
        store(release)
        with tarfile.open(archive, "x:xz") as tar:
            tar.add("stored")


if __name__ == "__main__":
    main(*sys.argv[1:])
