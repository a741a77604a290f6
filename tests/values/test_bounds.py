"""Each element is held to its own bound: faults show under masks, and right programs are equal."""

import numpy as np
import pytest

from irscope.driver.options import Options
from irscope.evaluator import Perturbation
from irscope.inputs.files import InputFile
from irscope.ir.text.reading import parse_module
from irscope.triage.compare.bisecting import bisect_passes
from irscope.triage.compare.comparing import Side, compare
from irscope.triage.compare.matching import differing_results
from irscope.triage.numerics.sampling import Sampler
from irscope.triage.numerics.tolerance import Limits, Tolerance
from irscope.triage.numerics.traces import Call, Evaluation, ObservedTensor, Trace
from irscope.triage.runs import Build
from irscope.vm.parameters import Parameters
from tests.support import require_device, tool
from tests.values import numerics
from tests.values.numerics import CASES, Program
from tests.values.planting import planted


def side(folder, type, cases=CASES, is_wrong=False, **options):
    name = "wrong.mlir" if is_wrong else "right.mlir"
    path, inputs = Program(cases, type, is_wrong).write(folder, name)
    return Side(InputFile(name, path, "mlir"), Options(inputs=inputs, **options))


def differing(ours, theirs, folder, cases=CASES, **settings):
    comparison = compare(ours, theirs, folder, pytest.fail, Limits(), **settings)
    assert (comparison.first is None) == (not comparison.results), comparison.first
    return [cases[number].__name__ for number in comparison.results]


def names(cases):
    return [case.__name__ for case in cases]


@pytest.mark.parametrize("type", ["f64", "f32", "f16", "bf16"])
def test_against_the_reference(tmp_path, monkeypatch, type):
    """The wrong form stands for a miscompile of the right one."""
    right, wrong = side(tmp_path, type), side(tmp_path, type, is_wrong=True)
    assert differing(right, None, tmp_path) == []
    monkeypatch.setattr(Build, "source", parse_module(right.file.text(), wrong.file.name))
    assert differing(wrong, None, tmp_path) == names(CASES)


@pytest.mark.parametrize("type", ["f32", "f16"])
def test_between_two_files_and_compilers(tmp_path, type):
    tool("iree-compile")
    right, wrong = side(tmp_path, type), side(tmp_path, type, is_wrong=True)
    iree = side(tmp_path, type, compiler="iree")
    assert differing(iree, right, tmp_path) == []
    assert differing(wrong, right, tmp_path) == names(CASES)


def test_between_two_devices(tmp_path):
    require_device("vulkan")
    vulkan = side(tmp_path, "f32", devices=("vulkan",))
    assert differing(vulkan, side(tmp_path, "f32"), tmp_path) == []


MASKED = (numerics.masked_logits, numerics.mixed_magnitudes, numerics.attention)


def test_against_f64_a_module_and_a_capture(irscope, tmp_path):
    right, wrong = side(tmp_path, "f32", MASKED), side(tmp_path, "f32", MASKED, is_wrong=True)
    assert differing(right, None, tmp_path, MASKED, wide=True) == []
    inputs = [f"--input={each}" for each in right.options.inputs]
    irscope("record", right.file.path, *inputs, "--values", "-o", tmp_path / "right.irscope")
    for each in (right, wrong):
        irscope("compile", each.file.path, "-o", each.file.path.with_suffix(".vmfb"))
    capture, module, wrong_module = (
        Side(InputFile(name, tmp_path / name, kind), right.options)
        for name, kind in [
            ("right.irscope", "capture"),
            ("right.vmfb", "module"),
            ("wrong.vmfb", "module"),
        ]
    )
    for saved in (capture, module):
        assert differing(right, saved, tmp_path, MASKED) == []
        assert differing(wrong, saved, tmp_path, MASKED) == names(MASKED)
    assert "masked_logits" in differing(wrong_module, module, tmp_path, MASKED)


