"""How a run of many calls grows, and what it costs to go back to a tensor of one of them."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from irscope.analysis.reports import by_name
from irscope.debugger.full_check import check_in_full
from irscope.debugger.session import Session
from irscope.driver.options import CallSpec, Options
from tests.ui.driver import using

MODEL = Path(__file__).parent.parent / "samples/kv_cache.mlir"
SIZES = 100, 1000
VISITS = 20


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def session_of(calls: int) -> Session:
    later = (CallSpec("decode", (f"call{number}.result0",)) for number in range(1, calls))
    return Session(MODEL, Options(calls=(CallSpec("decode", ("8xf32=1",)), *later)))


def visit(session: Session, call: int) -> float:
    return seconds_of(lambda: (session.goto_call(call), session.read_tensor("@cache")))


def open_panels(capture: Path) -> None:
    with using(capture, (150, 40)) as user:
        user.press("9", "3")


def costs(calls: int) -> dict[str, float]:
    with session_of(calls) as session, tempfile.TemporaryDirectory() as folder:
        session.goto_call(1)
        found = {"recording (s)": seconds_of(session.run_to_end)}
        session.save(saved := Path(folder) / "run.irscope")
        found["capture (KiB)"] = saved.stat().st_size / 1024
        found["checkpoints (KiB)"] = session.recording.checkpoints.stat().st_size / 1024
        found["report calls (s)"] = seconds_of(lambda: by_name.document(session.capture, "calls"))
        found["the TUI, with Calls and Memory (s)"] = seconds_of(lambda: open_panels(saved))
        found["the first tensor, with a new engine (s)"] = visit(session, calls - 1)
        order = random.Random(0).choices(range(20, calls), k=VISITS)
        later = statistics.median(visit(session, call) for call in order)
        found["a later tensor, median (s)"] = later
        found["the same, in recorded calls"] = later / (found["recording (s)"] / calls)
        found["check (s)"] = seconds_of(lambda: check_in_full(session))
    return found


def main() -> None:
    few, many = map(costs, SIZES)
    print(f"| | {SIZES[0]} calls | {SIZES[1]:,} calls | ratio |\n|---|---|---|---|")
    for name in few:
        print(f"| {name} | {few[name]:.3f} | {many[name]:.3f} | {many[name] / few[name]:.1f} |")


if __name__ == "__main__":
    main()
