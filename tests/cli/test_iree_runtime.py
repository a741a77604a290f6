"""`check` tells what IREE's own runtime would do with a module that our VM runs."""

import json

import pytest

from irscope.vm import vmfb
from irscope.vm.executables import elf, executables_of
from irscope.vm.executables.machine_code import stack_needs
from irscope.vm.releases import WORKER_STACK_BYTES
from tests.support import ROOT, compile_module, run_tool, tool
from tests.vm.building import fixture

REPORTS = ROOT / "tests/data/reports"
STACK = REPORTS / "worker_stack_overflow"
OLD = (REPORTS / "version_mismatch_unexplained/m.vmfb", "--input=6xf32", "--input=6xf32")
FOR_CPU = ("--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic")
LARGE_STACK = "--iree-llvmcpu-stack-allocation-limit=4194304"
WIDE_CALL = """
util.func private @f(%a: i64, %b: i64) -> i64 attributes {inlining_policy = #util.inline.never} {
  %sum = arith.addi %a, %b : i64
  util.return %sum : i64
}
util.func private @g(%a: i64) -> i64 attributes {inlining_policy = #util.inline.never} {
  %square = arith.muli %a, %a : i64
  util.return %square : i64
}
util.func public @sum(%a: i64, %b: i64) -> i64 {
  %sum = util.call @f(%a, %b) : (i64, i64) -> i64
  util.return %sum : i64
}
util.func public @square(%a: i64) -> i64 {
  %square = util.call @g(%a) : (i64) -> i64
  util.return %square : i64
}
"""
SIZE_FROM_INPUT = """
func.func @main(%sizes: tensor<3xi64>) -> tensor<?xf32> {
  %c2 = arith.constant 2 : index
  %one = arith.constant 1.0 : f32
  %element = tensor.extract %sizes[%c2] : tensor<3xi64>
  %size = arith.index_cast %element : i64 to index
  %empty = tensor.empty(%size) : tensor<?xf32>
  %ones = linalg.fill ins(%one : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  return %ones : tensor<?xf32>
}
"""


@pytest.fixture
def check(irscope):
    return lambda *words: json.loads(irscope("check", "--quick", "--json", *words).out)


def of_rule(verdict, rule):
    return [finding for finding in verdict["findings"] if finding["rule"] == rule]


def simulated(name):
    """The modules of these reports need AVX-512."""
    return REPORTS / name / "m.vmfb", f"--input=@{REPORTS / name}/in.npy", "--device=sim"


def frames(module):
    return stack_needs(elf.Library(next(executables_of(module))[1]))


def test_a_bare_module_shows_a_frame_too_large_for_the_workers(check):
    line = (f"--module={STACK}/m.vmfb", "--input=64x65536xf32=1", "--device=sim")
    (finding,) = of_rule(check(*line), "worker-stack-overflow")
    assert finding["severity"] == "error"
    for part in ("main_dispatch_0_scan", "2.00 MiB", "131072", "--task_worker_stack_size=4194304"):
        assert part in finding["message"]
    assert not of_rule(check(*line, "--task_worker_stack_size=8388608"), "worker-stack-overflow")


def test_its_source_names_the_buffer_and_local_sync_has_no_workers(check):
    line = (STACK / "m.mlir", "--input=64x65536xf32=1", "--compiler=iree")
    (finding,) = of_rule(check(*line, "--", LARGE_STACK), "worker-stack-overflow")
    assert "x65536xf32>" in finding["message"] and finding["location"].endswith("m.mlir:3:8")
    assert not check(*line, "--device=local-sync", "--", LARGE_STACK)["findings"]


@pytest.mark.parametrize("triple", ["x86_64", "aarch64", "riscv64"])
def test_a_frame_is_read_for_each_architecture(triple, tmp_path):
    features = "+m,+a,+f,+d,+c" if triple == "riscv64" else ""
    flags = f"--iree-llvmcpu-target-triple={triple}-none-elf", LARGE_STACK
    flags += (f"--iree-llvmcpu-target-cpu-features={features}",)
    run_tool("iree-compile", STACK / "m.mlir", *FOR_CPU, *flags, "-o", tmp_path / "m.vmfb")
    (size,) = frames(vmfb.read(tmp_path / "m.vmfb")).values()
    assert 0 < size - 8 * 65536 * 4 < 256


def test_our_kernels_fit_the_workers_however_long_their_rows():
    text = """
    func.func @main(%x: tensor<64x262144xf32>, %w: tensor<262144x64xf32>) -> tensor<64x64xf32> {
      %zero = arith.constant dense<0.0> : tensor<64x64xf32>
      %e = tensor.empty() : tensor<64x262144xf32>
      %s = linalg.softmax dimension(1) ins(%x : tensor<64x262144xf32>)
        outs(%e : tensor<64x262144xf32>) -> tensor<64x262144xf32>
      %y = linalg.matmul ins(%s, %w : tensor<64x262144xf32>, tensor<262144x64xf32>)
        outs(%zero : tensor<64x64xf32>) -> tensor<64x64xf32>
      return %y : tensor<64x64xf32>
    }"""
    assert 0 < max(frames(compile_module(text)).values()) < WORKER_STACK_BYTES // 2


