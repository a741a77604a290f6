"""A fence graph as rows, with its folds closed or open and a lane for each device."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from msgspec import Struct

from irscope.analysis.fence_folds import Fold, find_folds
from irscope.analysis.fences import FenceGraph, Node
from irscope.analysis.rails import Stop, between, draw_rails

MAX_TRACKS = 6
"""For each lane. An edge that finds no free track is not drawn; the labels still name it."""

GLYPHS = {"submission": "■", "join": "◆", "fence": "●", "wait": "▼", "fold": "▣"}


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
    below: Callable[[int], str]
    """Returns the rails between a row and the next."""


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

    stops = [
        Stop(node.lane, GLYPHS["fold" if node.key in closed else node.kind], sources)
        for node, sources in zip(shown, inputs)
    ]
    rails = draw_rails(graph.lanes, stops, MAX_TRACKS)
    rows = []
    for row, node in enumerate(shown):
        shut = closed.get(node.key)
        rows.append(
            Row(
                node=node,
                label=shut.label if shut else node.label,
                rails=rails.lines[row],
                column=rails.columns[row],
                inputs=tuple(sorted(inputs[row])),
                outputs=tuple(sorted(outputs[row])),
                fold=shut or around.get(node.key),
                folded=shut is not None,
            )
        )
    return Drawing(rows, rails.header, row_of, partial(between, rails, stops))
