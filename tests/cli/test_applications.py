"""Recording Python programs that use IREE's runtime. What they should give is NumPy's to say."""

import json
import os
import shutil
import signal
import sqlite3
import sys
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import irscope as api
from irscope.capture.journal import Earlier
from irscope.capture.reader import Capture
from irscope.capture.records import ApplicationCall
from tests.analysis.captures import CPU
from tests.support import ROOT, run_tool

DATA = ROOT / "tests/data/applications"
TABLE = np.arange(256, dtype=np.float32).reshape(64, 4)
X = np.float32([1, 2, 3, 4])
QUIETLY = "-c", "import sys; sys.tracebacklimit = 0; import app"
LINES = (DATA / "model.mlir").read_text().splitlines()
GATHER = next(number for number, line in enumerate(LINES, 1) if "extract %table" in line)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = shutil.copytree(DATA, tmp_path_factory.mktemp("application"), dirs_exist_ok=True)
    run_tool("iree-compile", folder / "model.mlir", *CPU, "-o", folder / "model.vmfb")
    # What follows the table is what a bad token reads, so that it never crashes.
    save_file({"table": TABLE, "unused": TABLE + 0.5}, folder / "weights.safetensors")
    return folder


@pytest.fixture
def record(irscope, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path, dirs_exist_ok=True))

    def run(*scenario, options=(), command=("app.py",)):
        return irscope(
            "record", "-o", "app.irscope", *options, "--", sys.executable, *command, *scenario
        )

    return run


@pytest.fixture(scope="module")
def everything_once(files, tmp_path_factory):
    with chdir(shutil.copytree(files, tmp_path_factory.mktemp("all"), dirs_exist_ok=True)):
        command = [sys.executable, "-m", "app", "everything"]
        assert api.record(command, "app.irscope") == -signal.SIGSEGV
        return Path("app.irscope").absolute()


@pytest.fixture
def everything(everything_once, tmp_path, monkeypatch):
    """A copy of the capture of one program that does all that is hard to record, and crashes."""
    shutil.copy(everything_once, tmp_path)
    monkeypatch.chdir(tmp_path)


def findings(irscope, *options):
    return json.loads(irscope("check", "app.irscope", "--json", *options).out)["findings"]


def results(irscope):
    lines = irscope("run", "app.irscope").out.splitlines()
    return [[float(word) for word in line.partition("=")[2].split()] for line in lines]


def journal():
    with Capture.open(Path("app.irscope")) as capture:
        return capture.select(ApplicationCall)


def show_sum(call):
    """Return the commands that show the memory as a call leaves it, which no capture holds."""
    commands = f"goto dispatch {call - 1}", "finish", "print binding3"
    return [word for command in commands for word in ("-ex", command)]


def change(sql, *parameters):
    """Make the capture say that the application's runtime did something else."""
    with closing(sqlite3.connect("app.irscope")) as connection, connection:
        connection.execute(sql, parameters)


def test_one_check_names_the_call_the_dispatch_and_the_line_of_a_bad_token(irscope, record):
    recorded = record("generate", 200, 70, options=["--source", "model.mlir"])
    assert recorded.status == 0 and "saved 200 calls" in recorded.err
    calls = json.loads(irscope("report", "calls", "app.irscope", "--json").out)["calls"]
    assert [each["status"] for each in calls] == ["returned"] * 200
    (found,) = findings(irscope)
    assert (found["rule"], found["call"]) == ("out-of-bounds", 30)
    assert found["dispatch"] == sum(each["dispatches"] for each in calls[:29])
    assert found["location"].startswith(f"model.mlir:{GATHER}:") and "70" in found["message"]

    shown = irscope("debug", "app.irscope", "--batch", *show_sum(call=20))
    assert " ".join(f"{n:g}" for n in TABLE[1:21].sum(0)) in shown.out
    irscope("extract", "app.irscope", "--at-call", 5, "--dispatch", 0, "-o", "one")
    assert np.load("one/output0.npy").tolist() == TABLE[1:6].sum(0).tolist()
    assert irscope("compare", "app.irscope", "--at-call", 3).status == 0


def test_a_source_that_compiles_to_other_code_is_checked_in_our_own_build(irscope, record):
    record("generate", 31, 70)
    unsourced = json.loads(irscope("check", "app.irscope", "--quick", "--json").out)
    assert not unsourced["findings"] and "bounds" not in unsourced["checked"]
    (found,) = findings(irscope, "--source", "model.mlir", "--iree-compile", shutil.which("false"))
    assert (found["rule"], found["call"]) == ("out-of-bounds", 30)
    assert found["location"].startswith(f"model.mlir:{GATHER}:")


