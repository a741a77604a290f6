"""Whatever the planner chooses for a shape and a processor, the kernel computes what NumPy does."""

import platform

import numpy as np
import pytest

from irscope.compiler.kernels.attributes import LoopSchedule, Tiled
from irscope.compiler.kernels.passes.scheduling import PlanSchedules
from irscope.compiler.kernels.structure import fused_ops_of, kernels_of
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import PassManager
from irscope.compiler.pipeline import compile_source
from irscope.ir.dialects import flow, memref, scf, vector
from irscope.support.errors import CompileError
from irscope.targets import find_target
from tests.compiler.kernels.programs import Program
from tests.support import run

PRODUCT = "%p = arith.mulf %a, %b : f32\n%r = arith.addf %p, %out : f32"
SUM = "%r = arith.addf %a, %out : f32"
ADD = "%r = arith.addf %a, %b : f32"
NARROWER = ["x86-64", "x86-64-v3"] if platform.machine() == "x86_64" else []


def dispatched(text):
    options = CompileOptions(find_target("host"), compile_to="flow")
    return [op.kernel for op in compile_source(text, "test.mlir", options).ir.walk(flow.Dispatch)]


def loop_schedules(text, word):
    """Those that are planned for the kernels with that word in their names."""
    options = CompileOptions(find_target("host"), compile_to="flow")
    module = compile_source(text, "test.mlir", options).ir
    PassManager().run(module, [PlanSchedules(options)], "kernels")
    kernels = (kernel for kernel in kernels_of(module) if word in kernel.name)
    return [LoopSchedule.of(fused.op) for kernel in kernels for fused in fused_ops_of(kernel)]


def drawn(seed, letters, choices=(1, 2, 3, 7, 16, 17, 32, 48, 50, 77, 130)):
    """Sizes, which of them are dynamic, a processor, and a maker of arrays."""
    random = np.random.default_rng(seed)
    sizes = {letter: int(random.choice(choices)) for letter in letters}
    dynamic = "".join(letter for letter in letters if random.random() < 0.25)
    target = find_target(str(random.choice(["host", "host", *NARROWER])))

    def array(axes):
        return random.standard_normal([sizes[axis] for axis in axes]).astype("f4")

    return sizes, dynamic, target, array


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "formula", ["mk,kn->mn", "mk,nk->mn", "km,kn->nm", "hmk,nhk->mhn", "mk,k->m", "mkl,lnk->mn"]
)
def test_contraction_with_epilogue(formula, seed):
    left, right, out = formula.replace("->", ",").split(",")
    summed = "".join(sorted(set(left + right) - set(out)))
    sizes, dynamic, target, array = drawn([seed, *formula.encode()], out + summed)
    a, b, bias = array(left) / 8, array(right), array(out[-1])
    program = Program(sizes, len(out), dynamic)
    factors = [(program.read(left, a), left), (program.read(right, b), right)]
    result = program.stage(out + summed, factors, out, PRODUCT, start=0.5)
    expected = np.einsum(formula, a.astype("f8"), b) + 0.5
    if seed % 2:
        added = [(result, out), (program.read(out[-1], bias), out[-1])]
        result, expected = program.stage(out, added, out, ADD), expected + bias
    program.check(result, expected.astype("f4"), target=target)


@pytest.mark.parametrize(("rows", "dynamic"), [(131, ""), (70, "m")])
def test_a_large_matrix_times_a_vector_is_read_in_streams_and_added_once(rows, dynamic):
    random = np.random.default_rng(0)
    matrix, x, y = (random.standard_normal(shape, "f4") for shape in [(rows, 500), 500, rows])
    size = "?" if dynamic else rows
    text = f"""func.func @main(%a: tensor<{size}x500xf32>, %x: tensor<500xf32>,
                               %y: tensor<{size}xf32>) -> tensor<{size}xf32> {{
      %negated = arith.negf %y : tensor<{size}xf32>
      %own = util.optimization_barrier %negated : tensor<{size}xf32>
      %sum = linalg.matvec ins(%a, %x : tensor<{size}x500xf32>, tensor<500xf32>)
        outs(%own : tensor<{size}xf32>) -> tensor<{size}xf32>
      return %sum : tensor<{size}xf32>
    }}"""
    assert [each.spread for each in loop_schedules(text, "matvec")] == [0]
    (found,) = run(text, matrix, x, y)
    np.testing.assert_allclose(found, matrix.astype("f8") @ x - y, atol=1e-4)


