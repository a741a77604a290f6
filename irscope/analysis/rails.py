"""A graph's edges as box-drawing characters: time runs down, and each lane has columns.

Layout libraries place boxes on a plane; a terminal that scrolls wants one node a row, as in
`git log --graph`.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
_LINES = " ╵╷│╴╯╮┤╶╰╭├─┴┬┼"
"""Indexed by the directions that a cell connects."""
_REACHING_UP = "╵│╯┤╰├┴┼"


class Stop(NamedTuple):
    """A node on its row."""

    lane: str
    glyph: str
    inputs: Collection[int]
    """The rows that it depends on."""


class Rails(NamedTuple):
    header: str
    """The names of the lanes, above their columns."""
    lines: list[str]
    columns: list[int]
    """Where in each line the node's glyph is."""


def draw_rails(lanes: Sequence[str], stops: Sequence[Stop], max_tracks: int) -> Rails:
    """Return a line for each stop. An edge that finds no free track in its lane is not drawn."""
    ends = list(range(len(stops)))
    for row, stop in enumerate(stops):
        for source in stop.inputs:
            ends[source] = max(ends[source], row)
    tracks, ends = _assign_tracks(stops, ends, max_tracks)
    starts, header = {}, ""
    for lane in lanes:
        used = max((track + 1 for it, track in zip(stops, tracks) if it.lane == lane), default=1)
        starts[lane] = len(header)
        header += lane.ljust(max(2 * used, len(lane) + 1))
    columns = [starts[stop.lane] + 2 * track for stop, track in zip(stops, tracks)]

    lines = []
    running: set[int] = set()
    for row, stop in enumerate(stops):
        cells = [0] * len(header)
        for earlier in running:
            cells[columns[earlier]] = _UP | (_DOWN if ends[earlier] > row else 0)
        for earlier in running.intersection(stop.inputs):
            left, right = sorted((columns[earlier], columns[row]))
            for column in range(left, right):
                cells[column] |= _RIGHT
                cells[column + 1] |= _LEFT
        characters = [_LINES[cell] for cell in cells]
        # An edge passes behind the lines that it crosses, so that only inputs are joined to it.
        for earlier in running.difference(stop.inputs):
            characters[columns[earlier]] = "│"
        characters[columns[row]] = stop.glyph
        lines.append("".join(characters))
        running = {earlier for earlier in (*running, row) if ends[earlier] > row}
    return Rails(header, lines, columns)


def between(rails: Rails, stops: Sequence[Stop], row: int) -> str:
    """Return a line to put under a row, on which the edges from it to the next are drawn."""
    if row + 1 == len(stops):
        return ""
    column = rails.columns[row + 1]
    is_fed = any(rails.columns[source] == column for source in stops[row + 1].inputs)
    return "".join(
        "│" if cell in _REACHING_UP or (x == column and is_fed) else " "
        for x, cell in enumerate(rails.lines[row + 1])
    )


def _assign_tracks(
    stops: Sequence[Stop], ends: Sequence[int], max_tracks: int
) -> tuple[list[int], list[int]]:
    """Return the track that each node holds until its last user, and where each lets go."""
    busy: dict[str, list[int]] = {}
    tracks, held = [], []
    for row, (stop, end) in enumerate(zip(stops, ends)):
        until = busy.setdefault(stop.lane, [-1] * max_tracks)
        # Continuing a line that ends here keeps a chain straight.
        track = until.index(row) if row in until else None
        if track is None:
            track = next((t for t, last in enumerate(until) if last < row), None)
        if track is None:
            track, end = max_tracks, row
        else:
            until[track] = end
        tracks.append(track)
        held.append(end)
    return tracks, held
