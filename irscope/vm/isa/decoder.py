"""Decodes a function, and verifies it on the way: what passes cannot derail the interpreter."""

import struct
from typing import Any

from irscope.vm.convention import VIEWS, Register, argument_registers, parse_convention
from irscope.vm.isa.fields import Cursor
from irscope.vm.isa.instruction import Instruction
from irscope.vm.isa.table import BLOCK_MARKER, BY_OPCODE, F32_PREFIX, F64_PREFIX
from irscope.vm.module import Function, Module
from irscope.vm.status import MalformedModule

_BYTE = struct.Struct("B")


def decode(module: Module, function: Function) -> list[Instruction]:
    """Return the instructions of a function, without its block markers."""
    cursor = Cursor(module, function)
    instructions: list[Instruction] = []
    offset = 0
    try:
        _check_arguments(cursor)
        for _ in range(function.block_count):
            offset = cursor.position
            if cursor.take(_BYTE) != BLOCK_MARKER:
                raise MalformedModule("a block does not begin with its marker")
            first = len(instructions)
            while len(instructions) == first or not instructions[-1].row.ends_block:
                offset = cursor.position
                instructions.append(_decode_one(cursor, len(instructions) == first))
        offset = cursor.position
        if not instructions or any(function.bytecode[offset:]):
            raise MalformedModule(f"it does not have the {function.block_count} blocks it claims")
        markers = {each.offset - 1 for each in instructions if each.starts_block}
        for instruction in instructions:
            offset = instruction.offset
            for branch in instruction.branches:
                if branch.target not in markers:
                    raise MalformedModule(f"no block begins at its target, {branch.target:#x}")
    except (MalformedModule, struct.error) as error:
        problem = error.message if isinstance(error, MalformedModule) else "the code is cut short"
        place = f"@{function.name} at offset {offset:#x}"
        raise MalformedModule(f"bad bytecode in {place}: {problem}") from None
    return instructions


def _check_arguments(cursor: Cursor) -> None:
    convention = parse_convention(cursor.function.convention)
    if convention.is_variadic:
        raise MalformedModule("only an import may be variadic")
    for register in argument_registers(convention.argument_codes()):
        cursor.checked(register)


def _decode_one(cursor: Cursor, starts_block: bool) -> Instruction:
    offset = cursor.position
    opcode = cursor.take(_BYTE)
    if opcode in (F32_PREFIX, F64_PREFIX):
        opcode = opcode << 8 | cursor.take(_BYTE)
    row = BY_OPCODE.get(opcode)
    if row is None:
        unclosed = opcode == BLOCK_MARKER
        raise MalformedModule("a block has no end" if unclosed else f"unknown opcode {opcode:#x}")
    operands = {name: field.decode(cursor) for name, field in row.fields.items()}
    if "callee" in operands:
        _type_call(cursor, operands)
    elif row.mnemonic == "vm.return":
        codes = parse_convention(cursor.function.convention).results
        operands["operands"] = _typed(cursor, operands["operands"], codes, "results")
    elif "function" in operands and not operands["function"].imported:
        raise MalformedModule(f"@{operands['function'].name} is not an import")
    return Instruction(offset, row, operands, starts_block)


def _type_call(cursor: Cursor, operands: dict[str, Any]) -> None:
    callee = operands["callee"]
    convention = parse_convention(callee.convention)
    sizes = operands.get("segments", ())
    if convention.is_variadic and len(sizes) != len(convention.arguments):
        raise MalformedModule(f"the segment sizes do not fit @{callee.name}")
    codes = convention.argument_codes(sizes)
    arguments = _typed(cursor, operands["operands"], codes, "arguments")
    if callee.imported and not cursor.honours_moves:
        arguments = tuple(register._replace(move=False) for register in arguments)
    operands["operands"] = arguments
    results = _typed(cursor, operands["results"], convention.results, "results")
    operands["results"] = tuple(Register(number, view) for number, view, _ in results)


def _typed(
    cursor: Cursor, registers: tuple[Register, ...], codes: str, what: str
) -> tuple[Register, ...]:
    """Return the registers of a list with their types.

    A list names only the low word of each value; the calling convention gives its type.
    """
    if len(registers) != len(codes):
        raise MalformedModule(f"there are {len(registers)} {what}, where {len(codes)} are declared")
    typed = []
    for register, code in zip(registers, codes):
        view = VIEWS[code]
        if view != register.view:
            if "ref" in (view, register.view):
                raise MalformedModule(f"{register} cannot hold {view}")
            register = cursor.checked(Register(register.number, view))
        typed.append(register)
    return tuple(typed)
