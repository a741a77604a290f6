"""What `check` finds in values and in fresh memory, on programs whose faults are known."""

import json

import numpy as np
import pytest

from irscope.capture.reader import Capture
from irscope.capture.records import DispatchValues
from tests.support import FAULTS, cases, require_device, slow_unless, tool

OVERFLOWING = "--input=2x4xf32=1,2,3,4,100,100,100,100"
COMPILERS = pytest.mark.parametrize("compiler", ["irscope", "iree"])
BUILDS = pytest.mark.parametrize(
    "build", ["--device=cpu", "--device=vulkan", "--device=cuda", "--compiler=iree"]
)

FUSED_SOFTMAX = """\
func.func @main(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %zero = arith.constant dense<0.0> : tensor<2x4xf32>
  %exp = math.exp %x : tensor<2x4xf32> loc("exp")
  %ratio = arith.divf %exp, %exp : tensor<2x4xf32> loc("div")
  %result = LAST %ratio, %zero : tensor<2x4xf32> loc("last")
  return %result : tensor<2x4xf32>
}
"""
GUARDED_LOG = """\
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %zero = arith.constant dense<0.0> : tensor<8xf32>
  %log = math.log %x : tensor<8xf32>
  %positive = arith.cmpf ogt, %x, %zero : tensor<8xf32>
  %result = arith.select %positive, %log, %zero : tensor<8xi1>, tensor<8xf32>
  return %result : tensor<8xf32>
}
"""
UNFILLED_PADDING = """\
func.func @main(%x: tensor<4xi32>) -> tensor<6xi32> {
  %empty = tensor.empty() : tensor<6xi32>
  %padded = tensor.insert_slice %x into %empty[1] [4] [1] : tensor<4xi32> into tensor<6xi32>
  %squares = arith.muli %padded, %padded : tensor<6xi32>
  return %squares : tensor<6xi32>
}
"""
SWALLOWED_PADDING = """\
func.func @main(%x: tensor<7xf32>) -> tensor<f32> {
  %empty = tensor.empty() : tensor<8xf32>
  %padded = tensor.insert_slice %x into %empty[0] [7] [1] : tensor<7xf32> into tensor<8xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %most = linalg.reduce { arith.maxnumf } ins(%padded : tensor<8xf32>) outs(%zero : tensor<f32>)
    dimensions = [0]
  return %most : tensor<f32>
}
"""
SLICED_PADDING = """\
func.func @main(%x: tensor<4xi32>, %at: index) -> tensor<4xi32> {
  %empty = tensor.empty() : tensor<9xi32>
  %padded = tensor.insert_slice %x into %empty[%at] [4] [1] : tensor<4xi32> into tensor<9xi32>
  %kept = util.optimization_barrier %padded : tensor<9xi32>
  %part = tensor.extract_slice %kept[%at] [4] [1] : tensor<9xi32> to tensor<4xi32>
  %squares = arith.muli %part, %part : tensor<4xi32>
  return %squares : tensor<4xi32>
}
"""
ROOT_OF_WEIGHTS = """\
func.func @main(%x: tensor<32xf32>) -> tensor<32xf32> {
  %weights = arith.constant dense_resource<weights> : tensor<32xf32>
  %sum = arith.addf %x, %weights : tensor<32xf32>
  %root = math.sqrt %sum : tensor<32xf32>
  %most = arith.maxnumf %root, %x : tensor<32xf32>
  return %most : tensor<32xf32>
}
{-# dialect_resources: { builtin: {
  weights: "0x04000000HEX"
} } #-}
"""


@pytest.fixture
def check(irscope, tmp_path):
    def findings(program, *words):
        if "iree" in words or "--compiler=iree" in words:
            tool("iree-compile")
        for device in (word.partition("=")[2] for word in words if word.startswith("--device=")):
            require_device(device)
        if isinstance(program, str):
            (path := tmp_path / "program.mlir").write_text(program)
            program = path
        status, out, _ = irscope("check", program, "--json", *words)
        found = json.loads(out)["findings"]
        assert status == bool(found)
        return found

    return findings


@BUILDS
def test_a_nan_that_is_hidden_later(check, build):
    (found,) = check(FAULTS / "nan_hidden_by_clamp.mlir", OVERFLOWING, "--values", build)
    assert (found["rule"], found["dispatch"]) == ("nan-origin", 2)
    assert found["location"].endswith('loc("softmax/div")')
    (feeder,) = (line for line in found["message"].split("\n") if line.startswith("fed by"))
    assert 'loc("softmax/exp")' in feeder and 'loc("relu")' in found["message"]


@pytest.mark.parametrize("last", ["arith.subf", "arith.maxnumf"])
def test_the_op_is_named_within_a_fused_kernel(check, last):
    (found,) = check(FUSED_SOFTMAX.replace("LAST", last), OVERFLOWING, "--values")
    assert found["location"].endswith('loc("div")') and "made 4 NaNs" in found["message"]
    assert 'loc("exp"), in the same dispatch' in found["message"]
    assert ("hidden later" in found["message"]) == (last == "arith.maxnumf")


def test_a_nan_that_is_given_or_masked_is_no_finding(check):
    assert not check(GUARDED_LOG, "--values")
    assert not check(FUSED_SOFTMAX.replace("LAST", "arith.subf"), "--input=2x4xf32=nan", "--values")


