"""The CPU device: kernels from embedded ELF files, on a pool of native threads."""

import threading
from typing import TYPE_CHECKING

from irscope.vm.hal.cpu.progress import read_progress, share_progress

if TYPE_CHECKING:
    from irscope.targets import Target
    from irscope.vm.hal.device import Device

__all__ = ["open_device", "prepare", "read_progress", "share_progress"]


def prepare() -> None:
    """Have another core compile the pool's own code, for a device that will be opened later."""
    from irscope.vm.hal.cpu.pool import machine_code

    threading.Thread(target=machine_code, daemon=True).start()


def open_device(index: int | None, target: "Target | None") -> "Device":
    from irscope.vm.hal.cpu.device import CpuDevice

    return CpuDevice(target)
