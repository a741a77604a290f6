"""The list of passes, and the IR at each."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import islice

from irscope.capture.changes import text_after, text_before
from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.debugger.stops import PassStop
from irscope.ir.skeleton.languages import Language
from irscope.ui.models import cells
from irscope.ui.models.listing import Listing, split_lines
from irscope.ui.models.spans import Line
from irscope.ui.models.table import Column, Table

_PARSED_AT_ONCE = 200
"""Lines. A log's longer snapshots are shown first, and parsed for locations if the user stays."""


class Snapshots:
    """The passes so far. The last few texts are kept, so that walking along reads each once."""

    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self.every: dict[int, Snapshot] = {}
        self.paused: Snapshot | None = None
        """Stands for the pass that the compiler is stopped in, which has no snapshot yet."""
        self.listing = lru_cache(maxsize=5)(self._read)
        self._derived = lru_cache(maxsize=3)(self._derive)

    def updated(self, capture: Capture, pause: PassStop | None, *, settled: bool) -> "Snapshots":
        """Return the passes recorded by now. Until a log is `settled`, only new rows are read."""
        later = Snapshots(capture)
        if capture is self.capture and not (settled or self.paused):
            later.every, later.listing = dict(self.every), self.listing
        later.every |= {s.index: s for s in capture.snapshots(after=max(later.every, default=0))}
        if pause:
            last = max(later.every, default=0)
            later.paused = later.every[last + 1] = Snapshot(last + 1, pause.name, previous=last)
        return later

    def readers(
        self, snapshot: Snapshot, diffing: bool = False
    ) -> tuple[Callable[[], Listing], Callable[[], Listing]]:
        """Return the readers of the text to show, and of the one to compare it with."""
        own = partial(self.listing, snapshot.index)
        if snapshot.phase or snapshot is self.paused:
            return own, partial(self.listing, snapshot.previous)
        if snapshot.before and diffing:
            return partial(self._derived, text_after, snapshot), own
        return own, partial(self._derived, text_before, snapshot)

    def _derive(
        self, text_of: Callable[[Capture, Snapshot], str | None], snapshot: Snapshot
    ) -> Listing:
        text = text_of(self.capture, snapshot)
        if text is None:
            return self.listing(snapshot.index)
        return Listing(split_lines(text), language=snapshot.language)

    def earlier_runs(self, snapshot: Snapshot) -> int:
        return sum(
            s.name == snapshot.name and s.index < snapshot.index for s in self.every.values()
        )

    def run_of(self, name: str, earlier_runs: int) -> Snapshot | None:
        runs = (snapshot for snapshot in self.every.values() if snapshot.name == name)
        return next(islice(runs, earlier_runs, None), None)

    def _read(self, index: int | None) -> Listing:
        if not index:
            return Listing()
        snapshot = self.capture.snapshot(index)
        listing = Listing(split_lines(self.capture.snapshot_text(index)), (), snapshot.language)
        listing.read_origins = partial(self.capture.snapshot_origins, index)
        if len(listing) < _PARSED_AT_ONCE or snapshot.phase:
            listing.locate()
        return listing


def _depth(snapshot: Snapshot) -> int:
    """Return how deep in its module the code of a snapshot lies."""
    if snapshot.language is Language.MLIR:
        return sum(bool(scope) for scope in (snapshot.scope, snapshot.parent_scope))
    return sum(part.startswith(("@", "%")) for part in snapshot.scope.split("/"))


def pass_table(
    snapshots: Snapshots, breaks_on: Callable[[str], bool], touches: Callable[[Snapshot], bool]
) -> Table[Snapshot]:
    """Return the table of passes, with a mark on each that `touches` the selected op."""
    every = snapshots.every

    def name(snapshot: Snapshot) -> Line:
        role = "error" if snapshot.failed else "faint" if snapshot.changed is False else ""
        earlier = every.get(snapshot.index - 1)
        enters_scope = snapshot.scope and (earlier is None or earlier.scope != snapshot.scope)
        return [
            ("rule", "│ " * _depth(snapshot)),
            ("error", "✗ " if snapshot.failed else ""),
            ("error", "● " if breaks_on(snapshot.name) else ""),
            ("warning", "▶ " if snapshot is snapshots.paused else ""),
            ("muted", "before " if snapshot.before else ""),
            ("related", "◆ " if touches(snapshot) else ""),
            ("related" if touches(snapshot) and not snapshot.failed else role, snapshot.name),
            ("muted", f"  {snapshot.scope.rpartition('/')[2]}" if enters_scope else ""),
        ]

    def bare(snapshot: Snapshot) -> Line:
        return [(role, text.removeprefix("iree-")) for role, text in name(snapshot)]

    def growth(snapshot: Snapshot) -> int | None:
        earlier = every.get(snapshot.previous or 0)
        if earlier is None or earlier.ops is None or snapshot.ops is None:
            return None
        return snapshot.ops - earlier.ops

    def signed(snapshot: Snapshot) -> Line:
        change = growth(snapshot)
        return [("warning" if change > 0 else "good", f"{change:+}")] if change else []

    def phase(snapshot: Snapshot) -> Line:
        earlier = every.get(snapshot.index - 1)
        begins = earlier is None or earlier.phase != snapshot.phase
        return [("accent" if begins else "faint", snapshot.phase or "")]

    def ops(snapshot: Snapshot) -> Line:
        return [] if snapshot.ops is None else [("muted", str(snapshot.ops))]

    def any_has(field: str) -> bool:
        return not every or any(getattr(s, field) is not None for s in every.values())

    digits = len(str(len(every)))
    longest = max([22, *(len(snapshot.name) + 4 for snapshot in every.values())])
    columns: list[Column[Snapshot] | None] = [
        Column("#", digits, lambda s: cells.integer(s.index, "faint"), right=True),
        Column("phase", 8, phase, optional=3) if any_has("phase") else None,
        Column("pass", longest, name, grow=1, optional=5, brief=Column("pass", 22, bare, grow=1)),
        Column("ops", 5, ops, right=True, optional=1) if any_has("ops") else None,
        Column("±", 5, signed, growth, right=True, optional=4) if any_has("ops") else None,
        Column(
            "time", 7, lambda s: cells.duration(s.seconds), lambda s: s.seconds, True, optional=2
        )
        if any_has("seconds")
        else None,
    ]
    return Table([column for column in columns if column])
