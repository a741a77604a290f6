"""Pass logs and trace logs of IREE's, which need no compiler and no device."""

import threading

import pytest

from irscope.ui.panels.findings import Findings
from tests.support import LOGS
from tests.ui.driver import using

DEMOTION = "iree-input-conversion-demote-i64-to-i32"


@pytest.fixture
def user():
    with using(LOGS / "slice_to_end.iree-3.14.passes.log.xz", (120, 36)) as user:
        yield user


def open_pass(user, name):
    user.find(name)
    user.press("escape", "enter")


def test_a_failed_compile_opens_at_the_failing_pass():
    with using(LOGS / "layer_norm.iree-20230404.passes.log.xz") as user:
        assert "✗ iree-llvmcpu-check-ir-before-llvm-conversion" in user.row("passes")
        assert "'memref.alloca' op all stack allocations" in user.screen
        assert "│ │" in user.row("passes"), "it is nested in a function of an executable"

        user.press("7", "enter")
        assert user.panel == "Passes"
        assert "memref.alloca(%" in user.row("ir")


def test_the_resource_usage_of_a_kernel_that_did_not_compile():
    with using(LOGS / "oversized_tiles.iree-3.14.passes.log.xz") as user:
        user.press("5")
        assert "262144 of 166912 bytes" in user.screen
        assert user.text("resources").count("131072 bytes") == 2

        user.press("a")
        user.enter("rdna2")
        assert "262144 of 65536 bytes" in user.screen


def test_a_diff_shows_what_one_pass_changed(user):
    open_pass(user, DEMOTION)
    user.press("d")
    assert f"Changes by {DEMOTION}" in user.screen
    assert "arith.constant 9223372036854775807 : i64" in user.text("ir")
    assert "arith.constant -1 : i32" in user.text("ir")

    user.find("constant -1")
    user.press("enter")
    assert f"IR after {DEMOTION}" in user.screen
    assert "arith.constant -1 : i32" in user.row("ir")


def test_passes_that_changed_nothing_can_be_hidden(user):
    assert "iree-abi-convert-streamable-ops" in user.text("passes")
    user.press("u")
    assert "iree-abi-convert-streamable-ops" not in user.text("passes")
    assert DEMOTION in user.text("passes")
    assert "unchanged hidden" in user.screen


def test_definitions_and_uses_in_a_dialect_that_we_do_not_define(user):
    open_pass(user, DEMOTION)
    user.find("%0 = arith.index_cast")
    user.press("D")
    assert "%dim = tensor.dim" in user.row("ir")

    user.find("%c-1_i32 =")
    user.press("U")
    assert [line.split()[3] for line in user.text("choices").split("\n")] == [
        "arith.cmpi",
        "arith.select",
    ]
    user.press("down", "enter")
    assert "arith.select" in user.row("ir")


def test_an_op_is_followed_by_its_location(user):
    open_pass(user, DEMOTION)
    user.find("arith.constant -1")
    user.press("escape", "[")
    assert "arith.constant 9223372036854775807" in user.row("ir")

    user.press("H")
    user.enter(DEMOTION)
    assert "arith.constant -1 : i32" in user.row("ir")


def test_without_locations_the_place_is_kept_by_its_text(tmp_path):
    def dump(name, *ops):
        body = "".join(f"  %{n} = test.{op} : i32\n" for n, op in enumerate(ops))
        return f"// -----// IR Dump After P ({name}) //----- //\nfunc.func @f() {{\n{body}}}\n\n"

    (log := tmp_path / "log").write_text(dump("one", "a", "b", "c") + dump("two", "c", "d", "e"))
    with using(log) as user:
        user.press("enter", "j", "j", "j")
        assert user.row("ir") == "  %2 = test.c : i32"
        user.press("]")
        assert user.row("ir") == "  %0 = test.c : i32"


def test_the_first_pass_that_matches(user):
    user.press("F")
    user.enter(r"/constant -1 : i\d+/")
    assert DEMOTION in user.row("passes")


def test_a_trace_shows_a_size_that_it_printed_half_of():
    with using(LOGS / "huge_allocation.iree-3.4.trace.log") as user:
        assert user.panel == "Bytecode"
        user.press("7")
        assert "964919296" in user.text("evidence")

        user.press("enter", "2")
        assert "hal.device.queue.alloca" in user.row("code")
        assert "5259886592" in user.text("arguments")
        assert "964919296" not in user.text("arguments")

        user.press("3")
        assert "5259886592" in user.row("allocations")


def test_a_loops_repeats_fold_and_the_graph_is_walked_by_keys():
    module = LOGS / "carried_state.iree-3.4.vmfb"
    with using(LOGS / "carried_state.iree-3.4.trace.log", with_module=module) as user:
        user.press("4", "G")
        folded = len(user.pane("graph").rows)
        assert "2 more iterations" in user.row("graph")
        user.press("space")
        assert len(user.pane("graph").rows) == folded - 1 + 2 * 6

        user.find("host waits")
        user.press("[")
        assert "dealloca" in user.row("graph")
        user.press("]")
        assert "host waits" in user.row("graph")
        assert "signalled" not in user.screen

        user.press("enter")
        assert "waiting" in user.screen
        user.press("s")
        assert "waiting" not in user.screen
        assert "signalled" in user.screen


def test_what_a_log_cannot_do_is_said(user):
    user.press("x")
    assert "needs the program's source" in user.screen
    user.press("2")
    assert "This file records no bytecode" in user.screen


def test_keys_wait_for_a_panel_that_is_still_loading(user, monkeypatch):
    may_read, read = threading.Event(), Findings.read
    monkeypatch.setattr(Findings, "read", lambda self: may_read.wait(60) and read(self))
    user.press("7", "enter", "d", wait=False)
    assert user.panel == "Findings"
    may_read.set()
    user.settle()
    assert user.panel == "Passes" and f"Changes by {DEMOTION}" in user.screen


def test_keys_wait_for_a_log_that_is_still_being_opened():
    with using(LOGS / "slice_to_end.iree-3.14.passes.log.xz", wait=False) as user:
        user.press("j", "j", wait=False)
        user.settle()
        assert user.pane("passes").cursor == 2