@COMPILERS
def test_an_infinite_mask_is_no_finding(check, compiler):
    inputs = "--input=4xf32=0", "--input=4xi32=1,1,0,0"
    words = *inputs, "--values", "--sanitize", "--compiler", compiler
    assert not check(FAULTS / "benign_inf_mask.mlir", *words)


@BUILDS
def test_an_index_out_of_bounds(check, build):
    inputs = "--input=4xf32=10,20,30,40", "--input=2xi32=1,4"
    (found,) = check(FAULTS / "gather_out_of_bounds.mlir", *inputs, "--sanitize", build)
    assert (found["rule"], found["dispatch"]) == ("out-of-bounds", 0)
    assert "index 4 against size 4" in found["message"] and ".mlir:10:" in found["location"]


@BUILDS
def test_an_uninitialised_accumulator(check, build):
    path = FAULTS / "uninitialised_accumulator.mlir"
    (found,) = check(path, "--input=8x8xf32=1", "--sanitize", build)
    assert (found["rule"], found["dispatch"]) == ("uninitialised-read", 2)
    assert "outs(%e " in path.read_text().split("\n")[int(found["location"].split(":")[-2]) - 1]


@COMPILERS
def test_padding_that_nothing_filled(check, compiler):
    (found,) = check(UNFILLED_PADDING, "--sanitize", "--compiler", compiler)
    assert found["rule"] == "uninitialised-read" and ".mlir:4:" in found["location"]
    assert "2 of the 6 elements" in found["message"]


@pytest.mark.parametrize("type", ["i8", "i16"])
def test_narrow_integers_that_nothing_filled_in_a_module(check, irscope, tmp_path, type):
    """A module cannot be built again with checks, so only the poison tells."""
    text = UNFILLED_PADDING.replace("6xi32", "64xi32").replace("i32", type)
    (source := tmp_path / "padding.mlir").write_text(text)
    irscope("compile", source, "-o", module := tmp_path / "padding.vmfb")
    assert [each["rule"] for each in check(module)] == ["uninitialised-read"]


@COMPILERS
def test_poison_that_a_maximum_swallows(check, compiler):
    (found,) = check(SWALLOWED_PADDING, "--compiler", compiler)
    assert found["rule"] == "uninitialised-read" and ".mlir:5:" in found["location"]


def test_poison_that_is_only_returned(check):
    (found,) = check(UNFILLED_PADDING.replace("return %squares", "return %padded"))
    assert found["rule"] == "uninitialised-read" and "2 elements of result0" in found["message"]


def test_poison_that_a_slice_leaves_out_is_no_finding(check):
    assert not check(SLICED_PADDING, "--input=4xi32=1", "--input=3")


def test_a_nan_that_the_host_makes(check):
    program = "func.func @main(%x: f32) -> f32 {\n %y = math.sqrt %x : f32\n return %y : f32\n}"
    (found,) = check(program, "--input=-1.0")
    assert found["rule"] == "nan-origin" and ".mlir:2:" in found["location"]


def test_weights_that_iree_puts_within_a_kernel(irscope, tmp_path):
    tool("iree-compile")
    weights = np.arange(-8, 24, dtype=np.float32).tobytes().hex()
    (path := tmp_path / "weights.mlir").write_text(ROOT_OF_WEIGHTS.replace("HEX", weights))
    words = "check", path, "--input=32xf32=1", "--compiler=iree", "--json"
    verdict = json.loads(irscope(*words).out)
    assert [each["rule"] for each in verdict["findings"]] == ["nan-origin"]
    assert not verdict["not_checked"]


def test_random_bits_and_the_ends_of_a_type_are_no_poison(check, tmp_path):
    np.save(
        path := tmp_path / "bits.npy", np.random.default_rng(0).integers(0, 2**32, 50_000, "u4")
    )
    body = "%y = arith.addi %x, %x : T return %y : T"
    program = f"func.func @main(%x: T) -> T {{ {body} }}".replace("T", "tensor<50000xi32>")
    assert not check(program, f"--input=@{path}")
    assert not check(program, "--input=50000xi32=2147483647")


FORMS = {case: form for form in ("linalg", "onnx", "torch", "stablehlo") for case in cases(form)}
QUICKEST = ("bert_tiny_stock", "convnet_jax")


@pytest.mark.parametrize(
    "case",
    [slow_unless(case.name in QUICKEST, case) for case in FORMS],
    ids=lambda case: case.name,
)
def test_the_corpus_raises_nothing(check, case):
    inputs = (f"--input=@{path}" for path in next(case.data_sets())[0])
    assert not check(case.path(FORMS[case]), *inputs, "--values", "--sanitize")


def test_a_capture_keeps_statistics(irscope, tmp_path):
    path = tmp_path / "run.irscope"
    irscope("record", FAULTS / "nan_hidden_by_clamp.mlir", OVERFLOWING, "--values", "-o", path)
    with Capture.open(path) as capture:
        (given,), (made,) = (row := capture.select(DispatchValues)[0]).inputs, row.outputs
    assert (given.min, given.max) == (1, 100) and made.mean == pytest.approx(84.79102 / 4)
    assert (made.infs, made.first_inf, made.max) == (4, (1, 0), pytest.approx(54.59815))
    assert "1 NaN" in irscope("report", "dispatches", path).out
    assert "nan-origin" in irscope("check", path).out
