"""A fused attention gives what NumPy does, on each back end and for any mask."""

import numpy as np
import pytest
from msgspec.structs import replace

from irscope.compiler.flow.attention import fusing
from irscope.compiler.kernels.structure import kernels_of
from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.emulator import Emulator, Kernel, made_up_launch
from irscope.ir.dialects import math
from irscope.targets import find_target
from irscope.vm.hal.device import open_device
from irscope.vm.machine import Machine
from tests.compiler.attention.programs import LOWEST, Banded, Sdpa, assert_close
from tests.devices.compiling import kernels
from tests.emulator.barriers import hazards_of
from tests.emulator.emulating import emulated
from tests.support import compile_module, run


def check(case, machine):
    """Tries ordinary numbers, and then NaN and infinities that a causal mask would hide."""
    query, key, value, *_ = arrays = case.arrays()
    assert_close(machine.call(None, arrays)[0], case.expected(*arrays), case.element)
    value[..., -1, 3], value[..., 0, 2] = np.nan, np.inf
    query[..., 0, -1, 1], key[..., -1, -2, 0] = np.nan, np.inf
    assert_close(machine.call(None, arrays)[0], case.expected(*arrays), case.element)


def kernel_kinds(text, target="host"):
    module = compile_source(
        text, "test.mlir", CompileOptions(find_target(target), compile_to="flow")
    )
    return [kernel.name.split("_")[3] for kernel in kernels_of(module.ir)]


@pytest.mark.parametrize(
    "case",
    [
        Sdpa(131, 131, "causal"),
        Sdpa(35, 203, "i1", heads=(6, 2), depth=20, columns=9, is_dynamic=True),
        Sdpa(100, 104, "f16", "f16", depth=7, columns=30),
        Sdpa(150, 90, "causal", "bf16"),
        Sdpa(1, 2304, "f32", heads=(9, 3)),
        Banded(150, 1000, -60),
        Banded(150, 1000, -60, hides_nan=True),
        Banded(150, 1000, -60, LOWEST, is_added=True),
        Banded(150, 9, 9, -1.0),
    ],
    ids=str,
)
def test_on_the_cpu(case):
    module = compile_module(case.text)
    assert "attention" in kernels(module)[0].name
    with Machine(module, [open_device("cpu")]) as machine:
        check(case, machine)


def test_a_soft_cap_hides_no_nan_in_a_masked_tile():
    case = Banded(150, 1000, 0, is_added=True, is_capped=True)
    query, key, _ = arrays = case.arrays()
    query[0, 0, 0], key[0, -1, 0] = 0, np.inf
    (found,) = run(case.text, *arrays)
    assert np.isnan(found[0, 0]).all()
    assert_close(found, case.expected(*arrays))


def test_any_length_takes_linear_memory():
    case, peaks = Sdpa(0, 0, "causal", is_dynamic=True), {}
    module = compile_module(case.text)
    for lengths in (3, 0), (0, 3), (1, 70), (4, 49), (100, 100), (1000, 1000):
        sized = replace(case, queries=lengths[0], keys=lengths[1])
        arrays = sized.arrays()
        with Machine(module, [open_device("cpu")]) as machine:
            assert_close(machine.call(None, arrays)[0], sized.expected(*arrays))
            peaks[lengths] = machine.peak_bytes
    assert peaks[1000, 1000] <= 11 * peaks[100, 100]


@pytest.mark.parametrize(
    ("target", "case", "op"),
    [
        ("sm_80", Sdpa(130, 130, "causal", "f16", (2, 1), 24, 20, True), "nvgpu.mma.sync"),
        ("sm_80", Sdpa(64, 70, "i1", "bf16", (1, 1)), "nvgpu.mma.sync"),
        ("ampere", Sdpa(70, 130, "causal", "f16", (1, 1), 16, 80), "gpu.subgroup_mma_compute"),
        ("vulkan-baseline", Banded(100, 1000, -40, LOWEST, is_added=True), "math.fma"),
    ],
    ids=str,
)
def test_for_a_gpu(target, case, op, monkeypatch):
    monkeypatch.setattr(fusing, "MIN_GPU_SCORES", 0)
    machine, made = emulated(case.text, replace(find_target(target), multiprocessor_count=1))
    assert len(made) == 1
    assert op in made[0].text
    check(case, machine)
    assert not hazards_of(made)


def test_masked_tiles_are_skipped():
    def steps_of_first_queries(case):
        _, (made,) = emulated(case.text, find_target("host"))
        kernel = Kernel(made)
        emulator = Emulator(kernel, made_up_launch(kernel), [(0, 0, 0)])
        return sum(isinstance(op, math.Fma) for op in emulator.steps())

    unmasked = steps_of_first_queries(Banded(144, 1000, 1000))
    assert steps_of_first_queries(Banded(144, 1000, 0)) < 0.6 * unmasked
    assert steps_of_first_queries(Banded(144, 1000, 0, is_added=True)) < 0.6 * unmasked


def test_scores_that_are_returned_stay_stored():
    text = Banded(150, 1000, 0).text.replace("return %y :", "return %weights, %y : SCORES,")
    text = text.replace("-> tensor<2x150x16xf32> {", "-> (SCORES, tensor<2x150x16xf32>) {")
    assert "attention" not in kernel_kinds(text.replace("SCORES", "tensor<2x150x150xf32>"))


@pytest.mark.parametrize(
    ("queries", "keys", "is_fused"), [(1024, 1024, True), (128, 128, False), (1, 1 << 21, False)]
)
def test_a_gpu_fuses_many_scores_in_many_rows(queries, keys, is_fused):
    kinds = kernel_kinds(Sdpa(queries, keys, "causal", "f16", (16, 16)).text, "sm_90")
    assert ("attention" in kinds) == is_fused
