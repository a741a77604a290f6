"""A kernel writes its own bytes and no others, whatever is left over after its last whole vector.

tools/sweep_lengths.py runs every case. These are one of each kind.
"""

import platform

import ml_dtypes
import numpy as np
import pytest

from irscope.targets import find_target
from irscope.vm.status import Trap
from tests.compiler.backends.conversions import LENGTHS, TYPES, X86_TARGETS, check_lengths
from tests.support import ROOT, run

WRONG = ROOT / "tests/data/wrong"
NARROWING = len(TYPES) - 1
"""The shift that takes each integer to the next narrower one."""
# Under a vector, one lane over, one lane over after a loop, and all lanes but one.
TAILS = [(3, 4), (17, 9), (65, NARROWING), (127, 13)]


def test_a_tail_of_one_lane_leaves_the_next_elements():
    fives, ones = np.full(68, 5, ml_dtypes.bfloat16), np.ones(65, ml_dtypes.bfloat16)
    (got,) = run((WRONG / "tail_store.mlir").read_text(), fives, ones)
    assert got.tolist() == [2] * 65 + [5] * 3


def test_the_tail_of_a_row_leaves_the_next_row():
    ones = np.ones((2048, 129), ml_dtypes.bfloat16)
    (got,) = run((WRONG / "tail_store_rows.mlir").read_text(), ones, ones[:, 0].copy())
    assert (got == 2).all()


def test_every_conversion_with_a_tail_of_one_lane():
    check_lengths([(65, shift) for shift in range(len(TYPES))])


def test_every_dynamic_length():
    check_lengths([(length, NARROWING) for length in LENGTHS], dynamic=True)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="they are x86 processors")
@pytest.mark.parametrize("name", X86_TARGETS)
def test_other_cpu_targets(name):
    target = find_target(name)
    try:
        check_lengths(TAILS[1:], target=target)
        check_lengths([(length, 4) for length in range(1, 35)], dynamic=True, target=target)
    except Trap as trap:
        if trap.rule != "device-mismatch":
            raise
        pytest.skip(trap.message)


@pytest.mark.parametrize("device", ["vulkan", "cuda"])
def test_on_a_gpu(device):
    check_lengths(TAILS, device)
    check_lengths([(length, 4) for length in (*range(1, 10), 257)], device, dynamic=True)
