"""The tensor types that a module does not declare, read from its own checks of its arguments."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from irscope.support.dtypes import BY_CODE
from irscope.vm.convention import Register, argument_registers, parse_convention
from irscope.vm.isa import decode
from irscope.vm.module import Module
from irscope.vm.signature import Declared, Signature

_ASSERT = "hal.buffer_view.assert"
_MAX_CALL_DEPTH = 3


class _Argument(NamedTuple):
    position: int


_Known = _Argument | int | None


def with_asserted_types(signature: Signature, module: Module) -> Signature:
    """Return the signature with each undeclared type that the code asserts."""
    if all(each.type or each.code != "r" for each in signature.arguments):
        return signature
    given = [_Argument(position) for position in range(len(signature.arguments))]
    types = dict(_asserted(module, module.exports[signature.name], given, 0))
    arguments = (
        Declared(each.code, each.type or types.get(position, ""))
        for position, each in enumerate(signature.arguments)
    )
    return replace(signature, arguments=tuple(arguments))


def _asserted(
    module: Module, ordinal: int, arguments: Sequence[_Known], depth: int
) -> Iterator[tuple[int, str]]:
    """Yield positions and types from the first block, where each register has one meaning."""
    function = module.functions[ordinal]
    registers = argument_registers(parse_convention(function.convention).argument_codes())
    known: dict[tuple[bool, int], _Known] = dict(zip(map(_place, registers), arguments))
    for instruction in decode(module, function):
        values = [known.get(_place(register)) for register in instruction.reads]
        callee, result = instruction.callee, None
        if callee and callee.name == _ASSERT:
            view, _message, code, _encoding, *shape = values
            if isinstance(view, _Argument) and isinstance(code, int) and code in BY_CODE:
                sizes = (str(size) if isinstance(size, int) else "?" for size in shape)
                yield view.position, f"tensor<{'x'.join([*sizes, BY_CODE[code].name])}>"
        elif callee and not callee.imported and depth < _MAX_CALL_DEPTH:
            yield from _asserted(module, callee.ordinal, values, depth + 1)
        elif instruction.mnemonic.startswith("vm.const.i"):
            result = instruction.operands.get("value", 0)
        for register in instruction.writes:
            known[_place(register)] = result
        if instruction.row.ends_block:
            return


def _place(register: Register) -> tuple[bool, int]:
    return register.is_ref, register.number
