"""Holding each result of a replay against what the application's own runtime gave."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from irscope.capture import journal
from irscope.capture.reader import Capture
from irscope.capture.records import Application, ApplicationCall, Difference, Tensor, tensor_name
from irscope.capture.writer import CaptureWriter
from irscope.driver.applications.values import as_array, digest_of, to_host
from irscope.support.dtypes import epsilon
from irscope.vm.values import type_text

Array = np.ndarray[Any, Any]

_ROUNDING = 1 / 3
"""Results that agree in a third of their digits, at the scale of the largest, may be rounding."""


class Replay:
    """Copies a journal into the capture that replays it, and adds each result that differs.

    The application's results are copied only where they differ, since ours hold the others.
    """

    def __init__(self, recorded: Path, writer: CaptureWriter) -> None:
        self._recorded, self._writer = Capture.open(recorded), writer
        self._calls = self._recorded.select(ApplicationCall)
        writer.put_many(self._recorded.select(Application))
        writer.put_many(self._calls)
        for digest in {each for call in self._calls for each in journal.digests_in(call.inputs)}:
            self._copy(digest)

    def judge(self, number: int, results: Sequence[Any]) -> None:
        expected = self._calls[number - 1].results if number <= len(self._calls) else ()
        for index, (theirs, ours) in enumerate(zip(expected, results)):
            row = Difference(tensor_name(number, f"result{index}"), number, index, "", "", "")
            if difference := self._difference(row, theirs, ours):
                self._writer.put(self._with_history(difference))
                for digest in journal.digests_in((theirs,)):
                    self._copy(digest)

    def _difference(self, row: Difference, theirs: journal.Value, ours: Any) -> Difference | None:
        if isinstance(theirs, journal.Elements) and isinstance(ours, np.ndarray):
            row = replace(row, digest=digest_of(ours))
            if row.digest == theirs.digest and ours.shape == theirs.shape:
                return None
            if (data := self._bytes_of(theirs, row.name)) is None:
                return replace(row, theirs="as in the first replay", ours="different")
            return _between(row, as_array(theirs, data), ours)
        if isinstance(theirs, journal.Number) and isinstance(ours, int | float):
            expected = np.array(to_host(self._recorded, theirs))
            return _between(replace(row, digest=repr(ours)), expected, np.array(ours))
        if isinstance(theirs, journal.List) and isinstance(ours, list):
            if len(theirs.items) != len(ours):
                return replace(row, theirs=f"{len(theirs.items)} items", ours=f"{len(ours)} items")
            found = (self._difference(row, *pair) for pair in zip(theirs.items, ours))
            return next(filter(None, found), None)
        return None

    def _bytes_of(self, theirs: journal.Elements, name: str) -> bytes | None:
        if (data := self._recorded.blob(journal.blob_name(theirs.digest))) is not None:
            return data
        same = self._recorded.get(Tensor, name)
        return same.data if same else None

    def _with_history(self, row: Difference) -> Difference:
        """Add whether the replay that made the recorded capture got the same."""
        if self._recorded.get(Tensor, row.name) is None:
            return row
        earlier = self._recorded.get(Difference, row.name)
        return replace(row, is_repeatable=earlier is not None and earlier.digest == row.digest)

    def _copy(self, digest: str) -> None:
        if (data := self._recorded.blob(name := journal.blob_name(digest))) is not None:
            self._writer.put_blob(name, data)


def _between(row: Difference, theirs: Array, ours: Array) -> Difference | None:
    """Return the row with how two arrays differ, or None if only the bits of their NaNs do."""
    if theirs.shape != ours.shape:
        return replace(row, theirs=type_text(theirs), ours=type_text(ours))
    with np.errstate(all="ignore"):
        differs = (theirs != ours) & ~(np.isnan(theirs) & np.isnan(ours))
        if not differs.any():
            return None
        wide = np.complex128 if ours.dtype.kind == "c" else np.float64
        error = np.abs(theirs[differs].astype(wide) - ours[differs].astype(wide)).max()
        scale = np.abs(theirs[np.isfinite(theirs)].astype(wide)).max(initial=0)
    first = tuple(map(int, np.unravel_index(np.argmax(differs), differs.shape)))
    return replace(
        row,
        theirs=str(theirs[first]),
        ours=str(ours[first]),
        first=first,
        elements=differs.size,
        differing=int(differs.sum()),
        max_error=f"{error:.3g}",
        is_rounding=bool(error <= scale * epsilon(ours.dtype) ** _ROUNDING),
    )
