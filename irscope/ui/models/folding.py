"""IR in which a row may stand for several lines, as for a run of constants."""

import re
from bisect import bisect_right

from irscope.support.origin import Origins
from irscope.ui.models.listing import Listing
from irscope.ui.models.rows import Row, Rows


class IrRows(Rows):
    """No rows. A subclass shows a listing, and maps between its lines and the rows."""

    def line_at(self, index: int) -> int:
        """Return the line at a row, or the nearest one after it."""
        return 0

    def row_of(self, line: int) -> int:
        """Return the row of a line, which may be a fold that hides it."""
        return 0

    def is_fold(self, index: int) -> bool:
        return False

    def open_fold(self, index: int) -> None:
        raise IndexError(index)

    def reveal(self, line: int) -> int:
        """Return the row of a line, first opening the fold that hides it."""
        if len(self) and self.is_fold(row := self.row_of(line)):
            self.open_fold(row)
        return self.row_of(line)


class FoldedListing(IrRows):
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._folds = {run.start: run for run in listing.constant_runs}
        self._lines: list[int] = []
        """The first line of each row."""
        end = 0
        for run in listing.constant_runs:
            self._lines += range(end, run.start + 1)
            end = run.stop
        self._lines += range(end, len(listing))

    def __len__(self) -> int:
        return len(self._lines)

    def line_at(self, index: int) -> int:
        return self._lines[index]

    def row_of(self, line: int) -> int:
        return max(0, bisect_right(self._lines, line) - 1)

    def is_fold(self, index: int) -> bool:
        return self._lines[index] in self._folds

    def open_fold(self, index: int) -> None:
        self._lines[index : index + 1] = self._folds.pop(self._lines[index])

    def row(self, index: int, width: int) -> Row:
        return self._fold_row(index) or self._listing.row(self._lines[index], width)

    def brief_row(self, index: int, width: int) -> Row:
        return self._fold_row(index) or self._listing.brief_row(self._lines[index], width)

    def _fold_row(self, index: int) -> Row | None:
        if (run := self._folds.get(self._lines[index])) is None:
            return None
        first = self._listing.lines[run.start]
        margin = first.removesuffix(first.lstrip())
        return Row([("faint", f"{margin}⋯ {len(run):,} constants")], [self._listing.number(run[0])])

    def text(self, index: int) -> str:
        """Return all the lines of a fold, so that they are searched and copied."""
        line = self._lines[index]
        return "\n".join(self._listing.lines[line : self._folds.get(line, range(line + 1)).stop])

    def origins(self, index: int) -> Origins:
        return () if self.is_fold(index) else self._listing.origins(self._lines[index])

    def unfold(self, index: int, pattern: re.Pattern[str]) -> int:
        hidden = self._folds.get(self._lines[index], ())
        found = (line for line in hidden if pattern.search(self._listing.lines[line]))
        return self.reveal(next(found, self._lines[index]))
