"""The table of targets, their lookup, and occupancy."""

import pytest

from irscope.support.errors import UsageError
from irscope.targets import find_target, occupancy


@pytest.mark.parametrize(
    ("name", "shared_bytes"),
    [
        ("sm_70", 98304),
        ("sm_75", 65536),
        ("sm_80", 166912),
        ("sm_86", 101376),
        ("sm_89", 101376),
        ("sm_90", 232448),
        ("rdna2", 65536),
        ("ampere", 49152),
        ("vulkan-baseline", 16384),
    ],
)
def test_shared_memory_is_what_the_hardware_has(name, shared_bytes):
    assert find_target(name).max_shared_memory_bytes == shared_bytes


def test_the_host_is_described_by_llvm():
    import llvmlite.binding as llvm

    assert find_target("host").architecture == llvm.get_host_cpu_name()


@pytest.mark.skipif(find_target("host").machine != "x86_64", reason="these are x86 processors")
def test_named_cpus_have_their_own_vectors():
    found = [find_target(name) for name in ("x86-64", "haswell", "znver4")]
    assert [(cpu.vector_bits, cpu.vector_registers, cpu.has_fma) for cpu in found] == [
        (128, 16, False),
        (256, 16, True),
        (512, 32, True),
    ]
    with pytest.raises(UsageError, match="64-bit"):
        find_target("i386")


@pytest.mark.parametrize(("typed", "meant"), [("sm90", "sm_90"), ("RDNA2", "rdna2")])
def test_a_near_miss_is_corrected(typed, meant):
    with pytest.raises(UsageError, match=f"did you mean {meant}"):
        find_target(typed)


# The counts are those of cudaOccMaxActiveBlocksPerMultiprocessor in CUDA 13's cuda_occupancy.h.
@pytest.mark.parametrize(
    ("name", "threads", "shared_bytes", "registers", "workgroups", "limited_by"),
    [
        ("sm_70", 96, 5000, 37, 16, "registers"),
        ("sm_75", 256, 0, 16, 4, "threads"),
        ("sm_80", 32, 5000, 16, 27, "shared memory"),
        ("sm_86", 256, 33000, 37, 3, "shared memory"),
        ("sm_89", 32, 0, 16, 24, "workgroups"),
        ("sm_90", 256, 49152, 128, 2, "registers"),
        ("sm_90", 1000, 0, 128, 0, "registers"),
        ("sm_100", 128, 76000, 32, 3, "shared memory"),
        ("sm_120", 32, 0, 16, 24, "workgroups"),
        ("sm_120", 128, 34000, 32, 2, "shared memory"),
    ],
)
def test_occupancy(name, threads, shared_bytes, registers, workgroups, limited_by):
    found = occupancy(find_target(name), threads, shared_bytes, registers)
    assert (found.workgroups, found.limited_by) == (workgroups, limited_by)


def test_occupancy_is_unknown_for_vulkan():
    assert occupancy(find_target("rdna2"), 64, 0) is None
