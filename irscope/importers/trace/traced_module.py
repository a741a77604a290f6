"""What the module that a log came from adds to it: widths, constants, strings and locations."""

from collections import Counter
from pathlib import Path

from irscope.capture.registers import encode
from irscope.importers.trace.lines import Code
from irscope.support.errors import UsageError
from irscope.support.origin import Origins
from irscope.vm import isa, vmfb
from irscope.vm.module import Function, origins_of


class TracedModule:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._module = module = vmfb.read(path)
        self._functions = {f"@{ordinal}": each for ordinal, each in enumerate(module.functions)}
        self._functions |= {each.name: each for each in module.functions}
        self._functions |= {name: module.functions[at] for name, at in module.exports.items()}
        self._code: dict[str, dict[int, isa.Instruction]] = {}
        self._constants: dict[str, dict[int, int]] = {}

    def instruction(self, code: Code) -> isa.Instruction | None:
        """Return the instruction that a line shows, or None if the line is another module's."""
        if code.module != self._module.name:
            return None
        function = self._functions.get(code.function)
        found = self._decoded(function).get(code.offset) if function else None
        if not found or (code.op in isa.BY_MNEMONIC and found.mnemonic != code.op):
            raise UsageError(
                f"the log is not from {self._path}: it has {code.op} at "
                f"{code.function}+0x{code.offset:X}, where the module has "
                f"{found.mnemonic if found else 'no instruction'}",
                hint="give the very module that was traced, or none",
            )
        return found

    def origins(self, code: Code) -> Origins:
        function = self._functions.get(code.function) if self.instruction(code) else None
        return tuple(origins_of(function.locations.get(code.offset))) if function else ()

    def code_of(self, code: Code) -> dict[int, isa.Instruction]:
        """Return the code of the line's function by offset, or none if it is another module's."""
        return self._decoded(self._functions[code.function]) if self.instruction(code) else {}

    def rodata(self, ordinal: int) -> memoryview | None:
        return self._module.rodata[ordinal].data if ordinal < len(self._module.rodata) else None

    def constant_word(self, code: Code, word: int) -> int | None:
        """Return the bits of a word that only one constant writes, for a log that starts later."""
        if self.instruction(code) is None:
            return None
        function = self._functions[code.function]
        if function.name not in self._constants:
            self._constants[function.name] = self._find_constants(function)
        return self._constants[function.name].get(word)

    def _decoded(self, function: Function) -> dict[int, isa.Instruction]:
        if function.name not in self._code:
            decoded = isa.decode(self._module, function)
            self._code[function.name] = {each.offset: each for each in decoded}
        return self._code[function.name]

    def _find_constants(self, function: Function) -> dict[int, int]:
        writers: Counter[int] = Counter()
        bits = {}
        for instruction in self._decoded(function).values():
            moved = (pair[1] for branch in instruction.branches for pair in branch.moves)
            for register in (*instruction.writes, *moved):
                writers.update(register.words)
            if instruction.mnemonic.startswith("vm.const.i"):
                value = encode("i64", instruction.operands.get("value", 0))
                for index, word in enumerate(instruction.writes[0].words):
                    bits[word] = value >> 32 * index & 0xFFFFFFFF
        return {word: value for word, value in bits.items() if writers[word] == 1}