@pytest.mark.parametrize(("vectors", "rows", "columns"), [(1, 128, 1029), (3, 36, 3001)])
def test_vectors_times_a_large_matrix_add_whole_rows(vectors, rows, columns):
    shapes = (vectors, rows), (rows, columns), (vectors, columns)
    x, matrix, y = (np.random.default_rng(0).standard_normal(shape, "f4") for shape in shapes)
    left, right, out = (f"tensor<{height}x{width}xf32>" for height, width in shapes)
    text = f"""func.func @main(%x: {left}, %a: {right}, %y: {out}) -> {out} {{
      %sum = linalg.matmul ins(%x, %a : {left}, {right}) outs(%y : {out}) -> {out}
      return %sum : {out}
    }}"""
    schedule = loop_schedules(text, "mat")[0]
    assert schedule.spread == len(schedule.unroll) - 1
    (found,) = run(text, x, matrix, y)
    np.testing.assert_allclose(found, x.astype("f8") @ matrix + y, atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_transpose_and_broadcast(seed):
    sizes, dynamic, target, array = drawn(seed, "ijk")
    axes = ["ikj", "kji", "jik", "ijk"][seed % 4]
    x, y = array(axes), array("j")
    program = Program(sizes, 3, dynamic)
    result = program.stage(
        "ijk", [(program.read(axes, x), axes), (program.read("j", y), "j")], "ijk", ADD
    )
    program.check(result, np.einsum(f"{axes}->ijk", x) + y[:, None], target=target)


@pytest.mark.parametrize("seed", range(10))
def test_sum(seed):
    sizes, dynamic, target, array = drawn(100 + seed, "ijk")
    kept = ["ij", "jk", "i", "k", ""][seed % 5]
    x = array("ijk") / 16
    program = Program(sizes, len(kept), dynamic)
    loops = kept + "".join(loop for loop in "ijk" if loop not in kept)
    result = program.stage(loops, [(program.read("ijk", x), "ijk")], kept, SUM, start=1.0)
    expected = np.einsum(f"ijk->{kept}", x.astype("f8")) + 1
    program.check(result, np.asarray(expected, "f4"), target=target)


def softmax(sizes, dynamic, axes, x):
    program = Program(sizes, 1, dynamic)
    scores = program.read(axes, x)
    top = program.stage("ij", [(scores, axes)], "i", "%r = arith.maximumf %a, %out : f32", -1.0e30)
    body = "%d = arith.subf %a, %b : f32\n%r = math.exp %d : f32"
    powers = program.stage("ij", [(scores, axes), (top, "i")], "ij", body)
    total = program.stage("ij", [(powers, "ij")], "i", SUM, start=0.0)
    body = "%r = arith.divf %a, %b : f32"
    result = program.stage("ij", [(powers, "ij"), (total, "i")], "ij", body)
    expected = np.exp(np.einsum(f"{axes}->ij", x))
    return program, result, expected / expected.sum(1, keepdims=True)


@pytest.mark.parametrize("seed", range(10))
def test_softmax(seed):
    sizes, dynamic, target, array = drawn(200 + seed, "ij")
    axes = "ji" if seed % 3 == 0 else "ij"
    program, result, expected = softmax(sizes, dynamic, axes, array(axes))
    skipped = frozenset(["fuse-sibling-loops"] * (seed % 2))
    program.check(result, expected, target=target, skip_passes=skipped)


@pytest.mark.parametrize(("length", "dynamic"), [(300, "j"), (9000, "")])
def test_temporary_that_the_stack_cannot_hold_moves_to_a_transient(length, dynamic):
    x = np.random.default_rng(0).standard_normal((5, length)).astype("f4")
    program, result, expected = softmax({"i": 5, "j": length}, dynamic, "ij", x)
    assert program.check(result, expected).scratch_bytes is not None


def test_temporary_of_an_indivisible_tile_is_bounded_by_the_tile():
    x = np.random.default_rng(0).standard_normal((77, 64)).astype("f4")
    program, result, expected = softmax({"i": 77, "j": 64}, "", "ij", x)
    kernel = program.check(result, expected, tiles=(("*", (8,)),))
    assert sorted(op.buffer.type.shape for op in kernel.walk(memref.Alloca)) == [(8,), (8,), (512,)]
    assert all(op.block is kernel.body for op in kernel.walk(memref.Alloca))

    skipped = frozenset(["bound-stack-allocations"])
    with pytest.raises(CompileError, match="known only at run time") as refusal:
        program.check(result, expected, tiles=(("*", (8,)),), skip_passes=skipped)
    assert refusal.value.rule == "unbounded-stack-allocation"


@pytest.mark.parametrize("tile", [(5, 7, 3), (64, 64, 16), (1, 1000, 1000)])
def test_forced_tile(tile):
    sizes, _, _, array = drawn(1, "mnk", choices=(37, 50, 70))
    a, b = array("mk"), array("nk")
    program = Program(sizes, 2)
    factors = [(program.read("mk", a), "mk"), (program.read("nk", b), "nk")]
    result = program.stage("mnk", factors, "mn", PRODUCT, start=0.0)
    kernel = program.check(result, a @ b.T, tiles=(("*", tile),))
    assert f"tile = [{tile[0]}, {tile[1]}]" in kernel.schedule.parameters


@pytest.mark.parametrize("seed", range(6))
def test_convolution(seed):
    sizes, _, target, array = drawn(300 + seed, "fhwc", choices=(1, 3, 7, 14, 16, 32))
    step = 1 + seed % 2
    sizes |= {"y": 3, "x": 3, "H": sizes["h"] * step + 2, "W": sizes["w"] * step + 2}
    image, filters, bias = array("cHW"), array("fcyx") / 4, array("f")
    program = Program(sizes, 3)
    factors = [
        (program.read("cHW", image), f"c, h * {step} + y, w * {step} + x"),
        (program.read("fcyx", filters), "fcyx"),
    ]
    sums = program.stage("fhwcyx", factors, "fhw", PRODUCT, start=0.0)
    result = program.stage("fhw", [(sums, "fhw"), (program.read("f", bias), "f")], "fhw", ADD)
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), (1, 2))
    windows = windows[:, ::step, ::step][:, : sizes["h"], : sizes["w"]]
    expected = np.einsum("chwyx,fcyx->fhw", windows, filters) + bias[:, None, None]
    program.check(result, expected, target=target)


