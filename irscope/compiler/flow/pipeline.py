"""The passes of the `flow` phase."""

from irscope.compiler.cleanup import CSE
from irscope.compiler.flow.attention.fusing import FuseAttention
from irscope.compiler.flow.channels import MoveChannelsLast
from irscope.compiler.flow.elementwise import FuseElementwise
from irscope.compiler.flow.equal_kernels import MergeEqualKernels
from irscope.compiler.flow.gathers import FuseGathers
from irscope.compiler.flow.grouping import FormDispatches, FuseEpilogues, FuseReductions
from irscope.compiler.flow.limits import Limits
from irscope.compiler.flow.long_reductions import SplitReductions
from irscope.compiler.flow.loops.batching import BatchIterations
from irscope.compiler.flow.merge_loops import MergeLoops
from irscope.compiler.flow.operand_layout import PackOperands
from irscope.compiler.flow.outline import OutlineKernels
from irscope.compiler.flow.pads import FusePads
from irscope.compiler.flow.updates import PrepareUpdates
from irscope.compiler.flow.widening import WidenOperands
from irscope.compiler.kernels.passes.packing import PackWeights
from irscope.compiler.optimize.simplify import SimplifyTensors
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import Pass


def passes(options: CompileOptions) -> list[Pass]:
    limits = Limits.of(options.target)
    return [
        WidenOperands(options.target),
        FuseElementwise(limits),
        FuseGathers(limits),
        SimplifyTensors(),
        CSE(),
        MoveChannelsLast(options.target),
        FuseAttention(options.target, limits),
        SplitReductions(options.target),
        PrepareUpdates(),
        FusePads(options.target),
        FuseEpilogues(limits),
        FuseReductions(limits),
        FormDispatches(),
        MergeLoops(only_contractions=bool(options.tiles)),
        OutlineKernels(limits),
        PackWeights(options.target),
        PackOperands(options),
        BatchIterations(options.target),
        MergeEqualKernels(limits),
    ]
