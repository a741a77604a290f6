"""No command writes over one of its own inputs, by any name, nor over a recording in progress."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import irscope as api
from irscope.capture.lock import locked
from irscope.driver.options import Options
from irscope.driver.saving import Saver
from irscope.support.errors import UsageError
from tests.support import LOGS

PROGRAM = """\
util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4xf32>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %w = util.global.load @w : tensor<4xf32>
  %0 = arith.addf %a, %w : tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""
CALL = ("m.mlir", "--flagfile=flags", "--parameters=model=w.safetensors")
INPUTS = ("m.mlir", "flags", "inner", "x.npy", "w.safetensors")
WRITERS = {
    "run": lambda path: ("run", f"--output=@{path}"),
    "append": lambda path: ("run", f"--output=+{path}"),
    "compile": lambda path: ("compile", "-o", path),
    "record": lambda path: ("record", "-o", path),
    "trace": lambda path: ("trace", "-o", path),
    "reduce": lambda path: ("reduce", "--test=false", "-o", path),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.mlir").write_text(PROGRAM)
    Path("flags").write_text("--flagfile=inner\n")
    Path("inner").write_text("--input=@x.npy\n")
    np.save("x.npy", np.zeros(4, "f4"))
    save_file({"w": np.float32([1, 2, 3, 4])}, "w.safetensors")
    return tmp_path


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("writer", WRITERS)
def test_an_input_is_refused_as_an_output_under_every_name(irscope, folder, writer):
    os.symlink(".", "here")
    for name in INPUTS:
        os.symlink(name, f"{name}.soft")
        os.link(name, f"{name}.hard")
    before = contents()
    for name in INPUTS:
        for path in (name, folder / name, f"here/{name}", f"{name}.soft", f"{name}.hard"):
            command, *words = WRITERS[writer](path)
            status, _, err = irscope(command, *CALL, *words)
            assert status == 2 and "would be overwritten" in err, path
    assert contents() == before


def test_the_inputs_that_only_some_commands_have_are_kept(irscope):
    shutil.copy(LOGS / "shape_assert.iree-3.4.vmfb", "m.vmfb")
    np.save("y.npy", np.zeros(4, "f4"))
    np.zeros(4, "f4").tofile("c-wal")
    Path("test.sh").write_text("exit 1\n")
    Path("dumps").mkdir()
    Path("dumps/0_cse.mlir").write_text("// -----// IR Dump After CSE (cse) //----- //\n")
    before = contents()
    for words in (
        ("run", *CALL, "--expected_output=@y.npy", "--output=@y.npy"),
        ("trace", LOGS / "shape_assert.iree-3.4.trace.log", "--module=m.vmfb", "-om.vmfb"),
        ("reduce", *CALL, "--test=sh test.sh", "-o", "test.sh"),
        ("record", "m.mlir", "--input=4xf32=@c-wal", "-o", "c"),
        ("record", "dumps", "-o", "dumps/0_cse.mlir"),
    ):
        status, _, err = irscope(*words)
        assert status == 2 and "would be overwritten" in err, words
    assert contents() == before


def test_the_weights_beside_an_onnx_model_are_an_input():
    onnx = pytest.importorskip("onnx")
    weights = onnx.numpy_helper.from_array(np.ones(1000, "f4"), "w")
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [weights]))
    onnx.save(model, "m.onnx", save_as_external_data=True, location="weights")
    with pytest.raises(UsageError, match="would be overwritten"):
        Saver.of("m.onnx", Options()).check(Path("weights"))


def test_dumped_kernels_replace_no_input(irscope):
    assert irscope("compile", *CALL, "--dump-kernels", "kernels").status == 0
    (dump,) = Path("kernels").glob("*.ll")
    dump.write_text(PROGRAM)
    assert irscope("compile", dump, "--dump-kernels", "kernels").status == 2
    assert dump.read_text() == PROGRAM


def test_the_console_keeps_its_inputs_and_its_script(irscope):
    Path("script").write_text("print 1\n")
    before = contents()
    lines = [
        f"{verb} {name}" for verb in ("record", "save result0") for name in (*INPUTS, "script")
    ]
    words = [word for line in ("run", *lines, "reduce inner") for word in ("-ex", line)]
    status, _, err = irscope("debug", *CALL, "--batch", *words, "-x", "script")
    assert status == 2 and err.count("would be overwritten") == len(lines) + 1
    assert contents() == before


def test_the_api_keeps_its_inputs_from_any_folder(folder):
    before, weights = contents(folder), {"model": "w.safetensors"}
    with (
        api.compile("m.mlir", parameters=weights) as program,
        api.open("m.mlir", parameters=weights) as debugger,
    ):
        os.chdir("/")
        for owner in (program, debugger):
            for name in ("m.mlir", "w.safetensors"):
                with pytest.raises(UsageError, match="would be overwritten"):
                    owner.save(folder / name)
    assert contents(folder) == before


def test_extract_replaces_only_what_it_wrote(irscope):
    extract = ("extract", *CALL, "--dispatch=0", "-o")
    for name in ("README.md", "dispatch.mlir", "input0.npy", "expected0.npy", "output0.npy"):
        (mine := Path(f"has-{name}", name)).parent.mkdir()
        mine.write_text("mine")
        assert irscope(*extract, mine.parent).status == 2
        assert contents(mine.parent) == {mine: b"mine"}

    assert irscope(*extract, "out").status == 0
    assert Path("out/input1.npy").exists()
    Path("out/notes.txt").write_text("mine")
    Path("negate.mlir").write_text(PROGRAM.replace("addf %a, %w", "negf %a").split("\n", 1)[1])
    text = Path("negate.mlir").read_text()
    Path("negate.mlir").write_text(text.replace("%w = util.global.load @w : tensor<4xf32>", ""))
    assert irscope("extract", "negate.mlir", "--dispatch=0", "-o", "out").status == 0
    assert not Path("out/input1.npy").exists() and Path("out/notes.txt").exists()

    before = contents("out")
    assert irscope("extract", "out/dispatch.mlir", "--dispatch=0", "-o", "out").status == 2
    assert contents("out") == before
    Path("out/dispatch.mlir").write_text("edited")
    assert irscope(*extract, "out").status == 2
    assert Path("out/dispatch.mlir").read_text() == "edited"


def test_a_path_that_is_being_recorded_is_refused(irscope, folder):
    assert irscope("record", *CALL, "-o", "c.irscope").status == 0
    os.symlink("c.irscope", "link")
    before = contents()
    with locked(folder / "c.irscope"):
        for command, path in (("record", "c.irscope"), ("record", "link"), ("compile", "link")):
            status, _, err = irscope(command, *CALL, "-o", path)
            assert status == 2 and "another irscope is recording" in err
    assert contents() == before
    Path("c.irscope-lock").touch()  # As a recording that was killed leaves it.
    assert irscope("run", "c.irscope").out == "4xf32=1 2 3 4\n"
    assert contents() == before


def test_two_recordings_at_once_leave_one_whole_capture(irscope):
    command = [sys.executable, "-m", "irscope", "record", *CALL, "-o", "c.irscope"]
    both = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    for process in both:
        said = process.communicate()[1]
        assert process.returncode == (2 if "another irscope is recording" in said else 0), said
    assert irscope("run", "c.irscope") == (0, "4xf32=1 2 3 4\n", "")
    assert [path.name for path in Path().glob("*c.irscope*")] == ["c.irscope"]
