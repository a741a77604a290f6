"""Holds a library's machine code against what this CPU can execute, before any of it runs.

No module says which instruction set extensions its kernels use, so they are read from the code.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from irscope.targets import Target
from irscope.vm.executables import elf
from irscope.vm.status import Status, Trap

if TYPE_CHECKING:
    from iced_x86 import Instruction

_LLVM_NAMES = {"bmi1": "bmi", "cmpxchg16b": "cx16", "pclmulqdq": "pclmul"}
"""Where the decoder's name for an extension and LLVM's differ in more than punctuation."""
_NEWER_THAN_DECODER = ("egpr", "avx10.2")
"""APX and AVX10.2. Their instructions decode as invalid."""


def require_features(library: elf.Library, host: Target) -> None:
    """Raise `device-mismatch` if a kernel would stop at an instruction that `host` lacks."""
    if library.machine != host.machine:
        raise _mismatch(
            f"the module's kernels are for {library.machine}, and this CPU is {host.machine}",
            [library.machine],
            host,
        )
    if host.machine == "x86_64" and (missing := _missing_features(library, host)):
        raise _mismatch(
            f"the module's kernels need {', '.join(missing)}, which this CPU "
            f"({host.architecture}) lacks",
            missing,
            host,
        )


def _mismatch(message: str, needs: list[str], host: Target) -> Trap:
    return Trap(
        Status.INCOMPATIBLE,
        message,
        rule="device-mismatch",
        hint="compile it for this CPU, with --target host; --device sim follows it without kernels",
        needs=needs,
        device=host.architecture,
    )


def _missing_features(library: elf.Library, host: Target) -> list[str]:
    """Return LLVM's names of the extensions that the code uses and the host is known to lack."""
    from iced_x86 import CpuidFeature, Mnemonic

    flags = host.features.split(",")
    lacking = {_plain(flag[1:]): flag[1:] for flag in flags if flag.startswith("-")}
    names = {number: name for name, number in vars(CpuidFeature).items() if name.isupper()}
    used: set[str] = set()
    for instruction in {each.code: each for each in _reachable(library)}.values():
        if instruction.is_invalid:
            if not any(f"+{name}" in flags for name in _NEWER_THAN_DECODER):
                return ["APX or AVX10.2"]
        # Compilers use `tzcnt` for any processor, since older ones run it as `bsf`.
        elif instruction.mnemonic != Mnemonic.TZCNT:
            used.update(_plain(names[number]) for number in instruction.cpuid_features())
    # LLVM no longer asks for the extensions of the Xeon Phi, which no other processor has.
    if host.architecture not in ("knl", "knm"):
        lacking |= {name: name for name in ("avx512er", "avx512pf")}
    return sorted(lacking[name] for name in used & lacking.keys())


def _plain(name: str) -> str:
    letters = "".join(filter(str.isalnum, name.lower()))
    return _LLVM_NAMES.get(letters, letters)


def _reachable(library: elf.Library) -> Iterator["Instruction"]:
    """Yield the instructions that the kernels reach by direct jumps and calls.

    Calls through pointers are left out on purpose. IREE's microkernels hold a routine for each
    extension, and choose among them by what the processor has.
    """
    from iced_x86 import Decoder, FlowControl

    goes_on = FlowControl.CONDITIONAL_BRANCH, FlowControl.CALL, FlowControl.INDIRECT_CALL
    for segment in (each for each in library.segments if each.flags & elf.EXECUTE):
        decoder = Decoder(64, bytes(segment.data))
        starts, seen = list(library.functions), set[int]()
        while starts:
            start = starts.pop()
            if start in seen or not 0 <= start - segment.address < len(segment.data):
                continue
            seen.add(start)
            decoder.position, decoder.ip = start - segment.address, start
            for instruction in decoder:
                yield instruction
                if (flow := instruction.flow_control) != FlowControl.NEXT:
                    if target := instruction.near_branch_target:
                        starts.append(target)
                    if flow in goes_on:
                        starts.append(instruction.next_ip)
                    break
