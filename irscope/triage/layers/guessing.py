"""Placing the tensors whose values a fault has changed, by what follows from each guess.

The guess that a tensor lies at a node is put to the test by going on from that tensor there. If it
is right, the next layers come out right.
"""

import math
from collections.abc import Iterator
from enum import IntEnum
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


class Outcome(IntEnum):
    REFUTED = 0
    """A layer that was right goes wrong."""
    NO_EFFECT = 1
    FITTING = 2
    """A layer comes right, as it would also at another node of the same kind."""
    PROVEN = 3


class Guess(NamedTuple):
    tensor: int
    place: Place | None
    """None is the guess that the tensor is not where it was put."""


def place_all(placement: Placement, *, by_order: bool) -> None:
    """Place all that can be placed. With `by_order`, order and shape alone may decide."""
    guesser = _Guesser(placement, by_order)
    placement.match()
    while guess := guesser.best_guess():
        placement.move(*guess)
        placement.match()


class _Guesser:
    def __init__(self, placement: Placement, by_order: bool) -> None:
        self._placement, self._graph, self._by_order = placement, placement.graph, by_order
        self._outcomes: dict[object, tuple[Outcome, Guess]] = {}
        self._claimed: dict[Node, list[int]] = {}

    def best_guess(self) -> Guess | None:
        self._claimed = self._placement.by_node()
        confirmed, fitting = self._placement.confirmed(), None
        limit = min(len(self._outcomes) + MAX_FRUITLESS_TRIALS, MAX_TRIALS)
        similar = list(self._by_similarity())
        guesses = chain(self._misplaced(confirmed), similar, self._by_neighbours(confirmed))
        for guess in guesses:
            if len(self._outcomes) >= limit:
                break
            if guess.place and guess.place.node in confirmed - self._claimed.keys():
                continue
            outcome, refined = self._trial(guess)
            if outcome == Outcome.PROVEN or (outcome == Outcome.FITTING and guess in similar):
                return refined
            if outcome == Outcome.FITTING:
                fitting = fitting or refined
        if fitting or len(self._outcomes) >= MAX_TRIALS:
            return fitting
        return self._unrefuted(similar, confirmed)

    def _unrefuted(self, similar: list[Guess], confirmed: set[Node]) -> Guess | None:
        """Return a guess that nothing later bears out, as at the last layer or among two faults."""
        for guess in chain(similar, self._by_position(confirmed) if self._by_order else ()):
            assert guess.place
            is_free = guess.place.node not in self._claimed
            if is_free and self._trial(guess)[0] != Outcome.REFUTED:
                return guess
        return None

    def _misplaced(self, confirmed: set[Node]) -> Iterator[Guess]:
        """Yield the guesses that a tensor is at its name after all, or is not where it was put."""
        placement = self._placement
        for tensor, place in sorted(placement.places.items(), key=lambda item: item[1].node):
            if place.evidence not in ("value", "name") or place.node in self._graph.results:
                continue
            if not placement.is_tight(tensor):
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
        doubtful = sorted(placement.candidates - confirmed)
        sized = (n for n in doubtful if self._size(n) in by_size and self._graph.inputs[n])
        for node in islice(sized, _MAX_SUSPECTS):
            for tensor in self._nearest_in_order(node, by_size[self._size(node)]):
                yield from self._guesses(tensor, node)

    def _nearest_in_order(self, node: Node, tensors: list[int]) -> list[int]:
        """Return the tensors saved soonest after the last placed one before the node, once each."""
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
        placement, graph = self._placement, self._graph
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
                and (matmul not in confirmed or self._is_due_at(tensor, matmul))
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

    def _is_due_at(self, tensor: int, node: Node) -> bool:
        """Return whether the node lies between the places of the tensors around this one."""
        places = self._placement.places
        before = max((each for each in places if each < tensor), default=None)
        after = min((each for each in places if each > tensor), default=None)
        is_after = before is None or places[before].node < node
        return is_after and (after is None or node < places[after].node)

    def _guesses(self, tensor: int, node: Node) -> Iterator[Guess]:
        if (tensor, node) not in self._placement.refuted:
            for layout in self._placement.layouts(tensor, node):
                yield Guess(tensor, Place(node, layout, "effect"))

    def _size(self, node: Node) -> int:
        return math.prod(self._graph.shapes[node])

    def _trial(self, guess: Guess) -> tuple[Outcome, Guess]:
        """Return what follows from a guess. It is tried again only if the places around it move."""
        node = (guess.place or self._placement.places[guess.tensor]).node
        followed = list(islice(self._graph.downstream([node], self._claimed), _MAX_FOLLOWED))
        around = self._graph.upstream([node, *followed], self._claimed) & self._claimed.keys()
        key = guess.tensor, node, guess.place and guess.place.layout, frozenset(around)
        if key not in self._outcomes:
            try:
                self._outcomes[key] = self._follow(guess, node, followed)
            except Fault:
                self._outcomes[key] = Outcome.REFUTED, guess
        return self._outcomes[key]

    def _follow(self, guess: Guess, start: Node, followed: list[Node]) -> tuple[Outcome, Guess]:
        placement, graph, sketches = self._placement, self._graph, self._placement.sketches
        substitutes, place = placement.substitutes(), guess.place
        if place:
            substitutes[start] = partial(placement.value, guess.tensor, place)
        else:
            del substitutes[start]
        own = sketches[guess.tensor]
        witnesses = placement.index_of(
            tensor
            for tensor in placement.unplaced()
            if sketches[tensor].is_telling and not sketches[tensor].is_rearranged(own)
        )
        itself = placement.index_of([guess.tensor])
        past_weights, outcome = set[Node](), Outcome.NO_EFFECT
        for node in followed:
            if graph.reads_matrix(node) or not past_weights.isdisjoint(graph.inputs[node]):
                past_weights.add(node)
        targets = (n for n in followed if n in placement.candidates or n in self._claimed)
        for node, computed in graph.evaluate(targets, substitutes):
            for tensor in self._claimed.get(node, ())[-1:]:
                before, sketch = placement.places[tensor], sketches[tensor]
                after = placement.measure(tensor, before.layout, computed).mean
                if before.distance <= sketch.close and after > max(
                    2 * before.distance, sketch.tight
                ):
                    return Outcome.REFUTED, guess
                if before.distance > sketch.tight and after <= min(
                    before.distance / 2, sketch.close
                ):
                    outcome = Outcome.PROVEN
            for _, layout, apart in itself.similar_to(computed):
                if place is None and apart <= own.tight:
                    return Outcome.PROVEN, guess
                # What a ReLU returns would also pass for its operand, so the later node is taken.
                if place and not apart and computed.shape == graph.shapes[start]:
                    is_same = not placement.measure(guess.tensor, layout, computed).mean
                    if is_same and node not in self._claimed:
                        place = place._replace(node=node, layout=layout)
            for tensor, _, apart in witnesses.similar_to(computed):
                near = placement.nearest.get(tensor)
                if apart <= min(near.distance / 2 if near else 1, sketches[tensor].close):
                    outcome = max(
                        outcome, Outcome.PROVEN if node in past_weights else Outcome.FITTING
                    )
        return outcome, Guess(guess.tensor, place and place._replace(evidence="effect"))
