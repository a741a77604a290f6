"""Which passes touched an op: found while the user rests on it, or when they ask."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from textual.timer import Timer

from irscope.analysis.provenance import Change, history
from irscope.analysis.text_history import text_history
from irscope.analysis.wording import short_location
from irscope.capture.records import Snapshot
from irscope.support.origin import Origins
from irscope.ui.panels.panel import Panel
from irscope.ui.widgets.loader import Loader

MAX_LOG_BYTES = 4 << 20
"""A longer log is parsed for an op's history only when the user asks."""
REST_SECONDS = 0.4
_SLOW_SECONDS = 1

_Search = Callable[[Callable[[], bool]], list[Change]]
"""Is given a function that tells whether to go on."""
_Offer = Callable[[str, list[Change]], None]
"""Is given a title and the passes."""


class OpHistory:
    def __init__(self, panel: Panel[Any], redraw: Callable[[], None]) -> None:
        self._panel, self._redraw = panel, redraw
        self._subject: object = None
        self._changes: list[Change] | None = None
        self._timer: Timer | None = None
        self.touched: frozenset[int] = frozenset()
        """The snapshots of those passes."""

    @cached_property
    def _loader(self) -> Loader:
        """It is not the panel's own, since keys wait for those."""
        return Loader(self._panel.screen)

    def mark_soon(self, origins: Origins) -> None:
        """Find the passes once the cursor rests, since that reads every snapshot."""
        if self._turn_to(origins[0][:2] if origins else None) and origins:
            self._timer = self._panel.set_timer(REST_SECONDS, lambda: self._mark(origins))

    def _mark(self, origins: Origins) -> None:
        capture = self._panel.workspace.capture
        is_short = capture.query("SELECT total(length) FROM snapshots")[0][0] <= MAX_LOG_BYTES
        if is_short and self._panel.display:
            self._find(lambda is_wanted: history(capture, origins[0], is_wanted))
        elif is_short:
            self._subject = None

    def of_origins(self, origins: Origins, offer: _Offer) -> None:
        capture, title = self._panel.workspace.capture, f"What became of {short_location(origins)}"
        self._turn_to(origins[0][:2])
        self._ask(lambda is_wanted: history(capture, origins[0], is_wanted), title, offer)

    def of_line(self, snapshot: Snapshot, line: int, offer: _Offer) -> None:
        capture = self._panel.workspace.capture
        title = f"What became of line {line + 1}, judged by its text since it has no location"
        self._turn_to((snapshot.index, line))
        self._ask(lambda is_wanted: text_history(capture, snapshot, line, is_wanted), title, offer)

    def _turn_to(self, op: object) -> bool:
        """Forget what was found unless it is about this op, and return whether it was forgotten."""
        extent = self._panel.workspace.extent
        if (subject := (op, extent and extent.passes)) == self._subject:
            return False
        self._subject, self._changes = subject, None
        self._stop_timer()
        if self.touched:
            self.touched = frozenset()
            self._redraw()
        return True

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.stop()
            self._timer = None

    def _ask(self, search: _Search, title: str, offer: _Offer) -> None:
        self._stop_timer()
        if self._changes is not None:
            offer(title, self._changes)
            return
        notice = "Reading every pass. Moving to another op stops it."
        self._timer = self._panel.set_timer(_SLOW_SECONDS, lambda: self._panel.notify(notice))
        self._find(search, lambda changes: offer(title, changes))

    def _find(self, search: _Search, then: Callable[[list[Change]], None] | None = None) -> None:
        subject, panel = self._subject, self._panel

        def is_wanted() -> bool:
            return self._subject is subject and panel.is_running

        def found(changes: list[Change]) -> None:
            if is_wanted():
                self._stop_timer()
                self._changes = changes
                self.touched = frozenset(change.snapshot for change in changes)
                self._redraw()
                if then:
                    then(changes)

        self._loader.request(lambda: search(is_wanted), found)
