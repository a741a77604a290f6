"""The kinds of field in an instruction. Each reads, checks, writes and prints its operand."""

import json
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from irscope.vm.convention import Register
from irscope.vm.module import Function, Module
from irscope.vm.objects import quote
from irscope.vm.state import LAYOUTS, global_name
from irscope.vm.status import MalformedModule

_REF_BIT, _MOVE_BIT, _IMPORT_BIT = 0x8000, 0x4000, 0x8000_0000
_U16, _U32 = struct.Struct("<H"), struct.Struct("<I")


class Branch(NamedTuple):
    target: int
    """The offset of a block's marker; to the assembler, the index of the block."""
    moves: tuple[tuple[Register, Register], ...] = ()
    """Sources and destinations, applied in order. A 64-bit value is moved as its two words."""


class Callee(NamedTuple):
    ordinal: int
    """An index into the module's imports, or else into its functions."""
    imported: bool
    name: str = ""
    convention: str = ""
    """The decoder fills in these two; the assembler does not need them."""


class Cursor:
    """A position in one function's bytecode."""

    def __init__(self, module: Module, function: Function) -> None:
        self.module = module
        self.function = function
        self.position = 0
        self.honours_moves = module.bytecode_version >= (16, 0)
        """Before that, each last use was marked as a move, and most instructions ignored it."""

    def take(self, layout: struct.Struct) -> Any:
        (value,) = layout.unpack_from(self.function.bytecode, self.position)
        self.position += layout.size
        return value

    def take_list(self, words_each: int = 1) -> tuple[int, ...]:
        self.position += self.position % 2
        count = self.take(_U16) * words_each
        words = struct.unpack_from(f"<{count}H", self.function.bytecode, self.position)
        self.position += 2 * count
        return words

    def register(self, raw: int, view: str | None) -> Register:
        """Decode a register. With no view, the bank decides between `i32` and `ref`."""
        if raw & _REF_BIT:
            register = Register(raw & (_MOVE_BIT - 1), "ref", bool(raw & _MOVE_BIT))
        else:
            register = Register(raw, "i32" if view in (None, "ref") else view)
        if view and register.view != view:
            raise MalformedModule(f"{register} cannot hold {view}")
        return self.checked(register)

    def checked(self, register: Register) -> Register:
        number, view, _ = register
        wide = view in ("i64", "f64")
        count = self.function.ref_count if view == "ref" else self.function.word_count
        if number + wide >= count:
            raise MalformedModule(f"{register} is beyond the function's {count} such registers")
        if wide and number % 2:
            raise MalformedModule(f"{register} does not begin on an even word")
        return register


