import pytest

from irscope.compiler.frontends.stablehlo import supported_ops
from irscope.ir.core import Trait
from irscope.ir.definition import all_ops
from irscope.ir.text.printer import print_op
from irscope.ir.text.reading import parse_module
from tests.compiler.stablehlo.stored import CASES
from tests.compiler.stablehlo.test_against_numpy import PROGRAMS
from tests.support import run_tool


def reprinted(text, **settings):
    return print_op(parse_module(text), **settings)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_spelling_reads_as_the_same_program(case):
    printed = reprinted(case.text)
    assert reprinted(printed) == printed
    assert reprinted(case.generic) == printed


def test_what_jax_does_not_emit_prints_and_reads_back():
    printed = reprinted(PROGRAMS.read_text())
    assert reprinted(printed) == printed
    assert reprinted(reprinted(printed, generic=True)) == printed


def test_mhlo_is_another_spelling():
    for case in (case for case in CASES if case.group in ("products", "movement")):
        for text in (case.text, case.generic):
            as_mhlo = reprinted(text.replace("stablehlo", "mhlo"))
            assert as_mhlo.replace("#mhlo", "#stablehlo") == reprinted(text)


@pytest.mark.parametrize("generic", [False, True])
def test_mlir_reads_what_we_print(generic):
    chosen = (
        case for case in CASES if case.group in ("products", "movement", "reductions", "control")
    )
    modules = [reprinted(case.text, generic=generic) for case in chosen if "top_k" not in case.name]
    read = run_tool("iree-opt", "--split-input-file", stdin="// -----\n".join(modules))
    assert read.count("module @") == len(modules)


def test_every_op_that_parses_has_a_rule():
    defined = {
        op.op_name
        for name, op in all_ops().items()
        if "hlo." in name and Trait.TERMINATOR not in op.traits
    }
    assert defined <= set(supported_ops())
