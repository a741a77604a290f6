"""A missing or failing driver gives a cause and a next step."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from irscope.vm.hal.device import Batch, Range, open_device
from irscope.vm.status import Trap
from tests.devices import reverse
from tests.devices.test_commands import dispatch, upload

OPEN_VULKAN = """
from irscope.vm.hal.device import open_device
from irscope.vm.status import Trap
try:
    open_device("vulkan")
except Trap as trap:
    print(trap)
"""

NO_LOADER = """
import _cffi_backend
class FFI(_cffi_backend.FFI):
    def dlopen(self, name):
        raise OSError(name)
_cffi_backend.FFI = FFI
"""


def output_of(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=60)


def raising(error):
    def fail(*arguments):
        raise error

    return fail


def test_no_vulkan_loader():
    assert "apt install libvulkan1" in output_of(NO_LOADER + OPEN_VULKAN)


def test_no_vulkan_driver(vulkan, tmp_path):
    nothing = str(tmp_path / "none.json")
    printed = output_of(OPEN_VULKAN, VK_DRIVER_FILES=nothing, VK_ICD_FILENAMES=nothing)
    assert "there is no Vulkan driver" in printed
    assert "lavapipe" in printed


def test_no_pycuda(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycuda", None)
    with pytest.raises(Trap, match=r"pip install pycuda"):
        open_device("cuda")


def test_pycuda_without_a_driver(monkeypatch, tmp_path):
    (tmp_path / "pycuda.py").write_text("raise ImportError('libcuda.so.1: cannot open')")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("pycuda", "pycuda.driver"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    with pytest.raises(Trap, match=r"libcuda.so.1(.|\n)*nvidia-smi"):
        open_device("cuda")


def test_a_driver_without_a_gpu(monkeypatch):
    driver = SimpleNamespace(Error=RuntimeError, init=raising(RuntimeError("no device")))
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace(driver=driver))
    monkeypatch.setitem(sys.modules, "pycuda.driver", driver)
    with pytest.raises(Trap, match=r"no device(.|\n)*CUDA_VISIBLE_DEVICES"):
        open_device("cuda")


def test_out_of_memory_gives_the_size_and_the_limit(device, monkeypatch):
    size = 2 * device.target.memory_bytes
    if device.name == "vulkan":  # lavapipe would take the host's memory for as long as there is any
        import vulkan as vk

        size = 4096
        monkeypatch.setattr(vk, "vkAllocateMemory", raising(vk.VkErrorOutOfDeviceMemory))
    with pytest.raises(Trap, match=f"{size} bytes: it has {device.target.memory_bytes}") as caught:
        device.allocate(size)
    assert caught.value.rule == "allocation-over-limit"


def test_a_lost_vulkan_device_names_the_kernel(vulkan, monkeypatch):
    import vulkan as vk

    source, target = (upload(vulkan, np.ones(64, np.uint32)) for _ in range(2))
    ticket = vulkan.submit(Batch([dispatch(reverse.load(vulkan), source, target)]))
    monkeypatch.setattr("irscope.vm.hal.vulkan.calls.Timeline.wait", raising(vk.VkErrorDeviceLost))
    with pytest.raises(Trap, match="while running reverse: the device was lost") as caught:
        vulkan.wait(ticket)
    assert caught.value.rule == "kernel-fault"


def run_a_wild_cuda_kernel():
    device = open_device("cuda")
    wild = Range(device.allocate(256), 1 << 45, 256)
    try:
        device.run_timed(dispatch(reverse.load(device), wild, wild))
    except Trap as trap:
        print(trap.rule, trap)
    device.close()


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_cuda_fault_names_the_kernel(device):
    # In a process of its own, since a fault spoils the context for good.
    script = "from tests.devices.test_failures import *; run_a_wild_cuda_kernel()"
    assert "kernel-fault" in (printed := output_of(script))
    assert "while running reverse" in printed
