"""A capture written by the first release, which every later one must open. Never make it again.

It is `irscope record samples/mlp.mlir --flagfile samples/mlp.flags`.
"""

import re
import sqlite3
from contextlib import closing

import numpy as np

import irscope
from irscope.capture import schema
from irscope.capture.reader import Capture
from irscope.capture.records import TABLES
from tests.support import ROOT

CAPTURE = ROOT / "tests/data/captures/version1.irscope"
PAGE = ROOT / "docs/capture-format.md"


def test_it_opens_with_no_engine_and_no_source(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("subprocess.Popen", None)
    before = CAPTURE.read_bytes()
    with irscope.open(CAPTURE) as debugger:
        debugger.break_at("dispatch:*matmul*")
        assert debugger.run() == "breakpoint"
        assert "linalg.matmul" in debugger.execute("list")
        np.testing.assert_array_equal(debugger["input0"], [[1, 2, 3, 4], [-1, 0.5, 0, 2]])
        np.testing.assert_allclose(debugger.results[0].sum(axis=1), 1, rtol=1e-6)
        assert debugger.report("check")["findings"] == []
        assert debugger.report("memory")["peak_bytes"] > 0
    assert CAPTURE.read_bytes() == before


def test_every_row_and_step_still_decodes():
    with Capture.open(CAPTURE) as capture:
        assert capture.query("PRAGMA user_version") == [(1,)]
        for record in TABLES:
            assert len(capture.select(record)) == capture.count(record)
        assert len(list(capture.steps())) == capture.step_count > 0
        assert "linalg.softmax" in capture.snapshot_text(1)


def test_its_run_is_one_call_after_start_up():
    with Capture.open(CAPTURE) as capture:
        (call,) = capture.function_calls()
        assert (call.index, call.function, call.status) == (1, "main", "returned")
        around = (call.first_step - 1, call.first_step, call.last_step)
        assert [capture.step(n).instruction.function for n in around] == ["__init", "main", "main"]
        assert [capture.call_number(n) for n in around] == [0, 1, 1]


def test_the_manual_lists_every_column(tmp_path):
    schema.create(tmp_path / "empty")
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*)", PAGE.read_text(), re.MULTILINE))
    with closing(sqlite3.connect(tmp_path / "empty")) as db:
        for (table,) in db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            for _, column, *_ in db.execute(f"PRAGMA table_info({table})"):
                assert re.search(rf"\b{column}\b", rows[table]), (table, column)


def test_the_manuals_queries_find_rows():
    queries = re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)
    with closing(schema.connect(CAPTURE, "ro")) as db:
        assert queries and all(db.execute(query).fetchall() for query in queries)
