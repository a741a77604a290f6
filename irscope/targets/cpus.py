"""CPU targets, described by LLVM itself so that no table of processors can go stale."""

import platform
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from irscope.support.errors import UsageError
from irscope.targets.target import KIB, Target

# llvmlite cannot list processors or their features, and LLVM ends the process on a processor that
# it cannot use. So a child process compiles the widest multiply-add, and we read what comes out.
_PROBE = """
import sys, llvmlite.binding as llvm
llvm.initialize_native_target(); llvm.initialize_native_asmprinter()
machine = llvm.Target.from_default_triple().create_target_machine(cpu=sys.argv[1])
if sys.argv[1] != "help":
    print(machine.emit_assembly(llvm.parse_assembly('''
    define void @probe(ptr %p) {
      %x = load <16 x float>, ptr %p
      %y = call <16 x float> @llvm.fmuladd(<16 x float> %x, <16 x float> %x, <16 x float> %x)
      store <16 x float> %y, ptr %p
      ret void
    }''')))
"""


@cache
def host_target() -> Target:
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features()
    target = _cpu(
        "host",
        vector_bits=_vector_bits(features.get("avx512f", False), features.get("avx", False)),
        has_fma=features.get("fma", True),
    )
    return replace(
        target,
        architecture=llvm.get_host_cpu_name(),
        features=features.flatten(),
        cache_bytes=_host_caches(),
    )


@cache
def named_cpu_target(name: str) -> Target:
    assembly = _probe(name).stdout
    if "probe" not in assembly:
        raise UsageError(f"{name} cannot run 64-bit code", hint="try --target host")
    return _cpu(
        name,
        vector_bits=_vector_bits("zmm" in assembly, "ymm" in assembly),
        # AMD's FMA4 does not count: its first processor lacks F16C, which FMA is taken to imply.
        has_fma=("fmadd" in assembly and "vfmaddps" not in assembly) or "fmla" in assembly,
    )


@cache
def cpu_names() -> tuple[str, ...]:
    """Return the processors that LLVM knows for this machine's instruction set."""
    return tuple(re.findall(r"^\s+(\S+)\s+- Select the \S+ processor", _probe("help").stderr, re.M))


def _vector_bits(has_avx512: bool, has_avx: bool) -> int:
    if has_avx512:
        return 512
    return 256 if has_avx else 128


def _cpu(name: str, *, vector_bits: int, has_fma: bool) -> Target:
    machine = platform.machine().lower()
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    return Target(
        name=name,
        backend="cpu",
        architecture=name,
        machine=machine,
        vector_bits=vector_bits,
        vector_registers=32 if vector_bits == 512 or machine == "aarch64" else 16,
        has_fma=has_fma,
        # The widths of the fields that an executable library is called with, and what IREE's
        # runtime accepts in them.
        max_workgroup_count=(2**32 - 1, 2**32 - 1, 2**16 - 1),
        max_bindings=64,
        max_constant_words=64,
    )


def _probe(cpu: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-c", _PROBE, cpu], capture_output=True, text=True)


def _host_caches() -> tuple[int, ...]:
    try:
        return tuple(
            int((level / "size").read_text().strip().removesuffix("K")) * KIB
            for level in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"))
            if (level / "type").read_text().strip() != "Instruction"
        )
    except (OSError, ValueError):
        return ()
