"""An access outside a tensor is an error with the value, the bound and the line."""

import json

import numpy as np
import pytest

from irscope.targets import find_target
from irscope.vm.debug_info import DebugInfo
from irscope.vm.status import Trap
from tests.cli.conftest import irscope
from tests.compiler.bounds_cases import FRONT_ENDS, ints, mlir, ones
from tests.compiler.onnx.test_programs import one_op
from tests.support import FAULTS, ROOT, compile_module, load, run

__all__ = ["irscope"]

WRONG = ROOT / "tests/data/wrong"
DEVICES = pytest.mark.parametrize("device", ["cpu", "vulkan", "cuda"])


def failure(machine, function, arguments):
    with pytest.raises(Trap) as caught:
        machine.call(function, arguments)
    return caught.value


@DEVICES
@pytest.mark.parametrize(
    ("path", "arguments", "shown", "line"),
    [
        (WRONG / "cast.mlir", [ones(3)], "3 == 8", 2),
        (WRONG / "read_past_end.mlir", [ones(8), 6], "index 9 against size 8", 2),
        (WRONG / "write_past_end.mlir", [ones(8), ones(4), 6], "index 9 against size 8", 2),
        (WRONG / "expand.mlir", [ones(6), 2], "6 == 8", 2),
        (WRONG / "short_convolution.mlir", [*map(ones, (4, 3, 4))], "index 5 against size 4", 2),
        (
            FAULTS / "gather_out_of_bounds.mlir",
            [ones(4), np.int32([1, 4])],
            "index 4 against size 4",
            10,
        ),
    ],
    ids=lambda value: getattr(value, "stem", ""),
)
def test_the_case_files(path, arguments, shown, line, device):
    with load(path.read_text(), device) as machine:
        trap = failure(machine, None, arguments)
    assert (trap.rule, trap.at.line) == ("out-of-bounds", line) and shown in trap.message


@DEVICES
@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_each_kind_of_access(front_end, device, subtests):
    cases = FRONT_ENDS[front_end]
    text = "\n".join(case.text.replace("@main", f"@{name}") for name, case in cases.items())
    lines = [n for n, line in enumerate(text.split("\n")) if line.lstrip().startswith("return")]
    with load(text, device, verify_each=False) as machine:
        for (name, case), line in zip(cases.items(), lines, strict=True):
            with subtests.test(name):
                trap = failure(machine, name, case.outside)
                assert case.shown in trap.message and trap.at.line == line
                machine.call(name, case.fitting)


@DEVICES
def test_ops_whose_specification_clamps_go_on_clamping(device):
    x, far = np.float32([0, 1, 2, 3]), np.array(2**40)
    gather = """"stablehlo.gather"(%a, %b) {slice_sizes = array<i64: 1>, dimension_numbers =
        #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
        : ($a, $b) -> $r"""
    cut = "stablehlo.dynamic_slice %a, %b, sizes = [2] : ($a, $b) -> $r"
    update = "stablehlo.dynamic_update_slice %a, %b, %c : ($a, $b, $c) -> $r"
    onnx_slice = one_op("Slice", ["[?],f32", "[1],si64", "[1],si64"], "[?],f32")
    for text, arguments, wanted in [
        (mlir("?xf32 2xi64", gather, "2xf32"), [x, ints(-7, 9)], [0, 3]),
        (mlir("?xf32 i64", cut, "2xf32"), [x, far], [2, 3]),
        (mlir("?xf32 2xf32 i64", update, "?xf32"), [x, ones(2), far], [0, 1, 1, 1]),
        (onnx_slice, [x, ints(2), ints(99)], [2, 3]),
    ]:
        assert run(text, *arguments, device=device)[0].tolist() == wanted


def test_an_empty_slice_may_begin_at_the_end():
    text = mlir("8xf32 index", "tensor.extract_slice %a[8] [%b] [1] : $a to $r", "?xf32")
    assert run(text, ones(8), 0)[0].shape == (0,)


@pytest.mark.parametrize(
    "message",
    [
        "a read is out of bounds on axis 0 of tensor<4xf32>",
        "this op reads uninitialised memory: the empty tensor<4xf32>",
        "an index is out of range, in the kernel main_dispatch_0",
    ],
)
def test_an_assertion_worded_like_a_check_stays_the_programs_own(message, irscope, tmp_path):
    def finding(words):
        text = (FAULTS / "shape_assert.mlir").read_text()
        path = tmp_path / "program.mlir"
        path.write_text(text.replace("operand lengths differ", words))
        _, out, _ = irscope("check", path, "--json", "--input=4xf32=1", "--input=3xf32=1")
        (found,) = json.loads(out)["findings"]
        return found

    found, plain = finding(message), finding("operand lengths differ")
    assert found["rule"] == "assertion-failed" and "3 is arg1.dim0" in found["message"]
    assert found == plain | {"message": plain["message"].replace("operand lengths differ", message)}


def test_cuda_code_has_the_checks_without_a_gpu_to_run_it():
    target = find_target("sm_80")
    with load((WRONG / "read_past_end.mlir").read_text(), "sim", target=target) as machine:
        assert "index 9 against size 8" in failure(machine, None, [ones(8), 6]).message
    module = compile_module((FAULTS / "gather_out_of_bounds.mlir").read_text(), target=target)
    (site,) = (each for each in DebugInfo.of(module).assertions.values() if each.kernel)
    assert site.check == "index"
