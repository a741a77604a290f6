"""IREE's kernels compute what NumPy does, and need no IREE to be read.

Each dump is of `iree-compile PROGRAM.mlir --mlir-print-debuginfo --mlir-print-ir-before=PASS`,
where the pass is `iree-convert-to-spirv` for Vulkan (rdna3) and otherwise `strip-debuginfo`.
"""

import tarfile

import numpy as np
import pytest

from irscope.driver.kernels import kernels_of
from irscope.emulator import Emulator, Kernel, emulate
from tests.emulator.emulating import launch_on
from tests.support import ROOT

with tarfile.open(ROOT / "tests/data/kernels/dumps.tar.xz") as archive:
    DUMPS = {each.name[:-4]: archive.extractfile(each).read().decode() for each in archive}


def normal(dtype, count, *shape):
    return list(np.random.default_rng(0).standard_normal((count, *shape)).astype(dtype))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def attention(query, key, value):
    return softmax(query @ key.transpose(0, 2, 1) / 8) @ value


PROGRAMS = {
    "matmul": (normal("f4", 2, 128, 128), np.matmul, "f4", 1e-4),
    "matmul16": (normal("f2", 2, 128, 128), np.matmul, "f4", 1e-4),
    "softmax": (normal("f4", 1, 16, 1024), softmax, "f4", 1e-8),
    "attention": (normal("f2", 3, 2, 128, 64), attention, "f2", 2e-3),
}


@pytest.mark.parametrize("name", DUMPS)
def test_a_dumped_kernel_computes_what_numpy_does(name):
    inputs, function, dtype, tolerance = PROGRAMS[name.partition(".")[0]]
    expected = function(*(each.astype("f8") for each in inputs))
    (ir,), made = kernels_of(DUMPS[name]), np.zeros(expected.shape, dtype)
    emulate(Kernel(ir), launch_on(*inputs, made, grid=ir.grid))
    np.testing.assert_allclose(made, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("softmax.gfx942.3.8", ((256, 1, 1), 64, (16, 1, 1))),
        ("matmul16.gfx1100.3.14", ((128, 1, 1), 32, (2, 1, 1))),
        ("matmul16.vulkan.3.8", ((64, 2, 1), 32, (2, 1, 1))),
    ],
)
def test_the_sizes_are_found_in_whatever_a_release_prints(name, sizes):
    (ir,) = kernels_of(DUMPS[name])
    assert (ir.workgroup_size, ir.subgroup_size, ir.grid) == sizes


def test_each_step_has_its_line_and_its_source():
    kernel = Kernel(*kernels_of(DUMPS["softmax.gfx942.3.14"]))
    launch = launch_on(*np.zeros((2, 16, 1024), "f4"))
    lines, emulator = kernel.ir.text.split("\n"), Emulator(kernel, launch)
    ran = list(emulator.steps())
    assert all(op.known_as.removeprefix("func.") in lines[kernel.lines[op] - 1] for op in ran)
    (power,) = (op for op in ran if op.known_as == "math.exp")
    assert power.origins[0][:2] == ("softmax.mlir", 3)
    assert lines[kernel.lines[power] - 1].lstrip().startswith(f"{kernel.names[power.result]} = ")
    assert (emulator.across_lanes(power.result) == np.ones((1, 256, 4))).all()
