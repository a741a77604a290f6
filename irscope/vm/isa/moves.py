"""Rows that make or move a value unchanged: constants, globals, choices and references."""

from collections.abc import Sequence
from typing import Annotated, Any

from irscope.vm.isa import fields
from irscope.vm.isa.table import (
    I32,
    U32,
    Bits,
    BitsList,
    Machine,
    MovableRef,
    Ref,
    TypeIndex,
    Value,
    View,
    row,
    rows,
)
from irscope.vm.objects import Object
from irscope.vm.status import Status, Trap

Constant = Annotated[Any, fields.Immediate]
Global = Annotated[int, fields.global_field]
RodataIndex = Annotated[int, fields.RODATA]
RefList = Annotated[Sequence[Object | None], fields.RegisterList("ref")]


def has_type(value: Object | None, type_name: str) -> bool:
    """Return whether a reference has a type.

    Null has every type, and a list has the type of every list.
    """
    return (
        value is None
        or type_name in (Object.type_name, "!vm.opaque")
        or type_name.partition("<")[0] == value.type_name
    )


@rows("vm.const.{}", i32=0x0D, i64=0x0F, f32=0xE005, f64=0xE105)
def constant(value: Constant) -> Value:
    return value


@rows("vm.const.{}.zero", i32=0x0C, i64=0x0E, f32=0xE004, f64=0xE104)
def zero() -> Bits:
    return 0


@row("vm.const.ref.zero", 0x10)
def null() -> Ref:
    return None


@row("vm.const.ref.rodata", 0x11)
def rodata(state: Machine, rodata: RodataIndex) -> Ref:
    return state.rodata[rodata]


@rows("vm.global.load.{}", i32=0x00, i64=0x04, f32=0xE000, f64=0xE100)
def load(state: Machine, view: View, variable: Global) -> Value:
    return state.load_global(view, variable)


@rows("vm.global.store.{}", i32=0x01, i64=0x05, f32=0xE001, f64=0xE101)
def store(state: Machine, view: View, variable: Global, value: Value) -> None:
    state.store_global(view, variable, value)


@rows("vm.global.load.indirect.{}", i32=0x02, i64=0x06, f32=0xE002, f64=0xE102)
def load_indirect(state: Machine, view: View, address: U32) -> Value:
    return state.load_global(view, address)


@rows("vm.global.store.indirect.{}", i32=0x03, i64=0x07, f32=0xE003, f64=0xE103)
def store_indirect(state: Machine, view: View, address: U32, value: Value) -> None:
    state.store_global(view, address, value)


@rows("vm.global.load.{}", ref=0x08)
def load_ref(state: Machine, variable: Global, type: TypeIndex) -> Ref:
    return state.global_refs[variable]


@rows("vm.global.store.{}", ref=0x09)
def store_ref(state: Machine, variable: Global, type: TypeIndex, value: MovableRef) -> None:
    state.store_global("ref", variable, value)


@rows("vm.global.load.indirect.{}", ref=0x0A)
def load_indirect_ref(state: Machine, address: U32, type: TypeIndex) -> Value:
    return state.load_global("ref", address)


@rows("vm.global.store.indirect.{}", ref=0x0B)
def store_indirect_ref(state: Machine, address: U32, type: TypeIndex, value: MovableRef) -> None:
    state.store_global("ref", address, value)


@rows("vm.select.{}", i32=0x1C, i64=0x1D, f32=0xE008, f64=0xE108)
def select(condition: I32, if_true: Bits, if_false: Bits) -> Bits:
    return if_true if condition else if_false


@row("vm.select.ref", 0x1E)
def select_ref(condition: I32, type: TypeIndex, if_true: MovableRef, if_false: MovableRef) -> Ref:
    return if_true if condition else if_false


@rows("vm.switch.{}", i32=0x1F, i64=0x20, f32=0xE009, f64=0xE109)
def switch(index: U32, default: Bits, cases: BitsList) -> Bits:
    return cases[index] if index < len(cases) else default


@row("vm.switch.ref", 0x21)
def switch_ref(index: U32, type: TypeIndex, default: MovableRef, cases: RefList) -> Ref:
    return cases[index] if index < len(cases) else default


@row("vm.assign.ref", 0x86)
def assign(source: MovableRef) -> Ref:
    return source


@row("vm.cast.any.ref", 0x82)
def cast(state: Machine, source: MovableRef, type: TypeIndex) -> Ref:
    if not has_type(source, state.module.types[type]):
        raise Trap(Status.INVALID_ARGUMENT, f"{source} is not a {state.module.types[type]}")
    return source


@row("vm.cmp.eq.ref", 0x53)
def same(left: Ref, right: Ref) -> I32:
    return left is right


@row("vm.cmp.ne.ref", 0x54)
def different(left: Ref, right: Ref) -> I32:
    return left is not right


@row("vm.cmp.nz.ref", 0x55)
def is_present(value: Ref) -> I32:
    return value is not None
