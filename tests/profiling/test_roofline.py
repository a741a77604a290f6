"""Bounds, causes and the tree of layers, from profiles that are written out."""

import pytest
from msgspec.structs import replace

from irscope.importers.resource_usage import ResourceUsage
from irscope.support.origin import Origin
from irscope.targets import find_target
from irscope.triage.profiling.report import ProfileResult
from irscope.triage.profiling.results import Peaks, Profile, TimedLaunch, Work
from irscope.triage.profiling.roofline import layer_tree, rows_of
from irscope.vm.executables import RegisterUsage


def launch(index, name, layer, seconds, work, count=(500, 1, 1)):
    origins = (Origin("m.mlir", index + 1, 1, f'"{layer}"'),)
    samples = seconds, seconds * 9, seconds
    return TimedLaunch(index, name, samples, origins=origins, workgroup_count=count, work=work)


PROFILE = Profile(
    title="@main",
    device="cuda",
    basis="measured",
    launches=(
        launch(0, "lookup", "embed", 4e-6, Work({}, {}, 1000, 1000), (1, 1, 1)),
        launch(1, "good", "net.layers.0.mlp.up", 11e-3, Work({"f32": 10**10}, {}, 10**6, 10**6)),
        launch(
            2, "poor", "net.layers.0.mlp.down", 8e-3, Work({"f16": 10**10}, {}, 10**6, 0), (4, 1, 1)
        ),
        launch(3, "copy", "net.layers.1.norm", 3e-3, Work({}, {"f32": 10**6}, 10**8, 10**8)),
    ),
    totals=(23e-3, 200e-3, 23e-3),
    host=(1e-4,) * 3,
    peaks=Peaks(1e12, 1e11, {"f16": 1e13}, launch_seconds=2e-6),
    parallel_workgroups=100,
    usages={
        "poor": ResourceUsage(
            "poor",
            shared_memory_bytes=0,
            workgroup_size=(256, 1, 1),
            register_usage=RegisterUsage(255, spills=12, scratch_bytes=48),
            uses_matrix_units=False,
            target=find_target("sm_80"),
        )
    },
)


def test_each_kernel_is_bound_by_its_highest_roof():
    rows = rows_of(PROFILE)
    assert [(row.name, row.bound) for row in rows] == [
        ("good", "compute"),
        ("poor", "compute"),
        ("copy", "memory"),
        ("lookup", "latency"),
    ]
    assert [row.least_seconds for row in rows] == pytest.approx([10e-3, 1e-3, 2e-3, 2e-6], rel=1e-3)


def test_kernels_are_ranked_by_what_could_be_won_and_not_by_their_time():
    first, *others = ProfileResult(PROFILE).most_to_win()
    assert (first.name, len(others)) == ("poor", 2)
    kinds = [cause.kind for cause in first.causes]
    assert kinds == ["few-workgroups", "occupancy", "spills", "no-matrix-units"]


def test_scalar_code_is_a_cause_only_far_from_the_roof():
    rows = rows_of(replace(PROFILE, scalar_kernels=frozenset({"good", "copy"})))
    assert [row.name for row in rows if "scalar-code" in dict(row.causes)] == ["copy"]


def test_the_parts_add_up_to_the_total():
    result = ProfileResult(PROFILE)
    assert result.kernels_ms + result.host_ms == pytest.approx(result.total_ms) == 23
    assert result.delays_ms == pytest.approx(23 - 22.004 - 0.1)


def test_modules_hold_the_time_of_their_layers():
    def shape(branches):
        return [(label, round(row.seconds * 1e3), shape(below)) for row, label, below in branches]

    mlp = ("layers.0.mlp", 19, [("up", 11, []), ("down", 8, [])])
    assert shape(layer_tree(PROFILE)) == [
        ("net", 22, [mlp, ("layers.1.norm", 3, [])]),
        ("embed", 0, []),
    ]
