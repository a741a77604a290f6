"""Rows for `!vm.list`."""

import ctypes
from typing import Any

from irscope.vm.isa.integers import to_signed
from irscope.vm.isa.moves import has_type
from irscope.vm.isa.table import (
    I32,
    U32,
    Machine,
    MovableRef,
    Ref,
    TypeIndex,
    Value,
    View,
    row,
    rows,
)
from irscope.vm.objects import List, Object, expect
from irscope.vm.status import Status, Trap

_MAX_LENGTH = 1 << 28


def _convert(value: float, type_name: str) -> float:
    """Convert a list's element.

    Integers wrap and floats round; between the two kinds, the format gives zero.
    """
    if type_name.startswith("i"):
        return to_signed(value, int(type_name[1:])) if isinstance(value, int) else 0
    if not isinstance(value, float):
        return 0.0
    return ctypes.c_float(value).value if type_name == "f32" else value


def _holds_numbers(items: List) -> bool:
    return items.element_type in ("i8", "i16", "i32", "i64", "f32", "f64")


def _refuse(items: List, what: object) -> Trap:
    return Trap(Status.FAILED_PRECONDITION, f"{items.describe()} does not hold {what}")


@row("vm.list.alloc", 0x12)
def allocate(state: Machine, type: TypeIndex, capacity: U32) -> Ref:
    return List(state.registry, state.module.types[type], [])


@row("vm.list.reserve", 0x13)
def reserve(list: Ref, capacity: U32) -> None:
    expect(list, List)


@row("vm.list.size", 0x14)
def size(list: Ref) -> I32:
    return len(expect(list, List).items)


@row("vm.list.resize", 0x15)
def resize(list: Ref, length: U32) -> None:
    target = expect(list, List)
    if length > _MAX_LENGTH:
        raise Trap(Status.RESOURCE_EXHAUSTED, f"a list cannot have {length} elements")
    blank = _convert(0, target.element_type) if _holds_numbers(target) else None
    target.items[length:] = [blank] * (length - len(target.items))


@rows("vm.list.get.{}", i32=0x16, i64=0x18, f32=0xE006, f64=0xE106)
def get(view: View, list: Ref, index: I32) -> Value:
    source = expect(list, List)
    value = source.items[source.checked(index)]
    if not isinstance(value, int | float):
        raise _refuse(source, f"a number at {index}")
    return _convert(value, view)


@rows("vm.list.set.{}", i32=0x17, i64=0x19, f32=0xE007, f64=0xE107)
def set(list: Ref, index: I32, value: Value) -> None:
    target = expect(list, List)
    if _holds_numbers(target):
        value = _convert(value, target.element_type)
    elif target.element_type != "!vm.opaque":
        raise _refuse(target, "numbers")
    target.items[target.checked(index)] = value


@row("vm.list.get.ref", 0x1A)
def get_ref(state: Machine, list: Ref, index: I32, type: TypeIndex) -> Ref:
    source = expect(list, List)
    value: Any = source.items[source.checked(index)]
    if not isinstance(value, Object | None):
        raise _refuse(source, f"a reference at {index}")
    return value if has_type(value, state.module.types[type]) else None


@row("vm.list.set.ref", 0x1B)
def set_ref(list: Ref, index: I32, value: MovableRef) -> None:
    target = expect(list, List)
    if _holds_numbers(target) or not has_type(value, target.element_type):
        raise _refuse(target, value or "references")
    target.items[target.checked(index)] = value
