"""Delta debugging, for either kind of program: one that was parsed, or bare text."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from irscope.support.errors import IrscopeError
from irscope.support.origin import Origin
from irscope.triage.reduce.symptoms import Observe, Symptom

TIMEOUT = 10
"""A try may take this many seconds, or this many times as long as the first."""


class Candidate(Protocol):
    @property
    def text(self) -> str: ...

    @property
    def size(self) -> tuple[int, ...]:
        """What reducing makes less. It starts with the count of ops."""

    def origins_on(self, lines: Iterable[int]) -> list[Origin]:
        """Return where in the original the ops on those lines of `text` came from."""

    def verify(self) -> None:
        """Raise an `IrscopeError` if it is known not to be valid."""


Kind = TypeVar("Kind", bound=Candidate)
Unit = TypeVar("Unit")


class Search(Generic[Kind]):
    """`best` is always a program that has shown the symptom. A subclass chooses the edits."""

    def __init__(self, program: Kind, observe: Observe, path: Path) -> None:
        """`path` is where each try is written."""
        self.first = self.best = program
        self.tries = 0
        self.on_better: Callable[[], None] = lambda: None
        self._observe, self._path = observe, path
        self._seconds: float | None = None
        self._refused: set[int] = set()
        start = time.monotonic()
        self.symptom = next(iter(self._symptoms(program)), None)
        self._seconds = TIMEOUT * max(1, time.monotonic() - start)
        self.blamed = program.origins_on(self.symptom.lines if self.symptom else ())

    def run(self) -> None:
        """Shrink the program until no one edit makes it smaller."""
        raise NotImplementedError

    def _symptoms(self, program: Kind) -> list[Symptom]:
        self.tries += 1
        self._path.write_text(program.text, "utf-8", "replace")
        return self._observe(self._path, self._seconds)

    def _shows_it(self, program: Kind) -> bool:
        assert self.symptom
        for found in self._symptoms(program):
            is_there = bool(set(program.origins_on(found.lines)) & set(self.blamed))
            may_move = not (self.symptom.is_at_one_op and self.blamed)
            if found.text == self.symptom.text and (is_there or may_move):
                return True
        return False

    def _attempt(self, edit: Callable[[], Kind]) -> bool:
        """Keep an edit's result if it is smaller, valid, and shows the symptom."""
        try:
            program = edit()
            if program.size >= self.best.size or (key := hash(program.text)) in self._refused:
                return False
            self._refused.add(key)
            program.verify()
        except IrscopeError:
            return False
        if not self._shows_it(program):
            return False
        self.best = program
        self.on_better()
        return True

    def _halve(
        self, units_of: Callable[[], Sequence[Unit]], remove: Callable[[Sequence[Unit]], Kind]
    ) -> None:
        """Take out ever smaller runs of the best program's units, from the end."""
        length = len(units := units_of())
        while length:
            end = len(units)
            while end > 0:
                start = max(0, end - length)
                if self._attempt(partial(remove, units[start:end])):
                    units = units_of()
                end = min(start, len(units))
            length = min(len(units), (length + 1) // 2) if length > 1 else 0
