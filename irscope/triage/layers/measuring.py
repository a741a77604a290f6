"""The three values of each layer: the framework's, the source program's, and the run's."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from irscope.ir.elements import Array
from irscope.support.errors import NoVerdict
from irscope.triage.layers.activations import Activations
from irscope.triage.layers.dataflow import Dataflow, Node
from irscope.triage.layers.distances import Distance
from irscope.triage.layers.guessing import place_all
from irscope.triage.layers.judging import Observed, judge
from irscope.triage.layers.layouts import Layout
from irscope.triage.layers.placing import Place, Placement, Saved
from irscope.triage.layers.results import Layer, Status
from irscope.triage.layers.running import Output, RecordedRun, Spill
from irscope.triage.numerics.traces import signed_like


def place_activations(graph: Dataflow, activations: Activations) -> Placement:
    named = defaultdict[str, list[Node]](list)
    for node in graph.tensors:
        if layer := next((each.layer for each in graph.origins(node)), None):
            for separator in re.finditer(r"[./]|$", layer):
                named[layer[: separator.start()]].append(node)
    saved = [
        Saved(
            partial(activations.load, name),
            named.get(activations.layer_of(name), ()),
            least_scale=activations.least_scale(name),
        )
        for name in activations.names
    ]
    placement = Placement(graph, saved, (n for n in graph.tensors if not graph.is_temporary(n)))
    place_all(placement, is_framework=True)
    return placement


class RunValues:
    """What a run has at the layers and at the results."""

    def __init__(
        self,
        graph: Dataflow,
        run: RecordedRun,
        layers: set[Node],
        spill: Spill,
        *,
        lazy: bool = False,
    ) -> None:
        """If `lazy`, a layer that no dispatch writes is computed only when `value` is asked."""
        self._graph, self._run = graph, run
        results = [(n, each) for n, each in zip(graph.results, run.results) if each]
        self._outputs: list[Output] = [*run.outputs, *(each for _, each in results)]
        saved = [Saved(each.load, is_partial=each.is_partial) for each in self._outputs]
        self._placement = placement = Placement(graph, saved, graph.tensors, preferred=layers)
        for tensor, (node, _) in enumerate(results, len(run.outputs)):
            self._place_result(tensor, node)
        returned = list(placement.by_node())
        place_all(placement, is_framework=False)
        self._written = placement.by_node()
        written = placement.substitutes()
        self._loads: dict[Node, Callable[[], Array]] = dict(written)
        for node, computed in graph.evaluate(() if lazy else layers - written.keys(), written):
            self._loads[node] = spill.keep(computed)
        self.observed = {
            node: Observed(node, self._loads[node], self.is_recomputed(node))
            for node in (*layers, *returned)
            if node in self._loads
        }

    def is_recomputed(self, node: Node) -> bool:
        return node not in self._written

    def value(self, node: Node) -> Array:
        if node in self._loads:
            return self._loads[node]().reshape(self._graph.shapes[node])
        ((_, computed),) = self._graph.evaluate([node], self._loads, with_scalars=True)
        return computed

    def needs(self, node: Node) -> int:
        """Return how many dispatches have run once a value exists, or all that it is made from."""
        sources = [node] if node in self._written else self._graph.upstream([node], self._written)
        return max(
            (index + 1 for index in map(self._writer, sources) if index is not None), default=0
        )

    def dispatch_of(self, node: Node) -> int | None:
        """Return the dispatch that wrote a value, or else the one that it was fused into."""
        if node in self._written:
            return self._writer(node)
        later = self._graph.downstream([node], self._written)
        users = [index for each in later if (index := self._writer(each)) is not None]
        own = {origin[:3] for origin in self._graph.origins(node)}
        fused = (i for i in users if any(o[:3] in own for o in self._run.dispatches[i].origins))
        return next(fused, min(users, default=None))

    def dispatches_of(self, node: Node) -> range:
        """Return the dispatches from the first that writes an input of a layer to its own."""
        writers = map(self._writer, self._graph.upstream([node], self.observed) - {node})
        first = min((each for each in writers if each is not None), default=0)
        last = self.dispatch_of(node)
        return range(first, len(self._run.dispatches) if last is None else last + 1)

    def first_astray(self, node: Node) -> int | None:
        """Return the first dispatch of a layer whose output is not what the source computes."""
        inner = self._graph.upstream([node], self.observed) - (self.observed.keys() - {node})
        written = sorted(inner & self._written.keys())
        astray = (each for each in written if not self._placement.is_tight(self._written[each][-1]))
        return self.dispatch_of(next(astray, node))

    def _writer(self, node: Node) -> int | None:
        dispatches = (self._outputs[tensor].dispatch for tensor in self._written.get(node, ()))
        return min((each for each in dispatches if each is not None), default=None)

    def _place_result(self, tensor: int, node: Node) -> None:
        sketch, shape = self._placement.sketches.get(tensor), self._graph.shapes.get(node)
        if sketch is None or shape is None:
            return
        if sketch.shape == shape:
            self._placement.places[tensor] = Place(node, Layout.plain(sketch.size), "order")
        elif np.isrealobj(self._outputs[tensor].load()):
            message = f"a result has the shape {list(sketch.shape)}, and should have {list(shape)}"
            raise NoVerdict(message, hint="compare without --activations to find the dispatch")


class Measurements:
    """Each layer judged twice: the source against the framework, and the run against the source."""

    def __init__(
        self, placement: Placement, run: RecordedRun, spill: Spill, *, is_iree: bool
    ) -> None:
        self.placement, self.graph, self.dispatches = placement, placement.graph, run.dispatches
        scales = {
            node: max(placement.saved[each].least_scale for each in tensors)
            for node, tensors in placement.by_node().items()
        }
        saved = {
            tensor: Observed(
                place.node, partial(placement.value, tensor, place), least_scale=scales[place.node]
            )
            for tensor, place in placement.places.items()
        }
        self.of_source = judge(self.graph, saved, spill, is_other_compiler=False)
        """By the number of the activation."""
        self.run = RunValues(self.graph, run, set(placement.by_node()), spill)
        self.of_run = judge(self.graph, self.run.observed, spill, is_other_compiler=is_iree)
        """By node, for the results too."""
        self.accumulated = cache(self._accumulated)
        self.own = cache(self._own)

    def in_order(self, names: Sequence[str]) -> list[int]:
        """Return the placed activations in the order of execution, with modules after children."""
        places, claimed = self.placement.places, self.placement.by_node()

        def key(tensor: int) -> tuple[Node, bool, int]:
            others = (names[each] for each in claimed[places[tensor].node] if each != tensor)
            is_parent = any(other.startswith(names[tensor]) for other in others)
            return places[tensor].node, is_parent, tensor

        return sorted(places, key=key)

    def actual(self, tensor: int) -> Array:
        """Return the run's value of an activation, in the framework's layout."""
        place = self.placement.places[tensor]
        value = place.layout.as_saved(self.run.value(place.node))
        return value.reshape(self.placement.shapes[tensor])

    def layer(self, tensor: int, name: str, status: Status) -> Layer:
        place = self.placement.places[tensor]
        accumulated, own = self.accumulated(tensor), self.own(tensor)
        return Layer(
            name=name,
            shape=self.placement.shapes[tensor],
            status=status,
            placed_by=place.evidence,
            origins=self.graph.origins(place.node),
            dispatch=self.run.dispatch_of(place.node),
            is_recomputed=self.run.is_recomputed(place.node),
            max_abs_error=accumulated.max_abs,
            relative_error=accumulated.relative,
            own_error=own.max_abs,
            own_relative_error=own.relative,
        )

    def _accumulated(self, tensor: int) -> Distance:
        place = self.placement.places[tensor]
        return self.placement.measure(tensor, place.layout, self.run.value(place.node))

    def _own(self, tensor: int) -> Distance:
        """Return the error on the framework's inputs: the source's, and what the run adds to it.

        The module cannot be given those inputs unchanged, so its part is taken on its own.
        """
        place = self.placement.places[tensor]
        source, ran = self.of_source[tensor].computed().ravel(), self.run.value(place.node).ravel()
        due = self.of_run[place.node].computed().ravel()
        wide = np.float64 if source.itemsize > 4 or source.dtype.kind in "iu" else np.float32
        with np.errstate(all="ignore"):
            moved = np.subtract(signed_like(ran, due), due, dtype=wide)
            moved[(ran == due) | (np.isnan(ran) & np.isnan(due))] = 0
            moved += source
        return self.placement.measure(tensor, place.layout, moved)