def test_check_and_disasm_say_which_releases_load_a_module(irscope, check):
    text = "bytecode 17, HAL 6; it loads in IREE 3.11\n"
    assert irscope("disasm", OLD[0]).out.startswith(f"// {text}")
    assert f"module: {text}" in irscope("check", *OLD, "--device=sim").out
    verdict = check(*OLD, "--device=sim")
    assert verdict["module"] == {"bytecode": 17, "hal": 6, "releases": ["3.11"]}
    (finding,) = verdict["findings"]
    assert (finding["rule"], finding["severity"]) == ("version-mismatch", "warning")
    assert "hal.command_buffer.dispatch" in finding["message"]


def test_a_named_runtime_decides(check):
    def severities(runtime):
        verdict = check(*OLD, "--device=sim", f"--iree-runtime={runtime}")
        return [each["severity"] for each in verdict["findings"]], "versions" in verdict["checked"]

    assert severities("3.11.0") == ([], True)
    assert severities("3.9") == severities(tool("iree-run-module")) == (["error"], True)
    assert severities("3.12.0rc20260822") == severities("./no/iree-run-module") == ([], False)


def test_a_pasted_line_names_its_runtime_by_the_tools_path(check):
    line = (f"--module={OLD[0]}", *OLD[1:], "--device=sim")
    (finding,) = check(tool("iree-run-module"), *line)["findings"]
    assert (finding["rule"], finding["severity"]) == ("version-mismatch", "error")


@pytest.mark.parametrize("release", ["20230209.425", "20231113.707"])
def test_a_module_too_old_for_irscope_is_a_mismatch(release, check, tmp_path):
    (path := tmp_path / "m.vmfb").write_bytes(fixture(f"square.cpu.{release}"))
    findings = of_rule(check(path, "--input=4xf32"), "version-mismatch")
    assert any(each["severity"] == "error" and "irscope" in each["message"] for each in findings)


def test_the_call_behind_an_abort_of_iree_3_11(check):
    """That runtime refuses a range that ends at 549755813984: this offset, and 32 bytes."""
    (finding,) = of_rule(check(*simulated("runtime_abort_not_seen")), "garbled-call")
    assert finding["severity"] == "error"
    (line,) = (each for each in finding["message"].splitlines() if "argument 2 " in each)
    assert "549755813952 in place of 0" in line and "offset of hal.command_buffer" in line


def test_a_call_is_garbled_as_in_iree_3_12(check, tmp_path):
    """There, 5 + 7 is 5, the low word of 30064771077 + 0, and 65537 squared is 131073."""
    path = tmp_path / "m.vmfb"
    run_tool("iree-compile", "-", *FOR_CPU, "-o", path, stdin=WIDE_CALL)

    def messages(function, *inputs, runtime="3.12"):
        line = [f"--function={function}", *(f"--input={each}" for each in inputs)]
        verdict = check(path, *line, f"--iree-runtime={runtime}")
        return [finding["message"] for finding in of_rule(verdict, "garbled-call")]

    (message,) = messages("sum", 5, 7)
    assert "argument 0 is 30064771077 in place of 5, and goes into result 0" in message
    assert "argument 1 is 0 in place of 7" in message
    (message,) = messages("square", 65537)
    assert "result 0 of @" in message and "is 131073 in place of 4295098369" in message
    assert messages("square", 3) == messages("sum", 5, 7, runtime="3.13") == []


def test_no_advice_orders_a_use_after_a_release(check):
    verdict = check(*simulated("release_advice_backwards"))
    advice = [each["message"].splitlines()[-1] for each in of_rule(verdict, "unordered-access")]
    assert "next: make dealloca#49 wait for execute#54" in advice
    assert not [each for each in advice if "wait for dealloca" in each]
    first, *others = of_rule(verdict, "double-release")
    assert "buffer#23" in first["message"] and "dealloca#49 and by dealloca#56" in first["message"]
    assert len(others) >= 2


def test_a_negative_size_is_followed_through_a_kernel_to_its_element(check):
    line = ("--input=6x5xf32=1", "--input=3xi64=3,-1,5", "--compiler=iree")
    (finding,) = check(REPORTS / "negative_size_unexplained/m.mlir", *line)["findings"]
    assert "because element 1 of input1 is -1" in finding["message"]
    assert "-60 is 3 * 4 * -1 * arg1[2]" in finding["message"]
    assert finding["location"].endswith("m.mlir:2:8")


@pytest.mark.parametrize("compiler", ["irscope", "iree"])
def test_a_size_that_is_only_copied_is_known_by_its_place(compiler, check, tmp_path):
    (path := tmp_path / "m.mlir").write_text(SIZE_FROM_INPUT)
    (finding,) = check(path, "--input=3xi64=-7,-7,-7", f"--compiler={compiler}")["findings"]
    assert "because element 2 of input0 is -7" in finding["message"]
