"""`@define`: from an op's declaration to its constructor and the registry that finds it."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, TypeVar

from irscope.ir.core import Block, Op, OpT, Region, Trait, Value
from irscope.ir.fields import (
    AttributeField,
    Field,
    OperandField,
    RegionField,
    ResultField,
    SuccessorField,
)
from irscope.ir.text.syntax import Format
from irscope.ir.types import Type

Group = Value | Sequence[Value] | None
"""What fills one operand field."""

F = TypeVar("F", bound=Field)

_DIALECTS = "irscope.ir.dialects"
_OPS: dict[str, type[Op]] = {}


class Definition:
    """The fields of one op class, in order."""

    def __init__(self, op_class: type[Op]) -> None:
        self.op_class = op_class
        self.fields: dict[str, Field] = {}
        for base in reversed(op_class.__mro__):
            self.fields |= _own_fields(base)
        self.operands = self._number(OperandField)
        self.results = self._number(ResultField)
        self.regions = self._number(RegionField)
        self.successors = self._number(SuccessorField)
        self.attributes: dict[str, AttributeField[Any]] = {
            field.key: field for field in self._number(AttributeField)
        }
        self._varying = [field.position for field in self.operands if field.varies]
        self.fixed_operands = min(self._varying, default=len(self.operands))
        """How many come before the first field that varies."""
        self.has_segments = len(self._varying) > 1

    def _number(self, kind: type[F]) -> list[F]:
        chosen: list[F] = []
        for name, field in self.fields.items():
            if isinstance(field, kind):
                position = len(chosen)
                assert getattr(field, "position", position) == position, f"{name} is shared, moved"
                field.name, field.position = name, position
                chosen.append(field)
        return chosen

    @cached_property
    def format(self) -> Format:
        return Format(self)

    def operand_slice(self, op: Op, position: int) -> slice:
        if op.segments is not None:
            start = sum(op.segments[:position])
            return slice(start, start + op.segments[position])
        if not self._varying or position < self._varying[0]:
            return slice(position, position + 1)
        stop = position + 1 + len(op.operands) - len(self.operands)
        return slice(position if position == self._varying[0] else stop - 1, stop)

    def flatten(self, groups: Sequence[Group]) -> tuple[list[Value], tuple[int, ...] | None]:
        """Return the operands and their segments. Groups left out at the end are empty."""
        values: list[Value] = []
        sizes = [0] * len(self.operands)
        for position, group in enumerate(groups):
            if isinstance(group, Value):
                values.append(group)
                sizes[position] = 1
            elif group:
                values += group
                sizes[position] = len(group)
        return values, tuple(sizes) if self.has_segments else None

    def infer_results(self, groups: Sequence[Group]) -> list[Type]:
        known = {f.name: g.type for f, g in zip(self.operands, groups) if isinstance(g, Value)}
        types = []
        for field in self.results:
            if not field.varies:
                implied = field.implied_type(known)
                assert implied is not None, f"{self.op_class.op_name} needs its result type"
                types.append(implied)
        return types

    def store(self, attributes: dict[str, Any], name: str, value: Any) -> None:
        """Set an attribute by its field's name. None and defaults are not stored."""
        field = self.fields.get(name)
        value = tuple(value) if isinstance(value, list) else value
        if isinstance(field, AttributeField):
            name = field.key
            if not field.required and value == field.default:
                value = None
        if value is None:
            attributes.pop(name, None)
        else:
            attributes[name] = value


@cache
def _own_fields(op_class: type) -> dict[str, Field]:
    fields = {name: field for name, field in vars(op_class).items() if isinstance(field, Field)}
    for name in fields:
        assert not hasattr(Op, name), f"the field {name} hides a part of every op"
    return fields


def build(
    op_class: type[OpT],
    *groups: Group,
    type: Type | None = None,
    types: Sequence[Type] | None = None,
    regions: Sequence[Region | Block] | None = None,
    successors: Sequence[Block] = (),
    **attributes: Any,
) -> OpT:
    """Return a detached op, from its operand fields in order and its attribute fields by name."""
    definition = op_class.definition
    if types is None:
        types = definition.infer_results(groups) if type is None else (type,)
    stored: dict[str, Any] = {}
    for name, value in attributes.items():
        definition.store(stored, name, value)
    if regions is None:
        regions = [Region() for _ in definition.regions] if definition.regions else ()
    bodies = [Region([x]) if isinstance(x, Block) else x for x in regions] if regions else ()
    values, segments = definition.flatten(groups)
    return op_class(values, types, stored, bodies, successors, segments)


def define(
    name: str, traits: Trait = Trait.NONE, *, also: Sequence[str] = ()
) -> Callable[[type[OpT]], type[OpT]]:
    """Register an op class. It adds to its base's traits, and `also` lists other spellings."""

    def register(op_class: type[OpT]) -> type[OpT]:
        op_class.op_name = name
        op_class.traits |= traits
        op_class.definition = Definition(op_class)
        _OPS.update(dict.fromkeys((name, *also), op_class))
        return op_class

    return register


@cache
def dialect_names() -> list[str]:
    package = importlib.import_module(_DIALECTS)
    return [module.name for module in pkgutil.iter_modules(package.__path__)]


def find_op(name: str) -> type[Op] | None:
    """Return the class of the op with this name.

    Its module, `a` or `a_b` for the op `a.b.c`, loads on first use.
    """
    for words in (1, 2):
        if name not in _OPS and (dialect := "_".join(name.split(".")[:words])) in dialect_names():
            module = importlib.import_module(f"{_DIALECTS}.{dialect}")
            if name not in _OPS and hasattr(module, "define_on_demand"):
                module.define_on_demand(name)
    return _OPS.get(name)


def all_ops() -> dict[str, type[Op]]:
    """Return every spelling of every op."""
    for dialect in dialect_names():
        importlib.import_module(f"{_DIALECTS}.{dialect}")
    return dict(_OPS)
