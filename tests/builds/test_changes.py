"""Matching, noise and alignment, on times and IR that are made up, so that nothing is timed."""

import numpy as np
import pytest

from irscope.importers.dialects.kernel_history import Stage
from irscope.support.origin import Origin
from irscope.triage.builds.comparing import Measured, compare_builds
from irscope.triage.builds.matching import matches
from irscope.triage.builds.pipelines import aligned
from irscope.triage.builds.report import BuildsResult, verdict
from irscope.triage.builds.results import Cause
from irscope.triage.profiling.results import Profile, TimedLaunch, summed


def launches(*kernels, rounds=20, seed=0):
    """Each kernel is a name, its lines and its milliseconds. A third of the times are disturbed."""
    random, made = np.random.default_rng(seed), []
    for index, (name, lines, ms) in enumerate(kernels):
        delays = random.exponential(4, rounds) * (random.random(rounds) < 1 / 3)
        samples = tuple((ms * random.uniform(1, 1.1, rounds) + delays) / 1e3)
        origins = tuple(Origin("m.mlir", line, 1) for line in lines)
        made.append(TimedLaunch(index, f"main_dispatch_{index}_{name}", samples, origins=origins))
    return made


def compared(ours, theirs):
    profiles = (
        Profile(title="@main", device="cpu", basis="measured", launches=tuple(s), totals=summed(s))
        for s in (ours, theirs)
    )
    return compare_builds(*(Measured(each, None) for each in profiles), ("new", "old"))


def indices(ours, theirs, lines=None):
    found = matches(launches(*ours), launches(*theirs), lines)
    sides = ([[each.index for each in side] for side in m] for group in found for m in group)
    return sorted(sides)


def test_other_fusion_is_matched_and_a_shared_line_joins_nothing():
    mask = 1
    ours = [("matmul", [10, 11, 12, mask], 1), ("softmax", [20, mask], 1), ("copy", [30], 1)]
    theirs = [("pack", [10], 1), ("mmt4d", [10], 1), ("generic", [12, 11], 1)]
    theirs += [("reduction", [20, mask], 1), ("fill", [40], 1)]
    assert indices(ours, theirs) == [[[], [4]], [[0], [0, 1, 2]], [[1], [3]], [[2], []]]


def test_the_kernels_of_one_op_are_told_apart_by_what_they_do():
    same = [("pack", [10], 1), ("mmt4d", [10], 1), ("unpack", [10], 1)]
    assert indices(same, same) == [[[n], [n]] for n in range(3)]


def test_an_op_that_is_cut_otherwise_is_compared_whole():
    ours = [("scores", [9, 7, 8], 1), ("softmax", [9], 1), ("values", [9, 10], 1)]
    theirs = [("scale", [9, 7], 1), ("softmax", [9, 8], 1), ("sum", [9], 1)]
    assert indices(ours, theirs) == [[[0, 1, 2], [0, 1, 2]]]


def test_an_edited_source_is_matched_through_its_lines():
    ours, theirs = [("a", [5], 1), ("b", [6], 1)], [("x", [6], 1), ("y", [7], 1)]
    assert indices(ours, theirs, {6: 5, 7: 6}) == [[[0], [0]], [[1], [1]]]


def test_without_origins_kernels_are_matched_by_name_and_order():
    ours = [(name, [], 1) for name in ("gather", "matmul", "softmax")]
    theirs = [(name, [], 1) for name in ("gather", "pack", "mmt4d", "softmax")]
    assert indices(ours, theirs) == [[[0], [0]], [[1], [1, 2]], [[2], [3]]]
    assert "names and order" in compared(launches(*ours), launches(*theirs)).caveats[0]


MODEL = [(f"matmul{n}", [n], 2 + n % 5) for n in range(1, 20)]


@pytest.mark.parametrize("seed", range(0, 20, 2))
def test_noise_is_no_change_and_does_not_hide_one(seed):
    ours = launches(*MODEL, seed=seed)
    assert not compared(ours, launches(*MODEL, seed=seed + 1)).changes
    slowed = [(name, lines, ms * 4 if lines == [7] else ms) for name, lines, ms in MODEL]
    (change,) = compared(ours, launches(*slowed, seed=seed + 1)).changes
    assert change.theirs.names == ("main_dispatch_6_matmul7",) and change.difference < 0


def test_the_changes_that_hold_most_of_the_difference_are_named():
    slow = [("a", [1], 600), ("b", [2], 300), ("c", [3], 150), ("d", [4], 20)]
    builds = compared(launches(*slow), launches(*[(name, lines, 50) for name, lines, _ in slow]))
    assert [each.origins[0].line for each in builds.changes] == [1, 2, 3, 4]
    assert builds.total_differs and builds.chief_changes == builds.changes[:2]
    result = BuildsResult(builds.profile, builds=builds)
    assert "in the first 2 that are slower" in "\n".join(result.lines())
    first = result.document()["changes"][0]
    assert first["names"] == first["other_names"] == ["main_dispatch_0_a"]
    assert first["total_ms"] / first["other_total_ms"] == pytest.approx(12, rel=0.1)


def test_with_one_time_only_a_kernel_that_differs_can_be_a_change():
    ours = launches(("matmul", [1], 100), ("softmax", [2], 100))
    builds = compared(ours, launches(("matmul", [1], 900), ("reduction", [2], 900), rounds=1))
    assert [each.theirs.names for each in builds.changes] == [("main_dispatch_1_reduction",)]
    assert builds.total_differs is None and "noise is not known" in builds.caveats[0]


def history(text):
    steps = (each.split("=") for each in text.split())
    return [Stage(name, n, [f"%{n} = test.{op}"], True) for n, (name, op) in enumerate(steps)]


@pytest.mark.parametrize(
    ("ours", "theirs", "first"),
    [
        ("parse=a cse=b tile=c fold=d", "parse=a cse=b tile=x fold=y", ("tile", "tile")),
        ("parse=a fuse=b tile=c", "parse=a tile=x", ("fuse", None)),
        ("parse=a fuse=a tile=c", "parse=a fuse=b tile=x", (None, "fuse")),
        ("parse=a cse=b fold=c tile=d", "parse=a fold=x cse=c tile=y", ("tile", "tile")),
        ("parse=a old=b tile=c", "parse=a new=b tile=x", ("tile", "tile")),
        ("parse=a cse=b fold=c", "parse=a fold=x cse=c", None),
    ],
)
def test_the_first_differing_pass_is_the_one_after_which_they_never_agree(ours, theirs, first):
    cause = Cause(None, aligned(history(ours), history(theirs)))
    assert (cause.first and (cause.first.name, cause.first.other_name)) == first
    assert ("ends the same" in verdict(cause)) == (first is None)
