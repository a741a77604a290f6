"""Running programs through our own compiler. Nothing here depends on how that tunes them."""

import os
import signal

import numpy as np
import pytest

from tests.debugger.test_own_bytes import LAYERS, W, X
from tests.support import FAULTS, SAMPLES
from tests.ui.driver import using

WIDE = (160, 45)

TWO_PRODUCTS = """\
func.func @main(%x: tensor<2x4xf32>, %w: tensor<4x4xf32>) -> tensor<2x4xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2x4xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x4xf32>) -> tensor<2x4xf32>
  %once = linalg.matmul ins(%x, %w : tensor<2x4xf32>, tensor<4x4xf32>)
      outs(%start : tensor<2x4xf32>) -> tensor<2x4xf32>
  %twice = linalg.matmul ins(%once, %w : tensor<2x4xf32>, tensor<4x4xf32>)
      outs(%start : tensor<2x4xf32>) -> tensor<2x4xf32>
  return %twice : tensor<2x4xf32>
}
"""

ENDLESS = """\
func.func @main(%n: i32) -> i32 {
  %two = arith.constant 2 : i32
  %r = scf.while (%i = %n) : (i32) -> i32 {
    %more = arith.cmpi ne, %i, %two : i32
    scf.condition(%more) %i : i32
  } do {
  ^round(%i: i32):
    %next = arith.addi %i, %two : i32
    scf.yield %next : i32
  }
  return %r : i32
}
"""


@pytest.fixture
def program(tmp_path):
    (path := tmp_path / "two.mlir").write_text(TWO_PRODUCTS)
    return path


@pytest.fixture
def user(program):
    with using(program, WIDE, inputs=("2x4xf32=1,2,3,4,5,6,7,8", "4x4xf32=2")) as user:
        yield user


def test_it_is_on_screen_before_the_compile_ends(program):
    with using(program, wait=False, breaks=("pass:allocate-ordinals",)) as user:
        user.wait_until(lambda: user.pane("passes").size)
        assert "1 Passes" in user.screen
        user.settle()
        assert "before allocate-ordinals" in user.screen
        assert len(user.pane("passes").rows) > 10
        user.press("2")
        assert "No bytecode yet" in user.screen


def test_breaking_on_an_import_and_going_back():
    with using(
        FAULTS / "huge_allocation.mlir", WIDE, inputs=("1xf32=7",), devices=("sim",)
    ) as user:
        user.press("2", "i")
        user.enter("queue.alloca")
        user.press("escape", "c")
        while "5259886592" not in user.text("arguments"):
            assert not user.session.stop.is_final
            user.press("c")
        assert "● break hal.device.queue.alloca" in user.screen
        assert "5259886592  4.90 GiB" in user.text("registers")
        user.press("x")
        assert "high 1, low 964919296" in user.text("registers")

        stopped_at, before = user.session.cursor, user.text("registers")
        user.press("s", "s", "S", "S")
        assert user.session.cursor == stopped_at
        assert user.text("registers") == before

        user.command("delete")
        user.press("c", "3")
        assert "5259886592" in user.row("allocations")
        assert "table" in user.row("allocations")


def test_every_panel_follows_a_source_line(user):
    user.press("c")
    user.click("%twice = linalg.matmul")
    assert "linalg.matmul" in user.row("ir")
    user.press("5")
    assert user.pane("dispatches").rows.origins(user.pane("dispatches").cursor)[0].line == 7

    user.press("k")
    assert "%once = " in user.row("source")
    user.press("2")
    assert "dispatch" in user.row("code")
    user.press("3")
    assert "%once" in user.row("allocations")
    user.press("1")
    assert user.pane("ir").rows.origins(user.pane("ir").cursor)[0].line == 5


def test_the_values_after_an_earlier_dispatch(user, tmp_path):
    user.press("c", "6")
    assert user.text("elements").split("\n")[0] == "160.0 160.0 160.0 160.0"

    user.press("5", "g", "e")
    assert user.panel == "Values"
    assert "from running again" in user.screen
    assert user.text("elements") == "20.0 20.0 20.0 20.0\n52.0 52.0 52.0 52.0"
    assert "min 20  max 52  mean 36  all finite" in user.screen

    user.press("e")
    user.enter("1, 1:3]")
    assert user.text("elements") == "52.0 52.0"
    user.press("E", "ctrl+u")
    user.enter(str(tmp_path / "part.npy"))
    assert np.load(tmp_path / "part.npy").tolist() == [52, 52]

    user.press("a", "ctrl+u")
    user.enter("input0 as 4x2xq")
    assert user.app.screen is not user.app.screen_stack[0], "the box stays, to be corrected"


def test_each_device_has_a_lane_and_a_plot():
    with using(FAULTS / "two_devices.mlir", devices=("cpu", "cpu")) as user:
        user.press("c", "4")
        assert user.pane("graph").rows.drawing.header.split() == ["host", "cpu", "cpu:1"]
        assert "╰───■" in user.screen, "an edge crosses from one device to the other"
        assert "from cpu:1 16 B" in user.screen, "the transfer back"
        user.press("3")
        assert "cpu peak" in user.screen
        assert "cpu:1 peak" in user.screen
        assert user.screen.count("0└") == 2


