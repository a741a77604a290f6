"""Quantized tensors, against the specification's formulas in NumPy."""

import numpy as np
import pytest

from irscope.ir.text.printer import print_op
from irscope.ir.text.reading import parse_module
from irscope.support.errors import CompileError
from tests.support import compile_module, run

X = np.float32([[-9, -0.25, 0.25], [0.75, 3.1, 90]])
REAL = "tensor<2x3xf32>"


def quantized(x, scale, zero_point, lowest=-128, highest=127):
    return np.rint(np.clip(x / np.float32(scale) + np.float32(zero_point), lowest, highest))


def function(argument, result, *lines):
    return "\n".join(
        [f"func.func @main(%x: {argument}) -> {result} {{", *lines, f"return %y : {result}", "}"]
    )


@pytest.mark.parametrize(
    ("element", "wanted"),
    [
        ("i8:f32, 0.5:-3", quantized(X, 0.5, -3).astype("i1")),
        ("u8<1:200>:f32, 0.25:4", quantized(X, 0.25, 4, 1, 200).astype("u1")),
        ("i8:f32:0, {0.5:1, 2.0}", quantized(X, [[0.5], [2]], [[1], [0]]).astype("i1")),
        ("i8:f32:1, {1.0, 0.125:2, 4.0:-1}", quantized(X, [1, 0.125, 4], [0, 2, -1]).astype("i1")),
    ],
)
def test_quantizing_gives_the_stored_integers(element, wanted):
    type = f"tensor<2x3x!quant.uniform<{element}>>"
    text = function(REAL, type, f"%y = stablehlo.uniform_quantize %x : ({REAL}) -> {type}")
    for spelling in text, print_op(parse_module(text)):
        np.testing.assert_array_equal(run(spelling, X)[0], wanted, strict=True)


def test_arithmetic_is_on_what_the_integers_stand_for():
    a, b = (f"tensor<3x!quant.uniform<i8:f32, {each}>>" for each in ("0.5:2", "0.25:-7"))
    text = function(
        a,
        b,
        f'%c = "stablehlo.constant"() {{value = dense<[4, 0, 3]> : tensor<3xi8>}} : () -> {a}',
        f"%y = stablehlo.multiply %x, %c : ({a}, {a}) -> {b}",
    )
    x = np.int8([5, 120, -9])
    product = (x - 2.0) * 0.5 * (np.array([4, 0, 3]) - 2) * 0.5
    for spelling in text, print_op(parse_module(text)):
        np.testing.assert_array_equal(run(spelling, x)[0], quantized(product, 0.25, -7))


def test_moving_elements_keeps_integers_that_a_float_would_round():
    type = "tensor<2x!quant.uniform<i32:f32, 0.1>>"
    text = function(type, type, f"%y = stablehlo.reverse %x, dims = [0] : {type}")
    assert run(text, np.int32([2**24 + 1, 7]))[0].tolist() == [7, 2**24 + 1]


def test_a_reduction_is_refused():
    one, many = (f"tensor<{shape}!quant.uniform<i8:f32, 0.5:3>>" for shape in ("", "4x"))
    text = function(
        many,
        one,
        f'%c = "stablehlo.constant"() {{value = dense<3> : tensor<i8>}} : () -> {one}',
        "%y = stablehlo.reduce(%x init: %c) applies stablehlo.add across dimensions = [0]",
        f"  : ({many}, {one}) -> {one}",
    )
    with pytest.raises(CompileError, match="dequantize them first"):
        compile_module(text)
