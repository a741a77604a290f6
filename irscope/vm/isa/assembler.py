"""Encodes blocks of instructions as a function."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from irscope.support.errors import CompileError
from irscope.vm.convention import Register, argument_registers, parse_convention
from irscope.vm.isa.fields import Output
from irscope.vm.isa.table import BLOCK_MARKER, BY_MNEMONIC, F32_PREFIX, F64_PREFIX
from irscope.vm.module import Feature, Function, Location

_PREFIX_FEATURES = {F32_PREFIX: Feature.F32, F64_PREFIX: Feature.F64}
_MAX_WORDS, _MAX_REFS, _MAX_BLOCKS = 0x7FFF, 0x3FFF, 0x7FFF


class Op(NamedTuple):
    mnemonic: str
    operands: Sequence[Any] = ()
    """One for each of `BY_MNEMONIC[mnemonic].fields`, so results come last."""
    location: Location | None = None


def assemble(
    name: str,
    convention: str,
    blocks: Sequence[Sequence[Op]],
    attrs: Mapping[str, str] | None = None,
) -> Function:
    """Encode blocks of instructions as a function. A branch's target is the index of a block.

    The keys of the function's `locations` are the offsets of all its ops, in their order.
    """
    used = [*argument_registers(parse_convention(convention).argument_codes())]
    used += _registers([op.operands for block in blocks for op in block])
    words = max((r.number + len(r.words) for r in used if not r.is_ref), default=0)
    refs = max((r.number + 1 for r in used if r.is_ref), default=0)
    for count, limit, what in (
        (words, _MAX_WORDS, "32-bit registers"),
        (refs, _MAX_REFS, "reference registers"),
        (len(blocks), _MAX_BLOCKS, "blocks"),
    ):
        if count > limit:
            message = f"@{name} needs {count} {what}, and a function may have {limit}"
            raise CompileError(message, hint="split it into several functions")

    output = Output()
    features = Feature(0)
    markers = []
    locations = {}
    for block in blocks:
        markers.append(len(output))
        output.append(BLOCK_MARKER)
        for op in block:
            locations[len(output)] = op.location
            features |= _encode(op, output)
    for position, target in output.targets:
        output[position : position + 4] = markers[target].to_bytes(4, "little")
    return Function(
        name, convention, bytes(output), len(blocks), words, refs, features, attrs or {}, locations
    )


def _encode(op: Op, output: Output) -> Feature:
    row = BY_MNEMONIC[op.mnemonic]
    prefix, opcode = divmod(row.opcode, 256)
    output.extend([prefix, opcode] if prefix else [opcode])
    for field, operand in zip(row.fields.values(), op.operands, strict=True):
        field.encode(output, operand)
    if "yield" in op.mnemonic:
        return Feature.YIELD
    return _PREFIX_FEATURES.get(prefix, Feature(0))


def _registers(operands: Sequence[Any]) -> Iterator[Register]:
    for operand in operands:
        if isinstance(operand, Register):
            yield operand
        elif isinstance(operand, tuple | list):
            yield from _registers(operand)
