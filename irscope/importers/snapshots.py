"""Searching the snapshots of a capture."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from irscope.capture.changes import pass_that_made
from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.ir.skeleton.languages import Language

T = TypeVar("T")


def once_per_compile(function: Callable[[Capture], T]) -> Callable[[Capture], T]:
    """Remember a result until the capture gains a snapshot."""
    results: WeakKeyDictionary[Capture, tuple[int, T]] = WeakKeyDictionary()

    @wraps(function)
    def remembered(capture: Capture) -> T:
        count = capture.count(Snapshot)
        if capture not in results or results[capture][0] != count:
            results[capture] = count, function(capture)
        return results[capture][1]

    return remembered


@once_per_compile
def distinct_snapshots(capture: Capture) -> list[Snapshot]:
    """Return the snapshots of MLIR whose text differs from the last of their scope."""
    snapshots = capture.select(Snapshot, "WHERE text_of IS NULL ORDER BY 1")
    return [each for each in snapshots if each.language is Language.MLIR]


def backwards(capture: Capture, last: int | None = None) -> Iterator[Snapshot]:
    return (s for s in reversed(distinct_snapshots(capture)) if last is None or s.index <= last)


def brought_in_by(
    capture: Capture, last: int, shows: Callable[[Snapshot], bool | None]
) -> Snapshot | None:
    """Return the pass since which every snapshot up to `last` shows a fault.

    `shows` gives None for a snapshot of some other part of the program. The result is None if no
    snapshot shows the code without the fault, since then it may have been in the input.
    """
    first = None
    for snapshot in backwards(capture, last):
        verdict = shows(snapshot)
        if verdict:
            first = snapshot
        elif verdict is not None:
            return pass_that_made(capture, first, snapshot.scope) if first else None
    return None
