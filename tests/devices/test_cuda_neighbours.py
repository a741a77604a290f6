"""The CUDA device beside PyTorch, in one process. Each scene runs in a process of its own."""

import ctypes
import gc
import importlib.util
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from irscope.vm.hal.cuda.graphs import Graph
from irscope.vm.hal.device import Barrier, Batch, Range, open_device
from irscope.vm.status import Trap
from tests.devices import reverse
from tests.devices.test_commands import dispatch, download, upload

DATA = np.arange(4096, dtype=np.uint32)


def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def current_context():
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuInit(0) == 0  # PyTorch does so only when it is first used
    assert driver.cuCtxGetCurrent(ctypes.byref(context)) == 0
    return context.value


def use(device, interlude=None):
    """Run a batch three times, which makes a graph of it. Returns what a machine would hold."""
    kernel, one, other = reverse.load(device), upload(device, DATA), upload(device, DATA)
    there, back = dispatch(kernel, one, other, 1), dispatch(kernel, other, one, 1)
    batch = Batch([there, Barrier(), back, Barrier()] * 2)
    device.submit(batch)
    if interlude:
        batch.prepared.steps.insert(1, interlude)
    device.submit(batch)
    device.submit(batch)
    device.run_timed(there)
    assert np.array_equal(download(device, one, np.uint32), DATA + 12)
    return batch


def pytorch_works_while_a_graph_is_captured(torch):
    x, sums = torch.ones(100, device="cuda"), []
    x.sum().item()
    batch = use(open_device("cuda"), lambda: sums.append(in_a_thread(lambda: x.sum().item())))
    assert sums == [100]
    assert [type(step) for step in batch.prepared.steps] == [Graph]


def a_spoiled_capture_costs_only_the_graph(torch):
    def synchronize():
        thread = threading.Thread(target=ctypes_synchronize, args=[current_context()])
        thread.start()
        thread.join()

    def ctypes_synchronize(context):
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuCtxSetCurrent(ctypes.c_void_p(context))
        driver.cuCtxSynchronize()

    use(open_device("cuda"), synchronize)
    assert torch.ones(100, device="cuda").sum().item() == 100


def a_closed_device_leaves_the_current_context_alone(torch):
    for _ in range(2):  # first with no context, and then with PyTorch's
        before = current_context()
        use(device := open_device("cuda"))
        device.close()
        del device
        gc.collect()
        assert current_context() == before
        assert torch.ones(100, device="cuda").sum().item() == 100


def another_thread_frees_what_it_trims_and_closes(torch):
    def churn():
        for step in range(40):
            device.free(device.allocate((64 << 20) + 16 * step))
        return before - torch.cuda.mem_get_info()[0]

    before = torch.cuda.mem_get_info()[0]
    held = [use(device := open_device("cuda"))]
    assert in_a_thread(churn) < 512 << 20
    in_a_thread(device.close)
    in_a_thread(held.clear)


def a_fault_says_that_the_process_is_lost(torch):
    x, device = torch.ones(100, device="cuda"), open_device("cuda")
    wild = Range(device.allocate(256), 1 << 45, 256)
    with pytest.raises(Trap, match=r"while running reverse(.|\n)*start a new one") as caught:
        device.run_timed(dispatch(reverse.load(device), wild, wild))
    assert caught.value.rule == "kernel-fault"
    before = current_context()
    device.close()
    assert current_context() == before
    with pytest.raises(Trap, match="start a new one"):
        open_device("cuda")
    with pytest.raises(RuntimeError):
        x.sum().item()


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize(
    "scene",
    [
        pytorch_works_while_a_graph_is_captured,
        a_spoiled_capture_costs_only_the_graph,
        a_closed_device_leaves_the_current_context_alone,
        another_thread_frees_what_it_trims_and_closes,
        a_fault_says_that_the_process_is_lost,
    ],
)
def test_beside_pytorch(device, scene):
    if not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    script = f"import torch, tests.devices.test_cuda_neighbours as m; m.{scene.__name__}(torch)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert "clean" not in done.stderr  # pycuda's warnings of what it could not clean up
