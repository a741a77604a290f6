"""StableHLO's check ops and custom calls pass and fail where its interpreter's do."""

from contextlib import nullcontext

import numpy as np
import pytest

from irscope.support.errors import IrscopeError
from tests.support import load, run

T = "tensor<2xf32>"
ONE = np.float32(1)
ULP = np.spacing(ONE)
TINY = np.float32(1e-45)


def custom_call(name, result="()"):
    return f"stablehlo.custom_call @check.{name}(%a, %b) : ({T}, {T}) -> {result}"


@pytest.mark.parametrize(
    ("line", "expected", "passing", "failing"),
    [
        (custom_call("expect_eq"), 1, [1], [ONE + ULP, np.nan]),
        (custom_call("expect_almost_eq"), 1, [1.0009], [1.0011, np.nan]),
        ("%r = " + custom_call("eq", "tensor<i1>"), 1, [1.00009], [1.00011]),
        (custom_call("expect_close"), 1, [1, ONE + 3 * ULP], [ONE + 4 * ULP, -1, np.nan]),
        (custom_call("expect_close"), TINY, [-2 * TINY, -0.0], [-3 * TINY]),
        (custom_call("expect_close"), np.inf, [np.inf], [np.finfo("f4").max, -np.inf]),
        (custom_call("expect_close"), np.nan, [-np.nan], [np.inf]),
        (f"check.expect_eq %a, %b : {T}", 2, [2], [3]),
        (f"check.expect_eq_const %a, dense<[0.0, 2.0]> : {T}", 2, [2], [3]),
        (f"check.expect_almost_eq %a, %b, tolerance = 0.1 : {T}", 2, [2.09], [2.11]),
        (
            f"check.expect_almost_eq_const %a, dense<[0., 2.]> : {T} {{tolerance = 0.5}}",
            2,
            [2.4],
            [2.6],
        ),
        (
            f"check.expect_close %a, %b, max_ulp_difference = 1 : {T}, {T}",
            1,
            [ONE + ULP],
            [ONE + 2 * ULP],
        ),
    ],
)
def test_each_holds_to_its_own_tolerance(line, expected, passing, failing):
    with load(f"func.func @main(%a: {T}, %b: {T}) {{\n{line}\nreturn\n}}") as machine:

        def check(actual):
            return machine.call("main", [np.float32([0, actual]), np.float32([0, expected])])

        for actual in passing:
            assert check(actual) == []
        for actual in failing:
            with pytest.raises(IrscopeError, match=r"1 of 2 elements are wrong; \[1\]"):
                check(actual)


@pytest.mark.parametrize(("expected", "passes"), [(-2, True), (2, False)])
def test_integers_narrower_than_a_byte(expected, passes):
    text = f"""func.func @main() {{
      %x = stablehlo.constant dense<[7, 1]> : tensor<2xi4>
      %y = stablehlo.add %x, %x : tensor<2xi4>
      check.expect_eq_const %y, dense<[{expected}, 2]> : tensor<2xi4>
      return
    }}"""
    with nullcontext() if passes else pytest.raises(IrscopeError, match="is -2, not 2"):
        assert run(text) == []
