"""Our VM refuses the command buffers that IREE's runtime refuses, and no others."""

import subprocess

import pytest

from irscope.vm.hal.flags import BufferUsage, CommandBufferMode, CommandCategory, MemoryType
from irscope.vm.status import Status, Trap
from tests.support import tool
from tests.vm.building import Script, cpu_executable, machine_on, to_bytes

INLINE = CommandBufferMode.ALLOW_INLINE_EXECUTION
ONE_SHOT = CommandBufferMode.ONE_SHOT
TRANSFER = BufferUsage.TRANSFER_SOURCE | BufferUsage.TRANSFER_TARGET
STORAGE = BufferUsage.DISPATCH_STORAGE_READ | BufferUsage.DISPATCH_STORAGE_WRITE


class Recording:
    """One command buffer, with commands that are valid unless an argument is changed."""

    def __init__(self, **settings):
        self.script = Script()
        self.buffer = self.script.allocate(256)
        self.commands = self.script.call("hal.command_buffer.create", **settings)

    def add(self, name, **given):
        self.script.call(f"hal.command_buffer.{name}", commands=self.commands, **given)
        return self

    def fill(self, **given):
        valid = {"target": self.buffer, "length": 16, "pattern_length": 4}
        return self.add("fill_buffer", **valid | given)

    def copy(self, **given):
        valid = {"source": self.buffer, "target": self.buffer, "target_offset": 16, "length": 16}
        return self.add("copy_buffer", **valid | given)

    def kernel(self):
        settings = {"format": b"embedded-elf-x86_64", "data": cpu_executable()}
        executable = self.script.call("hal.executable.create", **settings)
        name = b"later_dispatch_0_elementwise_4_f32"
        function = self.script.call(
            "hal.executable.lookup.function", executable=executable, name=name
        )
        return {"executable": executable, "function": function}

    def bindings(self, count, **allocation):
        return [(0, 0, self.script.allocate(64, **allocation), 0, 16)] * count

    def dispatch(self, count=2, constants=(), **allocation):
        bindings = self.bindings(count, **allocation)
        grid = {"x": 1, "y": 1, "z": 1}
        return self.add("dispatch", **self.kernel(), **grid, constants=constants, bindings=bindings)

    def indirect(self, offset=0, usage=BufferUsage.DISPATCH_INDIRECT_PARAMETERS):
        grid = self.script.allocate(64, usage=usage | TRANSFER)
        self.fill(target=grid, length=64).add("execution_barrier")
        place = {"grid": grid, "grid_offset": offset, "flags": 1}
        return self.add("dispatch.indirect", **self.kernel(), **place, bindings=self.bindings(2))

    def submit(self, *ranges, times=1, waits=False, **allocation):
        self.add("finalize")
        script = self.script
        table = [(script.allocate(256, **allocation), *each) for each in ranges]
        for _ in range(times):
            wait, signal = script.fence() if waits else None, script.fence()
            fences = {"wait": wait, "signal": signal}
            execute = "hal.device.queue.execute.indirect"
            script.call(execute, **fences, commands=self.commands, bindings=table)
            if wait:
                script.call("hal.fence.signal", fence=wait)
            script.wait(signal)
        return self


def through_slot(**given):
    return Recording(binding_capacity=1).fill(target=None, **given)


def queued(name, **given):
    recording = Recording()
    script, signal = recording.script, recording.script.fence()
    buffers = {"source": recording.buffer, "target": recording.buffer}
    script.call(f"hal.device.queue.{name}", signal=signal, **buffers, **given)
    script.wait(signal)
    return recording


def called(name, **given):
    recording = Recording()
    recording.script.call(name, **given)
    return recording


def asserted(**given):
    recording = Recording()
    script = recording.script
    buffer = script.allocate(8, usage=TRANSFER)
    script.call(
        "hal.buffer.assert", buffer=buffer, message=b"x", allocator=script.allocator, **given
    )
    return recording


