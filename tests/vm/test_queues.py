"""Fences, queued work and memory, driven by hand-written import calls."""

from itertools import pairwise

import numpy as np
import pytest

from irscope.vm.executables import read_exports
from irscope.vm.status import Status, Trap
from tests.vm.building import Log, Script, cpu_executable, machine_on, observed_or_not


def run(script, *results, devices="cpu", observer=None):
    with machine_on(devices, script.returning(*results), observer=observer) as machine:
        return machine.call()


def fill(script, target, pattern, size=1, **options):
    options = {"length": -1, "pattern": pattern, "pattern_length": size, **options}
    script.call("hal.device.queue.fill", target=target, **options)


@observed_or_not
def test_fences_order_work_and_not_calls(observer):
    script = Script()
    source, target = script.allocate(8), script.allocate(8)
    filled, copied = script.fence(), script.fence()
    ranges = {"source": source, "target": target, "length": 8}
    script.call("hal.device.queue.copy", wait=filled, signal=copied, **ranges)
    fill(script, source, 7, signal=filled)
    status, result = run(script, script.wait(copied), target, observer=observer())
    assert (status, result.tolist()) == (0, [7] * 8)


@observed_or_not
def test_a_fence_that_nothing_signals_is_a_deadlock(observer):
    script = Script()
    done, forgotten = script.fence(), script.fence()
    script.call("hal.fence.signal", fence=done)
    with pytest.raises(Trap, match="nothing signals fence#2, made at @main") as caught:
        run(script, script.wait(done, forgotten), observer=observer())
    assert (caught.value.rule, caught.value.evidence["unsignalled"]) == ("deadlock", 2)


@observed_or_not
def test_a_cycle_is_a_deadlock(observer):
    script = Script()
    first, second = script.fence(), script.fence()
    script.call("hal.device.queue.barrier", wait=first, signal=second)
    script.call("hal.device.queue.barrier", wait=second, signal=first)
    with pytest.raises(Trap, match="fence#1 -> fence#2 -> fence#1") as caught:
        run(script, script.wait(first), observer=observer())
    assert caught.value.evidence["cycle"] == [1, 2]


def test_a_wait_with_a_timeout_gives_up_at_once():
    script = Script()
    status = script.wait(script.fence(), timeout_ms=3_600_000)
    assert run(script, status) == [Status.DEADLINE_EXCEEDED]


@observed_or_not
def test_a_join_takes_any_number_of_fences(observer):
    script = Script()
    fences = [script.fence() for _ in range(300)]
    joined = script.call("hal.fence.join", fences=fences)
    states = []
    for group in (fences[1:], fences[:1]):
        for fence in group:
            script.call("hal.fence.signal", fence=fence)
        states.append(script.call("hal.fence.query", fence=joined))
    results = run(script, *states, script.wait(*fences), observer=observer())
    assert results == [Status.DEFERRED, Status.OK, Status.OK]


def test_a_long_chain_of_submissions_needs_no_recursion():
    script = Script()
    fences = [script.fence() for _ in range(1100)]
    for wait, signal in pairwise(fences):
        script.call("hal.device.queue.barrier", wait=wait, signal=signal)
    script.call("hal.fence.signal", fence=fences[0])
    assert run(script, script.wait(fences[-1])) == [0]


def test_a_failure_passes_down_the_fences_and_skips_the_work():
    script = Script()
    buffer, failed, following = script.allocate(4), script.fence(), script.fence()
    fill(script, buffer, 1)
    fill(script, buffer, 2, wait=failed, signal=following)
    script.call("hal.fence.fail", fence=failed, status=Status.DATA_LOSS)
    status, contents = run(script, script.wait(following), buffer)
    assert (status, contents.tolist()) == (Status.DATA_LOSS, [1] * 4)


def test_a_recorded_run_holds_work_until_the_host_waits():
    script = Script()
    fill(script, script.allocate(4), 1, signal=(fence := script.fence()))
    run(script, script.wait(fence), observer=(log := Log()))
    order = [name for name, _ in log.events if name.startswith(("submi", "fences_"))]
    assert order == ["submitted", "fences_awaited", "submission_started", "submission_finished"]


