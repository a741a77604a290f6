from pathlib import Path

import numpy as np
import pytest

from tests.compiler.stablehlo.stored import assert_same
from tests.support import load, run

PROGRAMS = Path(__file__).with_name("programs.mlir")
RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.normal(size=shape).astype("f4")


def batch_norm(x, scale, offset, gradient):
    def normalized(x):
        return (x - x.mean(0)) / np.sqrt(x.var(0) + 0.25)

    def slope(nudge):
        change = normalized(x + 1e-6 * nudge) - normalized(x - 1e-6 * nudge)
        return (change * scale * gradient).sum() / 2e-6

    result = normalized(x) * scale + offset
    of_x = np.array([slope(nudge.reshape(x.shape)) for nudge in np.eye(x.size)], "f4")
    return result, result, of_x.reshape(x.shape), (gradient * normalized(x)).sum(0), gradient.sum(0)


def sizes_from_data(x, sizes):
    whole = np.broadcast_to(x, sizes)
    padded = np.full(3 * sizes - 1, 9, "f4")
    padded[: 2 * sizes[0] : 2, : 2 * sizes[1] : 2] = whole
    return whole, padded[sizes[0] + 2 :, sizes[1] - 3 :], whole[:2]


def complex_bits(z):
    other = np.array([1 + 2j, -1j, 3], "c8")
    return z.view("f4").reshape(3, 2), z * other, z < other


EXPECTED = {
    "map": (lambda x, y: [x * x < y], floats(3, 4), floats(3, 4)),
    "products": (
        lambda x, y: [x @ y, (x * y).T, x.sum(0), np.stack([y, y])],
        floats(3, 4),
        floats(4),
    ),
    "batch_norm": (batch_norm, floats(5, 3), floats(3), floats(3), floats(5, 3)),
    "tuples": (lambda x, c: [-x, np.array(0, "u4")], floats(4), np.array(True)),
    "old_mhlo": (lambda x, i: [x[i], x @ x.T, 8 * x.T], floats(3, 4), np.array([2, 0], "i4")),
    "only_mhlo": (
        lambda x: [np.sinh(np.sort(x)[:, :2]), np.argsort(x)[:, :2].astype("i4")],
        floats(3, 4),
    ),
    "broadcasting": (
        lambda x, y, z: [x - y, x > z[:, None], np.full_like(x, 2.5)],
        floats(3, 1),
        floats(5),
        floats(3),
    ),
    "sizes_from_data": (sizes_from_data, floats(1, 4), np.array([3, 4], "i4")),
    "growing": (lambda x: [np.tile(x, 4)], floats(3)),
    "index_select": (
        lambda x, i: [np.take_along_axis(x, i[..., None], 1)],
        floats(2, 5, 3),
        RNG.integers(0, 5, (2, 4), "i4"),
    ),
    "reversed_window": (
        lambda x, w: [np.convolve(x[0, 0], w[0, 0])[None, None]],
        floats(1, 1, 8),
        floats(1, 1, 3),
    ),
    "wider_sum": (lambda x: [x.sum(dtype="u4")], RNG.integers(0, 256, 300, "u1")),
    "complex_bits": (complex_bits, floats(6).view("c8")),
    "unordered_sort": (lambda x: [np.sort(x)[::-1]], RNG.integers(0, 9, 100, "i4")),
    "classify": (
        lambda x: [np.isinf(x), np.isneginf(x), np.isposinf(x), 1 / (1 + np.exp(-x))],
        np.array([np.inf, -np.inf, np.nan, 1], "f4"),
    ),
    "tensorflow": (lambda x, y: [np.sort(3 * (x + y))[:, :-3:-1]], floats(3, 1), floats(5)),
    "sharded": (lambda x: [np.tan(x)], floats(4)),
}


@pytest.fixture(scope="module", params=["cpu", "vulkan", "cuda"])
def machine(request):
    with load(PROGRAMS.read_text(), request.param) as loaded:
        yield loaded


@pytest.mark.parametrize("name", EXPECTED)
def test_function(machine, name):
    expect, *inputs = EXPECTED[name]
    for result, wanted in zip(machine.call(name, inputs), expect(*inputs), strict=True):
        assert_same(result, wanted)


def test_rng_follows_its_distributions_and_moves_on(machine):
    uniform, normal, integers = machine.call("random", [])
    assert uniform.min() >= 2 and uniform.max() < 5
    np.testing.assert_allclose(np.quantile(uniform, [0.1, 0.5, 0.9]), [2.3, 3.5, 4.7], atol=0.1)
    np.testing.assert_allclose([normal.mean(), normal.std()], [2, 5], atol=0.3)
    np.testing.assert_allclose(np.bincount(integers + 2), [800] * 5, atol=100)
    again = machine.call("random", [])[0]
    assert abs(np.corrcoef([uniform, normal, again])[0, 1:]).max() < 0.06


@pytest.mark.parametrize("k", [1, 7])
def test_top_k_is_in_total_order(k):
    """The order is that of `jax.lax.top_k`."""
    x = np.float32([np.inf, np.nan, -np.nan, -np.inf, 3, 0.0, -0.0])
    types = f"tensor<{k}xf32>, tensor<{k}xi32>"
    text = f"""func.func @main(%x: tensor<7xf32>) -> ({types}) {{
      %values, %places = chlo.top_k(%x, k = {k}) : tensor<7xf32> -> ({types})
      return %values, %places : {types}
    }}"""
    values, places = run(text, x)
    assert places.tolist() == [1, 0, 4, 5, 6, 3, 2][:k]
    assert values.tobytes() == x[places].tobytes()
