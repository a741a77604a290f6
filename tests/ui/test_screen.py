"""The keys that work everywhere, the mouse, themes and settings."""

import ast
import re
import string

import pytest
from textual.app import App
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Input
from textual.widgets._toast import Toast

from irscope.support.errors import UsageError
from irscope.ui import colours
from irscope.ui.keys import ACTIONS, GROUPS, PANEL_KEYS, clashes
from irscope.ui.settings import Settings, load_settings
from tests.support import LOGS, ROOT
from tests.ui.driver import using
from tools.key_table import table

TRACE = LOGS / "huge_allocation.iree-3.4.trace.log"


@pytest.fixture
def user():
    with using(TRACE) as user:
        yield user


def test_every_action_is_in_the_help_the_palette_and_the_manual(user):
    user.press("?")
    in_help = user.text("keys")
    user.press("escape", "ctrl+p")
    in_palette = user.text("choices")
    for action in ACTIONS.values():
        assert action.help in in_help
        assert action.help in in_palette
    assert table() in (ROOT / "docs/keys.md").read_text(), "run python -m tools.key_table"


def test_the_palette_goes_to_an_actions_panel_and_does_it(user):
    user.press("ctrl+p")
    user.enter("most memory")
    assert user.panel == "Memory"
    assert "peak ▲" in user.screen or "▲ step" in user.screen
    assert user.session.cursor > 0


def test_the_palette_writes_a_bug_report(user, tmp_path):
    user.press("ctrl+p")
    user.enter("bug report")
    user.press("ctrl+u")
    user.enter(str(report := tmp_path / "my report.md"))
    assert report.read_text().startswith("## irscope check: ")


def test_keys_are_rebound(tmp_path):
    (path := tmp_path / "config.toml").write_text('[keys]\nstep = "f11 ;"\ndown = "J"\n')
    with using(TRACE, settings=load_settings(path)) as user:
        user.press("s", "j")
        assert (user.session.cursor, user.pane("code").cursor) == (0, 0)
        user.press("f11", ";", "J")
        assert (user.session.cursor, user.pane("code").cursor) == (2, 3)
        assert "f11 step" in user.screen


@pytest.mark.parametrize("opener", [":", "/", "ctrl+p"])
def test_an_input_takes_every_character_whatever_it_is_bound_to(tmp_path, opener):
    (path := tmp_path / "config.toml").write_text('[keys]\nstep = ";"\nquit = "Q"\n')
    text = f"{string.punctuation} sQé1"
    with using(TRACE, settings=load_settings(path)) as user:
        user.press(opener)
        user.press(*text, wait=False)
        user.settle()
        assert (user.app.focused.value, user.session.cursor) == (text, 0)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[keys]\nstpe = "x"', "no action 'stpe'.*\n.*try step"),
        ('[keys]\nstep = "d"', "d would be both step and diff"),
        ("[keys]\nstep = 3", "keys must be text"),
        ('theme = "solar"', "no theme 'solar'"),
        ("theme = ", "config.toml: Invalid value"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, complaint):
    (path := tmp_path / "config.toml").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        load_settings(path)


def test_no_two_actions_share_a_key():
    assert not list(clashes({}))


def test_panes_are_resized_and_maximised(user):
    code = user.pane("code")
    before = code.size
    user.press(">", ">")
    assert code.size.width == before.width + 8
    user.press("z")
    assert code.size.width == 80
    assert "Registers" not in user.screen
    user.press("z", "<", "<")
    assert code.size == before


def test_tab_goes_round_the_panes_that_are_shown(user):
    visited = []
    for key in ("tab", "tab", "tab", "shift+tab"):
        user.press(key)
        visited.append(user.app.focused.id)
    assert visited == ["arguments", "registers", "code", "registers"]


def test_marked_rows_are_copied(user):
    user.press("v", "j", "y")
    assert user.app.clipboard.split("\n") == user.text("code").split("\n")[:2]


def test_the_console_completes_and_remembers(user):
    user.press(":", *"got", "tab")
    user.enter("7")
    assert user.session.cursor == 7
    user.enter("print nonsense")
    assert "error: " in user.screen
    user.press("up", "up")
    assert user.app.focused.value == "goto 7"


def test_keys_typed_ahead_are_all_done_and_the_last_is_answered(user):
    user.press(*"s" * 20, wait=False)
    user.settle()
    assert "step 20/" in user.screen
    assert "(irscope) step 20, " in user.screen


def test_the_mouse_opens_panels_sorts_and_travels(user):
    user.click("3 Mem")
    assert "5259886592" in user.row("allocations")
    user.click("steps")
    assert "5259886592" not in user.row("allocations")
    user.click("5259886592    4.90", times=2)
    user.click("2 Byt")
    assert "hal.device.queue.alloca" in user.row("code")


