"""Fences, devices, and command buffers that are recorded once."""

import numpy as np
import pytest

from irscope.vm.signature import entry_points
from irscope.vm.status import Trap
from tests.compiler.host.watching import in_iree, watched
from tests.support import FAULTS, Case, run

ONES = np.ones(4, np.float32)
CARRIED = (FAULTS / "carried_state.mlir").read_text()
TWO_DEVICES = (FAULTS / "two_devices.mlir").read_text()


@pytest.mark.parametrize(
    ("skipped", "widths"), [((), range(5)), (("fold-block-arguments",), range(33, 91))]
)
def test_folding_block_arguments_keeps_joins_narrow(skipped, widths):
    with watched(CARRIED, skip_passes=frozenset(skipped)) as (machine, watch):
        results = machine.call("main", [ONES, 3])
    np.testing.assert_array_equal(results, [ONES + 3 * (index + 1) for index in range(90)])
    assert max(watch.widths) in widths


@pytest.mark.parametrize("name", ["train_step", "phi_tiny", "bert_tiny"])
def test_models_have_no_wide_join_leave_only_constants_and_run_in_iree(name, tmp_path):
    case = Case(name)
    with watched(case.path("linalg").read_text(), verify_each=False) as (machine, watch):
        machine.initialize()
        loaded, function = dict(watch.live), entry_points(machine.module)[0]
        for inputs, outputs in case.data_sets():
            arguments = [*map(np.load, inputs)]
            case.assert_matches(machine.call(function, arguments), outputs)
            assert watch.live == loaded
            theirs = in_iree(machine.module, tmp_path, function, arguments, len(outputs))
            case.assert_matches(theirs, outputs)
    assert max(watch.widths) <= 8


def test_work_on_two_devices_is_ordered_across_them(tmp_path):
    x, expected = np.float32([1, 2, 3, 4]), [[4, 16, 36, 64]]
    with watched(TWO_DEVICES, devices=2) as (machine, watch):
        np.testing.assert_array_equal(machine.call("main", [x]), expected)
    assert [dispatch.device for dispatch in watch.dispatches] == [0, 1]
    assert len(watch.called("hal.fence.await")) == 1
    # With local-task, IREE 3.14 now and then crashes as it exits: see docs/iree-compatibility.md.
    theirs = in_iree(machine.module, tmp_path, "main", [x], 1, devices=["local-sync"] * 2)
    np.testing.assert_array_equal(theirs, expected)


def test_a_missing_device_is_named():
    with pytest.raises(Trap, match="needs 2 devices: a, b"):
        run(TWO_DEVICES, ONES)


@pytest.mark.parametrize(
    ("size", "lengths", "recordings"), [(4, (4, 4, 4), 0), ("?", (4, 4, 0, 7, 7), 3)]
)
def test_commands_are_recorded_again_only_for_new_dimensions(size, lengths, recordings):
    type = f"tensor<{size}xf32>"
    text = f"""func.func @main(%x: {type}) -> {type} {{
      %r = arith.addf %x, %x : {type}
      return %r : {type} }}"""
    with watched(text) as (machine, watch):
        machine.initialize()
        watch.calls.clear()
        for number, length in enumerate(lengths):
            x = np.arange(length, dtype=np.float32) + number
            np.testing.assert_array_equal(machine.call("main", [x])[0], 2 * x)
    assert len(watch.called("hal.command_buffer.create")) == recordings


def test_initializers_run_in_order_and_may_call_functions():
    text = """
    util.global private @first = dense<[1.0, 2.0]> : tensor<2xf32>
    util.global private @second : tensor<2xf32>
    util.global private mutable @count = 40 : i64
    func.func @twice(%x: tensor<2xf32>) -> tensor<2xf32> attributes {noinline} {
      %r = arith.addf %x, %x : tensor<2xf32>
      return %r : tensor<2xf32>
    }
    util.initializer {
      %x = util.global.load @first : tensor<2xf32>
      %y = func.call @twice(%x) : (tensor<2xf32>) -> tensor<2xf32>
      util.global.store %y, @second : tensor<2xf32>
      util.return
    }
    func.func @main() -> (tensor<2xf32>, i64) {
      %x = util.global.load @second : tensor<2xf32>
      %n = util.global.load @count : i64
      %one = arith.constant 1 : i64
      %next = arith.addi %n, %one : i64
      util.global.store %next, @count : i64
      return %x, %next : tensor<2xf32>, i64
    }"""
    with watched(text) as (machine, _):
        for count in (41, 42):
            second, calls = machine.call("main")
            assert (second.tolist(), calls) == ([2, 4], count)
        assert machine.call("twice", [second])[0].tolist() == [4, 8]


def test_a_loop_that_updates_in_place_waits_for_earlier_readers():
    t = "tensor<4xf32>"
    text = f"""
    func.func private @same(%x: {t}) -> {t} attributes {{noinline}} {{ return %x : {t} }}
    func.func @main(%x: {t}, %one: tensor<1xf32>, %n: index) -> ({t}, {t}, {t}) {{
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
      %first = arith.addf %x, %x : {t}
      %v0 = util.optimization_barrier %first : {t}
      %other = arith.negf %x : {t}
      %a = func.call @same(%other) : ({t}) -> {t}
      %reader = arith.mulf %v0, %v0 : {t}
      %b = func.call @same(%reader) : ({t}) -> {t}
      %c = scf.for %i = %c0 to %n step %c1 iter_args(%v = %v0) -> {t} {{
        %u = tensor.insert_slice %one into %v[1] [1] [1] : tensor<1xf32> into {t}
        scf.yield %u : {t}
      }}
      return %a, %b, %c : {t}, {t}, {t}
    }}"""
    with watched(text) as (machine, watch):
        results = machine.call("main", [ONES, np.float32([9]), 2])
    np.testing.assert_array_equal(results, [-ONES, 4 * ONES, [2, 9, 2, 2]])
    assert not watch.called("hal.command_buffer.copy_buffer")


def test_recursion_empty_tensors_and_results_that_are_not_computed(tmp_path):
    t = "tensor<?xf32>"
    text = f"""
    func.func private @double(%x: {t}, %n: i32) -> {t} {{
      %zero = arith.constant 0 : i32  %one = arith.constant 1 : i32
      %is_done = arith.cmpi eq, %n, %zero : i32
      cf.cond_br %is_done, ^done(%x : {t}), ^more
    ^more:
      %y = arith.addf %x, %x : {t}
      %less = arith.subi %n, %one : i32
      %z = func.call @double(%y, %less) : ({t}, i32) -> {t}
      cf.br ^done(%z : {t})
    ^done(%r: {t}):
      return %r : {t}
    }}
    func.func @main(%x: {t}, %n: i32) -> ({t}, {t}, {t}, tensor<2xf32>, tensor<0xf32>) {{
      %r = func.call @double(%x, %n) : ({t}, i32) -> {t}
      %pair = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
      %none = arith.constant dense<> : tensor<0xf32>
      return %r, %r, %x, %pair, %none : {t}, {t}, {t}, tensor<2xf32>, tensor<0xf32>
    }}"""
    with watched(text) as (machine, _):
        for x in (ONES, ONES[:0]):
            expected = [each.tolist() for each in (8 * x, 8 * x, x)] + [[1, 2], []]
            assert [each.tolist() for each in machine.call("main", [x, 3])] == expected
            theirs = in_iree(machine.module, tmp_path, "main", [x, 3], 5)
            assert [each.tolist() for each in theirs] == expected
