"""Plain-text tables and bars, which stay whole in a pipe however wide they are."""

from collections.abc import Iterator, Sequence

from irscope.support.text import printable

UNKNOWN = "?"
_BAR_WIDTH = 24


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    """Numbers align right, None is unknown, and a column with nothing in it is left out."""
    cells = [[UNKNOWN if cell is None else printable(str(cell)) for cell in row] for row in rows]
    layout = [
        (
            column,
            max(len(row[column]) for row in (header, *cells)),
            any(isinstance(row[column], int) for row in rows),
        )
        for column in range(len(header))
        if any(row[column] for row in cells)
    ]
    for row in (header, *cells) if rows else ():
        aligned = (
            row[c].rjust(width) if right else row[c].ljust(width) for c, width, right in layout
        )
        yield "  ".join(aligned).rstrip()


def bar(used: int, limit: int) -> str:
    filled = min(_BAR_WIDTH, -(-used * _BAR_WIDTH // limit)) if limit else _BAR_WIDTH * (used > 0)
    share = f"{used * 100 // limit}% of" if limit else "of"
    return f"{'█' * filled}{'░' * (_BAR_WIDTH - filled)} {used}, {share} {limit}"


def plan_note(snapshot: int | None) -> Iterator[str]:
    if snapshot is not None:
        yield f"Nothing ran: this is read from the IR of snapshot {snapshot}, with each loop once."
