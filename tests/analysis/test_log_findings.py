"""Findings and static resource usage on what IREE's compiler printed."""

import re

import pytest

from irscope.analysis.dispatches import launches
from irscope.analysis.fences import fence_graph
from irscope.analysis.findings import find_all
from irscope.analysis.memory import memory
from tests.analysis.captures import (
    AFTER_CHANGE,
    CPU,
    CUDA,
    finding_of,
    iree_log,
    log_text,
    pass_log,
    recorded,
    rules,
    single_dump,
    terminal_text,
)
from tests.support import FAULTS, run_tool

DEMOTE = ("--iree-input-demote-i64-to-i32", "--compile-to=flow")


def compiled_to(phase, program, *flags):
    return run_tool("iree-compile", FAULTS / f"{program}.mlir", f"--compile-to={phase}", *flags)


def test_the_dynamic_alloca_of_layer_norm(tmp_path):
    capture = pass_log(tmp_path, log_text("layer_norm"))
    finding, text = finding_of(capture, "unbounded-stack-allocation")
    assert finding.severity == "error"
    assert finding.pass_name == "iree-codegen-iree-comprehensive-bufferize"
    assert "memref.alloca" in capture.snapshot_text(finding.snapshot).split("\n")[finding.line]
    assert "at most 8: 32 bytes" in text


def assert_oversized(capture):
    finding, text = finding_of(capture, "shared-memory-over-limit")
    assert re.search("262144 bytes.* in 2 buffers.* 166912 bytes", finding.message)
    assert re.findall(r"(\d+x\d+) x 4 B = 131072", text) == ["256x128", "128x256"]
    assert finding.origins[0].line == 11
    return finding


def test_the_two_buffers_of_oversized_tiles(tmp_path):
    finding = assert_oversized(pass_log(tmp_path, log_text("oversized_tiles")))
    assert finding.pass_name == "iree-codegen-gpu-fuse-and-hoist-parallel-loops"
    assert "reduction tile of 128" in finding.next_step


def test_oversized_tiles_in_generic_form_after_failure_alone(tmp_path):
    flags = ("--mlir-print-ir-after-failure", "--mlir-print-op-generic")
    assert assert_oversized(pass_log(tmp_path, iree_log("oversized_tiles", *CUDA, *flags)))


def test_an_error_alone_still_names_the_rule(tmp_path):
    said = "m.mlir:2:3: error: function 'k' uses 9 bytes of shared memory; exceeded the limit of 8"
    assert rules(terminal_text(tmp_path, said)) == ["shared-memory-over-limit", "compile-failed"]


def test_more_shared_memory_than_any_gpu_has_in_a_log_with_no_limit(tmp_path):
    finding, _ = finding_of(pass_log(tmp_path, log_text("big_tiles")), "shared-memory-over-limit")
    # What that release went on to export as `workgroup_local_memory`.
    assert "needs 268288 bytes" in finding.message


@pytest.mark.parametrize(
    "flags",
    [
        None,
        ("--mlir-print-ir-before-all",),
        ("--mlir-print-ir-after-all", "--mlir-print-op-generic"),
        (*AFTER_CHANGE, "--mlir-print-ir-module-scope", "--mlir-disable-threading"),
    ],
)
def test_the_constant_that_demotion_turned_into_minus_one(tmp_path, flags):
    text = iree_log("slice_to_end", *CPU, *DEMOTE, *flags) if flags else log_text("slice_to_end")
    finding, evidence = finding_of(pass_log(tmp_path, text), "lossy-demotion")
    assert "9223372036854775807 into -1" in finding.message
    assert finding.pass_name == "iree-input-conversion-demote-i64-to-i32"
    assert "reads it as signed" in evidence


def test_a_wide_await_counts_only_its_fences(tmp_path):
    capture = pass_log(tmp_path, iree_log("await_90_fences", *CPU, *AFTER_CHANGE))
    assert "90 fences, 90 of them" in finding_of(capture, "wide-fence-join")[0].message


@pytest.mark.parametrize(
    ("program", "flags"),
    [("layer_norm", CPU), ("f64_silently_demoted", (*CPU, *DEMOTE))],
)
def test_a_good_compile_raises_no_alarm(tmp_path, program, flags):
    assert rules(pass_log(tmp_path, iree_log(program, *flags, *AFTER_CHANGE))) == []


