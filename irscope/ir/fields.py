"""The parts that an op's class declares. Each is also the accessor for that part."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, cast

from msgspec import Struct

from irscope.ir.core import Block, Op, Region, Value
from irscope.ir.kinds import Kind
from irscope.ir.types import I1, Shaped, Type, like

T = TypeVar("T")


class Derived(Struct, frozen=True):
    """A type that follows from the type of another operand or result."""

    source: str
    derive: Callable[[Type], Type]


def same_as(source: str) -> Derived:
    return Derived(source, lambda type: type)


def element_type_of(source: str) -> Derived:
    return Derived(source, lambda type: type.element if isinstance(type, Shaped) else type)


def mask_for(source: str) -> Derived:
    return Derived(source, lambda type: like(type, I1))


Constraint = type[Type] | tuple[type[Type], ...] | Type | Derived
"""A class of types, several classes, one exact type, or a derived one."""


class Field:
    name: str
    position: int
    """Among the op's fields of the same class."""


class ValueField(Field):
    def __init__(self, constraint: Constraint, variadic: bool, optional: bool) -> None:
        self.constraint = constraint
        self.variadic = variadic
        self.optional = optional
        self.varies = variadic or optional

    def values(self, op: Op) -> tuple[Value, ...]:
        raise NotImplementedError

    def implied_type(self, known: Mapping[str, Type]) -> Type | None:
        """Return the only type it can have, given those of the other fields."""
        constraint = self.constraint
        if isinstance(constraint, Derived):
            source = known.get(constraint.source)
            return source and constraint.derive(source)
        return constraint if isinstance(constraint, Type) else None


class OperandField(ValueField):
    def values(self, op: Op) -> tuple[Value, ...]:
        return op.operands[op.definition.operand_slice(op, self.position)]

    def __get__(self, op: Op | None, owner: type) -> Any:
        """Return an op's operand or operands, with short cuts for common layouts, since passes do
        little else.
        """
        if op is None:
            return self
        if self.position < op.definition.fixed_operands:
            return op.operands[self.position]
        if self.variadic and op.segments and not self.position:
            return op.operands[: op.segments[0]]
        values = op.operands[op.definition.operand_slice(op, self.position)]
        if self.variadic:
            return values
        return values[0] if values else None


class ResultField(ValueField):
    def values(self, op: Op) -> tuple[Value, ...]:
        """Return this field's results. Only the last result field may vary in length."""
        return tuple(op.results[self.position : None if self.varies else self.position + 1])

    def __get__(self, op: Op | None, owner: type) -> Any:
        if op is None:
            return self
        return tuple(op.results[self.position :]) if self.variadic else op.results[self.position]


_REQUIRED: Any = object()


class AttributeField(Field, Generic[T]):
    def __init__(self, kind: Kind[T], default: T, key: str | None) -> None:
        self.kind = kind
        self.default = default
        self.required = default is _REQUIRED
        self.key = key or ""
        """Its name in MLIR text and in `Op.attributes`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = self.key or name

    def __get__(self, op: Op | None, owner: type) -> Any:
        return self if op is None else op.attributes.get(self.key, self.default)


class RegionField(Field):
    def __init__(self, single_block: bool) -> None:
        self.single_block = single_block

    def __get__(self, op: Op | None, owner: type) -> Any:
        if op is None:
            return self
        region = op.regions[self.position]
        return region.blocks[0] if self.single_block else region


class SuccessorField(Field):
    def __get__(self, op: Op | None, owner: type) -> Any:
        return self if op is None else op.successors[self.position]


# Like `msgspec.field`, each of these is typed as what an op's accessor gives.


def operand(constraint: Constraint = Type) -> Value:
    return cast(Value, OperandField(constraint, False, False))


def optional_operand(constraint: Constraint = Type) -> Value | None:
    return cast(Value, OperandField(constraint, False, True))


def operands(constraint: Constraint = Type) -> tuple[Value, ...]:
    return cast(tuple[Value, ...], OperandField(constraint, True, False))


def result(constraint: Constraint = Type) -> Value:
    return cast(Value, ResultField(constraint, False, False))


def results(constraint: Constraint = Type) -> tuple[Value, ...]:
    return cast(tuple[Value, ...], ResultField(constraint, True, False))


def attribute(kind: Kind[T], default: T = _REQUIRED, *, key: str | None = None) -> T:
    return cast(T, AttributeField(kind, default, key))


def optional_attribute(kind: Kind[T], *, key: str | None = None) -> T | None:
    return cast(T, AttributeField(kind, cast(T, None), key))


def region() -> Region:
    return cast(Region, RegionField(False))


def block() -> Block:
    """Return a region of exactly one block."""
    return cast(Block, RegionField(True))


def successor() -> Block:
    return cast(Block, SuccessorField())
