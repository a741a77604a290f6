"""Plain-text tables, which stay whole in a pipe however wide or long they are."""

from collections.abc import Container, Iterable, Iterator, Sequence

from irscope.support.text import printable


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    missing: str = "?",
    right: Container[int] = (),
) -> Iterator[str]:
    """Yield the header, if there is one, and the rows; without rows, yield nothing.

    Numbers and the columns in `right` align right, None is written as `missing`, and an empty
    column is left out.
    """
    columns = []
    for number, values in enumerate(zip(*rows)):
        cells = [missing if value is None else printable(str(value)) for value in values]
        if any(cells):
            cells = [header[number], *cells] if header else cells
            is_right = number in right or any(isinstance(value, int) for value in values)
            align = str.rjust if is_right else str.ljust
            width = max(map(len, cells))
            columns.append([align(cell, width) for cell in cells])
    for line in zip(*columns):
        yield "  ".join(line).rstrip()
