"""Placing the tensors whose values a fault has changed, by what follows from each guess.

The guess that a tensor lies at a node is put to the test by going on from that tensor there. If it
is right, the next layers come out right.
"""

import math
from bisect import bisect
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from irscope.evaluator import Fault
from irscope.triage.layers.dataflow import Node
from irscope.triage.layers.layouts import squeezed
from irscope.triage.layers.placing import Place, Placement

MAX_TRIALS = 2000
MAX_FRUITLESS_TRIALS = 200
_MAX_FOLLOWED = 120
"""A trial looks at this many nodes after the one that it changes."""
_MAX_NEIGHBOURS = 8
_MAX_SUSPECTS = 48


class Guess(NamedTuple):
    tensor: int
    place: Place | None
    """None is the guess that the tensor is not where it was put."""


class Witness(NamedTuple):
    """A layer that a guess brings much closer to its tensor. The greatest is the best."""

    is_tight: bool
    is_past_weights: bool
    """Without weights on the way, it might come right at another node of the same kind too."""
    closeness: float


class Trial(NamedTuple):
    guess: Guess
    witness: Witness | None = None
    is_refuted: bool = False
    """The guess takes a layer further from its tensor."""


def place_all(placement: Placement, *, is_framework: bool) -> None:
    """Place all that can be placed.

    A framework's tensors are layers, so shape and order may tell their place, and rounding seldom
    takes one far from the reference. Neither holds for what a run's dispatches write.
    """
    guesser = _Guesser(placement, is_framework)
    while True:
        placement.match()
        if is_framework and placement.unplaced() and guesser.has_trials_left:
            placement.release_doubtful()
            placement.match()
        if (guess := guesser.best_guess()) is None:
            return
        placement.move(*guess)


