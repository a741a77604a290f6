"""Flags, keywords and the stored form are all one class."""

from pathlib import Path

import numpy as np
import pytest

import irscope
from irscope.cli.main import invoke
from irscope.driver import flags
from irscope.driver.options import CallSpec, Options
from tests.support import ROOT

ADD = ROOT / "tests/data/wrong/add.mlir"
EVERY_OPTION = Options(
    function="f",
    part=2,
    inputs=("4xf32=1 2 3 4", "-1"),
    calls=(CallSpec("g", ("2x2xf32=[1 2][3 4]", "2xf32=1 2", "call1.result0")),),
    calls_from=Path("app.irscope"),
    at_call=2,
    memory="1.5GiB",
    iree_runtime="3.11.0",
    task_worker_stack_size=1 << 20,
    parameters=("model=w.irpa",),
    linked=(Path("lib.vmfb"),),
    source=Path("m.mlir"),
    devices=("cpu", "sim"),
    target="sm_80",
    compiler="iree",
    iree_compile=Path("bin/iree-compile"),
    compiler_arguments=("--iree-opt-level=O3", "--x"),
    skip_passes=("cse",),
    tiles=(("*a=b*", (4, 8)),),
    i64="demote",
    demote_f64=True,
    sanitize=True,
    values=True,
    kernels=True,
    max_steps=7,
    cache=False,
    with_module=Path("m.vmfb"),
)


def test_the_printed_command_line_gives_the_same_options():
    _, keywords = flags.parse(EVERY_OPTION.arguments(), [Options], print)
    assert Options().updated(keywords) == EVERY_OPTION
    assert flags.fields_of(Options).keys() - keywords.keys() == {"breaks", "also_read"}


def test_keywords_and_flags_agree(monkeypatch, tmp_path):
    (flagfile := tmp_path / "flags").write_text("--max-steps=99\n--skip-pass=cse\n")
    opened = []
    monkeypatch.setattr("irscope.cli.tui._require_terminal", lambda: None)
    monkeypatch.setattr("irscope.ui.launch.run", lambda session, *_: opened.append(session.options))
    words = "--input=1 --input=2 --device=sim --tile=*=4,8 --no-cache --break=dispatch:* --part=1"
    assert invoke(["tui", str(ADD), *words.split(), f"--flagfile={flagfile}"]) == 0
    keywords = {"device": "sim", "tiles": {"*": (4, 8)}, "cache": False, "breaks": "dispatch:*"}
    with irscope.open(ADD, [1, 2], part=1, flagfile=flagfile, **keywords) as debugger:
        assert opened == [debugger._session.options] and opened[0].max_steps == 99


@pytest.mark.parametrize("function", [irscope.open, irscope.compile, irscope.compare])
@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({"taget": "host"}, "did you mean target"),
        ({"full_check": True}, "full_check"),
        ({"target": 80}, "target"),
        ({"target": "sm_8000"}, "sm_8000"),
        ({"device": "tpu"}, "tpu"),
        ({"device": "cpu", "devices": "cpu"}, "twice"),
        ({"compiler": "gcc"}, "gcc"),
        ({"i64": True}, "i64"),
        ({"cache": "no"}, "cache"),
        ({"part": 0}, "part"),
        ({"max_steps": 1.5}, "max_steps"),
        ({"tiles": {"*": (4, 0)}}, "tile"),
        ({"tiles": 4}, "tile"),
        ({"skip_passes": [1]}, "skip_passes"),
        ({"with_module": 3}, "with_module"),
        ({"compiler": "irscope", "compiler_arguments": ["--iree-opt-level=O3"]}, "iree"),
        ({"inputs": [object()]}, "input"),
    ],
)
def test_a_wrong_keyword_is_a_usage_error(function, keywords, named):
    with pytest.raises(irscope.UsageError, match=named):
        function(ADD, **keywords)


def test_a_wrong_keyword_of_a_tool_is_a_usage_error(tmp_path):
    with pytest.raises(irscope.UsageError, match="rtol"):
        irscope.bisect(ADD, rtol=-1)
    with pytest.raises(irscope.UsageError, match="dispatch"):
        irscope.extract(ADD, "first", tmp_path)
    with pytest.raises(irscope.UsageError, match="devise"):
        irscope.compare(ADD, against={"devise": "cpu"})


def test_a_program_that_was_closed_starts_afresh():
    ones = np.ones(16, np.float32)
    with irscope.compile(ADD, device="cpu") as add:
        add(ones, ones)
        add.close()
        assert add(ones, ones).tolist() == [2] * 16
