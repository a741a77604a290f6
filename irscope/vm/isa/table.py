"""The instruction table, and the annotations with which its rows are written.

A row is a function. Its parameters are the instruction's fields in the order of their encoding,
its return annotation is the result register, and its body is what the interpreter runs. An integer
result is wrapped to its register. One function gives a row for each type that it has an opcode for.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from irscope.vm.isa import fields
from irscope.vm.isa.fields import Field, RegisterField, RegisterList
from irscope.vm.objects import Object
from irscope.vm.state import State

BLOCK_MARKER = 0x79
F32_PREFIX, F64_PREFIX = 0xE0, 0xE1

I32 = Annotated[int, RegisterField("i32")]
U32 = Annotated[int, RegisterField("i32", unsigned=True)]
I64 = Annotated[int, RegisterField("i64")]
U64 = Annotated[int, RegisterField("i64", unsigned=True)]
F32 = Annotated[float, RegisterField("f32")]
F64 = Annotated[float, RegisterField("f64")]
Ref = Annotated[Object | None, RegisterField("ref")]
MovableRef = Annotated[Object | None, RegisterField("ref", movable=True)]
TypeIndex = Annotated[int, fields.TYPE]

# These depend on the type of the row.
Signed = Annotated[int, RegisterField]
Unsigned = Annotated[int, lambda view: RegisterField(view, unsigned=True)]
Real = Annotated[float, RegisterField]
Value = Annotated[Any, lambda view: RegisterField(view, movable=view == "ref")]
Bits = Unsigned
BitsList = Annotated[Sequence[int], lambda view: RegisterList(view, unsigned=True)]

# These are given to the behaviour, and are no part of the encoding.
View = Annotated[str, lambda view: view]
Width = Annotated[int, lambda view: int(view[1:])]
Machine = Annotated[State, lambda view: State]


class Row(Struct, frozen=True, eq=False):
    opcode: int
    """The opcode, with its prefix, if any, in the high byte."""
    mnemonic: str
    fields: dict[str, Field]
    """Its fields, in the order of their encoding."""
    behaviour: Callable[..., Any] | None = None
    """None for the rows that steer the interpreter, which knows them by their fields."""
    parameters: tuple[object, ...] = ()
    """For each parameter of `behaviour`: its field, or the value that it is given."""
    ends_block: bool = False

    def __repr__(self) -> str:
        return self.mnemonic


BY_OPCODE: dict[int, Row] = {}
BY_MNEMONIC: dict[str, Row] = {}

Behaviour = TypeVar("Behaviour", bound=Callable[..., Any])


def add(row: Row) -> None:
    assert row.opcode not in BY_OPCODE and row.mnemonic not in BY_MNEMONIC, row
    BY_OPCODE[row.opcode] = BY_MNEMONIC[row.mnemonic] = row


def rows(mnemonic: str, **opcodes: int) -> Callable[[Behaviour], Behaviour]:
    """Add a row for each type, whose name takes the place of `{}` in the mnemonic."""

    def define(behaviour: Behaviour) -> Behaviour:
        for view, opcode in opcodes.items():
            marks = {
                name: _resolve(annotation.__metadata__[0], view)
                for name, annotation in behaviour.__annotations__.items()
                if annotation is not None
            }
            result = marks.pop("return", None)
            layout = {name: mark for name, mark in marks.items() if isinstance(mark, Field)}
            if result:
                layout["result"] = replace(result, written=True, movable=result.view == "ref")
            add(Row(opcode, mnemonic.format(view), layout, behaviour, tuple(marks.values())))
        return behaviour

    return define


def row(mnemonic: str, opcode: int) -> Callable[[Behaviour], Behaviour]:
    return rows(mnemonic, only=opcode)


def _resolve(mark: Any, view: str) -> Any:
    return mark if isinstance(mark, Field) else mark(view)
