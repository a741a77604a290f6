"""The passes of the `kernels` phase, in order."""

from irscope.compiler.backends.translate import TranslateKernels
from irscope.compiler.kernels.passes.legalize import pipeline as legalize
from irscope.compiler.kernels.passes.resource_usage import CheckLimits
from irscope.compiler.kernels.passes.scheduling import ApplySchedules, PlanSchedules
from irscope.compiler.kernels.passes.siblings import FuseSiblingLoops
from irscope.compiler.kernels.passes.stack import BoundStackAllocations
from irscope.compiler.kernels.passes.vulkan_guards import (
    MAX_ELEMENTS,
    GuardIndexLimit,
    GuardLoopLimit,
)
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import Pass
from irscope.targets import Target


def passes(options: CompileOptions) -> list[Pass]:
    target = options.target
    return [
        *([_recomputing(target)] if target.is_gpu else []),
        FuseSiblingLoops(),
        PlanSchedules(options),
        *([_fitting(target)] if target.is_gpu else []),
        ApplySchedules(target),
        BoundStackAllocations(target),
        CheckLimits(target),
        *[GuardLoopLimit()] * target.is_software,
        *[GuardIndexLimit()] * ((target.max_binding_bytes or 0) > MAX_ELEMENTS),
        *legalize.passes(options),
        TranslateKernels(options),
    ]


def _recomputing(target: Target) -> Pass:
    from irscope.compiler.kernels.passes.recomputing import RecomputeLongRows

    return RecomputeLongRows(target)


def _fitting(target: Target) -> Pass:
    from irscope.compiler.kernels.passes.shared_memory import FitSharedMemory

    return FitSharedMemory(target)
