import re

import numpy as np
import pytest

from irscope.analysis.memory import memory
from irscope.debugger.session import Session
from irscope.driver.options import Options
from irscope.ir.dialects import arith
from irscope.ir.elements import Elements
from irscope.vm import vmfb
from irscope.vm.hal.cpu.device import CpuDevice
from irscope.vm.machine import Machine
from tests.analysis.captures import compiled, recorded, single_dump, trace_log
from tests.support import FAULTS, LOGS, ROOT, Case, run_tool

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


NAMED_GLOBALS = ROOT / "tests/data/wrong/named_globals.mlir"


@pytest.mark.parametrize("compiler", ["irscope", "iree"])
def test_each_global_has_its_own_name_and_a_mutable_one_is_a_variable(compiler):
    with recorded(NAMED_GLOBALS, "1024xf32=1", devices=("sim",), compiler=compiler) as capture:
        allocations = [(each.name, each.category) for each in memory(capture).allocations]
    assert allocations[:4] == [
        ("@alpha", "constant"),
        ("@beta", "constant"),
        ("@cache", "variable"),
        ("input0", "external"),
    ]
    # IREE's module does not tell which op's result a buffer holds.
    result, stored = ("%1", "%2") if compiler == "irscope" else ("result0", "@cache")
    assert allocations[4:] == [(result, "external"), (stored, "variable")]


def test_a_trace_log_tells_a_variable_by_the_global_that_holds_it(tmp_path):
    def categories(lines):
        return [each.category for each in memory(trace_log(tmp_path, "".join(lines))).allocations]

    lines = (LOGS / "huge_allocation.iree-3.4.trace.log").read_text().splitlines(keepends=True)
    assert "transient" in (before := categories(lines))
    use = next(n for n, line in enumerate(lines) if "%r4(!hal.buffer/" in line)
    buffer = re.search(r"%r4\(.*?\)", lines[use])[0]
    store = f"[module.main+000000E3]    vm.global.store.ref {buffer}, .refs[1] : !hal.buffer\n"
    after = categories([*lines[:use], store, *lines[use:]])
    assert after == ["variable" if each == "transient" else each for each in before]