def test_a_kernels_ir_and_code(user):
    user.press("5")
    assert "compiled, none run" in user.screen
    assert "scf.for" in (ir := user.text("listing")) or "vector." in ir
    user.press("m")
    assert "ret" in user.text("listing").split()


def test_a_breakpoint_on_a_source_line_is_set_and_cleared(user):
    user.click("%twice = linalg.matmul")
    user.press("b")
    assert [point.place for point in user.session.breakpoints] == ["two.mlir:7"]
    assert "●" in next(line for line in user.screen.split("\n") if " 7   %twice" in line)
    user.press("c")
    assert "● break two.mlir:7" in user.screen
    user.press("b")
    assert not list(user.session.breakpoints)


def test_stepping_through_the_rewrites_of_a_pass(user):
    capture = user.session.capture
    snapshot = next(s for s in capture.snapshots() if len(capture.rewrites(s.index)) > 1)
    first, second, *_ = capture.rewrites(snapshot.index)
    user.press(*"j" * (snapshot.index - 1), wait=False)
    user.press("P")
    assert first.pattern in user.row("choices")

    user.press("escape", "I")
    assert user.row("passes").startswith(f"{snapshot.index}\t")
    assert f"IR before {snapshot.name}" in user.screen
    user.press("s")
    assert f"Changes by {first.pattern} in {snapshot.name}" in user.screen
    user.press("s")
    assert f"Changes by {second.pattern} in {snapshot.name}" in user.screen
    user.press("c")
    assert "✓ finished" in user.screen


def test_skipping_a_pass_brings_its_fault_in():
    with using(SAMPLES / "layer_norm.mlir", tiles=(("*", (8,)),)) as user:
        user.find("bound-stack-allocations")
        user.press("x", "enter", "7")
        assert "without bound-stack-allocations" in user.screen.split("\n")[0]
        assert "unbounded-stack-allocation" in user.row("findings")

        user.press("1", "x", "enter", "7")
        assert "Nothing wrong so far" in user.screen


def test_changing_a_tile_shows_the_new_resource_usage():
    with using(SAMPLES / "attention_scores.mlir", target="rdna2", devices=("sim",)) as user:
        user.press("5")
        assert "of 65536 bytes" in user.text("resources")
        assert " over" not in user.text("resources")
        assert "part (thread or warp tile) = [" in user.text("resources")

        user.press("t", "ctrl+u")
        user.enter("*=256,256,80")
        assert user.panel == "Dispatches"
        assert " over" in user.text("resources")

        user.press("t")
        user.enter("64,64,16")
        assert " over" not in user.text("resources"), "the later tile wins over the one for *"


def test_a_reused_tensor_is_replayed_and_a_later_one_is_absent_in_80_columns(tmp_path):
    inputs = []
    for name, array in (("x", X), ("w", W)):
        np.save(tmp_path / name, array)
        inputs.append(f"@{tmp_path / name}.npy")
    (path := tmp_path / "layers.mlir").write_text(LAYERS)
    with using(path, (80, 24), inputs=(*inputs, "2")) as user:
        user.command("goto dispatch 3")
        user.press("6")
        user.click("%h4")
        assert "does not exist yet" in user.screen and not user.text("elements")
        user.click("%h1")
        assert "another tensor" in user.screen and not user.text("elements")
        user.press("enter")
        assert "after dispatch 0" in user.screen
        np.testing.assert_array_equal(np.loadtxt(user.text("elements").split("\n")), X @ W)


def test_an_edited_file_is_reloaded_with_its_breakpoints(user, program):
    user.command("break dispatch:*")
    program.write_text(TWO_PRODUCTS.replace("arith.constant", "arith.constnt"))
    user.wait_until(lambda: user.session.failure)
    user.settle()
    assert "two.mlir:2" in user.screen
    assert "arith.constnt" in user.row("source")

    program.write_text(TWO_PRODUCTS.replace("0.0", "0.25"))
    user.wait_until(lambda: not user.session.failure)
    user.settle()
    user.press("c")
    assert "● break dispatch:*" in user.screen

    program.write_text(TWO_PRODUCTS)
    user.wait_until(lambda: user.app.workspace.source_changed)
    user.settle()
    assert "file changed: R reloads" in user.screen, "a place in a run is not thrown away"
    user.press("R")
    assert "0.25" not in user.text("source")


def test_an_endless_loop_is_interrupted_and_a_killed_engine_is_survived(tmp_path):
    (path := tmp_path / "endless.mlir").write_text(ENDLESS)
    with using(path, inputs=("1",)) as user:
        user.press("2")
        user.press("c", wait=False)
        user.wait_until(lambda: user.session.capture.step_count > 1000)
        user.press("ctrl+c")
        assert "■ stopped" in user.screen

        os.kill(user.session.recording.engine.pid, signal.SIGKILL)
        user.press("c")
        assert "✗ failed" in user.screen
        user.command("goto 500")
        assert "step 500/" in user.screen
        assert "▶" in user.screen
