"""The one way that passes change the IR, so that origins carry over and changes are seen."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from irscope.ir.builder import Builder
from irscope.ir.core import Op, OpT, Value
from irscope.ir.fields import OperandField
from irscope.ir.types import Type
from irscope.support.origin import Origins


class Rewriter(Builder):
    def __init__(self, on_rewrite: Callable[[str, Origins], None] | None = None) -> None:
        super().__init__()
        self.on_rewrite = on_rewrite
        self.changes = 0
        self.touched: list[Op] | None = None
        """While patterns run: the ops that deserve another look."""

    def changed(self, ops: Iterable[Op] = ()) -> None:
        """Note a change. Call it after editing blocks or regions directly."""
        self.changes += 1
        if self.touched is not None:
            self.touched += ops

    def insert(self, op: OpT) -> OpT:
        self.block.insert(op, self._before)
        self.changes += 1
        if self.touched is not None:
            self.touched.append(op)
            if op.regions:
                self.touched += op.walk()
        return op

    def move(self, op: Op) -> None:
        """Bring `op` to the insertion point."""
        if op is not self._before:
            op.detach()
            self.insert(op)

    def replace_uses(self, old: Value, new: Value) -> None:
        if old is not new and old.users:
            self.changed(old.users)
            old.replace_uses(new)

    def replace(self, op: Op, values: Value | Sequence[Value]) -> None:
        news = [values] if isinstance(values, Value) else values
        for old, new in zip(op.results, news, strict=True):
            self.replace_uses(old, new)
        self.erase(op)

    def erase(self, op: Op) -> None:
        """Remove an op whose results are unused. Ops within it lose their parents too."""
        for value in op.results:
            assert not value.users, f"{op.op_name} is still used"
        if op is self._before:
            self._before = op.next
        op.detach()
        for gone in (op, *op.walk()) if op.regions else (op,):
            for value in gone.operands:
                value.users.pop(gone, None)
                if self.touched is not None and isinstance(value.owner, Op):
                    self.touched.append(value.owner)
            gone.operands, gone.parent = (), None
        self.changes += 1

    def update(self, op: Op, **fields: Any) -> None:
        """Set operand and attribute fields by name; None removes an attribute."""
        definition = op.definition
        groups = {field.name: field.values(op) for field in definition.operands}
        for name, value in fields.items():
            if isinstance(definition.fields.get(name), OperandField):
                groups[name] = value
            else:
                definition.store(op.attributes, name, value)
        values, op.segments = definition.flatten(list(groups.values()))
        self.set_operands(op, values)

    def set_operands(self, op: Op, operands: Sequence[Value]) -> None:
        self.changed((op, *_owners(op.operands)))
        op.set_operands(operands)

    def retype(self, value: Value, type: Type) -> None:
        if value.type is not type:
            value.type = type
            self.changed(value.users)


def _owners(values: Iterable[Value]) -> list[Op]:
    return [value.owner for value in values if isinstance(value.owner, Op)]
