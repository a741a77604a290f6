"""Finding by their values where saved tensors lie in the program."""

import math
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.support.dtypes import BY_NUMPY_NAME, epsilon
from irscope.triage.layers.dataflow import Dataflow, Node
from irscope.triage.layers.distances import Distance, distance
from irscope.triage.layers.layouts import Layout, Shape, likely_layouts, squeezed
from irscope.triage.layers.results import Evidence
from irscope.triage.layers.sketches import Resemblance, Sketch, SketchIndex
from irscope.triage.numerics.traces import as_reals

_TIE = 1 + 1e-6


class Saved(NamedTuple):
    """A tensor that the framework or a run computed."""

    load: Callable[[], Array]
    named: Sequence[Node] = ()
    """The nodes that bear its name, in order."""
    is_partial: bool = False
    """Some of it may not have been written yet, so it may resemble what it is not."""
    least_scale: float = 0


class Place(NamedTuple):
    node: Node
    layout: Layout
    evidence: Evidence
    distance: float = math.inf
    """From what the reference last computed there, as the mean of `gaps`."""


class Placement:
    """Where each saved tensor is, so far. From each place the reference goes on with that tensor.

    A fault therefore spoils the values only as far as the next place.
    """

    def __init__(
        self,
        graph: Dataflow,
        saved: Sequence[Saved],
        candidates: Iterable[Node],
        preferred: Container[Node] = (),
    ) -> None:
        """Of nodes with equal values, one that is `preferred` is taken."""
        self.graph, self.saved, self.candidates = graph, saved, set(candidates)
        self._preferred = preferred
        coarsest = graph.coarsest_type
        narrow = numpy_type(coarsest) if coarsest else np.dtype(int)
        self.shapes: list[Shape] = []
        self.sketches: dict[int, Sketch] = {}
        """Of the tensors that hold numbers."""
        for tensor, array in enumerate(as_reals(each.load()) for each in saved):
            self.shapes.append(array.shape)
            if array.size and array.dtype.name in BY_NUMPY_NAME:
                self.sketches[tensor] = Sketch.of(_narrowed(array, narrow), epsilon(narrow))
        self.places: dict[int, Place] = {}
        """By the number of the saved tensor."""
        self.nearest: dict[int, Place] = {}
        """For those that have no place, the most similar node."""
        self.refuted: set[tuple[int, Node]] = set()
        self._doubted: set[tuple[int, Node]] = set()
        self._stale = set(self.candidates)

    def load(self, tensor: int) -> Array:
        """Return a saved tensor in the type that it had before it was saved."""
        return as_reals(self.saved[tensor].load()).astype(self.sketches[tensor].dtype, copy=False)

    def value(self, tensor: int, place: Place) -> Array:
        """Return a saved tensor as the program would hold it there."""
        return place.layout.as_computed(self.load(tensor))

    def measure(self, tensor: int, layout: Layout, computed: Array) -> Distance:
        return distance(layout.as_saved(computed), self.load(tensor), self.sketches[tensor].scale)

    def by_node(self) -> dict[Node, list[int]]:
        """Return the tensors at each node. The program goes on from the last."""
        found: dict[Node, list[int]] = {}
        for tensor, place in self.places.items():
            found.setdefault(place.node, []).append(tensor)
        return found

    def substitutes(self) -> dict[Node, Callable[[], Array]]:
        return {p.node: partial(self.value, tensor, p) for tensor, p in self.places.items()}

    def unplaced(self) -> list[int]:
        return [tensor for tensor in self.sketches if tensor not in self.places]

    def index_of(self, tensors: Iterable[int]) -> SketchIndex:
        return SketchIndex((tensor, self.sketches[tensor]) for tensor in tensors)

    def is_tight(self, tensor: int) -> bool:
        return self.places[tensor].distance <= self.sketches[tensor].tight

    def confirmed(self) -> set[Node]:
        """Return the nodes from which a tensor came out right, so that they are right too."""
        tight = [
            place.node
            for tensor, place in self.places.items()
            if self.is_tight(tensor) and self.sketches[tensor].is_telling
        ]
        claimed = self.by_node()
        return (self.graph.upstream(tight, claimed) - claimed.keys()) | set(tight)

    def named_node(self, tensor: int) -> Node | None:
        """Return the last node of the tensor's name and size, which is what its layer returns."""
        shape, shapes = self.sketches[tensor].shape, self.graph.shapes
        named = [node for node in self.saved[tensor].named if node in self.candidates]
        sized = [node for node in named if math.prod(shapes[node]) == math.prod(shape)]
        shaped = [node for node in sized if squeezed(shapes[node]) == squeezed(shape)]
        return max(shaped or sized, default=None)

    def layouts(self, tensor: int, node: Node) -> list[Layout]:
        """Return the layouts that the values suggest, or else the shapes."""
        if (near := self.nearest.get(tensor)) and near.node == node:
            return [near.layout]
        shapes = self.graph.shapes[node], self.sketches[tensor].shape
        return likely_layouts(*map(squeezed, shapes))

    def move(self, tensor: int, place: Place | None) -> None:
        """Give a tensor another place or none, and have what follows from that matched again."""
        if old := self.places.get(tensor):
            self.refuted.add((tensor, old.node))
            self._release([tensor])
        if place:
            # Those that were only near may now find places of their own.
            there = self.by_node().get(place.node, ())
            self._release([each for each in there if not self.is_tight(each)])
            self.places[tensor] = place
            self._doubted.add((tensor, place.node))
            self._touch([place.node])

    def release_doubtful(self) -> None:
        """Take back the places that rest on a closeness which rounding does not explain.

        Past a fault, a block's output may be closer to the block's input than to its own node.
        """
        doubtful = {
            (tensor, place.node)
            for tensor, place in self.places.items()
            if place.evidence == "value" and place.distance > 2 * self.sketches[tensor].tight
        } - self._doubted
        self._doubted |= doubtful
        self._release([tensor for tensor, _ in doubtful])

    def match(self) -> None:
        """Place tensors by their values and their names, until that places no more."""
        while self._stale:
            self._survey(self._stale & (self.candidates | self.by_node().keys()))
            self._stale = set()
            self._place_by_name()
            placed = self._place_by_value()
            following = set(self.graph.downstream(placed, self.by_node()))
            self._stale |= following - self.confirmed()

    def _release(self, tensors: Collection[int]) -> None:
        """Take back places. No node was held against those tensors meanwhile, so all are due."""
        self._touch([self.places.pop(tensor).node for tensor in tensors])
        if sizes := {self.sketches[tensor].size for tensor in tensors}:
            shapes = self.graph.shapes
            self._stale.update(n for n in self.candidates if math.prod(shapes[n]) in sizes)

    def _touch(self, nodes: Collection[Node]) -> None:
        self._stale.update(nodes, self.graph.downstream(nodes, self.by_node()))

    def _survey(self, nodes: Collection[Node]) -> None:
        """Evaluate the nodes, measure the tensors that are there, and see which others are near."""
        claimed, index = self.by_node(), self.index_of(self.unplaced())
        self.nearest = {t: near for t, near in self.nearest.items() if near.node not in nodes}
        for node, computed in self.graph.evaluate(nodes, self.substitutes()):
            for found in index.similar_to(computed):
                self._consider(found, node, computed)
            if node in claimed:
                self._place_copies(claimed[node], node, index)
                for tensor in claimed[node]:
                    place = self.places[tensor]
                    mean = self.measure(tensor, place.layout, computed).mean
                    self.places[tensor] = place._replace(distance=mean)

    def _place_copies(self, there: list[int], node: Node, index: SketchIndex) -> None:
        """Add the tensors that repeat the last one there, as a module does its last child."""
        place = self.places[there[-1]]
        value = self.value(there[-1], place).reshape(self.graph.shapes[node])
        for tensor, layout, apart in index.similar_to(value):
            is_free = tensor not in self.places and self.sketches[tensor].is_telling
            if is_free and not apart and not self.measure(tensor, layout, value).mean:
                self.places[tensor] = Place(node, layout, place.evidence)
                there.append(tensor)

    def _consider(self, found: Resemblance, node: Node, computed: Array) -> None:
        tensor, layout, apart = found
        best, sketch = self.nearest.get(tensor), self.sketches[tensor]
        if (tensor, node) in self.refuted or (best and apart > 2 * best.distance + sketch.tight):
            return
        if epsilon(sketch.dtype) > epsilon(computed.dtype) and self.graph.is_only_rounded(node):
            return
        place = Place(node, layout, "value", apart)
        if best and not best.distance and self._rank(tensor, place) <= self._rank(tensor, best):
            return
        if apart <= sketch.close:  # Samples cannot tell apart nodes that differ in few elements.
            place = place._replace(distance=self.measure(tensor, layout, computed).mean)
        if best is None or place.distance * _TIE < best.distance:
            self.nearest[tensor] = place
        elif place.distance <= best.distance * _TIE:
            self.nearest[tensor] = max(best, place, key=partial(self._rank, tensor))

    def _rank(self, tensor: int, place: Place) -> tuple[bool, bool, bool, int]:
        """Return what decides between nodes with the same elements. The greatest is taken."""
        node = place.node
        is_named = node in self.saved[tensor].named
        is_alike = squeezed(self.graph.shapes[node]) == squeezed(self.sketches[tensor].shape)
        return is_named, node in self._preferred, is_alike, node if is_named else -node

    def _place_by_name(self) -> None:
        """Place by name what is nowhere to be found by value. A hook may save another value."""
        taken = {near.node for tensor, near in self.nearest.items() if self._is_found(tensor)}
        taken.update(self.by_node())
        for tensor in self.unplaced():
            node = self.named_node(tensor)
            if node is None or node in taken or (tensor, node) in self.refuted:
                continue
            if not (self._is_found(tensor) and self.sketches[tensor].is_telling):
                self.places[tensor] = Place(node, self.layouts(tensor, node)[0], "name")
                self._stale.add(node)
                taken.add(node)
        self._touch(list(self._stale))

    def _is_found(self, tensor: int) -> bool:
        near = self.nearest.get(tensor)
        return near is not None and near.distance <= self.sketches[tensor].tight

    def _place_by_value(self) -> list[Node]:
        """Give each node the tensor that is closest to it, and those with the same elements."""
        claimed, placed = self.by_node(), []
        for tensor in sorted(self._close(), key=lambda each: self.nearest[each].distance):
            near, sketch = self.nearest[tensor], self.sketches[tensor]
            there = claimed.setdefault(near.node, [])
            if not there or sketch.is_rearranged(self.sketches[there[0]]):
                evidence = "name" if near.node in self.saved[tensor].named else near.evidence
                self.places[tensor] = near._replace(evidence=evidence)
                there.append(tensor)
                placed.append(near.node)
        return placed

    def _close(self) -> Iterator[int]:
        for tensor in self.unplaced():
            if near := self.nearest.get(tensor):
                sketch = self.sketches[tensor]
                is_unsure = self.saved[tensor].is_partial or (tensor, near.node) in self._doubted
                if near.distance <= (sketch.tight if is_unsure else sketch.close):
                    yield tensor


def _narrowed(array: Array, narrow: np.dtype[Any]) -> Array:
    """Return a tensor in the program's type if that loses nothing, since hooks often widen it."""
    if not 0 < epsilon(array.dtype) < epsilon(narrow):
        return array
    with np.errstate(all="ignore"):
        narrowed = array.astype(narrow)
        return narrowed if ((narrowed == array) | np.isnan(array)).all() else array
