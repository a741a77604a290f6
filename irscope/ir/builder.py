"""Makes ops at an insertion point, and gives each the origins of what it stands for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from irscope.ir.attributes import Number
from irscope.ir.core import Block, Op, OpT, Value
from irscope.ir.definition import Group, build
from irscope.ir.dialects.arith import Constant
from irscope.ir.elements import Elements
from irscope.ir.types import INDEX, Scalar, Shaped, Type
from irscope.support.origin import Origins


class Builder:
    def __init__(self) -> None:
        self._block: Block | None = None
        self._before: Op | None = None
        self.origins: Origins = ()

    def before(self, op: Op) -> Self:
        """Build before `op`, and on its behalf."""
        self._block, self._before, self.origins = op.block, op, op.origins
        return self

    def after(self, op: Op) -> Self:
        self._block, self._before, self.origins = op.block, op.next, op.origins
        return self

    def at_start(self, block: Block) -> Self:
        self._block, self._before = block, block.first
        return self

    def at_end(self, block: Block) -> Self:
        self._block, self._before = block, None
        return self

    @property
    def block(self) -> Block:
        assert self._block is not None, "no insertion point is set"
        return self._block

    @contextmanager
    def detour(self) -> Iterator[None]:
        """Come back to this insertion point and these origins afterwards."""
        saved = self._block, self._before, self.origins
        try:
            yield
        finally:
            self._block, self._before, self.origins = saved

    @contextmanager
    def inside(self, block: Block) -> Iterator[list[Value]]:
        """Build at the end of `block` for a while; gives its arguments."""
        with self.detour():
            self.at_end(block)
            yield block.arguments

    def insert(self, op: OpT) -> OpT:
        self.block.insert(op, self._before)
        return op

    def create(self, op_class: type[OpT], *groups: Group, **fields: Any) -> OpT:
        """Insert a new op; the arguments are those of `irscope.ir.definition.build`."""
        op = build(op_class, *groups, **fields)
        op.origins = self.origins
        return self.insert(op)

    def __call__(self, op_class: type[Op], *groups: Group, **fields: Any) -> Value:
        """Create an op, and return its one result."""
        return self.create(op_class, *groups, **fields).result

    def constant(self, value: int | float | Elements, type: Type = INDEX) -> Value:
        """Create a scalar, a splat if `type` has a shape, or the given elements."""
        if isinstance(value, Elements):
            return self(Constant, value=value, type=value.type)
        if isinstance(type, Shaped):
            number = Number(value, type.element) if not isinstance(value, float) else None
            return self.constant(Elements.of(type, number.value if number else value))
        assert isinstance(type, Scalar), type
        return self(Constant, value=Number(value, type), type=type)

    def clone(self, op: OpT, mapping: dict[Value, Value]) -> OpT:
        return self.insert(op.clone(mapping))

    def inline(
        self, block: Block, arguments: Sequence[Value], mapping: dict[Value, Value] | None = None
    ) -> list[Value]:
        """Copy a block's ops here, but for its terminator, and give what that would yield."""
        mapping = {} if mapping is None else mapping
        mapping.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops[:-1]:
            self.clone(op, mapping)
        return [mapping.get(value, value) for value in block.terminator.operands]


def merged_origins(ops: Iterable[Op]) -> Origins:
    return tuple(dict.fromkeys(origin for op in ops for origin in op.origins))
