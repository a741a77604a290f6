"""Narrowing to 32 bits keeps signatures, respects signs, and says when it loses something."""

import numpy as np
import pytest

from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.support.errors import CompileError
from irscope.targets import find_target
from irscope.vm.status import Trap
from tests.support import FAULTS, run

SLICE = (FAULTS / "slice_to_end.mlir").read_text()
IDS = np.array([[1, 2, 3, 4]])


class Remarks(list):
    def remarked(self, remark):
        self.append(remark)

    def __getattr__(self, name):
        return lambda *arguments: None

    def __bool__(self):
        return True


def remarks(text, **options):
    found = Remarks()
    compile_source(text, "t.mlir", CompileOptions(find_target("host"), "input", **options), found)
    assert {(remark.rule, remark.pass_name[:7]) for remark in found} <= {
        ("lossy-demotion", "demote-")
    }
    return [remark.message for remark in found]


def with_constant(op, constant, type="i64"):
    return f"""func.func @main(%x: tensor<2x{type}>) -> tensor<2x{type}> {{
      %c = arith.constant dense<{constant}> : tensor<2x{type}>
      %r = {op} %x, %c : tensor<2x{type}>
      return %r : tensor<2x{type}>
    }}"""


@pytest.mark.parametrize("mode", ["native", "emulate", "demote"])
def test_a_slice_to_the_end(mode):
    (tail,) = run(SLICE, IDS, i64=mode)
    assert (tail.dtype, tail.tolist()) == (np.int64, [[2, 3, 4]])
    assert remarks(SLICE, i64=mode) == []


def test_truncating_breaks_it_and_says_why():
    with pytest.raises(Trap, match="mismatched size"):
        run(SLICE, IDS, i64="truncate")
    (message,) = remarks(SLICE, i64="truncate")
    assert "9223372036854775807 into -1, and arith.cmpi sgt at t.mlir:8" in message


@pytest.mark.parametrize(
    ("op", "constant", "expected"),
    [
        ("arith.minsi", 2**63 - 1, [5, 7]),
        ("arith.maxsi", f"[{-(2**63)}, 6]", [5, 7]),
        ("arith.minui", 2**32, [5, 7]),
        ("arith.andi", 2**32 - 2, [4, 6]),
    ],
)
def test_each_use_keeps_its_meaning(op, constant, expected):
    text = with_constant(op, constant)
    assert run(text, np.array([5, 7]), i64="demote")[0].tolist() == expected
    assert remarks(text, i64="demote") == []


def test_a_constant_that_cannot_be_kept_is_remarked_on():
    assert (
        "1099511627777 into 1," in remarks(with_constant("arith.addi", 2**40 + 1), i64="demote")[0]
    )
    assert (
        "1e+300 into inf"
        in remarks(with_constant("arith.mulf", "1.0e300", "f64"), demote_f64=True)[0]
    )


def test_the_bits_of_an_i64_cannot_be_demoted():
    text = """func.func @main(%x: tensor<2xf64>) -> tensor<2xi64> {
      %r = arith.bitcast %x : tensor<2xf64> to tensor<2xi64>
      return %r : tensor<2xi64>
    }"""
    with pytest.raises(CompileError, match="--i64 emulate"):
        remarks(text, i64="demote")


def test_f64_is_computed_as_f32_only_on_request():
    text, x = (FAULTS / "f64_silently_demoted.mlir").read_text(), np.array([1, 3], "f4")
    assert run(text, x)[0].tolist() == [1, 3]
    assert run(text, x, demote_f64=True)[0].tolist() == [0, 0]
    (sums,) = run(with_constant("arith.addf", 0.1, "f64"), np.array([1.0, 2.0]), demote_f64=True)
    assert (sums.dtype, sums.tolist()) == (
        np.float64,
        (np.float32([1, 2]) + np.float32(0.1)).tolist(),
    )


def test_f64_arguments_on_a_target_without_f64():
    x = np.array([0.1, -1 / 3, 1 + 2**-24, 1 + 3 * 2**-24, -0.0, 1e300, 1e-300, -np.inf, np.nan])
    text = """func.func @main(%x: tensor<?xf64>) -> tensor<?xf64> {
      %r = arith.negf %x : tensor<?xf64>
      return %r : tensor<?xf64>
    }"""
    (result,) = run(
        text, x, device="vulkan", target=find_target("vulkan-baseline"), demote_f64=True
    )
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(result, (-x).astype("f4").astype("f8"), strict=True)
