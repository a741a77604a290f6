"""The machine's limits, and the CPU device's memory and threads."""

import ctypes
import resource
import threading

import numpy as np
import pytest

from irscope.support.mapping import map_file
from irscope.vm.hal.cpu.memory import Block, BlockPool
from irscope.vm.isa import Callee, assemble
from irscope.vm.machine import Machine
from irscope.vm.status import Status, Trap
from tests.vm.building import (
    Script,
    fixture,
    goto,
    machine_on,
    module_of,
    observed_or_not,
    op,
    pair,
    ref,
    word,
)

TRIANGLE = assemble(
    "triangle",
    "0i_i",
    [
        [op("cond_br", word(0), goto(1), goto(2))],
        [
            op("const.i32", 1, word(1)),
            op("sub.i32", word(0), word(1), word(1)),
            op("call", Callee(0, False), [word(1)], [word(1)]),
            op("add.i32", word(0), word(1), word(0)),
            op("br", goto(2)),
        ],
        [op("return", [word(0)])],
    ],
)


@observed_or_not
def test_endless_recursion_traps_and_the_machine_goes_on(observer):
    machine = Machine(module_of(TRIANGLE), observer=observer())
    with pytest.raises(Trap, match="calls are nested 4096 deep") as caught:
        machine.call(None, [-1])
    assert (caught.value.status, len(caught.value.backtrace)) == (Status.RESOURCE_EXHAUSTED, 4096)
    assert machine.call(None, [4000]) == [sum(range(4001))]


@pytest.mark.parametrize("length", [-1, 1 << 62])
def test_an_impossible_host_buffer_traps(length):
    body = [op("buffer.alloc", pair(0), word(2), ref(0)), op("return", [])]
    with pytest.raises(Trap, match=f"cannot allocate {length} bytes"):
        Machine(module_of(assemble("main", "0I_v", [body]))).call(None, [length])


def test_a_second_call_takes_no_fresh_pages():
    script, size = Script(), 64 << 20
    buffer = script.call("hal.device.queue.alloca", size=size)
    for offset in range(0, size, size // 32):
        script.call("hal.buffer.store", buffer=buffer, offset=offset, length=4)
    script.call("hal.device.queue.dealloca", buffer=buffer)
    with machine_on("cpu", script.returning()) as machine:
        faults = []
        for _ in range(4):
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
            machine.call()
            faults.append(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)
    assert min(faults[1:]) < 8 < 32 <= faults[0]


def test_the_pool_keeps_a_large_block_only_until_it_needs_another():
    pool = BlockPool()
    block = pool.take(2 << 30)
    block.view[0] = 1
    pool.give_back(block)
    assert pool.take(2 << 30) is block
    pool.give_back(block)
    pool.take(1)
    assert block.view[0] == 0 and pool.take(2 << 30) is not block


def test_machines_on_many_threads_share_the_pool():
    results = {}

    def work(number):
        with machine_on("cpu", fixture("tour.cpu.3.14.0")) as machine:
            vector = np.full(300_000, number, "f4")
            calls = (machine.call("doubling", [vector, 3]) for _ in range(5))
            results[number] = {value for padded, _ in calls for value in np.unique(padded[1:])}

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: {8 * number} for number in range(4)}


@pytest.mark.parametrize(
    ("element_type", "expected"),
    [(0x10000004, [1, 2, -1]), (0x12000004, [1, 2, 15]), (0x12000002, [1, 0, 2])],
    ids=["i4", "ui4", "ui2"],
)
def test_packed_integers_come_out_a_byte_each(element_type, expected):
    script = Script()
    script.call("hal.buffer.store", buffer=(buffer := script.allocate(2)), value=0x0F21, length=2)
    tensor = {"length": 2, "element_type": element_type, "shape": [3]}
    view = script.call("hal.buffer_view.create", buffer=buffer, **tensor)
    with machine_on("cpu", script.returning(view)) as machine:
        assert machine.call()[0].tolist() == expected


def test_native_code_that_writes_to_a_mapped_constant_leaves_the_file_alone(tmp_path):
    (path := tmp_path / "weights").write_bytes(b"abcd")
    block = Block(map_file(path))
    ctypes.memset(block.address, ord("x"), 2)
    assert (bytes(block.view), path.read_bytes()) == (b"xxcd", b"abcd")
