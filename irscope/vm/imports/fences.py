"""The imports of fences. In a join or a wait, a null fence has always been reached."""

from collections.abc import Sequence

from irscope.vm.hal.buffers import DeviceHandle
from irscope.vm.hal.queue import Fence
from irscope.vm.hal.runtime import Runtime
from irscope.vm.imports.arguments import Flags, LaterFlags, StatusCode
from irscope.vm.imports.native import I32, export
from irscope.vm.status import Status

_FOREVER = -1


@export("hal.fence.create", "fence")
def create(hal: Runtime, device: DeviceHandle, flags: Flags) -> Fence:
    return hal.queue.create_fence(device)


@export("hal.fence.join", "fence")
def join(hal: Runtime, flags: LaterFlags, fences: Sequence[Fence | None]) -> Fence | None:
    members = [fence for fence in fences if fence]
    return hal.queue.join(members) if members else None


@export("hal.fence.query", "status")
def query(hal: Runtime, fence: Fence) -> StatusCode:
    return hal.queue.query(fence)


@export("hal.fence.signal")
def signal(hal: Runtime, fence: Fence) -> None:
    hal.queue.signal(fence)


@export("hal.fence.fail")
def fail(hal: Runtime, fence: Fence, status: StatusCode) -> None:
    hal.queue.signal(fence, Status(status) or Status.UNKNOWN)


@export("hal.fence.await", "status")
def wait(
    hal: Runtime, timeout_ms: I32, flags: LaterFlags, fences: Sequence[Fence | None]
) -> StatusCode:
    return hal.queue.wait([fence for fence in fences if fence], forever=timeout_ms == _FOREVER)
