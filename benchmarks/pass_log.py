"""Lists a 1 GB pass log with `irscope passes`, beside `grep -c 'IR Dump'`.

    python -m benchmarks pass_log [--bytes N]

The logs are made by repeating IREE's: one of large dumps, and one of very many small ones. irscope
remembers a text that it has seen, so each repeat names its values differently.
"""

import argparse
import lzma
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import measure

LOGS = Path(__file__).parent.parent / "tests/data/logs"
SEEDS = {
    "large dumps": LOGS / "oversized_tiles.iree-3.14.passes.log.xz",
    "small dumps": LOGS / "slice_to_end.iree-3.14.passes.log.xz",
}
ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=10**9)
    size = parser.parse_args().bytes
    print("log          dumps    grep s  irscope s  ratio  CPU ratio  peak MB")
    for name, seed in SEEDS.items():
        with tempfile.TemporaryDirectory() as folder:
            log, output = Path(folder, "passes.log"), Path(folder, "output")
            with log.open("wb") as file:
                text = lzma.decompress(seed.read_bytes())
                for repeat in range(-(-size // len(text))):
                    file.write(text.replace(b" %0", b" %%v%d" % repeat))
            del text
            grep = min(measure("grep", "-c", "IR Dump", log) for _ in range(ROUNDS))
            dumps = int(grep.output)
            command = [sys.executable, "-m", "irscope", "passes", log]
            ours = min(measure(*command, to=output) for _ in range(ROUNDS))
            with output.open("rb") as listing:
                assert sum(line.split()[0].isdigit() for line in listing) == dumps
        print(
            f"{name}  {dumps:7}  {grep.seconds:6.2f}  {ours.seconds:9.2f}  "
            f"{ours.seconds / grep.seconds:5.1f}  {ours.cpu_seconds / grep.cpu_seconds:9.1f}  "
            f"{ours.megabytes:7.0f}"
        )


if __name__ == "__main__":
    main()
