"""A line that was read before gives the op that parsing it would."""

import pytest

from irscope.ir.text import parser
from irscope.ir.text.printer import print_op
from irscope.ir.text.reading import parse_module
from irscope.support.errors import CompileError
from tests.support import CORPUS

TRICKY = """
#map = affine_map<(i) -> (i)>
func.func @main(%a: f32, %b: f32, %n: i32) -> f32 {
  %0 = arith.subf %a, %a : f32
  %1 = arith.subf %b, %a : f32
  %2 = arith.subf %a, %b : f32
  %3 = arith.addf %a, %b {note = "%a"} : f32
  %4 = arith.addf %a, %b {note = "%b"} : f32
  %5 = arith.negf %a {map = #map} : f32 %6 = arith.negf %b : f32
  %7 = arith.negf %a {map = #map} : f32 %8 = arith.negf %b : f32 // %n
  %9 = arith.negf %a : f32 loc("one")
  %10 = arith.negf %b : f32 loc("two")
  %e = tensor.empty() : tensor<4xf32>
  %f = linalg.fill ins(%a : f32) outs(%e : tensor<4xf32>)
  %g = linalg.fill ins(%a : f32) outs(%e : tensor<4xf32>)
    -> tensor<4xf32>
  return %2 : f32
}
#map = affine_map<(i) -> (i + 1)>
func.func @other(%a: f32) {
  %0 = arith.negf %a {map = #map} : f32
  return
}
#map = affine_map<(i) -> (i + 2)>
func.func @third(%a: f32) {
  %0 = arith.negf %a {map = #map} : f32
  return
}
"""
FILES = ["phi_tiny/linalg.mlir", "phi_tiny/onnx.mlir", "bert_tiny/torch.mlir"]


def read(text):
    module = parse_module(text)
    return print_op(module), [op.origins for op in module.walk()]


@pytest.mark.parametrize("name", [None, *FILES, "train_step/stablehlo.mlir"])
def test_it_reads_as_it_would_with_no_memory(name, monkeypatch):
    text = (CORPUS / name).read_text() if name else TRICKY
    found = read(text)
    monkeypatch.setattr(parser, "line_at", lambda *_: None)
    assert found == read(text)


def test_a_repeat_on_a_value_of_another_type_is_refused_at_its_own_line():
    text = TRICKY.replace("%2 = arith.subf %a, %b", "%2 = arith.subf %a, %n")
    with pytest.raises(CompileError, match="i32") as refusal:
        parse_module(text)
    assert refusal.value.at.line == 6


def test_lists_of_types_and_arguments_follow_an_alias_that_is_defined_anew():
    function = """
    func.func @{name}(%x: tensor<2x!t>) {{
      %0 = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>],
          iterator_types = ["parallel"]}}
          outs(%x : tensor<2x!t>) {{
      ^bb0(%old: !t):
        linalg.yield %old : !t
      }} -> tensor<2x!t>
      return
    }}"""
    text = "".join(f"\n!t = {type}{function.format(name=f'on_{type}')}" for type in ("f32", "i8"))
    printed = print_op(parse_module(text))
    assert "^bb0(%arg1: f32)" in printed and "^bb0(%arg1: i8)" in printed