@pytest.mark.parametrize("seed", range(6))
def test_padded_gather(seed):
    """Rows by number, with two columns of zeros before them."""
    sizes, dynamic, target, array = drawn(400 + seed, "ivw")
    sizes["j"] = sizes["w"] + 2
    table, rows = array("vw"), np.random.default_rng(seed).integers(0, sizes["v"], sizes["i"])
    program = Program(sizes, 2, dynamic)
    source = program.read("vw", table)
    body = f"""
        %row = arith.index_cast %a : i64 to index
        %at = linalg.index 1 : index
        %two = arith.constant 2 : index
        %column = arith.subi %at, %two : index
        %inside = arith.cmpi sge, %at, %two : index
        %r = scf.if %inside -> f32 {{
          %found = tensor.extract {source}[%row, %column] : {program.types[source]}
          scf.yield %found : f32
        }} else {{
          %zero = arith.constant 0.0 : f32
          scf.yield %zero : f32
        }}"""
    result = program.stage("ij", [(program.read("i", rows, "i64"), "i")], "ij", body)
    program.check(result, np.pad(table[rows], ((0, 0), (2, 0))), target=target)


def test_lanes_past_the_end_do_not_divide_by_zero():
    a, b = np.arange(100, 119, dtype="i4"), np.arange(1, 20, dtype="i4")
    program = Program({"i": 19}, 1, "i")
    inputs = [(program.read("i", each, "i32"), "i") for each in (a, b)]
    result = program.stage("i", inputs, "i", "%r = arith.divsi %a, %b : i32", element="i32")
    program.check(result, a // b)


@pytest.mark.parametrize("dynamic", ["", "k"])
def test_empty_sum_is_its_start(dynamic):
    program = Program({"i": 3, "k": 0}, 1, dynamic)
    result = program.stage(
        "ik", [(program.read("ik", np.zeros((3, 0), "f4")), "ik")], "i", SUM, 2.0
    )
    program.check(result, np.full(3, 2, "f4"))


@pytest.mark.skipif(not NARROWER, reason="names an x86 processor")
@pytest.mark.parametrize(("columns", "dynamic"), [(197, ""), (100, "n"), (9, "n")])
def test_ragged_columns_are_peeled_where_masks_take_vector_registers(columns, dynamic):
    random = np.random.default_rng(columns)
    a, b = (random.standard_normal(shape).astype("f4") for shape in [(48, 20), (20, columns)])
    program = Program({"m": 48, "k": 20, "n": columns}, 2, dynamic)
    factors = [(program.read("mk", a), "mk"), (program.read("kn", b), "kn")]
    result = program.stage("mnk", factors, "mn", PRODUCT, start=0.0)
    kernel = program.check(result, a @ b, target=find_target("x86-64-v3"))
    sums = [loop for loop in kernel.walk(scf.For) if loop.results]
    assert sorted(len(loop.walk(vector.MaskedLoad)) for loop in sums) == [0, 1]


@pytest.mark.skipif(not NARROWER, reason="names an x86 processor")
def test_a_ragged_row_ends_in_an_overlapping_vector():
    x, y = np.arange(5 * 19, dtype="f4").reshape(5, 19), np.arange(19, dtype="f4")
    program = Program({"i": 5, "j": 19}, 2)
    inputs = [(program.read("ij", x), "ij"), (program.read("j", y), "j")]
    result = program.stage("ij", inputs, "ij", ADD)
    kernel = program.check(result, x + y, target=find_target("x86-64-v3"))
    assert not kernel.walk(vector.MaskedStore)


def test_an_operand_whose_rows_would_evict_each_other_is_packed():
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype("f4") / 8 for shape in [(97, 600), (600, 256)])
    program = Program({"m": 97, "k": 600, "n": 256}, 2)
    factors = [(program.read("mk", a), "mk"), (program.read("kn", b), "kn")]
    result = program.stage("mnk", factors, "mn", PRODUCT, start=0.0)
    assert program.check(result, a @ b).walk(memref.Alloca)