def test_the_bills_in_a_log_are_those_of_the_module(tmp_path):
    logged = launches(pass_log(tmp_path, iree_log("layer_norm", *CUDA, *AFTER_CHANGE)))
    run_tool("iree-compile", FAULTS / "layer_norm.mlir", *CUDA, "-o", module := tmp_path / "m.vmfb")

    def usages(rows):
        return [(r.name, r.usage.shared_memory_bytes, r.usage.workgroup_size) for r in rows]

    with recorded(module, devices=("sim",), target="sm_80") as run:
        assert usages(logged) == usages(launches(run))
    assert any(buffer.space == "shared" for row in logged for buffer in row.usage.buffers)


@pytest.mark.parametrize("form", [(), ("--mlir-print-op-generic",)])
def test_a_stream_dump_plans_memory_and_fences(tmp_path, form):
    text = compiled_to("stream", "quadratic_transient", *CPU, "--mlir-print-debuginfo", *form)
    assert memory(single_dump(tmp_path, text)).peak_bytes is None
    capture = single_dump(tmp_path, text, "--input=4096x8xf32=1")
    largest = memory(capture).total.at_peak[0]
    assert (largest.name, largest.bytes, largest.category) == ("scores", 4096**2 * 4, "transient")
    assert largest.freed_at is not None
    kinds = [node.key.partition("#")[0].partition("@")[0] for node in fence_graph(capture).nodes]
    assert kinds == ["alloca", "alloca", "fence", "execute", "dealloca", "wait"]


def test_a_dump_with_no_streams_does_not_claim_a_peak_of_zero(tmp_path):
    assert memory(single_dump(tmp_path, "module {\n  vm.module @m {\n  }\n}\n")).peak_bytes is None


@pytest.mark.parametrize("bits", [32, 64])
def test_a_size_that_the_vm_cut_to_32_bits(tmp_path, bits):
    flags = (f"--iree-vm-target-index-bits={bits}", "--compile-to=vm", *AFTER_CHANGE)
    findings = find_all(pass_log(tmp_path, iree_log("huge_allocation", *CPU, *flags)))
    told = [(each.message, each.pass_name) for each in findings]
    cut = ("narrowing turned the constant 5259886592 into 964919296", "iree-vm-conversion")
    assert cut in told if bits == 32 else not told


def test_a_plan_is_held_against_the_target(tmp_path):
    (dump := tmp_path / "stream.mlir").write_text(compiled_to("stream", "huge_allocation", *CPU))
    with recorded(dump) as capture:
        assert rules(capture) == []
    with recorded(dump, target="rdna2") as capture:
        assert "5259886592 bytes" in finding_of(capture, "allocation-over-limit")[0].message


def test_a_plan_with_a_negative_size(tmp_path):
    text = compiled_to("stream", "negative_dim_alloc", *CPU)
    assert rules(single_dump(tmp_path, text, "--input=8xf32")) == []
    _, said = finding_of(single_dump(tmp_path, text, "--input=3xf32"), "allocation-over-limit")
    assert "-8 bytes" in said and "(arg0.dim0 - 5) * 4" in said


def test_a_kernel_that_failed_has_the_place_of_its_error(tmp_path):
    (launch,) = launches(pass_log(tmp_path, log_text("oversized_tiles")))
    assert launch.origins[0].line == 11


def test_each_export_of_a_linked_executable_has_its_own_sizes(tmp_path):
    def kernel(name, sizes):
        return f"    hal.executable.export public @{name} ordinal(0) attributes {{{sizes}}}\n"

    text = "module {\n  hal.executable.variant public @cuda {\n"
    text += kernel("a", "workgroup_size = [32 : index, 1 : index, 1 : index]")
    text += kernel("b", "workgroup_local_memory = 20, workgroup_size = [96, 2, 1]")
    text += "    builtin.module {\n"
    text += (
        "".join(f"      llvm.func @{name}() {{\n      }}\n" for name in "ab") + "    }\n  }\n}\n"
    )
    usages = [launch.usage for launch in launches(single_dump(tmp_path, text))]
    found = [(usage.shared_memory_bytes, usage.workgroup_size) for usage in usages]
    assert found == [(None, (32, 1, 1)), (20, (96, 2, 1))]
