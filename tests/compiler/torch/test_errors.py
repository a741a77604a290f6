"""What cannot be lowered gets a message that names the op and its line."""

import numpy as np
import pytest

from irscope.support.errors import CompileError
from tests.support import compile_module, load


def error_of(body, result="!t"):
    text = f"""!t = !torch.vtensor<[2,3],f32>
    func.func @main(%x: !t, %n: !torch.int, %flag: !torch.bool) -> {result} {{
      %five = torch.constant.int 5
      {body}
      return %0 : {result}
    }}"""
    with pytest.raises(CompileError) as raised:
        compile_module(text)
    return str(raised.value)


def test_every_unsupported_op_is_listed():
    message = error_of(
        """%0 = torch.aten.unheard_of %x : !t -> !t
        %1 = torch.operator "torch.mine.kernel"(%x) : (!t) -> !t
        %2 = torch.aten.unheard_of %x : !t -> !t"""
    )
    assert "torch.aten.unheard_of (lines 4, 6)" in message
    assert "torch.mine.kernel (line 5)" in message
    assert "--compiler iree" in message


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("%0 = torch.aten.mm %x, %x : !t, !t -> !t", "'torch.aten.mm' needs sizes that match"),
        ("%0 = torch.aten.t %x : !t -> !t", "gives tensor<3x2xf32>, but is declared to give"),
        ("%0 = torch.aten.cumsum %x, %five : !t, !torch.int -> !t", "names axis 5"),
        ("%0 = torch.aten.cumsum %x, %n : !t, !torch.int -> !t", "must be constants"),
        ("%0 = torch.aten.relu %x, %x : !t, !t -> !t", "cannot take these operands"),
        ("%0 = torch.aten.relu %five : !torch.int -> !t", "cannot take these operands"),
        ("%0 = torch.aten.dim %x : !t -> !t", "does not give a tensor"),
        ('%0 = torch.operator "torch.aten.mm"(%x) : (!t) -> !t', "'torch.aten.mm' cannot take"),
        ('%0 = torch.operator "torch.prim.If"(%flag) : (!torch.bool) -> !t', "is not supported"),
    ],
)
def test_operands_that_do_not_fit(body, words):
    message = error_of(body)
    assert message.startswith("test.mlir:4:")
    assert words in message


def test_a_branch_cannot_change_what_is_outside_it():
    message = error_of(
        """%0 = torch.aten.exp %x : !t -> !t
        torch.prim.If %flag -> () {
          %1 = torch.aten.relu_ %0 : !t -> !t
          torch.prim.If.yield
        } else {
          torch.prim.If.yield
        }"""
    )
    assert message.startswith("test.mlir:6:")
    assert "from outside its loop or branch" in message


def test_a_result_needs_its_rank():
    message = error_of("%0 = torch.aten.exp %x : !t -> !torch.vtensor", "!torch.vtensor")
    assert "!torch.vtensor cannot be passed" in message


STRIDED = """!t = !torch.vtensor<[2,2],f32>
func.func @main(%x: !t) -> !torch.vtensor<[2],f32> {{
  %one = torch.constant.int 1
  %two = torch.constant.int 2
  %format = {format}
  %shape = torch.prim.ListConstruct %two : (!torch.int) -> !torch.list<int>
  %strides = torch.prim.ListConstruct %one : (!torch.int) -> !torch.list<int>
  %0 = torch.aten.t %x : !t -> !t
  %1 = torch.aten.clone %0, %format : !t, {type} -> !t
  %2 = torch.aten.neg %1 : !t -> !t
  %3 = torch.aten.as_strided %2, %shape, %strides, %one
      : !t, !torch.list<int>, !torch.list<int>, !torch.int -> !torch.vtensor<[2],f32>
  return %3 : !torch.vtensor<[2],f32>
}}"""


def test_strides_are_refused_where_pytorch_keeps_a_transposed_order():
    with pytest.raises(CompileError, match=r"may not be row-major after 'torch\.aten\.t'"):
        compile_module(STRIDED.format(format="torch.constant.none", type="!torch.none"))
    x = np.array([[1, 2], [3, 4]], np.float32)
    with load(STRIDED.format(format="torch.constant.int 0", type="!torch.int")) as machine:
        np.testing.assert_array_equal(machine.call("main", [x])[0], -x.T.ravel()[1:3])
