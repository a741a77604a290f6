"""Joining the lines of a trace that a terminal wrapped."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise

_SAMPLE_LINES = 200
MAX_WRAPS = 60


def unwrapped(lines: Iterable[str], begins: Callable[[str], bool]) -> Iterator[tuple[int, str]]:
    """Yield each line and its number. A line goes on if it is full, or ends amid operands."""
    texts = (line.rstrip("\r\n") for line in lines)
    sample = list(islice(texts, _SAMPLE_LINES))
    width = _width(sample, begins)
    first, parts = 0, list[str]()
    for number, text in enumerate(chain(sample, texts), 1):
        if parts and _goes_on(parts, width) and not begins(text) and begins(parts[0]):
            parts.append(text)
            continue
        if parts:
            yield first, "".join(parts)
        first, parts = number, [text]
    if parts:
        yield first, "".join(parts)


def _goes_on(parts: list[str], width: int | None) -> bool:
    if width is not None:
        return len(parts[-1]) == width and len(parts) < MAX_WRAPS
    return parts[-1].rstrip().endswith(",") and "vm.call" in parts[0] and len(parts) < MAX_WRAPS


def _width(sample: list[str], begins: Callable[[str], bool]) -> int | None:
    """Return the width of the longest lines, if several of them go on below."""
    longest = max(map(len, sample), default=0)
    cut = (
        len(text) == longest and begins(text) and not begins(following)
        for text, following in pairwise(sample)
    )
    return longest if sum(cut) >= 3 else None
