"""Child processes: their replies, their deaths, and Ctrl-C."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from irscope.driver.deaths import ProcessDied
from irscope.driver.isolation import STILL_RUNNING, Task
from irscope.support.errors import UsageError
from tests.debugger.modules import stirs
from tests.debugger.test_survival import processes_using, wait_for
from tests.driver import jobs


@pytest.mark.parametrize("fork", [True, False])
def test_a_result_a_note_an_error_and_a_crash(fork):
    notes = []
    with Task(jobs.answer, notes.append, fork=fork) as task:
        assert task.result() == task.pid and notes == ["working"]
    with Task(jobs.refuse, fork=fork) as task, pytest.raises(UsageError, match="hint: ask nicely"):
        task.result()
    with Task(jobs.die, fork=fork) as task, pytest.raises(ProcessDied, match="SIGKILL"):
        task.result()


def test_another_thread_may_start_and_interrupt_work():
    with ThreadPoolExecutor() as pool, pool.submit(Task, jobs.wait).result() as task:
        waiting = pool.submit(task.result)
        task.interrupt()
        assert isinstance(waiting.exception(60), KeyboardInterrupt)


def test_what_a_child_started_ends_with_it():
    def has_ended():
        state = Path(f"/proc/{pid}/stat")
        return not state.exists() or state.read_text().split()[2] == "Z"

    with Task(jobs.wait_for_another, fork=True) as task:
        pid = task.result()
        with pytest.raises(TimeoutError):
            task.result(0)
    wait_for(has_ended)


@pytest.mark.parametrize(
    "words",
    [
        ("run",),
        ("compare",),
        ("record", "-o", "run.irscope"),
        ("report", "dispatches"),
        ("debug", "--batch", "-ex", "run", "-ex", "never-gets-here"),
        ("debug", "--batch", "-ex", "compare"),
    ],
    ids=" ".join,
)
def test_ctrl_c_in_an_endless_kernel_ends_with_130(tmp_path, words):
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "irscope", *words, stirs(tmp_path, 1 << 60)]
    settings = {"env": {**os.environ, "TMPDIR": str(scratch)}, "cwd": tmp_path, "text": True}
    with subprocess.Popen(command, stderr=subprocess.PIPE, **settings) as process:
        try:
            wait_for(lambda: jobs.is_in_a_kernel(scratch))
            process.send_signal(signal.SIGINT)
            # Those that record nothing have nothing to lose, and end at the first.
            if not {"run", "compare"} & {words[0], words[-1]}:
                assert STILL_RUNNING in process.stderr.readline()
                process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
        assert "Traceback" not in (said := process.stderr.read()) and "never-gets" not in said
    assert not processes_using(scratch) and not list(scratch.iterdir())


def test_ctrl_z_suspends_the_kernel_too(tmp_path):
    def stopped():
        states = (Path(f"/proc/{pid}/stat").read_text() for pid in processes_using(scratch))
        return sum(state.split()[2] == "T" for state in states)

    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "irscope", "run", stirs(tmp_path, 1 << 60)]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)}) as process:
        try:
            wait_for(lambda: jobs.is_in_a_kernel(scratch))
            process.send_signal(signal.SIGTSTP)
            wait_for(lambda: stopped() == 2)
        finally:
            process.send_signal(signal.SIGCONT)
            wait_for(lambda: stopped() == 0)
            process.terminate()
