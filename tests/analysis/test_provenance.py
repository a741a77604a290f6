from irscope.analysis.dispatches import launches
from irscope.analysis.fences import fence_graph
from irscope.analysis.memory import memory
from irscope.analysis.provenance import history, same_op
from irscope.analysis.text_history import text_history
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


def test_without_locations_an_op_is_followed_by_its_text(tmp_path):
    def dump(name, *functions):
        bodies = (f"  func.func @{symbol}() {{\n{body}  }}\n" for symbol, body in functions)
        return f"// -----// IR Dump After P ({name}) //----- //\nmodule {{\n{''.join(bodies)}}}\n\n"

    def generic(*ops):
        body = "".join(f"      %{op} = math.{op} %in : f32\n" for op in ops)
        return f"    %0 = linalg.generic {{\n    ^bb0(%in: f32):\n{body}    }} -> tensor<4xf32>\n"

    other = ("other", generic("exp"))
    log = "".join(
        [
            dump("import", other, ("main", "    %0 = test.exp : tensor<4xf32>\n")),
            dump("lower", other, ("main", generic("exp") + generic("sin"))),
            dump("idle", ("main", generic("exp") + generic("sin"))),
            dump("fuse", ("main", generic("exp", "sin"))),
            dump("outline", ("kernel", generic("exp", "sin")), ("main", "    test.launch\n")),
            dump("narrow", ("kernel", generic("exp", "sin").replace("f32", "f16"))),
            dump("erase", ("kernel", "")),
        ]
    )
    capture = pass_log(tmp_path, log)
    changes = text_history(capture, capture.snapshot(3), 4)
    assert [(change.pass_name, change.kind) for change in changes] == [
        ("lower", "appeared"),
        *((name, "changed") for name in ("fuse", "outline", "narrow")),
        ("erase", "removed"),
    ]
    for change in changes[:-1]:
        assert "math.exp" in capture.snapshot_text(change.snapshot).split("\n")[change.lines[0]]
