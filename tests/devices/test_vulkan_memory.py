"""Vulkan buffers share the driver's allocations, of which there may be only 4096."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from irscope.vm.hal.vulkan.holes import Holes
from tests.devices.test_commands import download, upload


@pytest.fixture
def allocations(vulkan, monkeypatch):
    """The size of each that the driver has been asked for."""
    import vulkan as vk

    sizes, allocate = [], vk.vkAllocateMemory

    def counting(device, request, callbacks):
        sizes.append(request.allocationSize)
        return allocate(device, request, callbacks)

    monkeypatch.setattr(vk, "vkAllocateMemory", counting)
    return sizes


def test_tensors_of_changing_size_take_few_allocations(vulkan, allocations):
    for size in range(16, 1700 * 16, 16):
        for block in [vulkan.allocate(size) for _ in range(3)]:
            vulkan.free(block)
    assert 0 < len(allocations) < 40


def test_many_live_buffers_take_few_allocations_and_keep_their_bytes(vulkan, allocations):
    places = [upload(vulkan, np.full(100 + number, number, "u2")) for number in range(50)]
    for _ in range(5000):
        vulkan.allocate(4096)
    assert 0 < len(allocations) < 20
    for number, place in enumerate(places):
        assert download(vulkan, place, "u2").tolist() == [number] * (100 + number)


@given(st.lists(st.tuples(st.integers(1, 40), st.sampled_from([1, 4, 16]), st.booleans())))
def test_places_are_aligned_and_apart_and_all_come_back(requests):
    holes, taken = Holes(256), []
    for size, alignment, frees_oldest in requests:
        if (offset := holes.take(size, alignment)) is not None:
            assert offset % alignment == 0
            assert offset + size <= 256
            assert all(offset + size <= at or at + length <= offset for at, length in taken)
            taken.append((offset, size))
        if frees_oldest and taken:
            holes.give_back(*taken.pop(0))
    for place in taken:
        assert not holes.is_all_free
        holes.give_back(*place)
    assert holes.is_all_free
