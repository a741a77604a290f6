"""The passes of the `stream` phase, in order."""

from irscope.compiler.kernels.passes.variants import SpecializeKernels
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import Pass
from irscope.compiler.stream.allocation import ScheduleAllocation
from irscope.compiler.stream.assertions import ReportKernelAssertions
from irscope.compiler.stream.block_arguments import FoldBlockArguments
from irscope.compiler.stream.constants import PackConstants
from irscope.compiler.stream.control_flow import LowerControlFlow
from irscope.compiler.stream.conversion import ConvertToStream
from irscope.compiler.stream.devices import AssignDevices
from irscope.compiler.stream.elision import AwaitDeallocations, ElideTimepoints
from irscope.compiler.stream.entry_points import DeclareEntryPoints
from irscope.compiler.stream.initial_values import MaterializeInitialValues
from irscope.compiler.stream.lifetimes import AssignLifetimes
from irscope.compiler.stream.ownership import CopyOnWrite
from irscope.compiler.stream.regions import ScheduleConcurrency, ScheduleExecution
from irscope.compiler.stream.splats import OutlineWideSplats
from irscope.compiler.stream.timepoints import PropagateTimepoints


def passes(options: CompileOptions) -> list[Pass]:
    return [
        LowerControlFlow(),
        DeclareEntryPoints(),
        MaterializeInitialValues(),
        OutlineWideSplats(),
        AssignDevices(),
        ConvertToStream(),
        CopyOnWrite(),
        PackConstants(options.target),
        ScheduleExecution(),
        ScheduleConcurrency(),
        AssignLifetimes(),
        PropagateTimepoints(),
        ScheduleAllocation(options.target),
        ReportKernelAssertions(options.target),
        FoldBlockArguments(),
        ElideTimepoints(),
        SpecializeKernels(options) if options.target.is_gpu else AwaitDeallocations(),
    ]