def test_a_long_signal_is_gone_through_once():
    random = np.random.default_rng(0)
    signal, filters = (random.standard_normal(s).astype("f4") for s in [(32, 60_001), (32, 3, 64)])
    program = Program({"f": 64, "w": 20_000, "c": 32, "x": 3, "W": 60_001}, 2)
    factors = [(program.read("cW", signal), "c, w * 3 + x"), (program.read("cxf", filters), "cxf")]
    result = program.stage("fwcx", factors, "fw", PRODUCT, start=0.0)
    expected = np.tensordot(filters, signal[:, :-1].reshape(32, -1, 3), [(0, 1), (0, 2)])
    assert Tiled.of(program.check(result, expected)).slowest == 1


@pytest.mark.parametrize("target", ["host", *NARROWER])
@pytest.mark.parametrize("name", ["maximumf", "minimumf"])
def test_extremes_keep_nan_and_order_the_zeros(name, target):
    ordered = np.array([-np.inf, -3, -1e-40, -0.0, 0.0, 1e-40, 2, np.inf, np.nan], "f4")
    first, second = np.indices((9, 9)).reshape(2, -1)
    text = f"""func.func @main(%a: tensor<81xf32>, %b: tensor<81xf32>) -> tensor<81xf32> {{
      %r = arith.{name} %a, %b : tensor<81xf32>
      return %r : tensor<81xf32>
    }}"""
    (found,) = run(text, ordered[first], ordered[second], target=find_target(target))
    larger, smaller = np.maximum(first, second), np.minimum(first, second)
    expected = ordered[np.where((larger == 8) | (name == "maximumf"), larger, smaller)]
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[larger < 8]), np.signbit(expected[larger < 8]))