@pytest.mark.parametrize("phase", ["optimize", "kernels"])
@pytest.mark.parametrize("type", ["f32", "bf16"])
def test_a_wrong_pass_shows_under_a_mask(tmp_path, type, phase):
    ours = side(tmp_path, type, [numerics.masked_logits], cache=False)
    with planted(phase, seed=1):
        first = compare(ours, None, tmp_path, pytest.fail, Limits()).first
        culprit = bisect_passes(*ours, tmp_path, pytest.fail, Limits()).culprit
    assert first.kind == ("kernel" if phase == "kernels" else "rewritten")
    assert culprit.pass_name == "plant"


def wrong_results(text, arguments, results):
    """Judges results that NumPy computed."""
    evaluation = Evaluation(parse_module(text), Call("main", arguments, Parameters()))
    actual = Trace(results=[ObservedTensor(each, Tolerance(each.dtype)) for each in results])
    found = Sampler(evaluation.widen).settle(
        lambda: differing_results(actual, evaluation.trace, Limits())
    )
    return list(found)


TOP_K = """
func.func @main(%x: tensor<64x96xf32>, %w: tensor<96x8xf32>) -> (tensor<64x3xf32>, tensor<64x3xi32>) {
  %y = stablehlo.dot %x, %w : (tensor<64x96xf32>, tensor<96x8xf32>) -> tensor<64x8xf32>
  %r:2 = chlo.top_k(%y, k = 3) : tensor<64x8xf32> -> (tensor<64x3xf32>, tensor<64x3xi32>)
  return %r#0, %r#1 : tensor<64x3xf32>, tensor<64x3xi32>
}"""  # noqa: E501


def test_near_ties_in_a_top_k_may_fall_either_way_and_others_may_not():
    random = np.random.default_rng(0)
    column = random.normal(size=96)
    w = np.stack([random.permutation(column) for _ in range(8)], 1).astype("f4")
    x = np.outer(random.normal(size=64), np.ones(96)).astype("f4")
    x[-1] = random.normal(size=96)
    y = np.add.accumulate(x[:, ::-1, None] * w[::-1], 1)[:, -1]
    order = np.argsort(-y, 1, kind="stable")[:, :3].astype("i4")
    values = np.take_along_axis(y, order, 1)
    assert wrong_results(TOP_K, [x, w], [values, order]) == []
    order[-1] = order[-1, ::-1]
    assert wrong_results(TOP_K, [x, w], [values, order]) == [1]


SUM = """
func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %y = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<?xf32>, tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}"""


@pytest.mark.parametrize("lanes", [1, 16, 1024])
def test_a_million_terms_may_be_added_in_any_order_but_none_left_out(lanes):
    def total(terms):
        return np.asarray(np.add.accumulate(terms.reshape(-1, lanes))[-1].sum())

    noise = np.random.default_rng(0).normal(size=1 << 20).astype("f4")
    for x in (np.full(1 << 20, 0.1, "f4"), np.sort(noise - noise.mean()), noise):
        assert wrong_results(SUM, [x], [total(x)]) == []
    assert wrong_results(SUM, [noise], [total(noise[:-1024])]) == [0]


CONVERGING = """
func.func @main(%start: f32) -> f32 {
  %third = arith.constant 0.3 : f32
  %one = arith.constant 1.0 : f32
  %r = scf.while (%x = %start) : (f32) -> f32 {
    %part = arith.mulf %x, %third : f32
    %next = arith.addf %part, %one : f32
    %moves = arith.cmpf one, %x, %next : f32
    scf.condition(%moves) %next : f32
  } do {
  ^bb0(%x: f32):
    scf.yield %x : f32
  }
  return %r : f32
}"""


def test_a_loop_that_runs_until_nothing_moves_is_still_judged():
    assert wrong_results(CONVERGING, [5.0], [np.asarray(1 / 0.7, "f4")]) == []
    assert wrong_results(CONVERGING, [5.0], [np.asarray(1.43, "f4")]) == [0]


def test_a_right_result_needs_no_samples():
    taken: list[Perturbation] = []
    assert Sampler(taken.append).settle(dict) == {} and not taken
