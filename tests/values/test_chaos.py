"""A recurrent layer with made-up weights magnifies rounding, which is nobody's fault."""

import numpy as np
import pytest

from irscope.triage.numerics.tolerance import Tolerance, mismatch

STEPS, STATE, MATRIX = "tensor<200x64xf32>", "tensor<1x64xf32>", "tensor<64x64xf32>"
SLICE = "[%i, 0] [1, 64] [1, 1]"
RECURRENT = f"""
func.func @main(%xs: {STEPS}, %w: {MATRIX}) -> {STEPS} {{
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %end = arith.constant 200 : index
  %start = arith.constant dense<0.0> : {STATE}
  %gain = arith.constant dense<8.0> : {STATE}
  %r:2 = scf.for %i = %zero to %end step %one
      iter_args(%h = %start, %all = %xs) -> ({STATE}, {STEPS}) {{
    %x = tensor.extract_slice %xs{SLICE} : {STEPS} to {STATE}
    %driven = arith.mulf %x, %gain : {STATE}
    %sum = linalg.matmul ins(%h, %w : {STATE}, {MATRIX}) outs(%driven : {STATE}) -> {STATE}
    %next = math.tanh %sum : {STATE}
    %kept = tensor.insert_slice %next into %all{SLICE} : {STATE} into {STEPS}
    scf.yield %next, %kept : {STATE}, {STEPS}
  }}
  return %r#1 : {STEPS}
}}"""


def judged(deviations, errors):
    expected = np.ones(100, np.float32)
    deviation, actual = np.zeros(100), expected.copy()
    deviation[100 - len(deviations) :] = deviations
    actual[: len(errors)] += errors
    return mismatch(actual, expected, Tolerance(expected.dtype, deviation))


@pytest.mark.parametrize(
    ("deviations", "errors", "is_chaotic"),
    [
        ([2] * 50, [2] * 3, True),
        ([2] * 50, [2] * 20, False),
        ([2] * 50, [100], False),
        ([1e-3] * 50, [1e-3], False),
    ],
    ids=["a few more of the same", "too many", "too far", "well conditioned"],
)
def test_only_what_rounding_does_to_many_elements_is_chaos(deviations, errors, is_chaotic):
    assert judged(deviations, errors).is_chaotic == is_chaotic


@pytest.mark.slow
@pytest.mark.parametrize("command", ["compare", "bisect"])
def test_no_dispatch_and_no_pass_is_blamed(irscope, tmp_path, command):
    (path := tmp_path / "recurrent.mlir").write_text(RECURRENT)
    status, out, err = irscope(command, path)
    # By luck every element may be within its bound, and then the verdict names the undecided ones.
    assert status != 1, out
    assert "magnifies rounding" in err or "rounding alone can decide" in out


@pytest.mark.slow
def test_a_real_difference_in_the_early_steps_is_still_found(irscope, tmp_path):
    (ours := tmp_path / "ours.mlir").write_text(RECURRENT)
    (theirs := tmp_path / "theirs.mlir").write_text(RECURRENT.replace("dense<0.0>", "dense<0.1>"))
    status, out, _ = irscope("compare", ours, theirs)
    assert status == 1 and "first difference" in out
