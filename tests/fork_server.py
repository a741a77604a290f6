"""Starts the tests' child processes from a server that has imported irscope once.

A new interpreter spends a second on imports, which is most of the time of a typical test. The tests
that run `irscope` as a program still start their children as a user's irscope does.
"""

import multiprocessing
import os
import sys
import threading
from multiprocessing import forkserver
from multiprocessing.connection import Connection

from irscope.driver import isolation

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])
# Starting a process also polls all earlier ones, and only one thread may read an exit status.
_LOCK = threading.Lock()
_new_interpreter = isolation.Child._spawn


def _read_at_start_up():
    return {key: value for key, value in os.environ.items() if key.startswith(("PYTHON", "LD_"))}


_USUAL = os.getpid(), _read_at_start_up()
"""The server is of no use to a fork of this process, or where a test changes how Python starts."""


def install():
    forkserver.ensure_running()  # Now, before a test has replaced the streams or the environment.
    isolation.Child._spawn = _spawn


def _spawn(child, connection, lifeline, job):
    if (os.getpid(), _read_at_start_up()) != _USUAL:
        return _new_interpreter(child, connection, lifeline, job)
    # A descriptor is passed to another process as a connection.
    with Connection(os.dup(lifeline)) as line, Connection(os.dup(child._output.fileno())) as output:
        arguments = connection, line, output, dict(os.environ)
        process = _CONTEXT.Process(target=_become_child, args=arguments, daemon=True)
        with _LOCK:
            process.start()
    connection.close()
    child._connection.send((sys.argv, job))

    def wait():
        with _LOCK:
            process.join()
            return process.exitcode

    return process.pid, wait


def _become_child(connection, lifeline, output, environment):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    isolation.main(connection.fileno(), lifeline.fileno())
