"""Numbers and places as they are written in tables. What is unknown is a question mark."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from irscope.analysis.wording import short_location
from irscope.support.origin import Origins
from irscope.support.text import format_bytes, natural_order
from irscope.ui.models.rows import Note
from irscope.ui.models.spans import Line, joined, width_of
from irscope.ui.models.table import Column, Item

UNKNOWN: Line = [("faint", "?")]

_LAYER_WIDTH = 24
_KERNEL_NUMBER = re.compile(r"^.*?dispatch_\d+_(?=.)")
_FRAME = re.compile(r'"([^"]*)"(?::(\d+))?')


def size(count: int | None) -> Line:
    return UNKNOWN if count is None else [("" if count else "faint", format_bytes(count))]


def integer(value: int | None, role: str = "") -> Line:
    return UNKNOWN if value is None else [(role, str(value))]


def duration(seconds: float | None) -> Line:
    if seconds is None:
        return []
    if seconds >= 1:
        return [("warning", f"{seconds:.2f} s")]
    if seconds >= 1e-3:
        return [("", f"{seconds * 1e3:.{1 if seconds < 0.1 else 0}f} ms")]
    return [("muted", f"{seconds * 1e6:.{1 if seconds < 1e-5 else 0}f} µs")]


def grid(sizes: Sequence[int | None] | None) -> Line:
    if sizes is None:
        return UNKNOWN
    return joined((integer(size, "muted" if size == 1 else "") for size in sizes), ("faint", "×"))


def bare_type(type: str) -> str:
    return type.removeprefix("tensor<").removesuffix(">") if type.startswith("tensor<") else type


def kernel_name(name: str) -> str:
    """Return a kernel's name without its function and number, unless nothing else is left."""
    return _KERNEL_NUMBER.sub("", name)


def place(origins: Origins) -> Line:
    return [("muted", short_location(origins))] if origins else []


def frames(loc: str) -> str:
    """Return what a `loc` says, as `model.py:12 ← train.py:40`: a call site is mostly syntax."""
    parts = [
        f"{PurePath(text).name}:{line}" if line else text for text, line in _FRAME.findall(loc)
    ]
    return " ← ".join(dict.fromkeys(parts)) or loc


def source_column(origins: Callable[[Item], Origins], optional: int) -> Column[Item]:
    """Return a column of line numbers. The file is nearly always the one shown below."""

    def line(item: Item) -> int | None:
        return next((origin.line for origin in origins(item)), None)

    return Column(
        "source", 7, lambda it: [("muted", str(line(it) or ""))], line, True, optional=optional
    )


def layer_column(layer: Callable[[Item], str | None], items: Iterable[Item]) -> Column[Item]:
    """Return a column of layers, whose width is 0 if none is known."""

    def cell(item: Item) -> Line:
        return [("accent", layer(item) or "")]

    def key(item: Item) -> list[tuple[str, int]] | None:
        return natural_order(name) if (name := layer(item)) else None

    def column(width: int) -> Column[Item]:
        grow = 6 if longest > width else 0
        return Column(
            "layer", min(longest, width), cell, key, grow=grow, optional=1, keeps_end=True
        )

    longest = max((len(layer(item) or "") for item in items), default=0)
    return replace(column(_LAYER_WIDTH), brief=column(_LAYER_WIDTH // 2))


def widest(lines: Iterable[Line]) -> int:
    return max(map(width_of, lines), default=0)


def facts(items: Iterable[Line]) -> Line:
    return joined(items, ("faint", " · "))


def field(
    label: str, value: Line | str, origins: Origins = (), step: int | None = None, width: int = 10
) -> Note:
    line = [("", value)] if isinstance(value, str) else value
    return Note(line, origins, step, [("muted", f"{label} ".ljust(width))])
