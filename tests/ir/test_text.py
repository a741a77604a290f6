"""MLIR's own parser and printer, as IREE ships them, say what a text means."""

import io
import re

import pytest

from irscope.ir.text.printer import Printer
from irscope.ir.text.reading import parse_module
from irscope.support.errors import CompileError
from tests.compiler.linalg import test_loops_and_points
from tests.support import FAULTS, cases, missing

# The others use ops of IREE's runtime, which only its own compiler takes.
PROGRAMS = [case.path("linalg") for case in cases("linalg")] + [
    path
    for path in sorted(FAULTS.glob("*.mlir"))
    if not re.search(r"\bhal\.[fd]", path.read_text())
]


def in_generic_form(text):
    try:
        from iree.compiler import ir
    except ImportError:
        missing("IREE")
    with ir.Context():
        return ir.Module.parse(text).operation.get_asm(print_generic_op_form=True)


def with_weights(module):
    printer, resources = Printer(), io.StringIO()
    printer.op(module)
    printer.write_resources(resources)
    return printer.text + resources.getvalue()


def without_weights(text):
    """MLIR takes a convolution's strides as a vector or as a tensor."""
    text = text.replace("vector<2xi64>", "tensor<2xi64>")
    return re.sub(
        r'dense_resource<[^>]*>|dense<("0x\w*"|\[[^>]*\])>', "WEIGHTS", text.split("{-#")[0].strip()
    )


TEXTS = {f"{path.parent.name}/{path.stem}": path.read_text() for path in PROGRAMS}
TEXTS["loops_and_points"] = "".join(case.text for case in test_loops_and_points.CASES)


@pytest.mark.parametrize("name", TEXTS)
def test_what_we_print_is_what_mlir_read(name):
    original = TEXTS[name]
    generic = in_generic_form(original)
    for form in (original, generic):
        printed = in_generic_form(with_weights(parse_module(form)))
        assert without_weights(printed).splitlines() == without_weights(generic).splitlines()


FUNCTION = "func.func @f(%x: f32, %n: i32) -> f32 {{\n  {}\n  return %y : f32\n}}"


@pytest.mark.parametrize(
    ("line", "message", "hint"),
    [
        ("%y = arith.addf %x %x : f32", "expected ','", "arith.addf is written"),
        ("%y = arith.addf %x, %z : f32", "%z is not defined", "spelling"),
        ("%y = arith.addf %x, %n : f32", "to be f32, not i32", None),
        ("%y = arith.adf %x, %x : f32", "arith.adf", "arith.addf"),
        ("%y = arith.addi %x, %x : f32", "works on integer types", None),
        ("%x = arith.negf %x : f32", "%x is defined twice", "another name"),
        ("%y = arith.constant dense<[1.0, 2.0]> : tensor<3xf32>", "tensor<3xf32>", None),
        ("%y = arith.negf %x : f33", "f33", None),
    ],
)
def test_mistake_is_named_with_its_line(line, message, hint):
    with pytest.raises(CompileError) as caught:
        parse_module(FUNCTION.format(line), "model.mlir")
    assert (caught.value.at.file, caught.value.at.line) == ("model.mlir", 2)
    assert message in caught.value.message
    assert hint is None or hint in caught.value.hint


def test_nesting_past_the_limit_is_refused():
    with pytest.raises(CompileError, match="nested more than"):
        parse_module("module {" * 5000 + "}" * 5000)


def test_origin_holds_the_position_and_what_loc_said():
    text = '#name = loc("layer.0/relu")\n' + FUNCTION.format("%y = arith.negf %x : f32 loc(#name)")
    (origin,) = parse_module(text, "model.mlir").walk()[1].origins
    assert origin[:3] == ("model.mlir", 3, 8)
    assert "layer.0/relu" in origin.loc
