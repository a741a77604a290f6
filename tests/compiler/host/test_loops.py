"""Counted loops, which `batch-iterations` submits many iterations at a time."""

import numpy as np
import pytest

from irscope.compiler.flow.loops import batching
from irscope.targets import find_target
from irscope.vm.status import Trap
from tests.compiler.host.watching import in_iree, watched
from tests.emulator.emulating import emulated
from tests.support import load, run, slow_unless

ROWS = np.random.default_rng(0).integers(-4, 5, (50, 4)).astype(np.float32)
ONES = np.ones(4, np.float32)

SUM = """
func.func @main(%rows: tensor<?x?xf32>, %x: tensor<?xf32>, %scale: f32, %from: i32, %to: i32,
    %step: i32) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %scales = tensor.splat %scale[%size] : tensor<?xf32>
  %last = scf.for %n = %from to %to step %step iter_args(%sum = %x) -> tensor<?xf32> : i32 {
    %i = arith.index_cast %n : i32 to index
    %row = tensor.extract_slice %rows[%i, 0] [1, %size] [1, 1] : tensor<?x?xf32> to tensor<?xf32>
    %scaled = arith.mulf %sum, %scales : tensor<?xf32>
    %next = arith.addf %scaled, %row : tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  return %last : tensor<?xf32>
}
"""
LOOP = """
!t = tensor<4xf32>
!rows = tensor<50x4xf32>
func.func @main(%rows: !rows, %x: !t) -> (!rows, !t, !t) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c37 = arith.constant 37 : index
  %last:3 = scf.for %i = %c0 to %c37 step %c1 iter_args(%m = %rows, %a = %x, %b = %x)
      -> (!rows, !t, !t) {{
    {body}
  }}
  return %last#0, %last#1, %last#2 : !rows, !t, !t
}}
"""
CASES = {}
"""For each name: a loop's body, one iteration of it in NumPy, and whether it is batched."""


def case(body, is_batched=True):
    return lambda step: CASES.setdefault(step.__name__, (body, step, is_batched))


@case("""
    %row = tensor.extract_slice %m[%i, 0] [1, 4] [1, 1] : !rows to !t
    %c = arith.subf %row, %a : !t
    %j = arith.addi %i, %c1 : index
    %n = tensor.insert_slice %c into %m[%j, 0] [1, 4] [1, 1] : !t into !rows
    scf.yield %n, %b, %c : !rows, !t, !t""")
def update_in_place_and_swap(i, m, a, b):
    m[i + 1] = m[i] - a
    return m, b, m[i + 1].copy()


@case("""
    %factor = arith.constant 6364136223846793005 : index
    %c60 = arith.constant 60 : index
    %wide = arith.muli %i, %factor : index
    %j = arith.shrui %wide, %c60 : index
    %bits = arith.index_castui %j : index to i32
    %number = arith.sitofp %bits : i32 to f32
    %numbers = tensor.splat %number : !t
    %c = arith.addf %a, %numbers : !t
    scf.yield %m, %c, %b : !rows, !t, !t""")
def an_index_of_64_bits(i, m, a, b):
    return m, a + (i * 6364136223846793005 % 2**64 >> 60), b


@case("""
    %number = tensor.extract %rows[%i, %c1] : !rows
    %first = tensor.extract %a[%c0] : !t
    %difference = arith.subf %number, %first : f32
    %numbers = tensor.splat %difference : !t
    %c = arith.addf %b, %numbers : !t
    scf.yield %m, %c, %b : !rows, !t, !t""")
def elements_that_the_host_would_read(i, m, a, b):
    return m, b + m[i, 1] - a[0], b


@case("""
    %top = tensor.extract_slice %rows[0, 0] [8, 4] [1, 1] : !rows to tensor<8x4xf32>
    %j = arith.subi %c37, %i : index
    %two = tensor.extract_slice %rows[%j, 0] [2, 4] [1, 1] : !rows to tensor<2x4xf32>
    %flat = tensor.collapse_shape %two [[0, 1]] : tensor<2x4xf32> into tensor<8xf32>
    %v = math.absf %flat : tensor<8xf32>
    %ones = arith.constant dense<1.0> : !t
    %product = linalg.vecmat ins(%v, %top : tensor<8xf32>, tensor<8x4xf32>) outs(%ones : !t) -> !t
    %c = arith.subf %product, %a : !t
    scf.yield %m, %c, %b : !rows, !t, !t""")
def a_matmul_of_each_input(i, m, a, b):
    return m, abs(m[37 - i : 39 - i]).ravel() @ m[:8] + 1 - a, b


@case("""
    %c3 = arith.constant 3 : index
    %c = scf.for %j = %c1 to %c3 step %c1 iter_args(%h = %a) -> !t {
      %k = arith.addi %i, %j : index
      %row = tensor.extract_slice %rows[%k, 0] [1, 4] [1, 1] : !rows to !t
      %next = arith.subf %row, %h : !t
      scf.yield %next : !t
    }
    scf.yield %m, %c, %b : !rows, !t, !t""")
def a_short_inner_loop(i, m, a, b):
    return m, m[i + 2] - (m[i + 1] - a), b


@case(
    """
    %bits = arith.index_cast %i : index to i32
    %number = arith.sitofp %bits : i32 to f32
    %numbers = tensor.splat %number : !t
    %c = arith.addf %a, %b : !t
    scf.yield %m, %c, %numbers : !rows, !t, !t""",
    False,
)
def a_tensor_that_the_host_fills(i, m, a, b):
    return m, a + b, i * ONES


