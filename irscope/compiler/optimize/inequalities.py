"""Proves linear inequalities on integers, by eliminating one unknown after another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import Struct

from irscope.ir.affine import Affine, Atom, affine, symbol

Fact = Affine
"""A sum of unknowns that is not negative."""

MAX_STEPS = 300
"""One proof tries no more eliminations than this. Giving up is safe: the check stays."""


class Interval(NamedTuple):
    low: int
    high: int

    def holds(self, other: Interval) -> bool:
        return self.low <= other.low and other.high <= self.high


class Case(NamedTuple):
    """A value that an unknown may have, and what is true when it does."""

    value: Affine
    facts: Sequence[Fact] = ()


class Unknown(Struct):
    number: int
    interval: Interval
    facts: Sequence[Fact] = ()
    """These hold wherever it is defined."""
    cases: Sequence[Case] = ()
    """If there are any, it equals one of them."""
    unwrapped: Affine | None = None
    """It equals this wherever this lies in its interval: it is a sum that may overflow."""


class Solver:
    def __init__(self) -> None:
        self._unknowns: dict[Atom, Unknown] = {}
        self._assumed: dict[Atom, list[Fact]] = defaultdict(list)
        self._steps = 0

    def declare(self, interval: Interval) -> tuple[Affine, Unknown]:
        """Return a new unknown as a term, and its record for the caller to fill in."""
        term = symbol(len(self._unknowns))
        unknown = self._unknowns[term.terms[0][0]] = Unknown(len(self._unknowns), interval)
        return term, unknown

    def interval(self, total: Affine) -> Interval:
        """Return bounds on a sum that hold whatever is assumed."""
        low = high = total.constant
        for atom, factor in total.terms:
            least, greatest = sorted(end * factor for end in self._unknowns[atom].interval)
            low, high = low + least, high + greatest
        return Interval(low, high)

    @contextmanager
    def assuming(self, facts: Iterable[Fact]) -> Iterator[None]:
        entries = [(atom, fact) for fact in facts for atom, _ in fact.terms]
        for atom, fact in entries:
            self._assumed[atom].append(fact)
        try:
            yield
        finally:
            for atom, _ in entries:
                self._assumed[atom].pop()

    def proves(self, goal: Fact) -> bool:
        self._steps = MAX_STEPS
        return self._search(goal, frozenset())

    def _search(self, goal: Fact, used: frozenset[Fact]) -> bool:
        low, high = self.interval(goal)
        if low >= 0:
            return True
        self._steps -= 1
        if high < 0 or self._steps < 0:
            return False
        # The newest unknown is defined by older ones, so eliminating it leads to an end.
        atom, factor = max(goal.terms, key=lambda each: self._unknowns[each[0]].number)
        unknown = self._unknowns[atom]
        rest = goal - symbol(unknown.number) * factor
        for fact in (*reversed(self._assumed[atom]), *unknown.facts):
            weight = dict(fact.terms).get(atom, 0)
            if weight * factor > 0 and fact not in used:
                # On integers, `goal >= 0` is `(goal + 1) * n - 1 >= 0` for any positive n.
                left = (goal + 1) * abs(weight) - 1 - fact * abs(factor)
                if self._search(left, used | {fact}):
                    return True
        end = unknown.interval.low if factor > 0 else unknown.interval.high
        if self._search(rest + end * factor, used):
            return True
        if unknown.cases:
            return all(self._in_case(rest + c.value * factor, c.facts, used) for c in unknown.cases)
        if (exact := unknown.unwrapped) is None:
            return False
        fits = exact - unknown.interval.low, affine(unknown.interval.high) - exact
        return all(self._search(each, used) for each in (rest + exact * factor, *fits))

    def _in_case(self, goal: Fact, facts: Sequence[Fact], used: frozenset[Fact]) -> bool:
        """Return whether the goal holds given those facts, or one of them is never true."""
        with self.assuming(facts):
            if self._search(goal, used):
                return True
        return any(self._search(-fact - 1, used) for fact in facts)
