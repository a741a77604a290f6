"""A fence graph as rows of box-drawing characters: time runs down, and each lane has columns.

Layout libraries place boxes on a plane; a terminal that scrolls wants one node a row, as in
`git log --graph`.
"""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from irscope.analysis.fence_folds import Fold, find_folds
from irscope.analysis.fences import FenceGraph, Node

MAX_TRACKS = 6
"""For each lane. An edge that finds no free track is not drawn; the labels still name it."""

GLYPHS = {"submission": "■", "join": "◆", "fence": "●", "wait": "▼", "fold": "▣"}
_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
_LINES = " ╵╷│╴╯╮┤╶╰╭├─┴┬┼"
"""Indexed by the directions that a cell connects."""


class Row(Struct, frozen=True):
    node: Node
    """For a closed fold, its last member, which gives it its state and its place."""
    label: str
    rails: str
    column: int
    """Where in `rails` the node's glyph is."""
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    """The rows that it waits for, and those that wait for it."""
    fold: Fold | None
    """The closed fold that the row stands for, or else the innermost open one around it."""
    folded: bool


class Drawing(Struct, frozen=True):
    rows: Sequence[Row]
    header: str
    """The names of the lanes, above their columns."""
    row_of: Mapping[str, int]
    """By the key of a node, hidden or not."""


def draw(
    graph: FenceGraph, opened: Collection[str] = (), folds: Sequence[Fold] | None = None
) -> Drawing:
    """Lay the graph out in rows. `opened` holds keys of `folds`, which are found if not given."""
    closed: dict[str, Fold] = {}
    around: dict[str, Fold] = {}
    for fold in find_folds(graph) if folds is None else folds:
        for member in fold.members:
            if fold.key in opened:
                around.setdefault(member.key, fold)
            else:
                closed[member.key] = fold
    stand_in = {key: fold.members[-1].key for key, fold in closed.items()}
    shown = [node for node in graph.nodes if stand_in.get(node.key, node.key) == node.key]
    row_of = {node.key: index for index, node in enumerate(shown)}
    row_of |= {key: row_of[other] for key, other in stand_in.items()}

    inputs: list[set[int]] = [set() for _ in shown]
    outputs: list[set[int]] = [set() for _ in shown]
    for node in graph.nodes:
        for source in graph.inputs(node):
            if (row := row_of[node.key]) != (source_row := row_of[source.key]):
                inputs[row].add(source_row)
                outputs[source_row].add(row)

    ends = [max(users, default=row) for row, users in enumerate(outputs)]
    tracks, ends = _assign_tracks(shown, ends)
    starts, header = {}, ""
    for lane in graph.lanes:
        used = max((track + 1 for n, track in zip(shown, tracks) if n.lane == lane), default=1)
        starts[lane] = len(header)
        header += lane.ljust(max(2 * used, len(lane) + 1))
    columns = [starts[node.lane] + 2 * track for node, track in zip(shown, tracks)]

    rows = []
    running: set[int] = set()
    for row, node in enumerate(shown):
        cells = [0] * len(header)
        for earlier in running:
            cells[columns[earlier]] = _UP | (_DOWN if ends[earlier] > row else 0)
        for earlier in inputs[row] & running:
            left, right = sorted((columns[earlier], columns[row]))
            for column in range(left, right):
                cells[column] |= _RIGHT
                cells[column + 1] |= _LEFT
        rails = [_LINES[cell] for cell in cells]
        shut = closed.get(node.key)
        rails[columns[row]] = GLYPHS["fold" if shut else node.kind]
        rows.append(
            Row(
                node=node,
                label=shut.label if shut else node.label,
                rails="".join(rails),
                column=columns[row],
                inputs=tuple(sorted(inputs[row])),
                outputs=tuple(sorted(outputs[row])),
                fold=shut or around.get(node.key),
                folded=shut is not None,
            )
        )
        running = {earlier for earlier in (*running, row) if ends[earlier] > row}
    return Drawing(rows, header, row_of)


def _assign_tracks(nodes: Sequence[Node], ends: Sequence[int]) -> tuple[list[int], list[int]]:
    """Return the track that each node holds until its last user, and where each lets go."""
    busy: dict[str, list[int]] = {}
    tracks, held = [], []
    for row, (node, end) in enumerate(zip(nodes, ends)):
        until = busy.setdefault(node.lane, [-1] * MAX_TRACKS)
        # Continuing a line that ends here keeps a chain straight.
        track = until.index(row) if row in until else None
        if track is None:
            track = next((t for t, last in enumerate(until) if last < row), None)
        if track is None:
            track, end = MAX_TRACKS, row
        else:
            until[track] = end
        tracks.append(track)
        held.append(end)
    return tracks, held