HOST_ONLY = MemoryType.HOST_VISIBLE
CASES = {
    "valid": lambda: Recording().fill().copy().dispatch().submit(times=2),
    "valid slot": lambda: through_slot().submit((4, 16)),
    "valid indirect": lambda: Recording().indirect().submit(),
    "fill past the end": lambda: Recording().fill(offset=248).submit(),
    "fill of 8 bytes": lambda: Recording().fill(pattern_length=8).submit(),
    "fill offset": lambda: Recording().fill(offset=2),
    "fill length": lambda: Recording().fill(length=6),
    "empty fill": lambda: Recording(categories=0).fill(offset=2, length=0).submit(),
    "overlap": lambda: Recording().copy(target_offset=15),
    "copy onto itself": lambda: Recording().copy(target_offset=0),
    "slot beyond capacity": lambda: through_slot(slot=1),
    "short binding": lambda: through_slot().submit((0, 12)),
    "no table": lambda: through_slot().submit(),
    "short table": lambda: Recording(binding_capacity=2).fill(target=None, slot=1).submit((0, 16)),
    "bound host memory": lambda: through_slot().submit((0, 16), memory_type=HOST_ONLY),
    "finalized twice": lambda: Recording().add("finalize").add("finalize"),
    "recorded late": lambda: Recording().add("finalize").fill(),
    "open group": lambda: Recording().add("begin_debug_group", label=b"a").submit(),
    "group never begun": lambda: Recording().add("end_debug_group").submit(),
    "no transfers": lambda: Recording(categories=CommandCategory.DISPATCH).fill(),
    "no dispatches": lambda: Recording(categories=CommandCategory.TRANSFER).dispatch(),
    "advice": lambda: Recording(binding_capacity=1).add("advise_buffer", slot=1),
    "no storage": lambda: Recording().dispatch(usage=TRANSFER),
    "storage alone": lambda: (it := Recording()).fill(target=it.script.allocate(16, usage=STORAGE)),
    "host memory": lambda: Recording().dispatch(memory_type=HOST_ONLY),
    "optimal memory": lambda: Recording().dispatch(memory_type=MemoryType.OPTIMAL),
    "no memory type": lambda: Recording().dispatch(memory_type=0),
    "33 bindings": lambda: Recording().dispatch(33),
    "extra binding": lambda: Recording().dispatch(3).submit(),
    "extra constant": lambda: Recording().dispatch(constants=[1]).submit(),
    "misaligned grid": lambda: Recording().indirect(offset=2),
    "grid usage": lambda: Recording().indirect(usage=STORAGE),
    "inline and reusable": lambda: Recording(mode=INLINE),
    "inline with slots": lambda: Recording(mode=INLINE | ONE_SHOT, binding_capacity=1),
    "inline with a wait": lambda: Recording(mode=INLINE | ONE_SHOT).fill().submit(waits=True),
    "one shot twice": lambda: Recording(mode=ONE_SHOT).fill().submit(times=2),
    "unvalidated": lambda: Recording(mode=CommandBufferMode.UNVALIDATED, categories=0).fill(),
    "queued overlap": lambda: queued("copy", target_offset=8, length=16),
    "queued fill offset": lambda: queued("fill", offset=2, length=16, pattern_length=4),
    "queued fill of 8 bytes": lambda: queued("fill", length=16, pattern_length=8),
    "null signal": lambda: called("hal.fence.signal"),
    "null query": lambda: called("hal.fence.query"),
    "null fail": lambda: called("hal.fence.fail", status=2),
    "pool": lambda: queued("alloca", pool=1, size=4),
    "asserted usage": lambda: asserted(usage=STORAGE),
    "asserted memory": lambda: asserted(memory_type=MemoryType.HOST_CACHED),
}


def our_status(module):
    with machine_on("cpu", module) as machine:
        try:
            machine.call("main")
        except Trap as trap:
            return trap.status
    return Status.OK


@pytest.mark.parametrize("name", CASES)
def test_the_status_is_that_of_iree(name):
    module = CASES[name]().script.returning()
    command = [tool("iree-run-module"), "--module=-", "--function=main", "--device=local-task"]
    theirs = subprocess.run(command, input=to_bytes(module), capture_output=True, timeout=60)
    status = our_status(module)
    assert (status == Status.OK) == (theirs.returncode == 0), theirs.stderr
    assert status == Status.OK or f" {status.name};" in theirs.stderr.decode()
