"""Printing that reuses earlier work gives what a first print of a fresh process would."""

import numpy as np
import pytest

from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.ir.attributes import DenseArray
from irscope.ir.dialects import arith, func
from irscope.ir.elements import Elements
from irscope.ir.text.printer import Printer, print_op
from irscope.ir.text.reading import parse_module
from irscope.ir.text.reprinter import Reprinter
from irscope.ir.types import F32, I32, Tensor
from irscope.targets import find_target
from tests.support import CORPUS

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


def test_ops_of_one_form_keep_their_own_values_and_their_braces():
    assert print_op(parse_module(TEXT, "x.mlir")) == TEXT


def test_equal_attributes_that_read_differently_are_told_apart():
    module = parse_module(TEXT, "x.mlir")
    for op, zero in zip(module.walk(arith.AddF), (0.0, -0.0)):
        op.attributes["note"] = DenseArray(F32, (zero,))
    text = print_op(module)
    assert "array<f32: 0.0>" in text and "array<f32: -0.0>" in text


def test_each_kind_of_direct_change_is_seen_and_the_rest_is_kept():
    module = parse_module(TEXT, "x.mlir")
    first, second = module.walk(func.Func)
    add, last = module.walk(arith.AddF)
    printer = Reprinter(module)
    kept = printer.printed(second)
    for change in (
        lambda: add.attributes.update(note="other"),
        lambda: add.attributes.update(renamed=add.attributes.pop("note")),
        lambda: add.set_operands(first.entry.arguments),
        lambda: setattr(last.result, "type", I32),
        lambda: setattr(first.entry.arguments[1], "type", I32),
        lambda: (last.detach(), first.entry.insert(last, add)),
    ):
        before = printer.text
        change()
        printer = Reprinter(module, printer)
        assert before != printer.text == print_op(module)
        assert printer.printed(second) is kept


def test_weights_are_renumbered_in_a_function_that_did_not_change():
    module = parse_module(TEXT, "x.mlir")
    type = Tensor((32,), F32)

    def add_weights(function):
        value = Elements(type, np.arange(32, dtype="f4"), "w")
        function.entry.insert(arith.Constant((), [type], {"value": value}), function.entry.first)

    first, second = module.walk(func.Func)
    add_weights(second)
    earlier = Reprinter(module)
    add_weights(first)
    text = Reprinter(module, earlier).text
    assert text == print_op(module)
    assert text.index("dense_resource<w>") < text.index("dense_resource<w_1>")


@pytest.mark.parametrize("form", ["phi_tiny/onnx", "convnet_jax/stablehlo"])
def test_each_snapshot_of_a_compile_is_what_a_plain_printer_gives(form):
    last = None

    def compare(_phase, _name, module):
        nonlocal last
        last, plain = Reprinter(module, last), Printer()
        plain.op(module)
        assert last.text == plain.text
        assert (last.line_origins, last.op_count) == (plain.line_origins, plain.op_count)

    options = CompileOptions(find_target("znver3"), compile_to="stream")
    compile_source((CORPUS / f"{form}.mlir").read_bytes(), "x.mlir", options, None, compare)
    assert "stream." in last.text


def test_a_function_that_kept_changing_is_kept_once_it_rests():
    module = parse_module(TEXT, "x.mlir")
    first, add = module.walk(func.Func)[0], module.walk(arith.AddF)[0]
    printer = Reprinter(module)
    for note in "abccdeefghhh":
        is_same, before = add.attributes["note"] == note, printer.printed(first)
        add.attributes["note"] = note
        printer = Reprinter(module, printer)
        assert printer.text == print_op(module)
        assert (printer.printed(first) is before) == is_same
