"""Which edits to try on text that only its skeleton is known of, and in what order."""

from collections.abc import Callable, Sequence
from functools import partial

from irscope.ir.skeleton.ops import Op
from irscope.triage.reduce import text_details as details
from irscope.triage.reduce import text_edits as edits
from irscope.triage.reduce import text_functions as functions
from irscope.triage.reduce.resizing import Sizes, resized_text, smaller_sizes
from irscope.triage.reduce.search import Search, Unit
from irscope.triage.reduce.text_program import TextProgram


class TextSearch(Search[TextProgram]):
    def run(self) -> None:
        self._attempt(lambda: details.without_remarks(self.best))
        self._remove(_outermost, edits.drop)
        self._remove(details.weights, details.flatten)
        before = None
        while before is not self.best:
            before = self.best
            self._end_early()
            self._remove(edits.unused, edits.drop)
            self._remove(edits.droppable, edits.drop)
            self._remove(edits.bypassable, edits.bypass)
            self._remove(edits.cuttable, edits.cut)
            self._remove(edits.repeated, edits.merge)
            self._remove(edits.else_regions, edits.drop_lines)
            self._remove(edits.unwrappable, edits.unwrap)
            self._remove(functions.unused_arguments, functions.drop_arguments)
            self._attempt(lambda: details.without_unused_definitions(self.best))
            # There are many attributes and sizes, so they wait until the ops have settled.
            if before.size[0] == self.best.size[0]:
                self._remove(details.attributes, details.drop_attributes)
                self._shrink()

    def _shows_it(self, program: TextProgram) -> bool:
        """Without the blamed op it would be another fault, so such a program is not even tried."""
        kept = program.origins_on(range(1, len(program.lines) + 1))
        return set(self.blamed[:1]) <= set(kept) and super()._shows_it(program)

    def _remove(
        self,
        units_of: Callable[[TextProgram], Sequence[Unit]],
        remove: Callable[[TextProgram, Sequence[Unit]], TextProgram],
    ) -> None:
        self._halve(lambda: units_of(self.best), lambda units: remove(self.best, units))

    def _end_early(self) -> None:
        """Let a function return the blamed op's result, or else as early as it can."""
        while any(
            self._attempt(partial(functions.end_at, self.best, op, returns=returns))
            for op in self._ends()
            for returns in (False, True)
        ):
            pass

    def _ends(self) -> list[Op]:
        """Return the blamed op, and then ops ever closer to the end."""
        ops, blamed = functions.possible_ends(self.best), set(self.blamed)
        lines = {op: range(op.line + 1, op.end_line + 2) for op in ops}
        ends = [op for op in ops if blamed.intersection(self.best.origins_on(lines[op]))][:1]
        distance = len(ops)
        while distance:
            ends.append(ops[-distance])
            distance //= 2
        return ends

    def _shrink(self) -> None:
        while any(
            self._attempt(partial(self._resized, sizes))
            for sizes in smaller_sizes(self.best.extents)
        ):
            pass

    def _resized(self, sizes: Sizes) -> TextProgram:
        lines = (resized_text(line, sizes) for line in self.best.lines)
        return self.best.changed(dict(enumerate(lines)))


def _outermost(program: TextProgram) -> list[Op]:
    """Return the functions, globals and executables, which take the most with them."""
    return [op for op in edits.droppable(program) if op.symbol]
