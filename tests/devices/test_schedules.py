"""Whatever is planned for a shape and a GPU, the kernel computes what NumPy does."""

import numpy as np
import pytest
from msgspec.structs import replace

from irscope.compiler.kernels.attributes import Blocked
from irscope.compiler.kernels.schedule import gpu_matmuls
from irscope.support.errors import IrscopeError
from irscope.targets import find_target
from tests.compiler.attention.programs import Sdpa, assert_close
from tests.devices import programs
from tests.devices.compiling import checked_module, kernels, machine, shared_bytes
from tests.devices.programs import Shapes
from tests.support import run

ONE_KERNEL = frozenset(["specialize-kernels"])


def sizes(text):
    """`m=3 n=?77`: the size of each letter, and which are dynamic."""
    pairs = [word.split("=") for word in text.split()]
    dynamic = "".join(letter for letter, size in pairs if "?" in size)
    return Shapes({letter: int(size.lstrip("?")) for letter, size in pairs}, dynamic)


@pytest.fixture
def check(device, tmp_path):
    def check(program, **options):
        """Gives the kernel with the most shared memory."""
        text, arguments, expected = program
        loaded = machine(text, device, tmp_path, **options)
        (found,) = loaded.call(None, arguments)
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5 * abs(expected).max())
        return max(kernels(loaded.module), key=shared_bytes)

    return check


CONTRACTIONS = [
    ("mk,kn->mn", "m=128 n=96 k=384", "f32"),
    ("mk,nk->mn", "m=77 n=130 k=50", "f32"),
    ("km,kn->nm", "m=36 n=68 k=260", "f32"),
    ("mk,kn->mn", "m=?65 n=?33 k=?17", "f32"),
    ("mk,nk->mn", "m=?1 n=24 k=?1", "f32"),
    ("hmk,nhk->mhn", "h=3 m=20 n=?9 k=32", "f32"),
    ("bmkl,lnk->bmn", "b=?2 m=6 n=10 k=?3 l=4", "f32"),
    ("mk,kn->mn", "m=200 n=136 k=200", "f16"),
    ("km,nk->mn", "m=48 n=40 k=96", "f16"),
    ("mk,nk->nm", "m=?37 n=22 k=?75", "f16"),
    ("mk,kn->mn", "m=32 n=34 k=130", "bf16"),
    ("mk,kn->mn", "m=40 n=24 k=72", "i8"),
    ("mk,nk->mn", "m=9 n=12 k=20", "i64"),
    ("mk,kn->mn", "m=33 n=16 k=40", "f64"),
]


@pytest.mark.parametrize(("formula", "shape", "element"), CONTRACTIONS)
def test_contraction(check, formula, shape, element):
    kernel = check(programs.contraction(sizes(shape), formula, element, with_bias=True))
    assert shared_bytes(kernel)


@pytest.mark.parametrize("shape", ["m=12 n=16 k=96", "m=?13 n=7 k=?41"])
def test_slices_and_copies(check, device, shape):
    program = programs.contraction(sizes(shape), "mk,kn->mn", with_bias=True)
    target = replace(device.target, is_software=False)
    assert "slices" in check(program, target=target, skip_passes=ONE_KERNEL).schedule


@pytest.mark.parametrize(("formula", "shape", "element"), CONTRACTIONS[7:11])
@pytest.mark.parametrize("target", ["sm_70", "sm_90", "ampere", "rdna3"])
def test_matrix_units_are_used_where_there_are_some(target, formula, shape, element, tmp_path):
    text, _, _ = programs.contraction(sizes(shape), formula, element, with_bias=True)
    (kernel,) = kernels(checked_module(text, find_target(target), tmp_path, skip_passes=ONE_KERNEL))
    has_them = target == "sm_90" or (target != "sm_70" and element == "f16")
    assert ("mma = true" in kernel.schedule) == has_them


LARGE = [("mk,kn->mn", "m=2048 n=2048 k=512", "f16"), ("km,nk->nm", "m=2000 n=1050 k=330", "bf16")]
LARGE += [
    ("mk,nk->mn", "m=?1999 n=2048 k=320", "f16"),
    ("km,kn->mn", "m=2040 n=2040 k=?333", "f16"),
]


@pytest.mark.parametrize(("formula", "shape", "element"), [*LARGE, (*LARGE[1][:2], "f32")])
def test_large_contraction(check, device, formula, shape, element):
    if device.target.is_software:
        pytest.skip("too slow without a GPU")
    check(programs.contraction(sizes(shape), formula, element, with_bias=True))


