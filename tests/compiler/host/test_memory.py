"""What a compiled program allocates, and what the debugger is told about it."""

import numpy as np
import pytest

from irscope.compiler.options import PHASES, CompileOptions
from irscope.compiler.passes import PassManager
from irscope.compiler.pipeline import phase_passes
from irscope.compiler.vm.serialize import serialize
from irscope.ir.dialects import arith
from irscope.ir.elements import Elements
from irscope.ir.text.reading import parse_module
from irscope.support.formulas import evaluate
from irscope.targets import find_target
from irscope.vm.debug_info import DebugInfo
from irscope.vm.hal.device import open_device
from irscope.vm.machine import Machine
from irscope.vm.status import Trap
from tests.compiler.host.watching import Watch, in_iree, watched
from tests.support import FAULTS, compile_module, run, run_tool

GIB = 1 << 30


def fault(name):
    return (FAULTS / f"{name}.mlir").read_text()


def chain(type, length):
    """Doubles its input that many times, with a dispatch for each."""
    steps = (
        f"%s{n} = arith.addf %v{n}, %v{n} : {type}\n"
        f"%v{n + 1} = util.optimization_barrier %s{n} : {type}"
        for n in range(length)
    )
    body = "\n".join(steps)
    return f"func.func @main(%v0: {type}) -> {type} {{\n{body}\nreturn %v{length} : {type} }}"


def sizes(watch, machine, category):
    info = DebugInfo.of(machine.module).allocations
    made = (each for each in watch.allocations if each.site)
    return [each.size for each in made if info[each.site].category == category]


@pytest.mark.parametrize(
    ("type", "shape", "expected"),
    [
        ("tensor<7x32xf32>", (7, 32), 2 * 896),
        ("tensor<?x32xf32>", (7, 32), 2 * 896),
        ("tensor<?xf32>", (17,), 2 * 128),
    ],
)
def test_a_chain_of_any_length_needs_room_for_two_tensors(type, shape, expected):
    x = np.random.default_rng(0).random(shape, np.float32)
    with watched(chain(type, 9)) as (machine, watch):
        np.testing.assert_array_equal(machine.call("main", [x])[0], x * 512)
        assert sizes(watch, machine, "transient") == [expected]
        assert len(watch.called("hal.device.queue.execute.indirect")) == 1
        assert not watch.live


def test_transients_are_split_under_the_largest_allocation():
    count, target = 3 * GIB // 16, find_target("vulkan-baseline")
    options = CompileOptions(target, compile_to="stream")
    module = parse_module(chain(f"tensor<{count}xf32>", 4))
    for phase in PHASES[:4]:
        PassManager().run(module, phase_passes(phase, options), phase)
    made = [op for op in module.walk() if op.op_name == "stream.resource.alloca"]
    assert [arith.integer_of(op.size) for op in made] == [4 * count] * 3


def test_a_size_over_4_gib_travels_whole_in_a_register_pair():
    with watched(fault("huge_allocation")) as (machine, watch):
        assert machine.call("main", [np.float32([7])])[0].tolist() == [7]
        allocas = [call for call in watch.calls if call.callee == "hal.device.queue.alloca"]
        call, size = next(
            (call, each) for call in allocas for each in call.arguments if each.value == 5259886592
        )
        low, high = map(int, size.register.removeprefix("%i").split(":"))
        assert (size.name, low % 2, high - low) == ("size", 0, 1)
        (tensor,) = DebugInfo.of(machine.module).allocations[call.site].tensors
        assert "table" in [origin.layer for origin in tensor.origins]


def test_formulas_give_the_sizes_of_a_run():
    with watched(fault("quadratic_transient")) as (machine, watch):
        machine.call("main", [np.ones((50, 8), np.float32)])
    info, known = DebugInfo.of(machine.module), {"arg0.dim0": 50}
    for made in watch.allocations[1:]:
        assert evaluate(info.allocations[made.site].size, known) == made.size
    for dispatch in watch.dispatches:
        described = info.dispatches[dispatch.site]
        assert described.kernel == dispatch.export.name and described.kernel in info.kernels
        lengths = [evaluate(tensor.size, known) for tensor in described.bindings]
        assert lengths == [binding.length for binding in dispatch.bindings]
    tensors = [tensor for each in info.allocations.values() for tensor in each.tensors]
    scores = next(each for each in tensors if each.origins[0].layer == "scores")
    assert scores.shape == ("arg0.dim0", "arg0.dim0")


def test_two_negative_dimensions_do_not_cancel():
    text = """func.func @main(%n: index) -> tensor<?x?xf32> {
      %one = arith.constant 1.0 : f32
      %r = tensor.splat %one[%n, %n] : tensor<?x?xf32>
      return %r : tensor<?x?xf32> }"""
    assert run(text, 0)[0].shape == (0, 0)
    with pytest.raises(Trap, match=r"is negative .needs -2 >= 0"):
        run(text, -2)