def test_results_passed_on_and_inputs_changed_in_place_or_by_the_host(irscope, everything):
    expected = [X**2, X**4, X + 1, X + 2, X + 3, (X + 3) ** 2, np.float32([7, *X[1:] ** 4]) ** 2]
    assert results(irscope)[:9] == [*(each.tolist() for each in expected), [41], [42]]
    calls = journal()
    assert calls[1].inputs == (Earlier(1, "result", 0),)
    assert isinstance(calls[5].inputs[0], Earlier) and not isinstance(calls[6].inputs[0], Earlier)


def test_asynchronous_calls_whose_input_is_filled_after_they_are_made(irscope, everything):
    assert results(irscope)[9:11] == [(-X).tolist(), X.tolist()]
    assert [call.outcome for call in journal()[9:11]] == ["returned", "returned"]


def test_contexts_threads_and_a_child_process_each_with_its_own_state(irscope, everything):
    sums = [TABLE[1], np.ones(4), TABLE[1:3].sum(0), TABLE[:3].sum(0)]
    expected = [*(2 * each for each in sums), (2 * sums[3]) ** 2, 2 * TABLE[1]]
    assert results(irscope)[11:17] == [each.tolist() for each in expected]
    assert [call.context for call in journal()[11:17]] == [3, 4, 3, 3, 4, 5]


def test_the_one_result_that_differs_from_the_programs(irscope, everything):
    """The program changes a weight in memory after the journal has taken it."""
    found, _ = findings(irscope, "--quick")
    assert (found["rule"], found["severity"], found["call"]) == ("replay-differs", "error", 18)
    assert "result0[2] was 18.0 there, and is 2.0 here" in found["message"]
    assert "differ too" not in found["message"]


def test_a_program_that_crashes_keeps_its_calls(irscope, everything):
    def death():
        found = findings(irscope, "--quick")[-1]
        return found["rule"], found["severity"], found["call"]

    assert results(irscope)[18:] == (2 * TABLE[1:4].cumsum(0)).tolist()
    assert death() == ("replay-differs", "warning", 21)
    change("UPDATE applications SET status = -9")
    assert death() == ("replay-differs", "note", 21)
    change("UPDATE application_calls SET outcome = 'begun', results = '[]' WHERE rowid = 20")
    assert death() == ("replay-differs", "error", 20)


def test_a_wrong_input_is_the_programs_fault(irscope, record):
    recorded = record("wrong_shape", command=QUIETLY)
    assert recorded.status == 1
    (found,) = findings(irscope, "--quick")
    assert found["call"] == 2 and "tensor<3xf32>" in found["message"]


def test_a_module_that_cannot_start_up(irscope, record):
    save_file({"tables": TABLE}, "weights.safetensors")
    assert record("generate", 1, command=QUIETLY).status == 1
    assert [each["rule"] for each in findings(irscope, "--quick")] == ["parameter-mismatch"]


def test_files_that_change(irscope, record):
    refused = record("overwrite", "weights.safetensors")
    assert refused.status == 2 and "weights.safetensors has changed" in refused.err
    assert not os.path.exists("app.irscope")
    assert "model.vmfb has changed" in record("overwrite", "model.vmfb").err
    assert results(irscope) == [(2 * TABLE[1]).tolist()]
    with open("app.irscope", "rb") as file:
        assert TABLE[40:].tobytes()[:64] not in file.read()
    save_file({"table": TABLE + 1, "unused": TABLE}, "weights.safetensors")
    checked = irscope("check", "app.irscope")
    assert checked.status == 0 and "weights.safetensors has changed" in checked.out
    shown = irscope("debug", "app.irscope", "--batch", *show_sum(call=1))
    assert "weights.safetensors has changed" in shown.err


def test_the_programs_own_site_streams_and_status_are_left_alone(irscope, record, monkeypatch):
    os.mkdir("site")
    with open("site/sitecustomize.py", "w") as file:
        file.write("MARK = 'mine'")
    monkeypatch.setenv("PYTHONPATH", "site")
    program = "import sitecustomize, sys; print(sitecustomize.MARK, sys.argv[1:]); sys.exit(7)"
    recorded = record("--output", "--", command=["-u", "-c", program])
    assert (recorded.status, recorded.out) == (7, "mine ['--output', '--']\n")
    assert "never imported iree.runtime" in recorded.err
    assert record(command=["-c", "pass"]).status == 2
    refused = irscope("record", "-o", "app.py", "--", sys.executable, "app.py", "generate", 1)
    assert (refused.status, refused.out) == (2, "")


def test_more_calls_can_follow_those_of_the_program(everything):
    with api.open("app.irscope") as debugger:
        debugger.execute("replay")
        debugger.call("context3.decode", np.int64([9]))
        assert debugger.results[0].tolist() == (2 * TABLE[[0, 1, 2, 9]].sum(0)).tolist()
