"""Lists 1 GB of dumps with `irscope passes`, beside `grep -c`.

    python -m benchmarks pass_log [--bytes N] [--only NAME]

The logs are made by repeating real ones: IREE's, of large dumps and of very many small ones, and
LLVM's likewise. irscope remembers a text that it has seen, so each repeat names its values, or its
functions, differently. XLA's folder repeats a real one, with each module as large as a model's.
"""

import argparse
import lzma
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.processes import measure

DATA = Path(__file__).parent.parent / "tests/data"
ROUNDS = 3
HLO_REPEATS = 100
"""The real module has 4 KB, and a transformer's has hundreds."""


def write_log(seed: str, name: bytes, path: Path, size: int) -> str:
    """Repeat a log with a number after each `name`, and return what marks each of its dumps."""
    text = lzma.decompress((DATA / seed).read_bytes())
    with path.open("wb") as file:
        for repeat in range(-(-size // len(text))):
            file.write(text.replace(name, b"%s_%d" % (name, repeat)))
    return "IR Dump"


def write_xla_dump(path: Path, size: int) -> str:
    """Repeat the modules of HLO in a folder, and return what marks each."""
    texts = {}
    with tarfile.open(DATA / "tools/xla-dump.tar.xz") as archive:
        for member in archive:
            file = archive.extractfile(member)
            if file and (text := file.read()).startswith(b"HloModule"):
                header, _, body = text.partition(b"\n")
                texts[Path(member.name).name] = header + b"\n" + body * HLO_REPEATS
    path.mkdir()
    for repeat in range(-(-size // sum(map(len, texts.values())))):
        for name, text in texts.items():
            (path / name.replace("module_0000", f"module_{repeat:04}")).write_bytes(text)
    return "^HloModule"


INPUTS: dict[str, Callable[[Path, int], str]] = {
    "iree-large": partial(write_log, "logs/oversized_tiles.iree-3.14.passes.log.xz", b" %0"),
    "iree-small": partial(write_log, "logs/slice_to_end.iree-3.14.passes.log.xz", b" %0"),
    "llvm-large": partial(write_log, "tools/iree-llvm.log.xz", b"scale"),
    "llvm-small": partial(write_log, "tools/llvm.log.xz", b"total"),
    "xla": write_xla_dump,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=10**9)
    parser.add_argument("--only", choices=INPUTS, action="append")
    arguments = parser.parse_args()
    print("input         dumps  grep s  irscope s  ratio  CPU ratio  peak MB")
    for name in arguments.only or INPUTS:
        with tempfile.TemporaryDirectory() as folder:
            log, output = Path(folder, "dumps"), Path(folder, "output")
            mark = INPUTS[name](log, arguments.bytes)
            grep = min(measure("grep", "-rhc", mark, log) for _ in range(ROUNDS))
            dumps = sum(map(int, grep.output.split()))
            command = [sys.executable, "-m", "irscope", "passes", log]
            ours = min(measure(*command, to=output) for _ in range(ROUNDS))
            with output.open("rb") as listing:
                assert sum(line.split()[0].isdigit() for line in listing) == dumps
        print(
            f"{name:10}  {dumps:7}  {grep.seconds:6.2f}  {ours.seconds:9.2f}  "
            f"{ours.seconds / grep.seconds:5.1f}  {ours.cpu_seconds / grep.cpu_seconds:9.1f}  "
            f"{ours.megabytes:7.0f}"
        )


if __name__ == "__main__":
    main()
