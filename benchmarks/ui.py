"""The TUI against an empty Textual app: start to first screen, and the time to answer a key.

    python -m benchmarks.ui [--quick]
    python -m benchmarks.ui --only 'calls of' --calls-of MODEL.mlir --flagfile CALLS.txt

Both run in a 200x50 pseudo-terminal. A key's time ends with the last byte that it makes the
program write, and its CPU time is that of all threads until then. The empty app answers each key
by changing one number. Keys begin once the file has been read and checked.
"""

import argparse
import fcntl
import lzma
import os
import pty
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

IRSCOPE = [sys.executable, "-m", "irscope"]
LOG = Path(__file__).parent.parent / "tests/data/logs/oversized_tiles.iree-3.14.passes.log.xz"
SILENCE = 0.08
"""Seconds without output after which an answer counts as whole."""
_IDLE_SHARE = 0.01
BERT = Path(__file__).parent.parent / "samples/bert.mlir"
DECODER = BERT.with_name("decoder.mlir")

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    presses = 0
    def compose(self):
        yield Static("quit")
    def on_key(self):
        self.presses += 1
        self.query_one(Static).update(str(self.presses), layout=False)

Empty().run()
"""
PEER = [sys.executable, "-c", EMPTY_APP]

STEPS = """
func.func @main(%iterations: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %sum = scf.for %i = %zero to %iterations step %one iter_args(%s = %one) -> i32 : i32 {
    %mixed = arith.xori %s, %i : i32
    %next = arith.muli %mixed, %s : i32
    scf.yield %next : i32
  }
  return %sum : i32
}
"""
FENCES = """
func.func @main(%x: tensor<4xf32>, %limit: f32) -> tensor<4xf32> {
  %first = arith.constant 0 : index
  %r = scf.while (%t = %x) : (tensor<4xf32>) -> tensor<4xf32> {
    %now = tensor.extract %t[%first] : tensor<4xf32>
    %more = arith.cmpf olt, %now, %limit : f32
    scf.condition(%more) %t : tensor<4xf32>
  } do {
  ^body(%t: tensor<4xf32>):
    %next = arith.addf %t, %x : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


class Terminal:
    def __init__(self, command: list[str]) -> None:
        self._end, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        environment = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self._started = time.perf_counter()
        self.process = subprocess.Popen(
            command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment
        )
        os.close(theirs)
        self._seen = b""

    def wait_for(self, text: str) -> Cost:
        """Wait until the text has been drawn, and return the cost since the start."""
        while text.encode() not in self._seen:
            if not select.select([self._end], [], [], 120)[0]:
                raise TimeoutError(f"{text!r} never came on screen")
            self._seen = self._seen[-100:] + os.read(self._end, 1 << 20)
        return Cost(time.perf_counter() - self._started, self._cpu_seconds())

    def press(self, keys: str, silence: float = SILENCE) -> Cost:
        started, spent, cost = time.perf_counter(), self._cpu_seconds(), None
        os.write(self._end, keys.encode())
        while select.select([self._end], [], [], silence if cost else 10)[0]:
            os.read(self._end, 1 << 20)
            cost = Cost(time.perf_counter() - started, self._cpu_seconds() - spent)
        if cost is None:
            raise TimeoutError(f"the screen did not answer {keys!r}")
        return cost

    def settle(self) -> None:
        spent = -1.0
        while (now := self._cpu_seconds()) - spent > _IDLE_SHARE:
            spent = now
            while select.select([self._end], [], [], 1)[0]:
                os.read(self._end, 1 << 20)

    def _cpu_seconds(self) -> float:
        """Return the process's CPU time, by the number that Linux gives its clock."""
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1000

    def close(self) -> None:
        self.process.terminate()
        os.close(self._end)
        self.process.wait()


@contextmanager
def terminal(command: list[str]) -> Iterator[Terminal]:
    opened = Terminal(command)
    try:
        yield opened
    finally:
        opened.close()


def record(folder: Path, name: str, program: str, *arguments: str) -> Path:
    source, capture = folder / f"{name}.mlir", folder / f"{name}.irscope"
    source.write_text(program)
    subprocess.run(
        [*IRSCOPE, "record", source, "-o", capture, *arguments], check=True, capture_output=True
    )
    return capture


def record_calls(folder: Path, model: Path, flagfile: Path | None, count: int) -> Path:
    """Record the calls of a file of flags again and again. A capture is taken as it is."""
    if model.suffix == ".irscope":
        return model
    flags = (flagfile or model.with_suffix(".flags")).read_text().splitlines()
    calls = [flag for flag in flags if flag.startswith("--call=")]
    others = [flag for flag in flags if flag not in calls]
    return record(folder, "calls", model.read_text(), *others, *islice(cycle(calls), count))


def write_log(path: Path, size: float) -> Path:
    text = lzma.decompress(LOG.read_bytes())
    with path.open("wb") as file:
        while file.tell() < size:
            file.write(text)
    return path


def percentile(values: Sequence[float], rank: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[rank - 1]


def report(name: str, ours: float, peer: float) -> None:
    print(f"{name:46}{ours * 1e3:7.1f} ms{peer * 1e3:7.1f} ms{ours / peer:6.2f}x", flush=True)


def measure_start(file: Path, runs: int) -> None:
    """Time the first screen, which has only the bars, and then the first IR."""
    first, filled, peer = [], [], []
    for _ in range(runs):
        with terminal([*IRSCOPE, str(file)]) as screen:
            first.append(screen.wait_for("quit"))
            filled.append(screen.wait_for(" lines "))
        with terminal(PEER) as screen:
            peer.append(screen.wait_for("quit"))
    print(f"starting on {file.name}, median of {runs}")
    bars, ir, empty = (Cost(*map(statistics.median, zip(*each))) for each in (first, filled, peer))
    report("  first screen", bars.seconds, empty.seconds)
    report("  the first pass's IR", ir.seconds, empty.seconds)
    report("  the screen's CPU time until then", ir.cpu_seconds, empty.cpu_seconds)


def measure_keys(name: str, file: Path, setup: list[str], keys: str, presses: int) -> None:
    with terminal([*IRSCOPE, str(file)]) as screen, terminal(PEER) as peer:
        screen.wait_for("failed" if file.suffix == ".log" else "ready")
        peer.wait_for("quit")
        screen.settle()
        for typed in setup:
            screen.press(typed)
            screen.settle()
        costs = [(screen.press(key), peer.press(key)) for key in islice(cycle(keys), presses)]
        (waits, work), (peer_waits, peer_work) = (zip(*each) for each in zip(*costs))
        print(f"{name} ({screen.peak_megabytes():.0f} MB)")
        report("  99th percentile", percentile(waits, 99), percentile(peer_waits, 99))
        report("  median", percentile(waits, 50), percentile(peer_waits, 50))
        report("  99th percentile of CPU time", percentile(work, 99), percentile(peer_work, 99))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the sizes, fewer runs")
    parser.add_argument("--model", type=Path, default=BERT, help="whose passes to walk")
    parser.add_argument("--calls-of", type=Path, default=DECODER, help="whose calls to record")
    parser.add_argument("--flagfile", type=Path, help="its calls and weights, if not beside it")
    parser.add_argument("--only", default="", help="measure the keys whose names hold this")
    options = parser.parse_args(arguments)
    scale, presses = (1, 40) if options.quick else (10, 200)

    def keys(name: str, make: Callable[[], Path], setup: list[str], typed: str) -> None:
        if options.only in name:
            measure_keys(name, make(), setup, typed, presses)

    with tempfile.TemporaryDirectory() as name:
        # Each file is made when it is first wanted, since --only leaves most of them out.
        folder, inputs = Path(name), ["--input=4xf32=1", f"--input={scale * 250}"]
        log = cache(partial(write_log, folder / "passes.log", scale * 100e6))
        fences = cache(partial(record, folder, "fences", FENCES, *inputs))
        calls = cache(partial(record_calls, folder, options.calls_of, options.flagfile, scale * 20))

        print(f"{'':46}{'irscope':>10}{'empty app':>10}")
        if not options.only:
            measure_start(log(), runs=3 if options.quick else 21)
        size = f"{scale / 10:.1f} GB log"
        keys(f"scrolling the IR of a {size}", log, ["\t"], "jjj\x04k")
        keys(f"the next pass of a {size}", log, ["G"], "k")
        there_and_back = "j" * 60 + "k" * 60
        keys(f"the next pass of {options.model.name}", lambda: options.model, [], there_and_back)
        keys(f"the next diff of {options.model.name}", lambda: options.model, ["d"], there_and_back)
        for iterations in (1000, scale * 100_000):
            capture = partial(record, folder, f"loop{iterations}", STEPS, f"--input={iterations}")
            middle = ["2", ":", f"goto {iterations * 2}\r", "\x1b"]
            keys(f"stepping in a loop of {iterations:,} iterations", capture, middle, "sssS")
        name = f"{scale * 250:,} iterations of fences"
        keys(f"walking {name}", fences, ["4", "/", "more iterations\r", " ", "g"], "jjj\x04")
        keys(f"changing panel, {name}", fences, [*"234567"], "1234567")
        name = f"{scale * 20} calls of {options.calls_of.name}"
        middle = ["5", "G", "\x15\x15\x15"]
        keys(f"the next dispatch, {name}", calls, middle, there_and_back)
        keys(f"an edge and back, {name}", calls, [*middle, "/", "up_proj\r"], "]\x7f")
        keys(f"the graph of dispatches, {name}", calls, [*middle, "d"], "kkkjjj")
        keys(f"the next call, {name}", calls, ["9", "g", "j", "j", "j", " "], "jjjkkk")
        keys(f"changing panel, {name}", calls, [*"2345789"], "12345789")


if __name__ == "__main__":
    main()
