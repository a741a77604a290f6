"""The Profile panel. On `sim` the times are the data sheet's, and so the same in every run."""

from irscope.triage.profiling.roofline import rows_of
from irscope.ui.keys import PANELS
from irscope.ui.models.chrome import tabs
from irscope.ui.models.roofline import RooflinePlot
from irscope.ui.models.spans import plain, width_of
from tests.profiling.test_roofline import PROFILE
from tests.ui.driver import using
from tests.ui.test_layers import faulty_export


def test_from_a_dispatch_to_its_share_and_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = faulty_export(tmp_path, 2, None) | {"devices": ("sim",), "target": "sm_80"}
    with using("model.mlir", (130, 36), **options) as user:
        user.press("c", "5", "g", "down", "p")
        assert user.panel == "Profile" and user.row("times").split("\t")[:2] == [
            "#1 matmul_16x64x64_f32",
            "2",
        ]
        assert "a lower bound" in user.screen and "◆" in user.screen
        user.press("a")
        assert user.row("times").split("\t")[0].strip() == "down"
        user.press("space")
        assert user.row("times").split("\t")[:2] == ["▸ blocks.0", "2"]
        user.press("m", "G", "enter")
        assert user.app.workspace.console.profile.profile.basis == "estimated"
        assert user.panel == "Dispatches" and user.app.workspace.selection.dispatch == 2


def test_it_opens_on_the_dispatch_that_the_program_stands_at(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = faulty_export(tmp_path, 2, None) | {"devices": ("sim",), "target": "sm_80"}
    with using("model.mlir", (130, 36), **options) as user:
        user.press("c")
        for dispatch in (1, 0):
            user.command(f"goto dispatch {dispatch}")
            user.press("%")
            assert user.row("times").startswith(f"#{dispatch} ")


def test_a_kernel_near_its_roof_is_drawn_above_one_that_is_not():
    rows = rows_of(PROFILE)
    plot = RooflinePlot(rows, PROFILE.peaks, [1e12, 1e13])

    def place(name):
        chosen = next(row for row in rows if row.name == name)
        lines = [plain(line) for line in plot.draw(70, 20, chosen)]
        assert max(map(len, lines)) <= 70 and len(lines) == 20
        return next((line.index("◆"), -y) for y, line in enumerate(lines) if "◆" in line)

    (copy_x, copy_y), (good_x, good_y) = place("copy"), place("good")
    assert copy_x < good_x and copy_y < good_y
    assert plot.row_at(copy_x, 70).name == "copy"


def test_every_tab_has_a_name_at_80_columns():
    lines = tabs(PANELS, "Dispatches", ["error"] * 12, {}, 80)
    assert sum(map(width_of, lines)) <= 80 and plain(lines[-1]) == " % Pro"
