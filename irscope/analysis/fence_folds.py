"""What to fold so that a fence graph stays readable: wide joins, and a loop's repeats."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from msgspec import Struct

from irscope.analysis.fences import FenceGraph, Node
from irscope.support.text import count

MAX_OPEN_JOIN_WIDTH = 8
MIN_REPEATS = 3
_PERIODS_TRIED = 16


class Fold(Struct, frozen=True, eq=False):
    key: str
    label: str
    members: tuple[Node, ...]
    """In the graph's order. A closed fold is drawn as one node, where its last member would be."""


def find_folds(graph: FenceGraph) -> list[Fold]:
    """Return the folds, inner ones first: a repeat may hold the whole of a join's fold."""
    joins = list(_wide_joins(graph))
    hidden = {node.key for fold in joins for node in fold.members[:-1]}
    inner = {fold.members[-1].key: fold.members for fold in joins}
    shown = [node for node in graph.nodes if node.key not in hidden]
    folds = list(joins)
    for start, period, times in _repeats([_shape(node) for node in shown]):
        # The first iteration stays in view as the pattern.
        later = shown[start + period : start + period * times]
        members = tuple(member for node in later for member in inner.get(node.key, (node,)))
        label = f"{times - 1} more iterations of the {count(period, 'node')} above"
        folds.append(Fold(f"repeat:{later[0].key}", label, members))
    return folds


def _shape(node: Node) -> Hashable:
    return node.key.partition("#")[0].partition("@")[0], node.kind, node.lane, node.origins[:1]


def _wide_joins(graph: FenceGraph) -> Iterator[Fold]:
    """Yield a fold for each wide join, with the nodes that lead to nothing else."""
    position = {node.key: index for index, node in enumerate(graph.nodes)}
    users: dict[str, int] = defaultdict(int)
    for node in graph.nodes:
        for source in graph.inputs(node):
            users[source.key] += 1
    taken: set[str] = set()
    for join in graph.nodes:
        if len(graph.inputs(join)) <= MAX_OPEN_JOIN_WIDTH:
            continue
        members, pending = [join], [join]
        taken.add(join.key)
        while pending:
            for source in graph.inputs(pending.pop()):
                earlier = position[source.key] < position[join.key]
                if users[source.key] == 1 and source.key not in taken and earlier:
                    taken.add(source.key)
                    members.append(source)
                    pending.append(source)
        if len(members) > 1:
            members.sort(key=lambda node: position[node.key])
            label = f"{join.label}, with the {count(len(members) - 1, 'node')} before it"
            yield Fold(f"join:{join.key}", label, tuple(members))


def _repeats(shapes: Sequence[Hashable]) -> Iterator[tuple[int, int, int]]:
    """Yield the start, the period and the count of each stretch in which a pattern repeats."""
    following = [len(shapes)] * (len(shapes) + 1)
    latest: dict[Hashable, int] = {}
    for index in reversed(range(len(shapes))):
        following[index] = latest.get(shapes[index], len(shapes))
        latest[shapes[index]] = index
    start = 0
    while start < len(shapes):
        best_period, best_times, again = 1, 1, start
        for _ in range(_PERIODS_TRIED):
            again = following[again]
            period, end = again - start, again
            while end < len(shapes) and shapes[end] == shapes[end - period]:
                end += 1
            times = (end - start) // period
            if times >= MIN_REPEATS and period * times > best_period * best_times:
                best_period, best_times = period, times
            if end == len(shapes):
                break
        if (best_times - 1) * best_period > MAX_OPEN_JOIN_WIDTH:
            yield start, best_period, best_times
            start += best_period * best_times
        else:
            start += 1
