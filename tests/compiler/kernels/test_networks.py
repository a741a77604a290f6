"""Convolutional networks give NumPy's results, however their tensors are laid out and padded."""

import numpy as np
import pytest

from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.ir.dialects import flow, memref
from irscope.targets import find_target
from tests.compiler.kernels.networks import Network
from tests.compiler.kernels.test_cpu_schedules import NARROWER
from tests.support import load


def check(network, *results, **options):
    with load(network.text(*results), **options) as machine:
        for found, expected in zip(machine.call("main", [network.input.array]), results):
            np.testing.assert_allclose(found, expected.array, 1e-3, 1e-3)


def kernels(network, result, phase, target="host"):
    options = CompileOptions(find_target(target), compile_to=phase)
    return compile_source(network.text(result), "net.mlir", options).ir.walk(flow.Kernel)


@pytest.mark.parametrize("seed", range(6))
def test_random_network(seed):
    network = Network(seed, (1 + seed % 2, 3, 11 + seed % 5, 9 + seed % 13), dynamic=seed % 3 == 0)
    x = network.convolve(network.input, 16 + 4 * (seed % 4), 3)
    for _ in range(4):
        x = network.random_layer(x)
    result = [x, network.total(x, [2, 3]), network.total(x, [1])][seed // 2 % 3]
    targets = ["host", *NARROWER[::-1], "host"]
    check(network, result, target=find_target(targets[seed % len(targets)]))


def test_a_residual_block_keeps_its_channels_last_and_copies_nothing():
    network = Network(0, (1, 3, 12, 11))
    x = network.tanh(network.convolve(network.input, 24, 3))
    y = network.add(network.convolve(network.pad(x, [1, 1], [1, 1]), 24, 3), x)
    result = network.total(network.pool(network.pad(y, [0, 1], [1, 0], -5.0), 2, 1), [2, 3])
    names = [kernel.name.split("_", 3)[-1] for kernel in kernels(network, result, "flow")]
    assert names[:3] == [
        "conv_10x9x24x3x3x3_f32",
        "conv_10x9x24x3x3x24_f32",
        "pooling_10x9x24x2x2_f32",
    ]
    check(network, result)
    check(network, result, tiles=(("*", (3, 5, 2)),))


def test_long_filters_are_taken_in_blocks_and_fetched_ahead():
    network = Network(0, (1, 600, 7, 7))
    result = network.tanh(network.convolve(network.input, 40, 3))
    assert kernels(network, result, "kernels")[0].walk(memref.Prefetch)
    check(network, result)
