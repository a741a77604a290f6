"""The CPU as a device. Its work is over by the time `submit` returns."""

import struct
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase

from irscope.targets import Target, find_target
from irscope.vm.hal.cpu import loader
from irscope.vm.hal.cpu.jobs import SLICE_BYTES, Job, Jobs
from irscope.vm.hal.cpu.memory import ALIGNMENT, Block, BlockPool, map_block
from irscope.vm.hal.cpu.pool import shared_pool
from irscope.vm.hal.device import Barrier, Batch, Command, Copy, Dispatch, Fill, Range, Update

_IDS = ("cpu", "local", "local-task", "local-sync")
_FORMAT_MACHINES = {"aarch64": "arm_64", "riscv64": "riscv_64"}


class CpuDevice:
    name = "cpu"

    def __init__(self, target: Target | None = None) -> None:
        self._host = find_target("host")
        self.target = target if target and not target.is_gpu else self._host
        self._threads = shared_pool()
        self._blocks = BlockPool()
        self._tickets = 0

    def accepts_id(self, pattern: str) -> bool:
        return any(fnmatchcase(each, pattern) for each in _IDS)

    def accepts_format(self, format: str) -> bool:
        machine = self._host.machine
        return format == f"embedded-elf-{_FORMAT_MACHINES.get(machine, machine)}"

    def query(self, category: str, key: str) -> int | None:
        if category == "hal.cpu":
            return int(f"+{key}" in self._host.features.split(","))
        if key == "concurrency":
            return {"hal.device": 1, "hal.dispatch": self._threads.threads}.get(category)
        return None

    def allocate(self, size: int) -> Block:
        return self._blocks.take(size)

    def import_bytes(self, data: memoryview) -> Block:
        block = Block(data)
        if block.address % ALIGNMENT:
            # A copy rather than a refusal: how the program runs must not depend on an address.
            copy = map_block(len(data) + ALIGNMENT)
            copy.view[: len(data)] = data
            return Block(copy.view.toreadonly())
        return block

    def free(self, memory: Block) -> None:
        if not memory.view.readonly:
            self._blocks.give_back(memory)

    def read(self, source: Range) -> memoryview:
        view: memoryview = source.memory.view
        return view[source.offset : source.offset + source.length]

    def write(self, target: Range, data: memoryview) -> None:
        self.read(target)[:] = data

    def load(self, format: str, data: memoryview, constants: bytes) -> Sequence[loader.Kernel]:
        return loader.load(data, constants, self._host)

    def submit(self, batch: Batch) -> int:
        self._threads.run(self._prepared(batch))
        self._tickets += 1
        return self._tickets

    def wait(self, ticket: int) -> None:
        pass

    def run_timed(self, dispatch: Dispatch) -> float:
        jobs = self._prepare([dispatch])
        start = time.perf_counter()
        self._threads.run(jobs)
        return time.perf_counter() - start

    def run_all_timed(self, commands: Sequence[Command], seconds: list[float]) -> None:
        self._threads.run_timed(self._prepare(commands), seconds)

    def time_commands(self, batch: Batch) -> list[float]:
        seconds: list[float] = []
        self._threads.run_timed(self._prepared(batch), seconds, with_transfers=True)
        return seconds

    def time_batch(self, batch: Batch) -> float:
        return sum(self.time_commands(batch))

    def close(self) -> None:
        self._blocks.trim(0)

    def _prepared(self, batch: Batch) -> Jobs:
        jobs: Jobs = batch.prepared or self._prepare(batch.commands)
        batch.prepared = jobs
        return jobs

    def _prepare(self, commands: Sequence[Command]) -> Jobs:
        """Return a job for each command. Jobs run one after another, so barriers need none."""
        return Jobs([self._job(each) for each in commands if not isinstance(each, Barrier)])

    def _job(self, command: Dispatch | Fill | Copy | Update) -> Job:
        pool = self._threads
        if isinstance(command, Dispatch):
            kernel, grid, constants, ranges, name, _ = command
            return Job(
                kernel, grid, constants, ranges, name, threads=pool.threads, is_dispatch=True
            )
        if isinstance(command, Fill):
            words = struct.unpack("<2I", (command.pattern * 8)[:8])
            return self._transfer(pool.fill, words, [command.target], "fill")
        if isinstance(command, Copy):
            return self._transfer(pool.copy, (), command, "copy")
        source = Range(Block(memoryview(command.data)), 0, len(command.data))
        return self._transfer(pool.copy, (), [source, command.target], "update")

    def _transfer(
        self, kernel: loader.Kernel, constants: Sequence[int], ranges: Sequence[Range], name: str
    ) -> Job:
        grid, threads = (-(-ranges[0].length // SLICE_BYTES), 1, 1), self._threads.threads
        return Job(kernel, grid, constants, ranges, name, threads=threads, is_dispatch=False)
