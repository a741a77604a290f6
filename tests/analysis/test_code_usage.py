"""Registers, spills and matrix units, against `ptxas` and LLVM's own tools."""

import re
import subprocess

import pytest

from irscope.analysis import code_usage, vendor_tools
from irscope.analysis.code_usage import measured_launches
from irscope.analysis.findings import verdict_of
from irscope.analysis.kernel_code import kernel_listings
from irscope.analysis.reports import by_name
from irscope.support.errors import UsageError
from irscope.targets import find_target
from irscope.vm import vmfb
from irscope.vm.executables import cuda, executables_of, hip
from irscope.vm.executables.amd_code import instruction_starts
from tests.analysis.captures import finding_of, pass_log, recorded, rules
from tests.support import missing, run_tool, tool

ATTENTION = """
!t = tensor<2x128x64xf16>
func.func @main(%q: !t, %k: !t, %v: !t) -> !t {
  %scale = arith.constant 0.125 : f16
  %empty = tensor.empty() : !t
  %result = iree_linalg_ext.attention <{indexing_maps = [
      affine_map<(b, m, k1, k2, n) -> (b, m, k1)>, affine_map<(b, m, k1, k2, n) -> (b, k2, k1)>,
      affine_map<(b, m, k1, k2, n) -> (b, k2, n)>, affine_map<(b, m, k1, k2, n) -> ()>,
      affine_map<(b, m, k1, k2, n) -> (b, m, n)>]}>
      ins(%q, %k, %v, %scale : !t, !t, !t, f16) outs(%empty : !t) {
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  } -> !t
  return %result : !t
}"""


def matmul_and_sum(type, size=128):
    """A program of two kernels, of which only the first is a contraction."""
    return f"""
!in = tensor<{size}x{size}x{type}>
!out = tensor<{size}x{size}xf32>
func.func @main(%a: !in, %b: !in, %c: tensor<64xf32>) -> (!out, tensor<64xf32>) {{
  %zeros = arith.constant dense<0.0> : !out
  %product = linalg.matmul ins(%a, %b : !in, !in) outs(%zeros : !out) -> !out
  %sum = arith.addf %c, %c : tensor<64xf32>
  return %product, %sum : !out, tensor<64xf32>
}}"""


def iree_compile(folder, text, backend, target, *flags):
    """The module's path, and the log."""
    flag = {"rocm": "rocm", "cuda": "cuda", "vulkan-spirv": "vulkan"}[backend]
    flags = f"--iree-hal-target-backends={backend}", f"--iree-{flag}-target={target}", *flags
    command = [tool("iree-compile"), "-", *flags, "-o", path := folder / "module.vmfb"]
    return path, subprocess.run(command, input=text, capture_output=True, text=True).stderr


def matrix_use(capture):
    return {"matmul" in it.name: it.usage.uses_matrix_units for it in measured_launches(capture)}


def executable_of(module):
    ((_, data),) = executables_of(module)
    return data


@pytest.fixture(scope="module")
def ptxas():
    try:
        return vendor_tools.find_ptxas()
    except UsageError:
        missing("ptxas")


@pytest.fixture(scope="module")
def spilling_attention(tmp_path_factory):
    return iree_compile(tmp_path_factory.mktemp("amd"), ATTENTION, "rocm", "gfx1100")[0]


def test_a_hip_module_tells_its_own_spills(spilling_attention, tmp_path):
    (kernel,) = hip.read(executable_of(vmfb.read(spilling_attention)))
    (code_object := tmp_path / "kernel.hsaco").write_bytes(kernel.image)
    notes = run_tool("llvm-readelf-22", "--notes", code_object)
    figures = {name: int(value) for name, value in re.findall(r"\.(\w+): +(\d+)\n", notes)}
    with recorded(spilling_attention) as capture:
        (row,) = by_name.document(capture, "dispatches")["dispatches"]
        finding, text = finding_of(capture, "register-spill")
    assert row["registers"] == figures["vgpr_count"]
    assert row["spills"] == figures["vgpr_spill_count"] > 0
    assert row["scratch_bytes"] == figures["private_segment_fixed_size"]
    assert 0 < row["occupancy"] < 1 and not row["occupancy_is_upper_bound"]
    assert row["shared_memory_limit"] == 65536 and row["uses_matrix_units"]
    assert (finding.severity, finding.dispatch) == ("warning", 0) and str(row["spills"]) in text


def test_a_kernel_that_was_never_launched_is_checked_too(spilling_attention):
    with recorded(spilling_attention, "1xf16", "1xf16", "1xf16") as capture:
        assert capture.failure and "register-spill" in rules(capture)
        assert [launch.usage.spills > 0 for launch in measured_launches(capture)] == [True]


