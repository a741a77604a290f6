"""`reduce` on text that is known only by its skeleton."""

import json
import random

import pytest

from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.support.errors import IrscopeError
from irscope.targets import find_target
from irscope.triage.reduce import text_details
from irscope.triage.reduce.symptoms import Symptom
from irscope.triage.reduce.text_program import TextProgram
from irscope.triage.reduce.text_search import TextSearch
from tests.analysis.captures import mutated
from tests.support import ROOT, Case, run_tool, tool

EXECUTABLE = ROOT / "tests/data/reports/executable_not_reduced/dispatch.mlir"
FOREIGN = """\
// A kernel in dialects that irscope does not define.
#blocked = #ttg.blocked<{sizePerThread = [4], order = [0]}>
#unused = #ttg.blocked<{sizePerThread = [1], order = [0]}>
#loc = loc("kernel.py":3:0)
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:80"} {
  tt.func private @helper(%x: f32) -> f32 {
    tt.return %x : f32
  }
  tt.func public @kernel(%p: !tt.ptr<f32> {tt.divisibility = 16 : i32} loc(#loc),
                         %c: i1, %s: f32) attributes {noinline = false} {
    %0 = tt.call @helper(%s) : (f32) -> f32 loc(#loc)
    %1 = tt.splat %0 : f32 -> tensor<1024xf32, #blocked> loc(#loc)
    %2 = math.exp %1 : tensor<1024xf32, #blocked>
    scf.if %c {
      %3:2 = my.fault %2 {kept = "a, {b}", other = [1, 2]} : tensor<1024xf32, #blocked>, f32
      tt.store %p, %3#1 : !tt.ptr<f32>
    } else {
      tt.store %p, %s : !tt.ptr<f32>
    }
    tt.return
  } loc(#loc)
}
"""
REDUCED = """\
#blocked = #ttg.blocked<{}>
module {
  tt.func public @kernel(%arg0: tensor<2xf32, #blocked>) {
    %3:2 = my.fault %arg0 {kept = "a, {b}"} : tensor<2xf32, #blocked>, f32
    tt.return
  }
}
"""


def reduced(tmp_path, text, shows):
    def observe(candidate, seconds):
        return [Symptom("has it")] if shows(candidate.read_text()) else []

    search = TextSearch(TextProgram("m.mlir", text.split("\n")), observe, tmp_path / "try.mlir")
    if search.symptom:
        search.run()
    return search.best


def test_an_unknown_dialect_shrinks_under_a_test(irscope, tmp_path):
    (path := tmp_path / "kernel.mlir").write_text(FOREIGN)
    test = "! grep -q 'my.fault.*kept.*#blocked' {}"
    assert irscope("reduce", path, "--test", test, "-o", tmp_path / "small.mlir").status == 0
    assert (tmp_path / "small.mlir").read_text().split() == REDUCED.split()


@pytest.mark.parametrize(
    ("name", "form", "needed"),
    [
        ("resnet_tiny", "torch", "max_pool2d"),
        ("convnet_jax", "stablehlo", "maximum"),
    ],
)
def test_a_model_shrinks_to_valid_ir(tmp_path, name, form, needed):
    options = CompileOptions(find_target("host"), compile_to="input")

    def shows(text):
        try:
            return needed in text and bool(compile_source(text, "m.mlir", options))
        except IrscopeError:
            return False

    best = reduced(tmp_path, Case(name).path(form).read_text(), shows)
    assert needed in best.text and best.size[0] <= 16 and len(best.text) < 2000, best.text
    (tmp_path / "best.mlir").write_text(best.text)
    run_tool("iree-compile", tmp_path / "best.mlir", "--compile-to=input")


@pytest.mark.parametrize(
    ("line", "bare"),
    [
        ("x.y %a {k = 1, u} : i32", "x.y %a : i32"),
        ("module attributes {a = {b = 1}} {", "module {"),
        ('x.y <"a", {cpu = "{c, d}"}>', 'x.y <"a", {}>'),
        ("x.y : tensor<?xf32>{%n}", "x.y : tensor<?xf32>{%n}"),
    ],
)
def test_attributes_go_with_the_braces_that_are_optional(line, bare):
    program = TextProgram("m.mlir", [line])
    assert text_details.drop_attributes(program, text_details.attributes(program)).lines == [bare]


def test_damaged_text_is_reduced_too(tmp_path):
    smaller = 0
    for seed in range(30):
        text = mutated(FOREIGN.encode(), random.Random(seed)).decode(errors="replace")
        smaller += len(reduced(tmp_path, text, lambda text: "fault" in text).text) < len(text) / 2
    assert smaller >= 10  # The damage cuts the op out of about half of them.


def test_a_dumped_executable_under_a_test(irscope, tmp_path):
    small = tmp_path / "small.mlir"
    test = "! grep -q iree_linalg_ext.scan {}"
    assert irscope("reduce", EXECUTABLE, "--test", test, "-o", small).status == 0
    assert "iree_linalg_ext.scan" in small.read_text() and "avx512" not in small.read_text()


@pytest.mark.slow
def test_a_dumped_executable_still_fails_the_same_way(irscope, tmp_path):
    tool("iree-compile")
    small = tmp_path / "small.mlir"
    assert irscope("reduce", EXECUTABLE, "-o", small, "--compiler=iree").status == 0
    cause, effect = json.loads(irscope("check", small, "--compiler=iree", "--json").out)["findings"]
    assert cause["rule"] == "unbounded-stack-allocation"
    assert "exceeded stack allocation limit" in effect["message"]
    assert small.stat().st_size < EXECUTABLE.stat().st_size * 0.6
    assert "tensor<64x65536xf32>" not in small.read_text()
    assert "_store() {" in small.read_text(), "a kernel takes no arguments"
