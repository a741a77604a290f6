"""Work for child processes, which must be able to import it."""

import os
import signal
import subprocess
import time

from irscope.support.errors import UsageError
from irscope.vm.hal.cpu import read_progress


def answer(parent):
    parent.note("working")
    return os.getpid()


def refuse(_):
    raise UsageError("no", hint="ask nicely")


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def wait(_):
    time.sleep(300)


def wait_for_another(parent):
    with subprocess.Popen(["sleep", "300"]) as process:
        parent.connection.send(process.pid)


def is_in_a_kernel(folder):
    return any(read_progress(path).kernel for path in folder.rglob("*.progress"))
