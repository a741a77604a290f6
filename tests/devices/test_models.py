"""The corpus and the faults, compiled for each GPU and run on it."""

import numpy as np
import pytest
from msgspec.structs import replace

from irscope.compiler.options import CompileOptions
from irscope.compiler.pipeline import compile_source
from irscope.ir.dialects import flow, hal, vm
from irscope.support.errors import CompileError
from irscope.targets import find_target
from irscope.vm import vmfb
from irscope.vm.executables import cuda, spirv, vulkan
from irscope.vm.status import Trap
from tests.devices import programs
from tests.devices.compiling import checked_module, kernels, machine, shared_bytes
from tests.support import FAULTS, Case, cases, run_tool

SCORES = (FAULTS / "attention_scores.mlir").read_text()
FORMS = [(case, form) for form in ("linalg", "torch", "stablehlo", "onnx") for case in cases(form)]


def check_case(case, loaded):
    for inputs, outputs in case.data_sets():
        results = loaded.call(case.description["function"], list(map(np.load, inputs)))
        case.assert_matches(results, outputs)


@pytest.mark.parametrize(("case", "form"), FORMS, ids=lambda value: getattr(value, "name", value))
def test_corpus(device, tmp_path, case, form):
    if device.target.is_software and form != next(f for c, f in FORMS if c == case):
        pytest.skip("a software driver is slow to compile, so it gets one form of each case")
    check_case(case, machine(case.path(form).read_text(), device, tmp_path, verify_each=False))


def test_a_model_needs_no_more_than_vulkan_promises(vulkan, tmp_path):
    case, baseline = Case("bert_tiny"), find_target("vulkan-baseline")
    target = replace(baseline, is_software=vulkan.target.is_software)
    check_case(case, machine(case.path("linalg").read_text(), vulkan, tmp_path, target=target))


def test_iree_runs_our_modules(device, tmp_path):
    case = Case("bert_tiny")
    module = checked_module(case.path("linalg").read_text(), device.target, tmp_path)
    with (tmp_path / "ours.vmfb").open("wb") as file:
        vmfb.write(module, file)
    inputs, expected = next(case.data_sets())
    outputs = [tmp_path / path.name for path in expected]
    run_tool(
        "iree-run-module",
        f"--module={tmp_path / 'ours.vmfb'}",
        f"--device={device.name}",
        "--function=main",
        *(f"--input=@{path}" for path in inputs),
        *(f"--output=@{path}" for path in outputs),
    )
    case.assert_matches(list(map(np.load, outputs)), expected)


def test_fusion_keeps_to_the_bindings_that_irees_cuda_driver_takes():
    options = CompileOptions(find_target("sm_80"), compile_to="flow")
    module = compile_source(Case("train_step").path("linalg").read_text(), "step.mlir", options).ir
    assert max(kernel.bindings for kernel in module.walk(flow.Kernel)) <= 16 - 2


def test_attention_scores_at_any_length(device, tmp_path):
    loaded, random = machine(SCORES, device, tmp_path), np.random.default_rng(0)
    for length in (1, 77, 513):
        queries, keys = random.standard_normal((2, 32, length, 80), "f4")
        queries = queries.astype("f2")
        (scores,) = loaded.call(None, [queries, keys])
        np.testing.assert_allclose(scores, queries.astype("f8") @ keys.swapaxes(1, 2), atol=1e-4)


def declared_bytes(module, backend):
    """What the SPIR-V declares, or what a CUDA launch asks for."""
    for data in (item.data for item in module.rodata):
        if backend == "cuda" and cuda.MAGIC in bytes(data[:16]):
            return [kernel.shared_memory_bytes for kernel in cuda.read(data)]
        if backend == "vulkan" and vulkan.MAGIC in bytes(data[:16]):
            return [spirv.reflect(k.code, k.name).shared_memory_bytes for k in vulkan.read(data)]


@pytest.mark.parametrize("name", ["rdna2", "vulkan-baseline", "sm_75"])
def test_attention_scores_fit_and_the_resource_usage_is_what_the_code_takes(name, tmp_path):
    target = find_target(name)
    module = checked_module(SCORES, target, tmp_path)
    measured = [shared_bytes(kernel) for kernel in kernels(module)]
    assert 0 < max(measured) <= target.max_shared_memory_bytes
    assert measured == declared_bytes(module, target.backend)


def test_a_forced_tile_over_the_limit_is_refused_with_one_that_fits(tmp_path):
    rdna2 = find_target("rdna2")
    with pytest.raises(CompileError, match="rdna2 has 65536") as refusal:
        checked_module(SCORES, rdna2, tmp_path, tiles=(("*", (256, 256, 80)),))
    assert refusal.value.rule == "shared-memory-over-limit"
    advised = tuple(map(int, refusal.value.hint.split()[3].split(",")))
    (kernel,) = kernels(checked_module(SCORES, rdna2, tmp_path, tiles=(("*", advised),)))
    assert f"tile = {list(advised)}" in kernel.schedule


def test_without_the_pass_that_fits_it_a_tile_is_too_large(tmp_path):
    text, target = (FAULTS / "oversized_tiles.mlir").read_text(), find_target("vulkan-baseline")
    checked_module(text, target, tmp_path)
    with pytest.raises(CompileError, match="shared memory"):
        checked_module(text, target, tmp_path, skip_passes=frozenset(["fit-shared-memory"]))


@pytest.mark.parametrize("mode", ["native", "emulate", "demote"])
def test_slice_to_end(device, tmp_path, mode):
    ids = np.array([[5, -6, 7, 8]]) * (1 if mode == "demote" else 2**40 + 1)
    loaded = machine((FAULTS / "slice_to_end.mlir").read_text(), device, tmp_path, i64=mode)
    np.testing.assert_array_equal(loaded.call(None, [ids])[0], ids[:, 1:])


def test_huge_allocation(device, tmp_path):
    size, limit = 5259886592, device.target.max_allocation_bytes
    loaded = machine((FAULTS / "huge_allocation.mlir").read_text(), device, tmp_path)
    if size <= limit:
        assert loaded.call(None, [np.array([7], "f4")])[0].tolist() == [7]
    else:
        with pytest.raises(Trap, match=f"{size}.*{limit}"):
            loaded.call(None, [np.array([7], "f4")])


def test_a_function_lets_go_of_the_device_before_it_returns():
    """IREE's VM would keep it, and NVIDIA's Vulkan driver then crashes as the process ends."""
    options = CompileOptions(find_target("ampere"), compile_to="vm")
    functions = compile_source(SCORES, "scores.mlir", options).ir.walk(vm.Func)
    for function in functions:
        holders = {
            op.attributes["registers"][0]
            for op in function.walk()
            if op.results and op.results[0].type is hal.DEVICE
        }
        assert holders
        assert all(holders <= set(op.previous.stale) for op in function.walk(vm.Return))


def test_a_module_for_another_gpu_runs_here(vulkan, tmp_path):
    text, arguments, expected = programs.softmax(programs.Shapes({"i": 5, "j": 768}), "ij", "j")
    loaded = machine(text, vulkan, tmp_path, target=find_target("rdna2"))
    np.testing.assert_allclose(loaded.call(None, arguments)[0], expected, rtol=1e-5)
