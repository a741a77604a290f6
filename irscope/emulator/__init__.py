"""The kernel emulator: runs the last IR before LLVM or SPIR-V, with threads as NumPy lanes."""

from irscope.emulator import buffers, control, copies, matrices, scalars, subgroups, vectors
from irscope.emulator.faults import Fault, OutOfSteps, UnevaluableError, UnsupportedOp
from irscope.emulator.kernel import Kernel, KernelIr
from irscope.emulator.launching import emulate, made_up_launch
from irscope.emulator.machine import MAX_OPS, Emulator, Launch
from irscope.emulator.memory import Access, Buffer, Observer, View

# Each of these modules adds its ops to the table of rules.
del buffers, control, copies, matrices, scalars, subgroups, vectors

__all__ = [
    "MAX_OPS",
    "Access",
    "Buffer",
    "Emulator",
    "Fault",
    "Kernel",
    "KernelIr",
    "Launch",
    "Observer",
    "OutOfSteps",
    "UnevaluableError",
    "UnsupportedOp",
    "View",
    "emulate",
    "made_up_launch",
]
