"""Each command that a finding or an error advises takes the file that it is advised for."""

import re
import shlex
import shutil

import pytest

from tests.support import FAULTS, LOGS, ROOT, tool

DATA = ROOT / "tests/data"
COMMAND = re.compile(r"`irscope ([^`]+)`|: irscope (tui .*)")
NAN = (FAULTS / "nan_hidden_by_clamp.mlir", "--input=2x4xf32=1,2,3,4,100,100,100,100")
IREE = "--compiler=iree"


@pytest.fixture
def follow(irscope, tmp_path, monkeypatch):
    """Runs a command, and then each command that its output names. Returns their names."""
    monkeypatch.chdir(tmp_path)

    def follow(command, file, *words):
        if IREE in words:
            tool("iree-compile")
        _, out, err = irscope(command, file, *words)
        names = []
        for advised in dict.fromkeys(map("".join, COMMAND.findall(out + err))):
            name, *rest = shlex.split(advised)
            if not rest or rest[0].startswith("-"):
                rest = [file, *rest]  # It was named in passing.
            status, printed, said = irscope("passes" if name == "tui" else name, *rest)
            assert status != 2, f"irscope {advised}\n{said}"
            assert printed or said
            names.append(name)
        return names

    return follow


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (NAN, "extract"),
        ((*NAN, IREE), "extract"),
        ((DATA / "refused/bitcast_of_f64.mlir", IREE), "passes"),
        ((DATA / "refused/unconverted_input.mlir", IREE, "--", "--iree-input-type=none"), "check"),
        ((DATA / "reports/verifier_blamed/m.iree-3.11.passes.log.xz",), "passes"),
        ((LOGS / "layer_norm.iree-20230404.passes.log.xz",), "passes"),
        ((DATA / "tools/matmul.ttgir.xz",), "passes"),
        ((DATA / "tools/llvm.log.xz",), "passes"),
        ((LOGS / "huge_allocation.iree-3.4.trace.log",), "trace"),
    ],
    ids=lambda each: each if isinstance(each, str) else each[0].name,
)
def test_the_steps_of_findings_run(follow, words, expected):
    assert expected in follow("check", *words)


def test_a_module_is_not_told_to_extract(irscope, follow):
    assert irscope("compile", NAN[0], "-o", "nan.vmfb").status == 0
    assert "nan-origin" in irscope("check", "nan.vmfb", NAN[1]).out
    assert "extract" not in follow("check", "nan.vmfb", NAN[1])


def test_a_capture_advises_its_source_only_while_that_is_there(irscope, follow, tmp_path):
    shutil.copy(NAN[0], source := tmp_path / "my model.mlir")
    irscope("record", source, NAN[1], "--values", "-o", "run.irscope")
    assert "extract" in follow("check", "run.irscope")
    source.unlink()
    assert "extract" not in follow("check", "run.irscope")


def test_a_capture_of_a_log_advises_itself(irscope, follow, tmp_path):
    shutil.copy(LOGS / "layer_norm.iree-20230404.passes.log.xz", log := tmp_path / "log.xz")
    irscope("record", log, "-o", "log.irscope")
    log.unlink()
    assert "passes" in follow("check", "log.irscope")


def test_the_step_after_a_difference_runs(follow):
    inputs = ["--input=2x512xi64=5000000000"] * 2
    assert "bisect" in follow("compare", DATA / "wrong/add_i64.mlir", "--i64=truncate", *inputs)


def test_no_advice_holds_a_placeholder_for_the_file():
    placeholder = re.compile(r"`irscope \w+ FILE")
    sources = [path for path in (ROOT / "irscope").rglob("*.py") if path.parent.name != "cli"]
    assert not [path.name for path in sources if placeholder.search(path.read_text())]
