"""Shares LLVM's work between processes, since llvmlite runs one job at a time in each.

A worker is this module run as a program. The pools of `multiprocessing` would either fork a process
that has threads, or run the user's own script again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from irscope.compiler.backends.llvm.codegen import Job, run

_SOURCE_BYTES_PER_WORKER = 100_000
"""LLVM gets through about this much text in the time that a worker takes to start."""
_MAX_WORKERS = 7


def run_all(
    jobs: Sequence[Job], on_job: Callable[[Job | None], None] = lambda _: None
) -> dict[Job, bytes]:
    """Return the code that each job makes.

    `on_job` is given each job that this process begins, and None when it waits for the others.
    """
    by_size = sorted(jobs, key=lambda job: len(job.source), reverse=True)
    processes = 1 + _worker_count(jobs)
    own, *shares = (by_size[first::processes] for first in range(processes))
    with ThreadPoolExecutor(processes) as threads:
        replies = threads.map(_run_in_worker, shares)
        done = {}
        for job in own:
            on_job(job)
            done[job] = run(job)
        on_job(None)
        for reply in replies:
            done |= reply
    # What a worker died on is done again here, where a failure can say what it is.
    return {job: done.get(job) or run(job) for job in jobs}


def _worker_count(jobs: Sequence[Job]) -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    worthwhile = sum(len(job.source) for job in jobs) // _SOURCE_BYTES_PER_WORKER
    return max(0, min(cores - 1, len(jobs) - 1, worthwhile, _MAX_WORKERS))


def _run_in_worker(jobs: Sequence[Job]) -> dict[Job, bytes]:
    """Return nothing if the worker fails."""
    try:
        worker = subprocess.run(
            [sys.executable, "-m", __name__],
            # Running from the folder that holds the package finds this very copy of it.
            cwd=Path(__file__).parents[__name__.count(".")],
            input=pickle.dumps(jobs),
            capture_output=True,
            check=True,
        )
    except (OSError, subprocess.CalledProcessError):
        return {}
    return dict(zip(jobs, pickle.loads(worker.stdout)))


if __name__ == "__main__":
    pickle.dump([run(job) for job in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
