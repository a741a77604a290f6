"""Our own compiler on the programs of tests/data/faults: right by default, explained otherwise."""

import numpy as np
import pytest

from irscope.analysis.dispatches import launches
from irscope.analysis.fences import fence_graph
from irscope.analysis.findings import find_all
from irscope.analysis.memory import memory
from tests.analysis.captures import finding_of, recorded, rules
from tests.support import cases, slow_unless

TABLE_BYTES = 1314971648 * 4
LAYER_NORM_INPUTS = ("77x768xf32=1", "77x768xf32=2", "768xf32=1", "768xf32=0.5")


def results(capture, dtype="f4"):
    return [np.frombuffer(result.data, dtype) for result in capture.results()]


@pytest.mark.parametrize("skipped", [(), ("fold-block-arguments",)])
def test_carried_state(skipped):
    with recorded("carried_state", "4xf32=1", "3", skip_passes=skipped) as capture:
        assert [result[0] for result in results(capture)] == [1 + 3 * i for i in range(1, 91)]
        width = fence_graph(capture).max_join_width
        if not skipped:
            assert (width <= 4, rules(capture)) == (True, [])
            return
        finding, text = finding_of(capture, "wide-fence-join")
    assert (width, finding.pass_name) == (90, "propagate-timepoints")
    assert "90 fences, 1 of them distinct" in text
    assert "fold-block-arguments" in finding.next_step


def test_attention_scores_fits_by_default():
    with recorded("attention_scores", target="rdna2", devices=("sim",)) as capture:
        (launch,) = launches(capture)
        assert rules(capture) == []
    assert 0 < launch.usage.shared_memory_bytes <= launch.usage.shared_memory_limit == 65536


def test_attention_scores_with_a_forced_tile():
    with recorded("attention_scores", target="rdna2", tiles=(("*", (256, 256, 80)),)) as capture:
        finding, text = finding_of(capture, "shared-memory-over-limit")
        (launch,) = launches(capture)
    usage = launch.usage
    assert sum(buffer.bytes for buffer in usage.buffers) == usage.shared_memory_bytes > 65536
    assert f"needs {usage.shared_memory_bytes} bytes" in text
    assert "[256, 256, 80]" in text
    assert (finding.pass_name, finding.origins[0].line) == ("apply-schedules", 9)
    tile = tuple(map(int, finding.next_step.split()[3].split(",")))
    with recorded(
        "attention_scores", target="rdna2", devices=("sim",), tiles=(("*", tile),)
    ) as capture:
        assert rules(capture) == []


def test_layer_norm_is_one_dispatch_with_a_static_stack():
    with recorded("layer_norm", *LAYER_NORM_INPUTS, tiles=(("*", (8,)),)) as capture:
        (launch,) = launches(capture)
        assert rules(capture) == []
        np.testing.assert_array_equal(results(capture)[0], 0.5)
    assert launch.workgroup_count == (10, 1, 1)
    assert 0 < launch.usage.stack_bytes <= launch.usage.stack_limit


def test_layer_norm_without_its_cure():
    options = {"tiles": (("*", (8,)),), "skip_passes": ("bound-stack-allocations",)}
    with recorded("layer_norm", **options) as capture:
        finding, text = finding_of(capture, "unbounded-stack-allocation")
        assert rules(capture) == ["unbounded-stack-allocation"]
    assert (finding.severity, finding.pass_name) == ("error", "apply-schedules")
    assert "at most 8: 32 bytes" in text
    assert "tile is [8]" in text


def test_slice_to_end():
    with recorded("slice_to_end", "1x4xi64=1,2,3,4") as capture:
        assert (results(capture, "i8")[0].tolist(), rules(capture)) == ([2, 3, 4], [])
    with recorded("slice_to_end", "1x4xi64=1,2,3,4", i64="truncate") as capture:
        demotion, assertion = find_all(capture)
    assert (demotion.rule, assertion.rule) == ("lossy-demotion", "assertion-failed")
    assert "9223372036854775807 into -1" in demotion.message
    assert [finding.origins[0].line for finding in (demotion, assertion)] == [5, 12]


def test_huge_allocation():
    with recorded("huge_allocation", "1xf32=7") as capture:
        largest = memory(capture).total.at_peak[0]
        assert (results(capture)[0].tolist(), rules(capture)) == ([7], [])
    assert (largest.name, largest.bytes) == ("table", TABLE_BYTES)
    with recorded("huge_allocation", target="vulkan-baseline", devices=("sim",)) as capture:
        finding, text = finding_of(capture, "allocation-over-limit")
    assert str(TABLE_BYTES) in finding.message
    assert "it was to hold table" in text


def test_a_quadratic_peak_is_put_down_to_its_tensor():
    with recorded("quadratic_transient", "4096x8xf32=1", devices=("sim",)) as capture:
        (tensor,) = memory(capture).total.at_peak[0].tensors
    assert (tensor.name, tensor.type) == ("scores", "tensor<4096x4096xf32>")
    assert (tensor.bytes, tensor.formula) == (4096**2 * 4, "arg0.dim0 * arg0.dim0 * 4")


def test_a_negative_size_is_traced_to_its_input():
    with recorded("negative_dim_alloc", "3xf32=1") as capture:
        finding, text = finding_of(capture, "allocation-over-limit")
    assert "arg0.dim0 - 5 is -2" in finding.message
    assert "3 is arg0.dim0" in text
    assert finding.origins[0].line == 10


def test_a_failed_assertion_shows_both_sizes_and_their_inputs():
    with recorded("shape_assert", "4xf32=1", "3xf32=1") as capture:
        finding, text = finding_of(capture, "assertion-failed")
    assert "4 is arg0.dim0: dimension 0 of input0" in text
    assert "3 is arg1.dim0: dimension 0 of input1" in text
    assert finding.origins[0].line == 10


def test_two_devices_have_a_lane_each_and_wait_for_each_other():
    with recorded("two_devices", "4xf32=1,2,3,4", devices=("cpu", "cpu")) as capture:
        graph = fence_graph(capture)
        assert (results(capture)[0].tolist(), rules(capture)) == ([4, 16, 36, 64], [])
        assert list(memory(capture).devices) == ["cpu", "cpu:1"]
    edges = {(source.lane, node.lane) for node in graph.nodes for source in graph.inputs(node)}
    assert {("cpu", "cpu:1"), ("cpu:1", "cpu")} <= edges


@pytest.mark.parametrize(
    "case",
    [slow_unless(case.name == "bert_tiny", case) for case in cases("linalg")],
    ids=lambda case: case.name,
)
def test_the_corpus_raises_no_alarm(case):
    inputs, _ = next(case.data_sets())
    with recorded(case.path("linalg"), *(f"@{path}" for path in inputs)) as capture:
        assert (find_all(capture), memory(capture).leaks) == ([], [])
        assert all(launch.origins for launch in launches(capture))
