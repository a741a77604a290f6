"""Delta debugging: which edits to try, and in what order."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from irscope.evaluator.program import lowered
from irscope.ir.core import Op, Value
from irscope.ir.elements import Array
from irscope.ir.text.reading import parse_module
from irscope.support.errors import IrscopeError
from irscope.triage.reduce.edits import Editor
from irscope.triage.reduce.program import Program, tensor_of
from irscope.triage.reduce.resizing import resized, smaller_sizes
from irscope.triage.reduce.symptoms import Observe, Symptom

Unit = TypeVar("Unit")

TIMEOUT = 10
"""A try may take this many seconds, or this many times as long as the first."""
_RADII = (0, 1, 2, 4, 8, 16)


class Search:
    """`best` is always a program that has shown the symptom."""

    def __init__(
        self,
        program: Program,
        observe: Observe,
        path: Path,
        evaluate: Callable[[Program, bool], Mapping[Value, Array]],
    ) -> None:
        """`path` is where each try is written. `evaluate` is also given `has_fixed_inputs`."""
        self.first = self.best = program
        self.tries = 0
        self.on_better: Callable[[], None] = lambda: None
        self._observe, self._path, self._evaluate = observe, path, evaluate
        self._seconds: float | None = None
        self._refused: set[int] = set()
        self._adds_arguments = self.has_fixed_inputs = False
        start = time.monotonic()
        self.symptom = next(iter(self._symptoms(program)), None)
        self._seconds = TIMEOUT * max(1, time.monotonic() - start)
        self.blamed = program.origins_on(self.symptom.lines if self.symptom else ())

    def run(self) -> None:
        """Shrink the program until no one edit makes it smaller."""
        self._attempt(self._editor.tidied)
        self._attempt(self._editor.inlined)
        # Arguments read better than constants, but get other elements than the real ones.
        self.has_fixed_inputs = not self._takes_other_inputs()
        for adds_arguments in (False,) if self.has_fixed_inputs else (True, False):
            self._adds_arguments = adds_arguments
            self._forget()
            self._attempt(self._editor.tidied)
            self._focus()
            before = None
            while before is not self.best:
                before = self.best
                self._halve(Editor.results, Editor.drop_results)
                self._halve(Editor.cuttable, Editor.cut)
                self._halve(Editor.bypassable, Editor.bypass)
                self._shrink()
                self._halve(Editor.weights, Editor.flatten)
                self._attempt(self._editor.merged)

    def _symptoms(self, program: Program) -> list[Symptom]:
        self.tries += 1
        self._path.write_text(program.text, "utf-8", "replace")
        return self._observe(self._path, self._seconds)

    def _shows_it(self, program: Program) -> bool:
        assert self.symptom
        for found in self._symptoms(program):
            is_there = bool(set(program.origins_on(found.lines)) & set(self.blamed))
            may_move = not (self.symptom.is_at_one_op and self.blamed)
            if found.text == self.symptom.text and (is_there or may_move):
                return True
        return False

    def _attempt(self, edit: Callable[[], Program], *, must_lower: bool = False) -> bool:
        try:
            program = edit()
            if program.size >= self.best.size or (key := hash(program.text)) in self._refused:
                return False
            self._refused.add(key)
            parse_module(program.code)
            if must_lower:
                lowered(program.module)
        except IrscopeError:
            return False
        if not self._shows_it(program):
            return False
        self.best = program
        self._forget()
        self.on_better()
        return True

    def _forget(self) -> None:
        self.__dict__.pop("_editor", None)

    @cached_property
    def _editor(self) -> Editor:
        suspects = set(self._blamed_ops())
        for op in self.best.top_level:
            if suspects.intersection(_makers(op)):
                suspects.add(op)
        values = self._evaluate(self.best, self.has_fixed_inputs)
        return Editor(self.best, values, self._adds_arguments, suspects)

    def _blamed_ops(self) -> list[Op]:
        blamed = set(self.blamed)
        return [
            op
            for op in self.best.top_level
            if any(blamed.intersection(each.origins) for each in (op, *op.walk()))
        ]

    def _takes_other_inputs(self) -> bool:
        """Return whether the fault shows with one more argument, which given inputs prevent."""
        copy, _ = self.best.copy()
        types = (value.type for op in copy.function.walk() for value in op.operands)
        if (type := next(filter(tensor_of, types), None)) is None:
            return False
        copy.function.entry.add_argument(type)
        copy.update_signature()
        return self._shows_it(copy)

    def _focus(self) -> None:
        """Try to keep only the ops around the one that is blamed, where the fault often is."""
        editor, near = self._editor, set(self._blamed_ops())
        links = [(op, maker) for op in self.best.top_level for maker in _makers(op)]
        links = [(op, maker) for op, maker in links if maker.operands]
        for radius in range(_RADII[-1] + 1 if near else 0):
            far = [op for op in editor.cuttable() if op not in near]
            if radius in _RADII and self._attempt(partial(editor.cut, far)):
                return
            near.update([op for link in links if near.intersection(link) for op in link])

    def _halve(
        self,
        units_of: Callable[[Editor], Sequence[Unit]],
        remove: Callable[[Editor, Collection[Unit]], Program],
    ) -> None:
        """Take out ever smaller runs of units, from the end."""
        length = len(units := units_of(self._editor))
        while length:
            end = len(units)
            while end > 0:
                start = max(0, end - length)
                if self._attempt(partial(remove, self._editor, units[start:end])):
                    units = units_of(self._editor)
                end = min(start, len(units))
            length = min(len(units), (length + 1) // 2) if length > 1 else 0

    def _shrink(self) -> None:
        must_lower = False
        with suppress(IrscopeError):
            must_lower = bool(lowered(self.best.module))
        while any(
            self._attempt(partial(resized, self._editor, sizes), must_lower=must_lower)
            for sizes in smaller_sizes(self.best)
        ):
            pass


def _makers(op: Op) -> Iterator[Op]:
    values = (*op.operands, *(op.captures() if op.regions else ()))
    return (value.owner for value in values if isinstance(value.owner, Op))
