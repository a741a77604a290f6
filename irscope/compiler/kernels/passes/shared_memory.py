"""The `fit-shared-memory` pass."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from irscope.compiler.kernels.attributes import Blocked, Schedule, Teams
from irscope.compiler.kernels.emit.gpu import rows
from irscope.compiler.kernels.emit.gpu.blocked import unit_for
from irscope.compiler.kernels.emit.gpu.matmuls import Product
from irscope.compiler.kernels.emit.gpu.shared import total_bytes
from irscope.compiler.kernels.schedule import gpu_matmuls
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.dialects import flow
from irscope.targets import Target

# Nearly every Vulkan driver has this much, and plain arithmetic gains nothing from more.
_COMMON_BYTES = 32 << 10


class FitSharedMemory(KernelPass, name="fit-shared-memory", optional=True):
    """Shrink each schedule until its buffers fit, with their padding and their copies."""

    target: Target

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        schedule = Schedule.of(kernel)
        fitted: Schedule | None = schedule
        if isinstance(schedule, Blocked) and (product := Product.of(kernel)):
            fitted = self._fit_product(schedule, product)
        elif isinstance(schedule, Teams):
            fitted = self._fit_teams(schedule, kernel)
        if fitted and fitted != schedule:
            fitted.attach(kernel, rw)
            if rw.on_rewrite:
                rw.on_rewrite(f"fit_{fitted.kind}", kernel.origins)

    def _fit_product(self, schedule: Blocked, product: Product) -> Blocked:
        def needed(candidate: Blocked) -> int:
            return total_bytes(unit_for(candidate, product, self.target).buffers())

        def fits(candidate: Blocked) -> bool:
            is_portable = self.target.backend == "vulkan" and not candidate.mma
            return needed(candidate) <= (min(limit, _COMMON_BYTES) if is_portable else limit)

        limit = self.target.max_shared_memory_bytes
        smaller = filter(fits, gpu_matmuls.smaller(schedule, product, self.target))
        if not schedule.forced:
            if fits(schedule):
                return schedule
            ranked = gpu_matmuls.ranked(product, self.target)
            others = filter(fits, chain.from_iterable(map(_leaner, ranked)))
            return next(chain(others, smaller), schedule)
        # The tile is the user's, but the number of copies is not.
        fewer = [replace(schedule, copies=n) for n in range(schedule.copies, 1, -1)]
        fewer.append(replace(schedule, copies=1, asynchronous=False))
        within = next((each for each in fewer if needed(each) <= limit), None)
        return within or replace(fewer[-1], would_fit=next((each.tile for each in smaller), ()))

    def _fit_teams(self, schedule: Teams, kernel: flow.Kernel) -> Teams:
        # More than the default would leave room for too few workgroups at a time.
        limit = self.target.default_shared_memory_bytes
        for candidate in _smaller_teams(schedule, self.target):
            if total_bytes(rows.buffers(candidate, kernel, self.target)) <= limit:
                return candidate
        return schedule


def _leaner(schedule: Blocked) -> Iterator[Blocked]:
    """For plain arithmetic, one round and a second copy gain less than a larger tile does."""
    for copies in [schedule.copies] if schedule.mma else range(schedule.copies, 0, -1):
        for rounds in (1, 2, 4, 8) if schedule.slices > 1 else (schedule.rounds, 1):
            if schedule.part[0] % rounds == schedule.part[1] % rounds == 0:
                yield replace(schedule, copies=copies, rounds=rounds)


def _smaller_teams(schedule: Teams, target: Target) -> Iterator[Teams]:
    """Fewer teams in a workgroup, then no temporaries in shared memory, then smaller teams."""
    for spilled in (schedule.spilled, True):
        threads = schedule.threads
        while threads >= min(max(schedule.team, target.subgroup_size), schedule.threads):
            yield replace(schedule, threads=threads, spilled=spilled)
            threads //= 2
    yield replace(schedule, team=1, interleaved=False, spilled=True)