def test_a_loop_updates_in_place_after_one_copy():
    text = """func.func @main(%x: tensor<1000xf32>, %one: tensor<1xf32>, %n: index)
        -> tensor<1000xf32> {
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> tensor<1000xf32> {
        %b = tensor.insert_slice %one into %a[%i] [1] [1] : tensor<1xf32> into tensor<1000xf32>
        scf.yield %b : tensor<1000xf32>
      }
      return %r : tensor<1000xf32> }"""
    with watched(text) as (machine, watch):
        (result,) = machine.call("main", [np.zeros(1000, np.float32), np.float32([1]), 20])
        np.testing.assert_array_equal(result, np.arange(1000) < 20)
        copy_and_counter = [call["size"] for call in watch.called("hal.device.queue.alloca")]
        assert copy_and_counter == [4000, 8]


def test_a_long_loop_holds_only_its_own_state():
    with watched(fault("carried_state")) as (machine, watch):
        machine.call("main", [np.ones(4, np.float32), 1])
    with Machine(machine.module, [open_device("cpu")]) as unwatched:
        unwatched.call("main", [np.ones(4, np.float32), 30])
        assert unwatched.peak_bytes < 3 * sum(each.size for each in watch.allocations)


def test_constants_over_4_gib_load_from_a_sparse_file_without_a_copy(tmp_path):
    count, target = 5 * GIB // 4, find_target("sm_70")
    type = f"tensor<{count}xf32>"
    module = parse_module(f"""func.func @main(%i: index) -> tensor<4xf32> {{
      %table = arith.constant dense_resource<table> : {type}
      %r = tensor.extract_slice %table[%i] [4] [1] : {type} to tensor<4xf32>
      return %r : tensor<4xf32> }}""")
    with open(tmp_path / "weights", "wb") as file:
        file.truncate(5 * GIB)
    weights = np.memmap(file.name, np.float32, "r")
    (constant,) = module.walk(arith.Constant)
    constant.attributes["value"] = Elements(constant.value.type, weights, "table")
    options = CompileOptions(target)
    for phase in PHASES:
        PassManager().run(module, phase_passes(phase, options), phase)
    compiled = serialize(module, options)
    pool = max(compiled.rodata, key=lambda each: each.size)
    assert np.may_share_memory(np.asarray(pool.data), weights)

    watch = Watch(compiled)
    with Machine(compiled, [open_device("sim", target)], observer=watch) as machine:
        machine.call("main", [0])
        assert sizes(watch, machine, "constant") == [5 * GIB]
    whole = [c.callee for c in watch.calls if any(each.value == 5 * GIB for each in c.arguments)]
    assert whole[:2] == ["hal.allocator.import", "hal.allocator.allocate"]
    assert "hal.device.queue.read" in whole


def test_parameters_come_from_a_file_in_both_runtimes(tmp_path):
    archive, x = tmp_path / "w.irpa", np.float32([1, 2, 3, 4])
    run_tool("iree-create-parameters", "--splat=w=4xf32=2", f"--output={archive}")
    text = fault("parameter_mismatch")
    (ours,) = run(text, x, parameters=[("model", archive)])
    (theirs,) = in_iree(
        compile_module(text), tmp_path, "main", [x], 1, f"--parameters=model={archive}"
    )
    np.testing.assert_array_equal([ours, theirs], [2 * x] * 2)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize(
    ("type", "dtype", "value"),
    [
        ("i1", "?", 1),
        ("i8", "i1", -3),
        ("f16", "f2", 1.5),
        ("f32", "f4", -2.5),
        ("i64", "i8", 5259886592),
        ("f64", "f8", 0.1),
    ],
)
def test_scalars_go_to_a_device_and_back(type, dtype, value, device):
    text = f"""func.func @main(%v: {type}, %n: index)
        -> (tensor<?x{type}>, tensor<3x{type}>, {type}, {type}) {{
      %c2 = arith.constant 2 : index
      %zero = arith.constant {"0.0" if type[0] == "f" else 0} : {type}
      %all = tensor.splat %v[%n] : tensor<?x{type}>
      %some = tensor.from_elements %v, %zero, %v : tensor<3x{type}>
      %kept:2 = util.optimization_barrier %all, %some : tensor<?x{type}>, tensor<3x{type}>
      %a = tensor.extract %kept#0[%c2] : tensor<?x{type}>
      %b = tensor.extract %kept#1[%c2] : tensor<3x{type}>
      return %kept#0, %kept#1, %a, %b : tensor<?x{type}>, tensor<3x{type}>, {type}, {type} }}"""
    all, some, *read = run(text, value, 5, device=device)
    np.testing.assert_array_equal(all, np.full(5, value, dtype), strict=True)
    np.testing.assert_array_equal(some, np.array([value, 0, value], dtype), strict=True)
    assert read == [value] * 2