@pytest.mark.parametrize("size", [1, 2, 4])
def test_large_fills_and_copies_are_exact(size):
    length, pattern = (1 << 20) + 40, 0x0102030405060708 % (1 << 8 * size)
    script = Script()
    source, target = script.allocate(length + 16), script.allocate(length + 16)
    fill(script, source, 0xEE)
    fill(script, source, pattern, size, offset=8, length=length)
    script.call("hal.device.queue.copy", source=source, target=target, length=length + 16)
    middle = pattern.to_bytes(size, "little") * (length // size)
    assert run(script, target)[0].tobytes() == b"\xee" * 8 + middle + b"\xee" * 8


def recorded_update(script):
    commands = script.call("hal.command_buffer.create", binding_capacity=2)
    update = {"source": b"abcd", "slot": 1, "target_offset": 2, "length": 4}
    script.call("hal.command_buffer.update_buffer", commands=commands, **update)
    script.call("hal.command_buffer.finalize", commands=commands)
    return commands


@observed_or_not
def test_recorded_commands_are_bound_anew_and_their_offsets_add(observer):
    script = Script()
    commands, buffer = recorded_update(script), script.allocate(16)
    fill(script, buffer, ord("."))
    for offset in (0, 8):
        table = [(None, 0, 0), (buffer, offset, -1)]
        script.call("hal.device.queue.execute.indirect", commands=commands, bindings=table)
    assert run(script, buffer, observer=observer())[0].tobytes() == b"..abcd....abcd.."


@observed_or_not
@pytest.mark.parametrize(
    ("length", "message"), [(0, "slot 1 of the binding table is empty"), (5, "within slot 1")]
)
def test_a_wrong_binding_table_traps(length, message, observer):
    script = Script()
    table = [(None, 0, 0), (script.allocate(length), 0, -1)] if length else []
    commands = recorded_update(script)
    script.call("hal.device.queue.execute.indirect", commands=commands, bindings=table)
    with pytest.raises(Trap, match=message):
        run(script, observer=observer())


@observed_or_not
@pytest.mark.parametrize(("count", "expected"), [(1, [1, 4, 9, 16]), (0, [0, 0, 0, 0])])
def test_an_indirect_dispatch_reads_its_grid_when_it_runs(count, expected, observer):
    format, elf = "embedded-elf-x86_64", cpu_executable()
    names = [export.name for export in read_exports(format, memoryview(elf))]
    square = next(index for index, name in enumerate(names) if name.startswith("later"))
    script = Script()
    kernels = script.call("hal.executable.create", format=format.encode(), data=elf)
    source, target, grid = (script.allocate(16, usage=-1) for _ in range(3))
    commands = script.call("hal.command_buffer.create")
    bindings = [(0, 0, buffer, 0, -1) for buffer in (source, target)]
    launch = {"executable": kernels, "function": square, "grid": grid, "bindings": bindings}
    script.call("hal.command_buffer.dispatch.indirect", commands=commands, **launch)
    script.call("hal.command_buffer.finalize", commands=commands)
    numbers = np.array([1, 2, 3, 4], "f4").tobytes()
    script.call("hal.device.queue.update", source=numbers, target=source, length=16)
    fill(script, target, 0)
    fill(script, grid, count, 4)
    script.call("hal.device.queue.execute", commands=commands)
    assert run(script, target, observer=observer())[0].view("f4").tolist() == expected


def test_use_after_dealloca_traps():
    script = Script()
    buffer = script.call("hal.device.queue.alloca", size=8)
    script.call("hal.device.queue.dealloca", buffer=buffer)
    fill(script, buffer, 1)
    with pytest.raises(Trap, match="buffer#1 is used after it was released"):
        run(script)


@pytest.mark.parametrize(("size", "message"), [(-4, "negative"), (1 << 60, "cannot allocate")])
def test_an_impossible_allocation_traps(size, message):
    script = Script()
    script.allocate(size)
    with pytest.raises(Trap, match=message) as caught:
        run(script)
    assert caught.value.rule == "allocation-over-limit"


def test_a_null_or_wrong_reference_names_its_argument():
    script = Script()
    script.call("hal.buffer.length", buffer=script.fence())
    with pytest.raises(Trap, match=r"the buffer given to hal\.buffer\.length is fence#1, not a"):
        run(script)


def test_sim_gives_back_what_the_host_wrote():
    script = Script()
    source, target = script.allocate(1 << 34), script.allocate(4)
    fill(script, source, 0x0201, 2)
    script.call("hal.device.queue.copy", source=source, source_offset=3, target=target, length=4)
    value = script.call("hal.buffer.load", buffer=target, length=4)
    assert run(script, value, devices="sim") == [int(np.frombuffer(b"\2\1\2\1", "i4")[0])]
