"""An alias that is defined anew means the new thing from there on."""

from irscope.ir.text.printer import print_op
from irscope.ir.text.reading import parse_module


def test_types_and_arguments_follow_an_alias_that_is_defined_anew():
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
