"""Attributes that are easy to print wrongly: braces in strings, and the two zeros."""

from irscope.ir.attributes import DenseArray
from irscope.ir.dialects import arith
from irscope.ir.text.printer import print_op
from irscope.ir.text.reading import parse_module
from irscope.ir.types import F32

TEXT = """module {
  func.func @first(%arg0: f32, %arg1: f32) -> f32 {
    %0 = arith.addf %arg0, %arg0 {note = "{0} {}"} : f32
    %1 = arith.addf %arg1, %0 {note = "{0} {}"} : f32
    return %1 : f32
  }
  func.func @second() -> f32 {
    %cst = arith.constant 0.0 : f32
    %cst_1 = arith.constant -0.0 : f32
    return %cst_1 : f32
  }
}
"""


def test_ops_keep_their_values_and_their_braces():
    assert print_op(parse_module(TEXT, "x.mlir")) == TEXT


def test_equal_attributes_that_read_differently_are_told_apart():
    module = parse_module(TEXT, "x.mlir")
    for op, zero in zip(module.walk(arith.AddF), (0.0, -0.0)):
        op.attributes["note"] = DenseArray(F32, (zero,))
    text = print_op(module)
    assert "array<f32: 0.0>" in text and "array<f32: -0.0>" in text
