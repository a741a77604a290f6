"""What each CPU and GPU has and allows. Compiling for a target needs no device and no driver."""

from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean
from irscope.targets.cpus import cpu_names, host_target, named_cpu_target
from irscope.targets.gpus import GPU_TARGETS
from irscope.targets.occupancy import Occupancy, occupancy
from irscope.targets.target import Backend, Multiprocessor, Target

__all__ = [
    "GPU_TARGETS",
    "Backend",
    "Multiprocessor",
    "Occupancy",
    "Target",
    "find_target",
    "occupancy",
]


def find_target(name: str) -> Target:
    """Return the target that `--target` names: a GPU of the table, `host`, or a CPU that LLVM
    knows.
    """
    if name in GPU_TARGETS:
        return GPU_TARGETS[name]
    if name == "host":
        return host_target()
    if name in cpu_names():
        return named_cpu_target(name)
    close = did_you_mean(name.lower(), ["host", *GPU_TARGETS, *cpu_names()])
    choices = f"the targets are host, an LLVM CPU name, {', '.join(GPU_TARGETS)}"
    hint = f"{close} Otherwise {choices}" if close else choices
    raise UsageError(f"there is no target called {name!r}", hint=hint)
