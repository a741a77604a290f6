"""`--sanitize` sees a store outside a tensor that is in no IR, and disturbs no other tensor."""

import json

import numpy as np
import pytest

from irscope.compiler.backends.llvm import cpu, memory
from irscope.driver.building import Watch, build
from irscope.driver.options import Options
from irscope.inputs.files import open_input
from irscope.ir.dialects import vector
from irscope.triage.dispatches.iree_kernels import IreeKernels
from irscope.triage.dispatches.operands import OwnLayouts
from irscope.triage.inspection.guard_bytes import guard_outputs
from irscope.vm import vmfb
from irscope.vm.debug_info import DebugInfo
from irscope.vm.hal.device import Range, open_device
from irscope.vm.machine import Machine
from irscope.vm.observer import Observer
from irscope.vm.status import Trap
from tests.support import compile_module, tool

# Each product fills whole cache lines, so the first three lie in one transient with no gap.
PRODUCTS = """
!t = tensor<16x16xf32>
func.func @main(%x: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %a = linalg.matmul ins(%x, %x : !t, !t) outs(%zeros : !t) -> !t
  %b = linalg.matmul ins(%a, %x : !t, !t) outs(%zeros : !t) -> !t
  %c = linalg.matmul ins(%b, %x : !t, !t) outs(%zeros : !t) -> !t
  %d = linalg.matmul ins(%c, %a : !t, !t) outs(%b : !t) -> !t
  return %d : !t
}"""
X = np.random.default_rng(0).integers(1, 3, (16, 16)).astype(np.float32)
BYTES = X.nbytes


class StrayStore(Observer):
    """Makes one dispatch also write two zero bytes, so far from the start of its output."""

    def __init__(self, layouts, device, dispatch, place):
        self.layouts, self.dispatch, self.place = layouts, dispatch, place
        run = device.run_timed

        def run_and_stray(command):
            seconds = run(command)
            if self.output:
                buffer, offset, _ = command.bindings[self.output.binding]
                stray = Range(buffer, offset + self.output.offset + place, 2)
                device.write(stray, memoryview(bytes(2)))
            return seconds

        device.run_timed = run_and_stray

    def dispatch_started(self, event):
        outputs = (each for each in self.layouts.operands(event) if each.writes)
        self.output = next(outputs) if event.index == self.dispatch else None


@pytest.fixture(scope="module", params=["cpu", "vulkan", "cuda", "iree"])
def call(request, tmp_path_factory):
    """Runs PRODUCTS under guards, with a stray store or without."""
    device = "cpu" if request.param == "iree" else request.param
    if request.param == "iree":
        folder, options = tmp_path_factory.mktemp("iree"), Options(compiler="iree")
        tool("iree-compile")
        (folder / "products.mlir").write_text(PRODUCTS)
        file = open_input(str(folder / "products.mlir"), folder, options)
        program = build(file, options, folder, watch=Watch(iree_detail="milestones"))
        module, sources = program.module, program.iree_notes.kernel_sources
        layouts = IreeKernels(sources, DebugInfo.of(module))
    else:
        module = compile_module(PRODUCTS, device)
        layouts = OwnLayouts(DebugInfo.of(module))

    def run(dispatch=None, place=0):
        opened = open_device(device)
        observer = StrayStore(layouts, opened, dispatch, place)
        with Machine(module, [opened], observer=observer) as machine:
            guard_outputs(machine, layouts)
            return machine.call("main", [X])

    return run


def test_neighbours_keep_their_values(call):
    a = X @ X
    np.testing.assert_allclose(call()[0], a @ X @ X @ a + a @ X, rtol=1e-6)


@pytest.mark.parametrize("dispatch", range(4))
def test_a_store_past_the_end(call, dispatch):
    with pytest.raises(Trap) as caught:
        call(dispatch, BYTES + 2)
    found = caught.value.evidence
    assert (caught.value.rule, found["tensor"]) == ("out-of-bounds", "16x16xf32")
    assert BYTES + 2 <= found["first_byte"] <= found["last_byte"] == BYTES + 3


def test_a_store_into_the_input_before(call):
    with pytest.raises(Trap) as caught:
        call(1, -2)
    assert (caught.value.rule, caught.value.evidence["last_byte"]) == ("out-of-bounds", -1)


def test_check_finds_a_code_generator_that_drops_a_mask(irscope, monkeypatch, tmp_path):
    def unmasked(op, code):
        code.do(f"store {code.typed(op.value)}, ptr {memory.address(op.buffer, op.indices, code)}")

    monkeypatch.setitem(cpu.RULES, vector.MaskedStore, unmasked)
    text = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %y = arith.addf %x, %x : tensor<3xf32>
      return %y : tensor<3xf32>
    }"""
    with (path := tmp_path / "miscompiled.vmfb").open("wb") as file:
        vmfb.write(compile_module(text, cache=False), file)
    status, out, _ = irscope("check", path, "--input=3xf32=1", "--sanitize", "--json")
    (found,) = json.loads(out)["findings"]
    assert (status, found["rule"], found["dispatch"]) == (1, "out-of-bounds", 0)
    assert "3xf32" in found["message"] and "12 to 15" in found["message"]
    assert "test.mlir:2:" in found["location"]
