"""Say what a GPU cannot do before its driver is asked: drivers answer with a code, or crash."""

from collections.abc import Iterable
from math import prod

from irscope.targets import Target
from irscope.vm.hal.device import Batch, Dispatch
from irscope.vm.status import Status, Trap

RECOMPILE = "compile the program for this device: give --device and leave out --target"


def check_kernel(
    target: Target, name: str, workgroup_size: tuple[int, int, int], shared_memory_bytes: int
) -> None:
    limit = target.max_shared_memory_bytes
    if shared_memory_bytes > limit:
        raise Trap(
            Status.RESOURCE_EXHAUSTED,
            f"{name} needs {shared_memory_bytes} bytes of shared memory, "
            f"and {target.name} has {limit}",
            rule="shared-memory-over-limit",
            hint=RECOMPILE,
            dispatch=name,
            size=shared_memory_bytes,
            limit=limit,
        )
    threads = target.max_workgroup_threads
    if not 0 < prod(workgroup_size) <= threads or _over(workgroup_size, target.max_workgroup_size):
        raise unsupported(
            f"{name} has workgroups of {_shape(workgroup_size)} threads, and {target.name} allows "
            f"{threads} within {_shape(target.max_workgroup_size)}"
        )


def check_dispatch(target: Target, dispatch: Dispatch, constants: int, bindings: int) -> None:
    if _over(dispatch.grid, target.max_workgroup_count):
        raise bad_dispatch(
            dispatch,
            f"has a grid of {_shape(dispatch.grid)} workgroups, "
            f"and {target.name} allows {_shape(target.max_workgroup_count)}",
        )
    if (len(dispatch.constants), len(dispatch.bindings)) != (constants, bindings):
        raise bad_dispatch(
            dispatch,
            f"takes {constants} constants and {bindings} bindings, "
            f"but was given {len(dispatch.constants)} and {len(dispatch.bindings)}",
        )


def bad_dispatch(dispatch: Dispatch, problem: str, hint: str | None = None) -> Trap:
    return Trap(
        Status.OUT_OF_RANGE,
        f"{dispatch.name} {problem}",
        rule="kernel-fault",
        hint=hint,
        dispatch=dispatch.name,
    )


def binding_over_limit(target: Target, dispatch: Dispatch, size: int) -> Trap:
    return Trap(
        Status.RESOURCE_EXHAUSTED,
        f"{dispatch.name} binds {size} bytes at once, "
        f"and the largest binding of {target.name} is {target.max_binding_bytes}",
        rule="allocation-over-limit",
        hint="use smaller tensors or another device; `irscope devices` gives their limits",
        size=size,
        limit=target.max_binding_bytes,
    )


def unsupported(message: str) -> Trap:
    return Trap(Status.INCOMPATIBLE, message, rule="device-mismatch", hint=RECOMPILE)


def unavailable(message: str, hint: str) -> Trap:
    return Trap(Status.UNAVAILABLE, message, hint=hint)


def no_such_device(name: str, index: int, count: int) -> Trap:
    return unavailable(
        f"there is no {name}://{index}: the last is {name}://{count - 1}",
        "`irscope devices` lists them",
    )


def out_of_memory(target: Target, size: int, live_bytes: int) -> Trap:
    return Trap(
        Status.RESOURCE_EXHAUSTED,
        f"{target.name} has no room for {size} bytes: it has {target.memory_bytes}, "
        f"of which this program holds {live_bytes}",
        rule="allocation-over-limit",
        hint="stop other programs that use the GPU, or see what is live: "
        "`irscope report memory --device sim`",
        size=size,
        limit=target.memory_bytes,
    )


def device_failed(target: Target, reason: str, running: Iterable[Batch]) -> Trap:
    """Return the trap for a driver's error.

    Errors arrive late, so any dispatch of the unfinished batches may be the cause.
    """
    commands = (command for batch in running for command in batch.commands)
    names = list(dict.fromkeys(item.name for item in commands if isinstance(item, Dispatch)))
    culprit = names[0] if len(names) == 1 else None
    during = f" while running {culprit or f'one of {len(names)} kernels'}" if names else ""
    return Trap(
        Status.INTERNAL,
        f"{target.name} failed{during}: {reason}",
        rule="kernel-fault",
        hint="`irscope check --sanitize` runs one dispatch at a time and checks each access",
        dispatch=culprit,
    )


def _over(sizes: Iterable[int], limits: Iterable[int]) -> bool:
    return any(size > limit for size, limit in zip(sizes, limits))


def _shape(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))
