import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from irscope.ir.skeleton.ops import Position
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.support.origin import Origin
from tests.support import FAULTS, run_tool

TEXT = """\
#map = affine_map<(d0) -> (d0)>
my.func private @g(%x: i32) -> i32
my.func @f(%x: i32) {
  my.br ^bb2
^bb1(%p: i32):
  my.use %late#1, %p {m = #map, s = "%x {"}
^bb2:
  %late:2 = my.call @g(%x) : (i32) -> (i32, tensor<4xf32>) loc(#loc2)
  %r = my.loop %i = %x to %x
      carrying(%y = %late#0) {
    my.yield %i, %y
  } -> i64 loc("f.py":9:1)
}
#loc1 = loc("m.mlir":3:4)
#loc2 = loc("scores"(#loc1))""".splitlines()


def at(line, text):
    return Position(line, TEXT[line].index(text))


@pytest.mark.parametrize(
    ("use", "definition"),
    [
        (at(5, "%late"), at(7, "%late")),
        (at(5, "%p"), at(4, "%p")),
        (at(7, "%x"), at(2, "%x")),
        (at(10, "%i"), at(8, "%i")),
        (at(10, "%y"), at(9, "%y")),
        (at(7, "@g"), at(1, "@g")),
        (at(3, "^bb2"), at(6, "^bb2")),
        (at(5, "#map"), at(0, "#map")),
    ],
)
def test_definitions_and_uses(use, definition):
    skeleton = Skeleton(TEXT)
    assert skeleton.definition(use) == definition
    assert use in skeleton.uses(definition)


def test_types_and_locations():
    skeleton = Skeleton(TEXT)
    call, loop = skeleton.op_at(7), skeleton.op_at(9)
    assert call.result_types == ["i32", "tensor<4xf32>"]
    assert skeleton.origins(call) == (Origin("m.mlir", 3, 4, '"scores"'),)
    assert (loop.result_types, loop.end_line) == (["i64"], 11)
    assert skeleton.origins(loop) == (Origin("f.py", 9, 1),)


@pytest.mark.parametrize("name", ["layer_norm", "carried_state"])
@pytest.mark.parametrize("phase", ["flow", "stream", "hal"])
def test_custom_and_generic_forms_of_irees_ir_agree(name, phase):
    flags = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=vmvx"]
    if phase == "hal":
        flags = ["--iree-hal-target-device=vulkan"]
    custom = run_tool("iree-compile", FAULTS / f"{name}.mlir", f"--compile-to={phase}", *flags)
    generic = run_tool("iree-opt", "--mlir-print-op-generic", stdin=custom)
    names = re.findall(r'"(\w+\.[\w.]+)"\(', generic)
    assert [op.name for op in Skeleton(generic.splitlines()).ops] == names
    for text in (custom, generic):
        ops = Skeleton(text.splitlines()).ops
        assert [use.text for op in ops for use in op.operands if use.value is None] == []
    with_results = [
        [op.name for op in Skeleton(t.splitlines()).ops if op.results] for t in (custom, generic)
    ]
    assert with_results[0] == with_results[1]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(TEXT), st.integers(0, 40), st.integers(0, 70))))
def test_any_shreds_of_text_have_an_outline(shreds):
    lines = [line[start:][:length] for line, start, length in shreds]
    skeleton = Skeleton(lines)
    assert len(skeleton.line_origins()) == len(lines)
    for op in skeleton.ops:
        assert op.line <= op.end_line < len(lines)
        assert isinstance(op.result_types, list)
        skeleton.uses(Position(op.line, 5))


def test_a_weight_is_no_op():
    resources = ["{-#", "  dialect_resources: {", '    layer.0.bias: "0x04000000"', "  }", "#-}"]
    skeleton = Skeleton(["my.first", *resources, "my.second"])
    assert [(op.name, op.end_line) for op in skeleton.ops] == [("my.first", 0), ("my.second", 6)]
