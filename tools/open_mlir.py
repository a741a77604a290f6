"""Opens a seeded sample of the MLIR files under some folders, and counts those that open.

    python tools/open_mlir.py [--count 300] [--seed 1] FOLDER...

Each folder gives an equal share of the sample, as far as it has files. A file opens if it has a
snapshot with text, and if its diffs, verdict and reports can be made without an internal error.
Files with `fuzz` or `crash` in their path are left out. The exit status is 1 below 98%.
"""

import argparse
import random
import sys
import traceback
from collections import Counter
from itertools import chain, zip_longest
from pathlib import Path

from irscope.analysis.dispatches import launches
from irscope.analysis.findings import verdict_of
from irscope.analysis.memory import memory
from irscope.capture.changes import text_before
from irscope.debugger.session import Session
from irscope.driver.building import preload_compiler
from irscope.driver.options import Options
from irscope.ir.skeleton.diff import diff
from irscope.support.errors import IrscopeError

SUFFIXES = (".mlir", ".ttir", ".ttgir")
MIN_SHARE = 0.98


class NotOpened(Exception):
    pass


def sample(folders: list[Path], count: int, seed: int) -> list[Path]:
    shuffled = []
    for folder in folders:
        files = sorted(
            path
            for path in folder.rglob("*")
            if path.suffix in SUFFIXES
            and not any(word in str(path.relative_to(folder)).lower() for word in ("fuzz", "crash"))
        )
        shuffled.append(random.Random(seed).sample(files, len(files)))
    return [path for path in chain(*zip_longest(*shuffled)) if path][:count]


def open_file(path: Path) -> str:
    """Return how far irscope got with a file, or raise if it does not open."""
    with Session(path, Options()) as session:
        session.compile()
        capture, failure = session.capture, session.failure
        if failure and (failure.stage == "engine" or "internal error" in failure.message):
            raise NotOpened(failure.message)
        snapshots = capture.snapshots()
        if not any(capture.snapshot_text(each.index).strip() for each in snapshots[:2]):
            raise NotOpened(f"no snapshot: {failure}")
        for snapshot in snapshots[:2]:
            text = capture.snapshot_text(snapshot.index)
            diff(text_before(capture, snapshot).splitlines(), text.splitlines())
            capture.snapshot_origins(snapshot.index)
        verdict_of(capture)
        memory(capture)
        launches(capture)
        if not session.is_live:
            return "read"
        return "read, after the compile failed" if failure else "compiled"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    files = sample(arguments.folders, arguments.count, arguments.seed)
    if not files:
        parser.error("the folders hold no MLIR")
    preload_compiler()
    outcomes: Counter[str] = Counter()
    for path in files:
        try:
            outcomes[open_file(path)] += 1
        except (NotOpened, IrscopeError) as error:
            print(f"{path}: {error}", flush=True)
        except Exception:
            print(f"{path}: {traceback.format_exc()}", flush=True)
    details = "; ".join(f"{number} {outcome}" for outcome, number in outcomes.most_common())
    print(f"{outcomes.total()} of {len(files)} open: {details}")
    sys.exit(outcomes.total() < MIN_SHARE * len(files))


if __name__ == "__main__":
    main()
