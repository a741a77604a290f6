"""Front ends in the tails of functions and at the ends of types, against their frameworks.

Each element is held to a relative tolerance of its own, so that a tiny result counts in full.
"""

import re

import numpy as np
import pytest

from irscope.support.dtypes import epsilon
from tests.compiler.onnx.test_against_onnxruntime import stored
from tests.compiler.torch.recorded import Call, array, leaves, recorded, tensor
from tests.support import ROOT, load, run

WRONG = ROOT / "tests/data/wrong"


def assert_close(got, wanted):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    if wanted.dtype.kind in "biu":
        np.testing.assert_array_equal(got, wanted)
        return
    ulps = 1 if wanted.itemsize == 2 else 32
    precise = "c16" if wanted.dtype.kind == "c" else "f8"
    np.testing.assert_allclose(
        got.astype(precise), wanted.astype(precise), rtol=ulps * epsilon(wanted.dtype)
    )


def test_pytorch(subtests):
    calls = recorded(ROOT / "tests/data/torch/extremes.jsonl.xz")
    text = "".join(call.function(f"call{n}") for n, call in enumerate(calls))
    with load(text, verify_each=False) as machine:
        for n, call in enumerate(calls):
            with subtests.test(str(call)):
                found = machine.call(f"call{n}", call.arrays)
                for got, result in zip(found, leaves(call.results), strict=True):
                    assert_close(got, array(result))


def test_onnxruntime(subtests):
    text, arrays = stored("extremes")
    with load(text, verify_each=False) as machine:
        for function in re.findall(r"func\.func @(\w+)", text):
            name = function.removesuffix("_dynamic")
            inputs = [each for key, each in arrays.items() if key.startswith(f"{name}.in.")]
            with subtests.test(function):
                assert_close(machine.call(function, inputs)[0], arrays[f"{name}.out.0"])


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize(
    ("name", "inputs", "wanted"),
    [
        ("bitcast_to_i1", [np.int8(64)], [0, 0, 0, 0, 0, 0, 1, 0]),
        ("complex_to_bool", [np.float32([0, 3]), np.float32([5, 0])], [0, 1]),
        (
            "ndtri",
            [np.float32([1e-4, 1e-6, 1e-7, 1e-8, 1e-20])],
            [-3.71902, -4.75342, -5.19934, -5.612, -9.26234],
        ),
        ("integer_mean", [np.full((2, 3), 2**30, "i4")], [[2**30], [2**30]]),
        ("odd_power", [np.full(4, -1, "f4"), np.full(4, 2**24 + 1)], [-1] * 4),
    ],
)
def test_reported_cases(name, inputs, wanted, device):
    for got in run((WRONG / f"{name}.mlir").read_text(), *map(np.asarray, inputs), device=device):
        np.testing.assert_allclose(got, wanted, rtol=2e-6 if got.dtype.kind == "f" else 0)


def test_an_adaptive_pool_whose_positions_pass_32_bits():
    x = np.arange(70_000, dtype="f4").reshape(1, -1)
    starts = np.arange(40_001) * 70_000 // 40_001
    stops = -(np.arange(1, 40_002) * -70_000 // 40_001)
    wanted = ((starts + stops - 1) / 2).astype("f4").reshape(1, -1)
    call = Call("torch.aten.adaptive_avg_pool1d", [tensor(x), [40_001]], [tensor(wanted)])
    assert_close(run(call.function("main"), x)[0], wanted)


def test_a_batch_norm_whose_variance_passes_f16():
    text = """func.func @main(%x: tensor<2x1xf16>, %one: tensor<1xf16>) -> tensor<2x1xf16> {
      %y:3 = "stablehlo.batch_norm_training"(%x, %one, %one)
          {epsilon = 0.0 : f32, feature_index = 1 : i64}
          : (tensor<2x1xf16>, tensor<1xf16>, tensor<1xf16>)
          -> (tensor<2x1xf16>, tensor<1xf16>, tensor<1xf16>)
      return %y#0 : tensor<2x1xf16>
    }"""
    (got,) = run(text, np.float16([[-512], [512]]), np.float16([1]))
    assert got.tolist() == [[0], [2]]
