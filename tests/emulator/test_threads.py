"""What threads do apart and together, in kernels that are written by hand."""

import numpy as np
import pytest

from irscope.emulator import Emulator, Fault, Observer, OutOfSteps, UnsupportedOp, emulate
from tests.emulator.emulating import kernel_of, launch_on, output_of

THREADS = np.arange(64)
SHARED = "memref<64xi32, #gpu.address_space<workgroup>>"
NUMBERS = "\n".join(f"%c{n} = arith.constant {n} : i32" for n in (0, 1, 2, 3, 8, 32))
STORE = "memref.store %r, %out[%t] : memref<64xi32>"


class Log(Observer):
    def __init__(self):
        self.accesses, self.barriers, self.waits = [], [], []

    def accessed(self, access):
        self.accesses.append(access)

    def barrier(self, op, mask, orders_shared_memory):
        self.barriers.append((np.flatnonzero(mask).tolist(), orders_shared_memory))

    def waited(self, op, mask, finished):
        self.waits.append([access for access, _ in finished])


def test_a_value_keeps_what_it_was_when_its_thread_left_the_loop():
    body = f"""{NUMBERS}
      cf.br ^loop(%c0 : i32)
    ^loop(%n: i32):
      %at = arith.index_cast %n : i32 to index
      %r = memref.load %in[%at] : memref<64xi32>
      %more = arith.cmpi slt, %n, %id : i32
      %next = arith.addi %n, %c1 : i32
      cf.cond_br %more, ^loop(%next : i32), ^end
    ^end:
      gpu.barrier
      {STORE}"""
    given, log = (THREADS**2).astype("i4"), Log()
    assert (output_of(kernel_of(body), given, log) == given).all()
    assert log.barriers == [(list(THREADS), True)]


def test_threads_that_skip_the_end_of_a_loop_wait_for_the_others():
    body = f"""{NUMBERS}
      cf.br ^loop(%c0 : i32)
    ^loop(%n: i32):
      gpu.barrier memfence []
      %more = arith.cmpi slt, %n, %c2 : i32
      cf.cond_br %more, ^body, ^end
    ^body:
      %next = arith.addi %n, %c1 : i32
      %few = arith.cmpi slt, %id, %c3 : i32
      cf.cond_br %few, ^rest, ^loop(%next : i32)
    ^rest:
      gpu.barrier
      cf.br ^loop(%next : i32)
    ^end:"""
    output_of(kernel_of(body), observer=(log := Log()))
    every, few = (list(THREADS), False), ([0, 1, 2], True)
    assert log.barriers == [every, few, every, few, every]


