"""Each op gives the results that tools/onnx_cases stored, with static and with dynamic sizes."""

import re
from functools import cache

import numpy as np
import pytest

from irscope.compiler.frontends.onnx import supported_ops
from tests.support import ROOT, load, slow_unless

GROUPS = sorted(path.stem for path in (ROOT / "tests/data/onnx").glob("*.npz"))
ON_GPUS = ["control", "indexing", "quantized"]
RANDOM = r"Random|Bernoulli|Multinomial"


@cache
def stored(group):
    with np.load(ROOT / f"tests/data/onnx/{group}.npz") as file:
        arrays = dict(file)
    return arrays.pop("text").tobytes().decode(), arrays


def check(machine, function, arrays):
    name = function.removesuffix("_dynamic")
    inputs, outputs = (
        [array for key, array in arrays.items() if key.startswith(f"{name}.{side}.")]
        for side in ("in", "out")
    )
    for got, wanted in zip(machine.call(function, inputs), outputs, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        tolerance = {"float16": 4e-3, "float32": 2e-5}.get(wanted.dtype.name, 0)
        if tolerance:
            np.testing.assert_allclose(got, wanted, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("group", "device"),
    [slow_unless(group in ON_GPUS, group, "cpu") for group in GROUPS]
    + [pytest.param(group, "vulkan", marks=pytest.mark.slow) for group in ON_GPUS]
    + [(group, "cuda") for group in GROUPS],
)
def test_results(group, device, subtests):
    text, arrays = stored(group)
    with load(text, device, verify_each=device == "cpu") as machine:
        for function in re.findall(r"func\.func @(\w+)", text):
            with subtests.test(function):
                check(machine, function, arrays)


def test_every_op_has_a_case():
    """Random ops have tests of their own, and the importer expands one op into others."""
    used = {name for group in GROUPS for name in re.findall(r"onnx\.[A-Z]\w+", stored(group)[0])}
    left = {name for name in supported_ops() if not re.search(RANDOM, name)} - used
    assert left <= {"onnx.MeanVarianceNormalization"}
