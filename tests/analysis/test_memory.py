import numpy as np

from irscope.analysis.memory import memory
from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.ir.dialects import arith
from irscope.ir.elements import Elements
from irscope.vm import vmfb
from irscope.vm.hal.cpu.device import CpuDevice
from irscope.vm.machine import Machine
from tests.analysis.captures import compiled, recorded, single_dump
from tests.support import FAULTS, Case, run_tool

GIB = 1 << 30


class CountingDevice(CpuDevice):
    """Keeps its own account of what it has handed out."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = {}, 0

    def _count(self, block, size):
        self.live[id(block)] = size
        self.peak = max(self.peak, sum(self.live.values()))
        return block

    def allocate(self, size):
        return self._count(super().allocate(size), size)

    def import_bytes(self, data):
        return self._count(super().import_bytes(data), data.nbytes)

    def free(self, memory):
        del self.live[id(memory)]
        super().free(memory)


def test_the_peak_is_what_the_device_really_allocated(tmp_path):
    case = Case("resnet_tiny")
    inputs, _ = next(case.data_sets())
    module = compiled(tmp_path, case.path("linalg").read_text(), None, None)
    with Machine(vmfb.read(module), [device := CountingDevice()]) as machine:
        machine.call(None, [np.load(path) for path in inputs])
    with recorded(module, *(f"@{path}" for path in inputs)) as capture:
        model = memory(capture)
    assert model.peak_bytes == device.peak
    assert sum(allocation.bytes for allocation in model.total.at_peak) == device.peak
    for allocation in model.allocations:
        assert all(t.offset + t.bytes <= allocation.bytes for t in allocation.tensors)


def test_our_own_stream_dump_plans_the_allocations_of_the_run(tmp_path):
    program, given = FAULTS / "quadratic_transient.mlir", "64x8xf32=1"
    dump = run_tool("irscope", "compile", program, "--compile-to=stream")
    plan = memory(single_dump(tmp_path, dump, f"--input={given}"))
    sizes = [(allocation.category, allocation.bytes) for allocation in plan.allocations]
    assert sizes[1:] == [("external", 64 * 8 * 4), ("transient", 64 * 64 * 4)]


def test_constants_over_4_gib_stop_at_their_import_and_count_as_constants(tmp_path):
    with open(tmp_path / "weights", "wb") as file:
        file.truncate(5 * GIB)
    type = f"tensor<{5 * GIB // 4}xf32>"
    text = f"""func.func @main(%i: index) -> tensor<4xf32> {{
      %table = arith.constant dense_resource<table> : {type}
      %r = tensor.extract_slice %table[%i] [4] [1] : {type} to tensor<4xf32>
      return %r : tensor<4xf32>
    }}"""

    def attach_weights(module):
        (constant,) = module.walk(arith.Constant)
        weights = np.memmap(file.name, np.float32, "r")
        constant.attributes["value"] = Elements(constant.value.type, weights, "table")

    module = compiled(tmp_path, text, "input", attach_weights, "sm_70")
    breaks = ("hal.allocator.import if size > 4GiB",)
    options = Options(inputs=("0",), devices=("sim",), target="sm_70", breaks=breaks)
    with Session(module, options) as session:
        assert session.resume().reason == "breakpoint"
        call = session.capture.call(session.cursor)
        assert {each.name: each.value for each in call.arguments}["size"] == 5 * GIB
        assert session.resume().reason == "finished"
        largest = memory(session.capture).total.at_peak[0]
        callees = [call.callee for call in session.capture.calls()]
    assert (largest.category, largest.bytes) == ("constant", 5 * GIB)
    after = callees[callees.index("hal.allocator.import") :]
    assert after.index("hal.allocator.allocate") < after.index("hal.device.queue.read")
