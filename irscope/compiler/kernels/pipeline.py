"""The passes of the `kernels` phase, in order."""

from irscope.compiler.backends.translate import TranslateKernels
from irscope.compiler.kernels.passes.legalize import pipeline as legalize
from irscope.compiler.kernels.passes.recomputing import RecomputeLongRows
from irscope.compiler.kernels.passes.resource_usage import CheckLimits
from irscope.compiler.kernels.passes.scheduling import ApplySchedules, PlanSchedules
from irscope.compiler.kernels.passes.shared_memory import FitSharedMemory
from irscope.compiler.kernels.passes.siblings import FuseSiblingLoops
from irscope.compiler.kernels.passes.stack import BoundStackAllocations
from irscope.compiler.kernels.passes.vulkan_guards import (
    MAX_ELEMENTS,
    GuardIndexLimit,
    GuardLoopLimit,
)
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import Pass


def passes(options: CompileOptions) -> list[Pass]:
    target = options.target
    steps: list[Pass] = [FuseSiblingLoops(), PlanSchedules(options)]
    if target.is_gpu:
        steps = [RecomputeLongRows(target), *steps, FitSharedMemory(target)]
    steps += [ApplySchedules(target), BoundStackAllocations(target), CheckLimits(target)]
    if target.is_software:
        steps.append(GuardLoopLimit())
    if (target.max_binding_bytes or 0) > MAX_ELEMENTS:
        steps.append(GuardIndexLimit())
    return [*steps, *legalize.passes(options), TranslateKernels(options)]