@case(
    """
    %j = arith.addi %i, %c1 : index
    %top = tensor.extract_slice %rows[0, 0] [%j, 4] [1, 1] : !rows to tensor<?x4xf32>
    %c = linalg.reduce { arith.addf } ins(%top : tensor<?x4xf32>) outs(%a : !t) dimensions = [0]
    scf.yield %m, %c, %b : !rows, !t, !t""",
    False,
)
def a_size_that_grows(i, m, a, b):
    return m, a + m[: i + 1].sum(0), b


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    """They compile sooner."""
    monkeypatch.setattr(batching, "MAX_DISPATCHES", 16)


def submissions(watch):
    return len({dispatch.submission for dispatch in watch.dispatches})


def summed(rows, x, scale, *bounds):
    for i in range(*bounds):
        x = x * np.float32(scale) + rows[i, : len(x)]
    return x


@pytest.mark.parametrize("device", [slow_unless(d == "cpu", d) for d in ("cpu", "vulkan")])
@pytest.mark.parametrize("name", CASES)
def test_a_loop_computes_what_numpy_does(name, device):
    body, step, is_batched = CASES[name]
    expected = ROWS.copy(), ONES, ONES
    for i in range(37):
        expected = step(i, *expected)
    with watched(LOOP.format(body=body), device) as (machine, watch):
        for result, wanted in zip(machine.call("main", [ROWS, ONES]), expected, strict=True):
            np.testing.assert_array_equal(result, wanted)
    assert (submissions(watch) < 10) == is_batched
    assert not any("matvec" in dispatch.export.name for dispatch in watch.dispatches)


@pytest.mark.parametrize("device", ["cpu", "vulkan", "sm_80"])
def test_any_bounds_sizes_and_scalars_serve_in_turn(device):
    machine = emulated(SUM, find_target(device))[0] if device == "sm_80" else load(SUM, device)
    with machine:
        for size, *scalars in [
            (4, 1.0, 0, 50, 1),
            (4, -1.0, 0, 50, 1),
            (3, -1.0, 0, 50, 1),
            (3, -1.0, 3, 50, 2),
            (3, -1.0, 3, 50, 46),
            (4, 1.0, 7, -7, 1),
        ]:
            (result,) = machine.call("main", [ROWS, ONES[:size], *scalars])
            np.testing.assert_array_equal(result, summed(ROWS, ONES[:size], *scalars))


def test_batches_are_recorded_once_and_run_in_iree(tmp_path):
    arguments = [ROWS, ONES, -1.0, 1, 50, 1]
    with watched(SUM) as (machine, watch):
        machine.call("main", arguments)
        assert submissions(watch) == len([16, 16, 16, 1])
        watch.calls.clear()
        machine.call("main", arguments)
        assert not watch.called("hal.command_buffer.create")
        assert len(watch.called("hal.fence.await")) == 1
        (theirs,) = in_iree(machine.module, tmp_path, "main", arguments, 1)
    np.testing.assert_array_equal(theirs, summed(*arguments))


def test_a_check_names_the_first_index_out_of_bounds():
    with pytest.raises(Trap, match="index 50 against size 50") as failure:
        run(SUM, ROWS, ONES, 1.0, 0, 100, 1)
    assert failure.value.rule == "out-of-bounds"


def test_a_large_state_takes_no_more_memory(monkeypatch):
    monkeypatch.setattr(batching, "MAX_STATE_BYTES", 1000)
    rows, peaks = np.ones((20, 1024), np.float32), []
    for skipped in (), ("batch-iterations",):
        with load(SUM, skip_passes=frozenset(skipped)) as machine:
            assert (machine.call("main", [rows, rows[0], 1.0, 0, 20, 1])[0] == 21).all()
            peaks.append(machine.peak_bytes)
    assert peaks[0] - peaks[1] < rows[0].nbytes


def test_iterations_share_the_memory_of_their_temporaries():
    body = """
    %row = tensor.extract_slice %rows[%i, 0] [1, 4] [1, 1] : !rows to !t
    %blank = tensor.empty() : tensor<4x1000xf32>
    %wide = linalg.broadcast ins(%row : !t) outs(%blank : tensor<4x1000xf32>) dimensions = [1]
    %kept = util.optimization_barrier %wide : tensor<4x1000xf32>
    %c = linalg.reduce { arith.addf } ins(%kept : tensor<4x1000xf32>) outs(%a : !t) dimensions = [1]
    scf.yield %m, %c, %b : !rows, !t, !t"""
    with load(LOOP.format(body=body)) as machine:
        total = machine.call("main", [ROWS, ONES])[1]
        assert machine.peak_bytes < 2 * 16000
    np.testing.assert_array_equal(total, 1 + 1000 * ROWS[:37].sum(0))


def test_carried_tensors_may_trade_sizes():
    text = """!t = tensor<?xf32>
    func.func @main(%x: !t, %y: !t, %z: tensor<4xf32>) -> (!t, tensor<4xf32>) {
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
      %c17 = arith.constant 17 : index
      %r:3 = scf.for %i = %c0 to %c17 step %c1 iter_args(%a = %x, %b = %y, %sum = %z)
          -> (!t, !t, tensor<4xf32>) {
        %next = arith.addf %sum, %z : tensor<4xf32>
        scf.yield %b, %a, %next : !t, !t, tensor<4xf32>
      }
      return %r#0, %r#2 : !t, tensor<4xf32> }"""
    swapped, total = run(text, ROWS[0, :2], ROWS[1], ONES)
    np.testing.assert_array_equal([swapped, total], [ROWS[1], 18 * ONES])
