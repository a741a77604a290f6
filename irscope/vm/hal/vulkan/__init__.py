"""The Vulkan device. Nothing imports the loader until a device is opened or listed."""

from typing import TYPE_CHECKING

from irscope.targets import Target
from irscope.vm.hal.gpu.checks import no_such_device, unavailable

if TYPE_CHECKING:
    from irscope.vm.hal.vulkan.adapter import Adapter
    from irscope.vm.hal.vulkan.device import VulkanDevice


def list_targets() -> list[Target]:
    return [adapter.target for adapter in _adapters()]


def open_device(index: int | None, target: Target | None) -> "VulkanDevice":
    """Open a GPU. It has its own limits, whatever `target` a program was compiled for."""
    adapters = _adapters()
    if index is not None and index >= len(adapters):
        raise no_such_device("vulkan", index, len(adapters))
    from irscope.vm.hal.vulkan.device import VulkanDevice

    return VulkanDevice(adapters[index or 0])


def _adapters() -> "tuple[Adapter, ...]":
    try:
        from irscope.vm.hal.vulkan.adapter import find_adapters
    except OSError:
        raise unavailable(
            "the Vulkan loader (libvulkan) is not installed",
            "install it and a driver; on Debian, apt install libvulkan1 mesa-vulkan-drivers",
        ) from None
    return find_adapters()
