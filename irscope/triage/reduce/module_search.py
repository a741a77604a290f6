"""Which edits to try on a program that our parser reads, and in what order."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from irscope.evaluator.program import lowered
from irscope.ir.core import Op, Value
from irscope.ir.elements import Array
from irscope.support.errors import IrscopeError
from irscope.triage.reduce.edits import Editor
from irscope.triage.reduce.program import Program, tensor_of
from irscope.triage.reduce.resizing import Sizes, resized, smaller_sizes
from irscope.triage.reduce.search import Search, Unit
from irscope.triage.reduce.symptoms import Observe

_RADII = (0, 1, 2, 4, 8, 16)


class ModuleSearch(Search[Program]):
    def __init__(
        self,
        program: Program,
        observe: Observe,
        path: Path,
        evaluate: Callable[[Program, bool], Mapping[Value, Array]],
    ) -> None:
        """`path` is where each try is written. `evaluate` is also given `has_fixed_inputs`."""
        super().__init__(program, observe, path)
        self._evaluate = evaluate
        self._adds_arguments = self.has_fixed_inputs = False

    def run(self) -> None:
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
                self._remove(Editor.results, Editor.drop_results)
                self._remove(Editor.cuttable, Editor.cut)
                self._remove(Editor.bypassable, Editor.bypass)
                self._shrink()
                self._remove(Editor.weights, Editor.flatten)
                self._attempt(self._editor.merged)

    def _attempt(self, edit: Callable[[], Program]) -> bool:
        if is_better := super()._attempt(edit):
            self._forget()
        return is_better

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

    def _remove(
        self,
        units_of: Callable[[Editor], Sequence[Unit]],
        remove: Callable[[Editor, Collection[Unit]], Program],
    ) -> None:
        self._halve(lambda: units_of(self._editor), lambda units: remove(self._editor, units))

    def _shrink(self) -> None:
        must_lower = False
        with suppress(IrscopeError):
            must_lower = bool(lowered(self.best.module))

        def edit(sizes: Sizes) -> Program:
            program = resized(self._editor, sizes)
            if must_lower and program.size < self.best.size:
                lowered(program.module)
            return program

        while any(self._attempt(partial(edit, each)) for each in smaller_sizes(self.best.extents)):
            pass


def _makers(op: Op) -> Iterator[Op]:
    values = (*op.operands, *(op.captures() if op.regions else ()))
    return (value.owner for value in values if isinstance(value.owner, Op))
