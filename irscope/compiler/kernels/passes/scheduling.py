"""The passes that decide each kernel's schedule, and then carry it out."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

from irscope.compiler.kernels.attributes import (
    Blocked,
    OnlineSoftmax,
    Schedule,
    ThreadGroups,
    Tiled,
)
from irscope.compiler.kernels.emit import tiled
from irscope.compiler.kernels.emit.attention import cpu as cpu_attention
from irscope.compiler.kernels.emit.attention import gpu as gpu_attention
from irscope.compiler.kernels.emit.gpu import blocked, thread_groups
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.schedule import attention, gpu
from irscope.compiler.kernels.schedule import cpu as cpu
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.dialects import flow
from irscope.targets import Target

_Lowerings = dict[type[Schedule], Callable[[Any, Lowering], None]]
_CPU_LOWERINGS: _Lowerings = {Tiled: tiled.lower, OnlineSoftmax: cpu_attention.lower}
_GPU_LOWERINGS: _Lowerings = {
    Tiled: tiled.lower,
    Blocked: blocked.lower,
    ThreadGroups: thread_groups.lower,
    OnlineSoftmax: gpu_attention.lower,
}


class PlanSchedules(KernelPass, name="plan-schedules"):
    """Attach a schedule to each kernel that has none."""

    options: CompileOptions

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        target = self.options.target
        plan = gpu.plan if target.is_gpu else cpu.plan
        if kernel.is_attention:
            plan = attention.plan
        if kernel.schedule is None:
            plan(kernel, target, forced_sizes(kernel, self.options), rw)


class ApplySchedules(KernelPass, name="apply-schedules"):
    """Turn each kernel's fused ops into loops over vectors and buffers."""

    target: Target

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        lowerings = _GPU_LOWERINGS if self.target.is_gpu else _CPU_LOWERINGS
        schedule = Schedule.of(kernel)
        if schedule is None or type(schedule) not in lowerings:
            kernel.fail("has no schedule", hint="run the pass plan-schedules first")
        if kept := _kept_bindings(kernel):
            rw.update(kernel, kept=kept)
        lowering = Lowering(kernel, self.target)
        lowerings[type(schedule)](schedule, lowering)
        lowering.finish(rw)
        if rw.on_rewrite:
            rw.on_rewrite(schedule.kind, kernel.origins)


def _kept_bindings(kernel: flow.Kernel) -> list[int]:
    ops = kernel.body.ops
    read = {op.binding for op in ops if isinstance(op, flow.Read)}
    writes = (op for op in ops if isinstance(op, flow.Write) and op.border is None)
    kept = {op.binding for op in writes if op.window or op.binding in read}
    return sorted(kept.union(op.binding for op in ops if isinstance(op, flow.Buffer)))


def forced_sizes(kernel: flow.Kernel, options: CompileOptions) -> tuple[int, ...]:
    """Return the sizes of the last `--tile` that matches the kernel."""
    matching = (sizes for glob, sizes in reversed(options.tiles) if fnmatchcase(kernel.name, glob))
    return next(matching, ())
