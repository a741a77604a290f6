"""AMD's code objects and occupancy, held against what LLVM says of the same kernels."""

import itertools
import math
import re
from array import array

import llvmlite.binding as llvm
import pytest

from irscope.targets import GPU_TARGETS, find_target, occupancy
from irscope.vm.executables.amd_code import has_matrix_instructions
from irscope.vm.executables.hip import read_code_object

AMD_TARGETS = [name for name, target in GPU_TARGETS.items() if target.backend == "hip"]
TRIPLE = "amdgcn-amd-amdhsa"


def kernel(name, threads, vectors, scalars, shared_bytes):
    return f"""
@{name}.shared = addrspace(3) global [{shared_bytes} x i8] undef
define amdgpu_kernel void @{name}() "amdgpu-flat-work-group-size"="{threads},{threads}" {{
  store volatile i8 0, ptr addrspace(3) @{name}.shared
  call void asm sideeffect "", "~{{v{vectors - 1}}},~{{s{scalars - 1}}}"()
  ret void
}}"""


def compiled(architecture, text, features=""):
    """The kernels as we read them, and LLVM's assembly with its comments."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine(architecture, features)
    machine.set_asm_verbosity(True)
    text = f'target triple = "{TRIPLE}"\ntarget datalayout = "{machine.target_data}"\n{text}'
    image = machine.emit_object(llvm.parse_assembly(text))
    return read_code_object(image), machine.emit_assembly(llvm.parse_assembly(text))


@pytest.mark.parametrize(
    ("name", "lanes"),
    [*((name, find_target(name).subgroup_size) for name in AMD_TARGETS), ("gfx1100", 64)],
)
def test_occupancy_is_llvms(name, lanes):
    target = find_target(name)
    # LLVM neither rounds shared memory up to its granule nor counts registers by whole workgroups,
    # so these sizes are multiples of every granule, and a workgroup has at most a wave to a SIMD.
    shapes = list(
        itertools.product((1, 4), (30, 65, 100, 170, 256), (20, 102), (2560, 20480, 51200))
    )
    text = "".join(
        kernel(f"k{number}", waves * lanes, *rest) for number, (waves, *rest) in enumerate(shapes)
    )
    kernels, assembly = compiled(name, text, f"+wavefrontsize{lanes}")
    expected = [int(waves) for waves in re.findall(r"; Occupancy: (\d+)", assembly)]
    found, limiters = [], set()
    for (waves, *_), each in zip(shapes, kernels, strict=True):
        used = each.register_usage
        ours = occupancy(
            target,
            waves * lanes,
            each.shared_memory_bytes,
            used.registers,
            scalar_registers=used.scalar_registers,
            subgroup_size=used.subgroup_size,
        )
        found.append(math.ceil(ours.fraction * target.multiprocessor.max_subgroups / 4))
        limiters.add(ours.limited_by)
    assert found == expected
    assert limiters >= {"registers", "shared memory"}
    assert {each.architecture for each in kernels} == {name}


# The words are those of `llvm-mc -show-encoding`.
@pytest.mark.parametrize(
    ("architecture", "move", "matrix_instruction"),
    [
        ("gfx942", 0x7E0002FF, [0xD3CD0004, 0x02023100]),
        ("gfx1100", 0x7E0002FF, [0xCC404021, 0x1C062354]),
    ],
)
def test_a_literal_is_not_taken_for_a_matrix_instruction(architecture, move, matrix_instruction):
    code = array("I", [move, matrix_instruction[0]])
    assert has_matrix_instructions(code, architecture) is False
    assert has_matrix_instructions(code + array("I", matrix_instruction), architecture) is True
    assert has_matrix_instructions(code, "gfx1300") is None
