"""What a pane shows: numbered rows, each made only when it is on screen."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from irscope.support.errors import UsageError
from irscope.support.origin import Origins
from irscope.ui.models.spans import Line, plain


class Row(NamedTuple):
    body: Line
    gutter: Line = ()
    """Stays in place when the body scrolls sideways or wraps."""
    tint: str = ""
    """A role for the whole row."""
    below: Line = ()
    """A line of decoration under it, in rows that are `spaced`."""
    remarks: Sequence[Line] = ()
    """Lines under it that belong to it, in rows that `has_remarks`."""


class Rows:
    """No rows. A subclass says how many it has, and makes any one of them quickly."""

    is_prose = False
    spaced = False
    has_header = False
    has_remarks = False

    def __len__(self) -> int:
        return 0

    def row(self, index: int, width: int) -> Row:
        raise IndexError(index)

    def brief_row(self, index: int, width: int) -> Row:
        """Return a row for a pane that would cut off what does not fit."""
        return self.row(index, width)

    @property
    def header_height(self) -> int:
        return 1 if self.has_header else 0

    def header(self, width: int) -> Line:
        return ()

    def fit(self, width: int, height: int) -> None:
        """Take note of the pane's size, if the number of rows depends on it."""

    def shift(self, direction: int) -> bool:
        """Scroll sideways, and say so, if the rows do that themselves."""
        return False

    def text(self, index: int) -> str:
        """Return what is searched and copied."""
        return plain(self.row(index, 200).body).rstrip()

    def matches(self, index: int, pattern: re.Pattern[str]) -> bool:
        """Return whether a search stops at a row, perhaps for something that it does not show."""
        return pattern.search(self.text(index)) is not None

    def unfold(self, index: int, pattern: re.Pattern[str]) -> int:
        """Open a row that hides a search's match, and return the row that the match has then."""
        return index

    def origins(self, index: int) -> Origins:
        """Return the input ops that a row came from."""
        return ()

    def step(self, index: int) -> int | None:
        """Return the position of the run that a row is about."""
        return None

    def _with_origins(self) -> Iterable[tuple[int, Origins]]:
        return enumerate(map(self.origins, range(len(self))))

    @cached_property
    def by_source_line(self) -> Mapping[tuple[str, int], Sequence[int]]:
        """Return the rows that came from each line of each file."""
        rows = defaultdict(list)
        for index, origins in self._with_origins():
            for origin in origins:
                rows[origin.file, origin.line].append(index)
        return dict(rows)


class Note(NamedTuple):
    """A line of prose that may lead somewhere."""

    line: Line
    origins: Origins = ()
    step: int | None = None
    label: Line = ()


class Notes(Rows):
    """A few lines, written out in advance."""

    is_prose = True

    def __init__(self, notes: Iterable[Note | Line] = ()) -> None:
        self.notes = [note if isinstance(note, Note) else Note(note) for note in notes]

    def __len__(self) -> int:
        return len(self.notes)

    def row(self, index: int, width: int) -> Row:
        return Row(self.notes[index].line, self.notes[index].label)

    def text(self, index: int) -> str:
        return plain([*self.notes[index].label, *self.notes[index].line])

    def origins(self, index: int) -> Origins:
        return self.notes[index].origins

    def step(self, index: int) -> int | None:
        return self.notes[index].step


def search_pattern(query: str) -> re.Pattern[str]:
    """Compile plain text, or a regular expression between slashes. A capital makes case matter."""
    flags = re.IGNORECASE if query == query.lower() else re.NOFLAG
    if len(query) > 2 and query[0] == query[-1] == "/":
        try:
            return re.compile(query[1:-1], flags)
        except (re.error, OverflowError, RecursionError) as error:
            raise UsageError(f"cannot read {query}: {error}") from None
    return re.compile(re.escape(query), flags)
