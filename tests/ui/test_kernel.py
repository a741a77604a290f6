"""The Kernel panel."""

from tests.debugger.test_kernels import log_of
from tests.support import ROOT
from tests.ui.driver import using


def test_a_dispatch_is_entered_stepped_through_and_left():
    matmul = ROOT / "tests/data/kernels/matmul.mlir"
    with using(matmul, (160, 50), target="sm_80", devices=("sim",)) as user:
        user.press("c", "5", "K", "}")
        assert user.panel == "Kernel" and "made-up data" in user.screen
        assert "gpu.barrier" in user.row("kernel-ir")
        user.press("[", ")")
        assert "writes shared" in user.text("op") and "estimate" in user.text("op")
        assert "thread 0" in user.screen and set(user.text("threads")) == {"▼", " ", "\n"}
        rows = user.pane("shared").rows
        colours = " ".join(role for n in range(len(rows)) for role, _ in rows.row(n, 70).body)
        assert "written-element" in colours and "own-element" in colours
        line = user.row("kernel-ir")
        user.press("b", "s", "s", "C")
        assert user.row("kernel-ir") == line and "●▶" in user.screen
        user.press("f")
        assert user.panel == "Dispatches" and "after dispatch 0" in user.screen


def test_a_finding_opens_its_kernel_at_the_faulting_op(tmp_path):
    with using(log_of(tmp_path, "racy"), kernels=True) as user:
        user.press("7", "enter")
        assert user.panel == "Kernel" and "memref.store" in user.row("kernel-ir")
        user.command("print %round")
        assert "%round = 1" in user.screen
