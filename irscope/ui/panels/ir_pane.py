"""The IR at one pass, or what that pass changed. It keeps the reader's place from pass to pass."""

from collections.abc import Callable
from functools import partial

from irscope.ui.models.changes import Changes, changes
from irscope.ui.models.listing import Listing
from irscope.ui.models.rows import Rows
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace

_ABOVE_A_CHANGE = 4
_STAY_SECONDS = 0.25

Reader = Callable[[], Listing]

_Found = tuple[Listing, Rows, int, int | None]
"""The text, the rows to show, the row to go to, and how far from the top to put it."""


class IrPane(Pane):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("IR", id="ir")
        self.listing = Listing()
        self.diffing = False
        self._workspace = workspace
        self._loader, self._locator = Loader(self), Loader(self)
        self._place: tuple[str, int] | None = None
        """The text and the number of the line that the user went to, for IR without locations."""

    @property
    def line(self) -> int:
        """Return where the cursor is in the text, also in a diff."""
        if isinstance(self.rows, Changes) and len(self.rows):
            return self.rows.new_line(self.cursor)
        return self.cursor

    def note_place(self) -> None:
        if 0 <= self.line < len(self.listing):
            self._place = self.listing.lines[self.line], self.line

    def clear(self) -> None:
        self.empty, self.listing = "", Listing()
        self.retitle("IR")
        self.show(Rows())

    def open(
        self,
        title: str,
        new: Reader,
        old: Reader,
        line: int | None = None,
    ) -> None:
        """Show the text that `new` reads, or its changes from `old`'s. Both read off-thread."""
        workspace, diffing, place = self._workspace, self.diffing, self._place
        selection, here = workspace.selection, self.line
        is_on_selection = len(self.rows) and selection.touches(self.rows.origins(self.cursor))
        kept = None if is_on_selection else self.listing.lines

        def read() -> _Found:
            listing = new()
            if diffing:
                rows = changes(old(), listing)
                row = selection.best_row(rows) or rows.change_from(-1, 1)
                return listing, rows, row or 0, _ABOVE_A_CHANGE
            row = line if line is not None else here if listing.lines == kept else None
            if row is None:
                row = selection.best_row(listing, here)
            if row is None and place:
                row = listing.counterpart(*place)
            if row is None:
                return listing, listing, listing.entry_line(workspace.capture.program.function), 0
            return listing, listing, row, None

        def show(found: _Found) -> None:
            self.listing, rows, row, above = found
            if above is None:
                kept_row = max(0, min(self.screen_row, self._height // 2))
                above = kept_row if line is None else self._height // 3
            self.show(rows)
            self.go_to(row, above=above)
            if isinstance(rows, Changes):
                self.empty = "Nothing changed, or only the names of values."
                self.retitle(f"Changes {title}", rows.summary)
            else:
                self.empty = "The file does not hold this IR."
                self.retitle(f"IR {title}", f"{len(rows):,} lines")
                if line is not None:
                    self.note_place()
            if self.listing.read_origins:
                self.set_timer(_STAY_SECONDS, partial(self._locate, rows, follow=line is None))

        self._loader.request(read, show)

    def _locate(self, rows: Rows, *, follow: bool) -> None:
        """Find the origins of a text that was shown without them."""
        cursor = self.cursor

        def done(_: None) -> None:
            if rows is self.listing and follow and cursor == self.cursor:
                row = self._workspace.selection.best_row(rows, cursor)
                self.go_to(cursor if row is None else row)
            self.redraw()

        if rows is self.rows:
            self._locator.request(self.listing.locate, done)