def test_structured_loops_of_each_threads_own_length():
    body = f"""{NUMBERS}
      %start = arith.addi %id, %c1 : i32
      %last, %r = scf.while (%n = %start, %steps = %c0) : (i32, i32) -> (i32, i32) {{
        %more = arith.cmpi ne, %n, %c1 : i32
        scf.condition(%more) %n, %steps : i32, i32
      }} do {{
      ^bb0(%n: i32, %steps: i32):
        %odd = arith.trunci %n : i32 to i1
        %next = scf.if %odd -> (i32) {{
          %sum = scf.for %i = %c0 to %n step %c1 iter_args(%so_far = %c1) -> (i32) : i32 {{
            %new = arith.addi %so_far, %c1 : i32
            scf.yield %new : i32
          }}
          scf.yield %sum : i32
        }} else {{
          %half = arith.divui %n, %c2 : i32
          scf.yield %half : i32
        }}
        %counted = arith.addi %steps, %c1 : i32
        scf.yield %next, %counted : i32, i32
      }}
      {STORE}"""

    def steps(n):
        return 0 if n == 1 else 1 + steps(n + 1 if n % 2 else n // 2)

    assert output_of(kernel_of(body)).tolist() == [steps(n + 1) for n in THREADS]


ROWS = THREADS.reshape(4, 16)
COLUMNS, DPP = ROWS % 16, "%r = amdgpu.dpp %c8 %id"
EXCHANGES = {
    "%r, %ok = gpu.shuffle down %id, %c3, %c8 : i32": np.where(ROWS % 8 < 5, ROWS + 3, ROWS),
    "%r, %ok = gpu.shuffle idx %id, %c3, %c32 : i32": np.repeat([3, 35], 32),
    "%r = gpu.subgroup_reduce add %id cluster(size = 4, stride = 16) : (i32) -> i32": np.tile(
        ROWS.sum(0), 4
    ),
    f"{DPP} row_shr(2 : i32) : i32": np.where(COLUMNS < 2, 8, ROWS - 2),
    f"{DPP} row_shl(2 : i32) {{bound_ctrl = true}} : i32": np.where(COLUMNS < 14, ROWS + 2, 0),
    f"{DPP} row_ror(3 : i32) : i32": np.roll(ROWS, 3, 1),
    f"{DPP} row_bcast_15(unit) row_mask(10) : i32": np.repeat([8, 15, 8, 47], 16),
    "%r = amdgpu.swizzle_bitmode %id 31 0 16 : i32": ROWS[[1, 0, 3, 2]],
    "%r = memref.atomic_rmw addi %id, %in[%c0] : (i32, memref<64xi32>) -> i32": np.cumsum(THREADS)
    - THREADS,
}


@pytest.mark.parametrize(("op", "expected"), EXCHANGES.items())
def test_what_a_thread_learns_of_the_others(op, expected):
    found = output_of(kernel_of(f"{NUMBERS}\n{op}\n{STORE}", subgroup=64))
    assert found.tolist() == expected.ravel().tolist()


@pytest.mark.parametrize("unfinished", [0, 1])
def test_a_copy_lands_when_it_is_waited_for(unfinished):
    body = f"""
      %shared = memref.alloc() : {SHARED}
      %copy = nvgpu.device_async_copy %in[%t], %shared[%t], 1 : memref<64xi32> to {SHARED}
      %group = nvgpu.device_async_create_group %copy
      nvgpu.device_async_wait %group {{numGroups = {unfinished} : i32}}
      %r = memref.load %shared[%t] : {SHARED}
      {STORE}"""
    found = output_of(kernel_of(body), observer=(log := Log()))
    (write,) = (each for each in log.accesses if each.is_async)
    assert (write.kind, write.view.buffer.name) == ("write", "shared0")
    assert write.addresses.ravel().tolist() == (4 * THREADS).tolist()
    assert log.waits == [[] if unfinished else [write]]
    assert (found == (-1 if unfinished else THREADS)).all()


PAST_THE_END = """
  %one = arith.constant 1 : index
  %next = arith.addi %t, %one : index
  %r = memref.load %source[%next] : memref<64xi32>
  memref.store %r, %target[%next] : memref<64xi32>"""


def with_views(cast):
    pairs = ("source", "in"), ("target", "out")
    views = (f"%{a} = {cast} %{b} : memref<64xi32> to memref<64xi32>" for a, b in pairs)
    return kernel_of("\n".join([*views, PAST_THE_END]))


def test_a_stray_write_fails_or_is_told_to_the_observer():
    with pytest.raises(Fault, match="byte 256 of binding1"):
        output_of(with_views("memref.cast"))
    output_of(with_views("memref.cast"), observer=(log := Log()))
    assert [np.flatnonzero(each.outside).tolist() for each in log.accesses] == [[63], [63]]


def test_amds_range_check_drops_what_is_outside():
    found = output_of(with_views("amdgpu.fat_raw_buffer_cast"), observer=(log := Log()))
    assert (found == THREADS).all() and not any(each.outside.any() for each in log.accesses)


def test_shared_memory_is_each_workgroups_own():
    kernel = kernel_of(f"""
      %shared = memref.alloc() : {SHARED}
      %group = hal.interface.workgroup.id[1] : index
      %sum = arith.addi %group, %t : index
      %r = arith.index_cast %sum : index to i32
      memref.store %r, %shared[%t] : {SHARED}""")
    emulator = Emulator(kernel, launch_on(THREADS, THREADS), [(0, 5, 0), (0, 700, 0)])
    emulator.run()
    (view,) = emulator.views.values()
    assert (emulator.contents(view, 0) == 5 + THREADS).all()
    assert (emulator.contents(view, 1) == 700 + THREADS).all()


def test_an_endless_kernel_stops_at_its_budget():
    kernel = kernel_of("cf.br ^again\n^again:\ncf.br ^again\n^never:")
    with pytest.raises(OutOfSteps, match="1,000 ops"):
        Emulator(kernel, launch_on(THREADS, THREADS), max_ops=1000).run()


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("%r = rocdl.new_op %id : i32", "rocdl.new_op"),
        ("%r = tensor.empty() : tensor<4xf32>", "tensor.empty"),
        ("%r = amdgpu.dpp %id %id new_control(unit) : i32", "amdgpu.dpp"),
    ],
)
def test_an_op_that_is_lacking_is_named(line, name):
    with pytest.raises(UnsupportedOp) as raised:
        output_of(kernel_of(line))
    assert raised.value.name == name


def test_a_loop_over_workgroups_is_dealt_to_those_of_the_launch():
    kernel = kernel_of(
        """
        scf.forall (%i) = (1) to (64) step (2) {
          %old = memref.load %out[%i] : memref<1xi32>
          %given = memref.load %in[%i] : memref<1xi32>
          %r = arith.addi %old, %given : i32
          memref.store %r, %out[%i] : memref<1xi32>
        } {mapping = [#iree_codegen.workgroup_mapping<x>]}""",
        threads=1,
    )
    made = np.zeros(64, "i4")
    emulate(kernel, launch_on(THREADS.astype("i4"), made, grid=(3, 2, 1)))
    assert (made == THREADS % 2 * THREADS).all()