class _Guesser:
    def __init__(self, placement: Placement, is_framework: bool) -> None:
        self._placement, self._graph, self._is_framework = placement, placement.graph, is_framework
        self._trials: dict[object, Trial] = {}
        self._claimed: dict[Node, list[int]] = {}

    @property
    def has_trials_left(self) -> bool:
        return len(self._trials) < MAX_TRIALS

    def best_guess(self) -> Guess | None:
        self._claimed = self._placement.by_node()
        confirmed, borne_out = self._placement.confirmed(), list[tuple[Witness, Guess]]()
        limit = min(len(self._trials) + MAX_FRUITLESS_TRIALS, MAX_TRIALS)
        similar = list(self._by_similarity())
        in_doubt = (each for each in similar if each.place and each.place.node not in confirmed)
        for guess in chain(self._misplaced(confirmed), in_doubt, self._by_neighbours(confirmed)):
            if len(self._trials) >= limit:
                break
            refined, witness, _ = self._trial(guess)
            if witness and witness.is_tight and witness.is_past_weights:
                return refined
            if witness:
                borne_out.append((witness, refined))
        if borne_out:
            return max(borne_out, key=lambda each: each[0])[1]
        return self._unrefuted(similar, confirmed)

    def _unrefuted(self, similar: list[Guess], confirmed: set[Node]) -> Guess | None:
        """Return a guess that nothing later bears out, as at the last layer or among two faults."""
        for guess in chain(similar, self._by_position(confirmed) if self._is_framework else ()):
            assert guess.place
            if guess.place.node in self._claimed:
                continue
            if self.has_trials_left:
                if not self._trial(guess).is_refuted:
                    return guess
            elif guess.place.distance <= self._placement.sketches[guess.tensor].close:
                return guess
        return None

    def _misplaced(self, confirmed: set[Node]) -> Iterator[Guess]:
        """Yield the guesses that a tensor is at its name after all, or is not where it was put."""
        placement = self._placement
        for tensor, place in sorted(placement.places.items(), key=lambda item: item[1].node):
            if place.evidence == "order" or place.node in self._graph.results:
                continue
            # An untrained batch norm is all but its own operand, so tight is not enough.
            margin = 4 if self._is_framework else 1
            if margin * place.distance > placement.sketches[tensor].tight:
                yield Guess(tensor, None)
            elif (node := placement.named_node(tensor)) and node not in confirmed:
                yield from self._guesses(tensor, node)

    def _by_similarity(self) -> Iterator[Guess]:
        placement = self._placement
        tensors = [t for t in placement.unplaced() if t in placement.nearest]
        for tensor in sorted(tensors, key=lambda each: placement.nearest[each].node):
            if not placement.saved[tensor].is_partial:
                yield Guess(tensor, placement.nearest[tensor])

    def _by_neighbours(self, confirmed: set[Node]) -> Iterator[Guess]:
        """Yield for the first nodes in doubt the tensors that were saved at about that time."""
        placement = self._placement
        by_size: dict[int, list[int]] = {}
        for tensor in placement.unplaced():
            by_size.setdefault(placement.sketches[tensor].size, []).append(tensor)
        graph, gaps = self._graph, self._gaps()
        open_nodes = (
            node
            for node in sorted(placement.candidates)
            if graph.inputs[node] and self._size(node) in by_size
        )
        suspects = 0
        for node in open_nodes:
            tensors = by_size[self._size(node)]
            if node in confirmed:
                is_free = node not in self._claimed
                tensors = [each for each in tensors if is_free and node in gaps.get(each, ())]
            for tensor in self._nearest_in_order(node, tensors):
                yield from self._guesses(tensor, node)
            suspects += bool(tensors)
            if suspects == _MAX_SUSPECTS:
                return

    def _nearest_in_order(self, node: Node, tensors: list[int]) -> list[int]:
        """Return the tensors saved soonest after the last placed one before the node, once each."""
        if len(tensors) < 2:
            return tensors
        sketches, found = self._placement.sketches, list[int]()
        earlier = max((each for each in self._claimed if each < node), default=None)
        anchor = -1 if earlier is None else max(self._claimed[earlier])
        for tensor in sorted(tensors, key=lambda each: (abs(each - anchor), each < anchor)):
            if not any(sketches[tensor].is_rearranged(sketches[each]) for each in found):
                found.append(tensor)
            if len(found) == _MAX_NEIGHBOURS:
                break
        return found

    def _by_position(self, confirmed: set[Node]) -> Iterator[Guess]:
        """Yield for each layer with weights and no tensor the tensor of its shape that is due.

        A wrong weight leaves no likeness. A layer without one is never placed on so little, since a
        program may well end in other ops than the model that the hooks were on.
        """
        placement, graph, gaps = self._placement, self._graph, self._gaps()
        for matmul in filter(graph.reads_matrix, graph.tensors):
            nodes = self._outputs_of(matmul)
            if not nodes or not self._claimed.keys().isdisjoint(nodes):
                continue
            shapes = {squeezed(graph.shapes[node]): node for node in nodes}
            tensors = [
                tensor
                for tensor in placement.unplaced()
                if squeezed(placement.sketches[tensor].shape) in shapes
                and placement.sketches[tensor].dtype.kind not in "iub"
                and (matmul not in confirmed or matmul in gaps[tensor])
            ]
            for tensor in self._nearest_in_order(matmul, tensors)[:1]:
                node = shapes[squeezed(placement.sketches[tensor].shape)]
                for guess in self._guesses(tensor, node):
                    assert guess.place
                    yield Guess(tensor, guess.place._replace(evidence="order"))

    def _outputs_of(self, matmul: Node) -> list[Node]:
        """Return the nodes that may be a layer's output: as far as its bias, or its next use."""
        graph, nodes = self._graph, [matmul]
        while len(users := graph.users[nodes[-1]]) == 1 and nodes[-1] not in self._claimed:
            (user,) = users
            if not (graph.is_temporary(nodes[-1]) or graph.is_bias_or_reshape(user)):
                break
            nodes.append(user)
        return [node for node in nodes if node in self._placement.candidates]

    def _gaps(self) -> dict[int, range]:
        """Return for each tensor without a place the nodes between those of its neighbours.

        A later layer may come out right although one there is wrong, as after a norm.
        """
        places = self._placement.places
        placed, gaps = sorted(places), {}
        for tensor in self._placement.unplaced() if self._is_framework else ():
            at = bisect(placed, tensor)
            start = places[placed[at - 1]].node + 1 if at else 0
            stop = places[placed[at]].node if at < len(placed) else len(self._graph.inputs)
            gaps[tensor] = range(start, stop)
        return gaps

    def _guesses(self, tensor: int, node: Node) -> Iterator[Guess]:
        if (tensor, node) not in self._placement.refuted:
            for layout in self._placement.layouts(tensor, node):
                yield Guess(tensor, Place(node, layout, "effect"))

    def _size(self, node: Node) -> int:
        return math.prod(self._graph.shapes[node])

    def _trial(self, guess: Guess) -> Trial:
        """Return what follows from a guess. It is tried again only if the places around it move."""
        node = (guess.place or self._placement.places[guess.tensor]).node
        followed = list(islice(self._graph.downstream([node], self._claimed), _MAX_FOLLOWED))
        around = self._graph.upstream([node, *followed], self._claimed) & self._claimed.keys()
        there = frozenset((each, self._claimed[each][-1]) for each in around)
        key = guess.tensor, node, guess.place and guess.place.layout, there
        if key not in self._trials:
            try:
                self._trials[key] = self._follow(guess, node, followed)
            except Fault:
                self._trials[key] = Trial(guess, is_refuted=True)
        return self._trials[key]

    def _follow(self, guess: Guess, start: Node, followed: list[Node]) -> Trial:
        placement, graph, sketches = self._placement, self._graph, self._placement.sketches
        substitutes, place, own = placement.substitutes(), guess.place, sketches[guess.tensor]
        if place:
            substitutes[start] = partial(placement.value, guess.tensor, place)
        else:
            del substitutes[start]
        itself = placement.index_of([guess.tensor])
        others = placement.index_of(
            tensor
            for tensor in placement.unplaced()
            if sketches[tensor].is_telling and not sketches[tensor].is_rearranged(own)
        )
        past_weights, witnesses = set[Node](), list[Witness]()

        def note(tensor: int, node: Node, before: float, after: float) -> None:
            sketch = sketches[tensor]
            if before > sketch.tight and after <= min(before / 2, sketch.close):
                witnesses.append(Witness(after <= sketch.tight, node in past_weights, -after))

        for node in followed:
            if graph.reads_matrix(node) or not past_weights.isdisjoint(graph.inputs[node]):
                past_weights.add(node)
        earlier = set() if place else graph.upstream([start], self._claimed) - {start}
        targets = (
            n for n in (*earlier, *followed) if n in placement.candidates or n in self._claimed
        )
        for node, computed in graph.evaluate(targets, substitutes):
            for tensor in () if node in earlier else self._claimed.get(node, ())[-1:]:
                before = placement.places[tensor]
                after = placement.measure(tensor, before.layout, computed).mean
                if after > max(1.5 * before.distance, sketches[tensor].tight):
                    return Trial(guess, is_refuted=True)
                note(tensor, node, before.distance, after)
            for tensor, _, apart in others.similar_to(computed):
                near = placement.nearest.get(tensor)
                note(tensor, node, near.distance if near else 1, apart)
            for _, layout, apart in itself.similar_to(computed):
                if place is None and apart <= own.tight:
                    apart = placement.measure(guess.tensor, layout, computed).mean
                    if apart <= min(own.tight, placement.places[guess.tensor].distance / 2):
                        return Trial(guess, Witness(True, True, -apart))
                # What a ReLU returns would also pass for its operand, so the later node is taken.
                is_open = node not in self._claimed and computed.shape == graph.shapes[start]
                if place and is_open and not placement.measure(guess.tensor, layout, computed).mean:
                    place = place._replace(node=node, layout=layout)
        refined = Guess(guess.tensor, place and place._replace(evidence="effect"))
        return Trial(refined, max(witnesses, default=None))
