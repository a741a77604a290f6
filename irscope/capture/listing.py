"""A module's code and executables, as a capture holds them."""

from collections.abc import Iterator
from io import BytesIO
from itertools import count
from typing import cast

from msgspec.structs import replace

from irscope.capture import records
from irscope.capture.registers import Register, View
from irscope.ir.skeleton.elision import MAX_ELEMENTS
from irscope.vm import isa, vmfb
from irscope.vm.debug_info import DebugInfo, Site
from irscope.vm.executables import format_of
from irscope.vm.module import Function, Module, Rodata, origins_of

MAX_KEPT_STRING_LENGTH = 256
"""Names and messages are shorter than this; weights are not."""

Row = tuple[isa.Instruction, records.Instruction]


def list_code(module: Module, info: DebugInfo | None) -> Iterator[list[Row]]:
    """Yield each function's instructions, as the VM has them and as a capture does."""
    ids = count()

    def row(function: Function, instruction: isa.Instruction) -> Row:
        offset, callee = instruction.offset, instruction.callee
        reads, writes = (
            tuple(map(register_of, r)) for r in (instruction.reads, instruction.writes)
        )
        if variable := global_of(instruction.global_name, instruction.mnemonic):
            reads, writes = ((variable,), writes) if writes else (reads, (variable,))
        known = info.instructions.get(Site(function.name, offset)) if info else None
        text, place = isa.text(instruction, module), instruction.global_name
        if info and place and place in info.globals:
            text = text.replace(place, info.globals[place])
        return instruction, records.Instruction(
            id=next(ids),
            function=function.name,
            offset=offset,
            op=instruction.mnemonic,
            text=text,
            reads=reads,
            writes=writes,
            callee=callee.name if callee else None,
            is_import=bool(callee and callee.imported),
            origins=known or tuple(dict.fromkeys(origins_of(function.locations.get(offset)))),
        )

    for function in module.functions:
        yield [row(function, instruction) for instruction in isa.decode(module, function)]


def register_of(register: isa.Register) -> Register:
    return Register(cast(View, register.view), register.number)


def global_of(name: str | None, mnemonic: str) -> Register | None:
    """Return the global that a load or a store names. The mnemonic ends in its type."""
    register = Register.parse(name) if name else None
    return register._replace(view=cast(View, mnemonic[-3:])) if register else None


def without_weights(module: Module) -> bytes:
    """Return the module as a file, with each large constant left empty."""
    kept = [Rodata([b""]) if _may_be_weights(part) else part for part in module.rodata]
    file = BytesIO()
    vmfb.write(replace(module, rodata=kept), file)
    return file.getvalue()


def _may_be_weights(rodata: Rodata) -> bool:
    """Return False for executables, for messages and names, and for what has few elements."""
    if rodata.size <= MAX_ELEMENTS or format_of(rodata):
        return False
    if rodata.size > MAX_KEPT_STRING_LENGTH:
        return True
    data = b"".join(rodata.read())
    return not (data.isascii() and data.decode().isprintable())
