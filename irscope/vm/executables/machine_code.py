"""The functions of a CPU's executable as instructions, and the stack that each needs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from irscope.support.errors import UsageError
from irscope.vm.executables.elf import Library

_ARCHITECTURES = {
    "x86_64": ("CS_ARCH_X86", "CS_MODE_64"),
    "aarch64": ("CS_ARCH_ARM64", "CS_MODE_ARM"),
    "riscv64": ("CS_ARCH_RISCV", "CS_MODE_RISCV64", "CS_MODE_RISCVC"),
}
_RETURNS = ("ret", "c.jr")
_CALLS = ("call", "bl")
_STACK_POINTERS = {"rsp", "sp"}
_NUMBER = re.compile(r"#?(-?(?:0x[0-9a-f]+|\d+))")
_X86_ADDRESS = re.compile(r"\[(\w+) ([+-]) (\w+)\]")
_ARM_PUSH = re.compile(r"\[sp, (#-\w+)\]!")
_NARROW_REGISTER = re.compile(r"e([a-z]{2})|(r\d+)d")
_X86_ARITHMETIC = re.compile(r"v?(?:add|sub|mul|div|fn?m(?:add|sub)\d*)([sp])[hsd]")
_ARM_ARITHMETIC = re.compile(r"f(?:add|sub|mul|div|n?madd|n?msub|mla|mls)")
MAX_CALL_DEPTH = 32


class Instruction(NamedTuple):
    address: int
    mnemonic: str
    operands: str


def instructions(library: Library, start: int) -> Iterator[Instruction]:
    """Disassemble a function up to the first return that no jump passes; no symbol has its size."""
    import capstone

    if library.machine not in _ARCHITECTURES:
        raise UsageError("the kernels are for a processor that cannot be disassembled")
    architecture, *modes = (getattr(capstone, each) for each in _ARCHITECTURES[library.machine])
    decoder = capstone.Cs(architecture, sum(modes))
    decoder.skipdata = True
    segment = next(each for each in library.segments if 0 <= start - each.address < each.size)
    end = min((a for a in library.functions if a > start), default=segment.address + segment.size)
    code = bytes(segment.data[start - segment.address : end - segment.address])
    furthest = start
    for address, _, mnemonic, operands in decoder.disasm_lite(code, start):
        yield Instruction(address, mnemonic, operands)
        if mnemonic.startswith(("j", "b", "cb", "tb")) and mnemonic != "bl":
            target = operands.rpartition(" ")[2].lstrip("#")
            if target.startswith("0x") and int(target, 16) < end:
                furthest = max(furthest, int(target, 16))
        elif mnemonic in _RETURNS and address >= furthest:
            return


def is_scalar(library: Library, start: int) -> bool:
    """Return whether a function does floating-point arithmetic, and none of it on vectors."""
    found = False
    for _, mnemonic, operands in instructions(library, start):
        if x86 := _X86_ARITHMETIC.fullmatch(mnemonic):
            is_on_vectors = x86[1] == "p"
        elif library.machine == "aarch64" and _ARM_ARITHMETIC.fullmatch(mnemonic):
            is_on_vectors = operands.startswith(("v", "z"))
        else:
            continue
        if is_on_vectors:
            return False
        found = True
    return found


def stack_needs(library: Library) -> dict[str, int]:
    """Return the bytes of stack that each kernel needs at least, with the functions that it calls.

    Unwind tables do not tell: once a function has a frame pointer, they omit its frame's size.
    """
    needs: dict[int, int] = {}

    def need_of(start: int, depth: int) -> int:
        if start not in needs and depth < MAX_CALL_DEPTH and library.is_code(start):
            needs[start] = 0  # A function may call itself.
            frame, callees = _Frame(), set()
            for _, mnemonic, operands in instructions(library, start):
                frame.follow(mnemonic.removeprefix("c."), operands)
                if mnemonic in _CALLS and (callee := _number(operands)):
                    callees.add(callee)
            deepest = max((need_of(callee, depth + 1) for callee in callees), default=0)
            needs[start] = frame.size + deepest
        return needs.get(start, 0)

    return {each.name: need_of(start, 0) for each, start in zip(library.exports, library.functions)}


class _Known(NamedTuple):
    value: int
    is_address: bool = False
    """The value counts from where the stack pointer was on entry."""


class _Frame:
    """Follows constants and stack addresses through the registers, to see how far the stack grows.

    A large frame is not made by one instruction: its size may be built in a register first, and
    it may be touched page by page, in a loop that compares the stack pointer with its goal.
    """

    def __init__(self) -> None:
        self.size = 0
        self._top = 0
        self._registers: dict[str, _Known] = {}

    def follow(self, mnemonic: str, text: str) -> None:
        target, *sources = text.split(", ")
        if mnemonic == "push":
            self._grow_to(self._top - 8)
        elif text.endswith("]!") and (push := _ARM_PUSH.search(text)):
            self._grow_to(self._top + (_number(push[1]) or 0))
        elif target in _STACK_POINTERS:
            if (known := self._result(mnemonic, target, sources)) and known.is_address:
                self._grow_to(known.value)
        elif target.isalnum() and not mnemonic.startswith("v"):
            if known := self._result(mnemonic, target, sources):
                self._registers[_widened(target)] = known
            else:
                self._registers.pop(_widened(target), None)

    def _grow_to(self, top: int) -> None:
        self._top = top
        self.size = max(self.size, -top)

    def _result(self, mnemonic: str, target: str, sources: list[str]) -> _Known | None:
        match mnemonic, sources:
            case (("mov" | "mv" | "li" | "movabs"), [source]):
                return self._read(source)
            case "cmp", [goal] if target in _STACK_POINTERS:
                return self._read(goal)
            case "and", [*source, mask] if _number(mask) is not None:
                aligned = self._read(source[0] if source else target)
                return aligned if aligned and aligned.is_address else None
            case "lui", [upper]:
                bits = _number(upper) or 0
                return _Known((bits - (bits >> 19 << 20)) << 12)
            case "lea", [address] if match := _X86_ADDRESS.fullmatch(address):
                return self._sum(match[1], match[3], -1 if match[2] == "-" else 1)
            case (("add" | "sub"), [left, right, "lsl #12"]):
                return self._sum(left, right, -4096 if mnemonic == "sub" else 4096)
            case (("add" | "addi" | "addiw" | "addi16sp" | "sub"), [_] | [_, _]):
                left, right = [target, *sources][-2:]
                return self._sum(left, right, -1 if mnemonic == "sub" else 1)
        return None

    def _sum(self, left: str, right: str, factor: int) -> _Known | None:
        base, step = self._read(left), self._read(right)
        if base is None or step is None or step.is_address:
            return None
        return _Known(base.value + factor * step.value, base.is_address)

    def _read(self, operand: str) -> _Known | None:
        if operand in _STACK_POINTERS:
            return _Known(self._top, is_address=True)
        number = _number(operand)
        return self._registers.get(operand) if number is None else _Known(number)


def _number(operand: str) -> int | None:
    match = _NUMBER.fullmatch(operand)
    return int(match[1], 0) if match else None


def _widened(register: str) -> str:
    """Return `rax` for `eax`, since to write the one is to write the other."""
    match = _NARROW_REGISTER.fullmatch(register)
    return (match[2] or f"r{match[1]}") if match else register
