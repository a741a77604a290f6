"""Values in a trace log: the cells that hold them, their spelling, and computing them."""

import re
from typing import Any, cast

from msgspec import Struct

from irscope.capture.registers import Register, View, decode, encode
from irscope.importers.trace.lines import Code
from irscope.vm.isa import BY_MNEMONIC
from irscope.vm.isa.fields import Field, RegisterField
from irscope.vm.state import State
from irscope.vm.status import Trap

WORD = 0xFFFFFFFF
_MIXED = ("vm.global", "vm.list", "vm.buffer", "vm.switch")
_INTEGER = re.compile(r"-?\d{1,20}")
_CONSTANT = re.compile(r"vm\.const\.(?:i32|i64|f32|f64) (\S+)(?: +// 0x((?:[0-9A-F]{8}){1,2})\b)?")


class Cell(Struct, eq=False):
    bits: int | None = None
    high: "Cell | None" = None
    """The upper half, if this is known to be the lower half of a pair."""
    written: bool = True
    """False if it was there before the log showed it."""
    pointer: str | None = None
    """For a reference: `null`, or `!hal.buffer/55d0c0de`."""
    referent: Any = None
    """What the reference stands for, which the HAL's model fills in."""


Cells = tuple[Register, Cell]
"""A register as an instruction sees it, and the cell of its first word."""


def bits_of(register: Register, cell: Cell) -> int | None:
    if not register.is_pair or cell.bits is None:
        return cell.bits
    high = cell.high.bits if cell.high else None
    return None if high is None else high << 32 | cell.bits


def new_cell(register: Register, bits: int | None = None) -> Cell:
    cell = Cell(None if bits is None else bits & WORD)
    if register.is_pair:
        cell.high = Cell(None if bits is None else bits >> 32 & WORD)
    return cell


def views_of(code: Code) -> list[View] | None:
    """Return the views of the operands and then the result, for an op of registers alone."""
    row = BY_MNEMONIC.get(code.op)
    if row is None or "result" not in row.fields or State in row.parameters:
        return None
    fields = [each for each in row.fields.values() if isinstance(each, RegisterField)]
    printed = (*(operand.register for operand in code.operands), *code.results)
    views = [cast(View, each.view) for each in fields]
    if "ref" in views or len(views) != len(printed) or any(r.view == "ref" for r in printed):
        return None
    return views


def parse(register: Register, printed: str, op: str) -> int | None:
    if register.view[0] == "f":
        try:
            return encode(register.view, float(printed))
        except (ValueError, OverflowError):
            return None
    # Without a row to tell, an operand of a float op may be either kind.
    if not _INTEGER.fullmatch(printed) or (op[-3] == "f" and op.startswith(_MIXED)):
        return None
    return encode(register.view, int(printed))


def compute(code: Code, result: Register, operands: list[Cells], pure: bool) -> int | None:
    """Return the bits of a result, by the VM's own table."""
    if code.op.startswith("vm.const.") and code.op.endswith(".zero"):
        return 0
    if constant := _CONSTANT.search(code.text):
        return int(constant[2], 16) if constant[2] else parse(result, constant[1], "vm.const")
    if code.op.endswith(".ref") and code.op.startswith("vm.cmp."):
        pointers = [cell.pointer for _, cell in operands] + ["null"]
        known = len(pointers) > 1 and None not in pointers
        return int((pointers[0] == pointers[1]) == (".eq." in code.op)) if known else None
    row = BY_MNEMONIC.get(code.op)
    if not pure or row is None or row.behaviour is None:
        return None
    arguments: list[object] = []
    remaining = iter(operands)
    for parameter in row.parameters:
        if isinstance(parameter, RegisterField):
            register, cell = next(remaining)
            if (bits := bits_of(register, cell)) is None:
                return None
            arguments.append(bits if parameter.unsigned else decode(register.view, bits))
        elif isinstance(parameter, Field):
            return None
        else:
            arguments.append(parameter)
    try:
        return encode(result.view, row.behaviour(*arguments))
    except (Trap, ArithmeticError, ValueError):
        return None