@pytest.mark.parametrize(("formula", "shape", "element"), LARGE[:2])
def test_hopper_multiplies_in_warpgroups(formula, shape, element, tmp_path):
    text, _, _ = programs.contraction(sizes(shape), formula, element, with_bias=True)
    (kernel,) = kernels(checked_module(text, find_target("sm_90"), tmp_path))
    assert "ptx.wgmma" in kernel.ir


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("target", ["sm_70", "sm_75", "sm_80", "sm_86"])
@pytest.mark.parametrize(("formula", "shape", "element"), LARGE[:2])
def test_code_for_an_older_gpu_runs_here(check, device, target, formula, shape, element):
    older = find_target(target)
    if target > device.target.architecture:
        pytest.skip("this GPU is older still")
    most = min(each.max_shared_memory_bytes for each in (older, device.target))
    program = programs.contraction(sizes(shape), formula, element, with_bias=True)
    check(program, target=replace(older, max_shared_memory_bytes=most))


@pytest.mark.parametrize("tile", [(128, 128, 8), (5, 7, 3), (48, 16, 32), (1, 100, 6)])
def test_forced_tile(check, tile):
    program = programs.contraction(sizes("m=140 n=72 k=44"), "mk,kn->mn", "f16")
    assert f"tile = {list(tile)}" in check(program, tiles=(("*", tile),)).schedule


@pytest.mark.parametrize("formula", ["mk,k->m", "km,k->m"])
def test_matrix_times_vector(check, formula):
    assert (
        "team" in check(programs.contraction(sizes("m=50 k=520"), formula, with_bias=True)).schedule
    )


@pytest.mark.parametrize(
    ("shape", "step", "element"),
    [
        ("n=2 c=5 H=12 W=14 f=20 y=3 x=3", 1, "f32"),
        ("n=?3 c=3 H=15 W=15 f=8 y=7 x=7", 2, "f32"),
        ("n=1 c=16 H=10 W=10 f=32 y=3 x=3", 1, "f16"),
    ],
)
def test_convolution(check, shape, step, element):
    assert shared_bytes(check(programs.convolution(sizes(shape), step, element)))


@pytest.mark.parametrize(
    ("shape", "kept", "element"),
    [
        ("i=7 j=3 k=1000", "ij", "f32"),
        ("i=300 j=5 k=?41", "jk", "f32"),
        ("i=?9 j=31 k=?13", "j", "i32"),
        ("i=40 j=50 k=60", "", "f32"),
        ("i=3 j=40 k=9", "i", "i64"),
        ("i=600 j=2 k=3", "ij", "f64"),
        ("i=3 j=1 k=?0", "i", "f32"),
    ],
)
def test_sum(check, shape, kept, element):
    check(programs.total(sizes(shape), "ijk", kept, element))


@pytest.mark.parametrize(
    "make",
    [
        lambda: programs.total(sizes("i=512 j=300"), "ij", ""),
        lambda: programs.total(sizes("i=?51 j=?30"), "ij", ""),
        lambda: programs.total(sizes("i=?0 j=300"), "ij", ""),
        lambda: programs.total(sizes("i=33000 j=70"), "ij", "j", "i32"),
        lambda: programs.contraction(sizes("m=20 n=12 k=9000"), "km,kn->mn", with_bias=True),
        lambda: programs.contraction(sizes("m=16 n=24 k=8192"), "mk,nk->mn", "f16"),
    ],
)
def test_few_long_sums_are_spread_by_a_first_dispatch(device, tmp_path, make):
    text, arguments, expected = make()
    loaded = machine(text, device, tmp_path)
    (found,) = loaded.call(None, arguments)
    np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())
    assert len([each for each in kernels(loaded.module) if "_for_" not in each.name]) == 2


@pytest.mark.parametrize(
    ("shape", "along"),
    [("i=301 j=128", "j"), ("i=?5 j=?77", "j"), ("i=90 j=21", "i"), ("i=2 j=20000", "j")],
)
@pytest.mark.parametrize("skipped", [(), ("fuse-sibling-loops",)])
def test_softmax(check, shape, along, skipped):
    check(programs.softmax(sizes(shape), "ij", along), skip_passes=frozenset(skipped))


@pytest.mark.parametrize("shape", ["i=?5 j=?77", "i=200 j=13000"])
def test_rows_that_shared_memory_cannot_hold_are_recomputed(check, shape):
    program = programs.softmax(sizes(shape), "ij", "j")
    assert "spilled" not in check(program).schedule
    assert "spilled" in check(program, skip_passes=frozenset(["recompute-long-rows"])).schedule


