"""Whole screens of stored files. After a deliberate change: `pytest --snapshot-update`.

The capture is `irscope record mlp.mlir --flagfile mlp.flags`, run in samples/, and compressed.
"""

import pytest

from irscope.ui.keys import PANEL_KEYS
from tests.support import LOGS, ROOT
from tests.ui.driver import using


@pytest.mark.parametrize("size", [(80, 24), (200, 50)], ids=["80x24", "200x50"])
def test_every_panel_of_a_capture(size, snapshot, monkeypatch):
    monkeypatch.chdir(ROOT / "tests/ui")
    with using("mlp.irscope.xz", size) as user:
        user.command("goto dispatch 1")
        for name, panel_key in PANEL_KEYS.items():
            user.press(panel_key)
            assert user.screen == snapshot(name=name)


def test_a_diff_in_a_pass_log(snapshot):
    with using(LOGS / "slice_to_end.iree-3.14.passes.log.xz") as user:
        user.find("demote-i64")
        user.press("escape", "d")
        assert user.screen == snapshot


def test_the_help(snapshot):
    with using(LOGS / "huge_allocation.iree-3.4.trace.log") as user:
        user.press("?")
        assert user.screen == snapshot