@pytest.mark.parametrize(
    ("backend", "target"),
    [("rocm", "gfx942"), ("rocm", "gfx1201"), ("cuda", "sm_80"), ("vulkan-spirv", "rdna3")],
)
def test_matrix_units_in_irees_modules_and_logs(tmp_path, backend, target):
    lowerings = ",".join(f"iree-convert-to-{each}" for each in ("rocdl", "nvvm", "spirv"))
    flags = f"--mlir-print-ir-before={lowerings}", "--mlir-print-ir-module-scope"
    path, log = iree_compile(
        tmp_path, matmul_and_sum("f16"), backend, target, *flags, "--mlir-disable-threading"
    )
    with recorded(path) as capture:
        assert matrix_use(capture) == {True: True, False: False}
    assert matrix_use(pass_log(tmp_path, log)) == {True: True, False: False}
    if backend == "rocm":
        assert_is_walked_as_llvm_lists_it(vmfb.read(path))


def assert_is_walked_as_llvm_lists_it(module):
    tool("llvm-objdump-22")
    for kernel in (kernel for _, data in executables_of(module) for kernel in hip.read(data)):
        (listing,) = kernel_listings(module, kernel.name)
        starts = [int(line.split()[0], 16) // 4 for line in listing.split("\n")[1:]]
        assert list(instruction_starts(kernel.words, kernel.architecture)) == starts
        assert "s_endpgm" in listing


def test_amd_code_is_listed_or_the_tool_is_named(spilling_attention, monkeypatch):
    assert_is_walked_as_llvm_lists_it(module := vmfb.read(spilling_attention))
    monkeypatch.setattr(vendor_tools, "_newest_objdump", lambda: None)
    with pytest.raises(UsageError, match="llvm-objdump"):
        kernel_listings(module, "attention")


@pytest.mark.parametrize(
    ("target", "type", "is_used"),
    [
        ("sm_100", "f16", True),
        ("sm_120", "f32", False),
        ("rdna3", "f16", True),
    ],
)
def test_matrix_units_in_our_kernels(tmp_path, ptxas, target, type, is_used):
    (path := tmp_path / "m.mlir").write_text(matmul_and_sum(type, 64))
    with recorded(path, target=target, devices=("sim",)) as capture:
        assert matrix_use(capture) == {True: is_used, False: False}
        spills = {launch.usage.spills for launch in measured_launches(capture)}
        assert spills == ({0} if target.startswith("sm_") else {None})


def test_ptxas_tells_the_spills_of_too_large_a_tile(tmp_path, ptxas, monkeypatch):
    (path := tmp_path / "m.mlir").write_text(matmul_and_sum("f32", 256))
    tiles = (("*matmul*", (256, 256, 2)),)
    with recorded(path, target="sm_80", devices=("sim",), tiles=tiles) as capture:
        finding, text = finding_of(capture, "register-spill")
        launch = measured_launches(capture)[finding.dispatch]
        kernels = cuda.read(executable_of(vmfb.read(capture.module_bytes())))
        monkeypatch.setattr(code_usage, "MAX_UNASKED_PTX_BYTES", 1)
        partial = verdict_of(capture)
    (ptx := tmp_path / "k.ptx").write_bytes(next(k.image for k in kernels if k.name == launch.name))
    command = [ptxas, "-v", "-arch=sm_80", ptx, "-o", tmp_path / "k.cubin"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert f"Used {launch.usage.registers} registers" in said
    assert f" {4 * launch.usage.spills} bytes spill stores" in said
    assert launch.usage.occupancy.limited_by == "registers" and "[256, 256, 2]" in text
    assert launch.usage.against(find_target("gfx942")).registers is None
    # The budget goes to the largest kernel, and the verdict owns up to the other.
    assert finding in partial.findings
    assert "register spills of 1 kernel" in [each.subject for each in partial.not_checked]


def test_without_ptxas_registers_are_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr(vendor_tools.shutil, "which", lambda *_, **__: None)
    (path := tmp_path / "m.mlir").write_text(matmul_and_sum("f16", 64))
    with recorded(path, target="sm_90", devices=("sim",)) as capture:
        row = by_name.document(capture, "dispatches")["dispatches"][0]
        verdict = verdict_of(capture)
    assert row["uses_matrix_units"]
    assert (row["registers"], row["spills"], row["occupancy_is_upper_bound"]) == (None, None, True)
    assert "nvidia-cuda-nvcc" in row["why_spills_are_unknown"]
    assert "register spills" in [each.subject for each in verdict.not_checked]
