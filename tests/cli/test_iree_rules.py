"""Where `run` takes a flag of `iree-run-module`, it means what it does there."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from irscope.vm import vmfb
from tests.support import compile_module, tool

TYPES = ("i32", "i64", "f16", "bf16", "f32", "f64")
PROGRAM = (
    "".join(
        f"func.func @{name}(%a: tensor<?x{name}>) -> tensor<?x{name}> {{\n"
        f"  return %a : tensor<?x{name}>\n}}\n"
        for name in TYPES
    )
    + """\
func.func @two(%a: tensor<2xf32>, %b: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  return %a, %b : tensor<2xf32>, tensor<2xf32>
}
func.func @scalar(%a: i32) -> i32 {
  return %a : i32
}
"""
)
WEIGHTS = """\
util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4xf32>
func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %w = util.global.load @w : tensor<4xf32>
  %0 = arith.addf %a, %w : tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""


def module_file(text, path):
    with path.open("wb") as file:
        vmfb.write(compile_module(text), file)
    return f"--module={path}"


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return module_file(PROGRAM, tmp_path_factory.mktemp("module") / "m.vmfb")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def iree(*words):
    return subprocess.run([tool("iree-run-module"), *words], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("given", "expected", "flag", "status"),
    [
        ("2xi32=2,4", "2xi32=2,5", "--expected_f32_threshold=1", 1),
        ("1xi64=9007199254740993", "1xi64=9007199254740992", "--expected_rtol=0.1", 1),
        ("2xbf16=1,0.5", "2xbf16=1.0078125,0.5", None, 0),
        ("1xbf16=1", "1xbf16=1.015625", None, 1),
        ("1xbf16=1", "1xbf16=1.5", "--expected_bf16_threshold=1", 0),
        ("1xbf16=1", "1xbf16=1.5", "--expected_f16_threshold=1", 1),
        ("1xbf16=1", "1xf32=1", None, 1),
        ("1xf16=1", "1xf16=1.001", None, 0),
        ("1xf16=1", "1xf16=1.002", None, 1),
        ("1xf32=1", "1xf32=1.5", "--expected_f32_threshold=1", 0),
        ("1xf32=1", "1xf32=1.5", "--expected_f64_threshold=1", 1),
        ("1xf32=1", "1xbf16=1", None, 1),
        ("1xf32=1", "1xf32=1.00001", "--expected_f32_threshold=0", 1),
        ("1xf64=100", "1xf64=101", "--expected_rtol=0.02", 0),
        ("1xf64=1", "1xf64=1.0002", "--expected_f32_threshold=1", 1),
        ("2xf32=nan,-0", "2xf32=nan,0", None, 0),
        ("2xf32=1,-0", "2xf32=1,0", "--equality_mode=exact", 1),
        ("2xf32=1,-0", "2xf32=1,-0.0", "--equality_mode=exact", 0),
    ],
)
def test_a_result_is_judged_as_iree_does(irscope, module, given, expected, flag, status):
    function = given.partition("=")[0].partition("x")[2]
    words = [module, f"--function={function}", f"--input={given}", f"--expected_output={expected}"]
    words += [flag] if flag else []
    assert irscope("run", *words).status == iree(*words).returncode == status


def test_no_tolerance_or_rounding_reaches_an_integer(irscope, module):
    call = ("run", module, "--function=scalar", "--input=16777217")
    assert irscope(*call, "--expected-output=16777217").status == 0
    for other in ("16777216", "16777217.5", str(16777217 + (1 << 32))):
        assert irscope(*call, f"--expected-output={other}", "--atol=9").status == 1


@pytest.mark.parametrize(
    ("function", "given", "printed"),
    [
        ("f32", "2xf32=-0,-0.0", "2xf32=-0 -0"),
        ("f32", "0xf32", "0xf32="),
        ("bf16", "0xbf16", "0xbf16="),
        ("f32", "2xf32=0x1p-2,+3", "2xf32=0.25 3"),
        ("scalar", "0xf32", "i32=3890"),
    ],
)
def test_an_input_is_read_as_iree_does(irscope, module, function, given, printed):
    words = module, f"--function={function}", f"--input={given}"
    assert irscope("run", *words).out == f"{printed}\n" and printed in iree(*words).stdout


@pytest.mark.parametrize("name", ["o.bin", "o", "o.txt", "o.npy"])
def test_results_are_appended_and_read_back_as_iree_does(irscope, module, name):
    call = module, "--function=two"
    words = *call, "--input=2xf32=1,2", "--input=2xf32=3,4"
    assert irscope("run", *words, f"--output=@{name}", f"--output=+{name}").status == 0
    if name == "o.npy":
        ways = [["--input=@o.npy", "--input=+o.npy"], ["--input=*o.npy"]]
    else:
        iree(*words, f"--output=@iree.{name}", f"--output=+iree.{name}")
        raw = np.float32([1, 2, 3, 4]).tobytes()
        assert Path(name).read_bytes() == Path(f"iree.{name}").read_bytes() == raw
        ways = [[f"--input=2xf32=@{name}", f"--input=2xf32=+{name}"]]
    for inputs in ways:
        assert irscope("run", *call, *inputs).out == "2xf32=1 2\n2xf32=3 4\n"
        assert "2xf32=3 4" in iree(*call, *inputs).stdout
    assert irscope("run", *words, f"--output=@{name}", f"--output=@./{name}").status == 2


def test_the_first_file_with_a_parameter_wins(irscope, tmp_path):
    save_file({"w": np.float32([1, 2, 3, 4])}, "first.safetensors")
    save_file({"w": np.float32([10, 20, 30, 40])}, "second.safetensors")
    files = [f"--parameters=model={name}.safetensors" for name in ("first", "second")]
    words = module_file(WEIGHTS, tmp_path / "w.vmfb"), "--function=main", "--input=4xf32=0", *files
    _, out, err = irscope("run", *words)
    assert out == "4xf32=1 2 3 4\n" and out in iree(*words).stdout
    assert "'w' in second.safetensors is ignored" in err


@pytest.mark.parametrize(
    "words",
    [
        ("run", "--function", "f32", "--function", "i32"),
        ("run", "--function=f32", "--entry_function=i32"),
        ("run", "--function=f32", "--flagfile=flags"),
        ("run", "--target=host", "--target=sm_80"),
        ("run", "--print_statistics=true", "--print_statistics=false"),
        ("trace", "-oa", "--output", "b"),
    ],
)
def test_an_option_that_takes_one_value_refuses_a_second(irscope, module, words):
    Path("flags").write_text("--function=i32\n")
    status, _, err = irscope(*words, module)
    assert status == 2 and "is given twice" in err


def test_an_option_may_be_repeated_with_the_same_value(irscope, module):
    words = module, "--function=scalar", "--function", "scalar", "--input=3"
    assert irscope("run", *words).out == "i32=3\n"
