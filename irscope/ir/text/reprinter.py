"""Prints a module after each pass, and spells anew only the functions and kernels that changed."""

from operator import is_
from typing import NamedTuple

from irscope.ir.core import Op, Trait
from irscope.ir.elements import Elements
from irscope.ir.text.printer import Printer
from irscope.support.origin import Origins


class Printed(NamedTuple):
    """The lines of one op, each after its line break."""

    text: str
    line_origins: list[Origins]
    op_count: int


class _Part(NamedTuple):
    printed: Printed
    resources: dict[Elements, str]
    state: list[object] | None = None
    """Not noted while pass after pass changes it, as they do a model's one function."""
    changes: int = 0
    """How many prints in a row found it changed."""


class Reprinter(Printer):
    def __init__(self, module: Op, earlier: "Reprinter | None" = None) -> None:
        super().__init__()
        self._module, self._earlier = module, earlier._parts if earlier else {}
        self._parts: dict[Op, _Part] = {}
        super().op(module)
        self._earlier = {}

    def printed(self, op: Op) -> Printed:
        """Return the text of an isolated op of the module.

        It is the same object until the op changes.
        """
        return self._parts[op].printed

    def op(self, op: Op) -> None:
        if Trait.ISOLATED not in op.traits or op.results or op.parent_op is not self._module:
            return super().op(op)
        part = self._parts[op] = self._part(op, self._earlier.get(op))
        self.write(part.printed.text)
        self.line_origins += part.printed.line_origins
        self.op_count += part.printed.op_count

    def _part(self, op: Op, earlier: _Part | None) -> _Part:
        state = _state(op) if earlier and earlier.state else None
        if earlier and state and self._holds(earlier, state):
            return earlier._replace(changes=0)
        part = _PartPrinter(self).part(op)
        if earlier and earlier.printed == part.printed:
            part = part._replace(printed=earlier.printed)
        elif earlier:
            part = part._replace(changes=earlier.changes + 1)
        return part if part.changes > 1 else part._replace(state=state or _state(op))

    def _holds(self, part: _Part, state: list[object]) -> bool:
        """Return whether an earlier print is still right.

        Weights that share a name are numbered through the whole module.
        """
        return (
            part.state is not None
            and len(state) == len(part.state)
            and all(map(is_, state, part.state))
            and all(self.resource_name(value) == name for value, name in part.resources.items())
        )


class _PartPrinter(Printer):
    def __init__(self, whole: Printer) -> None:
        super().__init__()
        self._whole, self._indent = whole, whole._indent

    def part(self, op: Op) -> _Part:
        self.op(op)
        printed = Printed("".join(self._pieces), self.line_origins, self.op_count)
        return _Part(printed, self.resources)

    def resource_name(self, value: Elements) -> str:
        return self.resources.setdefault(value, self._whole.resource_name(value))


def _state(root: Op) -> list[object]:
    """Return each object that an op's text depends on.

    Comparing these needs no help from the passes.
    """
    state: list[object] = []
    for op in (root, *root.walk()):
        state += op, op.parent, op.operands, op.origins, op.successors, op.segments
        if op.attributes:
            state += op.attributes
            state += op.attributes.values()
        for value in op.results:
            state.append(value.type)
        for region in op.regions:
            for block in region.blocks:
                state += region, block
                for value in block.arguments:
                    state += value, value.type
    return state
