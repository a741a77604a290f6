"""The one selection that every panel follows."""

from functools import cached_property

from msgspec import Struct

from irscope.support.origin import Origins
from irscope.ui.models.rows import Rows


class Selection(Struct, frozen=True, eq=False, dict=True):
    """Some lines of the input, and whatever is known of the very thing that was picked."""

    origins: Origins = ()
    step: int | None = None
    snapshot: int | None = None
    line: int | None = None
    """Within that snapshot, from 0."""
    dispatch: int | None = None
    buffer: int | None = None
    fence: int | None = None
    kernel: str | None = None
    pass_name: str | None = None
    binding: int | None = None
    """Of that dispatch."""
    layer: str | None = None
    """A layer or a module that was picked as a whole."""

    @cached_property
    def _lines(self) -> set[tuple[str, int]]:
        return {(origin.file, origin.line) for origin in self.origins}

    def touches(self, origins: Origins) -> bool:
        return any((origin.file, origin.line) in self._lines for origin in origins)

    def _closeness(self, origins: Origins) -> int:
        """Return 2 if the selected op is the first of `origins`, 1 if it is another, else 0."""
        chief = self.origins[0][:2]
        if origins[0][:2] == chief:
            return 2
        return 1 if any(origin[:2] == chief for origin in origins) else 0

    def best_row(self, rows: Rows, near: int | None = None) -> int | None:
        """Return the row that is most about the selection; among equals `near`, else the first."""
        if not self.origins:
            return None

        def score(index: int) -> tuple[int, bool, bool, int]:
            same_state = self.step is not None and rows.step(index) == self.step
            return self._closeness(rows.origins(index)), same_state, index == near, -index

        related = {index for line in self._lines for index in rows.by_source_line.get(line, ())}
        return max(related, key=score, default=None)
