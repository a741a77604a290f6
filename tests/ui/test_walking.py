"""Getting from a thing to the things beside it, and back."""

import pytest
from textual import events

from irscope.driver.options import parse_call
from tests.support import ROOT, SAMPLES
from tests.ui.driver import using

CAPTURE = ROOT / "tests/ui/mlp.irscope.xz"


def footer(user):
    return user.screen.split("\n")[-1]


def crumbs(user):
    return user.screen.split("\n")[2]


def dispatch(user):
    (launch,) = user.pane("dispatches").fold.launches
    return launch


def walk_from_a_layers_name(user):
    user.press("8", "g")
    user.find("layers.1.self_attn")
    user.press("%")
    assert user.row("times").split("\t")[0].endswith(" self_attn")
    user.press("backspace")
    user.find("layers.1.self_attn.q_proj")
    user.press("enter")
    start = dispatch(user)
    assert user.panel == "Dispatches" and f"#{start.index}" in crumbs(user)
    assert "q_proj.weight  ← constant" in user.screen and "of 166912 bytes" in user.screen

    user.press("p")
    assert user.panel == "Profile" and "q_proj" in user.row("times")
    user.press("a", "a")
    assert user.row("times").startswith(f"#{start.index} matmul_Dx16x16")
    user.press("a", "backspace", "[")
    assert "layers.1.input_norm" in user.row("dispatches")
    user.press("]")
    assert [line.split("\t")[2][-6:] for line in user.text("choices").split("\n")] == [
        "q_proj",
        "k_proj",
        "v_proj",
    ]
    user.press("escape", "backspace", "tab", "G", "enter")
    assert user.panel == "Values" and f"after dispatch {start.index}" in user.screen
    assert "5x16xf32" in user.screen and "all finite" in user.screen

    user.press("backspace")
    assert user.app.focused.id == "bindings" and user.row("bindings").startswith("write")
    user.press("backspace")
    assert user.panel == "Layers" and user.row("layers").startswith("layers.1.self_attn.q_proj")
    user.press("ctrl+n")
    assert dispatch(user).index == start.index


def test_from_a_layers_name_to_its_dispatch_its_neighbours_its_values_and_back():
    calls = parse_call("prefill 5xi64=3,14,15,9,26"), parse_call("decode call1.result0")
    options = {"calls": calls, "target": "sm_80", "devices": ("emulate",)}
    with using(SAMPLES / "decoder.mlir", (80, 24), **options) as user:
        user.press("c")
        walk_from_a_layers_name(user)
        user.resize(160, 45)
        walk_from_a_layers_name(user)

        user.press("K")
        line = dispatch(user).origins[0].line
        assert f":{line} " in user.screen, "a kernel that layers share has this layer's lines"
        user.press("f", "9", "end", "5")
        user.find("layers.0.self_attn/attention")
        user.press("[", "enter")
        assert "Dispatches · call 2" in user.screen, "an edge within a call stays in it"
        user.press("escape", "escape")

        user.press("d", "g")
        rows = user.pane("dispatches").rows
        assert any(not fold.is_single for fold in rows.items)
        user.find("layers.0.mlp.up_proj.weight")
        assert "layers.0.mlp" in user.row("dispatches") and dispatch(user)
        user.press("h")
        assert "dispatches" in user.row("dispatches") and "Edges of" in user.screen


@pytest.fixture
def user():
    with using(CAPTURE, (120, 36), rest_seconds=0.01) as user:
        yield user


def test_the_footer_has_the_keys_that_can_act_and_the_others_say_why(user):
    user.press("5", "g")
    assert " ] walk" in footer(user) and "[" not in footer(user) and "tile" not in footer(user)
    user.press("[")
    assert "No dispatch wrote it. It comes from: input0" in user.screen
    user.click("] walk")
    assert dispatch(user).index == 1 and "[ ] walk" in footer(user)
    user.press("p")
    assert "matmul_Dx3x6" in user.row("times") and "%" in user.row("times")
    user.press("backspace")
    user.click("buffer#")
    assert user.panel == "Memory"
    user.click("◀")
    assert user.panel == "Dispatches"

    user.press("shift+tab")
    assert user.app.focused.id == "source" and "enter dispatch" in footer(user)
    user.press("d", ":")
    assert user.pane("dispatches").graph and "tab complete" in footer(user)


def test_dividers_drag(user):
    def drag(start, by):
        end = start[0] + by[0], start[1] + by[1]
        for kind, at in (events.MouseDown, start), (events.MouseMove, end), (events.MouseUp, end):
            user.send(kind(None, *at, 0, 0, 1, False, False, False))
        user.settle()

    passes, source = user.pane("passes").region, user.pane("source").region
    drag((passes.right - 1, 10), (12, 0))
    assert user.pane("passes").region.width == passes.width + 12
    drag((30, source.y), (0, -5))
    assert user.pane("source").region.height == source.height + 5


def test_the_console_is_shown_only_while_it_is_in_use(user):
    user.press("s")
    assert not user.pane("console").region and user.pane("source").size.width == 120
    user.command("info imports")
    assert "hal.fence.await" in user.text("console") and user.pane("console").region
    user.app.workspace.log.extend([[("", "long " * 200)], [("", "last")]])
    user.press("s")
    assert user.screen.count("long long") > 3, "a row that is too long still fills the pane"
    user.press("escape")
    assert not user.pane("console").region


def test_the_passes_that_touched_an_op_are_marked_and_a_diff_keeps_its_line(user):
    user.press("shift+tab")
    user.find("arith.maximumf")
    user.wait_until(lambda: "◆" in user.text("passes"))
    user.press("H")
    assert "its linalg.generic is now in flow.region" in user.text("choices")
    touched = {int(line.split()[0]) for line in user.text("choices").split("\n")}
    user.press("escape")
    marked = {int(line.split()[0]) for line in user.text("passes").split("\n") if "◆" in line}
    assert marked == touched

    user.press("H")
    user.enter("flow.region")
    line = user.pane("ir").line
    user.press("d")
    assert "Changes by" in user.screen and user.pane("ir").line == line
    assert "arith.maximumf" in user.row("ir") and not user.pane("ir").rows.in_columns
    user.resize(220, 36)
    assert user.pane("ir").rows.in_columns and user.pane("ir").line == line
    user.press("d")
    assert "IR after" in user.screen and user.pane("ir").line == line


def test_a_syntax_error_has_a_caret_and_the_ops_syntax(tmp_path):
    line = f"  %y = arith.addf{' ' * 100}%x %x : f32"
    (path := tmp_path / "a.mlir").write_text(f"func.func @f(%x: f32) {{\n{line}\n  return\n}}\n")
    with using(path) as user:
        lines = user.screen.split("\n")
        at = next(number for number, text in enumerate(lines) if "%x %x" in text)
        assert lines[at + 1].index("^") == lines[at].rindex("%x")
        assert "arith.addf is written: arith.addf %lhs, %rhs : TYPE" in user.screen


def test_a_findings_next_step_applies_the_tile_that_fits():
    options = {"target": "rdna2", "devices": ("sim",), "tiles": (("*", (256, 256, 80)),)}
    with using(SAMPLES / "attention_scores.mlir", **options) as user:
        user.press("7")
        assert "a     compiles again with a tile of" in user.text("evidence")
        user.press("d")
        assert user.panel == "Passes"
        user.press("backspace", "a")
        assert not user.session.failure and not len(user.pane("findings").rows)
