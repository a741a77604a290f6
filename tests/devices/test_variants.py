"""A kernel of dynamic sizes has copies for some of them, and each launch takes the one that fits."""

from dataclasses import replace

import numpy as np
import pytest

from irscope.targets import find_target
from irscope.vm.hal.device import Dispatch
from tests.devices import programs
from tests.devices.compiling import checked_module, kernels, machine
from tests.devices.test_schedules import sizes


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


def test_long_rows_have_larger_teams(launched):
    cases = (programs.softmax(sizes(f"i=?3 j=?{n}"), "ij", "j") for n in (1023, 1024, 5, 3001))
    assert launched(*cases) == ["", "long_rows", "", "long_rows"]


@pytest.mark.parametrize("axes", ["ij", "ji"])
def test_vectors_are_used_only_where_rows_are_whole_ones(launched, axes):
    shapes = "i=?1028 j=?1032", "i=?1027 j=?1030", "i=?8 j=?8"
    cases = (programs.transposed_sum(sizes(shape), axes, "ij") for shape in shapes)
    assert launched(*cases) == ["aligned", "", ""]


def test_products_of_each_size(launched, device):
    if device.target.is_software:
        pytest.skip("too slow without a GPU")
    shapes = ["b=?2 m=?264 n=?2048 k=?72", "b=?3 m=?264 n=?2047 k=?9", "b=?1 m=?8 n=?8 k=?8"]
    cases = (programs.contraction(sizes(shape), "bkm,kn->bmn") for shape in shapes)
    assert launched(*cases) == ["large_aligned", "large", ""]


def variants(shape, element, folder, **options):
    text, _, _ = programs.contraction(sizes(shape), "mk,nk->mn", element)
    module = checked_module(text, find_target("sm_90"), folder, **options)
    return {each.name.partition("_for_")[2]: each for each in kernels(module)}


def test_aligned_rows_reach_the_warpgroups(tmp_path):
    found = variants("m=?1 n=?1 k=?1", "f16", tmp_path)
    assert {name for name, kernel in found.items() if "ptx.wgmma" in kernel.ir} == {"large_aligned"}


def test_few_rows_have_a_low_tile(tmp_path):
    assert "tile = [16," in variants("m=?1 n=4096 k=2048", "f16", tmp_path)["16_rows"].schedule


def test_small_work_has_no_copies(tmp_path):
    assert list(variants("m=?1 n=32 k=32", "f32", tmp_path)) == [""]


@pytest.mark.parametrize(
    "options",
    [{"tiles": (("*", (16, 16, 16)),)}, {"skip_passes": frozenset(["specialize-kernels"])}],
)
def test_the_user_may_keep_to_one_kernel(tmp_path, options):
    assert list(variants("m=?1 n=?1 k=?1", "f16", tmp_path, **options)) == [""]
