"""`print %188` and `print layer:NAME`, for values that the compiler fused or laid out otherwise."""

import numpy as np
import pytest

import irscope
from irscope.support.errors import UsageError
from tests.support import tool

PROGRAM = """\
!t = tensor<4x4xf32>
func.func private @square(%v: !t) -> !t {
  %inner = arith.mulf %v, %v : !t
  return %inner : !t
}
func.func @other(%x: !t) -> !t {
  %3 = arith.negf %x : !t
  return %3 : !t
}
func.func @main(%x: tensor<4x4xf32>, %w: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<4x4xf32>
  %1 = linalg.matmul ins(%x, %w : !t, !t) outs(%zero : !t) -> tensor<4x4xf32> loc("net.0/mm")
  %r2 = arith.addf %1, %x : tensor<4x4xf32> loc("net.0/add")
  %3 = linalg.transpose ins(%r2 : !t) outs(%zero : !t) permutation = [1, 0] loc("net.1/t")
  %a.max = arith.maximumf %3, %zero : tensor<4x4xf32> loc("net.1/relu")
  %5 = linalg.matmul ins(%a.max, %w : !t, !t) outs(%zero : !t) -> tensor<4x4xf32> loc("head")
  %6 = call @square(%5) : (!t) -> !t
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %7:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%p = %6, %q = %x) -> (!t, !t) {
    %half = arith.subf %p, %q : !t
    %next = arith.addf %half, %x : !t
    %more = arith.addf %q, %q : !t
    scf.yield %next, %more : !t, !t
  }
  %8 = arith.addf %7#0, %7#1 : !t
  return %8 : !t
}
"""
X, W = np.random.default_rng(0).integers(-3, 4, (2, 4, 4)).astype(np.float32)
RELU = np.maximum((X @ W + X).T, 0)
VALUES = {
    "%x": X,
    "%1": X @ W,
    '%"r2"': X @ W + X,
    "%3": (X @ W + X).T,
    "%a.max": RELU,
    "%a.max.max": RELU.max(),
    "%inner": (RELU @ W) ** 2,
    "%7#1": 4 * X,
    "%c2": 2,
    "layer:net.0/mm": X @ W,
    "layer:net.0": X @ W + X,
    "layer:net - layer:head": RELU - RELU @ W,
}


@pytest.fixture(scope="module", params=["irscope", "iree"])
def debugger(request):
    if request.param == "iree":
        tool("iree-compile")
    with irscope.open(PROGRAM, [X, W], function="main", compiler=request.param) as opened:
        opened.run()
        yield opened


@pytest.mark.parametrize("expression", VALUES)
def test_a_value_is_what_numpy_computes(debugger, expression):
    np.testing.assert_array_equal(debugger[expression], VALUES[expression])


def test_only_what_the_reference_computed_is_marked_so(debugger):
    assert "the reference computed it" in debugger.execute("print max(%1) + 1")
    assert "reference" not in debugger.execute("print %8")
    assert "layer:net.1 is %a.max" in debugger.execute("print layer:net.1")


def test_a_value_that_cannot_be_had_is_refused_with_the_reason(debugger):
    with pytest.raises(UsageError, match="within a loop"):
        debugger["%half"]
    with pytest.raises(UsageError, match="has no layer:net"):
        debugger["layer:net.2"]
    with pytest.raises(UsageError, match="not in memory"):
        debugger["%1[0, 0]"] = 1


def test_names_and_layers_are_completed(debugger):
    complete = debugger._console.complete
    assert complete("print abs(%a") == ["print abs(%a.max"]
    assert complete("print layer:net.1/") == ["print layer:net.1/relu", "print layer:net.1/t"]


def test_a_value_does_not_exist_before_its_inputs_do(debugger):
    debugger.execute("goto dispatch 0")
    with pytest.raises(UsageError, match="does not exist yet"):
        debugger["%inner"]
    debugger.resume()


def test_a_condition_takes_a_fused_value_until_the_run_is_changed():
    with irscope.open(PROGRAM, [X], function="other") as debugger:
        debugger.run()
        debugger.break_at(f"dispatch:* if sum(%inner) == {VALUES['%inner'].sum()}")
        assert debugger.call("main", X, W) == "breakpoint"
        assert debugger["call"] == 2 and debugger["dispatch"] > 1
        debugger["binding0[0, 0]"] = 1
        with pytest.raises(UsageError, match="changes of `set`"):
            debugger["%1"]
