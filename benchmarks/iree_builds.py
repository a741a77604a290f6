"""Times commands with `--compiler iree`, first and repeated, beside `iree-compile` alone.

Usage: python -m benchmarks iree_builds [MODEL.mlir [OPTION...]]. The options are irscope's, such as
--parameters and --input. CPU time is shown too, since it holds on a machine that is busy.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.processes import Cost, measure, tool
from irscope.driver.iree_compiler.command import iree_flags
from irscope.targets import find_target

CASE = Path(__file__).parent.parent / "tests/data/corpus/bert_tiny"
DEFAULT = [f"{CASE}/torch.mlir", f"--input=@{CASE}/in_0.npy", f"--input=@{CASE}/in_1.npy"]
COMMANDS = {
    "run": ["run"],
    "report memory": ["report", "memory"],
    "check": ["check"],
    "debug": ["debug", "--batch", "-ex", "run"],
}


def beside(cost: Cost, peer: Cost) -> str:
    wall, cpu = cost.seconds / peer.seconds, cost.cpu_seconds / peer.cpu_seconds
    return f"{cost.seconds:6.1f} s {wall:5.2f} x, CPU {cost.cpu_seconds:6.1f} s {cpu:5.2f} x"


def main() -> None:
    model, *options = sys.argv[1:] or DEFAULT
    with tempfile.TemporaryDirectory() as folder:
        flags = iree_flags([], find_target("host"))
        peer = measure(tool("iree-compile"), *flags, model, "-o", Path(folder, "model.vmfb"))
        print(f"{'iree-compile':14}       {beside(peer, peer)}", flush=True)
        for name, words in COMMANDS.items():
            command = [sys.executable, "-m", "irscope", *words, model, "--compiler=iree", *options]
            cache = {"XDG_CACHE_HOME": str(Path(folder, name))}
            first, again = (beside(measure(*command, environment=cache), peer) for _ in range(2))
            print(f"{name:14} first {first}   again {again}", flush=True)


if __name__ == "__main__":
    main()
