"""Which passes were running, from the order of a compiler's dumps."""

from irscope.capture.records import RunningPass
from irscope.importers.formats.mlir_dumps import Header
from irscope.importers.formats.mlir_scopes import dispatch_of, symbols_in
from irscope.importers.formats.pipelines import may_end_a_phase


class RunningPasses:
    """Follows each executable and each function by itself, since threads compile them at once."""

    def __init__(self, *, is_threaded: bool = False) -> None:
        """Without `is_threaded`, threads are told by their dumps coming in turns."""
        self._latest: dict[str, Header] = {}
        self._last_part = ""
        self._is_threaded = self._is_always_threaded = is_threaded

    def see(self, scope: tuple[str, ...], header: Header) -> None:
        part = scope[0] if scope else ""
        if not part:
            self._latest.clear()
            self._is_threaded = self._is_always_threaded
        elif part != self._last_part and part in self._latest:
            self._is_threaded = True
        self._latest[part], self._last_part = header, part

    def blamed_by(self, message: str) -> Header | None:
        """Return the pass that an error came from, or None if it may be any of several."""
        for symbol in symbols_in(message):
            header = self._latest.get(dispatch_of(symbol) or f"@{symbol}")
            if header and header.before:
                return header
        return None if self._is_threaded else self._latest[self._last_part]

    def rows(self) -> list[RunningPass]:
        """Return the passes that may be running. The dumps do not show that a thread is done."""
        if not self._latest:
            return []
        parts = [self._last_part]
        if self._is_threaded and self._last_part:
            # A pass over the whole module has ended before any over a part of it begins.
            parts = [part for part in self._latest if part]
        rows = [RunningPass(p, self._latest[p].name, not self._latest[p].before) for p in parts]
        midway = [row for row in rows if not _may_be_done(row)]
        begun = [row for row in midway if not row.has_finished]
        # The passes that run on the host's functions beside those on a dispatch end at once.
        begun = [row for row in begun if row.dispatch] or begun
        return begun or midway or [row for row in rows if not row.has_finished] or rows[-1:]


def _may_be_done(row: RunningPass) -> bool:
    """Return whether a dispatch has reached the last of its passes. A function's is not known."""
    return row.dispatch is not None and may_end_a_phase(row.name or "")
