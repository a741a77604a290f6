"""Kills, crashes, full disks and endless loops cost neither the recording nor the session."""

import os
import random
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from msgspec.structs import replace

import irscope
from irscope.capture.reader import Capture
from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.support.errors import UsageError
from irscope.vm.hal.cpu import read_progress
from tests.debugger.modules import fence_loop, spin, stirs
from tests.support import FAULTS, run_tool

IRSCOPE = [sys.executable, "-m", "irscope"]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def steps_in(path):
    with suppress(UsageError), Capture.open(path, live=True) as capture:
        return capture.step_count
    return 0


def processes_using(folder):
    """Found by the TMPDIR that they inherited."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found += [path.parent.name] * (f"TMPDIR={folder}\0".encode() in path.read_bytes())
    return found


def assert_whole_up_to_its_last_call(path):
    with Capture.open(path) as capture:
        assert capture.query("PRAGMA integrity_check") == [("ok",)]
        called = [step.number for step in capture.steps() if step.instruction.is_import]
        assert called and [call.step for call in capture.calls()] == called
    with irscope.open(path) as debugger:
        assert debugger.run() == "failed"
        return debugger.failure


def when_running(session, action):
    def wait_and_act():
        wait_for(lambda: session.capture.step_count > 100)
        action()

    threading.Thread(target=wait_and_act, daemon=True).start()


@pytest.mark.parametrize("seed", range(3))
def test_the_engine_is_killed(tmp_path, seed):
    def kill():
        time.sleep(random.Random(seed).uniform(0, 0.1))
        os.kill(session.recording.engine.pid, signal.SIGKILL)

    with Session(fence_loop(tmp_path, 0), output=tmp_path / "run.irscope") as session:
        when_running(session, kill)
        assert "SIGKILL" in session.run().failure.message
        assert session.reverse_step(50).position.step == session.capture.step_count - 51
    assert "SIGKILL" in assert_whole_up_to_its_last_call(tmp_path / "run.irscope")


@pytest.mark.parametrize("seed", range(2))
def test_irscope_is_killed(tmp_path, seed):
    (scratch := tmp_path / "scratch").mkdir()
    output = tmp_path / "run.irscope"
    command = [*IRSCOPE, "record", fence_loop(tmp_path, 0), "-o", output]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)}) as process:
        wait_for(lambda: steps_in(output) > 100)
        time.sleep(random.Random(seed).uniform(0, 0.1))
        assert len(processes_using(scratch)) == 2
        process.kill()
    wait_for(lambda: [path.name for path in tmp_path.glob("run.*")] == ["run.irscope"])
    wait_for(lambda: not processes_using(scratch))
    assert not list(scratch.iterdir())
    assert "cut short" in assert_whole_up_to_its_last_call(output)


def record_with_room_for(size, module, output):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    command = [*IRSCOPE, "record", module, "-o", output]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=fill_disk, timeout=99)
    assert done.returncode == 1 and "cannot write the capture" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_disk_fills(tmp_path):
    record_with_room_for(1 << 20, fence_loop(tmp_path, 0), tmp_path / "run.irscope")
    assert_whole_up_to_its_last_call(tmp_path / "run.irscope")


def test_an_old_capture_stays_if_a_new_one_cannot_be_made(tmp_path):
    (old := tmp_path / "run.irscope").write_text("the old one")
    record_with_room_for(8192, fence_loop(tmp_path, 1), old)
    assert old.read_text() == "the old one"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["module.vmfb", "run.irscope"]


def test_ctrl_c_stops_an_endless_loop_at_a_step(tmp_path):
    with Session(spin(tmp_path, 0)) as session:
        when_running(session, lambda: os.kill(os.getpid(), signal.SIGINT))
        stop = session.run()
        assert stop.reason == "interrupted"
        assert session.state().instruction.op in ("vm.sub.i32", "vm.cond_br")
        assert session.step().position.step == stop.position.step + 1


def has_begun(dispatch, folder):
    return any(read_progress(path).marks > 2 * dispatch for path in folder.rglob("*.progress"))


def while_in(dispatch, session, action):
    def wait_and_act():
        wait_for(lambda: has_begun(dispatch, session.recording.folder))
        action()

    threading.Thread(target=wait_and_act, daemon=True).start()


def assert_cut_short_in_dispatch_1(path):
    assert_whole_up_to_its_last_call(path)
    with Capture.open(path) as capture:
        (call,) = capture.function_calls()
        assert (call.status, call.last_step) == ("failed", capture.step_count - 1)
        first, second = capture.dispatches()
        assert first.finished and not second.finished
        assert [binding.length for binding in second.bindings] == [16, 16]
        assert second.origins[0].line > first.origins[0].line


def test_the_engine_is_killed_among_dispatches_that_run_together(tmp_path):
    with Session(stirs(tmp_path, 1, 1 << 60, 1), output=tmp_path / "run.irscope") as session:
        while_in(1, session, lambda: os.kill(session.recording.engine.pid, signal.SIGKILL))
        failure = session.run().failure
        assert failure.dispatch == 1 and "dispatch 1, main_dispatch_1" in failure.message
    assert_cut_short_in_dispatch_1(tmp_path / "run.irscope")


def test_irscope_is_killed_among_dispatches_that_run_together(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    command = [*IRSCOPE, "record", stirs(tmp_path, 1, 1 << 60, 1), "-o", tmp_path / "run.irscope"]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)}) as process:
        wait_for(lambda: has_begun(1, scratch))
        process.kill()
    wait_for(lambda: [path.name for path in tmp_path.glob("run.*")] == ["run.irscope"])
    assert_cut_short_in_dispatch_1(tmp_path / "run.irscope")


def test_ctrl_c_stops_between_dispatches_that_run_together(tmp_path):
    def rows(session):
        assert session.run().reason == "finished"
        dispatches = [replace(each, seconds=None) for each in session.capture.dispatches()]
        return dispatches, session.capture.results()

    source = stirs(tmp_path, *[20_000_000] * 12)
    with Session(source) as session, Session(source) as undisturbed:
        while_in(1, session, lambda: os.kill(os.getpid(), signal.SIGINT))
        stop = session.run()
        assert stop.reason == "interrupted" and 1 < stop.position.dispatch < 12
        finished = [each.finished for each in session.capture.dispatches()]
        assert finished == [True] * stop.position.dispatch + [False]
        assert rows(session) == rows(undisturbed)
        assert all(0.001 < each.seconds < 60 for each in undisturbed.capture.dispatches())


def test_an_endless_loop_ends_at_the_limit_of_steps(tmp_path):
    with Session(spin(tmp_path, 0), Options(max_steps=1300)) as session:
        assert "limit of 1300 steps" in session.run().failure.message
        assert (session.capture.step_count, session.exit_status) == (1300, 1)


@pytest.fixture(scope="module")
def unchecked_gather(tmp_path_factory):
    module = tmp_path_factory.mktemp("gather") / "gather.vmfb"
    flags = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic"]
    run_tool("iree-compile", FAULTS / "gather_out_of_bounds.mlir", *flags, "-o", module)
    return module


WILD_INPUTS = ("4xf32=10,20,30,40", "2xi32=1,2000000000")


def test_a_segfault_names_the_dispatch_and_its_inputs_can_still_be_seen(unchecked_gather, tmp_path):
    with irscope.open(unchecked_gather, WILD_INPUTS) as debugger:
        assert debugger.run() == "failed"
        assert "main_dispatch_0" in debugger.failure and "SIGSEGV" in debugger.failure
        seen = [debugger[f"binding{n}[:8] as i32"].tolist() for n in (0, 1)]
        assert [1, 2000000000] in seen
        debugger.save(tmp_path / "run.irscope")
    assert "main_dispatch_0" in assert_whole_up_to_its_last_call(tmp_path / "run.irscope")


def test_a_segfault_in_an_unrecorded_run_names_the_kernel(unchecked_gather):
    command = [*IRSCOPE, "run", unchecked_gather, *(f"--input={spec}" for spec in WILD_INPUTS)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=99)
    assert done.returncode == 1
    assert "the kernel main_dispatch_0" in done.stderr and "SIGSEGV" in done.stderr
