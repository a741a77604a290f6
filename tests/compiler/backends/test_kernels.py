"""Hand-written kernels through each back end: what they compute, and the files that they become."""

import numpy as np
import pytest

from irscope.compiler.backends.llvm import workers
from irscope.support.errors import CompileError
from irscope.targets import find_target
from tests.compiler.backends import kernels
from tests.compiler.backends.running import needs, run, translated

HOST = find_target("host")


def binaries(text, **settings):
    return [kernel.binary.array.tobytes() for kernel in translated(text, HOST, **settings)]


@pytest.mark.parametrize("depth", [0, 1, 50])
def test_loop_with_sums_in_registers(depth):
    random = np.random.default_rng(0)
    a, b = (random.random((50, count), "f4") for count in (kernels.ROWS, kernels.COLUMNS))
    blank = np.ones((kernels.ROWS, kernels.COLUMNS), "f4")
    found = run(kernels.MATMUL_TILE, [a, b, blank], words=(depth, 0))[2]
    np.testing.assert_allclose(found, (a[:depth].T @ b[:depth]).ravel(), rtol=1e-5)


@pytest.mark.parametrize("device", ["cuda", "vulkan"])
def test_shared_memory_and_shuffles(device):
    needs(device)
    x, two = np.arange(128, dtype="f4"), int(np.float32(2).view("u4"))
    found = run(kernels.EXCHANGE, [x, np.zeros_like(x)], [two], (2, 1, 1), device)[1]
    np.testing.assert_array_equal(
        found, x.reshape(2, 64)[:, ::-1].ravel() * 2 + x[np.arange(128) ^ 1]
    )


@pytest.mark.parametrize("device", ["cpu", "cuda", "vulkan"])
@pytest.mark.parametrize("mode", ["native", "emulate"])
def test_masked_and_scattered_accesses(device, mode):
    needs(device)
    x, blank = np.arange(1, 9) * (2**40 + 1), np.full(12, 9)
    _, found = run(kernels.MASKED, [x, blank], words=(3, 0), device=device, i64=mode)
    assert found.tolist() == [x[5], x[3], x[0], 9, x[3], 9, x[2], x[1], x[1:4].sum() - 1, 9, 9, 9]


def test_an_index_past_32_bits_stays_out_of_range():
    needs("vulkan")
    _, found = run(kernels.MASKED, [np.arange(8), np.full(12, 9)], words=(1, 1), device="vulkan")
    assert found[3] != 9


def test_the_cache_spares_llvm(monkeypatch):
    text = kernels.filler("first", 3)
    made = binaries(text, cache=True)
    monkeypatch.setattr(workers, "run", None)
    assert binaries(text.replace("first", "renamed"), cache=True) == made


def test_workers_make_the_same_code(monkeypatch):
    text = "".join(kernels.filler(f"kernel{number}", number) for number in range(40))
    alone = binaries(text)
    monkeypatch.setattr(workers, "_worker_count", lambda jobs: 1)
    assert binaries(text) == alone


@pytest.mark.parametrize(
    ("target", "suffixes"), [("host", "ll s"), ("sm_80", "ll ptx"), ("rdna2", "spv")]
)
def test_dumped_files(tmp_path, target, suffixes):
    translated(kernels.filler("fill", 1), find_target(target), dump_kernels=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        f"fill.{x}" for x in suffixes.split()
    ]


def test_a_name_that_a_device_cannot_take():
    with pytest.raises(CompileError, match="plain identifier"):
        binaries(kernels.filler('"a b"', 1))