class Output(bytearray):
    """One function's bytecode, as it is being written."""

    def __init__(self) -> None:
        super().__init__()
        self.targets: list[tuple[int, int]] = []
        """Where a block's offset is to go, and which block's."""

    def put_list(self, words: Sequence[int], words_each: int = 1) -> None:
        self.extend(bytes(len(self) % 2))
        self.extend(struct.pack(f"<{1 + len(words)}H", len(words) // words_each, *words))


def _raw(register: Register) -> int:
    if not register.is_ref:
        return register.number
    return register.number | _REF_BIT | (_MOVE_BIT if register.move else 0)


class Field(Struct, frozen=True):
    def decode(self, cursor: Cursor) -> Any:
        raise NotImplementedError

    def encode(self, output: Output, operand: Any) -> None:
        raise NotImplementedError

    def text(self, operand: Any, module: Module) -> str:
        return str(operand)


class RegisterField(Field, frozen=True):
    view: str
    unsigned: bool = False
    """Its behaviour gets the raw bits, also those of a float."""
    written: bool = False
    movable: bool = False

    def decode(self, cursor: Cursor) -> Register:
        register = cursor.register(cursor.take(_U16), self.view)
        if register.move and not cursor.honours_moves:
            return register._replace(move=False)
        if register.move and not self.movable:
            raise MalformedModule(f"{register} cannot be moved here")
        return register._replace(move=False) if register.move and self.written else register

    def encode(self, output: Output, operand: Register) -> None:
        assert operand.is_ref == (self.view == "ref"), f"{operand} cannot hold {self.view}"
        output += _U16.pack(_raw(operand))


class RegisterList(Field, frozen=True):
    view: str | None = None
    """None where a calling convention decides."""
    unsigned: bool = False
    written: bool = False

    def decode(self, cursor: Cursor) -> tuple[Register, ...]:
        return tuple(cursor.register(raw, self.view) for raw in cursor.take_list())

    def encode(self, output: Output, operand: Sequence[Register]) -> None:
        output.put_list([_raw(register) for register in operand])

    def text(self, operand: Sequence[Register], module: Module) -> str:
        return f"[{', '.join(map(str, operand))}]"


class Immediate(Field, frozen=True):
    view: str

    def decode(self, cursor: Cursor) -> Any:
        return cursor.take(LAYOUTS[self.view])

    def encode(self, output: Output, operand: Any) -> None:
        layout = LAYOUTS[self.view]
        if self.view.startswith("f"):
            output += layout.pack(operand)
        else:
            output += (operand % (1 << 8 * layout.size)).to_bytes(layout.size, "little")

    def text(self, operand: Any, module: Module) -> str:
        return f"{operand:.9g}" if self.view == "f32" else repr(operand)


class Index(Field, frozen=True):
    """A position in one of the module's tables."""

    what: str
    limit: Callable[[Module], int]
    show: Callable[[Module, int], str]

    def decode(self, cursor: Cursor) -> int:
        index: int = cursor.take(_U32)
        if index >= self.limit(cursor.module):
            raise MalformedModule(f"the module has no {self.what} {index}")
        return index

    def encode(self, output: Output, operand: int) -> None:
        output += _U32.pack(operand)

    def text(self, operand: int, module: Module) -> str:
        return self.show(module, operand)


def global_field(view: str) -> Index:
    def limit(module: Module) -> int:
        return module.global_refs if view == "ref" else module.global_bytes - LAYOUTS[view].size + 1

    return Index("global", limit, lambda _, index: global_name(view, index))


def _show_rodata(module: Module, index: int) -> str:
    rodata = module.rodata[index]
    text = quote(rodata.data) if len(rodata.pieces) == 1 else None
    return f"{index}  // {text or f'{rodata.size} bytes'}"


RODATA = Index("rodata segment", lambda module: len(module.rodata), _show_rodata)
TYPE = Index("type", lambda module: len(module.types), lambda module, index: module.types[index])


class CalleeField(Field, frozen=True):
    def decode(self, cursor: Cursor) -> Callee:
        raw = cursor.take(_U32)
        ordinal, imported = raw & ~_IMPORT_BIT, bool(raw & _IMPORT_BIT)
        table = cursor.module.imports if imported else cursor.module.functions
        if ordinal >= len(table):
            what = "import" if imported else "function"
            raise MalformedModule(f"the module has no {what} {ordinal}")
        return Callee(ordinal, imported, table[ordinal].name, table[ordinal].convention)

    def encode(self, output: Output, operand: Callee) -> None:
        output += _U32.pack(operand.ordinal | _IMPORT_BIT * operand.imported)

    def text(self, operand: Callee, module: Module) -> str:
        return f"@{operand.name}"


class SegmentSizes(Field, frozen=True):
    def decode(self, cursor: Cursor) -> tuple[int, ...]:
        return cursor.take_list()

    def encode(self, output: Output, operand: Sequence[int]) -> None:
        output.put_list(operand)


class String(Field, frozen=True):
    def decode(self, cursor: Cursor) -> str:
        data: bytes = cursor.take(struct.Struct(f"{cursor.take(_U16)}s"))
        return data.decode(errors="replace")

    def encode(self, output: Output, operand: str) -> None:
        data = operand.encode()[:0xFFFF]
        output += _U16.pack(len(data)) + data

    def text(self, operand: str, module: Module) -> str:
        return json.dumps(operand, ensure_ascii=not operand.isprintable())


class BranchField(Field, frozen=True):
    has_moves: bool = True

    def decode(self, cursor: Cursor) -> Branch:
        target = cursor.take(_U32)
        raws = cursor.take_list(2) if self.has_moves else ()
        sources = [cursor.register(raw, None) for raw in raws[::2]]
        destinations = [cursor.register(raw, s.view) for raw, s in zip(raws[1::2], sources)]
        return Branch(target, tuple(zip(sources, (d._replace(move=False) for d in destinations))))

    def encode(self, output: Output, operand: Branch) -> None:
        output.targets.append((len(output), operand.target))
        output += bytes(4)
        if self.has_moves:
            words = [
                _raw(register) + half
                for pair in operand.moves
                for half in range(2 if pair[0].is_wide else 1)
                for register in pair
            ]
            output.put_list(words, 2)

    def text(self, operand: Branch, module: Module) -> str:
        moves = ", ".join(f"{source}->{destination}" for source, destination in operand.moves)
        return f"^{operand.target:04X}" + (f"({moves})" if moves else "")


BRANCH = BranchField()


class BranchTable(Field, frozen=True):
    def decode(self, cursor: Cursor) -> tuple[Branch, ...]:
        return tuple(BRANCH.decode(cursor) for _ in range(cursor.take(_U16)))

    def encode(self, output: Output, operand: Sequence[Branch]) -> None:
        output += _U16.pack(len(operand))
        for branch in operand:
            BRANCH.encode(output, branch)

    def text(self, operand: Sequence[Branch], module: Module) -> str:
        return f"[{', '.join(BRANCH.text(branch, module) for branch in operand)}]"
