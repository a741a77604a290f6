"""Our GPU schedules compute what NumPy does, also those for a GPU that is not here."""

import numpy as np
import pytest
from msgspec.structs import replace

from irscope.emulator import Kernel, emulate, made_up_launch
from irscope.targets import find_target
from tests.devices import programs
from tests.devices.test_schedules import ONE_KERNEL, sizes
from tests.emulator.emulating import emulated


def check(program, target):
    """Gives the IR of the kernels. They are planned for a small GPU, so that tiles are large."""
    text, arguments, expected = program
    small = replace(find_target(target), multiprocessor_count=1)
    skipped = ONE_KERNEL if small.is_gpu else frozenset()
    machine, kernels = emulated(text, small, skip_passes=skipped)
    (found,) = machine.call(None, arguments)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5 * abs(expected).max())
    for kernel in map(Kernel, kernels):
        emulate(kernel, made_up_launch(kernel), [(0, 0, 0)])
    return "".join(kernel.text for kernel in kernels)


@pytest.mark.parametrize(
    ("target", "formula", "shape", "element", "op"),
    [
        ("sm_80", "mk,kn->mn", "m=200 n=136 k=200", "f16", "nvgpu.device_async_copy"),
        ("sm_80", "km,nk->mn", "m=48 n=40 k=96", "bf16", "nvgpu.mma.sync"),
        ("sm_80", "mk,nk->nm", "m=?37 n=22 k=?75", "f16", "nvgpu.ldmatrix"),
        ("sm_80", "mk,nk->mn", "m=77 n=130 k=50", "f32", "gpu.barrier"),
        ("sm_90", "mk,kn->mn", "m=256 n=256 k=320", "f16", "ptx.wgmma"),
        ("sm_90", "km,nk->nm", "m=250 n=250 k=330", "bf16", "ptx.wgmma"),
        ("rdna3", "km,kn->mn", "m=100 n=136 k=?72", "f16", "gpu.subgroup_mma_compute"),
        ("vulkan-baseline", "mk,nk->mn", "m=9 n=12 k=20", "i64", "gpu.barrier"),
        ("host", "mk,kn->mn", "m=?21 n=40 k=30", "f32", "vector.load"),
    ],
)
def test_contraction(target, formula, shape, element, op):
    assert op in check(programs.contraction(sizes(shape), formula, element, with_bias=True), target)


@pytest.mark.parametrize("target", ["sm_80", "rdna3"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: programs.softmax(sizes("i=?5 j=?777"), "ij", "j"),
        lambda: programs.argmax(sizes("i=3 j=701"), "ogt"),
    ],
)
def test_thread_groups(make, target):
    assert "team" in check(make(), target)
