"""The `fit-shared-memory` pass."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from irscope.compiler.kernels.attributes import Blocked, Schedule, ThreadGroups
from irscope.compiler.kernels.emit.gpu import rows
from irscope.compiler.kernels.emit.gpu.blocked import unit_for
from irscope.compiler.kernels.emit.gpu.matmuls import Matmul
from irscope.compiler.kernels.emit.gpu.shared import total_bytes
from irscope.compiler.kernels.schedule import gpu_matmuls
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.dialects import flow
from irscope.targets import Target

# Nearly every Vulkan driver has this much, and plain arithmetic gains nothing from more.
_COMMON_BYTES = 32 << 10


class FitSharedMemory(KernelPass, name="fit-shared-memory", optional=True):
    """Shrink each schedule until its buffers fit, with their padding and pipeline stages."""

    target: Target

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        schedule = Schedule.of(kernel)
        fitted: Schedule | None = schedule
        if isinstance(schedule, Blocked) and (matmul := Matmul.of(kernel)):
            fitted = self._fit_matmul(schedule, matmul)
        elif isinstance(schedule, ThreadGroups):
            fitted = self._fit_thread_groups(schedule, kernel)
        if fitted and fitted != schedule:
            fitted.attach(kernel, rw)
            if rw.on_rewrite:
                rw.on_rewrite(f"fit_{fitted.kind}", kernel.origins)

    def _fit_matmul(self, schedule: Blocked, matmul: Matmul) -> Blocked:
        def needed(candidate: Blocked) -> int:
            return total_bytes(unit_for(candidate, matmul, self.target).buffers())

        def fits(candidate: Blocked) -> bool:
            is_portable = self.target.backend == "vulkan" and not candidate.mma
            return needed(candidate) <= (min(limit, _COMMON_BYTES) if is_portable else limit)

        limit = self.target.max_shared_memory_bytes
        smaller = filter(fits, gpu_matmuls.smaller(schedule, matmul, self.target))
        if not schedule.forced:
            if fits(schedule):
                return schedule
            ranked = gpu_matmuls.ranked(matmul, self.target)
            others = filter(fits, chain.from_iterable(map(_leaner, ranked)))
            return next(chain(others, smaller), schedule)
        # The tile is the user's, but the number of pipeline stages is not.
        fewer = [
            replace(schedule, pipeline_stages=n) for n in range(schedule.pipeline_stages, 1, -1)
        ]
        fewer.append(replace(schedule, pipeline_stages=1, asynchronous=False))
        within = next((each for each in fewer if needed(each) <= limit), None)
        return within or replace(fewer[-1], would_fit=next((each.tile for each in smaller), ()))

    def _fit_thread_groups(self, schedule: ThreadGroups, kernel: flow.Kernel) -> ThreadGroups:
        # More than the default would leave room for too few workgroups at a time.
        limit = self.target.default_shared_memory_bytes
        for candidate in _smaller_groups(schedule, self.target):
            if total_bytes(rows.buffers(candidate, kernel, self.target)) <= limit:
                return candidate
        return schedule


def _leaner(schedule: Blocked) -> Iterator[Blocked]:
    """Yield the same tile with ever less shared memory.

    Without `mma`, a one-pass epilogue and a second stage gain less than a larger tile does.
    """
    for pipeline_stages in (
        [schedule.pipeline_stages] if schedule.mma else range(schedule.pipeline_stages, 0, -1)
    ):
        for epilogue_iterations in (
            (1, 2, 4, 8) if schedule.split_k > 1 else (schedule.epilogue_iterations, 1)
        ):
            if (
                schedule.thread_tile[0] % epilogue_iterations
                == schedule.thread_tile[1] % epilogue_iterations
                == 0
            ):
                yield replace(
                    schedule,
                    pipeline_stages=pipeline_stages,
                    epilogue_iterations=epilogue_iterations,
                )


def _smaller_groups(schedule: ThreadGroups, target: Target) -> Iterator[ThreadGroups]:
    """Yield fewer groups in a workgroup, then spilled temporaries, then smaller groups."""
    for spilled in (schedule.spilled, True):
        threads = schedule.threads
        while threads >= min(max(schedule.group_size, target.subgroup_size), schedule.threads):
            yield replace(schedule, threads=threads, spilled=spilled)
            threads //= 2
    yield replace(schedule, group_size=1, interleaved=False, spilled=True)
