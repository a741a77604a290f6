"""The Calls panel, the panels that follow it, and the plot of a pool."""

from irscope.analysis.calls import repeats
from irscope.analysis.memory import memory
from irscope.analysis.pools import pool_of
from irscope.capture.records import FunctionCall
from irscope.driver.options import CallSpec
from tests.debugger.test_calls import COUNTER
from tests.ui.driver import using

CHAIN = """
func.func @main(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %zero = arith.constant dense<0.0> : tensor<64x64xf32>
  %a = linalg.matmul ins(%x, %x : T, T) outs(%zero : T) -> T
  %b = linalg.matmul ins(%a, %a : T, T) outs(%zero : T) -> T
  %c = linalg.matmul ins(%b, %b : T, T) outs(%zero : T) -> T
  %d = linalg.matmul ins(%c, %a : T, T) outs(%zero : T) -> T
  %e = linalg.matmul ins(%d, %d : T, T) outs(%zero : T) -> T
  return %e : T
}
""".replace("T", "tensor<64x64xf32>")


def folded(functions):
    calls = [FunctionCall(n, name, n, n, "returned") for n, name in enumerate(functions, 1)]
    return [(hidden.start, hidden.stop) for hidden in repeats(calls)]


def test_a_loop_keeps_its_first_and_last_turn():
    assert folded("pdddd") == []
    assert folded("pdddddd") == [(2, 6)]
    assert folded("p" + "ds" * 5 + "p" + "d" * 5) == [(3, 9), (13, 16)]


def test_the_other_panels_follow_the_call_that_is_picked(tmp_path):
    (source := tmp_path / "counter.mlir").write_text(COUNTER)
    adds = [CallSpec("add", (f"4xi32={n}",)) for n in range(1, 9)]
    failing = CallSpec("scaled", ("call1.result0", "0"))
    with using(source, (120, 40), calls=(*adds, failing)) as user:
        user.press("c", "9")
        assert "@scaled\t✗ failed" in user.row("calls") and "not allowed" in user.text("call")
        assert "2–7\t▣ 6 × @add" in user.text("calls")
        user.press("up", "up", "space", "down")
        assert "4xi32=3 3 3 3" in user.text("call") and "106 106 106 106" in user.text("call")
        user.press("5")
        assert user.session.position.call == 3
        assert [launch.index for launch in user.pane("dispatches").rows.items] == [2]
        user.press("escape")
        assert len(user.pane("dispatches").rows) == 8
        user.press("9", "end", "enter")
        assert user.session.stop.failure


def test_a_pool_is_drawn_by_dispatch(tmp_path):
    (source := tmp_path / "chain.mlir").write_text(CHAIN)
    with using(source, (80, 24), inputs=("64x64xf32=0",)) as user:
        user.press("c", "3", "m")
        capture = user.session.capture
        (transient,) = (a for a in memory(capture).allocations if a.category == "transient")
        pool = pool_of(capture, transient)
        lives = {each.name: (each.first, each.last) for each in pool.ranges}
        assert lives == {"%a": (0, 3), "%b": (1, 2), "%c": (2, 3), "%d": (3, 4)}
        assert pool.most_in_use == 3 * 64 * 64 * 4
        assert "by dispatch: 4 tensors" in user.screen
        user.click("fullest")
        assert user.session.position.dispatch is not None


def test_a_dispatch_that_was_recorded_at_start_up_leads_to_the_call_and_the_work_that_ran_it(
    tmp_path,
):
    (source := tmp_path / "chain.mlir").write_text(CHAIN)
    with using(source, (120, 40), calls=(CallSpec("main", ("64x64xf32=0",)),) * 2) as user:
        user.press("c", "5", "G")
        capture = user.session.capture
        last = capture.dispatches()[-1]
        assert capture.call_number(last.recorded_at) == 0
        assert f"+0x{capture.step(last.recorded_at).instruction.offset:X}" in user.screen
        user.press("4")
        assert f"execute#{last.submission} " in user.row("graph")
        user.press("9")
        assert user.row("calls").split()[:3] == ["▶", "2", "@main"]
