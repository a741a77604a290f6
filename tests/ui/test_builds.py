"""The Builds panel. Nothing here depends on a time, so the device is `sim`."""

from tests.builds.test_commands import LAYERS
from tests.ui.driver import using


def test_it_shows_each_pair_of_kernels_with_the_first_pass_that_differs(tmp_path):
    (model := tmp_path / "model.mlir").write_text(LAYERS)
    with using(model, (150, 40), devices=("sim",), target="sm_80") as user:
        assert "Builds" not in user.screen
        user.press("A", "=")
        user.enter("--skip-pass fuse-epilogues")
        assert user.panel == "Builds" and "1/2" in user.row("pairs")
        assert user.row("aligned") == "✗\tfuse-epilogues (only here)"
        assert "math.tanh" in user.text("both")
        user.press("tab", "home")
        assert user.row("aligned") == "=\tparse" and "stablehlo.dot" in user.text("both")
        user.press("m")
        assert "%product" in user.row("pairs")
