"""The Device protocol on GPUs, against NumPy."""

import os

import numpy as np
import pytest
from msgspec.structs import replace

from irscope.vm.executables import vulkan as vulkan_executable
from irscope.vm.hal.device import Barrier, Batch, Copy, Dispatch, Fill, Range, Update, open_device
from irscope.vm.status import Trap
from tests.devices import reverse


def upload(device, array):
    place = Range(device.allocate(array.nbytes), 0, array.nbytes)
    device.write(place, memoryview(array).cast("B"))
    return place


def download(device, place, dtype=np.uint8):
    return np.frombuffer(device.read(place), dtype)


def dispatch(kernel, source, target, addend=0):
    grid = (source.length // (4 * reverse.THREADS), 1, 1)
    return Dispatch(kernel, grid, (addend,), (source, target), "reverse")


@pytest.mark.parametrize("size", [0, 1, 7, 4096, (40 << 20) + 3])
def test_bytes_come_back(device, size):
    data = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    assert np.array_equal(download(device, upload(device, data)), data)


@pytest.mark.parametrize("pattern", [b"a", b"ab", b"abcd", b"abcdabcd", b"abcdefgh"])
def test_fills_touch_exactly_their_range(device, pattern):
    for first, count in [(0, 1), (1, 1), (1, 2), (3, 9), (2, 300_001)]:
        start, length = first * len(pattern), count * len(pattern)
        whole = upload(device, np.zeros(start + length + 9, np.uint8))
        device.submit(Batch([Fill(Range(whole.memory, start, length), pattern)]))
        assert bytes(device.read(whole)) == bytes(start) + pattern * count + bytes(9)


def test_updates_and_copies_need_no_alignment(device):
    one, other = upload(device, np.zeros(16, np.uint8)), upload(device, np.zeros(16, np.uint8))
    update = Update(b"hello", Range(one.memory, 3, 5))
    copy = Copy(Range(one.memory, 4, 3), Range(other.memory, 1, 3))
    device.submit(Batch([update, Barrier(), copy]))
    assert bytes(device.read(other)) == b"\0ell" + bytes(12)


def test_a_batch_can_be_submitted_again_while_it_runs(device):
    kernel, data = reverse.load(device), np.arange(4096, dtype=np.uint32)
    one, other = upload(device, data), upload(device, data)
    batch = Batch([dispatch(kernel, one, other, 1), Barrier(), dispatch(kernel, other, one, 10)])
    tickets = [device.submit(batch) for _ in range(5)]
    assert tickets == sorted(set(tickets))
    device.wait(tickets[-1])
    assert np.array_equal(download(device, one, np.uint32), data + 55)


def test_a_timed_dispatch_honours_offsets(device):
    data = np.arange(256, dtype=np.uint32)
    memory = upload(device, data).memory
    source, target = Range(memory, 256, 256), Range(memory, 768, 256)
    assert 0 < device.run_timed(dispatch(reverse.load(device), source, target, 2**32 - 1)) < 10
    assert np.array_equal(download(device, target, np.uint32), data[64:128][::-1] - 1)


def test_freed_memory_is_reused_only_after_the_work_that_reads_it(device):
    kernel, data = reverse.load(device), np.arange(1 << 18, dtype=np.uint32)
    source, target = upload(device, data), upload(device, data)
    device.submit(Batch([dispatch(kernel, source, target)]))
    device.free(source.memory)
    assert upload(device, np.zeros_like(data)).memory is source.memory
    assert np.array_equal(download(device, target, np.uint32), data ^ 63)


def test_all_the_shared_memory_can_be_used_and_no_more(device):
    limit = device.target.max_shared_memory_bytes
    data = np.arange(64, dtype=np.uint32)
    source, target = upload(device, data), upload(device, data)
    device.submit(Batch([dispatch(reverse.load(device, limit), source, target)]))
    assert np.array_equal(download(device, target, np.uint32), data[::-1])
    with pytest.raises(Trap, match=f"needs {limit + 4} bytes .* has {limit}") as caught:
        reverse.load(device, limit + 4)
    assert caught.value.rule == "shared-memory-over-limit"


@pytest.mark.parametrize(
    ("change", "message"),
    [({"grid": (1, 1 << 20, 1)}, "grid of 1x1048576x1"), ({"constants": ()}, "takes 1 constants")],
)
def test_an_impossible_dispatch_is_refused_and_the_device_lives_on(device, change, message):
    place = upload(device, np.ones(64, np.uint32))
    with pytest.raises(Trap, match=message):
        device.submit(Batch([dispatch(reverse.load(device), place, place)._replace(**change)]))
    assert download(device, place, np.uint32).all()


def test_vulkan_refuses_bindings_that_its_driver_would_mishandle(vulkan):
    kernel, place = reverse.load(vulkan), upload(vulkan, np.ones(128, np.uint32))
    good = dispatch(kernel, place, place)
    too_long = vulkan.target.max_binding_bytes + 4
    for bad, message in [
        (place._replace(offset=2, length=256), "offset 2"),
        (place._replace(length=too_long), f"binds {too_long} bytes"),
    ]:
        with pytest.raises(Trap, match=message):
            vulkan.submit(Batch([good._replace(bindings=(bad, place))]))


def load_changed(vulkan, **change):
    kernel = replace(reverse.vulkan_kernel(), **change)
    vulkan.load(vulkan_executable.FORMAT, memoryview(vulkan_executable.write([kernel])), b"")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"subgroup_size": 256}, "subgroups of 256"),
        ({"subgroup_size": 24}, "subgroups of 24"),
        ({"sets": ((0, 1), *[()] * 99)}, "100 descriptor sets"),
    ],
)
def test_vulkan_refuses_a_pipeline_that_it_cannot_make(vulkan, change, message):
    with pytest.raises(Trap, match=message):
        load_changed(vulkan, **change)


def test_vulkan_refuses_more_subgroups_than_can_be_requested(vulkan, monkeypatch):
    monkeypatch.setattr(vulkan._adapter, "subgroup_sizes", (8, 16))
    monkeypatch.setattr(vulkan._adapter, "max_requested_subgroups", 4)
    with pytest.raises(Trap, match=r"8 subgroups in a workgroup \(the limit is 4\)"):
        load_changed(vulkan, subgroup_size=8)


def test_an_index_past_the_last_device_is_named(device):
    with pytest.raises(Trap, match=f"no {device.name}://99"):
        open_device(f"{device.name}://99")


def test_the_validation_layers_are_watching(vulkan, capfd):
    if not os.environ["VK_INSTANCE_LAYERS"]:
        pytest.skip("VK_INSTANCE_LAYERS turns them off")
    place = upload(vulkan, np.zeros(64, np.uint8))
    vulkan.submit(Batch([Fill(place, b"a"), Fill(place, b"b")]))
    assert "WRITE-AFTER-WRITE" in "".join(capfd.readouterr())