def test_without_colour_none_is_sent(monkeypatch, tmp_path):
    monkeypatch.setenv("NO_COLOR", "1")
    with using(TRACE, settings=load_settings(tmp_path / "none.toml")) as user:
        for key in "234?":
            user.press(key)
            styles = {segment.style for strip in user.strips for segment in strip if segment.style}
            used = {colour for style in styles for colour in (style.color, style.bgcolor)}
            assert all(colour is None or colour.is_default for colour in used)
            assert any(style.reverse for style in styles), "the cursor still shows"


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_text_stands_out_from_every_background(theme):
    def luminance(colour):
        linear = (((value / 255 + 0.055) / 1.055) ** 2.4 for value in colour.get_truecolor())
        return sum(weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), linear))

    for tint in ("cursor", "resting", "added", "removed", "current"):
        for role in ("value", "muted", "op", "symbol", "type", "number", "string", "error"):
            style = colours.style(theme, f"{tint} {role}", colours.Style())
            low, high = sorted(map(luminance, (style.color, style.bgcolor)))
            assert (high + 0.05) / (low + 0.05) >= 3.5, f"{role} on {tint}"


def test_switching_the_theme_repaints_everything(user):
    user.press("T")
    switched = [list(strip) for strip in user.strips]
    with using(TRACE, settings=Settings("light")) as fresh:
        assert [list(strip) for strip in fresh.strips] == switched


def test_text_from_a_file_stays_text(tmp_path):
    nasty = "[bold]x[/] [@click=app.quit]y \x1b]0;title\x07 ‮"
    (log := tmp_path / "[red]log").write_text(
        f"// -----// IR Dump After P ([red]p) //----- //\n"
        f'func.func @f() {{\n  %0 = test.op "{nasty}" loc("[i]a.mlir":1:1)\n}}\n'
        f"[i]a.mlir:1:1: error: {nasty}\n"
    )
    with using(log, (120, 36)) as user:
        assert "[red]log" in user.screen
        assert '"[bold]x[/] [@click=app.quit]y' in user.screen
        for key in ("enter", "j", "y", "H", "escape", "7", "?"):
            user.press(key)
            assert all(line.isprintable() for line in user.screen.split("\n"))
        assert user.app.clipboard.isprintable()


@pytest.mark.parametrize(
    ("file", "size"),
    [
        (LOGS / "slice_to_end.iree-3.14.passes.log.xz", (80, 24)),
        (ROOT / "tests/ui/mlp.irscope.xz", (30, 9)),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_no_key_breaks_any_panel(file, size):
    """A log lacks most of what panels show, and a tiny terminal lacks the room."""
    with using(file, size) as user:
        for panel, panel_key in PANEL_KEYS.items():
            own = [action.keys for action in GROUPS[panel]]
            for key in (*own, "G", "enter", "tab", "b", "o", "y", "+"):
                user.press(panel_key, key, wait=False)
                if user.app.screen is not user.app.screen_stack[0] or key in "W":
                    user.press("escape")
            user.settle()
        assert user.app.is_running


@pytest.mark.parametrize(
    ("key", "pane"), [("2", "code"), ("3", "allocations"), ("5", "dispatches")]
)
def test_keys_pressed_while_a_panel_first_loads_wait_for_it(key, pane):
    with using(ROOT / "tests/ui/mlp.irscope.xz", wait=False) as user:
        user.press(key, "g", "j", wait=False)
        user.settle()
        assert user.pane(pane).cursor == 1


def notices(user):
    return [str(toast.render()) for toast in user.app.screen.query(Toast)]


def test_a_notice_that_is_drawn_late_does_not_freeze_the_screen(user, monkeypatch):
    make = Toast.__init__

    def make_an_hour_late(toast, notification):
        notification.raised_at -= 3600
        make(toast, notification)

    monkeypatch.setattr(Toast, "__init__", make_an_hour_late)
    user.app.NOTIFICATION_TIMEOUT = 3000
    user.press("ctrl+c")
    user.wait_until(lambda: notices(user) == ["Nothing is running. Press q to quit."])
    user.press("4")
    assert user.panel == "Fences"


def test_a_notice_replaces_the_one_before_and_goes_by_itself(user):
    user.app.NOTIFICATION_TIMEOUT = 3600
    user.press("ctrl+c", ".")
    expected = "Nothing is being searched for in this pane. Press / first."
    user.wait_until(lambda: notices(user) == [expected])
    user.app.NOTIFICATION_TIMEOUT = 0.01
    user.press("ctrl+c")
    user.wait_until(lambda: not notices(user))


def test_quit_ends_the_app_though_commands_wait_behind_it(user):
    for command in ("quit", "help"):
        user.app.workspace.submit(command)
    user.wait_until(lambda: user.app.return_code == 0)


def test_no_private_name_of_textuals_is_used_or_overridden():
    """They change between releases, so a clash would break some of those that we allow."""
    plain = (App(), Screen(), Input(), Horizontal())
    theirs = {name for each in plain for name in dir(each) if re.match("_[a-z]", name)}
    for path in (ROOT / "irscope/ui").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            is_named = isinstance(node, ast.Attribute | ast.FunctionDef | ast.AsyncFunctionDef)
            if is_named and "models" not in path.parts:
                name = node.attr if isinstance(node, ast.Attribute) else node.name
                assert name not in theirs, f"{path.name}:{node.lineno}"
