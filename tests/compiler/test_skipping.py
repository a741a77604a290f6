"""A pass that may be skipped only makes the program better: without it, results are the same."""

import numpy as np
import pytest

from irscope.compiler.options import PHASES, CompileOptions
from irscope.compiler.pipeline import phase_passes
from irscope.support.errors import UsageError
from irscope.targets import find_target
from tests.support import Case, run

_ALL = (
    step for phase in PHASES for step in phase_passes(phase, CompileOptions(find_target("host")))
)
# Skipping this one is refused by design, wherever a kernel has a temporary of run-time size.
OPTIONAL = sorted({step.name for step in _ALL if step.optional} - {"bound-stack-allocations"})
CASES = [Case("bert_tiny"), Case("convnet_jax"), Case("phi_tiny")]


def check(case, skipped):
    inputs, outputs = next(case.data_sets())
    text = case.path("linalg").read_text()
    case.assert_matches(run(text, *map(np.load, inputs), skip_passes=frozenset(skipped)), outputs)


@pytest.mark.slow
@pytest.mark.parametrize("name", OPTIONAL)
def test_without_one(name):
    check(CASES[OPTIONAL.index(name) % len(CASES)], [name])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_without_any(case):
    check(case, set(OPTIONAL) - {"merge-equal-kernels"})


def test_a_needed_or_unknown_pass_cannot_be_skipped():
    with pytest.raises(UsageError, match="later passes need its work"):
        check(CASES[0], ["outline-kernels"])
    with pytest.raises(UsageError, match="did you mean 'fold-views'"):
        check(CASES[0], ["fold-view"])
