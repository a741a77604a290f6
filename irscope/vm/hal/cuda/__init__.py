"""The CUDA device, on pycuda. Nothing imports the driver until a device is opened or listed."""

from irscope.targets import Target
from irscope.vm.hal.cuda.device import CudaDevice
from irscope.vm.hal.cuda.driver import describe, load_driver
from irscope.vm.hal.gpu.checks import no_such_device


def list_targets() -> list[Target]:
    driver = load_driver()
    return [describe(driver.Device(index)) for index in range(driver.Device.count())]


def open_device(index: int | None, target: Target | None) -> CudaDevice:
    """Open a GPU. It has its own limits, whatever `target` a program was compiled for."""
    driver = load_driver()
    if index is not None and index >= driver.Device.count():
        raise no_such_device("cuda", index, driver.Device.count())
    return CudaDevice(driver, driver.Device(index or 0))  # CUDA lists the fastest first
