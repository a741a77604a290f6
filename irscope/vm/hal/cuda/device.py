"""Run commands on one CUDA stream, with an event for each submission."""

import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec import Struct

from irscope.vm.executables import cuda as executable
from irscope.vm.hal.cuda.context import ContextLost, primary_context
from irscope.vm.hal.cuda.driver import describe
from irscope.vm.hal.cuda.graphs import Graph, GraphError, pause
from irscope.vm.hal.device import Barrier, Batch, Command, Copy, Dispatch, Fill, Range, Update
from irscope.vm.hal.gpu import checks
from irscope.vm.hal.gpu.pool import Block, OutOfMemory, Pool
from irscope.vm.status import Trap

Step = Callable[[], object]

_RUNS_BEFORE_GRAPH = 2  # making one costs more than a run, so only a batch that returns gets one
_OLDEST_DRIVER = 12000  # the first that takes PTX 8.0
_PAUSE_MICROSECONDS, _FIRST_PAUSE_MICROSECONDS = 50, 5000  # the first launch is far slower
_NON_BLOCKING = 1
MAX_TIMED_TOGETHER = 128  # the driver queues only so much behind a pause
_RESTART = (
    "after a kernel's fault, CUDA refuses all work of this process, PyTorch's too: start a new one"
)


class Kernel(NamedTuple):
    number: int
    """Its place among the device's functions. The device alone holds those, to unload them."""
    definition: executable.CudaKernel
    registers: int
    """The registers of each thread, which only the driver knows."""


class Prepared(Struct):
    steps: Sequence[Step]
    runs: int = 0


class Submission(NamedTuple):
    ticket: int
    finished: Any
    batch: Batch


