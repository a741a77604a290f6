"""Instructions as text."""

from collections.abc import Iterator, Sequence
from itertools import islice

from irscope.vm import imports
from irscope.vm.isa.fields import BRANCH
from irscope.vm.isa.instruction import Instruction
from irscope.vm.module import Module


def text(instruction: Instruction, module: Module) -> str:
    """Return an instruction as text, such as `%i4:5 = vm.add.i64 %i4:5, %i6:7`.

    The arguments of a known import are named.
    """
    if instruction.callee:
        operands = _call_text(instruction, module)
    elif instruction.mnemonic == "vm.return":
        operands = ", ".join(map(str, instruction.reads))
    else:
        operands = ", ".join(
            field.text(instruction.operands[name], module)
            for name, field in instruction.row.fields.items()
            if name != "result"
        )
    results = ", ".join(map(str, instruction.writes))
    return f"{results and results + ' = '}{instruction.mnemonic} {operands}".rstrip()


def _call_text(instruction: Instruction, module: Module) -> str:
    operands = instruction.operands
    callee = operands["callee"]
    arguments = [str(register) for register in operands["operands"]]
    native = imports.find(callee.name, callee.convention) if callee.imported else None
    if native:
        arguments = list(_named(native, operands.get("segments", ()), iter(arguments)))
    resume = f" -> {BRANCH.text(operands['resume'], module)}" if "resume" in operands else ""
    return f"@{callee.name}({', '.join(arguments)}){resume}"


def _named(
    native: imports.Native, segments: Sequence[int], registers: Iterator[str]
) -> Iterator[str]:
    for position, parameter in enumerate(native.passed):
        if not parameter.repeats:
            yield f"{parameter.name}={next(registers)}"
            continue
        form, width = "({})" if parameter.record else "{}", len(parameter.slots)
        items = (
            form.format(", ".join(islice(registers, width))) for _ in range(segments[position])
        )
        yield f"{parameter.name}=[{', '.join(items)}]"
