"""Weights in .irpa and .safetensors files."""

import mmap

import numpy as np
import pytest
from safetensors.numpy import save_file

from irscope.support.errors import UsageError
from irscope.vm.parameters import read_parameters
from irscope.vm.status import Trap
from tests.support import run_tool
from tests.vm.building import MODULES, RELEASES, fixture, machine_on

X = np.arange(64, dtype="f4")
WEIGHTS = {"scale": X - 9, "shift": X / 4}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parameters")
    paths = {kind: folder / f"weights.{kind}" for kind in ("safetensors", "irpa")}
    save_file(WEIGHTS, paths["safetensors"])
    options = f"--parameters={paths['safetensors']}", f"--output={paths['irpa']}"
    run_tool("iree-convert-parameters", *options)
    return paths


def weighted(parameters, release="3.14.0", devices="cpu cpu", observer=None):
    module = fixture(f"extras.cpu.{release}")
    with machine_on(devices, module, parameters=parameters, observer=observer) as machine:
        return machine.call("weighted", [X])[0]


@pytest.mark.parametrize("kind", ["safetensors", "irpa"])
@pytest.mark.parametrize("release", RELEASES)
def test_weights_come_from_a_file(files, release, kind):
    result = weighted([("model", files[kind])], release)
    np.testing.assert_array_equal(result, X * WEIGHTS["scale"] + WEIGHTS["shift"])


def test_a_splat_is_filled_in():
    np.testing.assert_array_equal(weighted([("model", MODULES / "extras.irpa")]), X * 2 + 0.5)


def test_several_files_make_one_scope(tmp_path):
    for name, array in WEIGHTS.items():
        save_file({name: array}, tmp_path / name)
    result = weighted([("model", tmp_path / name) for name in WEIGHTS])
    np.testing.assert_array_equal(result, X * WEIGHTS["scale"] + WEIGHTS["shift"])


@pytest.mark.parametrize("kind", ["safetensors", "irpa"])
def test_a_file_is_mapped(files, kind):
    held = read_parameters(files[kind])
    assert {type(each.data.obj) for each in held.values()} == {mmap.mmap}


def test_sim_needs_no_file():
    assert "not computed" in weighted([], devices="sim sim").text


@pytest.mark.parametrize(
    ("scope", "weights", "message"),
    [
        ("", WEIGHTS, "no parameter file has the scope 'model'"),
        ("model", {"scale": X, "shifts": X}, r"'shift' is missing \(the file has 'shifts'\)"),
        ("model", {"scale": X.astype("f2"), "shift": X}, r"must have 256 .* 128 bytes \(64xf16\)"),
    ],
)
def test_a_mismatch_is_named(tmp_path, scope, weights, message):
    save_file(weights, tmp_path / "file")
    with pytest.raises(Trap, match=message) as caught:
        weighted([(scope, tmp_path / "file")])
    assert caught.value.rule == "parameter-mismatch"


@pytest.mark.parametrize("kind", ["safetensors", "irpa"])
def test_a_cut_file_is_refused(files, kind, tmp_path):
    for length in (0, 7, 20, 100, 300):
        (tmp_path / "cut").write_bytes(files[kind].read_bytes()[:length])
        with pytest.raises(UsageError, match=r"cut or corrupt|is not an .irpa"):
            read_parameters(tmp_path / "cut")