class CudaDevice:
    name = "cuda"

    def __init__(self, driver: Any, gpu: Any) -> None:
        self.target = describe(gpu)
        self._driver = driver
        self._ticket = 0
        self._first_pause = _FIRST_PAUSE_MICROSECONDS
        self._running: deque[Submission] = deque()
        self._functions: list[Any] = []
        self._prepared: weakref.WeakSet[Batch] = weakref.WeakSet()
        self._graphs: set[Graph] = set()
        self._abandoned: list[Graph] = []
        self._pool: Pool[Any] = Pool(self._acquire, self._release, self.wait)
        try:
            self._context = primary_context(driver, gpu)
        except driver.Error as error:
            message = f"{self.target.name} cannot be opened: {error}"
            raise checks.unavailable(message, "see what holds it, with nvidia-smi") from None
        with self._current():
            # A blocking stream is tied to the default one, which PyTorch uses: each would wait for
            # the other, and work on the default stream would fail while a graph is captured.
            self._stream = driver.Stream(_NON_BLOCKING)
            self._timers: list[Any] = []

    def accepts_id(self, pattern: str) -> bool:
        return fnmatchcase(self.name, pattern)

    def accepts_format(self, format: str) -> bool:
        return format == executable.FORMAT

    def query(self, category: str, key: str) -> int | None:
        return None

    def allocate(self, size: int) -> Block[Any]:
        try:
            return self._pool.allocate(size)
        except OutOfMemory:
            raise checks.out_of_memory(self.target, size, self._pool.live_bytes) from None

    def import_bytes(self, data: memoryview) -> None:
        return None

    def free(self, memory: Block[Any]) -> None:
        self._pool.free(memory, self._ticket)

    def read(self, source: Range) -> bytearray:
        data = bytearray(source.length)
        with self._current():
            self._driver.memcpy_dtoh_async(data, _address(source), self._stream)
            self._stream.synchronize()
        return data

    def write(self, target: Range, data: memoryview) -> None:
        # The driver has copied pageable memory aside by the time that this call returns.
        with self._current():
            self._driver.memcpy_htod_async(_address(target), data, self._stream)

    def load(self, format: str, data: memoryview, constants: bytes) -> Sequence[Kernel]:
        modules: dict[bytes, Any] = {}
        with self._current():
            return [self._load_kernel(kernel, modules) for kernel in executable.read(data)]

    def submit(self, batch: Batch) -> int:
        if batch.prepared is None:
            batch.prepared = Prepared(self._all_steps(batch))
            self._prepared.add(batch)
        with self._current():
            batch.prepared.runs += 1
            if batch.prepared.runs == _RUNS_BEFORE_GRAPH:
                self._make_graph(batch)
            while self._running and self._running[0].finished.query():
                self._running.popleft()
            self._ticket += 1
            finished = self._driver.Event(self._driver.event_flags.DISABLE_TIMING)
            self._running.append(Submission(self._ticket, finished, batch))
            for step in batch.prepared.steps:
                step()
            finished.record(self._stream)
        return self._ticket

    def wait(self, ticket: int) -> None:
        with self._current():
            while self._running and self._running[0].ticket <= ticket:
                self._running[0].finished.synchronize()
                self._running.popleft()

    def run_timed(self, dispatch: Dispatch) -> float:
        return self.time_batch(Batch([dispatch]))

    def time_commands(self, batch: Batch) -> list[float]:
        commands = [each for each in batch.commands if not isinstance(each, Barrier)]
        seconds = []
        for first in range(0, len(commands), MAX_TIMED_TOGETHER):
            some = commands[first : first + MAX_TIMED_TOGETHER]
            seconds += self._time(some, [self._steps(each) for each in some])
        return seconds

    def time_batch(self, batch: Batch) -> float:
        steps = batch.prepared.steps if batch.prepared else self._all_steps(batch)
        return self._time(batch.commands, [steps])[0]

    def close(self) -> None:
        if self._stream is None:
            return
        with suppress(Trap), self._current():  # a failed kernel has been reported where it was met
            self._stream.synchronize()
            self._pool.close()
            while self._graphs:
                self._graphs.pop().destroy()
            # pycuda frees each of these with its last reference, which must go in the context.
            for batch in self._prepared:
                batch.prepared = None
            self._running.clear()
            self._functions.clear()
            self._timers.clear()
            self._stream = None
        if self._context.is_lost:
            self._context.abandon()

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Make the context current, and turn the driver's errors into traps."""
        try:
            with self._context.current():
                yield
        except (self._driver.Error, GraphError, ContextLost) as error:
            batches = (submission.batch for submission in self._running)
            trap = checks.device_failed(self.target, str(error), batches)
            if self._context.is_lost:
                trap.hint = f"{_RESTART}. {trap.hint}"
            raise trap from None

    def _time(self, commands: Sequence[Command], parts: Sequence[Iterable[Step]]) -> list[float]:
        """Run the steps of the commands with an event between the parts, and return their times."""
        self.wait(self._ticket)
        with self._current():
            while len(self._timers) <= len(parts):
                self._timers.append(self._driver.Event())
            timers = self._timers[: len(parts) + 1]
            steps: list[Step] = [partial(timers[0].record, self._stream)]
            for part, timer in zip(parts, timers[1:]):
                steps += [*part, partial(timer.record, self._stream)]
            # Unless all are queued before the first starts, the times would be those of launching.
            pause(self._stream.handle, self._first_pause + _PAUSE_MICROSECONDS * len(commands))
            self._first_pause = 0
            self.wait(self.submit(Batch(commands, prepared=Prepared(steps))))
            return [float(end.time_since(start)) / 1000 for start, end in pairwise(timers)]

    def _make_graph(self, batch: Batch) -> None:
        while self._abandoned:
            self._graphs.remove(graph := self._abandoned.pop())
            graph.destroy()
        # A graph would keep the address of bytes on the host, and not the bytes.
        reads_host = any(
            isinstance(item, Update) or (isinstance(item, Fill) and len(item.pattern) == 8)
            for item in batch.commands
        )
        steps = batch.prepared.steps
        if len(steps) <= 2 or reads_host:
            return
        with suppress(self._driver.Error):  # another thread can spoil a capture, but not the steps
            if made := Graph.capture(self._stream.handle, steps):
                self._graphs.add(made)
                weakref.finalize(batch, self._abandoned.append, made)
                batch.prepared.steps = [made]

    def _acquire(self, size: int) -> Any:
        with self._current():
            try:
                return self._driver.mem_alloc(size)
            except self._driver.MemoryError:
                raise OutOfMemory from None

    def _release(self, allocation: Any) -> None:
        with self._current():
            allocation.free()

    def _load_kernel(self, kernel: executable.CudaKernel, modules: dict[bytes, Any]) -> Kernel:
        shared = kernel.shared_memory_bytes
        checks.check_kernel(self.target, kernel.name, kernel.workgroup_size, shared)
        try:
            if kernel.image not in modules:
                modules[kernel.image] = self._driver.module_from_buffer(kernel.image + b"\0")
            function = modules[kernel.image].get_function(kernel.name)
        except self._driver.Error as error:
            if not self._context.responds():
                raise
            gpu = f"{self.target.name} ({self.target.architecture})"
            needs = f", which is for {kernel.architecture}" if kernel.architecture else ""
            trap = checks.unsupported(f"{gpu} cannot load {kernel.name}{needs}: {error}")
            if self._driver.get_driver_version() < _OLDEST_DRIVER:
                trap.hint = "update the NVIDIA driver to release 525 (CUDA 12.0) or later"
            raise trap from None
        # More than the default must be asked for.
        function.set_attribute(
            self._driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, shared
        )
        function.prepare("P" * len(kernel.read_only) + "I" * kernel.constant_count)
        self._functions.append(function)
        return Kernel(len(self._functions) - 1, kernel, function.num_regs)

    def _all_steps(self, batch: Batch) -> list[Step]:
        return [step for command in batch.commands for step in self._steps(command)]

    def _steps(self, command: Command) -> Iterator[Step]:
        """Yield the driver calls of a command. A barrier has none, since a stream runs in order."""
        stream, copy = self._stream, self._driver.memcpy_dtod_async
        match command:
            case Dispatch(Kernel(number, kernel, _), grid, constants, bindings):
                counts = kernel.constant_count, len(kernel.read_only)
                checks.check_dispatch(self.target, command, *counts)
                yield partial(
                    self._functions[number].prepared_async_call,
                    *(grid, kernel.workgroup_size, stream),
                    *map(_address, bindings),
                    *constants,
                    shared_size=kernel.shared_memory_bytes,
                )
            case Update(data, target):
                yield partial(self._driver.memcpy_htod_async, _address(target), data, stream)
            case Copy(source, target):
                yield partial(copy, _address(target), _address(source), target.length, stream)
            case Fill(target, pattern) if len(pattern) == 8:
                # CUDA has no 64-bit fill: write the pattern once, then keep doubling it.
                yield from self._steps(Update(pattern, target))
                start, done = _address(target), len(pattern)
                while done < target.length:
                    yield partial(
                        copy, start + done, start, min(done, target.length - done), stream
                    )
                    done *= 2
            case Fill(target, pattern):
                memset = getattr(self._driver, f"memset_d{8 * len(pattern)}_async")
                value = int.from_bytes(pattern, "little")
                yield partial(
                    memset, _address(target), value, target.length // len(pattern), stream
                )


def _address(place: Range) -> int:
    return int(place.memory.handle) + place.offset
