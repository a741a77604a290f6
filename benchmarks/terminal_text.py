"""Finds the failure in 1 GB of a terminal's text with `irscope passes`, beside `grep -c`.

    python -m benchmarks terminal_text [--bytes N]

The text is a build's output with a crash reproducer at its end, or a stack dump in its middle.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import measure

REPORTS = Path(__file__).parent.parent / "tests/data/reports"
FAILURES = {
    "at the end": (REPORTS / "reproducer_pass_dropped/failure.txt", 1.0),
    "in the middle": (REPORTS / "crash_dump_read_as_mlir/crash.txt", 0.5),
}
"""Each with the share of the other output that comes before it."""
BLOCK = b"".join(b"[%d/9000] Building CXX object lib/part%d.cpp.o\n" % (n, n) for n in range(9000))
ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=10**9)
    blocks = parser.parse_args().bytes // len(BLOCK)
    print("failure        grep s  irscope s  ratio  CPU ratio  peak MB")
    for name, (failure, share) in FAILURES.items():
        with tempfile.TemporaryDirectory() as folder:
            text, before = Path(folder, "terminal.txt"), int(blocks * share)
            with text.open("wb") as file:
                file.writelines([BLOCK] * before)
                file.write(failure.read_bytes())
                file.writelines([BLOCK] * (blocks - before))
            pattern = ("-e", "error: ", "-e", "Please report")
            grep = min(measure("grep", "-c", *pattern, text) for _ in range(ROUNDS))
            command = [sys.executable, "-m", "irscope", "passes", text]
            ours = min(measure(*command) for _ in range(ROUNDS))
        print(
            f"{name:13}  {grep.seconds:6.2f}  {ours.seconds:9.2f}  "
            f"{ours.seconds / grep.seconds:5.1f}  {ours.cpu_seconds / grep.cpu_seconds:9.1f}  "
            f"{ours.megabytes:7.0f}"
        )


if __name__ == "__main__":
    main()
