"""The keys of the Dispatches panel that look for wrong values."""

from tests.support import FAULTS
from tests.ui.driver import using

WIDE = (160, 45)


def test_from_a_nan_to_its_reproducers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs = ("2x4xf32=1,2,3,4,100,100,100,100",)
    with using(FAULTS / "nan_hidden_by_clamp.mlir", WIDE, inputs=inputs) as user:
        user.press("5", "V")
        rows = user.text("dispatches").split("\n")
        assert "4 Inf" in rows[0] and "1 NaN" in rows[2] and "0 to 1" in rows[3]
        assert "error[nan-origin]: dispatch 2" in user.text("console")
        user.press("g", "j", "j", "E", "enter")
        assert "arith.divf" in (tmp_path / "dispatch2/dispatch.mlir").read_text()
        user.press("M", "enter")
        assert "math.exp" not in (tmp_path / "reduced.mlir").read_text()


def test_compare_goes_to_the_dispatch_and_bisect_names_the_pass():
    program = FAULTS / "f64_silently_demoted.mlir"
    with using(program, WIDE, inputs=("2xf32=1,3",), demote_f64=True) as user:
        user.press("5", "=")
        assert (user.session.position.dispatch, user.session.position.done) == (0, True)
        user.press("B")
        assert "first wrong after: demote-f64" in user.text("console")
