"""A model's layers as a tree that folds, with their errors if they have been compared."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from irscope.analysis.dispatches import Launch, own_origins
from irscope.support.origin import Origins, layer_of, layers_of, modules_around
from irscope.triage.layers.results import Layer, Status
from irscope.triage.profiling.report import percent
from irscope.ui.models import cells
from irscope.ui.models.spans import Line
from irscope.ui.models.table import Column, Table

MAX_OPEN_ROWS = 40
"""At first, the tree is opened only as deep as keeps it within so many rows."""

MARKS: dict[Status, tuple[str, str]] = {
    "differs": ("error", "✗"),
    "inherits": ("warning", "↓"),
    "agrees": ("good", "✓"),
    "unplaced": ("faint", "?"),
}
"""A module has the first of these that any of its layers has."""


class Node(Struct, eq=False, dict=True):
    """A layer, or a module of layers, or both."""

    name: str
    parent: "Node | None" = None
    children: list["Node"] = []
    layer: Layer | None = None
    launches: list[Launch] = []
    sites: list[Origins] = []
    """The origins of those launches, each once."""
    seconds: float = 0
    """The time of the launches whose root op is within it. As in a profile, each counts once."""
    is_open: bool = False

    @property
    def label(self) -> str:
        return self.name.removeprefix(self.parent.name if self.parent else "").lstrip("./")

    def ancestors(self) -> Iterator["Node"]:
        if self.parent:
            yield self.parent
            yield from self.parent.ancestors()

    def walk(self, *, only_open: bool = False) -> Iterator["Node"]:
        yield self
        for child in self.children if self.is_open or not only_open else ():
            yield from child.walk(only_open=only_open)

    @cached_property
    def layers(self) -> list[Layer]:
        """Return the compared layers within it, with its own last."""
        inner = [layer for child in self.children for layer in child.layers]
        return [*inner, self.layer] if self.layer else inner

    @cached_property
    def output(self) -> Layer | None:
        """Return the layer that stands for it: its own, or else the last placed one within it."""
        placed = (layer for layer in reversed(self.layers) if layer.matched)
        return next(placed, self.layer)

    @cached_property
    def all_launches(self) -> list[Launch]:
        found = {launch.index: launch for node in self.walk() for launch in node.launches}
        return [found[index] for index in sorted(found)]

    @cached_property
    def span(self) -> tuple[int, int] | None:
        """Return the first and the last of the dispatches within it that have run."""
        own = [launch.index for launch in self.launches if launch.step is not None]
        ends = [*own, *(end for child in self.children for end in child.span or ())]
        return (min(ends), max(ends)) if ends else None

    @property
    def status(self) -> Status | None:
        statuses = {layer.status for layer in self._summed_up}
        return next((status for status in MARKS if status in statuses), None)

    @property
    def own_error(self) -> float | None:
        errors = (layer.own_relative_error for layer in self._summed_up)
        return max((error for error in errors if error is not None), default=None)

    @property
    def _summed_up(self) -> Sequence[Layer]:
        """An open module's layers speak for themselves, and a closed one speaks for them."""
        return [self.layer] if self.layer and self.is_open else self.layers

    @property
    def dispatch(self) -> int | None:
        if self.output:
            return self.output.dispatch
        return self.span[0] if self.span else None

    @cached_property
    def origins(self) -> Origins:
        if self.output:
            return self.output.origins
        origins = (origin for site in self.sites for origin in site)
        return tuple(dict.fromkeys(each for each in origins if layer_of([each]) == self.name))


