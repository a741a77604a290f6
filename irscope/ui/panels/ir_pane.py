"""The IR at one pass, or what that pass changed. It keeps the reader's place from pass to pass."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from irscope.ui.models.changes import Changes, comparison
from irscope.ui.models.folding import FoldedListing, IrRows
from irscope.ui.models.listing import Listing
from irscope.ui.panels.panel import Changed
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace

MIN_WIDTH_FOR_COLUMNS = 130
_ABOVE_A_CHANGE = 4
_AHEAD_SECONDS = 0.03
_STAY_SECONDS = 0.25

Reader = Callable[[], Listing]
Readers = tuple[Reader, Reader]
"""Of a text, and of the one before it. Both run off-thread."""


class _Found(NamedTuple):
    listing: Listing
    rows: IrRows
    row: int
    above: int | None = None
    """How far from the top to put the row; None keeps it near where the cursor is."""


class IrPane(Pane):
    rows: IrRows

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("IR", IrRows(), id="ir")
        self.listing = Listing()
        self.diffing = False
        self._workspace = workspace
        self._loader, self._locator = Loader(self), Loader(self)
        self._wants_columns: bool | None = None
        """The user's choice for diffs. Without one, the width decides."""
        self._place: tuple[str, int] | None = None
        """The text and the number of the line that the user went to, for IR without locations."""

    @property
    def line(self) -> int:
        """Return where the cursor is in the text, also in a diff."""
        return self.rows.line_at(self.cursor) if len(self.rows) else 0

    @property
    def is_on_fold(self) -> bool:
        return len(self.rows) > 0 and self.rows.is_fold(self.cursor)

    @property
    def chosen_line(self) -> int | None:
        """Return the cursor's line if the user or the selection put it there."""
        if not len(self.rows) or self.is_on_fold:
            return None
        is_own = self._place is not None and self._place[1] == self.line
        return self.line if is_own or self._is_on_selection else None

    @property
    def _is_on_selection(self) -> bool:
        origins = self.rows.origins(self.cursor) if len(self.rows) else ()
        return self._workspace.selection.touches(origins)

    def note_place(self) -> None:
        if 0 <= self.line < len(self.listing):
            self._place = self.listing.lines[self.line], self.line

    def clear(self) -> None:
        self.empty, self.listing = "", Listing()
        self.retitle("IR")
        self.show(IrRows())

    def open_fold(self) -> None:
        self.rows.open_fold(self.cursor)
        self.show(self.rows)

    def go_to_selection(self) -> None:
        selection = self._workspace.selection
        row = selection.best_row(self.rows, self.cursor) if self.diffing else None
        if row is None and (line := selection.best_row(self.listing, self.line)) is not None:
            row = self.rows.reveal(line)
        if row is not None:
            self.show(self.rows, row)

    @property
    def _in_columns(self) -> bool:
        is_wide = self._box[0] >= MIN_WIDTH_FOR_COLUMNS
        return not self.wrap and (is_wide if self._wants_columns is None else self._wants_columns)

    def switch_columns(self) -> None:
        self._wants_columns, self.wrap = not self._in_columns, False
        self._arrange_diff()

    def action_wrap(self) -> None:
        super().action_wrap()
        self._arrange_diff()

    def _resize(self, width: int, height: int) -> None:
        super()._resize(width, height)
        self._arrange_diff()

    def _arrange_diff(self) -> None:
        if isinstance(self.rows, Changes) and self.rows.in_columns != self._in_columns:
            line, above, is_on_fold = self.line, self.screen_row, self.is_on_fold
            rows, self._left = Changes(self.rows.compared, in_columns=self._in_columns), 0
            row = rows.row_of(line) if is_on_fold else rows.reveal(line)
            self.show(rows)
            self.go_to(row, above=above)

    def open(
        self, title: str, readers: Readers, line: int | None = None, then: Readers | None = None
    ) -> None:
        """Show a text or its changes, and `then` read those that are likely to be wanted next."""
        new, old = readers
        workspace, place, in_columns = self._workspace, self._place, self._in_columns
        selection, here, shown = workspace.selection, self.line, self.listing.lines
        kept = None if self._is_on_selection else shown
        was_on_fold = self.is_on_fold

        def read_changes() -> _Found:
            rows = Changes(comparison(old(), listing := new()), in_columns=in_columns)
            if line is not None:
                return _Found(listing, rows, rows.reveal(line))
            row = selection.best_row(rows)
            row = rows.change_from(-1, 1) if row is None else row
            return _Found(listing, rows, row or 0, _ABOVE_A_CHANGE)

        def read_listing() -> _Found:
            rows = FoldedListing(listing := new())
            if line is None and listing.lines == kept:
                row = rows.row_of(here) if was_on_fold else rows.reveal(here)
                return _Found(listing, rows, row)
            wanted = selection.best_row(listing, here) if line is None else line
            if wanted is None and place:
                wanted = listing.counterpart(*place)
            if wanted is None:
                entry = listing.entry_line(workspace.program.function)
                return _Found(listing, rows, rows.row_of(entry), 0)
            return _Found(listing, rows, rows.reveal(wanted))

        def show(found: _Found) -> None:
            self.listing, rows, row, above = found
            if above is None and line in (None, here):
                above = max(0, min(self.screen_row, self._height // 2))
            self.show(rows)
            self.go_to(row, above=self._height // 3 if above is None else above)
            if isinstance(rows, Changes):
                self.empty = "Nothing changed, or only the names of values."
                self.retitle(f"Changes {title}", rows.compared.summary)
                self._arrange_diff()
            else:
                self.empty = "The file does not hold this IR."
                self.retitle(f"IR {title}", f"{len(self.listing):,} lines")
            if line is not None:
                self.note_place()
            if self.listing.read_origins:
                self.set_timer(_STAY_SECONDS, partial(self._locate, rows, follow=line is None))
            if then:
                self.set_timer(_AHEAD_SECONDS, partial(self._read_ahead, rows, *then))
            self.app.post_message(Changed())

        self._loader.request(read_changes if self.diffing else read_listing, show)

    def _read_ahead(self, rows: IrRows, new: Reader, old: Reader) -> None:
        def read() -> object:
            return comparison(old(), new()) if isinstance(rows, Changes) else new().constant_runs

        if rows is self.rows and not self._loader.is_busy:
            self._loader.request(read, lambda _: None)

    def _locate(self, rows: IrRows, *, follow: bool) -> None:
        """Find the origins of a text that was shown without them."""
        cursor = self.cursor

        def done(_: None) -> None:
            if rows is self.rows and follow and cursor == self.cursor and not self.diffing:
                self.go_to_selection()
            self.redraw()

        if rows is self.rows:
            self._locator.request(self.listing.locate, done)
