"""Faults at random places in a real model are found there. IRSCOPE_FUZZ_ROUNDS plants more."""

import os

import pytest

from irscope.driver.options import Options
from irscope.inputs.files import InputFile
from irscope.triage.compare.bisecting import bisect_passes
from irscope.triage.compare.comparing import Side, compare
from irscope.triage.numerics.tolerance import Limits
from tests.support import Case, slow_unless
from tests.values.planting import holders, planted

CASE = Case("bert_tiny")
FILE = InputFile("bert.mlir", CASE.path("linalg"), "mlir")
OPTIONS = Options(inputs=tuple(f"@{path}" for path in next(CASE.data_sets())[0]), cache=False)
PHASES = ("kernels", "optimize", "flow", "stream", "input")
ROUNDS = int(os.environ.get("IRSCOPE_FUZZ_ROUNDS", len(PHASES)))


def judge(folder):
    comparison = compare(Side(FILE, OPTIONS), None, folder, pytest.fail, Limits())
    return comparison, bisect_passes(FILE, OPTIONS, folder, pytest.fail, Limits()).culprit


@pytest.mark.parametrize("seed", [slow_unless(seed < 2, seed) for seed in range(ROUNDS)])
def test_the_planted_place_is_found(seed, tmp_path):
    phase = PHASES[seed % len(PHASES)]
    with planted(phase, seed) as plant:
        comparison, culprit = judge(tmp_path)
    origin, kernel = plant.places[0]
    holder = holders(FILE.path, FILE.name)[origin]
    dispatches = enumerate(comparison.ours.dispatches)
    dispatch = next(n for n, each in dispatches if each.name == kernel or holder in each.origins)
    first = comparison.first
    assert first.dispatch == dispatch and holder in first.origins
    assert first.kind == ("kernel" if phase in ("stream", "kernels") else "rewritten")
    assert culprit.pass_name == "plant" and culprit.origins[0] in (origin, holder)


def test_nothing_is_found_without_one(tmp_path):
    comparison, culprit = judge(tmp_path)
    assert comparison.first is None and not comparison.ours.unchecked and culprit is None