@pytest.mark.parametrize("shape", ["b=2 m=150 n=21 k=20", "b=?2 m=?150 n=?21 k=?20"])
def test_group_swizzle_and_epilogue_iterations_cover_each_tile_once(check, monkeypatch, shape):
    schedule = Blocked(
        (16, 8, 8),
        (8, 4),
        epilogue_iterations=4,
        unroll=2,
        prefetch=True,
        early=True,
        group_swizzle=4,
    )
    monkeypatch.setattr(gpu_matmuls, "ranked", lambda *_: [schedule])
    program = programs.contraction(sizes(shape), "bmk,bkn->bmn", with_bias=True)
    assert "band = 4" in check(program, skip_passes=ONE_KERNEL).schedule


@pytest.mark.parametrize("shape", ["i=3 j=70001", "i=?5 j=?37"])
def test_argmax_keeps_the_order_of_ties(check, shape):
    assert "team" in check(programs.argmax(sizes(shape), "ogt")).schedule


def test_a_choice_that_cannot_be_regrouped_is_made_in_order(check):
    text, (x,), _ = programs.argmax(sizes("i=3 j=500"), "one")
    last_change = [np.flatnonzero(np.diff(row))[-1] + 1 for row in x]
    assert "team" not in check((text, [x], np.array(last_change))).schedule


@pytest.mark.parametrize("length", ["70000", "?70000"])
def test_a_loop_that_lavapipe_would_cut_short_is_an_error(vulkan, tmp_path, length):
    text, arguments, _ = programs.argmax(sizes(f"i=1 j={length}"), "one")
    target = replace(vulkan.target, is_software=True)
    with pytest.raises(IrscopeError, match="lavapipe"):
        machine(text, vulkan, tmp_path, target=target).call(None, arguments)


@pytest.mark.parametrize("length", ["3000000000", "?3000000000"])
def test_a_tensor_that_32_bits_cannot_index_is_an_error(length):
    shapes, ampere = sizes(f"i={length}"), find_target("ampere")
    line = shapes.generic(
        "%result", [("%x0", "i", "i8")], ("i", "i8"), "%r = arith.addi %a, %a : i8"
    )
    text, bytes = shapes.function([("i", "i8")], [line], ("i", "i8")), np.zeros(3 * 10**9, "i1")
    with pytest.raises(IrscopeError, match=r"Vulkan kernel can index .*3000000000 < 2147483648"):
        run(text, bytes, device="sim", target=ampere)


def test_forced_rows(check):
    assert (
        "tile = [50]"
        in check(programs.softmax(sizes("i=77 j=96"), "ij", "j"), tiles=(("*", (50,)),)).schedule
    )
    check(programs.transposed_sum(sizes("i=77 j=?40"), "ji", "ij"), tiles=(("*", (20, 30)),))


@pytest.mark.parametrize("axes", ["ij", "ji"])
def test_large_elementwise_work_is_in_vectors(check, axes):
    assert "vector.load" in check(programs.transposed_sum(sizes("i=1024 j=520"), axes, "ij")).ir


@pytest.mark.parametrize(
    "make",
    [
        lambda: programs.transposed_sum(sizes("i=?77 j=31"), "ji", "ij"),
        lambda: programs.softmax(sizes("i=?37 j=64"), "ij", "j"),
        lambda: programs.contraction(sizes("b=?13 m=8 n=8 k=8"), "bmk,bkn->bmn"),
    ],
)
def test_grids_past_the_limit_are_folded(check, device, make):
    check(make(), target=replace(device.target, max_workgroup_count=(3, 65535, 65535)))


def test_a_grid_past_65535(check):
    check(programs.transposed_sum(sizes("i=?70001 j=1"), "ij", "ij"), tiles=(("*", (1,)),))


@pytest.mark.parametrize("shape", ["m=30 n=64 k=300", "m=64 n=13 k=?200"])
def test_split_k_meets_in_iterations_where_shared_memory_is_short(check, device, shape):
    small = replace(device.target, is_software=False, max_shared_memory_bytes=7000)
    program = programs.contraction(sizes(shape), "mk,kn->mn", with_bias=True)
    assert "rounds" in check(program, target=small, skip_passes=ONE_KERNEL).schedule


def test_attention(device, tmp_path):
    case = Sdpa(150, 150, "causal", "f16", (4, 2), depth=40, columns=24, is_dynamic=True)
    loaded, arrays = machine(case.text, device, tmp_path), case.arrays()
    assert_close(loaded.call(None, arrays)[0], case.expected(*arrays), "f16")
    assert ["attention" in kernel.name for kernel in kernels(loaded.module)] == [True]
