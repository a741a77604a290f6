"""A kernel of dynamic sizes has copies for some of them, and each launch takes one that fits."""

import numpy as np
import pytest
from msgspec.structs import replace

import irscope
from irscope.compiler.kernels.attributes import Schedule
from irscope.compiler.kernels.passes.scheduling import PlanSchedules
from irscope.compiler.kernels.structure import kernels_of
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import PassManager
from irscope.compiler.pipeline import compile_source
from irscope.targets import find_target
from irscope.vm.hal.device import Dispatch
from tests.devices import programs
from tests.devices.compiling import machine
from tests.devices.test_schedules import ONE_KERNEL, sizes


@pytest.fixture
def launched(device, tmp_path, monkeypatch):
    """Runs programs that differ only in their arguments, and gives the copy that each took."""

    def launched(*cases):
        target, names, submit = replace(device.target, is_software=False), [], device.submit

        def spy(batch):
            names.extend(each.name for each in batch.commands if isinstance(each, Dispatch))
            return submit(batch)

        monkeypatch.setattr(device, "submit", spy)
        loaded = machine(cases[0][0], device, tmp_path, target=target)
        for _, arguments, expected in cases:
            (found,) = loaded.call(None, arguments)
            np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())
        return [name.partition("_for_")[2] for name in names]

    return launched


def test_long_rows_have_larger_thread_groups(launched):
    cases = (programs.softmax(sizes(f"i=?3 j=?{n}"), "ij", "j") for n in (1023, 1024, 5, 3001))
    assert launched(*cases) == ["", "long_rows", "", "long_rows"]


@pytest.mark.parametrize("axes", ["ij", "ji"])
def test_vectors_are_used_only_where_rows_are_whole_ones(launched, axes):
    shapes = "i=?1028 j=?1032", "i=?1027 j=?1030", "i=?8 j=?8"
    cases = (programs.transposed_sum(sizes(shape), axes, "ij") for shape in shapes)
    assert launched(*cases) == ["aligned", "", ""]


def test_matmuls_of_each_size(launched, device):
    if device.target.is_software:
        pytest.skip("too slow without a GPU")
    shapes = ["b=?2 m=?264 n=?2048 k=?72", "b=?3 m=?264 n=?2047 k=?9", "b=?1 m=?8 n=?8 k=?8"]
    cases = (programs.contraction(sizes(shape), "bkm,kn->bmn") for shape in shapes)
    assert launched(*cases) == ["large_aligned", "large", ""]


def scheduled(shape, element, **options):
    """The schedule of each copy of a product."""
    text, _, _ = programs.contraction(sizes(shape), "mk,nk->mn", element)
    options = CompileOptions(find_target("sm_90"), compile_to="stream", **options)
    module = compile_source(text, "product.mlir", options).ir
    PassManager().run(module, [PlanSchedules(options)], "kernels")
    return {each.name.partition("_for_")[2]: Schedule.of(each) for each in kernels_of(module)}


def test_aligned_rows_reach_the_warpgroups():
    found = scheduled("m=?1 n=?1 k=?1", "f16")
    assert {name for name, schedule in found.items() if schedule.warpgroups} == {"large_aligned"}


def test_few_rows_have_a_low_tile():
    assert scheduled("m=?1 n=4096 k=2048", "f16")["16_rows"].tile[0] == 16


def test_small_work_has_no_copies():
    assert list(scheduled("m=?1 n=32 k=32", "f32")) == [""]


@pytest.mark.parametrize(
    "options", [{"tiles": (("*", (16, 16, 16)),)}, {"skip_passes": ONE_KERNEL}]
)
def test_the_user_may_keep_to_one_kernel(options):
    assert list(scheduled("m=?1 n=?1 k=?1", "f16", **options)) == [""]


def test_a_breakpoint_on_a_kernel_stops_at_its_copy(tmp_path):
    text, arguments, _ = programs.softmax(sizes("i=?3 j=?2000"), "ij", "j")
    (path := tmp_path / "softmax.mlir").write_text(text)
    with irscope.open(path, inputs=arguments, device="sim", target="sm_90") as debugger:
        debugger.break_at("dispatch:main_dispatch_0_softmax_DxD_f32")
        assert debugger.run() == "breakpoint"
        assert "_for_long_rows" in debugger.execute("info dispatches")
