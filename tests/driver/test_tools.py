"""The console and the Python API get results from the tools, and not their text."""

import numpy as np
import pytest

import irscope
from irscope.console import Console
from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.triage.results import FirstDifference
from tests.support import ROOT

ADD, SUBTRACT = (ROOT / f"tests/data/wrong/{name}.mlir" for name in ("add", "subtract"))
LOG = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = math.log %x : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


def test_the_console_goes_to_the_dispatch_however_the_result_is_worded(monkeypatch):
    monkeypatch.setattr(FirstDifference, "lines", lambda _: ["something is amiss"])
    lines = []
    with Session(SUBTRACT) as session:
        Console(session, lines.append).execute(f"compare {ADD} --rtol 1e-3")
        assert (session.position.dispatch, session.position.done) == (0, True)
    assert "something is amiss" in [line.text for line in lines]


def test_no_cache_reaches_the_consoles_compare_and_each_try_of_reduce(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path / "cache"))
    (source := tmp_path / "log.mlir").write_text(LOG)
    with Session(source, Options(inputs=("4xf32=-1",), cache=False)) as session:
        console = Console(session)
        console.execute("compare")
        console.execute(f"reduce {tmp_path / 'small.mlir'} --finding nan-origin")
        assert "math.log" in (tmp_path / "small.mlir").read_text()
        assert not [path for path in cache.rglob("*") if path.is_file()]
    irscope.compare(source)
    assert [path for path in cache.rglob("*") if path.is_file()]


def test_compare_takes_arrays_and_text():
    inputs = [np.full(16, 3, np.float32), np.ones(16, np.float32)]
    result = irscope.compare(SUBTRACT, ADD.read_text(), inputs=inputs)
    first = result.first_difference
    assert not result.equal and (first.dispatch, first.max_abs_error) == (0, abs((1 - 3) - (1 + 3)))
    assert (first.origins[0].file, first.origins[0].line) == (str(SUBTRACT), 2)
    assert result.changes.dispatches == (1, 1)


def test_no_verdict_is_an_error():
    with pytest.raises(irscope.NoVerdict, match="sim"):
        irscope.bisect(ADD, device="sim")


def test_extract_saves_what_the_dispatch_read(tmp_path):
    x = np.float32([1, 2, 3, 4])
    result = irscope.extract(LOG, 0, tmp_path / "out", inputs=[x])
    assert np.load(result.folder / "input0.npy").tolist() == x.tolist()
    assert result.commands[0] == "irscope run dispatch.mlir --input=@input0.npy"


def test_reduce_tells_what_it_kept(tmp_path):
    result = irscope.reduce(LOG, tmp_path / "small.mlir", test="! grep -q math.log")
    assert (result.ending, result.symptom) == ("finished", "status 1")
    assert "math.log" in result.path.read_text()
