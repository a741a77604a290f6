"""The threads that run workgroups. There is one pool for the process, and it is never stopped."""

import ctypes
import math
import mmap
import os
import platform
import threading
import time
from array import array
from contextlib import suppress
from ctypes import c_int32, c_int64, c_void_p
from functools import cache
from pathlib import Path
from string import Template

from irscope.vm.hal.cpu.jobs import SLICE_BYTES, Jobs
from irscope.vm.hal.cpu.loader import Kernel
from irscope.vm.hal.cpu.memory import LIBC, map_block
from irscope.vm.hal.cpu.progress import progress
from irscope.vm.status import Status, Trap

_ENTRY_STRIDE = 2048
_MAX_THREADS = 64
_LIBC_FUNCTIONS = ("sem_wait", "sem_post", "sched_yield", "memmove", "clock_gettime")


class _Shared(ctypes.Structure):
    """`%Pool` of pool.ll."""

    _fields_ = (
        ("counters", c_int64 * 16),
        ("sleepers", c_int32),
        ("failure", c_int32),
        ("job", c_void_p),
        ("scratch", c_void_p),
        ("scratch_stride", c_int64),
        ("threads", c_int64),
        ("started", c_int64),
        ("progress", c_void_p),
        *((name, c_void_p) for name in _LIBC_FUNCTIONS),
        ("semaphore", c_int64 * 8),
    )


class ThreadPool:
    def __init__(self, threads: int) -> None:
        """The caller of `run` is one of the threads."""
        code = machine_code()
        text, state = map_block(len(code)), map_block(ctypes.sizeof(_Shared))
        text.view[:] = code
        text.protect([(0, len(code), mmap.PROT_READ | mmap.PROT_EXEC)])
        for block in (text, state):  # The threads outlive the interpreter's last collection.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(block))
        run, worker, fill, copy = (text.address + _ENTRY_STRIDE * index for index in range(4))
        self.threads = threads
        self.fill = Kernel(fill, state.address, 0)
        self.copy = Kernel(copy, state.address, 0)
        self._run = ctypes.CFUNCTYPE(c_int64, c_void_p, c_void_p, c_int64, c_void_p)(run)
        self._lock = threading.Lock()
        self._address = state.address
        self._shared = _Shared.from_address(state.address)
        self._shared.threads = threads
        for name in _LIBC_FUNCTIONS:
            setattr(self._shared, name, ctypes.cast(getattr(LIBC, name), c_void_p))
        LIBC.sem_init(self._shared.semaphore, 0, 0)
        for _ in range(threads - 1):
            # A thread that cannot be started costs only speed: work goes to whoever takes it.
            thread = ctypes.byref(c_void_p())
            LIBC.pthread_create(thread, None, c_void_p(worker), c_void_p(state.address))

    def run(self, jobs: Jobs) -> None:
        self._check(jobs, *self._enter(jobs, None))

    def run_timed(self, jobs: Jobs, seconds: list[float], *, with_transfers: bool = False) -> None:
        """Run the jobs, and append the time of each dispatch that finished, also if a later one
        then failed.
        """
        times = array("q", bytes(32 * len(jobs.each)))
        succeeded, failure = self._enter(jobs, times.buffer_info()[0])
        progress().is_cut_short = False
        fields = zip(jobs.each[:succeeded], *[iter(times)] * 4)
        seconds += [
            end - start + (end_nanoseconds - start_nanoseconds) / 1e9
            for job, start, start_nanoseconds, end, end_nanoseconds in fields
            if job.is_dispatch or with_transfers
        ]
        self._check(jobs, succeeded, failure)

    def _enter(self, jobs: Jobs, times: int | None) -> tuple[int, int]:
        """Run the jobs, and return how many succeeded, and the status of one that failed."""
        shared = self._shared
        with self._lock:
            if jobs.scratch_bytes > shared.scratch_stride:
                self._scratch = map_block(jobs.scratch_bytes * self.threads)
                shared.scratch, shared.scratch_stride = self._scratch.address, jobs.scratch_bytes
            shared.progress = ctypes.addressof(progress())
            return self._run(self._address, jobs.address, len(jobs.each), times), shared.failure

    @staticmethod
    def _check(jobs: Jobs, succeeded: int, failure: int) -> None:
        if failure:
            name = jobs.each[succeeded].name
            message = f"the kernel {name} failed with code {failure}"
            raise Trap(Status.INTERNAL, message, rule="kernel-fault", kernel=name)


@cache
def shared_pool() -> ThreadPool:
    return ThreadPool(thread_count())


os.register_at_fork(after_in_child=shared_pool.cache_clear)


def thread_count() -> int:
    """Return the number of cores that this process may use, unless `IRSCOPE_THREADS` says
    otherwise.
    """
    if (asked := os.environ.get("IRSCOPE_THREADS", "")).isdecimal():
        return min(max(int(asked), 1), _MAX_THREADS)
    processors = os.sched_getaffinity(0)
    count = len(processors)
    with suppress(OSError):
        siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        cores = len({Path(siblings.format(each)).read_text() for each in processors})
        count = max(cores, min(count, 4))  # Few cores gain from their second threads; many lose.
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        count = min(count, math.ceil(int(quota) / int(period)))
    return min(count, _MAX_THREADS)


@cache
def machine_code() -> bytes:
    import llvmlite.binding as llvm

    pause = "pause" if platform.machine() == "x86_64" else "yield"
    template = Template(Path(__file__).with_suffix(".ll").read_text())
    source = template.substitute(
        PAUSE=pause, SLICE_BYTES=SLICE_BYTES, MONOTONIC=time.CLOCK_MONOTONIC
    )
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    machine = llvm.Target.from_default_triple().create_target_machine(codemodel="small")
    compiled = llvm.ObjectFileRef.from_data(machine.emit_object(llvm.parse_assembly(source)))
    sections = {section.name(): section.data() for section in compiled.sections()}
    assert b".rela.text" not in sections and len(sections[b".text"]) < 4 * _ENTRY_STRIDE
    return bytes(sections[b".text"])
