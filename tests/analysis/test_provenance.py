from irscope.analysis.dispatches import launches
from irscope.analysis.fences import fence_graph
from irscope.analysis.memory import memory
from irscope.analysis.provenance import history, same_op
from irscope.support.origin import Origin
from tests.analysis.captures import log_text, pass_log, recorded
from tests.support import FAULTS


def test_an_op_is_followed_through_the_passes_to_its_dispatch_allocation_and_fence():
    scores = Origin(str(FAULTS / "quadratic_transient.mlir"), 12, 8)
    with recorded("quadratic_transient", "8x8xf32=1") as capture:
        changes = list(history(capture, scores))
        assert [same_op(launch.origins, scores) for launch in launches(capture)] == [True, False]
        assert [a.name for a in memory(capture).allocations if same_op(a.origins, scores)] == [
            "scores"
        ]
        assert any(same_op(node.origins, scores) for node in fence_graph(capture).nodes)
        assert any(same_op(step.instruction.origins, scores) for step in capture.steps())
        for change in changes:
            origins = capture.snapshot_origins(change.snapshot)
            assert all(same_op(origins[line], scores) for line in change.lines)
    assert (changes[0].pass_name, changes[0].summary) == ("parse", "linalg.matmul")
    assert changes[1].summary.startswith("linalg.matmul → ")
    assert "apply-schedules" in [change.pass_name for change in changes]


def test_an_op_is_followed_through_a_log_with_locations(tmp_path):
    capture = pass_log(tmp_path, log_text("slice_to_end"))
    first, second, *_ = history(capture, Origin("slice_to_end.mlir", 5, 10))
    assert (first.kind, first.summary) == ("appeared", "arith.constant")
    assert second.pass_name == "iree-input-conversion-demote-i64-to-i32"
