import numpy as np
import pytest

from irscope.support.errors import CompileError, IrscopeError
from tests.compiler.stablehlo.stored import CASES
from tests.support import compile_module, run

X = "tensor<2x3xf32>"


def program(*lines):
    return "\n".join([f"func.func @main(%x: {X}, %i: tensor<2x3xi32>) {{", *lines, "return }"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"stablehlo.add %x : {X}", "needs 2 operands, not 1"),
        (f"stablehlo.add %x, %i : ({X}, tensor<2x3xi32>) -> {X}", "one type, not f32 and i32"),
        (f"stablehlo.reshape %x : ({X}) -> f32", "works on tensors, not on f32"),
        (f"stablehlo.popcnt %x : {X}", "does not work on f32"),
        (f"stablehlo.reshape %x : ({X}) -> tensor<7xf32>", "cannot reshape tensor<2x3xf32> to [7]"),
        (
            f"stablehlo.transpose %x, dims = [1, 0] : ({X}) -> {X}",
            f"gives tensor<3x2xf32>, not {X}",
        ),
        (f"stablehlo.transpose %x, dims = [0, 2] : ({X}) -> {X}", "names axis 2"),
        (f"stablehlo.transpose %x, order = [0, 1] : ({X}) -> {X}", "has no 'order'"),
        (f"stablehlo.slice %x [0:2, 1:4] : ({X}) -> {X}", "not within axis 1"),
        (
            f"stablehlo.dot_general %x, %x, contracting_dims = [1] x [0] : ({X}, {X}) -> {X}",
            "has 3 and 2",
        ),
        (
            f"stablehlo.dot_general %x, %x, contracting_dims = [5] x [0] : ({X}, {X}) -> {X}",
            "attributes that do not fit",
        ),
        (f"stablehlo.custom_call @Qr(%x, %x) : ({X}, {X}) -> {X}", "that it does not take"),
    ],
)
def test_a_malformed_op_is_named_with_its_line(line, message):
    with pytest.raises(CompileError) as caught:
        compile_module(program(f"%0 = {line}"))
    assert message in caught.value.message
    assert caught.value.message.startswith(f"'{line.split()[0]}")
    assert caught.value.at.line == 2


def test_unknown_custom_calls_are_listed_together():
    lines = (f"stablehlo.custom_call @{name}(%x) : ({X}) -> ()" for name in ("one", "two", "one"))
    with pytest.raises(CompileError) as caught:
        compile_module(program(*lines))
    assert "@one (lines 2, 4)" in caught.value.message
    assert "@two (line 3)" in caught.value.message
    assert "--compiler iree" in caught.value.hint


def test_a_tuple_may_not_pass_through_another_dialect():
    pair = f"tuple<{X}>"
    lines = f"%0 = stablehlo.tuple %x : {pair}", f"cf.br ^next(%0 : {pair})", f"^next(%1: {pair}):"
    with pytest.raises(CompileError, match=r"'cf\.br' cannot take a tuple"):
        compile_module(program(*lines))


def test_collectives_are_not_supported():
    with pytest.raises(CompileError, match=r"'stablehlo\.all_gather' is not supported"):
        compile_module(program(f'%0 = "stablehlo.all_gather"(%x) : ({X}) -> {X}'))


def test_dynamic_sizes_that_differ_stop_the_program():
    text = """func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
      %0 = stablehlo.add %x, %y : tensor<?xf32>
      return %0 : tensor<?xf32>
    }"""
    with pytest.raises(IrscopeError, match="sizes of the operands do not match"):
        run(text, np.ones(3, "f4"), np.ones(2, "f4"))


def test_jaxs_shape_assertions_hold_at_run_time():
    (case,) = (case for case in CASES if str(case) == "symbolic.windows")
    with pytest.raises(IrscopeError, match="Expected value >= 1 for dimension variable 'n'"):
        run(case.text, np.ones((2, 3, 4), "f4"), case.arrays("in")[1])
