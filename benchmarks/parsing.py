"""Parses and verifies train_step, beside MLIR's own parser as IREE ships it."""

import gc
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from iree.compiler import ir

from irscope.ir.definition import all_ops
from irscope.ir.text.reading import parse_module

CASE = Path(__file__).parent.parent / "tests/data/corpus/train_step"
ROUNDS = 7


def seconds(parse: Callable[[str], object], text: str) -> float:
    """The compiler too runs without cycle collection."""
    gc.collect()
    gc.disable()
    start = time.process_time()
    parse(text)
    return time.process_time() - start


def first_parses(path: Path) -> tuple[float, float]:
    """In a new process, since both parsers remember types, and ours remembers more."""
    text = path.read_text()
    all_ops()
    with ir.Context():
        return seconds(parse_module, text), seconds(ir.Module.parse, text)


def main() -> None:
    for path in sorted(CASE.glob("*.mlir")):
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            rounds = [pool.submit(first_parses, path).result() for _ in range(ROUNDS)]
        ours, theirs = (min(times) * 1000 for times in zip(*rounds))
        print(f"{path.name:16}{ours:7.1f} ms   MLIR {theirs:6.1f} ms  {ours / theirs:5.1f} x")


if __name__ == "__main__":
    main()