class LayerTree(Table[Node]):
    def __init__(self, layers: Sequence[Layer] = (), launches: Sequence[Launch] = ()) -> None:
        """Make the tree of the compared layers or, if there are none, of the dispatches' layers."""
        super().__init__(_COMPARED if layers else _UNCOMPARED, origins=lambda node: node.origins)
        self._root = Node("", is_open=True)
        self._by_name: dict[str, Node] = {}
        for layer in layers:
            self._add(layer.name).layer = layer
        self._add_launches(() if layers else launches)
        _join_only_children(self._root)
        self._by_name = {node.name: node for node in self._root.walk() if node.parent}
        self._open_first_levels()

    def named(self, name: str | None) -> Node | None:
        return self._by_name.get(name or "")

    @property
    def nodes(self) -> Iterable[Node]:
        return self._by_name.values()

    def reveal(self, node: Node) -> int:
        """Open the modules around a node, and return its row."""
        self.set_open(node.ancestors(), is_open=True)
        return self.items.index(node)

    def set_open(self, nodes: Iterable[Node], *, is_open: bool) -> None:
        for node in nodes:
            node.is_open = is_open or node is self._root
        self.fill(list(self._root.walk(only_open=True))[1:])

    def text(self, index: int) -> str:
        """Return a row with its layer's whole name, which is what people search for and copy."""
        _, *figures = super().text(index).split("\t")
        return "\t".join([self.items[index].name, *figures])

    def matches(self, index: int, pattern: re.Pattern[str]) -> bool:
        return super().matches(index, pattern) or self._hidden_match(index, pattern) is not None

    def unfold(self, index: int, pattern: re.Pattern[str]) -> int:
        node = None if super().matches(index, pattern) else self._hidden_match(index, pattern)
        return self.reveal(node) if node else index

    def _hidden_match(self, index: int, pattern: re.Pattern[str]) -> Node | None:
        within = () if self.items[index].is_open else self.items[index].walk()
        return next((node for node in within if pattern.search(node.name)), None)

    def _add_launches(self, launches: Sequence[Launch]) -> None:
        """Place each call site once, since a run of many calls repeats the same few."""
        by_site = defaultdict(list)
        for launch in launches:
            by_site[launch.origins].append(launch)
        origins_of = own_origins([alike[0] for alike in by_site.values()])
        for site, alike in by_site.items():
            for name in layers_of(sorted(origins_of(alike[0]), key=lambda origin: origin.line)):
                node = self._add(name)
                node.launches += alike
                node.sites.append(site)
            seconds = sum(launch.seconds or 0 for launch in alike)
            self._root.seconds += seconds
            for name in modules_around(layer_of(site) or ""):
                self._by_name[name].seconds += seconds

    def _add(self, name: str) -> Node:
        node = self._root
        for prefix in modules_around(name) or [name]:
            if prefix not in self._by_name:
                self._by_name[prefix] = Node(prefix, node)
                node.children.append(self._by_name[prefix])
            node = self._by_name[prefix]
        return node

    def _open_first_levels(self) -> None:
        level = [self._root]
        while level:
            below = [child for node in level for child in node.children]
            if self.items and len(self.items) + len(below) > MAX_OPEN_ROWS:
                return
            self.set_open(level, is_open=True)
            level = below


def _join_only_children(node: Node) -> None:
    """Put each module's only child in its place, if the module has nothing of its own to show."""
    for position, child in enumerate(node.children):
        kept = child
        while len(kept.children) == 1 and not (kept.layer or kept.launches):
            kept = kept.children[0]
        kept.parent, node.children[position] = node, kept
        _join_only_children(kept)


def error_text(error: float) -> str:
    return f"{error:.1e}".replace("e-0", "e-").replace("e+0", "e+") if error else "0"


def _name(node: Node) -> Line:
    indent = "  " * (len(list(node.ancestors())) - 1)
    fold = ("▾ " if node.is_open else "▸ ") if node.children else "  "
    roles = {"differs": "error strong", "unplaced": "faint"}
    role = roles.get(node.status or "", "strong" if node.children else "")
    return [("faint", indent + fold), (role, node.label or node.name)]


def _mark(node: Node) -> Line:
    return [MARKS[node.status]] if node.status else []


def _error(node: Node) -> Line:
    layer = node.output
    if layer is None or layer.relative_error is None:
        return []
    return [("muted" if layer.status == "agrees" else "warning", error_text(layer.relative_error))]


def _own_error(node: Node) -> Line:
    if (error := node.own_error) is None:
        return []
    return [("error" if node.status == "differs" else "muted", error_text(error))]


def _shape(node: Node) -> Line:
    return [("type", "x".join(map(str, node.output.shape)))] if node.output else []


def _dispatch(node: Node) -> Line:
    if node.output is None or node.dispatch is None:
        return []
    return [("faint", "in " if node.output.is_recomputed else ""), ("muted", str(node.dispatch))]


def _dispatches(node: Node) -> Line:
    if node.span is None:
        return [("faint", "not run")]
    first, last = node.span
    return [("muted", str(first) if first == last else f"{first}–{last}")]


def _time(node: Node) -> Line:
    return cells.duration(node.seconds) if node.seconds else []


def _share(node: Node) -> Line:
    *_, root = node.ancestors()
    return [("muted", percent(node.seconds / root.seconds))] if node.seconds else []


_COMPARED: list[Column[Node]] = [
    Column("layer", 22, _name, grow=1),
    Column("", 1, _mark),
    Column("error", 7, _error, right=True),
    Column("own", 7, _own_error, right=True),
    Column("shape", 14, _shape, right=True, optional=2),
    Column("dispatch", 8, _dispatch, right=True, optional=1),
]
_UNCOMPARED: list[Column[Node]] = [
    Column("layer", 20, _name, grow=1),
    Column("dispatches", 11, _dispatches, right=True),
    Column("time", 8, _time, right=True, optional=1),
    Column("share", 5, _share, right=True),
]
