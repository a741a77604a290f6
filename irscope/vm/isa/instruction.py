"""One decoded instruction."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from irscope.vm.convention import Register
from irscope.vm.isa.fields import Branch, Callee, RegisterField, RegisterList
from irscope.vm.isa.table import Row
from irscope.vm.state import global_name


class Instruction(NamedTuple):
    offset: int
    """Its byte offset from the start of its function."""
    row: Row
    operands: dict[str, Any]
    """Its operands by the names of the row's fields, in their order."""
    starts_block: bool = False
    """A block marker is the byte before it."""

    @property
    def mnemonic(self) -> str:
        return self.row.mnemonic

    @property
    def callee(self) -> Callee | None:
        return self.operands.get("callee")

    @property
    def global_name(self) -> str | None:
        """The global that it loads or stores, unless a register picks it."""
        if "variable" not in self.operands:
            return None
        return global_name(self.mnemonic.rpartition(".")[2], self.operands["variable"])

    @property
    def branches(self) -> tuple[Branch, ...]:
        """Where it may go next, with the moves that it makes on the way."""
        if not self.row.ends_block:
            return ()
        single = [operand for operand in self.operands.values() if isinstance(operand, Branch)]
        return (*single, *self.operands.get("cases", ()))

    @property
    def reads(self) -> tuple[Register, ...]:
        """The registers that it reads, apart from the sources of branch moves.

        For a call, its arguments in order.
        """
        return tuple(self._registers(written=False))

    @property
    def writes(self) -> tuple[Register, ...]:
        """The registers that it writes, apart from the destinations of branch moves and the
        references that it empties.
        """
        return tuple(self._registers(written=True))

    def _registers(self, *, written: bool) -> Iterator[Register]:
        for name, field in self.row.fields.items():
            if isinstance(field, RegisterField) and field.written == written:
                yield self.operands[name]
            elif isinstance(field, RegisterList) and field.written == written:
                yield from self.operands[name]