@pytest.mark.parametrize("seed", range(8))
def test_matmuls_of_small_integers(seed):
    random = np.random.default_rng(seed)
    m, n, k = (int(random.choice(x)) for x in [(1, 7, 33), (5, 16, 50, 77), (2, 9, 64, 130)])
    a, b = (
        random.choice([np.iinfo(type).min, np.iinfo(type).max, 3, 100], shape).astype(type)
        for type, shape in zip(random.choice(["i1", "u1", "i2"], 2), [(m, k), (k, n)])
    )
    stored, axes = (b.T.copy(), "n, k") if seed % 4 == 1 else (b, "k, n")
    left, right = (f"i{8 * x.itemsize}" for x in (a, b))
    casts = ["extui" if x.dtype.kind == "u" else "extsi" for x in (a, b)]
    types = f"tensor<{m}x{k}x{left}>", f"tensor<{'x'.join(map(str, stored.shape))}x{right}>"
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in ("m, k", axes, "m, n"))
    made = f"tensor<{m}x{n}xi32>"
    text = f"""func.func @main(%a: {types[0]}, %given: {types[1]}) -> {made} {{
      %held = arith.constant dense<"0x{stored.tobytes().hex()}"> : {types[1]}
      %zeros = arith.constant dense<0> : {made}
      %r = linalg.generic {{indexing_maps = [{maps}],
          iterator_types = ["parallel", "parallel", "reduction"]}}
          ins(%a, {"%given" if seed % 2 else "%held"} : {", ".join(types)}) outs(%zeros : {made}) {{
      ^bb0(%x: {left}, %y: {right}, %total: i32):
        %wide_x = arith.{casts[0]} %x : {left} to i32
        %wide_y = arith.{casts[1]} %y : {right} to i32
        %product = arith.muli %wide_x, %wide_y : i32
        %sum = arith.addi %total, %product : i32
        linalg.yield %sum : i32
      }} -> {made}
      return %r : {made}
    }}"""
    target = find_target(str(random.choice(["host", *NARROWER])))
    (found,) = run(text, *(x.view(f"i{x.itemsize}") for x in (a, stored)), target=target)
    np.testing.assert_array_equal(found, a.astype("i4") @ b.astype("i4"))


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("matmul_transpose_b", [(300, 608), (768, 608)]),
        ("batch_matmul", [(2, 999, 64), (2, 64, 1051)]),
    ],
)
def test_a_large_operand_is_packed_by_a_dispatch_of_its_own(name, shapes):
    a, b = (np.random.default_rng(0).standard_normal(shape).astype("f4") for shape in shapes)
    expected = a @ (b.T if "transpose" in name else b)
    left, right, made = (f"tensor<{'x'.join(map(str, x.shape))}xf32>" for x in (a, b, expected))
    text = f"""func.func @main(%a: {left}, %b: {right}) -> {made} {{
      %zeros = arith.constant dense<0.0> : {made}
      %r = linalg.{name} ins(%a, %b : {left}, {right}) outs(%zeros : {made}) -> {made}
      return %r : {made}
    }}"""
    assert dispatched(text)[0].startswith("main_dispatch_0_pack_")
    np.testing.assert_allclose(run(text, a, b)[0], expected, 1e-3, 1e-3)


def test_halves_are_widened_once_for_a_matmul_with_weights():
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype("f2") for shape in [(9, 20), (20, 70)])
    text = f"""func.func @main(%a: tensor<9x20xf16>) -> tensor<9x70xf32> {{
      %b = arith.constant dense<"0x{b.tobytes().hex()}"> : tensor<20x70xf16>
      %zeros = arith.constant dense<0.0> : tensor<9x70xf32>
      %r = linalg.matmul ins(%a, %b : tensor<9x20xf16>, tensor<20x70xf16>)
          outs(%zeros : tensor<9x70xf32>) -> tensor<9x70xf32>
      return %r : tensor<9x70xf32>
    }}"""
    assert dispatched(text)[0] == "main_dispatch_0_elementwise_9x20_f32"
    np.testing.assert_allclose(run(text, a)[0], a.astype("f8") @ b, 1e-5, 1e-5)
