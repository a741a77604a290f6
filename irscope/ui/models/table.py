"""A sortable table that formats only the rows on screen and drops columns as it narrows."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, Generic, TypeVar

from msgspec import Struct

from irscope.support.origin import Origins
from irscope.ui.models.rows import Row, Rows
from irscope.ui.models.spans import Line, fitted, joined, plain, tail

Item = TypeVar("Item")

_GAP = ("", "  ")


class Column(Struct, Generic[Item], frozen=True, eq=False):
    title: str
    width: int
    cell: Callable[[Item], Line | str]
    key: Callable[[Item], Any] | None = None
    """What it sorts by. Items for which this is None go last."""
    right: bool = False
    """Numbers: aligned right, and sorted largest first."""
    grow: int = 0
    """Its share of the spare width."""
    optional: int = 0
    """In a narrow pane, the columns with the highest number are left out first."""
    brief: "Column[Item] | None" = None
    """What takes its place when it is left out."""
    keeps_end: bool = False
    """A cell that is too long loses its start, since the end of a path tells most."""

    def fitted(self, item: Item, width: int) -> Line:
        line = tail(self.line(item), width) if self.keeps_end else self.line(item)
        return fitted(line, width, right=self.right)

    def line(self, item: Item) -> Line:
        cell = self.cell(item)
        return [("", cell)] if isinstance(cell, str) else cell


class Table(Rows, Generic[Item]):
    def __init__(
        self,
        columns: Sequence[Column[Item]],
        items: Sequence[Item] = (),
        *,
        origins: Callable[[Item], Origins] = lambda item: (),
        step: Callable[[Item], int | None] = lambda item: None,
        tint: Callable[[Item], str] = lambda item: "",
        terms: Callable[[Item], Iterable[str]] = lambda item: (),
    ) -> None:
        """Make a table. A search also looks in an item's `terms`, which no column need show."""
        self.columns = columns
        self.has_header = any(column.title for column in columns)
        self._origins, self._step, self._tint, self._search_terms = origins, step, tint, terms
        self.sorted_by: Column[Item] | None = None
        self.items = self._given = items

    def fill(self, items: Sequence[Item]) -> None:
        """Replace the items, keeping the order that the user chose."""
        self.items = self._given = items
        vars(self).pop("by_source_line", None)
        if (column := self.sorted_by) and (key := column.key):
            known = (item for item in items if key(item) is not None)
            unknown = (item for item in items if key(item) is None)
            self.items = [*sorted(known, key=key, reverse=column.right), *unknown]

    def sort_by(self, column: Column[Item] | None) -> None:
        self.sorted_by = column
        self.fill(self._given)

    @property
    def sorted_title(self) -> str | None:
        return self.sorted_by.title if self.sorted_by else None

    def sort_by_title(self, title: str | None) -> None:
        self.sort_by(next((column for column in self.columns if column.title == title), None))

    def sort_by_next(self) -> None:
        """Sort by the next sortable column; after the last, restore the original order."""
        choices = [None, *(column for column in self.columns if column.key)]
        self.sort_by(choices[(choices.index(self.sorted_by) + 1) % len(choices)])

    def at(self, index: int) -> Item | None:
        return self.items[index] if 0 <= index < len(self.items) else None

    def find(self, wanted: Callable[[Item], bool]) -> int | None:
        return next((index for index, item in enumerate(self.items) if wanted(item)), None)

    def column_at(self, x: int, width: int) -> Column[Item] | None:
        for column, size in _layout(tuple(self.columns), width):
            if (x := x - size - len(_GAP[1])) < 0:
                return next((full for full in self.columns if full.brief is column), column)
        return None

    def __len__(self) -> int:
        return len(self.items)

    def header(self, width: int) -> Line:
        titles = []
        for column, size in _layout(tuple(self.columns), width):
            is_sorted = column.key and column.title == self.sorted_title
            arrow = ("▾" if column.right else "▴") if is_sorted else ""
            title = [("accent" if arrow else "muted", column.title + arrow)]
            titles.append(fitted(title, size, right=column.right))
        return joined(titles, _GAP)

    def row(self, index: int, width: int) -> Row:
        item = self.items[index]
        layout = _layout(tuple(self.columns), width)
        cells = (column.fitted(item, size) for column, size in layout)
        return Row(joined(cells, _GAP), tint=self._tint(item))

    def text(self, index: int) -> str:
        return "\t".join(plain(column.line(self.items[index])) for column in self.columns)

    def matches(self, index: int, pattern: re.Pattern[str]) -> bool:
        terms = self._search_terms(item) if (item := self.at(index)) is not None else ()
        return any(map(pattern.search, terms)) or super().matches(index, pattern)

    def origins(self, index: int) -> Origins:
        return self._origins(self.items[index])

    def step(self, index: int) -> int | None:
        return self._step(self.items[index])


@lru_cache(maxsize=32)
def _layout(columns: tuple[Column[Item], ...], width: int) -> list[tuple[Column[Item], int]]:
    """Return the columns that fit, each with its width."""

    def spare() -> int:
        return width - sum(column.width for column in shown) - len(_GAP[1]) * (len(shown) - 1)

    shown = list(columns)
    while spare() < 0 and (least := max(shown, key=lambda column: column.optional)).optional:
        at = shown.index(least)
        shown[at : at + 1] = [least.brief] if least.brief else []
    room, shares = spare(), sum(column.grow for column in shown) or 1
    return [(column, max(1, column.width + room * column.grow // shares)) for column in shown]
